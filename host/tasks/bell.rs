//! Tells whoever waits on a task that it has changed.
//!
//! The store is the truth. A ring only spares the wait for the next look at it, so a change that another
//! process made, and rang no bell for, is still noticed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::lock;
use crate::a2a::TaskId;
use crate::store::{self, Store};

#[derive(Clone, Default)]
pub(super) struct Bells(Arc<Mutex<HashMap<TaskId, watch::Sender<u32>>>>);

pub(super) struct Listener {
    bells: Bells,
    task: TaskId,
    rung: watch::Receiver<u32>,
    looks: Interval,
    /// A look that is due, and has not been finished.
    must_look: bool,
}

impl Bells {
    /// The listener looks at the store first, since it may have missed a ring.
    pub fn listen(&self, task: TaskId, look_every: Duration) -> Listener {
        let rung = lock(&self.0).entry(task).or_default().subscribe();
        let mut looks = tokio::time::interval_at(Instant::now() + look_every, look_every);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Listener { bells: self.clone(), task, rung, looks, must_look: true }
    }

    /// Call it once `version` is durable.
    pub fn ring(&self, task: TaskId, version: u32) {
        if let Some(bell) = lock(&self.0).get(&task) {
            bell.send_modify(|latest| *latest = version.max(*latest));
        }
    }
}

impl Listener {
    /// Waits until the task is past `version`, and says where it is. A task that is gone is past every version.
    pub async fn past(&mut self, version: u32, store: &dyn Store) -> store::Result<u32> {
        loop {
            if !self.must_look {
                tokio::select! {
                    biased;
                    Ok(latest) = self.rung.wait_for(|latest| *latest > version) => return Ok(*latest),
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
        let mut bells = lock(&self.bells.0);
        // Counted under the lock, so that of two last listeners one is sure to see itself alone.
        self.rung = watch::channel(0).1;
        if bells.get(&self.task).is_some_and(|bell| bell.receiver_count() == 0) {
            bells.remove(&self.task);
        }
    }
}
