//! Which of a folder's files a skill carries.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use ignore::{DirEntry, WalkBuilder};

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

/// All in the canonical `folder` but dot files, what git ignores, what builds make, and Writ's own homes and keys.
pub(super) fn collect(folder: &Path, limit: Size) -> Result<OwnFiles> {
    // Outside a repository, git would ignore nothing. The folder's own lists still say what is not meant to ship.
    let is_in_repository = folder.ancestors().any(|above| above.join(".git").exists());
    let mut walk = WalkBuilder::new(folder);
    walk.ignore(false).require_git(is_in_repository).parents(is_in_repository).git_global(is_in_repository);
    let unreadable = |error| Error::Refused(format!("cannot read {}: {error}", folder.display()));
    let entries: Vec<DirEntry> = walk
        .filter_entry(|entry| !is_made_by_a_tool(entry))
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
        if str::from_utf8(&contents).ok().and_then(PrivateKey::parse).is_none() {
            own.files.add(packed_path, contents)?;
        }
    }
    Ok(own)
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
    entry.depth() == 1 && (path.extension().is_some_and(|extension| extension == "wasm") || is_of_home())
}
