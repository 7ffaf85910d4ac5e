//! A capability without its types, for code that learns the tool at run time.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use super::{Capability, Facts, Name, ParsedRule, Rules, Sought};
use crate::policy::{Attempt, Decider, Denied, Flow, Granting, Policy, Rule, RunningCall, Skill, TrustedText, Verdict};

/// Each method stands for the one of that name in [`Capability`].
pub trait AnyCapability: Sync {
    fn facts(&self) -> &'static Facts;
    fn parse_rule(&self, text: &str) -> Result<Rule, &'static str>;
    fn declared_rule<'a>(&self, text: &'a str) -> Result<Option<&'a str>, &'static str>;
    fn resolve_rule(&self, granting: &Granting, text: &str) -> Result<String, String>;
    fn expand(&self, policy: &Policy, rule: &Rule) -> Option<Vec<Rule>>;
    fn check_secret(&self, rule: &Rule) -> Result<(), &'static str>;
    fn check_targets(&self, policy: &Policy, rule: &Rule, names: &BTreeSet<String>) -> Result<(), String>;
    fn covers(&self, old: &[Rule], new: &[Rule]) -> bool;
    fn flows(&self, policy: &Policy, skill: &Skill, rules: &[Rule]) -> Vec<Flow>;
    fn lacking_rules(&self, declared: &[String], granted: Option<&[Rule]>) -> Vec<String>;
    fn check_usable(&self, decider: Decider, rule: &Rule) -> Result<(), Denied>;
    fn names(&self, rules: &[Rule]) -> Vec<Name>;

    /// Decides the action that `words` describe, as the broker would.
    fn judge(&self, decider: Decider, call: &RunningCall, words: &str, read: &Supposed) -> Result<Judged, Denied>;

    /// Whether the broker would allow, along `flow`, some action on what is sought.
    fn reaches(&self, decider: Decider, call: &RunningCall, flow: &Flow, sought: &Sought) -> bool;
}

/// An allowed action, in words.
pub struct Judged {
    pub rule: Option<String>,
    pub steps: Vec<String>,
    /// It waits for a person first.
    pub confirm: bool,
    pub guard: Verdict,
}

/// What a reviewer supposes a task to have read.
pub struct Supposed<'a> {
    pub steered_by: Option<&'a str>,
    pub trusted: TrustedText,
}

pub(super) struct Erased<C>(pub PhantomData<fn() -> C>);

impl<C: Capability> AnyCapability for Erased<C> {
    fn facts(&self) -> &'static Facts {
        &C::FACTS
    }

    fn parse_rule(&self, text: &str) -> Result<Rule, &'static str> {
        C::parse_rule(text).map(|ParsedRule { text, slot, meaning }| Rule::new::<C>(text, slot, meaning))
    }

    fn declared_rule<'a>(&self, text: &'a str) -> Result<Option<&'a str>, &'static str> {
        C::declared_rule(text)
    }

    fn resolve_rule(&self, granting: &Granting, text: &str) -> Result<String, String> {
        C::resolve_rule(granting, text)
    }

    fn expand(&self, policy: &Policy, rule: &Rule) -> Option<Vec<Rule>> {
        let texts = C::expand(policy, rule.meaning::<C>()?)?;
        Some(texts.iter().filter_map(|text| Some(self.parse_rule(text).ok()?.with_terms_of(rule))).collect())
    }

    fn check_secret(&self, rule: &Rule) -> Result<(), &'static str> {
        C::check_secret(rule.meaning::<C>().ok_or("it is a rule of another tool")?)
    }

    fn check_targets(&self, policy: &Policy, rule: &Rule, names: &BTreeSet<String>) -> Result<(), String> {
        C::check_targets(policy, rule.meaning::<C>().ok_or("it is a rule of another tool")?, names)
    }

    fn covers(&self, old: &[Rule], new: &[Rule]) -> bool {
        C::covers(Rules::new(old), Rules::new(new))
    }

    fn flows(&self, policy: &Policy, skill: &Skill, rules: &[Rule]) -> Vec<Flow> {
        C::flows(policy, skill, Rules::new(rules))
    }

    fn lacking_rules(&self, declared: &[String], granted: Option<&[Rule]>) -> Vec<String> {
        C::lacking_rules(declared, granted.map(Rules::new))
    }

    fn check_usable(&self, decider: Decider, rule: &Rule) -> Result<(), Denied> {
        rule.meaning::<C>().map_or(Ok(()), |meaning| C::check_usable(decider, rule, meaning))
    }

    fn names(&self, rules: &[Rule]) -> Vec<Name> {
        C::names(Rules::new(rules))
    }

    fn judge(&self, decider: Decider, call: &RunningCall, words: &str, read: &Supposed) -> Result<Judged, Denied> {
        let (context, rules) = decider.enter(call, C::TOOL)?;
        let Some(action) = C::parse_action(&context, Rules::new(rules), words)? else {
            let listed = Vec::from_iter(rules.iter().map(Rule::to_string)).join("; ");
            let steps = vec![format!("its rules are: {listed}")];
            return Ok(Judged { rule: None, steps, confirm: false, guard: Verdict::Passes });
        };
        let allowed = decider.decide::<C>(call, &action)?;
        // One word alone is a mount or a peer, unless the tool's actions have no subject.
        let function = words.split_once(' ').map(|(first, _)| first);
        let function = function.or(C::subject(&action).is_none().then_some(words)).unwrap_or_default();
        let attempt = Attempt::<C> { function, action: &action, allowed: &allowed, steered_by: read.steered_by };
        Ok(Judged {
            rule: allowed.rule().map(str::to_owned),
            steps: C::explain(allowed.handle()),
            confirm: allowed.needs_confirmation(function),
            guard: decider.guard(call, &attempt, &read.trusted)?,
        })
    }

    fn reaches(&self, decider: Decider, call: &RunningCall, flow: &Flow, sought: &Sought) -> bool {
        let Ok((context, rules)) = decider.enter(call, C::TOOL) else { return false };
        let rule = rules.iter().find(|rule| Some(rule.text()) == flow.rule.as_deref());
        C::witnesses(&context, Rules::new(rules), rule.and_then(Rule::meaning::<C>), sought).any(|action| {
            let allowed = decider.decide::<C>(call, &action);
            allowed.is_ok_and(|allowed| flow.rule.is_none() || allowed.rule() == flow.rule.as_deref())
        })
    }
}
