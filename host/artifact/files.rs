//! The files that a skill carries in its `.wasm`, by the paths at which its code finds them.
//!
//! They are one custom section: for each file in the order of their paths, its path and then its contents, each behind
//! its length. Nothing is compressed, so nothing can unpack to more than the skill's own size.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use bytes::Bytes;
use wasm_encoder::Encode;
use wasmparser::BinaryReader;

use super::{Fault, Problem};
use crate::a2a::text::{excerpt, is_unsafe};

pub(super) const SECTION: &str = "writ:files";
/// The skill's own folder.
pub const OWN_FOLDER: &str = "skill";
pub const PYTHON_FOLDER: &str = "python";
/// The Python packages that it needs.
pub const PACKAGES_FOLDER: &str = "python/packages";
/// Each call's scratch folder. No file is packed there.
pub const SCRATCH_FOLDER: &str = "tmp";
/// A guest finds the packed declaration here, so no file may have this path.
pub const SKILL_MD: &str = "skill/SKILL.md";
const MAX_FILES: usize = 50_000;
const MAX_PATH_BYTES: usize = 1_024;

/// A path has no leading slash: `skill/references/forms.md`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files(BTreeMap<String, Bytes>);

impl Files {
    pub fn add(&mut self, path: String, contents: impl Into<Bytes>) -> Result<(), Problem> {
        let refuse = |cause: &str| {
            let message = format!("the file `{}` cannot be packed: {cause}", excerpt(&path, 100));
            Err(Fault::FilesInvalid.problem(message, "rename it or leave it out, and build the skill again"))
        };
        let is_plain = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(|c| c == '\\' || is_unsafe(c));
        let is_placed = path.split_once('/').is_some_and(|(top, _)| [OWN_FOLDER, PYTHON_FOLDER].contains(&top));
        if path.len() > MAX_PATH_BYTES || !is_placed || !path.split('/').all(is_plain) {
            return refuse(&format!("a path is plain names, of {MAX_PATH_BYTES} bytes at most"));
        }
        let mut above = path.match_indices('/').map(|(end, _)| &path[..end]);
        let is_file = |path: &str| path == SKILL_MD || self.0.contains_key(path);
        if is_file(&path) || self.is_folder(&path) || above.any(is_file) {
            return refuse("another file or folder has its name");
        }
        if self.0.len() == MAX_FILES {
            return refuse(&format!("a skill has {MAX_FILES} files at most"));
        }
        self.0.insert(path, contents.into());
        Ok(())
    }

    pub fn extend(&mut self, other: Self) -> Result<(), Problem> {
        other.0.into_iter().try_for_each(|(path, contents)| self.add(path, contents))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, path: &str) -> Option<&Bytes> {
        self.0.get(path)
    }

    pub fn is_folder(&self, path: &str) -> bool {
        self.below(path).next().is_some()
    }

    /// The files in `folder` and in the folders below it, by their paths from there.
    pub fn below<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a Bytes)> + use<'a> {
        below(&self.0, folder)
    }

    /// Such as `requests-2.32.5`.
    pub fn packages(&self) -> BTreeSet<&str> {
        self.below(PACKAGES_FOLDER).filter_map(|(path, _)| path.split('/').next()?.strip_suffix(".dist-info")).collect()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut section = Vec::new();
        for (path, contents) in &self.0 {
            path.as_str().encode(&mut section);
            contents[..].encode(&mut section);
        }
        section
    }

    pub fn decode(section: Bytes) -> Result<Self, Problem> {
        let damaged = |_| Fault::FilesInvalid.problem("its packed files are damaged", "build the skill again");
        let mut files = Self::default();
        let mut reader = BinaryReader::new(&section, 0);
        while !reader.eof() {
            let path = reader.read_string().map_err(damaged)?;
            let length = reader.read_var_u32().map_err(damaged)?;
            files.add(path.to_owned(), section.slice_ref(reader.read_bytes(length as usize).map_err(damaged)?))?;
        }
        Ok(files)
    }
}

/// The entries of a map from paths that lie below `folder`, by their paths from there.
pub fn below<'a, T>(map: &'a BTreeMap<String, T>, folder: &str) -> impl Iterator<Item = (&'a str, &'a T)> + use<'a, T> {
    let start = folder.len() + 1;
    // `0` follows `/` in ASCII.
    let range = (Bound::Included(format!("{folder}/")), Bound::Excluded(format!("{folder}0")));
    map.range::<String, _>(range).map(move |(path, value)| (&path[start..], value))
}
