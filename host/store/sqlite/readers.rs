//! A few connections for reading, used off the threads that serve requests.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::schema;
use crate::store::{Error, Result};

pub(super) struct Readers(Arc<Pool>);

struct Pool {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    slots: Arc<Semaphore>,
}

impl Readers {
    pub fn new(path: PathBuf, size: usize) -> Self {
        Self(Arc::new(Pool { path, idle: Mutex::default(), slots: Arc::new(Semaphore::new(size)) }))
    }

    /// Runs `query` on one consistent view of the database.
    pub async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let pool = self.0.clone();
        let slot = pool.slots.clone().acquire_owned().await;
        let read = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            let idle = || pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
            let connection = idle().pop();
            let mut connection = connection.map_or_else(|| schema::connect(Some(&pool.path)), Ok)?;
            let result = query(&*connection.transaction()?);
            idle().push(connection);
            result
        });
        read.await.map_err(|error| Error::Unavailable(error.to_string()))?
    }
}
