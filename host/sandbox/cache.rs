//! Compiled skills on disk, keyed by the file's digest and the engine's settings.
//!
//! An entry is native code, and is trusted as such. So only the compiler's process writes one, and the
//! folder is private to the user that runs Writ.

use std::fs::DirBuilder;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::PathBuf;

use tempfile::NamedTempFile;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::Error;
use crate::policy::Admitted;
use crate::trust::Digest;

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
