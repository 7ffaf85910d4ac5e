//! The functions of `wasi:filesystem`, over a guest's tree. wasmtime's bindings name its own types for descriptors and
//! listings; only their handles are used here, and the table holds ours.

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream, ErrorCode,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::streams::{Reader, Writer};
use super::{Access, Entry, File, Path};
use crate::policy::Reservation;
use crate::sandbox::Fault;
use crate::sandbox::folder::{Edit, Stat};
use crate::sandbox::wasi::Wasi;

type Handle = Resource<types::Descriptor>;

struct Descriptor {
    path: Path,
    /// `None` for a folder, which is only its path.
    file: Option<File>,
    flags: DescriptorFlags,
}

struct Listing {
    entries: std::vec::IntoIter<Entry>,
    _held: Reservation,
}

impl Wasi {
    fn descriptor(&self, handle: &Handle) -> FsResult<&Descriptor> {
        Ok(self.table.get(&Resource::new_borrow(handle.rep()))?)
    }

    fn path_at(&self, folder: &Handle, relative: &str) -> FsResult<Path> {
        match self.descriptor(folder)? {
            Descriptor { path, file: None, .. } => Ok(path.join(relative)?),
            Descriptor { file: Some(_), .. } => Err(ErrorCode::NotDirectory.into()),
        }
    }

    /// If it was opened with the `needed` flag.
    fn file(&self, handle: &Handle, needed: DescriptorFlags) -> FsResult<File> {
        let Descriptor { file, flags, .. } = self.descriptor(handle)?;
        let file = file.clone().ok_or(ErrorCode::IsDirectory)?;
        if flags.contains(needed) { Ok(file) } else { Err(ErrorCode::BadDescriptor.into()) }
    }

    fn writer(&mut self, handle: &Handle, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let stream: DynOutputStream = Box::new(Writer::new(self.file(handle, DescriptorFlags::WRITE)?, offset));
        Ok(self.table.push(stream)?)
    }
}

impl preopens::Host for Wasi {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        let root = self.table.push(Descriptor { path: Path::default(), file: None, flags })?;
        Ok(vec![(Resource::new_own(root.rep()), "/".to_owned())])
    }
}

impl types::Host for Wasi {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(&mut self, error: Resource<wasmtime::Error>) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref().copied())
    }
}

impl types::HostDescriptor for Wasi {
    async fn open_at(
        &mut self,
        folder: Handle,
        _: PathFlags,
        path: String,
        how: OpenFlags,
        mut flags: DescriptorFlags,
    ) -> FsResult<Handle> {
        let must_be_folder = how.contains(OpenFlags::DIRECTORY) || path.ends_with('/');
        let path = self.path_at(&folder, &path)?;
        let access = Access {
            read: flags.contains(DescriptorFlags::READ),
            write: flags.contains(DescriptorFlags::WRITE),
            create: how.contains(OpenFlags::CREATE),
            exclusive: how.contains(OpenFlags::EXCLUSIVE),
            truncate: how.contains(OpenFlags::TRUNCATE),
        };
        if must_be_folder && access.changes() {
            return Err(ErrorCode::IsDirectory.into());
        }
        let file = self.files.open(&path, access).await?;
        match file {
            Some(_) if must_be_folder => return Err(ErrorCode::NotDirectory.into()),
            Some(_) => {}
            None => flags |= DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
        }
        // As a process that has too many files open, the guest gets an error that it can handle.
        let opened = self.table.push(Descriptor { path, file, flags }).map_err(|_| ErrorCode::InsufficientMemory)?;
        Ok(Resource::new_own(opened.rep()))
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        Ok(self.table.delete(Resource::<Descriptor>::new_own(handle.rep())).map(drop)?)
    }

    fn read_via_stream(&mut self, handle: Handle, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let stream: DynInputStream = Box::new(Reader::new(self.file(&handle, DescriptorFlags::READ)?, offset));
        Ok(self.table.push(stream)?)
    }

    fn write_via_stream(&mut self, handle: Handle, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&handle, Some(offset))
    }

    fn append_via_stream(&mut self, handle: Handle) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&handle, None)
    }

    async fn read(&mut self, handle: Handle, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let file = self.file(&handle, DescriptorFlags::READ)?;
        let bytes = file.read(offset, length).await?;
        let is_end = bytes.is_empty() && length > 0;
        Ok((bytes.into(), is_end))
    }

    async fn write(&mut self, handle: Handle, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let length = bytes.len() as u64;
        let file = self.file(&handle, DescriptorFlags::WRITE)?;
        file.edit(Edit::Write(Some(offset), bytes.into())).await.map(|()| length)
    }

    async fn set_size(&mut self, handle: Handle, size: u64) -> FsResult<()> {
        let file = self.file(&handle, DescriptorFlags::WRITE)?;
        file.edit(Edit::Resize(size)).await
    }

    async fn sync(&mut self, handle: Handle) -> FsResult<()> {
        let Some(file) = self.descriptor(&handle)?.file.clone() else { return Ok(()) };
        file.sync().await
    }

    async fn sync_data(&mut self, handle: Handle) -> FsResult<()> {
        self.sync(handle).await
    }

    async fn stat(&mut self, handle: Handle) -> FsResult<DescriptorStat> {
        let Some(file) = self.descriptor(&handle)?.file.clone() else { return Ok(describe(Stat::FOLDER)) };
        file.stat().await.map(describe)
    }

    async fn stat_at(&mut self, folder: Handle, _: PathFlags, path: String) -> FsResult<DescriptorStat> {
        let path = self.path_at(&folder, &path)?;
        self.files.stat(&path).await.map(describe)
    }

    async fn read_directory(&mut self, folder: Handle) -> FsResult<Resource<DirectoryEntryStream>> {
        let path = self.path_at(&folder, "")?;
        let entries = self.files.entries(&path).await?;
        let mut held = self.budget.reserve();
        if !held.grow(entries.iter().map(|(name, _)| size_of::<Entry>() + name.len()).sum()) {
            return Err(FsError::trap(Fault::out_of_budget()));
        }
        Ok(Resource::new_own(self.table.push(Listing { entries: entries.into_iter(), _held: held })?.rep()))
    }

    async fn create_directory_at(&mut self, folder: Handle, path: String) -> FsResult<()> {
        let path = self.path_at(&folder, &path)?;
        self.files.make_folder(&path).await
    }

    async fn remove_directory_at(&mut self, folder: Handle, path: String) -> FsResult<()> {
        let path = self.path_at(&folder, &path)?;
        self.files.remove(&path, true).await
    }

    async fn unlink_file_at(&mut self, folder: Handle, path: String) -> FsResult<()> {
        let path = self.path_at(&folder, &path)?;
        self.files.remove(&path, false).await
    }

    async fn rename_at(&mut self, folder: Handle, from: String, new_folder: Handle, to: String) -> FsResult<()> {
        let from = self.path_at(&folder, &from)?;
        let to = self.path_at(&new_folder, &to)?;
        self.files.rename(&from, &to).await
    }

    async fn get_flags(&mut self, handle: Handle) -> FsResult<DescriptorFlags> {
        Ok(self.descriptor(&handle)?.flags)
    }

    async fn get_type(&mut self, handle: Handle) -> FsResult<DescriptorType> {
        Ok(type_of(self.descriptor(&handle)?.file.is_none()))
    }

    async fn is_same_object(&mut self, one: Handle, other: Handle) -> wasmtime::Result<bool> {
        Ok(self.descriptor(&one)?.path == self.descriptor(&other)?.path)
    }

    async fn metadata_hash(&mut self, handle: Handle) -> FsResult<MetadataHashValue> {
        let path = self.descriptor(&handle)?.path.clone();
        Ok(MetadataHashValue { lower: self.files.identity(&path).await?, upper: 0 })
    }

    /// C libraries ask this of every name that they list.
    async fn metadata_hash_at(&mut self, folder: Handle, _: PathFlags, path: String) -> FsResult<MetadataHashValue> {
        let path = self.path_at(&folder, &path)?;
        Ok(MetadataHashValue { lower: self.files.identity(&path).await?, upper: 0 })
    }

    async fn advise(&mut self, _: Handle, _: u64, _: u64, _: Advice) -> FsResult<()> {
        Ok(())
    }

    /// Times are the host's to keep. An error would break every library's way of copying a file.
    async fn set_times(&mut self, _: Handle, _: NewTimestamp, _: NewTimestamp) -> FsResult<()> {
        Ok(())
    }

    async fn set_times_at(
        &mut self,
        folder: Handle,
        flags: PathFlags,
        path: String,
        _: NewTimestamp,
        _: NewTimestamp,
    ) -> FsResult<()> {
        self.stat_at(folder, flags, path).await.map(drop)
    }

    /// Nothing in the tree is a link, and `Invalid` says that of whatever is there.
    async fn readlink_at(&mut self, _: Handle, _: String) -> FsResult<String> {
        Err(ErrorCode::Invalid.into())
    }

    async fn link_at(&mut self, _: Handle, _: PathFlags, _: String, _: Handle, _: String) -> FsResult<()> {
        Err(ErrorCode::NotPermitted.into())
    }

    async fn symlink_at(&mut self, _: Handle, _: String, _: String) -> FsResult<()> {
        Err(ErrorCode::NotPermitted.into())
    }
}

impl types::HostDirectoryEntryStream for Wasi {
    async fn read_directory_entry(
        &mut self,
        handle: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let listing = self.table.get_mut(&Resource::<Listing>::new_borrow(handle.rep()))?;
        Ok(listing.entries.next().map(|(name, is_folder)| DirectoryEntry { type_: type_of(is_folder), name }))
    }

    fn drop(&mut self, handle: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        Ok(self.table.delete(Resource::<Listing>::new_own(handle.rep())).map(drop)?)
    }
}

/// What has no time of its own gets 2000-01-01, since a zip file cannot hold one before 1980.
fn describe(Stat { is_folder, size, modified, .. }: Stat) -> DescriptorStat {
    let time = Some(modified.map_or(Datetime { seconds: 946_728_000, nanoseconds: 0 }, |since| Datetime {
        seconds: since.as_secs(),
        nanoseconds: since.subsec_nanos(),
    }));
    DescriptorStat {
        type_: type_of(is_folder),
        link_count: 1,
        size,
        data_access_timestamp: time,
        data_modification_timestamp: time,
        status_change_timestamp: time,
    }
}

fn type_of(is_folder: bool) -> DescriptorType {
    if is_folder { DescriptorType::Directory } else { DescriptorType::RegularFile }
}
