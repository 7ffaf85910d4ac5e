//! What `writ run` and `writ build` keep between commands, outside any home. All of it can be made again.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::{Error, Home};

/// Of the interpreters, and of the compiled skills. Past it, the oldest go.
const MAX_BYTES: u64 = 2 << 30;
/// What an entry counts for at least, so that small ones do not pile up.
const MIN_ENTRY_BYTES: u64 = 1 << 20;

pub struct UserCache(PathBuf);

impl UserCache {
    /// `writ` in `$XDG_CACHE_HOME`, or in the system's like of it.
    pub fn path() -> PathBuf {
        dirs::cache_dir().unwrap_or_else(|| PathBuf::from(".cache")).join("writ")
    }

    pub fn open() -> Result<Self, Error> {
        let cache = Self(std::path::absolute(Self::path()).map_err(Error::io("find", &Self::path()))?);
        for folder in [cache.interpreters(), cache.programs()] {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(Error::io("make", &folder))?;
        }
        Ok(cache)
    }

    pub fn interpreters(&self) -> PathBuf {
        self.0.join("interpreters")
    }

    pub fn programs(&self) -> PathBuf {
        self.0.join("programs")
    }

    /// For a run without a home, of which only the compile cache is used.
    pub fn as_home(&self) -> Result<Home, Error> {
        let home = Home::locate(Some(self.0.clone()))?;
        trim(&home.cache());
        Ok(home)
    }

    /// Writes an interpreter's entry, whole or not at all.
    pub fn keep(&self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let folder = self.interpreters();
        trim(&folder);
        let written = tempfile::NamedTempFile::new_in(&folder).and_then(|mut file| {
            file.write_all(bytes).and_then(|()| file.as_file().sync_all())?;
            Ok(file.persist(path)?)
        });
        written.map(drop).map_err(Error::io("write to", &folder))
    }
}

fn trim(folder: &Path) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let described = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(MIN_ENTRY_BYTES), entry.path()))
    };
    let mut entries = Vec::from_iter(entries.filter_map(described));
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > MAX_BYTES {
            // One that cannot be removed now is tried again by the next command.
            let _ = fs::remove_file(path);
        }
    }
}
