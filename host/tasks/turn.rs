//! Runs one admitted turn of a task, and keeps its record.
//!
//! A quick call with no effects is one commit, at its end. Any other call is put on record while it runs: before its
//! first effect, before its caller is told of it, or once it has taken a moment. From then on its progress is
//! committed as it comes.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::admit::Turn;
use super::journal::Journal;
use super::read::answer_with;
use super::send::Opening;
use super::task_notifier::Listener;
use super::timeline::{Clock, TurnLog};
use super::{Tasks, next_stage};
use crate::a2a::{
    Answer, Event, Failure, Message, Part, Refusal, Role, SendRequest, State, Status, Task, Timestamp, Trace, Wait,
};
use crate::audit::{Category, Record};
use crate::policy::{Permit, RunningCall};
use crate::sandbox::{Broker, Call, Fault, Finished, Input, Ledger, Log, Outcome, Output, Reservation, Signal};
use crate::store::{self, Follows, SendKey};

/// How long a call may run before it is put on record.
const MOMENT: Duration = Duration::from_millis(100);

/// How long after its time limit a task that is still marked as running counts as lost.
const GRACE: Duration = Duration::from_secs(60);

/// Why a turn's guest is no longer running.
enum Ended {
    Finished(Finished),
    Failed(Fault),
    /// The call would no longer be admitted.
    Revoked,
}

struct Run<'a> {
    tasks: &'a Tasks,
    permit: Permit,
    running: RunningCall,
    trace: Trace,
    journal: Journal,
    /// As far as it is durable.
    task: Task,
    /// Set once the task is on record, which is when others can learn of it and cancel it.
    listener: Option<Listener>,
    /// Whether a skill's reply may stand in for the task: nobody knows of it, and it has no artifacts.
    may_be_bare: bool,
    ledger: Ledger,
    /// What the skill wrote to stdout and stderr, once it has ended.
    printed: Option<String>,
    clock: Clock,
    opening: Opening,
    is_streamed: bool,
    wants_receipt: bool,
    /// Until it is used: how to tell the caller that the turn has begun.
    tell: Option<oneshot::Sender<Opening>>,
}

impl Tasks {
    pub(super) async fn run(
        &self,
        turn: Box<Turn>,
        key: Option<SendKey>,
        tell: oneshot::Sender<Opening>,
        held: &mut Reservation,
    ) -> Result<(Opening, Answer), Refusal> {
        let Turn {
            caller,
            permit,
            skill,
            request,
            mut head,
            task,
            saved,
            history,
            private_keys,
            webhook,
            slot,
            share: _share,
            clock,
            wants_receipt,
        } = *turn;
        let limits = self.limits.for_skill(&permit.skill);
        let (signals, signalled) = mpsc::unbounded_channel();
        let (log, ledger) = (Log::new(self.limits.call_log), Ledger::default());
        let trace = request.trace.clone().unwrap_or_else(|| Trace::named(head.id.to_string()));
        let trace = Trace { parent: request.trace_parent, ..trace };
        let input = Input {
            task: head.id,
            context: &head.context,
            caller: permit.caller_name(),
            message: &request.message,
            history: &history,
            state: saved,
            settings: &permit.skill.settings,
            metadata: request.metadata.as_ref(),
            accepted_modes: &request.accepted_modes,
        };
        let running = permit.running(private_keys, trace.depth);
        let detached = TaskTracker::new();
        let broker = Broker {
            client: self.client.clone(),
            sandbox: self.sandbox.clone(),
            io: tokio::runtime::Handle::current(),
            permit: permit.clone(),
            running: running.clone(),
            detached: detached.clone(),
            task: head.id,
            trace: trace.clone(),
            deadline: clock.started + limits.timeout.duration(),
            signals,
            ledger: ledger.clone(),
        };
        let schema = skill.admitted().declaration().output_schema.as_ref();
        let output = Output::new(&self.sandbox, schema, head.output_bytes, &task.artifacts);
        let call = Call { skill, request: input.into(), limits, output, broker, log: log.clone() };

        let (opening, is_new) = (Opening { task: head.id, after: head.version }, head.version == 0);
        // Of two sends that answer one question, or share a key or an alias, only the first to commit runs.
        let may_have_rival = !is_new || key.is_some() || head.origin.alias.is_some();
        let may_be_bare = is_new
            && request.dialect.has_bare_replies()
            && request.wait != Wait::No
            && webhook.is_none()
            && !wants_receipt;
        head.turns += 1;
        head.deadline = Timestamp::now().plus(limits.timeout.duration() + GRACE);
        let mut journal = Journal::new(head);
        (journal.key, journal.webhook) = (key, webhook);
        let mut run = Run {
            tasks: self,
            permit,
            running,
            printed: None,
            trace,
            journal,
            task,
            listener: None,
            may_be_bare,
            ledger,
            clock,
            opening,
            is_streamed: request.wait == Wait::Stream,
            tell: Some(tell),
            wants_receipt,
        };
        run.open(request.message);
        if request.wait == Wait::No || run.is_streamed && !may_be_bare {
            run.announce().await.inspect_err(|error| run.abandon(error))?;
        } else if may_have_rival {
            run.put_on_record().await.inspect_err(|error| run.abandon(error))?;
        }
        next_stage().await;
        let ended = run.supervise(self.sandbox.run(call, slot), signalled).await;
        next_stage().await;
        if let Some(text) = log.text() {
            let text = self.client.scrubber(&self.policy.last_seen()).text(&text).into_owned();
            (self.log)(&run.permit, run.task.id, &text);
            run.printed = Some(text);
        }
        let was_revoked = matches!(ended, Ok(Ended::Revoked));
        let committed = match ended {
            Ok(ended) => run.close(ended, held).await,
            Err(error) => Err(error),
        };
        match committed {
            Err(store::Error::Conflict) => run.yield_to_store(held).await?,
            committed => committed.inspect_err(|error| run.abandon(error))?,
        }

        let (state, took) = (run.journal.head.state, clock.received.elapsed());
        self.metrics.turn_ended(&run.permit, state, took, &run.ledger.entries());
        tracing::info!(target: super::CALL_LOG, state = state.name(), duration_ms = took.as_secs_f64() * 1000.0, "call ended");
        if was_revoked || state == State::Canceled {
            if !run.ledger.entries().is_empty() {
                self.cancel_remote_tasks(&run.journal.head, detached);
            }
            self.policy().await?.check_may_read(&caller, run.permit.skill.id)?;
        }
        Ok((opening, answer_with(run.task, &run.journal.head)))
    }
}

impl Run<'_> {
    fn open(&mut self, message: Message) {
        self.journal.quota = self.permit.peer.is_some().then_some(self.tasks.limits.peer_storage);
        self.journal.push(Event::Message(self.journal.address(message)));
        self.journal.push_status(State::Working, None);
        self.record(Record::new(Category::Rpc, SendRequest::EVENT));
    }

    /// Serves the guest until it ends. It is stopped if the store cannot be written, or the task was ended there.
    async fn supervise(
        &mut self,
        guest: impl Future<Output = Result<Finished, Fault>>,
        mut signals: mpsc::UnboundedReceiver<Signal>,
    ) -> store::Result<Ended> {
        let tasks = self.tasks;
        let (mut guest, mut moment, mut stopping) =
            (pin!(guest), pin!(tokio::time::sleep(MOMENT)), pin!(tasks.stopping.cancelled()));
        let running = self.running.clone();
        let mut revoked = pin!(tasks.until_revoked(&running));
        let mut received = Vec::new();
        let ended = loop {
            tokio::select! {
                biased;
                ended = &mut guest => break ended.map_or_else(Ended::Failed, Ended::Finished),
                () = &mut stopping => break Ended::Failed(Fault::new(Failure::HostRestarted, "the host stopped before the skill had finished")),
                changed = changed_by_others(&mut self.listener, self.journal.head.version, tasks) => {
                    changed?;
                    return Err(store::Error::Conflict);
                }
                () = &mut revoked => break Ended::Revoked,
                () = &mut moment, if self.tell.is_some() => self.announce().await?,
                1.. = signals.recv_many(&mut received, 4096) => {
                    let has_news = received.iter().any(|signal| matches!(signal, Signal::Status(_) | Signal::Artifact { .. }));
                    let waiting: Vec<_> = received.drain(..).filter_map(|signal| self.take(signal)).collect();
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
        // A skill that was denied an action may end before the notification comes, and the result must not depend on that.
        let was_denied = self.ledger.entries().iter().any(|entry| entry.is_denied);
        let is_revoked = was_denied && tasks.policy.last_seen().permit_running(&running).is_err();
        Ok(if is_revoked { Ended::Revoked } else { ended })
    }

    /// Notes a signal, and returns whom to tell after the next commit.
    fn take(&mut self, signal: Signal) -> Option<oneshot::Sender<()>> {
        match signal {
            Signal::Effect(done) => return Some(done),
            Signal::Status(text) => {
                self.may_be_bare &= !self.is_streamed;
                self.journal.push_status(State::Working, Some(from_agent(vec![Part::text(text)])));
            }
            Signal::Artifact { artifact, append, last } => {
                self.may_be_bare = false;
                self.journal.push(Event::Artifact { artifact: *artifact, append, last });
            }
        }
        None
    }

    async fn close(&mut self, ended: Ended, held: &mut Reservation) -> store::Result<()> {
        let (mut failure, mut detail) = (None, None);
        let mut fail = |fault: Fault| {
            failure = Some(fault.reason);
            // A skill's own words are in the task.
            detail = (fault.reason != Failure::SkillFailed).then(|| fault.detail.clone());
            (State::Failed, Some(fault.reason.message(&fault.detail)))
        };
        let (state, mut message) = match ended {
            Ended::Finished(finished) => {
                self.journal.head.output_bytes = finished.output_bytes;
                held.absorb(finished.held);
                self.conclude(finished.outcome)
            }
            Ended::Failed(fault) => fail(fault),
            Ended::Revoked if self.tasks.policy.last_seen().trust.blocked.contains(&self.running.digest) => {
                fail(Fault::new(Failure::SkillBlocked, "the operator has blocked this version of the skill"))
            }
            Ended::Revoked => {
                const WHY: &str = "the operator no longer allows this call";
                detail = Some(WHY.to_owned());
                (State::Canceled, Some(from_agent(vec![Part::text(WHY)])))
            }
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
        self.record(self.journal.state_record(failure));
        self.commit().await
    }

    /// Someone else ended the task first. Their word stands, and what the guest did until then is still recorded.
    async fn yield_to_store(&mut self, held: &mut Reservation) -> Result<(), Refusal> {
        self.journal.head = self.tasks.head(self.task.id).await?;
        self.tasks.store.extend_timeline(self.task.id, self.log().line(), self.tool_records()).await?;
        self.task = self.tasks.load(&self.journal.head, held).await?;
        Ok(())
    }

    /// A store that failed may have the turn marked as running.
    fn abandon(&self, error: &store::Error) {
        if self.listener.is_some() && matches!(error, store::Error::Away(_) | store::Error::Unavailable(_)) {
            super::lock(&self.tasks.abandoned).push((self.task.id, self.journal.head.deadline));
        }
    }

    fn tool_records(&self) -> Vec<Record> {
        self.ledger
            .last_records()
            .into_iter()
            .map(|record| record.of_call(&self.permit, self.task.id, &self.trace))
            .collect()
    }

    fn log(&self) -> TurnLog {
        let (state, by_operator) = (self.journal.head.state.name().to_owned(), self.permit.peer.is_none());
        TurnLog {
            state,
            by_operator,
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

    fn record(&mut self, record: Record) {
        self.journal.records.push(record.of_call(&self.permit, self.task.id, &self.trace));
    }

    /// Lets a caller that does not wait for the end know of the task.
    async fn announce(&mut self) -> store::Result<()> {
        self.put_on_record().await?;
        if let Some(tell) = self.tell.take() {
            self.may_be_bare &= !self.is_streamed;
            // The caller may not be listening.
            let _ = tell.send(self.opening);
        }
        Ok(())
    }

    async fn put_on_record(&mut self) -> store::Result<()> {
        self.listener.get_or_insert_with(|| self.tasks.notifier.listen(self.task.id, MOMENT));
        self.commit().await
    }

    async fn commit(&mut self) -> store::Result<()> {
        let events = self.journal.commit(&self.tasks.store, Follows::Version).await?;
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

fn from_agent(parts: Vec<Part>) -> Message {
    Message::new(Role::Agent, parts)
}
