use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::{Ran, wait_until};

/// PostgreSQL does not run as root.
const NOBODY: u32 = 65_534;

/// A database server of the test's own, on loopback. It ends when dropped.
pub struct Postgres {
    folder: TempDir,
    pub address: SocketAddr,
    server: Mutex<Option<Child>>,
}

impl Postgres {
    pub fn new() -> Self {
        // Unpacking a new data folder takes a fraction of the time of making one.
        static DATA: OnceLock<Vec<u8>> = OnceLock::new();
        Self::filled_by(|postgres| {
            let folder = postgres.folder.path();
            let data = DATA.get_or_init(|| {
                postgres.run("initdb", "-D new -U writ -A trust -E UTF8 --no-locale --no-sync --wal-segsize 1");
                let mut archive = tar::Builder::new(Vec::new());
                archive.append_dir_all("data", folder.join("new")).unwrap();
                archive.into_inner().unwrap()
            });
            let mut archive = tar::Archive::new(&data[..]);
            archive.set_preserve_ownerships(true);
            archive.unpack(folder).unwrap();
        })
    }

    /// A copy that follows this server.
    pub fn standby(&self) -> Self {
        let arguments = format!("-D data -R --no-sync --checkpoint fast -d {}", self.url());
        Self::filled_by(|standby| standby.run("pg_basebackup", &arguments))
    }

    fn filled_by(fill: impl FnOnce(&Self)) -> Self {
        // No connection has this address as its own, so none takes the port while the server restarts.
        let host = Ipv4Addr::new(127, 77, rand::random(), rand::random_range(1..255));
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
        let postgres = Self { folder: tempfile::tempdir().unwrap(), address, server: Mutex::default() };
        hand_over(postgres.folder.path().to_owned());
        fill(&postgres);
        postgres.start();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://writ@{}/postgres", self.address)
    }

    pub fn start(&self) {
        let mut server = self.program("postgres");
        server.args([
            "-D",
            "data",
            "-k",
            "",
            "-h",
            &self.address.ip().to_string(),
            "-p",
            &self.address.port().to_string(),
        ]);
        *self.server.lock().unwrap() = Some(server.stderr(Stdio::null()).spawn().unwrap());
        wait_until("PostgreSQL", || self.psql("SELECT 1").code == 0);
    }

    /// As in a crash: it has to recover when it starts again.
    pub fn stop(&self) {
        if let Some(mut server) = self.server.lock().unwrap().take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    /// Runs `action` while the server and its sessions stand still.
    pub fn frozen(&self, action: impl FnOnce()) {
        let sessions = self.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'writ'");
        let server = Pid::from_child(self.server.lock().unwrap().as_ref().unwrap());
        let all =
            Vec::from_iter(sessions.lines().filter_map(|pid| Pid::from_raw(pid.parse().unwrap())).chain([server]));
        let signal = |signal| all.iter().for_each(|pid| kill_process(*pid, signal).unwrap_or_default());
        signal(Signal::STOP);
        let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
        signal(Signal::CONT);
        ended.unwrap();
    }

    /// Puts a private file into its data folder.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join("data").join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        hand_over(path);
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.psql(sql).expect(0).stdout.trim().to_owned()
    }

    /// Runs a file of `pg_dump`'s.
    pub fn load(&self, dump: &std::path::Path) {
        let dump = std::fs::File::open(dump).unwrap();
        Ran::of(self.program("psql").args(["-Xqw", "-v", "ON_ERROR_STOP=1", &self.url()]).stdin(dump)).expect(0);
    }

    fn run(&self, program: &str, arguments: &str) {
        Ran::of(self.program(program).args(arguments.split(' '))).expect(0);
    }

    fn psql(&self, sql: &str) -> Ran {
        Ran::of(self.program("psql").args(["-XAtqwc", sql, &self.url()]))
    }

    /// Debian keeps the server's programs off the PATH.
    fn program(&self, name: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let found =
            versions.map(|version| version.unwrap().path().join("bin")).filter(|bin| bin.join("initdb").exists()).max();
        let mut command = Command::new(found.unwrap_or_default().join(name));
        command.current_dir(self.folder.path()).env("HOME", self.folder.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn hand_over(path: PathBuf) {
    std::os::unix::fs::chown(path, geteuid().is_root().then_some(NOBODY), None).unwrap();
}
