//! Keeps connections from using up the process's file descriptors, which the store and the tools need too.
//!
//! When a listener is full, the oldest connection on which nobody has authenticated makes room for the next.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

pub(super) struct ConnectionLimit {
    permits: Arc<Semaphore>,
    arrivals: AtomicU64,
    strangers: Mutex<BTreeMap<u64, CancellationToken>>,
}

pub(super) struct ConnectionPermit {
    limit: Arc<ConnectionLimit>,
    number: u64,
    is_kept: AtomicBool,
    pub evicted: CancellationToken,
    _permit: OwnedSemaphorePermit,
}

/// Raises the process's limit as far as it may go, and returns it.
pub(super) fn descriptors() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // Some systems allow less than they state. The limit then stays as it was.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

impl ConnectionLimit {
    pub fn new(permits: u64) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(permits.max(1) as usize));
        Arc::new(Self { permits, arrivals: AtomicU64::new(0), strangers: Mutex::default() })
    }

    /// Waits while every permit is a known caller's.
    pub async fn acquire(self: &Arc<Self>) -> ConnectionPermit {
        if self.permits.available_permits() == 0
            && let Some((_, oldest)) = self.strangers().pop_first()
        {
            oldest.cancel();
        }
        let _permit = self.permits.clone().acquire_owned().await.expect("it is never closed");
        let number = self.arrivals.fetch_add(1, Ordering::Relaxed);
        let evicted = CancellationToken::new();
        self.strangers().insert(number, evicted.clone());
        ConnectionPermit { limit: self.clone(), number, is_kept: AtomicBool::new(false), evicted, _permit }
    }

    fn strangers(&self) -> MutexGuard<'_, BTreeMap<u64, CancellationToken>> {
        self.strangers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ConnectionPermit {
    /// For when someone has authenticated on its connection.
    pub fn keep(&self) {
        if !self.is_kept.swap(true, Ordering::Relaxed) {
            self.limit.strangers().remove(&self.number);
        }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.keep();
    }
}
