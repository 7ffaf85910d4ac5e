//! The one function that decides an action, for the broker and for the review tools alike.

use std::net::SocketAddr;

use url::Url;

use super::capabilities::{Capability, Context, Rules};
use super::network::{AddressRule, Denial, Reach};
use super::{Caller, KvSpace, Limits, Permit, Policy, Rule};
use crate::a2a::{Reason, Refusal};
use crate::artifact::Tool;
use crate::trust::Digest;

/// All that a decision depends on, beside the call and the action.
#[derive(Clone, Copy)]
pub struct Decider<'a> {
    pub policy: &'a Policy,
    pub limits: &'a Limits,
    /// The admin listener, which no request may reach.
    pub admin: Option<SocketAddr>,
}

/// One version of a skill, running for one caller. It carries no rights: each action is decided under today's policy.
#[derive(Clone, Debug)]
pub struct RunningCall {
    caller: Caller,
    pub digest: Digest,
    /// What is private to this skill and the task's owner: keys, folders and onward calls.
    pub own: KvSpace,
    /// How often the request has been passed on.
    pub depth: u32,
}

/// Proof that an action was allowed. Only a capability's `decide` makes one.
#[derive(PartialEq)]
pub struct Allowed<Handle> {
    rule: Option<String>,
    handle: Handle,
    /// Its rule has `--confirm`.
    confirm: bool,
    /// The functions of its tool to which that does not apply.
    unconfirmed: &'static [&'static str],
}

/// Why an action is not taken.
#[derive(Clone, Debug)]
pub struct Denied(Box<DeniedFields>);

#[derive(Clone, Debug)]
pub struct DeniedFields {
    pub reason: &'static str,
    pub kind: DenialKind,
    /// For the skill, which may pass it on. It holds nothing of the host's.
    pub message: String,
    /// For the operator alone.
    pub cause: Option<String>,
    /// The rule that matched, if the action failed a later check.
    pub rule: Option<String>,
    /// The origin, mount or peer that was denied.
    pub target: Option<String>,
    pub remedy: Option<Remedy>,
}

/// Which error the skill gets. The audit trail has all three as denials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DenialKind {
    Denied,
    NotFound,
    OverLimit,
}

/// What follows `writ grant SKILL TOOL` in the line that would allow an action.
#[derive(Clone, Debug)]
pub struct Remedy {
    pub exact: String,
    /// The same with no path that the skill chose, for the audit trail.
    pub general: String,
}

impl<'a> Decider<'a> {
    pub fn decide<C: Capability>(self, call: &RunningCall, action: &C::Action) -> Result<Allowed<C::Handle>, Denied> {
        let (context, rules) = self.enter(call, C::TOOL)?;
        let allowed = C::decide(&context, Rules::new(rules), action)?;
        let confirm = rules.iter().any(|rule| rule.terms.confirm && Some(rule.text()) == allowed.rule());
        Ok(Allowed { confirm, unconfirmed: C::FACTS.unconfirmed, ..allowed })
    }

    /// For an action in flight, once the policy has changed. It goes on only if it would be allowed in the same way.
    pub fn check_again<C: Capability>(
        self,
        call: &RunningCall,
        action: &C::Action,
        allowed: &Allowed<C::Handle>,
    ) -> Result<(), Denied> {
        self.enter(call, C::TOOL)?;
        let is_the_same = |again: Allowed<_>| again.handle == allowed.handle && (allowed.confirm || !again.confirm);
        if self.decide::<C>(call, action).is_ok_and(is_the_same) {
            return Ok(());
        }
        Err(Denied::revoked())
    }

    /// The slots of a tool's rules, such as the names of its mounts, which a skill may list.
    pub fn list(self, call: &RunningCall, tool: Tool) -> Result<Vec<String>, Denied> {
        Ok(self.enter(call, tool)?.1.iter().map(|rule| rule.slot().to_owned()).collect())
    }

    /// The checks that every tool shares: the call would still be admitted, and its version has the tool.
    pub(super) fn enter<'b>(self, call: &'b RunningCall, tool: Tool) -> Result<(Context<'b>, &'a [Rule]), Denied>
    where
        'a: 'b,
    {
        if self.policy.trust.blocked.contains(&call.digest) {
            return Err(Denied::new("SKILL_BLOCKED", "the operator has blocked this version of the skill"));
        }
        let denied = |reason: Reason| {
            Denied::new(reason.name(), format!("the operator no longer allows this call to use {tool}"))
        };
        let (agent, _, skill) = self
            .policy
            .reach_version(&call.caller, call.own.skill, call.digest)
            .map_err(|refusal| denied(refusal.reason))?;
        let rules = skill.grant.rules(tool).ok_or_else(|| denied(Reason::ToolNotGranted).mended_by(String::new()))?;
        if skill.is_blocked() {
            return Err(denied(Reason::ToolNotGranted));
        }
        Ok((Context { decider: self, agent, skill, call }, rules))
    }

    /// No name is resolved here. `egress` holds the addresses behind one to the same rule when it connects.
    pub fn check_address(self, url: &Url, allow_private: bool) -> Result<(), Denial> {
        AddressRule::for_url(url, Reach::of(allow_private), self.admin).map(drop)
    }
}

impl RunningCall {
    pub(super) fn caller(&self) -> &Caller {
        &self.caller
    }
}

impl Permit {
    pub fn running(&self, own: KvSpace, depth: u32) -> RunningCall {
        RunningCall { caller: self.caller.after_admission(), digest: self.skill.digest, own, depth }
    }
}

impl Policy {
    /// Whether a running call would still be admitted. One that would not is stopped.
    pub fn permit_running(&self, call: &RunningCall) -> Result<(), Refusal> {
        self.permit_version(&call.caller, call.own.skill, call.digest).map(drop)
    }
}

impl<Handle> Allowed<Handle> {
    pub(super) fn new(rule: Option<&str>, handle: Handle) -> Self {
        Self { rule: rule.map(str::to_owned), handle, confirm: false, unconfirmed: &[] }
    }

    /// Whether it is allowed only once a person has said yes to it.
    pub fn needs_confirmation(&self, function: &str) -> bool {
        self.confirm && !self.unconfirmed.contains(&function)
    }

    /// As the audit trail names it.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl Denied {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        let kind = DenialKind::Denied;
        let message = message.into();
        Self(Box::new(DeniedFields { reason, kind, message, cause: None, rule: None, target: None, remedy: None }))
    }

    pub fn over_limit(message: impl Into<String>) -> Self {
        Self::new("OVER_LIMIT", message).told_as(DenialKind::OverLimit)
    }

    /// `reason` is the person's own, for the skill.
    pub fn by_a_person(reason: Option<&str>) -> Self {
        let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        Self::new("CONFIRMATION_DENIED", format!("a person was asked, and denied this action{reason}"))
    }

    pub fn unanswered() -> Self {
        Self::new("CONFIRMATION_EXPIRED", "a person was asked about this action, and did not answer in time")
    }

    /// For an action that needs a confirmation, in a turn that cannot be suspended for one.
    pub fn cannot_wait(cause: &str) -> Self {
        Self::new(
            "CONFIRMATION_UNAVAILABLE",
            format!("this action needs a confirmation, and cannot wait for one: {cause}"),
        )
    }

    pub fn revoked() -> Self {
        Self::new("RULE_REVOKED", "the rule was taken away during the call, which may have had its effect")
    }

    pub(super) fn address(denial: Denial) -> Self {
        Self::new("ADDRESS_NOT_ALLOWED", format!("the URL is not allowed: {denial}"))
    }

    pub fn at(mut self, target: &str) -> Self {
        self.0.target = Some(target.to_owned());
        self
    }

    pub(super) fn by(mut self, rule: &str) -> Self {
        self.0.rule = Some(rule.to_owned());
        self
    }

    pub(super) fn because(mut self, cause: String) -> Self {
        self.0.cause = Some(cause);
        self
    }

    pub(super) fn told_as(mut self, kind: DenialKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(super) fn mended_by(self, words: String) -> Self {
        self.mended_by_either(words.clone(), words)
    }

    pub(super) fn mended_by_either(mut self, exact: String, general: String) -> Self {
        self.0.remedy = Some(Remedy { exact, general });
        self
    }
}

impl std::ops::Deref for Denied {
    type Target = DeniedFields;

    fn deref(&self) -> &DeniedFields {
        &self.0
    }
}
