//! PostgreSQL, which several servers may share. It does all their coordination, with advisory locks and leases.

mod connection;
mod dialer;
mod tls;

use std::path::Path;
use std::sync::Arc;

use connection::Connection;
use dialer::Dialer;

use super::sql::{Backend, Db, Lock, Role, Signer, Store, copy, migrate_data, migrations_after};
use super::{Error, Result};
use crate::config::Database;
use crate::trust::MasterKey;

/// The table `format` has a row for each of these that a database has had. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/0001_initial.sql"),
    include_str!("migrations/0002_bound_policy.sql"),
    include_str!("migrations/0003_mcp_servers.sql"),
    include_str!("migrations/0004_suspended_tasks.sql"),
    include_str!("migrations/0005_steering.sql"),
    include_str!("migrations/0006_subjects.sql"),
    include_str!("migrations/0007_summaries.sql"),
];

/// A database that answers, and may be empty.
pub struct Postgres {
    dialer: Dialer,
    version: usize,
}

impl Postgres {
    pub fn find(database: &Database) -> Result<Self> {
        let dialer = Dialer::new(database)?;
        let version = off_runtime(|| version(&dialer.open(Role::Reader)?))?;
        migrations_after(version, MIGRATIONS).map(|_| Self { dialer, version })
    }

    pub fn is_empty(&self) -> bool {
        self.version == 0
    }

    /// Makes or migrates the store if need be. One that is sealed under another key is left as it was.
    pub fn open(self, master: &MasterKey) -> Result<Store> {
        let signer = off_runtime(|| match self.version == MIGRATIONS.len() {
            true => Signer::open(&self.dialer.open(Role::Reader)?, master),
            false => self.migrate(|db, found| migrate_data(db, found, master)),
        })?;
        Store::new(Arc::new(self.dialer), None, signer)
    }

    /// Fills an empty database from an SQLite file, whole or not at all.
    pub fn fill(&self, file: &Path) -> Result<()> {
        off_runtime(|| {
            self.migrate(
                |db, found| if found == 0 { copy(&*super::sqlite::reader(file)?, db) } else { Err(Error::Conflict) },
            )
        })
    }

    /// `then` runs in the same transaction, and is told the version that was found.
    fn migrate<T>(&self, then: impl FnOnce(&dyn Db, usize) -> Result<T>) -> Result<T> {
        let db = self.dialer.open(Role::Reader)?;
        let mut locks = ["migrate", "policy", "chains"].map(Lock::named);
        locks.sort_unstable();
        db.begin_write(&locks)?;
        (&db as &dyn Db).finish(|| {
            // Another process may have migrated it while this one waited for the lock.
            let found = version(&db)?;
            db.batch("CREATE TABLE IF NOT EXISTS format (version BIGINT PRIMARY KEY)")?;
            for (migration, number) in migrations_after(found, MIGRATIONS)?.iter().zip(found + 1..) {
                db.batch(&format!("{migration} INSERT INTO format VALUES ({number})"))?;
            }
            then(&db, found)
        })
    }
}

impl Backend for Dialer {
    fn connect(&self, role: Role) -> Result<Box<dyn Db>> {
        Ok(Box::new(self.open(role)?))
    }

    fn is_networked(&self) -> bool {
        true
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn note_commit(&self, _: usize) {}
}

fn version(db: &Connection) -> Result<usize> {
    let exists = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'format'";
    if db.execute(exists, &[])? == 0 { Ok(0) } else { Ok(db.execute("SELECT 1 FROM format", &[])? as usize) }
}

/// A connection drives a runtime of its own, which a thread of another runtime may not do.
fn off_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
