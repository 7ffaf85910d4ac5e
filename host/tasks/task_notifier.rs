//! Tells whoever waits on a task that it has changed.
//!
//! The store is the truth. A notification only saves waiting for the next poll of it, so a change that another
//! process made is still noticed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::lock;
use crate::a2a::{Draft, TaskId};
use crate::store::{self, Store};

/// How often a listener still looks for itself, once one poll looks for all.
const RARELY: Duration = Duration::from_secs(10);
/// How soon a server learns what another process did to a task that it runs or streams: this, and more for each such task.
const POLL: Duration = Duration::from_millis(40);
const POLL_PER_TASK: Duration = Duration::from_micros(250);

#[derive(Clone, Default)]
pub(super) struct TaskNotifier {
    tasks: Arc<Mutex<HashMap<TaskId, watch::Sender<Latest>>>>,
    is_polled: Arc<AtomicBool>,
}

/// What this process knows of a task.
#[derive(Default)]
struct Latest {
    version: u32,
    /// If the task runs here.
    draft: Draft,
}

/// What a stream has been waiting for.
pub(super) enum Change {
    Version(u32),
    Draft(Draft),
}

pub(super) struct Listener {
    notifier: TaskNotifier,
    task: TaskId,
    notified: watch::Receiver<Latest>,
    looks: Interval,
    /// A look that is due, and has not been finished.
    must_look: bool,
}

impl TaskNotifier {
    /// The listener looks at the store first, since it may have missed a notification.
    pub fn listen(&self, task: TaskId, look_every: Duration) -> Listener {
        let notified = lock(&self.tasks).entry(task).or_default().subscribe();
        let look_every = if self.is_polled.load(Ordering::Relaxed) { RARELY } else { look_every };
        let mut looks = tokio::time::interval_at(Instant::now() + look_every, look_every);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Listener { notifier: self.clone(), task, notified, looks, must_look: true }
    }

    /// Waits for its turn, and notifies of what other processes have written, with one query for all listeners.
    pub async fn poll(&self, store: &Store) -> store::Result<()> {
        self.is_polled.store(true, Ordering::Relaxed);
        let count = lock(&self.tasks).len() as u32;
        tokio::time::sleep(POLL + POLL_PER_TASK * count).await;
        let tasks: Vec<TaskId> = lock(&self.tasks).keys().copied().collect();
        if !tasks.is_empty() {
            store.task_versions(tasks).await?.into_iter().for_each(|(task, version)| self.notify(task, version));
        }
        Ok(())
    }

    /// Call it once `version` is durable.
    pub fn notify(&self, task: TaskId, version: u32) {
        if let Some(sender) = lock(&self.tasks).get(&task) {
            sender.send_if_modified(|latest| {
                let is_newer = version > latest.version;
                latest.version = latest.version.max(version);
                is_newer
            });
        }
    }

    /// Streams in this process get it at once, before any of it is on disk.
    pub fn show(&self, task: TaskId, piece: &Draft) {
        if let Some(sender) = lock(&self.tasks).get(&task) {
            sender.send_modify(|latest| _ = latest.draft.add(piece));
        }
    }

    /// The draft of a task that runs in this process, behind its first `bytes`.
    pub fn draft(&self, task: TaskId, bytes: usize) -> Option<Draft> {
        Some(lock(&self.tasks).get(&task)?.borrow().draft.behind(bytes)).filter(|draft| !draft.text.is_empty())
    }
}

impl Listener {
    /// Waits until the task is past `version`, and says where it is. A task that is gone is past every version.
    pub async fn past(&mut self, version: u32, store: &Store) -> store::Result<u32> {
        loop {
            if let Change::Version(version) = self.change(version, None, store).await? {
                return Ok(version);
            }
        }
    }

    /// The same, or until there is more of a draft than has been `shown`. What is stored comes first.
    pub async fn change(&mut self, version: u32, shown: Option<&Draft>, store: &Store) -> store::Result<Change> {
        let place = |draft: &Draft| (draft.number, draft.text.len());
        let has_more = |latest: &Latest| shown.is_some_and(|shown| place(&latest.draft) > place(shown));
        loop {
            if !self.must_look {
                let notified = async {
                    let latest =
                        self.notified.wait_for(|latest| latest.version > version || has_more(latest)).await.ok()?;
                    let known =
                        shown.filter(|shown| shown.number == latest.draft.number).map_or(0, |shown| shown.text.len());
                    Some(if latest.version > version {
                        Change::Version(latest.version)
                    } else {
                        Change::Draft(latest.draft.behind(known))
                    })
                };
                tokio::select! {
                    biased;
                    Some(change) = notified => return Ok(change),
                    _ = self.looks.tick() => self.must_look = true,
                }
            }
            let latest = store.task_head(self.task).await?.map_or(u32::MAX, |head| head.version);
            self.must_look = false;
            if latest > version {
                return Ok(Change::Version(latest));
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut notifier = lock(&self.notifier.tasks);
        // Counted under the lock, so that of two last listeners one is sure to see itself alone.
        self.notified = watch::channel(Latest::default()).1;
        if notifier.get(&self.task).is_some_and(|sender| sender.receiver_count() == 0) {
            notifier.remove(&self.task);
        }
    }
}
