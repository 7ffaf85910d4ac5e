//! `llm`: one model, which is the one that its rule names, or else the host's default.

use std::collections::BTreeSet;

use super::{
    Capability, Context, Facts, Name, ParsedRule, Rules, Sought, TAKES_NO_SECRET, TAKES_NO_TARGETS, no_targets,
};
use crate::artifact::Tool;
use crate::policy::{
    Allowed, Decider, Denied, Effects, Flow, Granting, Model, Policy, Rule, Skill, Source, Target, Term, is_name,
    quoted,
};

pub struct Llm;

/// The model, and the skill's token budgets as they were when the call began.
#[derive(Clone)]
pub struct ModelAccess {
    pub model: Model,
    pub turn_tokens: u64,
    pub day_tokens: u64,
}

impl Capability for Llm {
    const TOOL: Tool = Tool::Llm;
    const FACTS: Facts = Facts {
        is_slow: true,
        waits: true,
        spends_tokens: true,
        calls_peers: false,
        has_targets: false,
        terms: &[Term::Confirm],
        unconfirmed: &[],
        implied_rule: None,
        has_many_rules: false,
        continues_rule: |_, _| false,
        example: None,
    };
    type Rule = ();
    /// The model that a reviewer asks about. A skill cannot name one.
    type Action = Option<String>;
    type Handle = ModelAccess;

    fn parse_rule(text: &str) -> Result<ParsedRule<Self>, &'static str> {
        let rule = || ParsedRule { text: text.to_owned(), slot: String::new(), meaning: () };
        is_name(text).then(rule).ok_or("it takes the name of a model, as `writ model list` shows it")
    }

    fn declared_rule(text: &str) -> Result<Option<&str>, &'static str> {
        Ok(Some(text))
    }

    fn resolve_rule(granting: &Granting, text: &str) -> Result<String, String> {
        if is_name(text) && granting.policy.model(text).is_none() {
            return Err(format!("there is no model `{text}`; run `writ model add {text} --url URL`"));
        }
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

    fn parse_action(_: &Context, _: Rules<Self>, words: &str) -> Result<Option<Self::Action>, Denied> {
        Ok(Some((!["", "chat"].contains(&words)).then(|| words.to_owned())))
    }

    fn decide(context: &Context, rules: Rules<Self>, meant: &Self::Action) -> Result<Allowed<ModelAccess>, Denied> {
        let Context { decider, call, .. } = context;
        let missing = || Denied::new("MODEL_MISSING", "the operator has removed the skill's model");
        let model = granted_model(decider.policy, rules).ok_or_else(missing)?;
        if let Some(other) = meant.as_ref().filter(|name| **name != model.name) {
            return Err(Denied::new("NO_RULE", "that is not its model").mended_by(quoted(other)));
        }
        decider
            .check_address(&model.url, model.allow_private)
            .map_err(|denial| Denied::address(denial).by(&model.name))?;
        let version = decider.policy.version(call.own.skill, call.digest).ok_or_else(missing)?;
        let (turn_tokens, day_tokens) = decider.limits.tokens_of(version);
        Ok(Allowed::new(Some(&model.name), ModelAccess { model: model.clone(), turn_tokens, day_tokens }))
    }

    fn subject(_: &Self::Action) -> Option<String> {
        None
    }

    fn explain(access: &ModelAccess) -> Vec<String> {
        vec![format!("its model is `{}`", access.model.name)]
    }

    fn destination(ModelAccess { model, .. }: &ModelAccess) -> String {
        format!("the model {} ({}), at {}", model.name, model.id, model.url.origin().ascii_serialization())
    }

    /// The model has to be told all that the task has read, links included.
    fn targets(_: Rules<Self>, _: &Self::Action, _: &Self::Handle, _: &str) -> Vec<Vec<Target>> {
        no_targets()
    }

    /// Its answer comes of what the task had read already.
    fn source(_: Rules<Self>, _: &Self::Action, _: &Self::Handle, _: &str) -> Source {
        Source::SteersNothing
    }

    fn chosen_values(_: &Self::Action, _: &Self::Handle) -> Vec<String> {
        Vec::new()
    }

    /// With no rule, the tool gives the default model, which need not be the named one.
    fn covers(old: Rules<Self>, new: Rules<Self>) -> bool {
        match (old.first(), new.first()) {
            (Some(old), Some(new)) => old.text() == new.text() && new.terms.keeps_confirmation_of(&old.terms),
            (old, new) => old.is_none() && new.is_none(),
        }
    }

    fn flows(policy: &Policy, _: &Skill, rules: Rules<Self>) -> Vec<Flow> {
        let effects = Effects { reads_private: false, reads_untrusted: false, sends: true, changes: false };
        Vec::from_iter(granted_model(policy, rules).map(|model| Flow {
            secret: model.secret.clone(),
            allow_private: model.allow_private,
            is_model: true,
            ..Flow::new(Self::TOOL, &format!("model {}", model.name), rules.first(), effects)
        }))
    }

    fn witnesses(
        context: &Context,
        rules: Rules<Self>,
        _: Option<&()>,
        Sought { url, path }: &Sought,
    ) -> impl Iterator<Item = Self::Action> {
        let is_sought = |model: &&Model| {
            url.iter().all(|(_, url)| model.url.origin() == url.origin() && model.url.path().starts_with(url.path()))
        };
        granted_model(context.decider.policy, rules)
            .filter(is_sought)
            .filter(|_| path.is_none())
            .map(|_| None)
            .into_iter()
    }

    fn lacking_rules(declared: &[String], granted: Option<Rules<Self>>) -> Vec<String> {
        if granted.is_some() { Vec::new() } else { declared.to_vec() }
    }

    fn check_usable(_: Decider, _: &Rule, _: &Self::Rule) -> Result<(), Denied> {
        Ok(())
    }

    fn names(rules: Rules<Self>) -> Vec<Name> {
        vec![Name::Model(rules.first().map(|rule| rule.text().to_owned()))]
    }
}

impl ModelAccess {
    /// The tokens that a request may use, in a turn that has `spent` some. It needs more than its `input`.
    pub fn tokens_left(&self, spent: u64, input: u64) -> Result<u64, Denied> {
        let too_few = || Denied::over_limit(format!("this call has too few of its {} tokens left", self.turn_tokens));
        Some(self.turn_tokens.saturating_sub(spent)).filter(|left| *left > input).ok_or_else(too_few)
    }

    /// For when the store finds the day's meter too full.
    pub fn day_is_spent() -> Denied {
        Denied::over_limit("the skill has too few of today's tokens left")
    }
}

/// A new budget, or another default model, does not revoke a call to the same endpoint.
impl PartialEq for ModelAccess {
    fn eq(&self, other: &Self) -> bool {
        self.model == Model { default: self.model.default, ..other.model.clone() }
    }
}

fn granted_model<'a>(policy: &'a Policy, rules: Rules<Llm>) -> Option<&'a Model> {
    policy.model_or_default(rules.first().map(|rule| rule.text()))
}
