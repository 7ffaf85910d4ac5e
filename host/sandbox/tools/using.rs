//! One tool call from start to end: counted, allowed by today's grant, on record before its effect, and noted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{Entry, Signal, Toolbox};
use crate::a2a::Failure;
use crate::a2a::text::escape_line;
use crate::artifact::Tool;
use crate::audit::Record;
use crate::policy::rules::Denied;
use crate::policy::{Limits, Policy, Rule};
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::{Fault, Reservation};
use crate::store::{self, Draw, Effect, MAX_STALENESS, Stall};

/// Denials that one turn may put into the operator's log.
const MAX_LOGGED: usize = 8;

pub(super) type Answer<T> = wasmtime::Result<Result<T, ToolError>>;

/// A call to a tool that is still granted.
pub(super) struct Use<'a> {
    pub tools: &'a Toolbox,
    pub limits: &'a Limits,
    pub policy: Arc<Policy>,
    pub rules: Vec<Rule>,
    tool: Tool,
    /// In the ledger.
    place: usize,
}

/// How a tool call ends when it does not succeed.
pub(super) enum Stop {
    Denied(Denied),
    /// The same for the audit trail, but the skill is told the other error.
    DeniedAs(fn(String) -> ToolError, Denied),
    Error(ToolError),
    Trap(Fault),
}

impl Toolbox {
    pub(super) async fn open(&self, tool: Tool, function: &'static str) -> Result<Use<'_>, Stop> {
        let (limits, policy) = (&*self.client.limits, self.client.policy.current().await);
        let place = {
            let mut entries = self.ledger.entries();
            if entries.len() >= limits.tool_calls as usize {
                let detail = format!("the skill made more than {} tool calls", limits.tool_calls);
                return Err(Stop::Trap(Fault::new(Failure::ToolCallLimit, detail)));
            }
            entries.push(Entry::new(tool, function));
            entries.len() - 1
        };
        let mut used = Use { tools: self, limits, policy: policy?, rules: Vec::new(), tool, place };
        match used.rules_under(&used.policy) {
            Ok(rules) => used.rules = rules,
            Err(denied) => return used.close(Err(denied.into())),
        }
        Ok(used)
    }
}

impl Use<'_> {
    pub fn matched(&self, rule: &str) {
        self.note(|entry| entry.rule = Some(rule.to_owned()));
    }

    pub fn note<T>(&self, change: impl FnOnce(&mut Entry) -> T) -> T {
        change(&mut self.tools.ledger.entries()[self.place])
    }

    /// Says which call a record is about.
    pub fn of_call(&self, record: Record) -> Record {
        let Toolbox { permit, digest, task, trace, .. } = self.tools;
        record.of_call(permit, *digest, *task, trace)
    }

    /// Waits until the task is on record, and returns the record that the effect must be committed with.
    pub async fn record_for_effect(&self) -> Result<Record, Stop> {
        let (done, recorded) = oneshot::channel();
        self.tools.signal(Signal::Effect(done));
        recorded.await.map_err(|_| store::Error::Conflict)?;
        Ok(self.of_call(self.note(|entry| entry.record())))
    }

    /// For an effect outside the store: commits its record. Returns what was drawn, or `None` if too little is left.
    pub async fn begin_effect(&self, draw: Option<Draw>) -> Result<Option<u64>, Stop> {
        let effect = Effect { task: self.tools.task, draw, record: self.record_for_effect().await? };
        let asked = Instant::now();
        match self.tools.client.store.begin_effect(effect).await {
            Ok(_) if self.stall().may_have_happened(asked) => Err(stood_still()),
            Err(store::Error::OverQuota) => Ok(None),
            drawn => Ok(Some(drawn.inspect(|_| self.note(|entry| entry.is_recorded = true))?)),
        }
    }

    /// Runs `work` on the threads that do I/O, and drops it if `rule`, or the tool, is taken away meanwhile.
    pub async fn while_granted<T: Send + 'static>(
        &self,
        rule: Option<&Rule>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Stop> {
        let mut work = AbortOnDropHandle::new(self.tools.io.spawn(self.stall().guard(work)));
        loop {
            let done = tokio::time::timeout(MAX_STALENESS / 2, &mut work).await;
            let rules = self.rules_under(&*self.tools.client.policy.current().await?)?;
            if rule.is_some_and(|rule| !rules.contains(rule)) {
                return Err(Denied::new(
                    "RULE_REVOKED",
                    "the rule was taken away during the call, which may have had its effect",
                )
                .into());
            }
            if let Ok(done) = done {
                return done.map_err(|_| ToolError::Other("the host failed".to_owned()))?.ok_or_else(stood_still);
            }
        }
    }

    pub fn stall(&self) -> Stall {
        Stall::of(&self.tools.client.store, self.limits)
    }

    /// How long a request may take: as the skill asks in milliseconds, but so that it still has time to answer.
    pub fn timeout(&self, asked: Option<u64>) -> Duration {
        let left = self.tools.deadline.saturating_duration_since(Instant::now());
        asked.map_or(Duration::MAX, Duration::from_millis).min(left - Duration::from_secs(1).min(left / 10))
    }

    pub fn check_size(&self, bytes: usize) -> Result<(), Stop> {
        let limit = self.limits.tool_reply;
        if bytes > limit.bytes() {
            Err(over_limit(format!("one value, list or reply may have {limit} at most")))
        } else {
            Ok(())
        }
    }

    /// Bytes of the server's memory budget, for a reply on its way to the guest.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Stop> {
        let mut held = self.tools.sandbox.budget.reserve();
        if held.grow(bytes) { Ok(held) } else { Err(Stop::Trap(Fault::out_of_budget())) }
    }

    pub fn close<T>(&self, result: Result<T, Stop>) -> Result<T, Stop> {
        self.note(|entry| entry.took = Some(entry.began.elapsed()));
        match &result {
            Ok(_) | Err(Stop::Trap(_)) => {}
            Err(Stop::Denied(denied) | Stop::DeniedAs(_, denied)) => self.note_denial(denied),
            Err(Stop::Error(error)) => self.note(|entry| entry.reason = Some(name_of(error))),
        }
        result
    }

    fn rules_under(&self, policy: &Policy) -> Result<Vec<Rule>, Denied> {
        if policy.trust.blocked.contains(&self.tools.digest) {
            return Err(Denied::new("SKILL_BLOCKED", "the operator has blocked this version of the skill"));
        }
        let rules = policy.permit_tool(&self.tools.caller, self.tools.permit.skill.id, self.tool);
        rules.map(<[Rule]>::to_vec).map_err(|reason| {
            let denied =
                Denied::new(reason.name(), format!("the operator no longer allows this call to use {}", self.tool));
            if reason == crate::a2a::Reason::ToolNotGranted { denied.mended_by(String::new()) } else { denied }
        })
    }

    fn note_denial(&self, Denied { reason, message, target, remedy }: &Denied) {
        let (agent, skill) = (&self.tools.permit.agent, self.tools.permit.skill.name());
        let line = |words: &str| {
            format!("writ grant {skill} {} {words}", self.tool).trim_end().to_owned() + &self.policy.agent_flag(agent)
        };
        let fix = remedy.as_ref().map(|remedy| (line(&remedy.exact), line(&remedy.general)));
        let advice = fix.as_ref().map(|(exact, _)| format!("; to allow it: {exact}")).unwrap_or_default();
        let event = self.note(|entry| {
            (entry.reason, entry.is_denied, entry.target, entry.fix) = (Some(*reason), true, target.clone(), fix);
            entry.event()
        });
        if self.tools.ledger.entries().iter().filter(|entry| entry.is_denied).nth(MAX_LOGGED).is_none() {
            let said = escape_line(&format!("{reason}: {message}{advice}"));
            tracing::warn!("skill {}/{skill} task {} was denied {event}: {said}", agent.name, self.tools.task);
        }
    }
}

pub(super) fn stood_still() -> Stop {
    Stop::Trap(Fault::new(Failure::HostRestarted, "the host stood still before the skill had finished"))
}

pub(super) fn over_limit(message: String) -> Stop {
    Stop::DeniedAs(ToolError::OverLimit, Denied::new("OVER_LIMIT", message))
}

/// A tool's `extras` or `options`.
pub(super) fn settings<T: serde::de::DeserializeOwned + Default>(json: Option<&str>) -> Result<T, Stop> {
    let invalid = |error| ToolError::Invalid(format!("the options or extras cannot be read: {error}")).into();
    json.map_or_else(|| Ok(T::default()), |json| serde_json::from_str(json).map_err(invalid))
}

pub(super) fn answer<T>(result: Result<T, Stop>) -> Answer<T> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Denied(Denied { reason, message, .. })) => Ok(Err(ToolError::Denied(format!("{reason}: {message}")))),
        Err(Stop::DeniedAs(error, denied)) => Ok(Err(error(denied.message))),
        Err(Stop::Error(error)) => Ok(Err(error)),
        Err(Stop::Trap(fault)) => Err(fault.into()),
    }
}

fn name_of(error: &ToolError) -> &'static str {
    match error {
        ToolError::Denied(_) => "DENIED",
        ToolError::Invalid(_) => "INVALID",
        ToolError::NotFound(_) => "NOT_FOUND",
        ToolError::OverLimit(_) => "OVER_LIMIT",
        ToolError::Unavailable(_) => "UNAVAILABLE",
        ToolError::Other(_) => "OTHER",
    }
}

impl From<Denied> for Stop {
    fn from(denied: Denied) -> Self {
        Self::Denied(denied)
    }
}

impl From<ToolError> for Stop {
    fn from(error: ToolError) -> Self {
        Self::Error(error)
    }
}

impl From<Fault> for Stop {
    /// A skill can mend an invalid value and try again. It cannot mend a limit that it has passed.
    fn from(fault: Fault) -> Self {
        if fault.reason == Failure::InvalidOutput { ToolError::Invalid(fault.detail).into() } else { Self::Trap(fault) }
    }
}

impl From<store::Error> for Stop {
    fn from(error: store::Error) -> Self {
        Self::Error(match error {
            store::Error::Conflict => ToolError::Denied("the task has ended".to_owned()),
            error => ToolError::Unavailable(crate::a2a::Refusal::from(error).message),
        })
    }
}
