//! SQLite, in the home folder or in memory. Its one write lock stands in for all that a write names.

mod checkpointer;

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, OpenFlags, ToSql, params_from_iter};

use self::checkpointer::Checkpointer;
use super::Result;
use super::sql::{Backend, Db, Lock, Role, Row, Signer, Store, Value, copy, migrate_data, migrations_after};
use crate::trust::MasterKey;

/// A database's `user_version` is how many of these it has had. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/0001_initial.sql"),
    include_str!("migrations/0002_bound_policy.sql"),
    include_str!("migrations/0003_mcp_servers.sql"),
    include_str!("migrations/0004_suspended_tasks.sql"),
    include_str!("migrations/0005_steering.sql"),
    include_str!("migrations/0006_subjects.sql"),
    include_str!("migrations/0007_summaries.sql"),
];

struct File {
    /// `None` is in memory.
    path: Option<PathBuf>,
    checkpointer: Checkpointer,
}

/// Opens the database at `path`, making or migrating it if need be. One that is too new, or sealed under another key,
/// is left as it was.
pub fn open(path: &Path, master: &MasterKey) -> Result<Store> {
    create(path)?;
    start(File::at(Some(path)), master)
}

pub fn in_memory(master: &MasterKey) -> Result<Store> {
    start(File::at(None), master).map(Store::with_one_connection)
}

/// Writes all that `from` holds to a new database.
pub(super) fn write_copy(from: &dyn Db, path: &Path) -> Result<()> {
    create(path)?;
    let to = File::at(Some(path)).open()?;
    migrate(&to, |_| copy(from, &to))
}

/// In a read.
pub(super) fn reader(path: &Path) -> Result<Box<dyn Db>> {
    let db = File::at(Some(path)).connect(Role::Reader)?;
    db.begin_read().map(|()| db)
}

/// Makes the file private, as SQLite then makes its side files. An existing one is not opened, because closing it would
/// drop the locks that SQLite holds on it.
fn create(path: &Path) -> Result<()> {
    match std::fs::File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

fn start(file: File, master: &MasterKey) -> Result<Store> {
    let db = file.open()?;
    let is_current = owed(&db)?.is_empty();
    // Every call waits while the log is folded into the database, so that is done in small steps.
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
         PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 1000;
         PRAGMA journal_size_limit = 67108864;",
    )?;
    let signer =
        if is_current { Signer::open(&db, master) } else { migrate(&db, |found| migrate_data(&db, found, master)) }?;
    Store::new(Arc::new(file), Some(Box::new(db)), signer)
}

/// `then` runs in the same transaction, and is told the format that was found.
fn migrate<T>(db: &Connection, then: impl FnOnce(usize) -> Result<T>) -> Result<T> {
    db.begin_write(&[])?;
    (db as &dyn Db).finish(|| {
        // Another process may have migrated it while this one waited for the lock.
        let owed = owed(db)?;
        owed.iter().try_for_each(|migration| db.execute_batch(migration))?;
        db.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
        then(MIGRATIONS.len() - owed.len())
    })
}

fn owed(db: &Connection) -> Result<&'static [&'static str]> {
    migrations_after(db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize, MIGRATIONS)
}

/// Waits about five seconds in all. SQLite's own handler backs off to 100 ms, and would keep missing
/// the short gaps between a busy server's commits.
fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(200));
    attempts < 20_000
}

impl File {
    fn at(path: Option<&Path>) -> Self {
        Self { path: path.map(Path::to_owned), checkpointer: Checkpointer::default() }
    }

    fn open(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(self.path.as_deref().unwrap_or(Path::new(":memory:")), flags)?;
        connection.busy_handler(Some(wait_for_lock))?;
        connection.set_prepared_statement_cache_capacity(128);
        Ok(connection)
    }
}

impl Backend for File {
    fn connect(&self, _: Role) -> Result<Box<dyn Db>> {
        Ok(Box::new(self.open()?))
    }

    fn is_networked(&self) -> bool {
        false
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        let Some(path) = &self.path else { return Ok(None) };
        let volume = rustix::fs::statvfs(path).map_err(std::io::Error::from)?;
        Ok(Some(volume.f_bavail.saturating_mul(volume.f_frsize)))
    }

    fn note_commit(&self, writes: usize) {
        if let Some(path) = &self.path {
            self.checkpointer.note_commit(writes, path);
        }
    }
}

impl Db for Connection {
    fn begin_read(&self) -> Result<()> {
        self.defer("BEGIN", &[])
    }

    fn begin_write(&self, _: &[Lock]) -> Result<()> {
        self.defer("BEGIN IMMEDIATE", &[])
    }

    fn commit(&self) -> Result<()> {
        self.defer("COMMIT", &[])
    }

    fn rollback(&self) {
        // Some errors have already rolled it back.
        let _ = self.defer("ROLLBACK", &[]);
    }

    fn each(&self, sql: &str, values: &[Value], take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare_cached(sql)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            let values = (0..columns).map(|column| match row.get_ref_unwrap(column) {
                ValueRef::Integer(number) => Value::Int(number),
                ValueRef::Text(text) => Value::Text(text.to_vec().into()),
                ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
                ValueRef::Null | ValueRef::Real(_) => Value::Null,
            });
            take(Row(Vec::from_iter(values).into_iter()))?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<u64> {
        Ok(self.prepare_cached(sql)?.execute(params_from_iter(values))? as u64)
    }

    fn defer(&self, sql: &str, values: &[Value]) -> Result<()> {
        Db::execute(self, sql, values).map(drop)
    }

    fn changes(&self) -> u64 {
        self.total_changes()
    }

    fn is_usable(&self) -> bool {
        true
    }

    fn claim_chain(&self) -> Result<usize> {
        Ok(0)
    }

    fn clock(&self) -> &'static str {
        "unixepoch() * 1000"
    }

    fn resume_ids(&self, _: &str, _: &str) -> Result<()> {
        Ok(())
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Int(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }
        .to_sql(slot)
    }
}
