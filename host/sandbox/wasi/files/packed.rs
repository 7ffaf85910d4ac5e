//! The files in the skill's `.wasm`, which it can read and never change.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use super::{Entry, Path};
use crate::artifact::Manifest;
use crate::artifact::files::{OWN_FOLDER, PYTHON_FOLDER, SKILL_MD};
use crate::sandbox::Prepared;
use crate::sandbox::folder::Stat;

pub(super) struct Packed(pub Arc<Prepared>);

impl Packed {
    pub fn top_folders(&self) -> impl Iterator<Item = &'static str> {
        [OWN_FOLDER, PYTHON_FOLDER].into_iter().filter(|name| self.is_folder(name))
    }

    pub fn stat(&self, path: &Path) -> FsResult<Stat> {
        Ok(self.open(path)?.map_or(Stat::FOLDER, |bytes| Stat::of_file(bytes.len())))
    }

    /// `None` if it is a folder.
    pub fn open(&self, path: &Path) -> FsResult<Option<Bytes>> {
        let Manifest { files, skill_md, .. } = self.0.admitted().manifest();
        let path = path.as_str();
        match if path == SKILL_MD { skill_md.as_ref() } else { files.get(path) } {
            Some(bytes) => Ok(Some(bytes.clone())),
            None if self.is_folder(path) => Ok(None),
            None => Err(ErrorCode::NoEntry.into()),
        }
    }

    pub fn entries(&self, folder: &Path) -> Vec<Entry> {
        let files = self.0.admitted().manifest().files.below(folder.as_str()).map(|(path, _)| path);
        let declaration = SKILL_MD.strip_prefix(folder.as_str()).and_then(|rest| rest.strip_prefix('/'));
        let names =
            files.chain(declaration).map(|path| path.split_once('/').map_or((path, false), |(top, _)| (top, true)));
        BTreeMap::from_iter(names).into_iter().map(|(name, is_folder)| (name.to_owned(), is_folder)).collect()
    }

    fn is_folder(&self, path: &str) -> bool {
        let Manifest { files, skill_md, .. } = self.0.admitted().manifest();
        files.is_folder(path) || path == OWN_FOLDER && skill_md.is_some()
    }
}
