//! The one path from a guest to the world. Every tool call is counted, decided under today's policy, recorded before
//! its effect, stopped if it is revoked in flight, scrubbed, and logged, here and nowhere else.

mod ledger;
mod stop;
mod tool_call;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

pub use ledger::{Entry, Ledger};
pub(super) use stop::{Answer, Stop, answer, settings};
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio_util::task::TaskTracker;
pub(super) use tool_call::ToolCall;

use super::{ComputeTurn, Fault, Sandbox};
use crate::a2a::text::{escape_line, excerpt};
use crate::a2a::{Artifact, Draft, Failure, TaskId, Trace};
use crate::artifact::Tool;
use crate::client::Client;
use crate::policy::capabilities::Capability;
use crate::policy::mount::Place;
use crate::policy::{Allowed, Decider, Denied, Permit, Policy, RunningCall};
use crate::trust::Scrubber;

/// Denials that one turn may put into the operator's log.
const MAX_LOGGED: usize = 8;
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
    pub deadline: Instant,
    /// Bounded by the limits on tool calls and output.
    pub signals: mpsc::UnboundedSender<Signal>,
    pub ledger: Ledger,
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
}

/// What a tool gives the guest. Whatever came from outside the host may hold a secret that the host sent there.
pub(super) trait Reply {
    fn scrub(&mut self, scrubber: impl FnOnce() -> Scrubber);
}

/// A reply from the host's own storage, which must reach the guest byte for byte.
pub(super) struct Verbatim<T>(pub T);

/// An action that goes on over several calls of the guest's, as reading an open file does. It is counted and recorded
/// once, and each step needs the policy to allow it still.
pub(super) struct Ongoing<C: Capability> {
    action: C::Action,
    allowed: Allowed<C::Handle>,
    /// Of the policy that allowed it.
    generation: i64,
    /// In the ledger.
    place: usize,
}

impl<C: Capability> Ongoing<C> {
    pub fn handle(&self) -> &C::Handle {
        self.allowed.handle()
    }
}

impl Broker {
    /// Runs `work` if the policy allows `action`, and for as long as it does. The answer is in the contract's terms.
    pub(super) async fn call<'a, C: Capability, T: Reply, Work: Future<Output = Result<T, Stop>>>(
        &'a self,
        function: &'static str,
        action: C::Action,
        work: impl FnOnce(ToolCall<'a, C>) -> Work,
    ) -> Answer<T> {
        stop::answer(self.begin(function, action, work).await.map(|(reply, _)| reply))
    }

    /// The same for a WASI view, which words its own errors, and may [`resume`](Self::resume) the action.
    pub(super) async fn begin<'a, C: Capability, T: Reply, Work: Future<Output = Result<T, Stop>>>(
        &'a self,
        function: &'static str,
        action: C::Action,
        work: impl FnOnce(ToolCall<'a, C>) -> Work,
    ) -> Result<(T, Ongoing<C>), Stop> {
        let place = self.count(C::TOOL, function).map_err(Stop::Trap)?;
        let outcome = async {
            let policy = self.client.policy.current().await?;
            let shown = |subject: String| excerpt(&self.client.scrubber(&policy).text(&subject), MAX_SUBJECT_CHARS);
            let subject = C::subject(&action).map(shown);
            self.ledger.entries()[place].subject = subject;
            let allowed = self.decider(&policy).decide::<C>(&self.running, &action)?;
            self.ledger.entries()[place].rule = allowed.rule().map(str::to_owned);
            let ongoing = Ongoing { action, allowed, generation: policy.generation, place };
            Ok((self.run(&ongoing, policy, work).await?, ongoing))
        };
        self.close(place, outcome.await)
    }

    /// One more step of an action. Only a step that fails is counted and logged as a call of its own.
    pub(super) async fn resume<'a, C: Capability, T: Reply, Work: Future<Output = Result<T, Stop>>>(
        &'a self,
        ongoing: &Ongoing<C>,
        work: impl FnOnce(ToolCall<'a, C>) -> Work,
    ) -> Result<T, Stop> {
        let outcome = async { self.run(ongoing, self.confirm(ongoing).await?, work).await }.await;
        if outcome.is_ok() {
            return outcome;
        }
        let Entry { function, subject, .. } = self.ledger.entries()[ongoing.place].clone();
        let place = self.count(C::TOOL, function).map_err(Stop::Trap)?;
        self.ledger.entries()[place].subject = subject;
        self.ledger.entries()[place].rule = ongoing.allowed.rule().map(str::to_owned);
        self.close(place, outcome)
    }

    /// The slots of a tool's rules, such as the names of its mounts. Asking is no call, since it reaches nothing.
    pub(super) async fn slots(&self, tool: Tool) -> Result<Vec<String>, Stop> {
        let policy = self.client.policy.current().await?;
        Ok(self.decider(&policy).list(&self.running, tool).unwrap_or_default())
    }

    /// The name of each of a tool's mounts, with the folder that it is for this caller. Asking is no call either.
    pub(super) async fn mounted_folders<C: Capability<Action = String, Handle = Place>>(
        &self,
    ) -> Result<Vec<(String, PathBuf)>, Stop> {
        let policy = self.client.policy.current().await?;
        let decider = self.decider(&policy);
        let folder =
            |name| decider.decide::<C>(&self.running, &name).ok().map(|root| (name, root.handle().real_path()));
        Ok(decider.list(&self.running, C::TOOL).unwrap_or_default().into_iter().filter_map(folder).collect())
    }

    /// For a call that only lists what is granted. `describe` gets the slot of each rule.
    pub(super) async fn list<T>(
        &self,
        tool: Tool,
        function: &'static str,
        describe: impl FnOnce(&Policy, Vec<String>) -> T,
    ) -> Answer<T> {
        let place = self.count(tool, function)?;
        let outcome = async {
            let policy = self.client.policy.current().await?;
            Ok(describe(&policy, self.decider(&policy).list(&self.running, tool)?))
        };
        stop::answer(self.close(place, outcome.await))
    }

    pub(super) fn signal(&self, signal: Signal) {
        // With no one listening the task has ended, and the guest is about to be dropped.
        let _ = self.signals.send(signal);
    }

    async fn run<'a, C: Capability, T: Reply, Work: Future<Output = Result<T, Stop>>>(
        &'a self,
        ongoing: &Ongoing<C>,
        policy: Arc<Policy>,
        work: impl FnOnce(ToolCall<'a, C>) -> Work,
    ) -> Result<T, Stop> {
        let call = ToolCall::new(self, policy.clone(), &ongoing.allowed, ongoing.place);
        let done = tokio::select! {
            biased;
            done = work(call) => done,
            stop = self.until_revoked::<C>(policy.generation, &ongoing.action, &ongoing.allowed) => return Err(stop),
        };
        // The notification may not have come yet, and a reply that is no longer allowed must not reach the guest.
        self.confirm(ongoing).await?;
        let mut reply = done?;
        // The request carried the secrets of the policy that allowed it.
        reply.scrub(|| self.client.scrubber(&policy));
        Ok(reply)
    }

    /// Today's policy, if that still allows the action in the same way.
    async fn confirm<C: Capability>(&self, ongoing: &Ongoing<C>) -> Result<Arc<Policy>, Stop> {
        let now = self.client.policy.current().await?;
        if now.generation != ongoing.generation {
            self.decider(&now).confirm::<C>(&self.running, &ongoing.action, &ongoing.allowed)?;
        }
        Ok(now)
    }

    fn decider<'a>(&'a self, policy: &'a Policy) -> Decider<'a> {
        Decider { policy, limits: &self.client.limits, admin: self.client.egress.admin() }
    }

    /// Returns the call's place in the ledger.
    fn count(&self, tool: Tool, function: &'static str) -> Result<usize, Fault> {
        let mut entries = self.ledger.entries();
        let most = self.client.limits.tool_calls;
        if entries.len() >= most as usize {
            return Err(Fault::new(Failure::ToolCallLimit, format!("the skill made more than {most} tool calls")));
        }
        entries.push(Entry::new(tool, function));
        Ok(entries.len() - 1)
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
            if let Err(denied) = self.decider(&policy).confirm::<C>(&self.running, action, allowed) {
                return denied.into();
            }
            seen = policy.generation;
        }
    }

    fn close<T>(&self, place: usize, outcome: Result<T, Stop>) -> Result<T, Stop> {
        let mut entries = self.ledger.entries();
        let may_log = matches!(outcome, Err(Stop::Denied(_)))
            && entries.iter().filter(|entry| entry.is_denied).nth(MAX_LOGGED - 1).is_none();
        let entry = &mut entries[place];
        entry.took = Some(entry.began.elapsed());
        match &outcome {
            Ok(_) | Err(Stop::Trap(_)) => {}
            Err(Stop::Denied(denied)) => self.note_denial(entry, denied, may_log),
            Err(Stop::Error(error)) => entry.reason = Some(stop::name_of(error)),
            Err(Stop::File(kind)) => entry.reason = Some(stop::name_of(&stop::file_error(*kind))),
            Err(Stop::Network(_)) => entry.reason = Some(stop::UNAVAILABLE),
        }
        outcome
    }

    fn note_denial(&self, entry: &mut Entry, denied: &Denied, may_log: bool) {
        let agent = &self.permit.agent;
        let skill = self.permit.skill.name();
        let policy = self.client.policy.last_seen();
        let flag = policy.agent_flag(agent);
        let line = |words: &str| format!("writ grant {skill} {} {words}", entry.tool).trim_end().to_owned() + &flag;
        entry.fix = denied.remedy.as_ref().map(|remedy| (line(&remedy.exact), line(&remedy.general)));
        entry.reason = Some(denied.reason);
        entry.is_denied = true;
        entry.target = denied.target.clone();
        entry.rule = entry.rule.take().or_else(|| denied.rule.clone());
        entry.detail = entry.detail.take().or_else(|| denied.cause.clone());
        let is_replaced = policy.skill(self.permit.skill.id).is_some_and(|now| now.digest != self.running.digest);
        if is_replaced && entry.fix.take().is_some() {
            entry.detail = Some("the task is on an older version, which gains nothing by a new grant".to_owned());
        }
        if may_log {
            let advice = entry.fix.as_ref().map(|(exact, _)| format!("; to allow it: {exact}")).unwrap_or_default();
            let cause = denied.cause.as_ref().unwrap_or(&denied.message);
            let said = escape_line(&format!("{}: {cause}{advice}", denied.reason));
            tracing::warn!("skill {}/{skill} task {} was denied {}: {said}", agent.name, self.task, entry.event());
        }
    }
}

impl Reply for () {
    fn scrub(&mut self, _: impl FnOnce() -> Scrubber) {}
}

impl<T> Reply for Verbatim<T> {
    fn scrub(&mut self, _: impl FnOnce() -> Scrubber) {}
}

/// Unwraps a [`Verbatim`] reply.
pub(super) fn verbatim<T>(answer: Answer<Verbatim<T>>) -> Answer<T> {
    Ok(answer?.map(|Verbatim(value)| value))
}
