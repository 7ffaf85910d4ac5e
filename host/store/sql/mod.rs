//! The store on an SQL database. Its statements and its writer are the same for SQLite and PostgreSQL.

mod audit;
mod confirmations;
mod copy;
mod db;
mod effects;
mod grant_records;
mod kv;
mod listing;
mod logs;
mod migration;
mod operations;
mod peering;
mod policy;
mod policy_binding;
mod prune;
mod readers;
mod steered_files;
mod task_counts;
mod task_queries;
mod tasks;
#[cfg(test)]
mod tests;
mod usage;
mod value;
mod webhooks;
mod writer;

use std::sync::Arc;

pub(super) use audit::Signer;
pub(super) use copy::copy;
pub(super) use db::{Backend, Db, Lock, Role};
pub(super) use migration::{migrate_data, migrations_after};
use readers::Readers;
pub(super) use value::{Row, Value};
use writer::{Tx, Writer};

use super::{Error, Result};
use crate::trust::PublicKey;

pub struct Store {
    /// Declared before the writer, so that the writer's connection is the last to close. A database in memory has only
    /// that one.
    pools: Option<Pools>,
    writer: Writer,
    backend: Arc<dyn Backend>,
    audit_key: PublicKey,
}

struct Pools {
    readers: Readers,
    policy: Readers,
    /// Counting tasks or copying the store can take long, so it holds up only others of its kind.
    slow: Readers,
}

impl Store {
    pub(super) fn new(backend: Arc<dyn Backend>, writer: Option<Box<dyn Db>>, signer: Signer) -> Result<Self> {
        let pool = |role, size| Readers::new(backend.clone(), role, size);
        let pools =
            Pools { readers: pool(Role::Reader, 4), policy: pool(Role::Policy, 1), slow: pool(Role::Reader, 2) };
        let audit_key = signer.key.public();
        Ok(Self { pools: Some(pools), writer: Writer::start(backend.clone(), writer, signer)?, backend, audit_key })
    }

    pub(super) fn with_one_connection(self) -> Self {
        Self { pools: None, ..self }
    }

    async fn read<T: Send + 'static>(&self, query: impl Fn(&dyn Db) -> Result<T> + Send + 'static) -> Result<T> {
        self.read_with(|pools| &pools.readers, query).await
    }

    async fn read_with<T: Send + 'static>(
        &self,
        pool: fn(&Pools) -> &Readers,
        query: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.pools {
            Some(pools) => pool(pools).run(query).await,
            None => self.writer.run(Vec::new(), Vec::new(), move |tx| query(tx.db)).await,
        }
    }

    /// A write that needs one lock, and no record.
    async fn write<T: Send + 'static>(
        &self,
        lock: Lock,
        write: impl Fn(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.run(vec![lock], Vec::new(), write).await
    }
}

macro_rules! unavailable_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Unavailable(error.to_string())
            }
        }
    )*};
}

unavailable_from!(rusqlite::Error, serde_json::Error, std::io::Error);
