//! Mounts in a guest's tree. Each thing that it does there is an action of `fs-read` or `fs-write`.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::{FsError, FsResult};

use super::mounted_file::{MountedFile, stat};
use super::{Access, Entry, Path};
use crate::a2a::Failure;
use crate::artifact::Tool;
use crate::policy::capabilities::Capability;
use crate::policy::capabilities::fs_read::FsRead;
use crate::policy::capabilities::fs_write::FsWrite;
use crate::policy::mount::Place;
use crate::sandbox::broker::{Cause, Ongoing, Setback, Stop, Ticket, Told, ToolCall, Verbatim};
use crate::sandbox::folder::{self, Change, FileId, Stat};
use crate::sandbox::replay::Input;
use crate::sandbox::tools::files::in_mount;
use crate::sandbox::tools::{fs_read, fs_write};
use crate::sandbox::{Broker, Fault};

const READS: &str = "opens the file, and may then read all of it";

pub(super) struct Mounts {
    broker: Arc<Broker>,
    /// The files that this call has opened to write, by their paths. Bounded by the limit on tool calls.
    written: HashMap<Path, Arc<MountedFile>>,
}

impl Mounts {
    pub fn new(broker: &Arc<Broker>) -> Self {
        Self { broker: broker.clone(), written: HashMap::new() }
    }

    pub async fn names(&self) -> FsResult<BTreeSet<String>> {
        Ok(self.names_for(Tool::FsRead).await?.into_iter().chain(self.names_for(Tool::FsWrite).await?).collect())
    }

    /// Runtimes look for many files that a sandbox lacks, so one outside every mount is simply not there.
    pub async fn stat(&self, path: &Path) -> FsResult<Stat> {
        if self.is_mounted(Tool::FsRead, path).await? {
            return Ok(self.broker.begin(self.ticket::<FsRead>("stat", path, None), text(path), stat).await?.0);
        }
        if !self.is_mounted(Tool::FsWrite, path).await? {
            return Err(ErrorCode::NoEntry.into());
        }
        // Writing would tell it what exists. More than that it learns only of the files that it has open.
        let found = self.broker.begin(self.ticket::<FsWrite>("stat", path, None), text(path), stat).await?.0;
        let is_own = self.written.get(path).is_some_and(|file| file.id == found.id);
        Ok(if is_own { found } else { Stat { is_folder: found.is_folder, ..Stat::default() } })
    }

    /// `None` if it is a folder.
    pub async fn open(&mut self, path: &Path, access: Access) -> FsResult<Option<Arc<MountedFile>>> {
        let broker = &self.broker;
        if !access.changes() {
            self.check_has(Tool::FsRead, path).await?;
            let (found, reading) = broker.begin(self.ticket("read", path, Some(READS)), text(path), stat).await?;
            return Ok((!found.is_folder).then(|| MountedFile::new(broker, found, Some(reading), None, false)));
        }
        self.check_has(Tool::FsWrite, path).await?;
        // A file that is opened for both may be written alone, as `zipfile` does. Reading it then fails.
        let reading = match access.read && self.is_mounted(Tool::FsRead, path).await? {
            true => Some(
                broker.begin(self.ticket::<FsRead>("read", path, Some(READS)), text(path), async |_| Ok(())).await?.1,
            ),
            false => None,
        };
        let function = if access.truncate { "write" } else { "append" };
        let ticket = self.ticket(function, path, Some(access.in_words()));
        let (found, writing) = broker.begin(ticket, text(path), |call| open_to_write(call, access)).await?;
        let reading = match reading {
            Some(reading) if self.is_same_file(&reading, &writing).await => Some(reading),
            _ => None,
        };
        let file =
            MountedFile::new(broker, found, reading, Some(writing), found.size == 0 || self.is_own(path, &found));
        self.written.insert(path.clone(), file.clone());
        Ok(Some(file))
    }

    pub async fn entries(&self, path: &Path) -> FsResult<Vec<Entry>> {
        self.check_has(Tool::FsRead, path).await?;
        let (found, _) = self.broker.begin(self.ticket("entries", path, None), text(path), fs_read::entries).await?;
        Ok(found.into_iter().map(|entry| (entry.name, entry.is_folder)).collect())
    }

    pub async fn make_folder(&self, path: &Path) -> FsResult<()> {
        self.check_has(Tool::FsWrite, path).await?;
        let make = async |call| fs_write::change(&call, Change::MakeFolder).await.map(drop);
        self.broker.begin(self.ticket("write", path, Some("makes a folder")), text(path), make).await?;
        Ok(())
    }

    pub async fn remove(&self, path: &Path, is_folder: bool) -> FsResult<()> {
        self.check_has(Tool::FsWrite, path).await?;
        let remove = async |call| match (in_mount(&call, folder::stat).await?.is_folder, is_folder) {
            (true, false) => Err(Stop::File(ErrorKind::IsADirectory)),
            (false, true) => Err(Stop::File(ErrorKind::NotADirectory)),
            (true, true) | (false, false) => fs_write::change(&call, Change::Remove).await.map(drop),
        };
        self.broker
            .begin(self.ticket("remove", path, is_folder.then_some("removes an empty folder")), text(path), remove)
            .await?;
        Ok(())
    }

    /// A moved file might become readable through another mount, so the skill must have written it, or be able to read
    /// it. Any other, and a folder, is left for the guest's library to copy.
    pub async fn rename(&mut self, from: &Path, to: &Path) -> FsResult<()> {
        self.check_has(Tool::FsWrite, from).await?;
        let (found, source) = self.broker.begin(self.ticket::<FsWrite>("stat", from, None), text(from), stat).await?;
        let is_own = self.is_own(from, &found);
        let is_readable = async || {
            let ticket = self.ticket::<FsRead>("read", from, Some("moves the file"));
            let Ok(((), reading)) = self.broker.begin(ticket, text(from), async |_| Ok(())).await else { return false };
            self.is_same_file(&reading, &source).await
        };
        if found.is_folder || !(is_own || self.is_mounted(Tool::FsRead, from).await? && is_readable().await) {
            return Err(ErrorCode::CrossDevice.into());
        }
        let move_here = async |call: ToolCall<'_, FsWrite>| {
            // The guest's library then copies the file and removes it, and that is asked about.
            let is_free = !source.needs_confirmation("remove")
                && (is_own || call.broker.would_pass(&call.policy, &source, "remove"));
            if !is_free && !call.is_confirmed {
                return Err(Stop::File(ErrorKind::CrossesDevices));
            }
            // The mount may have been given another folder in between.
            let source =
                source.handle().filter(|source| (&call.handle.base, &call.handle.own) == (&source.base, &source.own));
            let source = source.ok_or(Stop::File(ErrorKind::CrossesDevices))?;
            fs_write::change(&call, Change::MoveFrom(source.clone(), found)).await.map(drop)
        };
        let ticket = self
            .broker
            .ticket("rename", |arguments| _ = arguments.add("path", to.as_str()).add("moved from", from.as_str()));
        let ((), renaming) = self.broker.begin(ticket, text(to), move_here).await?;
        if let Some(file) = self.written.remove(from).filter(|file| file.id == found.id) {
            file.follow(renaming);
            self.written.insert(to.clone(), file);
        }
        Ok(())
    }

    /// Puts all that was written on disk. That changes no file, so it asks the policy nothing.
    pub async fn sync(self) -> Result<(), Fault> {
        let place_of = |file: Arc<MountedFile>| Some((file.written_place()?, file.id));
        let files: Vec<(Place, FileId)> = self.written.into_values().filter_map(place_of).collect();
        if files.is_empty() {
            return Ok(());
        }
        let sandbox = self.broker.sandbox.clone();
        match self.broker.io.spawn_blocking(move || folder::sync_all(&sandbox.folders, &files)).await {
            Ok(true) => Ok(()),
            Ok(false) | Err(_) => {
                Err(Fault::new(Failure::SkillFailed, "what the skill wrote could not be put on disk"))
            }
        }
    }

    /// The same for every path to one file.
    pub async fn identity(&self, path: &Path, hasher: impl BuildHasher) -> FsResult<u64> {
        let found =
            async { Told::Ok(self.outermost(path).await?.map_or(hasher.hash_one(path), |name| hasher.hash_one(name))) };
        Ok(self.broker.observe(Input::Inode, found).await?)
    }

    /// Mounts may overlap. This is the number of the outermost one that holds the file, and the file's path in that.
    async fn outermost(&self, path: &Path) -> Result<Option<(usize, PathBuf)>, Stop> {
        let mut mounts = self.broker.mounted_folders::<FsRead>().await?;
        mounts.extend(self.broker.mounted_folders::<FsWrite>().await?);
        let Some((_, folder)) = mounts.iter().find(|(name, _)| name == path.top()) else { return Ok(None) };
        let real = folder.join(path.below_top());
        let inside =
            |(number, (_, folder)): (_, &(_, PathBuf))| Some((number, real.strip_prefix(folder).ok()?.to_owned()));
        Ok(mounts.iter().enumerate().filter_map(inside).min_by_key(|(_, inner)| Reverse(inner.components().count())))
    }

    /// `how` tells whoever confirms it what its function leaves unsaid.
    fn ticket<C: Capability>(&self, function: &'static str, path: &Path, how: Option<&str>) -> Ticket<C> {
        self.broker.ticket(function, |arguments| _ = arguments.add("path", path.as_str()).add_each("the skill", how))
    }

    async fn is_same_file(&self, reading: &Ongoing<FsRead>, writing: &Ongoing<FsWrite>) -> bool {
        let places = reading.handle().zip(writing.handle());
        self.broker
            .observe(Input::IsSameFile, async {
                places.is_some_and(|(read, written)| read.real_path() == written.real_path())
            })
            .await
    }

    fn is_own(&self, path: &Path, found: &Stat) -> bool {
        self.written.get(path).is_some_and(|file| file.is_own(found))
    }

    /// As the policy has it, so that a review of the policy and the server agree.
    fn has(&self, tool: Tool) -> bool {
        self.broker.permit.skill.imported.contains(&tool)
    }

    /// Without the tool, no grant could allow it, so there is no action to decide or to record.
    async fn check_has(&self, tool: Tool, path: &Path) -> FsResult<()> {
        if self.has(tool) {
            return Ok(());
        }
        let is_there = tool == Tool::FsWrite || self.is_mounted(Tool::FsWrite, path).await?;
        Err(if is_there { ErrorCode::Access } else { ErrorCode::NoEntry }.into())
    }

    async fn names_for(&self, tool: Tool) -> Told<Vec<String>> {
        if !self.has(tool) {
            return Ok(Vec::new());
        }
        let input = if tool == Tool::FsRead { Input::ReadMounts } else { Input::WriteMounts };
        self.broker.observe(input, async { Ok(self.broker.mount_names(tool).await?) }).await
    }

    async fn is_mounted(&self, tool: Tool, path: &Path) -> Told<bool> {
        Ok(self.names_for(tool).await?.iter().any(|name| name == path.top()))
    }
}

/// The action's form of a path.
fn text(path: &Path) -> String {
    path.as_str().to_owned()
}

async fn open_to_write(call: ToolCall<'_, FsWrite>, access: Access) -> Result<Verbatim<Stat>, Stop> {
    if !access.create {
        in_mount(&call, folder::stat).await?;
    }
    let change = match access {
        Access { create: true, exclusive: true, .. } => Change::Create,
        Access { truncate: true, .. } => Change::Replace(Bytes::new()),
        Access { .. } => Change::Append(Bytes::new()),
    };
    fs_write::change(&call, change).await?;
    stat(call).await
}

impl Access {
    /// A log keeps these words.
    fn in_words(self) -> &'static str {
        match self {
            Self { create: true, exclusive: true, .. } => "makes the file, and may then write anything to it",
            Self { create: true, truncate: true, .. } => "makes or empties the file, and may then write anything to it",
            Self { create: true, .. } => "makes or opens the file, and may then write anything to it",
            Self { truncate: true, .. } => "empties the file, and may then write anything to it",
            Self { .. } => "opens the file, and may then write anything to it",
        }
    }
}

impl From<Setback> for FsError {
    fn from(setback: Setback) -> Self {
        let code = match setback {
            Setback::Trap(fault) => return Self::trap(fault),
            Setback::Error(_, cause) => match cause {
                Cause::Denied | Cause::NoAccess => ErrorCode::Access,
                Cause::DeniedAsMissing | Cause::NoSuchFile => ErrorCode::NoEntry,
                Cause::OverLimit => ErrorCode::Quota,
                Cause::FileExists => ErrorCode::Exist,
                Cause::IsFolder => ErrorCode::IsDirectory,
                Cause::IsNoFolder => ErrorCode::NotDirectory,
                Cause::FolderIsNotEmpty => ErrorCode::NotEmpty,
                Cause::CrossesDevices => ErrorCode::CrossDevice,
                Cause::DiskIsFull => ErrorCode::InsufficientSpace,
                Cause::Other | Cause::AddressDenied | Cause::Unreachable | Cause::TimedOut | Cause::BrokeOff => {
                    ErrorCode::Io
                }
            },
        };
        code.into()
    }
}
