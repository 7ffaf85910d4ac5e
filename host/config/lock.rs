//! Keeps an SQLite home to one server, and tells other commands where that server listens.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Home, PublicUrl};

/// Held for as long as a server runs. The operating system lets go of it however the process ends.
pub struct ServeLock {
    file: File,
    path: PathBuf,
}

/// The server that holds the lock.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RunningServer")]
pub struct Running {
    pub pid: u32,
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub url: PublicUrl,
    /// Why that URL cannot be right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

impl ServeLock {
    pub fn take(home: &Home) -> Result<Self, Error> {
        home.make_folder()?;
        let path = path_in(home);
        let file = File::options().create(true).append(true).open(&path).map_err(Error::io("open", &path))?;
        // `Running::find` holds the lock for an instant, so one refusal does not yet mean a server.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => {
                    file.set_len(0).map_err(Error::io("write", &path))?;
                    return Ok(Self { file, path });
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(Error::io("lock", &path)(error)),
            }
        }
        let other = Running::find(home).map(|other| format!(" (process {}, on {})", other.pid, other.listen));
        Err(Error::Invalid(format!(
            "another `writ serve` is already running on {}{}; stop it first, or use another --home",
            home.path().display(),
            other.unwrap_or_default()
        )))
    }

    pub fn announce(&mut self, running: &Running) -> Result<(), Error> {
        self.file.write_all(crate::a2a::Json::of(running).as_str().as_bytes()).map_err(Error::io("write", &self.path))
    }
}

impl Running {
    pub fn find(home: &Home) -> Option<Self> {
        let file = File::open(path_in(home)).ok()?;
        let held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        held.then(|| serde_json::from_reader(&file).ok()).flatten()
    }
}

fn path_in(home: &Home) -> PathBuf {
    home.path().join("serve.lock")
}
