//! What a server does beside calls: recover at start, keep up while it runs, and drain at the end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::OptionFuture;

use super::{OperatorWebhook, Tasks};
use crate::a2a::{Reason, Refusal, Timestamp};
use crate::audit::Record;
use crate::policy::Policy;
use crate::store::{self, TaskHead};

/// How often repeated refusals and reads become a record, and the load of quiet callers is forgotten.
const AGGREGATION_INTERVAL: Duration = Duration::from_secs(10);

impl Tasks {
    /// Readies a server: settles the tasks that are lost, and compiles what the cache lacks.
    pub async fn recover(&self) -> store::Result<()> {
        self.is_server.store(true, Ordering::Relaxed);
        self.renew_lease().await?;
        // A server that is alone has lost whatever is marked as running.
        self.settle_lost_tasks(if self.store.is_networked() {
            Timestamp::now()
        } else {
            Timestamp::from_millis(i64::MAX)
        })
        .await?;
        self.measure_disk().await?;
        self.library.refresh(&self.policy.current().await?, true).await
    }

    /// Never returns.
    pub async fn keep_up(self: &Arc<Self>, webhook: Option<OperatorWebhook>) {
        let linked = std::sync::atomic::AtomicI64::new(0);
        let follow_policy = || async {
            let policy = self.policy.current().await?;
            if policy.generation != linked.load(Ordering::Relaxed) {
                self.load_limits.forget_removed(&policy);
                self.library.refresh(&policy, false).await?;
                linked.store(policy.generation, Ordering::Relaxed);
                self.library.prune_cache(&policy).await;
            }
            Ok(())
        };
        let prune_cache = || async {
            self.library.prune_cache(&*self.policy.current().await?).await;
            Ok(())
        };
        let prune = || async {
            while self.store.prune_tasks(Timestamp::now().minus(self.limits.task_retention.duration())).await? > 0 {}
            Ok(())
        };
        let end_interval = || async {
            self.aggregator.flush().await;
            self.load_limits.forget_quiet_callers();
            Ok(())
        };
        // The server is not ready before the first round, so that one does not wait for its turn.
        let keep_linked = async {
            follow_policy().await.unwrap_or_else(|error: store::Error| error.log());
            every(Duration::from_millis(250), follow_policy).await
        };
        tokio::join!(
            keep_linked,
            every(Duration::from_secs(1), || self.measure_disk()),
            every(self.limits.task_retention.duration().min(Duration::from_secs(60)), prune),
            every(Duration::from_secs(1), || self.settle_lost_tasks(Timestamp::now())),
            every(self.limits.lease.duration() / 4, || self.renew_lease()),
            every(Duration::ZERO, || self.notifier.poll(&self.store)),
            every(Duration::from_secs(3600), prune_cache),
            every(AGGREGATION_INTERVAL, end_interval),
            self.deliver_notifications(),
            self.wake_tasks(),
            OptionFuture::from(webhook.map(|webhook| self.tell_operator(webhook))),
        );
    }

    pub fn is_compiling(&self, policy: &Policy) -> bool {
        self.library.is_compiling(policy)
    }

    /// Whether a new call could be admitted.
    pub fn check_ready(&self) -> Result<(), Refusal> {
        if self.sends.is_closed() {
            return Err(shutting_down());
        }
        if self.disk_is_low.load(Ordering::Relaxed) {
            return Err(Reason::DiskFull.because("the host is short of disk space; tell its operator"));
        }
        Ok(())
    }

    /// Admits no more calls, and waits for those under way. Durable ones are suspended at their next action, or at
    /// `give_up`. Any other that is still running then fails as `HOST_RESTARTED`.
    pub async fn drain(&self, give_up: impl Future<Output = ()>) {
        self.sends.close();
        self.draining.cancel();
        tokio::select! {
            () = self.sends.wait() => {}
            () = give_up => self.stopping.cancel(),
        }
        self.sends.wait().await;
        self.drained.cancel();
        self.finish_remote_cancels().await;
    }

    /// Writes what has been counted but not yet recorded.
    pub async fn flush(&self) {
        self.aggregator.flush().await;
    }

    async fn renew_lease(&self) -> store::Result<()> {
        if self.store.is_networked() { self.store.renew_lease(self.limits.lease.duration()).await } else { Ok(()) }
    }

    async fn measure_disk(&self) -> store::Result<()> {
        let is_low = self.store.free_bytes().await?.is_some_and(|free| free < self.limits.free_disk.0);
        if !self.disk_is_low.swap(is_low, Ordering::Relaxed) && is_low {
            tracing::error!("less than {} of disk is free, so no call is admitted", self.limits.free_disk);
        }
        Ok(())
    }
}

pub(super) fn shutting_down() -> Refusal {
    Reason::ShuttingDown.because("this server is shutting down; try again shortly")
}

/// Adds today's names of a stored task's agent, caller and skill, where they still exist.
pub(super) fn name_parties(record: Record, policy: &Policy, head: &TaskHead) -> Record {
    Record {
        agent: policy.agent(head.agent).map(|agent| agent.name.clone()),
        peer: policy.owner_name(head.agent, &head.owner).map(str::to_owned),
        subject: head.owner.subject_name().map(str::to_owned),
        skill: policy.skill(head.skill).map(|skill| skill.name().to_owned()),
        trace: Some(head.origin.trace.clone().unwrap_or_else(|| head.id.to_string())),
        ..record
    }
}

async fn every<F: Future<Output = store::Result<()>>>(period: Duration, job: impl Fn() -> F) {
    loop {
        tokio::time::sleep(period).await;
        if let Err(error) = job().await {
            error.log();
        }
    }
}
