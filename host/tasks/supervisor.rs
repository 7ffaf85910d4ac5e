//! Serves a running guest, and keeps its task's record.
//!
//! A quick call with no effects is one commit, at its end. Any other call is put on record while it runs: before its
//! first effect, before its caller is told of it, or once it has taken a moment. From then on its progress is
//! committed as it comes.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Tasks;
use super::drafting::Drafting;
use super::journal::Journal;
use super::send::Opening;
use super::suspension::{Logged, as_logged};
use super::task_notifier::Listener;
use super::timeline::{Clock, TurnLog};
use crate::a2a::{Event, Failure, Message, Part, Refusal, Role, SendRequest, State, Status, Task, Trace};
use crate::audit::{Category, Record};
use crate::policy::{Permit, Policy, Reservation, RunningCall};
use crate::sandbox::{Fault, Finished, Ledger, Outcome, Provenance, Signal, Stage};
use crate::store::{self, Follows, LogWrite};
use crate::trust::Digest;

/// How long a call may run before it is put on record.
const MOMENT: Duration = Duration::from_millis(100);

pub(super) const NO_LONGER_ALLOWED: &str = "the operator no longer allows this call";

/// Why a turn's guest is no longer running.
pub(super) enum Ended {
    Finished(Finished),
    Failed(Fault),
    /// The call would no longer be admitted.
    Revoked,
    Withdrawn,
    /// Its log says why.
    Suspended,
}

pub(super) struct Supervisor<'a> {
    pub tasks: &'a Tasks,
    pub permit: Permit,
    pub running: RunningCall,
    pub trace: Trace,
    pub journal: Journal,
    /// As far as it is durable.
    pub task: Task,
    /// Set once the task is on record, which is when others can learn of it and cancel it.
    pub listener: Option<Listener>,
    /// Whether a skill's reply may stand in for the task: nobody knows of it, and it has no artifacts.
    pub may_be_bare: bool,
    pub ledger: Ledger,
    pub provenance: Provenance,
    pub logged: Option<Logged>,
    /// What the skill wrote to stdout and stderr, once it has ended.
    pub printed: Option<String>,
    pub clock: Clock,
    pub opening: Opening,
    pub is_streamed: bool,
    pub wants_receipt: bool,
    pub drafting: Drafting,
    /// The caller no longer wants the answer.
    pub withdrawn: Option<CancellationToken>,
    /// Until it is used: how to tell the caller that the turn has begun.
    pub tell: Option<oneshot::Sender<Opening>>,
}

impl Supervisor<'_> {
    pub fn open(&mut self, message: Message) {
        self.journal.quota = self.permit.peer.is_some().then_some(self.tasks.limits.peer_storage);
        self.journal.push(Event::Message(self.journal.address(message)));
        self.journal.push_status(State::Working, None);
        self.record(Record::new(Category::Rpc, SendRequest::EVENT));
    }

    /// Serves the guest until it ends. It is stopped if the store cannot be written, or the task was ended there.
    pub async fn supervise(
        &mut self,
        guest: impl Future<Output = Result<Finished, Fault>>,
        mut signals: mpsc::UnboundedReceiver<Signal>,
    ) -> store::Result<Ended> {
        let tasks = self.tasks;
        let mut guest = pin!(guest);
        let mut moment = pin!(tokio::time::sleep(MOMENT));
        let mut stopping = pin!(tasks.stopping.cancelled());
        let running = self.running.clone();
        let mut revoked = pin!(tasks.until_revoked(&running));
        let withdrawn = self.withdrawn.clone();
        let mut withdrawn = pin!(OptionFuture::from(withdrawn.as_ref().map(CancellationToken::cancelled)).fuse());
        let replay = self.logged.as_ref().map(|logged| logged.log.clone());
        let mut halted = OptionFuture::from(replay.as_ref().map(|log| Box::pin(tasks.until_halted(log)))).fuse();
        let mut received = Vec::new();
        let ended = loop {
            tokio::select! {
                biased;
                ended = &mut guest => break ended.map_or_else(Ended::Failed, Ended::Finished),
                Some(()) = &mut halted => break Ended::Suspended,
                () = &mut stopping => break Ended::Failed(host_stopped()),
                changed = changed_by_others(&mut self.listener, self.journal.head.version, tasks) => {
                    changed?;
                    return Err(store::Error::Conflict);
                }
                () = &mut revoked => break Ended::Revoked,
                Some(()) = &mut withdrawn => break Ended::Withdrawn,
                () = self.drafting.until_due() => {
                    self.drafting.save(&tasks.notifier, &mut self.journal);
                    self.put_on_record().await?;
                }
                Some(()) = OptionFuture::from(replay.as_ref().map(|log| Box::pin(log.until_due()))) => Box::pin(self.save_log()).await?,
                () = &mut moment, if self.tell.is_some() => self.announce().await?,
                1.. = signals.recv_many(&mut received, 4096) => {
                    let has_news = received.iter().any(|signal| !matches!(signal, Signal::Effect(_) | Signal::SaveLog(_)));
                    let wants_log = received.iter().any(|signal| matches!(signal, Signal::SaveLog(_)));
                    let waiting: Vec<_> = received.drain(..).filter_map(|signal| self.take(signal)).collect();
                    if wants_log {
                        Box::pin(self.save_log()).await?;
                    }
                    if self.is_streamed && has_news {
                        self.announce().await?;
                    } else if self.listener.is_some() || !waiting.is_empty() {
                        self.put_on_record().await?;
                    }
                    // A guest that has stopped waiting has timed out.
                    waiting.into_iter().for_each(|done| done.send(()).unwrap_or_default());
                }
            }
        };
        while let Ok(signal) = signals.try_recv() {
            self.take(signal);
        }
        let ended = match &replay {
            Some(log) => as_logged(ended, log),
            None => ended,
        };
        // A skill that was denied an action may end before the notification comes, and the result must not depend on that.
        let was_denied = self.ledger.entries().iter().any(|entry| entry.is_denied);
        let is_revoked = was_denied && tasks.policy.last_seen().permit_running(&running).is_err();
        Ok(if is_revoked { Ended::Revoked } else { ended })
    }

    /// Notes a signal, and returns whom to tell after the next commit.
    fn take(&mut self, signal: Signal) -> Option<oneshot::Sender<()>> {
        let is_event = matches!(signal, Signal::Status(_) | Signal::Artifact { .. });
        if is_event && self.logged.as_mut().is_some_and(|logged| !logged.count_event()) {
            return None;
        }
        match signal {
            Signal::Effect(done) | Signal::SaveLog(done) => return Some(done),
            Signal::Status(text) => {
                self.may_be_bare &= !self.is_streamed;
                self.journal.push_status(State::Working, Some(from_agent(vec![Part::text(text)])));
            }
            Signal::Draft(piece) => {
                self.may_be_bare &= !self.is_streamed;
                self.drafting.add(piece, &self.tasks.notifier, &self.journal.head, self.tasks.limits.task_output);
            }
            Signal::Artifact { artifact, append, last } => {
                self.may_be_bare = false;
                self.journal.push(Event::Artifact { artifact: *artifact, append, last });
            }
        }
        None
    }

    pub async fn close(&mut self, ended: Ended, held: &mut Reservation) -> store::Result<()> {
        let mut failure = None;
        let mut detail = None;
        let mut fail = |fault: Fault| {
            failure = Some(fault.reason);
            // A skill's own words are in the task.
            detail = (fault.reason != Failure::SkillFailed).then(|| fault.detail.clone());
            (State::Failed, Some(fault.reason.message(&fault.detail)))
        };
        let (state, mut message) = match ended {
            Ended::Suspended => return Box::pin(self.suspend()).await,
            Ended::Finished(finished) => {
                self.journal.head.output_bytes = finished.output_bytes;
                held.absorb(finished.held);
                self.conclude(finished.outcome)
            }
            Ended::Failed(fault) => fail(fault),
            Ended::Withdrawn => (State::Canceled, None),
            Ended::Revoked => match blocked(&self.tasks.policy.last_seen(), self.running.digest) {
                Some(fault) => fail(fault),
                None => {
                    detail = Some(NO_LONGER_ALLOWED.to_owned());
                    (State::Canceled, Some(from_agent(vec![Part::text(NO_LONGER_ALLOWED)])))
                }
            },
        };
        if self.wants_receipt {
            let mut task = self.task.clone();
            task.apply(self.journal.pending().iter().cloned());
            task.status = Status::now(state, message);
            message = Some(
                Box::pin(self.tasks.with_receipt(task, &self.journal.head, &self.permit, self.log().tools)).await?,
            );
        }
        self.journal.push_status(state, message);
        self.journal.timeline =
            Some(TurnLog { reason: failure.map(|failure| failure.name().to_owned()), detail, ..self.log() }.line());
        self.journal.records.extend(self.tool_records());
        self.record(Record { tokens: self.tokens(), ..self.journal.state_record(failure) });
        self.attach_log().await?;
        self.commit(Follows::Version).await
    }

    /// Someone else ended the task first. Their word stands, and what the guest did until then is still recorded.
    pub async fn yield_to_store(&mut self, held: &mut Reservation) -> Result<(), Refusal> {
        self.journal.head = self.tasks.head(self.task.id).await?;
        let mut records = self.tool_records();
        let spent =
            self.tokens().map(|tokens| Record { tokens: Some(tokens), ..Record::new(Category::Task, "task-tokens") });
        records.extend(spent.map(|record| record.of_call(&self.permit, self.task.id, &self.trace)));
        self.tasks.store.extend_timeline(self.task.id, self.log().line(), records).await?;
        self.task = self.tasks.load(&self.journal.head, held).await?;
        Ok(())
    }

    /// A store that failed may have the turn marked as running.
    pub fn abandon(&self, error: &store::Error) {
        if self.listener.is_some() && matches!(error, store::Error::Away(_) | store::Error::Unavailable(_)) {
            super::lock(&self.tasks.abandoned).push((self.task.id, self.journal.head.deadline));
        }
    }

    /// `None` if the turn spent none.
    pub fn tokens(&self) -> Option<u64> {
        let of_lost_runs = self.logged.as_ref().map_or(0, |logged| logged.unrecorded_tokens);
        Some(of_lost_runs + self.ledger.entries().iter().map(|entry| entry.tokens).sum::<u64>())
            .filter(|tokens| *tokens > 0)
    }

    pub fn tool_records(&self) -> Vec<Record> {
        self.ledger
            .last_records()
            .into_iter()
            .map(|record| record.of_call(&self.permit, self.task.id, &self.trace))
            .collect()
    }

    pub fn log(&self) -> TurnLog {
        let state = self.journal.head.state.name().to_owned();
        let by_operator = self.permit.peer.is_none();
        let replayed = || self.ledger.entries().iter().filter(|entry| entry.stage == Stage::Replayed).count();
        let replayed = self.logged.as_ref().filter(|logged| logged.is_resumed).map(|_| replayed());
        TurnLog {
            turn: self.logged.as_ref().map_or(0, |_| self.journal.head.turns),
            replayed,
            state,
            by_operator,
            steered_by: self.provenance.steered_by().filter(|_| self.permit.skill.is_guarded()).map(str::to_owned),
            printed: self.printed.clone(),
            ..TurnLog::new(self.clock, &self.ledger.entries())
        }
    }

    fn conclude(&mut self, outcome: Outcome) -> (State, Option<Message>) {
        let (state, parts) = match outcome {
            Outcome::Completed { artifacts, status } => {
                for artifact in artifacts {
                    self.journal.push(Event::Artifact { artifact, append: false, last: true });
                }
                (State::Completed, status.map(|text| vec![Part::text(text)]))
            }
            Outcome::Reply(parts) => {
                self.journal.head.bare = self.may_be_bare;
                (State::Completed, Some(parts))
            }
            Outcome::Paused { state, question, saved } => {
                self.journal.saved = Some(saved);
                (state, Some(question))
            }
            Outcome::Rejected(text) => (State::Rejected, Some(vec![Part::text(text)])),
        };
        (state, parts.map(from_agent))
    }

    pub fn record(&mut self, record: Record) {
        self.journal.records.push(record.of_call(&self.permit, self.task.id, &self.trace));
    }

    /// Lets a caller that does not wait for the end know of the task.
    pub async fn announce(&mut self) -> store::Result<()> {
        self.put_on_record().await?;
        if let Some(tell) = self.tell.take() {
            self.may_be_bare &= !self.is_streamed;
            // The caller may not be listening.
            let _ = tell.send(self.opening);
        }
        Ok(())
    }

    pub async fn put_on_record(&mut self) -> store::Result<()> {
        if self.logged.is_some() && !self.journal.pending().is_empty() {
            return Box::pin(self.save_log()).await;
        }
        self.listen();
        self.commit(Follows::Version).await
    }

    pub fn listen(&mut self) {
        self.listener.get_or_insert_with(|| self.tasks.notifier.listen(self.task.id, MOMENT));
    }

    pub async fn commit(&mut self, follows: Follows) -> store::Result<()> {
        if self.journal.head.steering.steered_by.is_none() {
            self.journal.head.steering.steered_by = self.provenance.steered_by().map(str::to_owned);
        }
        let log_end = self.journal.log.as_ref().map(LogWrite::end);
        let events = self.journal.commit(&self.tasks.store, follows).await?;
        self.logged.iter().zip(log_end).for_each(|(logged, end)| logged.log.note_saved(end));
        self.task.apply(events);
        if self.listener.is_some() {
            self.tasks.notifier.notify(self.task.id, self.journal.head.version);
        }
        Ok(())
    }
}

async fn changed_by_others(listener: &mut Option<Listener>, version: u32, tasks: &Tasks) -> store::Result<()> {
    match listener {
        Some(listener) => listener.past(version, &tasks.store).await.map(drop),
        None => std::future::pending().await,
    }
}

pub(super) fn host_stopped() -> Fault {
    Fault::new(Failure::HostRestarted, "the host stopped before the skill had finished")
}

/// A call that is no longer allowed fails for this one cause. For any other it is canceled.
pub(super) fn blocked(policy: &Policy, digest: Digest) -> Option<Fault> {
    let is_blocked = policy.trust.blocked.contains(&digest);
    is_blocked.then(|| Fault::new(Failure::SkillBlocked, "the operator has blocked this version of the skill"))
}

pub(super) fn from_agent(parts: Vec<Part>) -> Message {
    Message::new(Role::Agent, parts)
}
