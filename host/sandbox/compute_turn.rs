//! A peer's calls take turns to compute. One that waits for a model, a peer or a URL gives its turn to the next.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Starting or ending a call that waits costs many times an ordinary call, and thousands may come at once. So for each core
/// only this many of a peer's turns for such calls are new at a time. A turn is new until it ends, or for `NEW_FOR`.
const NEW_TURNS_PER_CORE: usize = 3;
const NEW_FOR: Duration = Duration::from_millis(10);

/// One peer's.
pub struct ComputeTurns {
    all: Arc<Semaphore>,
    new: Arc<Semaphore>,
}

/// The default is that of a caller who need not take turns.
#[derive(Clone, Default)]
pub struct ComputeTurn(Option<Arc<Shared>>);

struct Shared {
    turns: Arc<ComputeTurns>,
    held: Mutex<Option<Held>>,
    /// A call may have several requests under way. It queues for one of them at a time, or it could wait for itself.
    queueing: tokio::sync::Mutex<()>,
    waits: AtomicU32,
}

struct Held {
    _turn: OwnedSemaphorePermit,
    _new: Option<Arc<Mutex<Option<OwnedSemaphorePermit>>>>,
}

struct Wait<'a>(&'a Shared);

impl ComputeTurns {
    pub fn new(most: usize) -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Arc::new(Self {
            all: Arc::new(Semaphore::new(most)),
            new: Arc::new(Semaphore::new(NEW_TURNS_PER_CORE * cores)),
        })
    }

    /// Queues for a call's first turn.
    pub async fn first(self: Arc<Self>, may_wait: bool) -> ComputeTurn {
        let held = Mutex::new(self.take(may_wait).await);
        let (queueing, waits) = Default::default();
        ComputeTurn(Some(Arc::new(Shared { turns: self, held, queueing, waits })))
    }

    async fn take(&self, counts_as_new: bool) -> Option<Held> {
        let _turn = self.all.clone().acquire_owned().await.ok()?;
        if !counts_as_new {
            return Some(Held { _turn, _new: None });
        }
        let new = Arc::new(Mutex::new(self.new.clone().acquire_owned().await.ok()));
        let ageing = Arc::downgrade(&new);
        tokio::spawn(async move {
            tokio::time::sleep(NEW_FOR).await;
            ageing.upgrade().and_then(|new| new.lock().ok()?.take());
        });
        Some(Held { _turn, _new: Some(new) })
    }
}

impl ComputeTurn {
    /// When the last thing that the call waits for has come, it queues for a turn again.
    pub(super) async fn while_waiting<T>(&self, outside: impl Future<Output = T>) -> T {
        let Some(shared) = &self.0 else { return outside.await };
        let wait = Wait::begin(shared);
        let result = outside.await;
        drop(wait);
        shared.take(true).await;
        result
    }

    /// For a guest that has used up its slice. One that computes beside a request has a turn for each slice.
    pub(super) async fn next_slice(self) {
        let Some(shared) = &self.0 else { return tokio::task::yield_now().await };
        let _borrowed = shared.take(false).await;
        tokio::task::yield_now().await;
    }
}

impl Shared {
    /// Keeps the turn, unless the call still waits for something. Then it is returned, for one slice.
    async fn take(&self, counts_as_new: bool) -> Option<Held> {
        let _queueing = self.queueing.lock().await;
        if self.held().is_some() {
            return None;
        }
        let permit = self.turns.take(counts_as_new).await;
        let mut held = self.held();
        if self.waits.load(Ordering::SeqCst) > 0 { permit } else { std::mem::replace(&mut held, permit) }
    }

    fn held(&self) -> MutexGuard<'_, Option<Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Wait<'a> {
    fn begin(shared: &'a Shared) -> Self {
        shared.waits.fetch_add(1, Ordering::SeqCst);
        shared.held().take();
        Self(shared)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.0.waits.fetch_sub(1, Ordering::SeqCst);
    }
}
