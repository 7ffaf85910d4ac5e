//! Load limits: each peer's rate and share, and the queue for an instance.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::lock;
use crate::a2a::{Reason, Refusal};
use crate::policy::{Allowance, Limits, Peer, PeerId, Policy, SkillId};

pub(super) struct LoadLimits {
    limits: Arc<Limits>,
    peers: Mutex<HashMap<PeerId, PeerLoad>>,
    skills: Mutex<HashMap<SkillId, Arc<Semaphore>>>,
    instances: Arc<Semaphore>,
    queue: Semaphore,
}

#[derive(Default)]
struct PeerLoad {
    /// With the rate that it was made for.
    limiter: Option<(NonZeroU32, DefaultDirectRateLimiter)>,
    calls: Arc<AtomicU32>,
    streams: Arc<AtomicU32>,
}

/// One of something that a peer may have only so many of. Given back on drop.
pub(super) struct Share(Arc<AtomicU32>);

/// The right to one instance.
pub(super) struct Slot {
    _of_skill: OwnedSemaphorePermit,
    _of_server: OwnedSemaphorePermit,
}

impl LoadLimits {
    pub fn new(limits: Arc<Limits>) -> Self {
        Self {
            peers: Mutex::default(),
            skills: Mutex::default(),
            instances: Arc::new(Semaphore::new(limits.instances as usize)),
            queue: Semaphore::new(limits.queue_length as usize),
            limits,
        }
    }

    pub fn check_rate(&self, peer: &Peer) -> Result<(), Refusal> {
        let Allowance::AtMost(rate) = self.limits.rate_of(peer) else { return Ok(()) };
        let mut peers = lock(&self.peers);
        let limiter = &mut peers.entry(peer.id).or_default().limiter;
        limiter.take_if(|(made_for, _)| *made_for != rate);
        let burst = rate.saturating_add(rate.get());
        let (_, limiter) =
            limiter.get_or_insert_with(|| (rate, RateLimiter::direct(Quota::per_second(rate).allow_burst(burst))));
        limiter
            .check()
            .map_err(|_| Reason::RateLimited.because(format!("you may make {rate} calls a second; slow down")))
    }

    /// Counts a call among its peer's running or queued ones.
    pub fn enter(&self, peer: &Peer) -> Result<Share, Refusal> {
        let allowed = self.limits.concurrency_of(peer);
        Share::take(&lock(&self.peers).entry(peer.id).or_default().calls, allowed).ok_or_else(|| {
            Reason::TooManyCalls.because(format!("you may have {allowed} calls running or queued; wait for one to end"))
        })
    }

    pub fn open_stream(&self, peer: &Peer) -> Result<Share, Refusal> {
        let allowed = self.limits.peer_streams;
        Share::take(&lock(&self.peers).entry(peer.id).or_default().streams, allowed)
            .ok_or_else(|| Reason::TooManyStreams.because(format!("you may have {allowed} streams open; close one")))
    }

    /// Waits in turn for an instance. One skill gets half of them, so that it cannot shut out the others.
    pub async fn slot(&self, skill: SkillId) -> Result<Slot, Refusal> {
        let half = (self.limits.instances as usize / 2).max(1);
        let of_skill = lock(&self.skills).entry(skill).or_insert_with(|| Arc::new(Semaphore::new(half))).clone();
        if let Ok(_of_skill) = of_skill.clone().try_acquire_owned()
            && let Ok(_of_server) = self.instances.clone().try_acquire_owned()
        {
            return Ok(Slot { _of_skill, _of_server });
        }
        let busy = || Reason::Overloaded.because("the host is busy; try again shortly");
        let _place = self.queue.try_acquire().map_err(|_| busy())?;
        let wait = async {
            let _of_skill = of_skill.acquire_owned().await.ok()?;
            Some(Slot { _of_skill, _of_server: self.instances.clone().acquire_owned().await.ok()? })
        };
        tokio::time::timeout(self.limits.queue_timeout.duration(), wait).await.ok().flatten().ok_or_else(busy)
    }

    /// How many calls are queued, and how many instances are running.
    pub fn load(&self) -> (usize, usize) {
        (
            self.limits.queue_length as usize - self.queue.available_permits(),
            self.limits.instances as usize - self.instances.available_permits(),
        )
    }

    pub fn forget_removed(&self, policy: &Policy) {
        lock(&self.peers).retain(|id, _| policy.peer(*id).is_some());
        lock(&self.skills).retain(|id, _| policy.skill(*id).is_some());
    }
}

impl Share {
    fn take(count: &Arc<AtomicU32>, allowed: Allowance) -> Option<Self> {
        let taken =
            count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |used| allowed.has_room(used).then(|| used + 1));
        taken.ok().map(|_| Self(count.clone()))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
