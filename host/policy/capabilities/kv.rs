//! `kv`: stored keys, which are each caller's own unless the rule `shared` is granted. `private` says so too, for terms.

use std::collections::BTreeSet;

use super::{
    Capability, Context, Facts, Name, ParsedRule, Rules, Sought, TAKES_NO_SECRET, TAKES_NO_TARGETS, no_targets,
};
use crate::artifact::Tool;
use crate::policy::{
    Allowed, Decider, Denied, Effects, Flow, Grant, Granting, KvSpace, Policy, Rule, Skill, Source, Target, Term,
};

const SHARED: &str = "shared";
const PRIVATE: &str = "private";

pub struct Kv;

/// Whether every caller sees the same keys. `None` if the tool is not granted.
pub fn shares_keys(grant: &Grant) -> Option<bool> {
    grant.rules(Kv::TOOL).map(|rules| is_shared(Rules::new(rules)))
}

impl Capability for Kv {
    const TOOL: Tool = Tool::Kv;
    const FACTS: Facts = Facts {
        is_slow: false,
        waits: false,
        spends_tokens: false,
        calls_peers: false,
        has_targets: false,
        terms: &[Term::Confirm],
        unconfirmed: &["get", "keys"],
        implied_rule: Some(PRIVATE),
        has_many_rules: false,
        continues_rule: |_, _| false,
        example: None,
    };
    type Rule = ();
    type Action = ();
    type Handle = KvSpace;

    fn parse_rule(text: &str) -> Result<ParsedRule<Self>, &'static str> {
        let rule = || ParsedRule { text: text.to_owned(), slot: SHARED.to_owned(), meaning: () };
        [SHARED, PRIVATE].contains(&text).then(rule).ok_or("its rules are `shared` and `private`")
    }

    fn declared_rule(text: &str) -> Result<Option<&str>, &'static str> {
        Ok(Some(text))
    }

    fn resolve_rule(_: &Granting, text: &str) -> Result<String, String> {
        Ok(text.to_owned())
    }

    fn expand(_: &Policy, _: &Self::Rule) -> Option<Vec<String>> {
        None
    }

    fn check_targets(_: &Policy, _: &Self::Rule, _: &BTreeSet<String>) -> Result<(), String> {
        TAKES_NO_TARGETS
    }

    fn check_secret((): &()) -> Result<(), &'static str> {
        TAKES_NO_SECRET
    }

    fn parse_action(_: &Context, _: Rules<Self>, _: &str) -> Result<Option<()>, Denied> {
        Ok(Some(()))
    }

    fn decide(Context { call, .. }: &Context, rules: Rules<Self>, (): &()) -> Result<Allowed<KvSpace>, Denied> {
        let skill = call.own.skill;
        Ok(match is_shared(rules) {
            false => Allowed::new(Some(PRIVATE), call.own.clone()),
            true => Allowed::new(Some(SHARED), KvSpace { skill, owner: skill.into(), context: String::new() }),
        })
    }

    fn subject((): &()) -> Option<String> {
        None
    }

    fn explain(space: &KvSpace) -> Vec<String> {
        vec![format!("the keys are `{}`", if space.owner == space.skill.into() { SHARED } else { PRIVATE })]
    }

    fn destination(space: &KvSpace) -> String {
        if space.owner == space.skill.into() { "the keys that all callers share" } else { "the caller's own keys" }
            .to_owned()
    }

    /// A key is no target. What a steered task stores steers whoever reads it.
    fn targets(_: Rules<Self>, _: &Self::Action, _: &Self::Handle, _: &str) -> Vec<Vec<Target>> {
        no_targets()
    }

    fn source(_: Rules<Self>, _: &Self::Action, _: &Self::Handle, _: &str) -> Source {
        Source::NamesTargets
    }

    fn chosen_values(_: &Self::Action, _: &Self::Handle) -> Vec<String> {
        Vec::new()
    }

    fn covers(old: Rules<Self>, new: Rules<Self>) -> bool {
        let confirms = |rules: Rules<Self>| rules.first().is_some_and(|rule| rule.terms.confirm);
        (is_shared(old) || !is_shared(new)) && (confirms(new) || !confirms(old))
    }

    fn flows(_: &Policy, _: &Skill, rules: Rules<Self>) -> Vec<Flow> {
        let is_shared = is_shared(rules);
        let name = if is_shared { "keys that all callers share" } else { "each caller's own keys" };
        let effects =
            Effects { reads_private: is_shared, reads_untrusted: is_shared, sends: false, changes: is_shared };
        vec![Flow::new(Self::TOOL, name, rules.first(), effects)]
    }

    fn witnesses(_: &Context, _: Rules<Self>, _: Option<&()>, sought: &Sought) -> impl Iterator<Item = ()> {
        sought.is_anything().then_some(()).into_iter()
    }

    fn lacking_rules(declared: &[String], granted: Option<Rules<Self>>) -> Vec<String> {
        if granted.is_some() { Vec::new() } else { declared.to_vec() }
    }

    fn check_usable(_: Decider, _: &Rule, _: &Self::Rule) -> Result<(), Denied> {
        Ok(())
    }

    fn names(_: Rules<Self>) -> Vec<Name> {
        Vec::new()
    }
}

fn is_shared(rules: Rules<Kv>) -> bool {
    rules.first().is_some_and(|rule| rule.text() == SHARED)
}
