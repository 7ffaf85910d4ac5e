//! Which of a folder's files a skill carries.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use ignore::{DirEntry, WalkBuilder};

use super::program::output;
use super::{Error, Result};
use crate::artifact::files::{OWN_FOLDER, SKILL_MD};
use crate::artifact::{Fault, Files, Size};
use crate::config::{self, Home};
use crate::trust::PrivateKey;

#[derive(Default)]
pub(super) struct OwnFiles {
    pub files: Files,
    /// What the skill may count on and cannot have, each with the reason.
    pub left_out: BTreeMap<String, String>,
}

/// All in the canonical `folder` but dot files, what git ignores, what builds make, private keys, and Writ's own homes
/// and backups.
pub(super) fn collect(folder: &Path, limit: Size, follows_ignore_rules: bool) -> Result<OwnFiles> {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false);
    if follows_ignore_rules {
        ignore_as_git_does(&mut walk, folder);
    }
    let unreadable = |error| Error::Refused(format!("cannot read {}: {error}", folder.display()));
    let entries: Vec<DirEntry> = walk
        .filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_made_by_a_tool(entry))
        .build()
        .collect::<std::result::Result<_, _>>()
        .map_err(unreadable)?;

    let mut own = OwnFiles::default();
    let mut size = 0;
    for entry in entries.iter().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir())) {
        let path = entry.path();
        let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        let packed_path = format!("{OWN_FOLDER}/{name}");
        if packed_path == SKILL_MD {
            continue;
        }
        // A link counts only if it leads to a file that is packed anyway.
        let is_packed = |real: &_| entries.iter().any(|other| other.path() == real && !other.path_is_symlink());
        if !path.is_file() || entry.path_is_symlink() && !path.canonicalize().is_ok_and(|real| is_packed(&real)) {
            own.left_out
                .insert(name.into_owned(), "it is a link that leaves the skill's files, or no regular file".to_owned());
            continue;
        }
        size += path.metadata().map_err(config::Error::io("read", path))?.len();
        if size > limit.0 {
            let message = format!("with {name}, the files in {} are larger than {limit}", folder.display());
            let fix =
                "list in .gitignore those that it does not need, or raise `skill_file` under [limits] in writ.toml";
            return Err(Fault::TooLarge.problem(message, fix).into());
        }
        let contents = fs::read(path).map_err(config::Error::io("read", path))?;
        if is_writs_own(&contents) {
            continue;
        }
        if is_private_key(&contents) {
            own.left_out.insert(name.into_owned(), "it is a private key".to_owned());
        } else {
            own.files.add(packed_path, contents)?;
        }
    }
    Ok(own)
}

/// The files in `folder` that `instructions` name by their paths, and that are not among those `packed`.
pub(super) fn named_but_left_out(folder: &Path, instructions: &str, packed: &Files) -> BTreeMap<String, String> {
    let words = instructions.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c));
    let paths = BTreeSet::from_iter(words.map(|word| word.trim_start_matches("./").trim_end_matches('.')));
    let is_left_out = |path: &&str| {
        let packed_path = format!("{OWN_FOLDER}/{path}");
        path.split('/').all(|name| !matches!(name, "" | "." | ".."))
            && packed_path != SKILL_MD
            && packed.get(&packed_path).is_none()
            && folder.join(path).is_file()
    };
    let cause = "the instructions name it, but dot files and what git ignores are not packed";
    paths.into_iter().filter(is_left_out).map(|path| (path.to_owned(), cause.to_owned())).collect()
}

/// Outside a repository, git would ignore nothing. The folder's own lists still say what is not meant to ship.
fn ignore_as_git_does(walk: &mut WalkBuilder, folder: &Path) {
    walk.git_ignore(true).require_git(false);
    let Some(repository) = folder.ancestors().find(|above| above.join(".git").exists()) else { return };
    walk.require_git(true).parents(true).git_exclude(true).git_global(true).current_dir(repository);
    // The walk knows only the user's main file of settings. `git ls-files` would run programs that a repository names.
    if let Ok(list) = output(repository, Command::new("git").args(["config", "--path", "core.excludesFile"]), "") {
        walk.add_ignore(repository.join(list.trim_end()));
    }
}

/// A signing key, or a backup, which is a tar file that starts with the store.
fn is_writs_own(contents: &[u8]) -> bool {
    contents.starts_with(b"writ.db\0") || str::from_utf8(contents).ok().and_then(PrivateKey::parse).is_some()
}

/// In PEM, as TLS and SSH keep them.
fn is_private_key(contents: &[u8]) -> bool {
    let first_line = contents.trim_ascii_start().split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii();
    first_line.ends_with(b"PRIVATE KEY-----")
}

fn is_made_by_a_tool(entry: &DirEntry) -> bool {
    let path = entry.path();
    if entry.file_type().is_some_and(|kind| kind.is_dir()) {
        let has = |file: &str| path.join(file).exists();
        let is_named = ["__pycache__", "node_modules"].iter().any(|name| entry.file_name() == *name);
        // Cargo marks its target folder as a cache.
        return is_named || has("CACHEDIR.TAG") || has("pyvenv.cfg") || Home::is_at(path);
    }
    // An earlier build lies beside the source, and the folder may itself be a home.
    let is_of_home = || Home::owns_name(entry.file_name()) && path.parent().is_some_and(Home::is_at);
    let is_folder_icon = entry.file_name() == "Icon\r";
    is_folder_icon
        || entry.depth() == 1 && (path.extension().is_some_and(|extension| extension == "wasm") || is_of_home())
}
