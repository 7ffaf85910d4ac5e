//! What the operator may grant or revoke, and what comes of it.

use std::path::{Path, PathBuf};

use super::url_pattern::can_carry_a_secret;
use super::{Agent, Attachment, Grant, Policy, Rule, Skill, Term, check_secret_name};
use crate::artifact::Tool;

pub struct GrantRequest {
    pub tool: Tool,
    pub rules: Vec<String>,
    pub terms: Terms,
}

/// What the operator adds to rules, for a tool that takes terms.
#[derive(Clone, Default)]
pub struct Terms {
    pub secret: Option<Attachment>,
    pub allow_private: bool,
    pub read_only: bool,
    /// A rule that is already granted loses the terms that are not named here. Otherwise it keeps them.
    pub replace: bool,
}

/// What a rule's words are checked against.
pub struct Granting<'a> {
    pub policy: &'a Policy,
    pub agent: &'a Agent,
    /// Canonical paths that no mount may hold, or lie in.
    pub protected: &'a [PathBuf],
    /// The canonical path of an existing folder. It is passed in because this module does no I/O.
    pub real_folder: fn(&Path) -> Result<PathBuf, String>,
}

impl Granting<'_> {
    /// Only a declared tool can be granted: nothing else would ever be linked. Returns the rules as they are kept.
    pub fn grant(
        &self,
        skill: &mut Skill,
        GrantRequest { tool, rules, terms }: &GrantRequest,
    ) -> Result<Vec<Rule>, String> {
        if !skill.declaration.tools.contains(tool) {
            let name = skill.name();
            return Err(format!("{name} does not declare {tool}; its author must list it in `required_tools` first"));
        }
        if let Some(term) = terms.given().find(|term| rules.is_empty() || !tool.facts().terms.contains(term)) {
            return Err(term.where_it_goes().to_owned());
        }
        let typed = rules.iter().map(|text| self.read_rule(*tool, text)).collect::<Result<Vec<_>, _>>()?;
        let mut granted: Vec<Rule> = Vec::new();
        for mut rule in typed.iter().flat_map(|rule| rule.expanded(self.policy)) {
            if let Some(rival) = granted.iter().find(|other| other.slot() == rule.slot() && other.text() != rule.text())
            {
                return Err(format!("`{rival}` and `{rule}` would replace each other; give one of them"));
            }
            let held = skill.grant.rules(*tool).unwrap_or_default().iter().find(|held| held.text() == rule.text());
            terms.apply(&mut rule, held);
            // The skill's author knows which header the service reads.
            let asked = Rule::wanting_secrets(*tool, &skill.declaration).find(|asked| asked.encloses(&rule));
            if let Some(secret) = rule.secret.as_mut().filter(|it| it.header.is_none() && terms.secret.is_some()) {
                secret.header = asked.and_then(|asked| asked.secret?.header);
            }
            rule.secret.iter().try_for_each(|secret| check_attachment(*tool, &rule, secret))?;
            granted.push(rule);
        }
        skill.grant.add(*tool, granted.clone());
        Ok(granted)
    }

    /// Takes away one rule, which may go by its slot as a mount does by its name, or else the whole tool. False if the
    /// grant has no such thing. Words that stand for several rules take away all that they enclose.
    pub fn revoke(&self, grant: &mut Grant, tool: Tool, text: Option<&str>) -> bool {
        let Some(text) = text else { return grant.remove_tool(tool) };
        let resolved = self.read_rule(tool, text).ok();
        let is_meant = |rule: &Rule| {
            [rule.text(), rule.slot()].contains(&text)
                || resolved.as_ref().is_some_and(|meant| meant.text() == rule.text())
        };
        if grant.retain_rules(tool, |rule| !is_meant(rule)) {
            return true;
        }
        let shorthand = resolved.filter(|meant| tool.capability().expand(self.policy, meant).is_some());
        shorthand.is_some_and(|meant| grant.retain_rules(tool, |rule| !meant.encloses(rule)))
    }

    fn read_rule(&self, tool: Tool, text: &str) -> Result<Rule, String> {
        Rule::parse(tool, &tool.capability().resolve_rule(self, text.trim())?)
    }
}

impl Terms {
    pub fn of(rule: &Rule) -> Self {
        Self {
            secret: rule.secret.clone(),
            allow_private: rule.allow_private,
            read_only: rule.read_only,
            replace: true,
        }
    }

    pub fn given(&self) -> impl Iterator<Item = Term> {
        let all = [
            (self.secret.is_some(), Term::Secret),
            (self.allow_private, Term::AllowPrivate),
            (self.read_only, Term::ReadOnly),
        ];
        all.into_iter().filter(|(is_given, _)| *is_given).map(|(_, term)| term)
    }

    /// Those of them that `tool` takes.
    pub fn for_tool(&self, tool: Tool) -> Self {
        let takes = |term| tool.facts().terms.contains(&term);
        Self {
            secret: self.secret.clone().filter(|_| takes(Term::Secret)),
            allow_private: self.allow_private && takes(Term::AllowPrivate),
            read_only: self.read_only && takes(Term::ReadOnly),
            replace: self.replace,
        }
    }

    fn apply(&self, rule: &mut Rule, held: Option<&Rule>) {
        let held = held.filter(|_| !self.replace);
        let held_secret = held.and_then(|held| held.secret.clone());
        rule.allow_private = self.allow_private || held.is_some_and(|held| held.allow_private);
        rule.read_only = self.read_only || held.is_some_and(|held| held.read_only);
        rule.secret = match self.secret.clone() {
            Some(Attachment { name, header }) => {
                Some(Attachment { name, header: header.or_else(|| held_secret?.header) })
            }
            None => held_secret,
        };
    }
}

pub(super) fn check_attachment(
    tool: Tool,
    rule: &Rule,
    Attachment { name, header }: &Attachment,
) -> Result<(), String> {
    check_secret_name(name)?;
    tool.capability()
        .check_secret(rule)
        .map_err(|cause| format!("`{}` cannot carry a secret: {cause}", rule.text()))?;
    match header.as_ref().filter(|header| !can_carry_a_secret(header)) {
        Some(header) => Err(format!("`{header}` cannot carry a secret; give the name of a header such as X-Api-Key")),
        None => Ok(()),
    }
}
