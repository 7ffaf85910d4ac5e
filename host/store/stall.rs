//! Keeps a server that stood still from acting on what it knew before. The others may have taken it for dead, and ended
//! its tasks.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::Store;
use crate::policy::Limits;

/// The longest standstill that cannot have let this server's lease lapse.
#[derive(Clone, Copy)]
pub struct Stall(Duration);

impl Stall {
    /// A lease is renewed four times in its length.
    pub fn of(store: &Store, limits: &Limits) -> Self {
        Self(if store.is_networked() { limits.lease.duration() / 2 } else { Duration::MAX })
    }

    pub fn may_have_happened(self, since: Instant) -> bool {
        since.elapsed() > self.0
    }

    /// `None`, with `work` dropped before it can do any more, if the process stands still from now on.
    pub fn guard<T>(self, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        let mut awake = Instant::now();
        async move {
            let mut work = pin!(work);
            loop {
                let step = poll_fn(|context| match self.may_have_happened(awake) {
                    true => Poll::Ready(None),
                    false => work.as_mut().poll(context).map(Some),
                });
                match tokio::time::timeout(self.0 / 5, step).await {
                    Ok(done) => return done,
                    Err(_) => awake = Instant::now(),
                }
            }
        }
    }
}
