//! Whether the programs that build or fetch skills are there, for `writ doctor`.

use std::path::Path;
use std::process::Command;

use super::program::output;
use super::{Error, Result, toolchain};

/// Where the programs are run. Python would import from the working folder, which may be a stranger's skill.
const FOLDER: &str = "/";
const OLDEST_NODE: u32 = 20;

/// What each is for, with what was found or with the cause and the fix.
pub fn prerequisites() -> [(&'static str, Result<String>); 4] {
    [("Rust skills", rust()), ("Python skills", python()), ("JavaScript skills", node()), ("skills from git", git())]
}

fn rust() -> Result<String> {
    let version = version("cargo", &["--version"], "install Rust from https://rustup.rs")?;
    let targets = toolchain::installed_targets(Path::new(FOLDER), "install Rust from https://rustup.rs")?;
    match toolchain::TARGETS.into_iter().find(|target| !targets.contains(target)) {
        Some(target) => {
            Err(Error::Refused(format!("Rust lacks the target {target}; run `rustup target add {target}`")))
        }
        None => Ok(version),
    }
}

fn python() -> Result<String> {
    let python = version("python3", &["--version"], "install Python 3 with pip")?;
    let no_pip = |_| Error::Refused(format!("{python} has no pip; run `python3 -m ensurepip`, or install python3-pip"));
    version("python3", &["-E", "-m", "pip", "--version"], "install pip").map_err(no_pip)?;
    Ok(format!("{python}, with pip"))
}

fn node() -> Result<String> {
    let install = format!("install Node.js {OLDEST_NODE} or later");
    let found = version("node", &["--version"], &install)?;
    let major = found.trim_start_matches('v').split('.').next().and_then(|major| major.parse().ok());
    if major < Some(OLDEST_NODE) {
        return Err(Error::Refused(format!("Node.js {found} is too old; {install}")));
    }
    Ok(format!("Node.js {found}"))
}

fn git() -> Result<String> {
    version("git", &["--version"], "install git")
}

fn version(program: &str, arguments: &[&str], install: &str) -> Result<String> {
    output(Path::new(FOLDER), Command::new(program).args(arguments), install).map(|printed| printed.trim().to_owned())
}
