//! The one path from a guest to the world. Every tool call is counted, replayed if it was logged, decided under today's
//! policy, guarded, confirmed if its rule or the guard says so, recorded before its effect, stopped if it is revoked in
//! flight, scrubbed, and logged, here and nowhere else.

mod guard;
mod ledger;
mod mounts;
mod outcomes;
mod provenance;
mod reply;
mod stop;
mod ticket;
mod tool_call;

use std::sync::Arc;
use std::time::Instant;

pub use ledger::{Entry, Ledger, Stage};
pub use provenance::Provenance;
pub(super) use reply::{Reply, Verbatim};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(super) use stop::{Answer, Cause, Setback, Stop, Told, answer, settings};
pub(super) use ticket::{Ongoing, Ticket};
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio_util::task::TaskTracker;
pub(super) use tool_call::{Repeat, ToolCall};

use super::replay::{Grounds, Input, ReplayLog, Step};
use super::{ComputeTurn, Fault, Sandbox};
use crate::a2a::text::excerpt;
use crate::a2a::{Artifact, Draft, TaskId, Trace};
use crate::client::Client;
use crate::policy::capabilities::Capability;
use crate::policy::{Allowed, Attempt, Decider, Denied, Doubt, Permit, Policy, RunningCall, Verdict};

const MAX_SUBJECT_CHARS: usize = 500;

/// Serves the tool calls of one turn.
pub struct Broker {
    pub client: Arc<Client>,
    pub sandbox: Arc<Sandbox>,
    /// Requests run here, whichever threads the guest has moved to.
    pub io: tokio::runtime::Handle,
    /// As it was at admission, for names in records. No action is allowed on its strength.
    pub permit: Permit,
    pub running: RunningCall,
    pub task: TaskId,
    pub trace: Trace,
    /// Of a turn that keeps no log.
    pub deadline: Instant,
    pub replay: Option<Arc<ReplayLog>>,
    /// Bounded by the limits on tool calls and output.
    pub signals: mpsc::UnboundedSender<Signal>,
    pub ledger: Ledger,
    pub provenance: Provenance,
    /// Work that outlives a stopped guest for a moment, to record how it ended.
    pub detached: TaskTracker,
    /// What ends the turn, if it happened in a call that runs beside the guest and so cannot trap it.
    pub fault: SetOnce<Fault>,
    pub turn: ComputeTurn,
}

/// What a running guest tells its task.
pub enum Signal {
    Status(String),
    Artifact {
        artifact: Box<Artifact>,
        append: bool,
        last: bool,
    },
    /// Its number counts within the turn.
    Draft(Draft),
    /// The guest is about to have an effect. It waits for the answer, which comes once the task is on record.
    Effect(oneshot::Sender<()>),
    /// The same, for an effect that has no commit of its own to save the log with.
    SaveLog(oneshot::Sender<()>),
}

/// What a guest is given, and a log can keep.
pub(super) trait Loggable: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Loggable for T {}

impl Broker {
    /// Runs `work` if the policy allows `action`, and for as long as it does. The answer is in the contract's terms.
    pub(super) async fn call<'a, C: Capability, T: Reply<Given: Loggable>, Work: Future<Output = Result<T, Stop>>>(
        &'a self,
        ticket: Ticket<C>,
        action: C::Action,
        work: impl FnOnce(ToolCall<'a, C>) -> Work,
    ) -> Answer<T::Given> {
        stop::answer(self.begin(ticket, action, work).await.map(|(reply, _)| reply))
    }

    /// The same for a WASI view, which words its own errors, and may [`resume`](Self::resume) the action.
    pub(super) async fn begin<'a, C: Capability, T: Reply<Given: Loggable>, Work: Future<Output = Result<T, Stop>>>(
        &'a self,
        Ticket { function, place, mut step, was_steered, .. }: Ticket<C>,
        action: C::Action,
        work: impl FnOnce(ToolCall<'a, C>) -> Work,
    ) -> Told<(T::Given, Ongoing<C>)> {
        let place = place?;
        if let Some(told) = step.as_mut().and_then(|step| step.recall()) {
            self.note_replayed(place, &told);
            return told.map(|given| (given, self.reopen(function, action, step.as_deref(), place)));
        }
        let steered_by = self.provenance.steered_by().filter(|_| was_steered);
        let decided = async {
            let mut may_look_up = true;
            let (policy, allowed, verdict) = loop {
                let policy = self.policy_for(step.as_deref()).await?;
                let allowed = self.decide::<C>(&policy, &action, step.as_deref(), place)?;
                let verdict =
                    self.guard::<C>(&policy, &Attempt { function, action: &action, allowed: &allowed, steered_by })?;
                // A lookup takes time, in which the policy may change.
                if matches!(verdict, Verdict::Passes)
                    || !std::mem::take(&mut may_look_up)
                    || !Box::pin(self.look_up_known_targets(&policy)).await
                {
                    break (policy, allowed, verdict);
                }
            };
            let doubt = self.heed(verdict, &policy, place)?;
            let is_confirmed = doubt.is_some() || allowed.needs_confirmation(function);
            match step.as_deref_mut() {
                Some(step) => Box::pin(self.clear::<C>(step, function, place, &allowed, doubt, &policy)).await?,
                None if is_confirmed => return Err(Denied::cannot_wait("the task began before it needed one").into()),
                None => {}
            }
            let attempt = Attempt { function, action: &action, allowed: &allowed, steered_by };
            let source = self.note_source::<C>(&policy, &attempt, place)?;
            let call = ToolCall::new(self, policy, &allowed, place, step.as_ref().map(|step| step.number));
            Ok((ToolCall { is_confirmed, was_steered, source, ..call }, allowed))
        };
        let (call, allowed) = match decided.await {
            Ok(decided) => decided,
            Err(stop) => return Err(self.close_with(place, step, stop)),
        };
        let generation = call.policy.generation;
        let outcome = self.run(call, generation, &action, &allowed, work).await;
        let given = self.close(place, step, outcome)?;
        Ok((given, Ongoing { action, function, allowed: Some(allowed), generation, place }))
    }

    /// One more step of an action. Only a step that fails is counted and recorded as a call of its own.
    pub(super) async fn resume<'a, C: Capability, T: Reply<Given: Loggable>, Work: Future<Output = Result<T, Stop>>>(
        &'a self,
        ongoing: &Ongoing<C>,
        mut step: Option<Box<Step>>,
        work: impl FnOnce(ToolCall<'a, C>) -> Work,
    ) -> Told<T::Given> {
        let Ongoing { action, function, allowed, generation, place } = ongoing;
        if let Some(told) = step.as_mut().and_then(|step| step.recall()) {
            if told.is_err() {
                self.note_replayed(self.count_failed_step(ongoing)?, &told);
            }
            return told;
        }
        let outcome = async {
            let policy = self.policy_for(step.as_deref()).await?;
            check_was_not_begun(step.as_deref())?;
            let allowed = allowed.as_ref().ok_or_else(Denied::revoked)?;
            self.check_again::<C>(&policy, *generation, action, allowed)?;
            if let Some(step) = &mut step {
                step.start().await;
            }
            let attempt = Attempt { function, action, allowed, steered_by: self.provenance.steered_by() };
            let source = self.note_source::<C>(&policy, &attempt, *place)?;
            let call = ToolCall::new(self, policy, allowed, *place, step.as_ref().map(|step| step.number));
            self.run(ToolCall { source, ..call }, *generation, action, allowed, work).await
        };
        match outcome.await {
            Ok(given) => Ok(outcomes::log(step, Ok(given), 0, false)?),
            Err(stop) => Err(self.close_with(self.count_failed_step(ongoing)?, step, stop)),
        }
    }

    /// For a call that only lists what is granted. `describe` gets the slot of each rule.
    pub(super) async fn list<C: Capability, T: Loggable>(
        &self,
        function: &'static str,
        describe: impl FnOnce(&Policy, Vec<String>) -> T,
    ) -> Answer<T> {
        let Ticket { place, mut step, .. } = self.ticket::<C>(function, |_| {});
        let place = place?;
        if let Some(told) = step.as_mut().and_then(|step| step.recall()) {
            self.note_replayed(place, &told);
            return stop::answer(told);
        }
        let outcome = async {
            let policy = self.policy_for(step.as_deref()).await?;
            Ok(describe(&policy, self.decider(&policy).list(&self.running, C::TOOL)?))
        };
        let outcome = outcome.await;
        stop::answer(self.close(place, step, outcome))
    }

    /// For what a guest learns without an action. A turn that is replayed learns what it did before.
    pub(super) async fn observe<T: Loggable>(&self, input: Input, look: impl Future<Output = T>) -> T {
        let Some(log) = &self.replay else { return look.await };
        match log.recall(input) {
            Some(logged) => logged,
            None => log.note(input, look.await),
        }
    }

    /// Of a turn that keeps a log. The store takes nothing from a run that has been replaced.
    pub(super) fn run_number(&self) -> Option<u32> {
        self.replay.as_ref().map(|log| log.run())
    }

    pub(super) fn signal(&self, signal: Signal) {
        // With no one listening the task has ended, and the guest is about to be dropped.
        let _ = self.signals.send(signal);
    }

    /// The policy for an action that has no logged answer, once it may be done.
    async fn policy_for(&self, step: Option<&Step>) -> Result<Arc<Policy>, Stop> {
        if let Some(step) = step {
            step.until_live().await;
        }
        Ok(self.client.policy.current().await?)
    }

    /// What the rules say of an action that has no logged answer.
    fn decide<C: Capability>(
        &self,
        policy: &Policy,
        action: &C::Action,
        step: Option<&Step>,
        place: usize,
    ) -> Result<Allowed<C::Handle>, Stop> {
        let shown = |subject: String| excerpt(&self.client.scrubber(policy).text(&subject), MAX_SUBJECT_CHARS);
        let subject = C::subject(action).map(shown);
        self.ledger.entries()[place].subject = subject;
        check_was_not_begun(step).inspect_err(|_| {
            self.ledger.entries()[place].detail =
                Some("it was under way when its server was lost, and may have happened".to_owned());
        })?;
        let allowed = self.decider(policy).decide::<C>(&self.running, action)?;
        self.ledger.entries()[place].rule = allowed.rule().map(str::to_owned);
        Ok(allowed)
    }

    /// Returns once a logged action that the policy allows may start, which may be in another run.
    async fn clear<C: Capability>(
        &self,
        step: &mut Step,
        function: &'static str,
        place: usize,
        allowed: &Allowed<C::Handle>,
        doubt: Option<Doubt>,
        policy: &Policy,
    ) -> Result<(), Denied> {
        step.check_was_not_denied()?;
        let rule_asks = allowed.needs_confirmation(function);
        if rule_asks || doubt.is_some() {
            self.ledger.entries()[place].stage = Stage::Asking;
            let grounds = Grounds { rule: allowed.rule().unwrap_or_default().to_owned(), rule_asks, doubt };
            step.confirm(grounds, &C::destination(allowed.handle()), self.client.scrubber(policy)).await?;
        }
        step.start().await;
        self.ledger.entries()[place].stage = Stage::Live;
        Ok(())
    }

    /// An action that was replayed goes on under today's policy, or not at all.
    fn reopen<C: Capability>(
        &self,
        function: &'static str,
        action: C::Action,
        step: Option<&Step>,
        place: usize,
    ) -> Ongoing<C> {
        let policy = self.client.policy.last_seen();
        let was_confirmed =
            || step.is_some_and(|step| step.check_was_not_denied().is_ok_and(|was_allowed| was_allowed));
        let allowed = self.decider(&policy).decide::<C>(&self.running, &action).ok();
        let allowed = allowed.filter(|allowed| !allowed.needs_confirmation(function) || was_confirmed());
        Ongoing { action, function, allowed, generation: policy.generation, place }
    }

    /// `generation` is that of the policy which gave `allowed`.
    async fn run<'a, C: Capability, T: Reply, Work: Future<Output = Result<T, Stop>>>(
        &'a self,
        call: ToolCall<'a, C>,
        generation: i64,
        action: &C::Action,
        allowed: &Allowed<C::Handle>,
        work: impl FnOnce(ToolCall<'a, C>) -> Work,
    ) -> Result<T::Given, Stop> {
        let policy = call.policy.clone();
        let done = tokio::select! {
            biased;
            done = work(call) => done,
            stop = self.until_revoked::<C>(policy.generation, action, allowed) => return Err(stop),
        };
        // The notification may not have come yet, and a reply that is no longer allowed must not reach the guest.
        self.check_again::<C>(&*self.client.policy.current().await?, generation, action, allowed)?;
        // The request carried the secrets of the policy that allowed it.
        Ok(done?.given(|| self.client.scrubber(&policy)))
    }

    /// Whether today's policy still allows the action in the same way.
    fn check_again<C: Capability>(
        &self,
        today: &Policy,
        generation: i64,
        action: &C::Action,
        allowed: &Allowed<C::Handle>,
    ) -> Result<(), Denied> {
        if today.generation == generation {
            return Ok(());
        }
        self.decider(today).check_again::<C>(&self.running, action, allowed)
    }

    fn decider<'a>(&'a self, policy: &'a Policy) -> Decider<'a> {
        Decider { policy, limits: &self.client.limits, admin: self.client.egress.admin() }
    }

    async fn until_revoked<C: Capability>(
        &self,
        mut seen: i64,
        action: &C::Action,
        allowed: &Allowed<C::Handle>,
    ) -> Stop {
        loop {
            let policy = match self.client.policy.changed(seen).await {
                Ok(policy) => policy,
                Err(error) => return error.into(),
            };
            if let Err(denied) = self.decider(&policy).check_again::<C>(&self.running, action, allowed) {
                return denied.into();
            }
            seen = policy.generation;
        }
    }
}

fn check_was_not_begun(step: Option<&Step>) -> Result<(), Stop> {
    if step.is_some_and(|step| step.was_begun) { Err(Stop::in_doubt()) } else { Ok(()) }
}
