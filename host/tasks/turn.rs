//! Runs one admitted turn of a task: sets up its guest, hands that to a supervisor, and answers with how it ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::Tasks;
use super::admit::Turn;
use super::journal::Journal;
use super::load_limits::Slot;
use super::read::answer_with;
use super::send::Opening;
use super::supervisor::{Ended, Supervisor};
use super::suspension::{Logged, Start};
use crate::a2a::{Answer, Refusal, State, TaskId, Timestamp, Trace, Wait};
use crate::policy::{Permit, Reservation, RunningCall, Skill};
use crate::sandbox::{Broker, Call, ComputeTurn, Input, Log, Output, Purpose, ReplayLog, RunTerms, Signal};
use crate::store::{self, SendKey, TaskHead};

/// How long after its time limit a task that is still marked as running counts as lost.
pub(super) const GRACE: Duration = Duration::from_secs(60);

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
            readings,
            private_keys,
            webhook,
            slot,
            share: _share,
            peers_memory,
            clock,
            wants_receipt,
        } = *turn;
        let limits = self.limits.for_skill(&permit.skill);
        let trace = request.trace.clone().unwrap_or_else(|| Trace::named(head.id.to_string()));
        let trace = Trace { parent: request.trace_parent, ..trace };
        let input = Input {
            task: head.id,
            context: &head.context,
            caller: &permit.caller_name(),
            message: &request.message,
            history: &history,
            state: saved,
            settings: &permit.skill.settings,
            metadata: request.metadata.as_ref(),
            accepted_modes: &request.accepted_modes,
        };
        let mut input = input.into();
        head.turns += 1;
        let mut replay = None;
        if permit.skill.keeps_log() {
            let start = Start {
                caller: caller.stored(),
                request: input,
                settings: permit.skill.settings.clone(),
                trace: trace.clone(),
                after: head.version,
                output_bytes: head.output_bytes,
                wants_receipt,
            };
            replay = Some(ReplayLog::begin(&self.sandbox, self.terms_of(&head, &permit.skill), &start));
            input = start.request;
        }
        let running = permit.running(private_keys, trace.depth);
        let (broker, signalled) = self.broker(&permit, &running, head.id, &trace, &slot.turn, replay.clone());
        readings.into_iter().for_each(|reading| broker.note_reading(reading));
        let ledger = broker.ledger.clone();
        let provenance = broker.provenance.clone();
        let schema = skill.admitted().declaration().output_schema.as_ref();
        let output = Output::new(&self.sandbox, schema, head.output_bytes, &task.artifacts);
        let call =
            Call { skill, request: input, limits, output, broker, log: Log::new(self.limits.call_log), peers_memory };

        let opening = Opening { task: head.id, after: head.version };
        let is_new = head.version == 0;
        // Of two sends that answer one question, or share a key or an alias, only the first to commit runs.
        let may_have_rival = !is_new || key.is_some() || head.origin.alias.is_some();
        let may_be_bare = is_new
            && request.dialect.has_bare_replies()
            && request.wait != Wait::No
            && webhook.is_none()
            && !wants_receipt;
        head.deadline = Timestamp::now().plus(limits.timeout.duration() + GRACE);
        let mut journal = Journal::new(head);
        journal.key = key;
        journal.webhook = webhook;
        let mut run = Supervisor {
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
            provenance,
            logged: replay.map(Logged::first_run),
            clock,
            opening,
            is_streamed: request.wait == Wait::Stream,
            tell: Some(tell),
            wants_receipt,
            drafting: Default::default(),
            withdrawn: request.withdrawn,
        };
        run.open(request.message);
        if request.wait == Wait::No || run.is_streamed && !may_be_bare {
            run.announce().await.inspect_err(|error| run.abandon(error))?;
        } else if may_have_rival {
            run.put_on_record().await.inspect_err(|error| run.abandon(error))?;
        }
        if self.see_through(&mut run, call, slot, signalled, held).await? {
            self.policy().await?.check_may_read(&caller, run.permit.skill.id)?;
        }
        Ok((opening, answer_with(run.task, &run.journal.head)))
    }

    /// For the head's current turn and run.
    pub(super) fn terms_of(&self, head: &TaskHead, skill: &Skill) -> RunTerms {
        let purpose = if skill.is_durable() { Purpose::Durable } else { Purpose::Confirming };
        RunTerms { turn: head.turns, run: head.run, timeout: self.limits.for_skill(skill).timeout.duration(), purpose }
    }

    /// With the signals of its guest.
    pub(super) fn broker(
        &self,
        permit: &Permit,
        running: &RunningCall,
        task: TaskId,
        trace: &Trace,
        turn: &ComputeTurn,
        replay: Option<Arc<ReplayLog>>,
    ) -> (Broker, mpsc::UnboundedReceiver<Signal>) {
        let (signals, signalled) = mpsc::unbounded_channel();
        let broker = Broker {
            client: self.client.clone(),
            sandbox: self.sandbox.clone(),
            io: tokio::runtime::Handle::current(),
            permit: permit.clone(),
            running: running.clone(),
            detached: TaskTracker::new(),
            fault: Default::default(),
            turn: turn.clone(),
            task,
            trace: trace.clone(),
            deadline: Instant::now() + self.limits.for_skill(&permit.skill).timeout.duration(),
            replay,
            signals,
            ledger: Default::default(),
            provenance: Default::default(),
        };
        (broker, signalled)
    }

    /// Runs the guest until it ends or is suspended, and commits that. Says whether it was canceled or revoked.
    pub(super) async fn see_through(
        &self,
        run: &mut Supervisor<'_>,
        call: Call,
        slot: Slot,
        signalled: mpsc::UnboundedReceiver<Signal>,
        held: &mut Reservation,
    ) -> Result<bool, Refusal> {
        let log = call.log.clone();
        let detached = call.broker.detached.clone();
        // Thousands of waiting calls may get their answers at once. They also take turns at their last commit.
        let _turn = slot.may_wait.then(|| slot.turn.clone());
        // Lets the other calls on this thread get as far. A guest runs more code than the processor's caches hold,
        // so under load it is cheaper to run several guests in a row than to take each call from start to end.
        tokio::task::yield_now().await;
        let ended = run.supervise(self.sandbox.run(call, slot), signalled).await;
        let known = run.logged.as_mut().map_or(0, |logged| {
            let printed = log.bytes().max(logged.printed);
            std::mem::replace(&mut logged.printed, printed)
        });
        if let Some(text) = log.text_behind(known) {
            let text = self.client.scrubber(&self.policy.last_seen()).text(&text).into_owned();
            (self.log)(&run.permit, run.task.id, &text);
            run.printed = Some(text);
        }
        let was_revoked = matches!(ended, Ok(Ended::Revoked));
        let failure = if let Ok(Ended::Failed(fault)) = &ended { Some(fault.reason) } else { None };
        let committed = match ended {
            Ok(ended) => run.close(ended, held).await,
            Err(error) => Err(error),
        };
        match committed {
            Err(store::Error::Conflict) => run.yield_to_store(held).await?,
            committed => committed.inspect_err(|error| run.abandon(error))?,
        }

        let state = run.journal.head.state;
        let took = run.clock.received.elapsed();
        self.metrics.turn_ended(&run.permit, state, took, &run.ledger.entries());
        self.end_span(run, failure);
        tracing::info!(target: super::CALL_LOG, state = state.name(), duration_ms = took.as_secs_f64() * 1000.0, "call ended");
        let was_stopped = was_revoked || state == State::Canceled;
        if was_stopped && !run.ledger.entries().is_empty() {
            self.cancel_remote_tasks(&run.journal.head, detached);
        }
        Ok(was_stopped)
    }
}
