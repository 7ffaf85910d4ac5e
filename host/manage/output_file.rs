//! A file that a command writes. Every such path passes through here, so that none lands on a home's own files.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Result, refuse};
use crate::config::{self, Home, Scratch, Settings};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A path that has been checked.
pub struct OutputFile {
    path: PathBuf,
    home: Home,
}

impl OutputFile {
    /// Refuses the files of `home`, also under another name, and those of any other home that the path leads into.
    pub fn at(path: &Path, home: &Home, settings: &Settings) -> Result<Self> {
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        let entries = home.path().read_dir().into_iter().flatten().flatten();
        let own = entries.filter(|entry| Home::owns_name(&entry.file_name())).map(|entry| entry.path());
        let own = Vec::from_iter(own.chain(settings.files().cloned()).filter_map(|path| identity(&path)));
        let own_home = resolve(home.path());
        let is_a_homes = |path: &Path| {
            let is_in_a_home = path.parent().is_some_and(|folder| folder == own_home || Home::is_at(folder));
            is_in_a_home && path.file_name().is_some_and(Home::owns_name)
                || identity(path).is_some_and(|found| own.contains(&found))
        };
        // Renaming onto a link replaces the link, which may itself be a home's file, so each step of the way counts.
        let follow = |step: &PathBuf| Some(resolve_folder(&step.parent()?.join(step.read_link().ok()?)));
        let mut steps = std::iter::successors(Some(resolve_folder(path)), follow).take(MAX_LINKS);
        if steps.any(|step| step.ancestors().any(is_a_homes)) {
            return refuse(format!(
                "{} is one of a Writ home's own files, and was left as it is; choose another path",
                path.display()
            ));
        }
        Ok(Self { path: path.to_owned(), home: home.clone() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The output may be the input, so it is replaced whole or not at all.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let write = || {
            let mut file =
                tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(self.folder())?;
            file.write_all(bytes)?;
            Ok(file.persist(&self.path).map(drop)?)
        };
        write().map_err(|error| self.failed(error))
    }

    /// For a key. It never replaces a file.
    pub fn write_secret(&self, line: &str) -> Result<()> {
        let write = |mut file: File| writeln!(file, "{line}").and_then(|()| file.sync_all());
        Ok(create_private(&self.path).and_then(write).map_err(config::Error::io("make", &self.path))?)
    }

    /// For a large and private output: a folder beside it, and a file in there to [`finish`](Self::finish).
    pub fn begin(&self) -> Result<(Scratch, File)> {
        let scratch = Scratch::new(self.folder(), &self.home).map_err(|error| self.failed(error))?;
        let file = create_private(&scratch.path().join("output")).map_err(|error| self.failed(error))?;
        Ok((scratch, file))
    }

    pub fn finish(&self, scratch: &Scratch, file: &File) -> Result<()> {
        let finished = file.sync_all().and_then(|()| std::fs::rename(scratch.path().join("output"), &self.path));
        finished.map_err(|error| self.failed(error))
    }

    pub fn failed(&self, error: io::Error) -> super::Error {
        config::Error::io("write", &self.path)(error).into()
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Absolute and without links, as far as the path exists.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let through = |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(through).unwrap_or_else(|| path.clone())
}

/// The same, but its last name stays, even if that is a link.
fn resolve_folder(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    path.parent().zip(path.file_name()).map_or_else(|| resolve(&path), |(folder, name)| resolve(folder).join(name))
}
