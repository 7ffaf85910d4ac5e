//! `wasi:filesystem`: one tree, whose top folders are the skill's packed files, the call's scratch folder, and the
//! granted mounts. Only the mounts carry authority.

mod descriptors;
mod mounted_file;
mod mounts;
mod packed;
mod path;
mod scratch;
mod streams;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use self::mounted_file::MountedFile;
use self::mounts::Mounts;
use self::packed::Packed;
use self::path::{Area, Path};
use self::scratch::{Scratch, ScratchFile};
use crate::artifact::files::SCRATCH_FOLDER;
use crate::sandbox::folder::{Edit, Stat};
use crate::sandbox::{Broker, Fault, Prepared, ReplayLog};

/// Of one read, so that a guest cannot have the host allocate more.
const MAX_READ_BYTES: u64 = 1 << 20;

pub(super) struct Tree {
    packed: Packed,
    scratch: Scratch,
    mounts: Mounts,
}

/// How a guest wants to open something.
#[derive(Clone, Copy)]
struct Access {
    read: bool,
    write: bool,
    create: bool,
    exclusive: bool,
    truncate: bool,
}

#[derive(Clone)]
enum File {
    Packed(Bytes),
    Scratch(Arc<ScratchFile>),
    Mounted(Arc<MountedFile>),
}

/// A name in a folder, and whether it is a folder itself.
type Entry = (String, bool);

impl Tree {
    pub fn new(broker: &Arc<Broker>, skill: &Arc<Prepared>) -> Self {
        Self { packed: Packed(skill.clone()), scratch: Scratch::new(broker), mounts: Mounts::new(broker) }
    }

    pub async fn finish(self) -> Result<(), Fault> {
        self.mounts.sync().await
    }

    async fn stat(&mut self, path: &Path) -> FsResult<Stat> {
        match path.area() {
            Area::Root => Ok(Stat::FOLDER),
            Area::Packed => self.packed.stat(path),
            Area::Scratch => self.scratch.stat(path),
            Area::Mount => self.mounts.stat(path).await,
        }
    }

    /// What a guest's C library shows as the inode. It tells nothing of the host's, and looks at no file. Two paths to
    /// one file have the same, or a library that copied one to the other would empty it.
    async fn identity(&mut self, path: &Path) -> FsResult<u64> {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Ok(match path.area() {
            Area::Root | Area::Packed | Area::Scratch => hasher.hash_one(path),
            Area::Mount => self.mounts.identity(path, hasher).await?,
        })
    }

    /// `None` if it is a folder.
    async fn open(&mut self, path: &Path, access: Access) -> FsResult<Option<File>> {
        match path.area() {
            Area::Root if access.changes() => Err(ErrorCode::IsDirectory.into()),
            Area::Root => Ok(None),
            Area::Packed if access.changes() => Err(ErrorCode::ReadOnly.into()),
            Area::Packed => Ok(self.packed.open(path)?.map(File::Packed)),
            Area::Scratch => Ok(self.scratch.open(path, access)?.map(File::Scratch)),
            Area::Mount => Ok(self.mounts.open(path, access).await?.map(File::Mounted)),
        }
    }

    async fn entries(&mut self, path: &Path) -> FsResult<Vec<Entry>> {
        match path.area() {
            Area::Root => {
                let mut names = self.mounts.names().await?;
                names.extend(self.packed.top_folders().chain([SCRATCH_FOLDER]).map(str::to_owned));
                Ok(names.into_iter().map(|name| (name, true)).collect())
            }
            Area::Packed => Ok(self.packed.entries(path)),
            Area::Scratch => self.scratch.entries(path),
            Area::Mount => self.mounts.entries(path).await,
        }
    }

    async fn make_folder(&mut self, path: &Path) -> FsResult<()> {
        match path.area() {
            Area::Root => Err(ErrorCode::Exist.into()),
            Area::Packed if self.packed.stat(path).is_ok() => Err(ErrorCode::Exist.into()),
            Area::Packed => Err(ErrorCode::ReadOnly.into()),
            Area::Scratch => self.scratch.make_folder(path),
            Area::Mount => self.mounts.make_folder(path).await,
        }
    }

    /// It must be an empty folder if `is_folder`, and otherwise a file.
    async fn remove(&mut self, path: &Path, is_folder: bool) -> FsResult<()> {
        match path.area() {
            Area::Root | Area::Packed => Err(ErrorCode::ReadOnly.into()),
            Area::Scratch => self.scratch.remove(path, is_folder),
            Area::Mount => self.mounts.remove(path, is_folder).await,
        }
    }

    /// Libraries answer `CrossDevice` by copying and removing, which are actions of their own.
    async fn rename(&mut self, from: &Path, to: &Path) -> FsResult<()> {
        match from.area() {
            Area::Root | Area::Packed => Err(ErrorCode::ReadOnly.into()),
            _ if from.top() != to.top() => Err(ErrorCode::CrossDevice.into()),
            Area::Scratch => self.scratch.rename(from, to),
            Area::Mount => self.mounts.rename(from, to).await,
        }
    }
}

impl Access {
    fn changes(self) -> bool {
        self.write || self.create || self.truncate
    }
}

impl File {
    /// The log of its turn, if reading or writing it takes time.
    fn replay(&self) -> Option<Arc<ReplayLog>> {
        match self {
            Self::Packed(_) | Self::Scratch(_) => None,
            Self::Mounted(file) => file.broker.replay.clone(),
        }
    }

    /// Empty at the end of the file.
    async fn read(self, offset: u64, length: u64) -> FsResult<Bytes> {
        let length = length.min(MAX_READ_BYTES);
        match self {
            Self::Packed(bytes) => Ok(bytes.slice(window(bytes.len(), offset, length))),
            Self::Scratch(file) => Ok(file.read(offset, length)),
            Self::Mounted(file) => file.read(offset, length).await,
        }
    }

    async fn edit(self, edit: Edit) -> FsResult<()> {
        match self {
            Self::Packed(_) => Err(ErrorCode::ReadOnly.into()),
            Self::Scratch(file) => file.edit(&edit),
            Self::Mounted(file) => file.edit(edit).await,
        }
    }

    async fn stat(self) -> FsResult<Stat> {
        match self {
            Self::Packed(bytes) => Ok(Stat::of_file(bytes.len())),
            Self::Scratch(file) => Ok(file.stat()),
            Self::Mounted(file) => file.stat().await,
        }
    }

    async fn sync(self) -> FsResult<()> {
        match self {
            Self::Packed(_) | Self::Scratch(_) => Ok(()),
            Self::Mounted(file) => file.sync().await,
        }
    }
}

/// The part of `size` bytes that a read covers.
fn window(size: usize, offset: u64, length: u64) -> std::ops::Range<usize> {
    let within = |place: u64| place.min(size as u64) as usize;
    within(offset)..within(offset.saturating_add(length))
}
