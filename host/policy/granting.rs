//! What the operator may grant or revoke, and what comes of it.

use std::path::{Path, PathBuf};

use super::url_pattern::can_carry_a_secret;
use super::{Agent, Attachment, Grant, Policy, Rule, Skill, Term, Terms, check_secret_name};
use crate::artifact::Tool;

pub struct GrantRequest {
    pub tool: Tool,
    /// With none, `--confirm` goes to each rule that the tool has.
    pub rules: Vec<String>,
    pub terms: Terms,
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
        GrantRequest { tool, rules, terms, replace }: &GrantRequest,
    ) -> Result<Vec<Rule>, String> {
        if !skill.declaration.tools.contains(tool) {
            let name = skill.name();
            return Err(format!("{name} does not declare {tool}; its author must list it in `required_tools` first"));
        }
        let held = skill.grant.rules(*tool).unwrap_or_default();
        let mut typed = rules.iter().map(|text| self.read_rule(*tool, text)).collect::<Result<Vec<_>, _>>()?;
        if let Some(asking) = held.iter().find(|rule| rule.terms.confirm && *replace && typed.is_empty()) {
            return Err(format!("--replace goes with the rule that it is for, such as `{}`", asking.text()));
        }
        if typed.is_empty() && terms.given().eq([Term::Confirm]) {
            let implied = tool.facts().implied_rule.filter(|_| held.is_empty());
            typed.extend(implied.map(|text| Rule::parse(*tool, text)).transpose()?.into_iter().chain(held.to_vec()));
        }
        if let Some(term) = terms.given().find(|term| typed.is_empty() || !tool.facts().terms.contains(term)) {
            return Err(term.where_it_goes().to_owned());
        }
        let mut granted: Vec<Rule> = Vec::new();
        for mut rule in typed.iter().flat_map(|rule| rule.expanded(self.policy)) {
            if let Some(rival) = granted.iter().find(|other| other.slot() == rule.slot() && other.text() != rule.text())
            {
                return Err(format!("`{rival}` and `{rule}` would replace each other; give one of them"));
            }
            // Another folder or model in the same slot is confirmed as the one before it was, but not trusted.
            let kept = held.iter().find(|held| held.slot() == rule.slot()).filter(|_| !replace);
            rule.terms = kept.map_or_else(|| terms.clone(), |kept| terms.added_to(&kept.terms));
            rule.terms.trusted &= terms.trusted || kept.is_some_and(|kept| kept.text() == rule.text());
            terms.targets.iter().try_for_each(|names| tool.capability().check_targets(self.policy, &rule, names))?;
            // The skill's author knows which header the service reads.
            let asked = Rule::wanting_secrets(*tool, &skill.declaration).find(|asked| asked.encloses(&rule));
            if let Some(secret) = rule.terms.secret.as_mut().filter(|it| it.header.is_none() && terms.secret.is_some())
            {
                secret.header = asked.and_then(|asked| asked.terms.secret?.header);
            }
            rule.terms.secret.iter().try_for_each(|secret| check_attachment(*tool, &rule, secret))?;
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
