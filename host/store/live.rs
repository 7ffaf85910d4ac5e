//! The in-memory policy from which a server decides, never more than [`MAX_STALENESS`] behind the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tokio::sync::{Mutex, watch};

use super::{Result, Store};
use crate::policy::Policy;

/// A command that changes the policy waits this long, so the change is in force when it returns.
pub const MAX_STALENESS: Duration = Duration::from_millis(100);

pub struct LivePolicy {
    store: Arc<Store>,
    snapshot: ArcSwap<Snapshot>,
    checking: Mutex<()>,
    /// The generation that the last check found, or `None` if it failed.
    found: watch::Sender<Option<i64>>,
    /// Held by the one waiter that checks the store for all of them.
    polling: Mutex<()>,
}

struct Snapshot {
    policy: Arc<Policy>,
    /// When the last check began, not when it ended: it may have missed a change made in between.
    checked: Instant,
}

impl LivePolicy {
    pub async fn load(store: Arc<Store>) -> Result<Self> {
        let checked = Instant::now();
        let policy = Arc::new(store.policy().await?);
        let found = watch::Sender::new(Some(policy.generation));
        let snapshot = ArcSwap::from_pointee(Snapshot { policy, checked });
        Ok(Self { store, snapshot, checking: Mutex::new(()), found, polling: Mutex::new(()) })
    }

    /// Fails rather than answer from a snapshot that could not be checked.
    pub async fn current(&self) -> Result<Arc<Policy>> {
        self.no_older_than(MAX_STALENESS).await
    }

    /// Unchecked, so only for wording a message.
    pub fn last_seen(&self) -> Arc<Policy> {
        self.snapshot.load().policy.clone()
    }

    /// Returns once the policy is past the generation `seen`, or cannot be checked. Other processes change it, so the
    /// store is still asked, but by one waiter at a time; the others are notified.
    pub async fn changed(&self, seen: i64) -> Result<Arc<Policy>> {
        let mut found = self.found.subscribe();
        let poll = async {
            let _polling = self.polling.lock().await;
            loop {
                tokio::time::sleep_until((self.snapshot.load().checked + MAX_STALENESS / 2).into()).await;
                if let Err(error) = self.no_older_than(MAX_STALENESS / 2).await {
                    return error;
                }
            }
        };
        tokio::select! {
            biased;
            () = async { drop(found.wait_for(|found| *found != Some(seen)).await) } => {}
            error = poll => return Err(error),
        }
        self.no_older_than(MAX_STALENESS / 2).await
    }

    async fn no_older_than(&self, age: Duration) -> Result<Arc<Policy>> {
        let asked = Instant::now();
        let fresh = || {
            let snapshot = self.snapshot.load();
            (asked < snapshot.checked + age).then(|| snapshot.policy.clone())
        };
        if let Some(policy) = fresh() {
            return Ok(policy);
        }
        let _checking = self.checking.lock().await;
        if let Some(policy) = fresh() {
            return Ok(policy);
        }
        let policy = self.check().await;
        let generation = policy.as_ref().ok().map(|policy| policy.generation);
        self.found.send_if_modified(|found| std::mem::replace(found, generation) != generation);
        policy
    }

    async fn check(&self) -> Result<Arc<Policy>> {
        let checked = Instant::now();
        let mut policy = self.snapshot.load().policy.clone();
        if self.store.generation().await? != policy.generation {
            policy = Arc::new(self.store.policy().await?);
        }
        self.snapshot.store(Arc::new(Snapshot { policy: policy.clone(), checked }));
        Ok(policy)
    }
}
