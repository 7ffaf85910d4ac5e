//! Scaffolding, building and publishing skills. None of it needs a home.

mod build;
mod fetched;
pub mod oci;
mod own_files;
mod prerequisites;
mod program;
mod python;
mod registry_login;
mod scaffold;
mod scripts;
mod toolchain;

use std::path::Path;

pub use build::{Choices, Folder, Reporter, pack_with_folder, with_docs_of};
pub use fetched::{Fetched, fetch};
pub use prerequisites::prerequisites;
pub use program::download_through;
pub use scaffold::scaffold;

use crate::artifact::Problem;
use crate::config;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cause and the fix.
    #[error("{0}")]
    Refused(String),
    #[error("the skill is refused")]
    Inadmissible(Vec<Problem>),
    /// With all that the program printed.
    #[error("{0} failed")]
    Toolchain(String, String),
    #[error(transparent)]
    Io(#[from] config::Error),
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Inadmissible(vec![problem])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    Js,
    /// The Markdown of `SKILL.md`, with any references and scripts beside it.
    Prompt,
}

impl Language {
    /// By the file that a folder has beside its `SKILL.md`.
    pub fn of(folder: &Path) -> Self {
        let marks = [("Cargo.toml", Self::Rust), ("skill.py", Self::Python), ("skill.js", Self::Js)];
        marks.into_iter().find(|(file, _)| folder.join(file).exists()).map_or(Self::Prompt, |(_, language)| language)
    }
}

impl std::str::FromStr for Language {
    type Err = &'static str;

    fn from_str(name: &str) -> std::result::Result<Self, Self::Err> {
        match name {
            "rust" => Ok(Self::Rust),
            "python" | "py" => Ok(Self::Python),
            "js" | "javascript" => Ok(Self::Js),
            "prompt" => Ok(Self::Prompt),
            _ => Err("expected rust, python, js or prompt"),
        }
    }
}
