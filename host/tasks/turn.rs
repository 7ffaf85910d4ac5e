//! Runs one admitted turn of a task: sets up its guest, hands that to a supervisor, and answers with how it ended.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::admit::Turn;
use super::journal::Journal;
use super::read::answer_with;
use super::send::Opening;
use super::supervisor::{Ended, Supervisor};
use super::{Tasks, next_stage};
use crate::a2a::{Answer, Refusal, State, Timestamp, Trace, Wait};
use crate::policy::Reservation;
use crate::sandbox::{Broker, Call, Input, Ledger, Log, Output};
use crate::store::{self, SendKey};

/// How long after its time limit a task that is still marked as running counts as lost.
const GRACE: Duration = Duration::from_secs(60);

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
            peers_memory,
            clock,
            wants_receipt,
        } = *turn;
        let limits = self.limits.for_skill(&permit.skill);
        let (signals, signalled) = mpsc::unbounded_channel();
        let log = Log::new(self.limits.call_log);
        let ledger = Ledger::default();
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
            fault: Default::default(),
            turn: slot.turn.clone(),
            task: head.id,
            trace: trace.clone(),
            deadline: clock.started + limits.timeout.duration(),
            signals,
            ledger: ledger.clone(),
        };
        let schema = skill.admitted().declaration().output_schema.as_ref();
        let output = Output::new(&self.sandbox, schema, head.output_bytes, &task.artifacts);
        let call = Call { skill, request: input.into(), limits, output, broker, log: log.clone(), peers_memory };
        // Thousands of waiting calls may get their answers at once. They also take turns at their last commit.
        let _turn = slot.may_wait.then(|| slot.turn.clone());

        let opening = Opening { task: head.id, after: head.version };
        let is_new = head.version == 0;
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

        let state = run.journal.head.state;
        let took = clock.received.elapsed();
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
