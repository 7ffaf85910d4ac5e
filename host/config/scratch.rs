//! A private folder for work in progress, which may hold a copy of the store. It goes when it is dropped or, if the
//! process was killed, when the next command opens the home or makes such a folder in the same place.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Home;

const PREFIX: &str = ".writ-partial-";

pub struct Scratch {
    folder: tempfile::TempDir,
    /// A link in the home, by which the folder is found if it is elsewhere.
    link: Option<PathBuf>,
    /// Tells a sweep that the folder is in use. The operating system lets go of it however the process ends.
    _lock: File,
}

impl Scratch {
    pub fn new(place: &Path, home: &Home) -> io::Result<Self> {
        Self::sweep(place);
        let private = PermissionsExt::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(std::path::absolute(place)?)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        // It fails where the folder is in the home already, and in a home that cannot be written.
        let link = home.path().join(folder.path().file_name().unwrap_or_default());
        let link = std::os::unix::fs::symlink(folder.path(), &link).is_ok().then_some(link);
        Ok(Self { folder, link, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Removes the folders in `place`, or linked from there, that no process is using.
    pub fn sweep(place: &Path) {
        let is_ours =
            |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        for path in
            place.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| is_ours(path))
        {
            let folder = path.read_link().unwrap_or_else(|_| path.clone());
            let lock = File::open(&folder);
            if !is_ours(&folder) || lock.as_ref().is_ok_and(|lock| lock.try_lock().is_err()) {
                continue;
            }
            // What cannot be removed now is tried again by the next command.
            if fs::remove_dir_all(&folder).is_ok() || !folder.exists() {
                let _ = fs::remove_file(&path);
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if fs::remove_dir_all(self.folder.path()).is_ok() {
            self.link.iter().for_each(|link| drop(fs::remove_file(link)));
        }
    }
}
