//! Opens the database, and brings it up to this release's format by numbered migrations.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};

use crate::a2a::new_id;
use crate::store::{Error, Result};
use crate::trust::{MasterKey, PrivateKey, Sealed};

/// A database's `user_version` is how many of these it has had. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("migrations/0001_initial.sql")];

/// `None` is a database in memory.
pub(super) fn connect(path: Option<&Path>) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path.unwrap_or(Path::new(":memory:")), flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// Readies the writer's connection, and returns the audit chain's id and key.
/// A store that is too new, or sealed under another key, is left as it was.
pub(super) fn prepare(connection: &mut Connection, master: &MasterKey) -> Result<(String, PrivateKey)> {
    let is_current = version(connection)? == MIGRATIONS.len();
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
         PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8192;
         PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 67108864;",
    )?;
    if is_current {
        return host(connection, master);
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated it while this one waited for the lock.
    for migration in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    transaction.execute(
        "INSERT OR IGNORE INTO host (id, audit_chain, audit_key) VALUES (1, ?, ?)",
        (new_id(), PrivateKey::generate().seal(master).0),
    )?;
    let host = host(&transaction, master)?;
    transaction.commit()?;
    Ok(host)
}

fn version(connection: &Connection) -> Result<usize> {
    let (found, known) =
        (connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))?, MIGRATIONS.len());
    if found as usize > known {
        return Err(Error::Unusable(format!(
            "this home was written by a newer version of writ (store format {found}; this one knows up to {known}); upgrade writ"
        )));
    }
    Ok(found as usize)
}

fn host(connection: &Connection, master: &MasterKey) -> Result<(String, PrivateKey)> {
    let row = connection.query_row("SELECT audit_chain, audit_key FROM host", [], |row| Ok((row.get(0)?, row.get(1)?)));
    let opened =
        row.optional()?.and_then(|(chain, sealed)| Some((chain, PrivateKey::unseal(&Sealed(sealed), master)?)));
    opened.ok_or_else(|| {
        Error::Unusable(
            "the master key does not open this store; use the master.key or WRIT_MASTER_KEY that it was made with"
                .to_owned(),
        )
    })
}

/// Waits about five seconds in all. SQLite's own handler backs off to 100 ms, and would keep missing
/// the short gaps between a busy server's commits.
fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(200));
    attempts < 20_000
}
