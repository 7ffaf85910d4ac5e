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
use crate::a2a::TaskId;
use crate::store::{self, Store};

/// How often a listener still looks for itself, once one poll looks for all.
const RARELY: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(super) struct TaskNotifier {
    tasks: Arc<Mutex<HashMap<TaskId, watch::Sender<u32>>>>,
    is_polled: Arc<AtomicBool>,
}

pub(super) struct Listener {
    notifier: TaskNotifier,
    task: TaskId,
    notified: watch::Receiver<u32>,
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

    /// Notifies of what other processes have written, with one query for all listeners.
    pub async fn poll(&self, store: &Store) -> store::Result<()> {
        self.is_polled.store(true, Ordering::Relaxed);
        let tasks: Vec<TaskId> = lock(&self.tasks).keys().copied().collect();
        if !tasks.is_empty() {
            store.task_versions(tasks).await?.into_iter().for_each(|(task, version)| self.notify(task, version));
        }
        Ok(())
    }

    /// Call it once `version` is durable.
    pub fn notify(&self, task: TaskId, version: u32) {
        if let Some(sender) = lock(&self.tasks).get(&task) {
            sender.send_if_modified(|latest| std::mem::replace(latest, version.max(*latest)) < version);
        }
    }
}

impl Listener {
    /// Waits until the task is past `version`, and says where it is. A task that is gone is past every version.
    pub async fn past(&mut self, version: u32, store: &Store) -> store::Result<u32> {
        loop {
            if !self.must_look {
                tokio::select! {
                    biased;
                    Ok(latest) = self.notified.wait_for(|latest| *latest > version) => return Ok(*latest),
                    _ = self.looks.tick() => self.must_look = true,
                }
            }
            let latest = store.task_head(self.task).await?.map_or(u32::MAX, |head| head.version);
            self.must_look = false;
            if latest > version {
                return Ok(latest);
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut notifier = lock(&self.notifier.tasks);
        // Counted under the lock, so that of two last listeners one is sure to see itself alone.
        self.notified = watch::channel(0).1;
        if notifier.get(&self.task).is_some_and(|sender| sender.receiver_count() == 0) {
            notifier.remove(&self.task);
        }
    }
}
