//! Reading files and folders below a mount.

use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::time::Duration;

use cap_std::fs::{Dir, OpenOptions};
use serde::{Deserialize, Serialize};

use super::{Error, FileId, Result, TEMPORARY, descend, look, open_file, parent, since_1970};
use crate::policy::mount::Place;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::sandbox) struct Stat {
    pub is_folder: bool,
    pub size: u64,
    /// Since 1970.
    pub modified: Option<Duration>,
    pub id: FileId,
}

impl Stat {
    pub const FOLDER: Self = Self { is_folder: true, size: 0, modified: None, id: FileId { inode: 0, born: None } };

    pub fn of_file(size: usize) -> Self {
        Self { size: size as u64, ..Self::default() }
    }
}

pub(in crate::sandbox) fn stat(base: &Dir, place: &Place) -> Result<Stat> {
    if place.inner.is_empty() {
        return Ok(Stat::FOLDER);
    }
    let (folder, name) = parent(base, place, false)?;
    let found = look(&folder, name)?.ok_or(ErrorKind::NotFound)?;
    Ok(Stat {
        is_folder: found.is_dir(),
        size: if found.is_dir() { 0 } else { found.len() },
        modified: since_1970(found.modified()),
        id: FileId::of(&found),
    })
}

/// More than `most` bytes are an error, since a short read would mean that the file ends.
pub(in crate::sandbox) fn read(
    base: &Dir,
    place: &Place,
    id: Option<FileId>,
    offset: u64,
    length: u64,
    most: u64,
) -> Result<Vec<u8>> {
    let (folder, name) = parent(base, place, false)?;
    let (mut file, metadata) = open_file(&folder, name, id, OpenOptions::new().read(true))?;
    if length.min(metadata.len().saturating_sub(offset)) > most {
        return Err(Error::TooLarge);
    }
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset.min(metadata.len())))?;
    file.take(length.min(most)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Each one's name, whether it is a folder, and its size. A caller's folder that is not made yet is empty.
pub(in crate::sandbox) fn entries(base: &Dir, place: &Place, mut most: usize) -> Result<Vec<(String, bool, u64)>> {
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
