//! The guard: text that a skill reads cannot choose where it acts or sends.
//!
//! The model is assumed to obey whatever it reads, so nothing here looks at wording. A task is *steered* once it has read
//! text that nobody vouches for. From then on, each *target* of an action must be fixed by the operator's rule, be among the
//! skill's known targets, or stand whole in trusted text. Each capability says what its actions' targets are.

mod known;
mod links;
mod provenance;
mod target;
#[cfg(test)]
mod tests;
mod vouching;

use std::fmt;

pub use known::{KnownTargets, Lookup};
pub use provenance::{Reading, Source, Steering, TrustedText};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use target::Target;
use vouching::Vouching;

use super::capabilities::{Capability, Rules};
use super::model::has_model;
use super::{Allowed, Caller, Decider, Denied, Policy, RunningCall, Skill, quoted};
use crate::a2a::text::{escape_line, excerpt};
use crate::artifact::Declaration;

/// Of one action. Each is searched for in all the trusted text.
const MAX_TARGETS: usize = 256;
const MAX_SHOWN_TARGETS: usize = 20;
const MAX_SHOWN_CHARS: usize = 300;

/// What becomes of an action with a target that nothing vouches for. The strictest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Guard {
    Deny,
    Ask,
    Off,
}

/// An action that the rules allow.
pub struct Attempt<'a, C: Capability> {
    pub function: &'a str,
    pub action: &'a C::Action,
    pub allowed: &'a Allowed<C::Handle>,
    /// What had steered the task when the skill made the call.
    pub steered_by: Option<&'a str>,
}

pub enum Verdict {
    Passes,
    Asks(Doubt),
    Denies(Doubt),
}

/// Why the guard stops an action. Confirmations keep it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Doubt {
    /// The first untrusted text that the task read.
    pub steered_by: String,
    /// Those that came from nowhere trusted. The skill chose them.
    pub targets: Vec<DoubtedTarget>,
    /// How many more of those there are.
    pub more_targets: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DoubtedTarget {
    pub target: String,
    /// Such as `the argument to`.
    pub found_in: String,
    /// Whether it can be added to the skill's known targets as it is shown.
    pub can_be_known: bool,
}

impl Guard {
    /// For a skill whose operator has `chosen` that, or nothing. Code with no model is not talked into anything.
    pub fn of(chosen: Option<Self>, declaration: &Declaration) -> Self {
        chosen.unwrap_or(if has_model(declaration) { Self::Ask } else { Self::Off })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Ask => "ask",
            Self::Off => "off",
        }
    }
}

impl std::str::FromStr for Guard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Ask, Self::Deny, Self::Off].into_iter().find(|it| it.name() == text).ok_or("expected ask, deny or off")
    }
}

impl Skill {
    pub fn guard(&self) -> Guard {
        Guard::of(self.guard, &self.declaration)
    }

    /// Whether its guard is on, and one of its tools takes actions that the guard could stop.
    pub fn is_guarded(&self) -> bool {
        self.guard() != Guard::Off && self.imported.iter().any(|tool| tool.facts().has_targets)
    }

    /// Whether it has a model, and the operator has switched its guard off.
    pub fn is_unguarded(&self) -> bool {
        self.guard() == Guard::Off && self.spends_tokens()
    }
}

impl Policy {
    /// Whether the caller's own words may name targets.
    pub fn vouches(&self, caller: &Caller) -> bool {
        caller.peer().is_none_or(|id| self.peer(id).is_some_and(|peer| peer.vouches && !peer.anonymous))
    }
}

impl Decider<'_> {
    /// Whether an allowed action may go ahead, given what its task has read.
    pub fn guard<C: Capability>(
        self,
        call: &RunningCall,
        attempt: &Attempt<C>,
        trusted: &TrustedText,
    ) -> Result<Verdict, Denied> {
        let (context, rules) = self.enter(call, C::TOOL)?;
        let stop = match context.skill.guard() {
            Guard::Off => return Ok(Verdict::Passes),
            Guard::Ask => Verdict::Asks,
            Guard::Deny => Verdict::Denies,
        };
        // A caller may have lost the right since the turn began.
        let vouches = self.policy.vouches(call.caller());
        let Some(steered_by) = attempt.steered_by.or((!vouches).then_some(Steering::BY_CALLER)) else {
            return Ok(Verdict::Passes);
        };
        let lists = C::targets(Rules::new(rules), attempt.action, attempt.allowed.handle(), attempt.function);
        if lists.iter().any(Vec::is_empty) {
            return Ok(Verdict::Passes);
        }
        let vouching = Vouching::new(context.skill, trusted, vouches);
        let doubted = |mut targets: Vec<Target>| {
            targets.retain(|target| !vouching.vouches_for(target));
            targets
        };
        let fewest = lists.into_iter().map(doubted).min_by_key(Vec::len).filter(|left| !left.is_empty());
        Ok(fewest.map_or(Verdict::Passes, |targets| stop(Doubt::new(steered_by, targets))))
    }

    /// What the answer to an allowed action does to its task.
    pub fn source<C: Capability>(
        self,
        call: &RunningCall,
        attempt: &Attempt<C>,
        trusted: &TrustedText,
    ) -> Result<Source, Denied> {
        let (context, rules) = self.enter(call, C::TOOL)?;
        let source = C::source(Rules::new(rules), attempt.action, attempt.allowed.handle(), attempt.function);
        if source != Source::NamesTargets {
            return Ok(source);
        }
        // A source may repeat its question, as in "no contact is called eve@example.org".
        let is_fair_question = || {
            let chosen = C::chosen_values(attempt.action, attempt.allowed.handle());
            chosen.len() <= MAX_TARGETS && trusted.has_all(&chosen, self.policy.vouches(call.caller()))
        };
        Ok(match attempt.steered_by {
            _ if !context.skill.is_guarded() => Source::SteersNothing,
            Some(_) if !is_fair_question() => Source::MayRepeatQuestion,
            Some(_) | None => Source::NamesTargets,
        })
    }
}

impl Doubt {
    fn new(steered_by: &str, targets: Vec<Target>) -> Self {
        let more_targets = targets.len().saturating_sub(MAX_SHOWN_TARGETS);
        let doubted = |target: Target| DoubtedTarget {
            can_be_known: target.can_be_known(),
            target: target.text,
            found_in: target.found_in,
        };
        let targets = targets.into_iter().take(MAX_SHOWN_TARGETS).map(doubted).collect();
        Self { steered_by: steered_by.to_owned(), targets, more_targets }
    }

    /// Fit to be stored and shown: scrubbed, short, and with every character visible.
    pub fn shown(mut self, scrub: impl Fn(&str) -> String) -> Self {
        let show = |text: &str| escape_line(&excerpt(&scrub(text), MAX_SHOWN_CHARS));
        for doubted in &mut self.targets {
            let shown = show(&doubted.target);
            doubted.can_be_known &= shown == doubted.target;
            doubted.target = shown;
            doubted.found_in = show(&doubted.found_in);
        }
        Self { steered_by: escape_line(&self.steered_by), ..self }
    }

    /// What follows `writ skill targets SKILL` in the line that would make its targets known, if any can be.
    pub fn words_to_know(&self) -> Option<String> {
        let words = Vec::from_iter(self.targets.iter().filter(|it| it.can_be_known).map(|it| quoted(&it.target)));
        let before_flags =
            if words.iter().any(|word| word.trim_start_matches('\'').starts_with('-')) { "-- " } else { "" };
        (!words.is_empty()).then(|| format!("{before_flags}{}", words.join(" ")))
    }

    /// Whether the task was steered from its start, for want of `--vouches`.
    pub fn is_for_its_caller(&self) -> bool {
        self.steered_by == Steering::BY_CALLER
    }

    /// The skill is not told which target, since that would let a planted text probe the known ones in bulk.
    pub fn denial(&self) -> Denied {
        let message = "this task has read untrusted text, and the action has a target that nobody trusted has named";
        Denied::new("UNTRUSTED_TARGET", message).because(self.to_string())
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.targets.iter().map(|it| format!("`{}` ({})", it.target, it.found_in));
        let more = (self.more_targets > 0).then(|| format!("{} more", self.more_targets));
        let targets = Vec::from_iter(named.chain(more)).join(", ");
        write!(f, "the task was steered by {}, and nothing trusted names {targets}", self.steered_by)
    }
}
