//! A few connections for reading, used off the threads that serve requests.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Semaphore;

use super::db::{Backend, Db, Role, begin};
use crate::store::{Error, Result};

pub(super) struct Readers(Arc<Pool>);

struct Pool {
    backend: Arc<dyn Backend>,
    role: Role,
    idle: Mutex<Vec<Box<dyn Db>>>,
    slots: Arc<Semaphore>,
}

impl Readers {
    pub fn new(backend: Arc<dyn Backend>, role: Role, size: usize) -> Self {
        Self(Arc::new(Pool { backend, role, idle: Mutex::default(), slots: Arc::new(Semaphore::new(size)) }))
    }

    /// Runs `query` on one consistent view of the database.
    pub async fn run<T: Send + 'static>(&self, query: impl FnOnce(&dyn Db) -> Result<T> + Send + 'static) -> Result<T> {
        let pool = self.0.clone();
        let slot = pool.slots.clone().acquire_owned().await;
        let read = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            let idle = || pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
            let mut kept = idle().pop();
            let db = begin(&mut kept, |db| &**db, || pool.backend.connect(pool.role), |db| db.begin_read());
            let result = db.and_then(|db| db.finish(|| query(&**db)));
            idle().extend(kept);
            result
        });
        read.await.map_err(|error| Error::Unavailable(error.to_string()))?
    }
}
