//! The in-memory policy from which a server decides, never more than [`MAX_STALENESS`] behind the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tokio::sync::Mutex;

use super::{Result, Store};
use crate::policy::Policy;

/// A command that changes the policy waits this long, so the change is in force when it returns.
pub const MAX_STALENESS: Duration = Duration::from_millis(100);

pub struct LivePolicy {
    store: Arc<Store>,
    snapshot: ArcSwap<Snapshot>,
    checking: Mutex<()>,
}

struct Snapshot {
    policy: Arc<Policy>,
    /// When the last check began, not when it ended: it may have missed a change made in between.
    checked: Instant,
}

impl LivePolicy {
    pub async fn load(store: Arc<Store>) -> Result<Self> {
        let checked = Instant::now();
        let snapshot = ArcSwap::from_pointee(Snapshot { policy: Arc::new(store.policy().await?), checked });
        Ok(Self { store, snapshot, checking: Mutex::new(()) })
    }

    /// Fails rather than answer from a snapshot that could not be checked.
    pub async fn current(&self) -> Result<Arc<Policy>> {
        let asked = Instant::now();
        if let Some(policy) = self.fresh_at(asked) {
            return Ok(policy);
        }
        let _checking = self.checking.lock().await;
        if let Some(policy) = self.fresh_at(asked) {
            return Ok(policy);
        }
        let checked = Instant::now();
        let mut policy = self.snapshot.load().policy.clone();
        if self.store.generation().await? != policy.generation {
            policy = Arc::new(self.store.policy().await?);
        }
        self.snapshot.store(Arc::new(Snapshot { policy: policy.clone(), checked }));
        Ok(policy)
    }

    fn fresh_at(&self, time: Instant) -> Option<Arc<Policy>> {
        let snapshot = self.snapshot.load();
        (time < snapshot.checked + MAX_STALENESS).then(|| snapshot.policy.clone())
    }
}
