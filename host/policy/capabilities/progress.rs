//! `progress`: status and partial output for the caller. It takes no rules.

use std::collections::BTreeSet;

use super::{
    Capability, Context, Facts, Name, ParsedRule, Rules, Sought, TAKES_NO_SECRET, TAKES_NO_TARGETS, no_targets,
};
use crate::artifact::Tool;
use crate::policy::{Allowed, Decider, Denied, Effects, Flow, Granting, Policy, Rule, Skill, Source, Target};

pub struct Progress;

impl Capability for Progress {
    const TOOL: Tool = Tool::Progress;
    const FACTS: Facts = Facts {
        is_slow: false,
        waits: false,
        spends_tokens: false,
        calls_peers: false,
        has_targets: false,
        terms: &[],
        unconfirmed: &[],
        implied_rule: None,
        has_many_rules: false,
        continues_rule: |_, _| false,
        example: None,
    };
    type Rule = ();
    type Action = ();
    type Handle = ();

    fn parse_rule(_: &str) -> Result<ParsedRule<Self>, &'static str> {
        Err("it takes no rules")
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

    fn decide(_: &Context, _: Rules<Self>, (): &()) -> Result<Allowed<()>, Denied> {
        Ok(Allowed::new(None, ()))
    }

    fn subject((): &()) -> Option<String> {
        None
    }

    fn explain((): &()) -> Vec<String> {
        Vec::new()
    }

    fn destination((): &()) -> String {
        "the caller".to_owned()
    }

    fn targets(_: Rules<Self>, _: &Self::Action, _: &Self::Handle, _: &str) -> Vec<Vec<Target>> {
        no_targets()
    }

    fn source(_: Rules<Self>, _: &Self::Action, _: &Self::Handle, _: &str) -> Source {
        Source::SteersNothing
    }

    fn chosen_values(_: &Self::Action, _: &Self::Handle) -> Vec<String> {
        Vec::new()
    }

    fn covers(_: Rules<Self>, _: Rules<Self>) -> bool {
        true
    }

    fn flows(_: &Policy, _: &Skill, _: Rules<Self>) -> Vec<Flow> {
        let effects = Effects { reads_private: false, reads_untrusted: false, sends: false, changes: false };
        vec![Flow { is_the_caller: true, ..Flow::new(Self::TOOL, "its caller", None, effects) }]
    }

    fn witnesses(_: &Context, _: Rules<Self>, _: Option<&()>, sought: &Sought) -> impl Iterator<Item = ()> {
        sought.is_anything().then_some(()).into_iter()
    }

    fn lacking_rules(_: &[String], _: Option<Rules<Self>>) -> Vec<String> {
        Vec::new()
    }

    fn check_usable(_: Decider, _: &Rule, _: &Self::Rule) -> Result<(), Denied> {
        Ok(())
    }

    fn names(_: Rules<Self>) -> Vec<Name> {
        Vec::new()
    }
}
