//! Where things are in the home folder, and its master key.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Error, PublicUrl, Scratch};
use crate::trust::MasterKey;

const KEY_VARIABLE: &str = "WRIT_MASTER_KEY";

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `chosen`, or `writ` in the platform's data folder.
    pub fn locate(chosen: Option<PathBuf>) -> Result<Self, Error> {
        let path = chosen.or_else(|| Some(dirs::data_dir()?.join("writ")));
        let path = path.ok_or_else(|| {
            Error::Invalid("this user has no data folder; pass --home DIR or set WRIT_HOME".to_owned())
        })?;
        std::path::absolute(&path).map(Self).map_err(Error::io("find", &path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn settings_file(&self) -> PathBuf {
        self.0.join("writ.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("writ.db")
    }

    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    pub fn exists(&self) -> bool {
        self.database().exists()
    }

    /// For a new store: makes the folder, its settings file and its master key. Overwrites nothing.
    pub fn create(&self, public_url: Option<&PublicUrl>) -> Result<(), Error> {
        self.make_folder()?;
        let url = public_url.map_or("# public_url = \"https://agents.example.com\"".to_owned(), |url| {
            format!("public_url = \"{url}\"")
        });
        self.write_new(&self.settings_file(), &include_str!("writ.toml.tmpl").replace("{public_url}", &url))?;
        // A new key beside an existing store would open nothing, and would hide that the old one is lost.
        if std::env::var_os(KEY_VARIABLE).is_none() && !self.exists() {
            self.write_new(&self.key_file(), &format!("{}\n", MasterKey::generate().expose_hex()))?;
        }
        Ok(())
    }

    /// The key in `WRIT_MASTER_KEY`, or else the one in the home.
    pub fn master_key(&self) -> Result<MasterKey, Error> {
        let parse = |text: &str, source: &str| {
            MasterKey::parse(text)
                .ok_or_else(|| Error::Invalid(format!("{source} must hold the master key, as 64 hex digits")))
        };
        if let Some(text) = std::env::var_os(KEY_VARIABLE) {
            return parse(&text.to_string_lossy(), KEY_VARIABLE);
        }
        let path = self.key_file();
        let shown = path.display().to_string();
        match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::Invalid(format!("the master key {shown} is missing; restore it, or set {KEY_VARIABLE}")))
            }
            Ok(metadata) if metadata.permissions().mode() & 0o077 != 0 => {
                Err(Error::Invalid(format!("other users can reach the master key; run `chmod 600 {shown}`")))
            }
            _ => parse(&fs::read_to_string(&path).map_err(Error::io("read", &path))?, &shown),
        }
    }

    pub fn key_file(&self) -> PathBuf {
        self.0.join("master.key")
    }

    /// A folder inside the home, which goes when it is dropped.
    pub fn scratch(&self) -> Result<Scratch, Error> {
        self.make_folder()?;
        Scratch::new(&self.0, self).map_err(Error::io("write to", &self.0))
    }

    /// Whether `folder` is some home.
    pub fn is_at(folder: &Path) -> bool {
        let home = Self(folder.to_owned());
        [home.database(), home.key_file(), home.settings_file()].iter().any(|file| file.exists())
    }

    /// Whether a file or folder of that name in a home is Writ's own. SQLite keeps more files beside its database.
    pub fn owns_name(name: &OsStr) -> bool {
        let name = name.to_string_lossy().to_lowercase();
        ["master.key", "writ.toml", "writ.db", "serve.lock", "cache"].contains(&name.as_str())
            || name.starts_with("writ.db-")
    }

    pub fn make_folder(&self) -> Result<(), Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(Error::io("make", &self.0))
    }

    /// Writes a private file whole or not at all, unless it is already there.
    fn write_new(&self, path: &Path, text: &str) -> Result<(), Error> {
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(path)?;
            fs::File::open(&self.0)?.sync_all()
        };
        match write() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            written => written.map_err(Error::io("write", path)),
        }
    }
}
