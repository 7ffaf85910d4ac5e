//! Files below a mount. Every step is one plain name opened from a handle, follows no link, and stays on the mount's
//! filesystem. All of it blocks.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, Permissions, PermissionsExt};

use crate::policy::mount::{Place, check_folder};

/// What a file or a folder counts for at least, so that empty ones cannot use up the inodes.
const BLOCK: u64 = 4_096;
/// How long a folder's measured size is relied on, although others may write there too.
const MEASURE_EVERY: Duration = Duration::from_secs(10);
const MAX_MEASURED_DEPTH: usize = 128;
const TEMPORARY: &str = ".writ-tmp-";

/// What a process knows of all mounts.
pub struct Folders {
    protected: Vec<PathBuf>,
    usage: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<Usage>>>>,
}

/// The bytes under one folder that has a quota. Whoever holds it is the one writer there.
#[derive(Default)]
pub(super) struct Usage(Option<(u64, Instant)>);

#[derive(Clone)]
pub(super) enum Change {
    Replace(Arc<[u8]>),
    Append(Arc<[u8]>),
    Remove,
}

pub(super) enum Error {
    /// A link, a special file or another filesystem.
    Outside,
    /// The operator's folder is not where, or what, it was when it was granted.
    Moved,
    OverQuota,
    TooLarge,
    Io(io::Error),
}

type Result<T> = std::result::Result<T, Error>;

impl Folders {
    pub fn new(protected: Vec<PathBuf>) -> Self {
        Self { protected, usage: Mutex::default() }
    }

    pub(super) fn usage_of(&self, place: &Place) -> Arc<tokio::sync::Mutex<Usage>> {
        let folder = place.own.first().map_or_else(|| place.base.clone(), |caller| place.base.join(caller));
        self.usage.lock().unwrap_or_else(PoisonError::into_inner).entry(folder).or_default().clone()
    }

    /// The only use of ambient authority.
    pub(super) fn base(&self, Place { base, .. }: &Place) -> Result<Dir> {
        let is_unchanged =
            base.canonicalize().is_ok_and(|real| real == *base) && check_folder(base, &self.protected).is_ok();
        is_unchanged
            .then(|| Dir::open_ambient_dir(base, cap_std::ambient_authority()).ok())
            .flatten()
            .ok_or(Error::Moved)
    }
}

/// More than `most` bytes are an error, since a short read would mean that the file ends.
pub(super) fn read(base: &Dir, place: &Place, offset: u64, length: u64, most: u64) -> Result<Vec<u8>> {
    let (folder, name) = parent(base, place, false)?;
    let (mut file, metadata) = open_file(&folder, name, OpenOptions::new().read(true))?;
    if length.min(metadata.len().saturating_sub(offset)) > most {
        return Err(Error::TooLarge);
    }
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset.min(metadata.len())))?;
    file.take(length.min(most)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Each one's name, whether it is a folder, and its size. A caller's folder that is not made yet is empty.
pub(super) fn entries(base: &Dir, place: &Place, mut most: usize) -> Result<Vec<(String, bool, u64)>> {
    let folder = match descend(base, place.own.iter().chain(&place.inner), false) {
        Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound && place.inner.is_empty() => return Ok(Vec::new()),
        folder => folder?,
    };
    let mut found = Vec::new();
    for entry in folder.entries()? {
        let entry = entry?;
        let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
        if (metadata.is_file() || metadata.is_dir()) && !name.starts_with(TEMPORARY) {
            most = most.checked_sub(name.len() + 32).ok_or(Error::TooLarge)?;
            found.push((name, metadata.is_dir(), if metadata.is_dir() { 0 } else { metadata.len() }));
        }
    }
    found.sort();
    Ok(found)
}

/// Says by how much the change would grow the mount, if it can be made. Changes nothing.
pub(super) fn check(base: &Dir, place: &Place, change: &Change, usage: &mut Usage, quota: u64) -> Result<i64> {
    let names: Vec<&String> = place.own.iter().chain(&place.inner).collect();
    let (old, new_folders) = match parent(base, place, false) {
        Ok((folder, name)) => (look(&folder, name)?, 0),
        Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => (
            None,
            (1..names.len()).filter(|depth| descend(base, names[..*depth].iter().copied(), false).is_err()).count(),
        ),
        Err(error) => return Err(error),
    };
    let had = old.as_ref().map_or(0, cost);
    let will_have = match (change, &old) {
        (Change::Remove, None) => return Err(io::Error::from(ErrorKind::NotFound).into()),
        (Change::Remove, Some(_)) => 0,
        (_, Some(old)) if old.is_dir() => return Err(io::Error::from(ErrorKind::IsADirectory).into()),
        // Its other name may be outside.
        (Change::Append(_), Some(old)) if old.nlink() > 1 => return Err(Error::Outside),
        (Change::Append(bytes), old) => BLOCK.max(old.as_ref().map_or(0, Metadata::len) + bytes.len() as u64),
        (Change::Replace(bytes), _) => BLOCK.max(bytes.len() as u64),
    };
    let growth = (will_have + BLOCK * new_folders as u64) as i64 - had as i64;
    let fits = |used: u64| growth <= 0 || used.saturating_add_signed(growth) <= quota;
    if !usage.0.is_some_and(|(used, measured)| fits(used) && measured.elapsed() < MEASURE_EVERY) {
        let used = descend(base, place.own.first(), false).map_or(Ok(0), |folder| measure(&folder, 0))?;
        usage.0 = Some((used, Instant::now()));
        return if fits(used) { Ok(growth) } else { Err(Error::OverQuota) };
    }
    Ok(growth)
}

/// It is on disk when this returns.
pub(super) fn apply(base: &Dir, place: &Place, change: &Change, usage: &mut Usage, growth: i64) -> Result<()> {
    // If this fails half-way, the folder is measured again.
    let before = usage.0.take();
    let (folder, name) = parent(base, place, !matches!(change, Change::Remove))?;
    match (change, look(&folder, name)?) {
        (Change::Remove, Some(old)) if old.is_dir() => folder.remove_dir(name)?,
        (Change::Remove, _) => folder.remove_file(name)?,
        (Change::Append(bytes), _) => {
            let (mut file, _) = open_file(&folder, name, OpenOptions::new().append(true).create(true))?;
            file.write_all(bytes).and_then(|()| file.sync_data())?;
        }
        (Change::Replace(bytes), old) => {
            let temporary = format!("{TEMPORARY}{:016x}", rand::random::<u64>());
            let mut file = folder.open_with(&temporary, OpenOptions::new().write(true).create_new(true))?;
            // What a skill wrote is never executable, and no more readable than the file that it replaces.
            let written = (old.map_or(Ok(()), |old| file.set_permissions(Permissions::from_mode(old.mode() & 0o666))))
                .and_then(|()| file.write_all(bytes))
                .and_then(|()| file.sync_all())
                .and_then(|()| folder.rename(&temporary, &folder, name));
            written.inspect_err(|_| drop(folder.remove_file(&temporary)))?;
        }
    }
    folder.open(".")?.sync_all()?;
    usage.0 = before.map(|(used, measured)| (used.saturating_add_signed(growth), measured));
    Ok(())
}

/// The folder that holds the place's last name, and that name.
fn parent<'a>(base: &Dir, place: &'a Place, make: bool) -> Result<(Dir, &'a str)> {
    let (name, folders) = place.inner.split_last().ok_or_else(|| io::Error::from(ErrorKind::IsADirectory))?;
    Ok((descend(base, place.own.iter().chain(folders), make)?, name))
}

fn descend<'a>(base: &Dir, names: impl IntoIterator<Item = &'a String>, make: bool) -> Result<Dir> {
    let mut folder = base.try_clone()?;
    let device = base.dir_metadata()?.dev();
    for name in names {
        match look(&folder, name)? {
            None if make => folder.create_dir(name)?,
            Some(found) if !found.is_dir() => return Err(io::Error::from(ErrorKind::NotADirectory).into()),
            _ => {}
        }
        folder = folder.open_dir_nofollow(name)?;
        if folder.dir_metadata()?.dev() != device {
            return Err(Error::Outside);
        }
    }
    Ok(folder)
}

/// What has that name, if it is a regular file or a folder.
fn look(folder: &Dir, name: &str) -> Result<Option<Metadata>> {
    match folder.symlink_metadata(name) {
        Ok(found) if found.is_file() || found.is_dir() => Ok(Some(found)),
        Ok(_) => Err(Error::Outside),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Looked at first, since opening a device can act, and again once open, since it may have been swapped.
fn open_file(folder: &Dir, name: &str, options: &mut OpenOptions) -> Result<(File, Metadata)> {
    if look(folder, name)?.is_some_and(|found| found.is_dir()) {
        return Err(io::Error::from(ErrorKind::IsADirectory).into());
    }
    let file = folder.open_with(name, options.follow(FollowSymlinks::No).nonblock(true))?;
    let metadata = file.metadata()?;
    // On an overlay, a file has its layer's device number, and only the filesystem's id is the folder's.
    let filesystem = |handle: &dyn rustix::fd::AsFd| rustix::fs::fstatvfs(handle).map(|volume| volume.f_fsid).ok();
    let is_here = metadata.dev() == folder.dir_metadata()?.dev() || filesystem(&file) == filesystem(folder);
    if metadata.is_file() && is_here { Ok((file, metadata)) } else { Err(Error::Outside) }
}

fn cost(metadata: &Metadata) -> u64 {
    if metadata.is_file() { BLOCK.max(metadata.len()) } else { BLOCK }
}

fn measure(folder: &Dir, depth: usize) -> io::Result<u64> {
    let mut total = 0_u64;
    let device = folder.dir_metadata()?.dev();
    for entry in folder.entries()? {
        let entry = entry?;
        let Ok(metadata) = entry.metadata() else { continue };
        let inner = (metadata.is_dir() && metadata.dev() == device && depth < MAX_MEASURED_DEPTH)
            .then(|| folder.open_dir_nofollow(entry.file_name()));
        total = total
            .saturating_add(cost(&metadata))
            .saturating_add(inner.and_then(io::Result::ok).map_or(Ok(0), |inner| measure(&inner, depth + 1))?);
    }
    Ok(total)
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
