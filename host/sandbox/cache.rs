//! Compiled skills on disk, keyed by the file's digest and the engine's settings.
//!
//! An entry is native code, and is trusted as such. So only the compiler's process writes one, and the
//! folder is private to the user that runs Writ.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::PathBuf;
use std::time::Duration;

use tempfile::NamedTempFile;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::Error;
use crate::policy::Admitted;
use crate::trust::Digest;

/// Of the entries that no installed skill needs, the newest are kept within these bounds. They are those of a skill that
/// is being added, of `writ run`, and of versions to roll back to.
const SPARE_BYTES: u64 = 256 << 20;
const SPARE_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
/// What an entry counts for at least, so that small ones do not pile up.
const MIN_ENTRY_BYTES: u64 = 4 << 20;

pub(super) struct Cache {
    folder: PathBuf,
    engine_key: u64,
}

impl Cache {
    pub fn open(folder: PathBuf, engine: &Engine) -> Result<Self, Error> {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let cache = Self { folder, engine_key: hasher.finish() };

        let made = DirBuilder::new().recursive(true).mode(0o700).create(&cache.folder);
        let metadata = made.and_then(|()| cache.folder.metadata()).map_err(|error| cache.failed(&error))?;
        if metadata.mode() & 0o022 != 0 || metadata.uid() != rustix::process::geteuid().as_raw() {
            let folder = cache.folder.display();
            return Err(Error::Host(format!(
                "another user can write to {folder}, which holds code that writ runs; run writ as its owner, or delete it"
            )));
        }
        Ok(cache)
    }

    /// Reads only the entry's headers.
    pub fn holds(&self, digest: Digest) -> bool {
        Engine::detect_precompiled_file(self.path(digest)).is_ok_and(|kind| kind.is_some())
    }

    /// `None` if there is no entry, or wasmtime does not take it. Compiling then replaces it.
    #[allow(unsafe_code)]
    pub fn load(&self, engine: &Engine, admitted: &Admitted) -> Option<Component> {
        // SAFETY: the file is the unmodified output of `Component::serialize`, in a folder that no other user
        // can write to. Entries are replaced by rename only, so the mapping never changes under running code.
        unsafe { Component::deserialize_file(engine, self.path(admitted.manifest().digest)) }.ok()
    }

    pub fn start_entry(&self) -> Result<NamedTempFile, Error> {
        NamedTempFile::new_in(&self.folder).map_err(|error| self.failed(&error))
    }

    pub fn finish_entry(&self, entry: NamedTempFile, digest: Digest) -> Result<(), Error> {
        entry.as_file().sync_all().map_err(|error| self.failed(&error))?;
        entry.persist(self.path(digest)).map(drop).map_err(|error| self.failed(&error.error))
    }

    /// Makes the entry of a file a link to that of its code, which may not be there yet.
    pub fn point(&self, file: Digest, code: Digest) -> Result<(), Error> {
        let link = tempfile::Builder::new().make_in(&self.folder, |path| symlink(self.name(code), path));
        link.and_then(|link| Ok(link.persist(self.path(file))?)).map_err(|error| self.failed(&error))
    }

    /// Removes the entries that are neither `needed` nor spare. Code that is running keeps its mapping of the file.
    pub fn prune(&self, needed: &HashSet<Digest>) -> std::io::Result<()> {
        let mut kept = HashSet::<PathBuf>::from_iter(needed.iter().map(|digest| self.path(*digest)));
        let mut spare = Vec::new();
        for entry in self.folder.read_dir()? {
            let entry = entry?;
            // Another process may have renamed it since it was listed.
            if let Some(metadata) = entry.metadata().ok().filter(|_| !kept.contains(&entry.path())) {
                spare.push((metadata.modified()?, entry.path()));
            }
        }
        spare.sort_by_key(|(modified, _)| Reverse(*modified));
        let code_of = |link: &PathBuf| fs::read_link(link).ok().map(|code| self.folder.join(code));
        kept.extend(Vec::from_iter(kept.iter().filter_map(code_of)));
        let mut bytes = 0;
        for (modified, path) in &spare {
            if bytes >= SPARE_BYTES || modified.elapsed().is_ok_and(|age| age > SPARE_AGE) {
                break;
            }
            for path in code_of(path).into_iter().chain([path.clone()]) {
                let size = path.symlink_metadata().map_or(0, |metadata| metadata.len());
                bytes += if kept.insert(path) { size.max(MIN_ENTRY_BYTES) } else { 0 };
            }
        }
        // One that cannot be removed now is tried again the next time.
        spare.iter().filter(|(_, path)| !kept.contains(path)).for_each(|(_, path)| drop(fs::remove_file(path)));
        Ok(())
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(self.name(digest))
    }

    fn name(&self, digest: Digest) -> String {
        format!("{digest}-{:016x}.cwasm", self.engine_key)
    }

    fn failed(&self, error: &std::io::Error) -> Error {
        Error::Host(format!("cannot write to the compile cache {}: {error}", self.folder.display()))
    }
}
