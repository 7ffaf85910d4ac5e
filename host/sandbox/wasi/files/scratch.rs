//! One call's scratch folder. It is in memory, so it is gone with the call, however that ends.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use wasmtime_wasi::HostWallClock;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::{FsError, FsResult};

use super::{Access, Entry, Path, path, window};
use crate::artifact::files::{SCRATCH_FOLDER, below};
use crate::policy::Reservation;
use crate::sandbox::folder::{BLOCK, Edit, Stat};
use crate::sandbox::wasi::WallClock;
use crate::sandbox::{Broker, Fault};

pub(super) struct Scratch {
    nodes: BTreeMap<String, Node>,
    quota: Arc<Mutex<Quota>>,
    clock: WallClock,
}

enum Node {
    Folder { _charge: Charge },
    File(Arc<ScratchFile>),
}

/// It counts against the quota for as long as it is open, also once it has no name.
pub(super) struct ScratchFile(Mutex<Contents>);

struct Contents {
    bytes: Vec<u8>,
    modified: Duration,
    clock: WallClock,
    charge: Charge,
}

struct Quota {
    used: u64,
    limit: u64,
    /// Of the server's memory budget: twice the most that was ever used, since a growing file keeps room to spare.
    held: Reservation,
}

/// Bytes of the quota, which are given back on drop.
struct Charge {
    quota: Arc<Mutex<Quota>>,
    bytes: u64,
}

impl Scratch {
    pub fn new(Broker { sandbox, replay, .. }: &Broker) -> Self {
        let quota = Quota { used: 0, limit: sandbox.limits.scratch_bytes.0, held: sandbox.budget.reserve() };
        Self { nodes: BTreeMap::new(), quota: Arc::new(Mutex::new(quota)), clock: WallClock(replay.clone()) }
    }

    pub fn stat(&self, path: &Path) -> FsResult<Stat> {
        Ok(self.find(path.as_str())?.map_or(Stat::FOLDER, |file| file.stat()))
    }

    /// `None` if it is a folder.
    pub fn open(&mut self, path: &Path, access: Access) -> FsResult<Option<Arc<ScratchFile>>> {
        match self.find(path.as_str()) {
            Ok(_) if access.create && access.exclusive => Err(ErrorCode::Exist.into()),
            Ok(None) if access.changes() => Err(ErrorCode::IsDirectory.into()),
            Ok(Some(file)) if access.truncate => file.edit(&Edit::Resize(0)).map(|()| Some(file)),
            Err(ErrorCode::NoEntry) if access.create => {
                let contents = Contents {
                    bytes: Vec::new(),
                    modified: self.clock.now(),
                    clock: self.clock.clone(),
                    charge: self.make_room(path)?,
                };
                let file = Arc::new(ScratchFile(Mutex::new(contents)));
                self.nodes.insert(path.as_str().to_owned(), Node::File(file.clone()));
                Ok(Some(file))
            }
            found => Ok(found?),
        }
    }

    pub fn entries(&self, folder: &Path) -> FsResult<Vec<Entry>> {
        self.check_is_folder(folder.as_str())?;
        let inside = below(&self.nodes, folder.as_str()).filter(|(name, _)| !name.contains('/'));
        Ok(inside.map(|(name, node)| (name.to_owned(), matches!(node, Node::Folder { .. }))).collect())
    }

    pub fn make_folder(&mut self, path: &Path) -> FsResult<()> {
        if self.find(path.as_str()).is_ok() {
            return Err(ErrorCode::Exist.into());
        }
        self.nodes.insert(path.as_str().to_owned(), Node::Folder { _charge: self.make_room(path)? });
        Ok(())
    }

    pub fn remove(&mut self, path: &Path, is_folder: bool) -> FsResult<()> {
        self.check_removable(path, is_folder)?;
        self.nodes.remove(path.as_str());
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> FsResult<()> {
        let is_folder = self.find(from.as_str())?.is_none();
        if from == to {
            return Ok(());
        }
        if to.as_str().strip_prefix(from.as_str()).is_some_and(|rest| rest.starts_with('/')) {
            return Err(ErrorCode::Invalid.into());
        }
        match self.check_removable(to, is_folder) {
            Err(ErrorCode::NoEntry) => self.check_is_folder(to.parent())?,
            checked => checked?,
        }
        let inside = below(&self.nodes, from.as_str()).map(|(name, _)| format!("/{name}"));
        let ends = Vec::from_iter(inside.chain([String::new()]));
        if ends.iter().any(|end| to.as_str().len() + end.len() > path::MAX_BYTES) {
            return Err(ErrorCode::NameTooLong.into());
        }
        for end in ends {
            let node = self.nodes.remove(&format!("{}{end}", from.as_str()));
            self.nodes.extend(node.map(|node| (format!("{}{end}", to.as_str()), node)));
        }
        Ok(())
    }

    /// `None` if it is a folder.
    fn find(&self, path: &str) -> Result<Option<Arc<ScratchFile>>, ErrorCode> {
        match self.nodes.get(path) {
            Some(Node::File(file)) => Ok(Some(file.clone())),
            Some(Node::Folder { .. }) => Ok(None),
            None if path == SCRATCH_FOLDER => Ok(None),
            None => Err(ErrorCode::NoEntry),
        }
    }

    fn check_is_folder(&self, path: &str) -> Result<(), ErrorCode> {
        self.find(path)?.map_or(Ok(()), |_| Err(ErrorCode::NotDirectory))
    }

    fn check_removable(&self, path: &Path, is_folder: bool) -> Result<(), ErrorCode> {
        match (self.find(path.as_str())?, is_folder) {
            (Some(_), true) => Err(ErrorCode::NotDirectory),
            (Some(_), false) => Ok(()),
            (None, false) => Err(ErrorCode::IsDirectory),
            (None, true) if path.is_top() => Err(ErrorCode::Busy),
            (None, true) => below(&self.nodes, path.as_str()).next().map_or(Ok(()), |_| Err(ErrorCode::NotEmpty)),
        }
    }

    /// For a new file or folder at `path`.
    fn make_room(&self, path: &Path) -> FsResult<Charge> {
        self.check_is_folder(path.parent())?;
        let mut charge = Charge { quota: self.quota.clone(), bytes: 0 };
        charge.set(BLOCK).map(|()| charge)
    }
}

impl ScratchFile {
    pub fn read(&self, offset: u64, length: u64) -> Bytes {
        let bytes = &lock(&self.0).bytes;
        Bytes::copy_from_slice(&bytes[window(bytes.len(), offset, length)])
    }

    pub fn edit(&self, edit: &Edit) -> FsResult<()> {
        let Contents { bytes, modified, clock, charge } = &mut *lock(&self.0);
        let end = bytes.len() as u64;
        let size = edit.size_after(end);
        charge.set(size.max(BLOCK))?;
        bytes.resize(size as usize, 0);
        match edit {
            Edit::Write(offset, written) => {
                let place = window(bytes.len(), offset.unwrap_or(end), written.len() as u64);
                bytes[place].copy_from_slice(written);
            }
            Edit::Resize(_) => bytes.shrink_to_fit(),
        }
        *modified = clock.now();
        Ok(())
    }

    pub fn stat(&self) -> Stat {
        let contents = lock(&self.0);
        Stat { modified: Some(contents.modified), ..Stat::of_file(contents.bytes.len()) }
    }
}

impl Charge {
    fn set(&mut self, bytes: u64) -> FsResult<()> {
        let mut quota = lock(&self.quota);
        let used = (quota.used - self.bytes).saturating_add(bytes);
        if used > quota.limit {
            return Err(ErrorCode::InsufficientSpace.into());
        }
        let lacking = (used as usize).saturating_mul(2).saturating_sub(quota.held.bytes());
        if !quota.held.grow(lacking) {
            return Err(FsError::trap(Fault::out_of_budget()));
        }
        quota.used = used;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        lock(&self.quota).used -= self.bytes;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
