//! Tasks that are marked as running, and whose server is gone. A durable one is left for a server to resume. Any other
//! is never run again, since it may already have had effects.

use std::time::Duration;

use super::journal::Journal;
use super::supervisor::host_stopped;
use super::timeline::{LOST, TurnLog};
use super::upkeep::name_parties;
use super::{Tasks, lock};
use crate::a2a::{Failure, Message, Part, State, Timestamp};
use crate::audit::Record;
use crate::policy::Policy;
use crate::sandbox::Fault;
use crate::store::{self, Follows, LogCounts, TaskHead};

impl Tasks {
    pub(super) async fn settle_lost_tasks(&self, overdue_at: Timestamp) -> store::Result<()> {
        let policy = self.policy.current().await?;
        let mut lost = self.store.lost_tasks(overdue_at).await?;
        let abandoned = lock(&self.abandoned).clone();
        let mut still_running = Vec::new();
        for (task, deadline) in &abandoned {
            // Another turn or run of it has another deadline.
            let is_that_run = |head: &TaskHead| head.state == State::Working && head.deadline == *deadline;
            if let Some(head) = self.store.task_head(*task).await?.filter(is_that_run) {
                still_running.push((*task, *deadline));
                lost.push(head);
            }
        }
        lock(&self.abandoned).splice(..abandoned.len(), still_running);
        futures_util::future::try_join_all(lost.into_iter().map(|head| self.settle_lost(head, &policy))).await.map(drop)
    }

    pub(super) async fn fail_unattended(&self, head: TaskHead, Fault { reason, detail }: Fault) -> store::Result<()> {
        self.end_unattended(head, State::Failed, reason.message(&detail), Some(reason)).await
    }

    /// Ends a task that no server runs, unless something else has happened to it first.
    pub(super) async fn end_unattended(
        &self,
        head: TaskHead,
        state: State,
        why: Message,
        failure: Option<Failure>,
    ) -> store::Result<()> {
        let mut journal = Journal::new(head);
        // A turn with several runs is told as far as it is known, so its story must say how it ended.
        if journal.head.run > 0 {
            let detail = Some(Part::join(&why.parts));
            journal.timeline = Some(TurnLog::unattended(journal.head.turns, state.name(), detail).line());
        }
        journal.push_status(state, Some(why));
        let record = journal.state_record(failure);
        self.commit_unattended(journal, record).await
    }

    async fn settle_lost(&self, head: TaskHead, policy: &Policy) -> store::Result<()> {
        let is_durable = policy.version(head.skill, head.digest).is_some_and(|skill| skill.is_durable());
        let log = if is_durable { self.store.log_head(head.id, head.turns).await? } else { None };
        let Some(log) = log else { return self.fail_unattended(head, host_stopped()).await };
        let crashes = log.counts.crashes + 1;
        if crashes >= self.limits.task_crashes {
            let cause = format!(
                "the task has lost its server {crashes} times, and may be the cause, so it is not resumed again"
            );
            return self.fail_unattended(head, Fault::new(Failure::CrashLoop, cause)).await;
        }
        // Tasks that were lost together part, so that one which brings its server down does not take the others with it.
        let longest = Duration::from_secs((1 << (crashes - 1)) - 1).min(Duration::from_secs(60));
        let mut journal = Journal::new(head);
        journal.suspend_until(Timestamp::now().plus(longest.mul_f64(rand::random())));
        journal.counts = Some(LogCounts { crashes, ..log.counts });
        let detail = Some("its server was lost".to_owned());
        journal.timeline = Some(TurnLog::unattended(journal.head.turns, LOST, None).line());
        let record = Record { event: "task-suspend".to_owned(), state: None, detail, ..journal.state_record(None) };
        self.commit_unattended(journal, record).await.inspect(|()| self.note_due())
    }

    async fn commit_unattended(&self, mut journal: Journal, record: Record) -> store::Result<()> {
        journal.records.push(name_parties(record, &self.policy.last_seen(), &journal.head));
        match journal.commit(&self.store, Follows::EndsRun).await {
            Ok(_) => self.notifier.notify(journal.head.id, journal.head.version),
            Err(store::Error::Conflict) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
