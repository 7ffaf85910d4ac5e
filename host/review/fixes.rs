//! The narrowest change to a grant that ends a finding. Each is tried on a copy, and offered only if the skill can still run.

use super::Usage;
use super::findings::MAX_NAMED;
use crate::artifact::Tool;
use crate::policy::{Agent, Decider, Flow, Need, Rule, Skill, quoted};

/// Trying a change takes time in the square of the rules, and each rule may have a finding.
const MAX_RULES: usize = 200;

pub(super) struct Fixer<'a> {
    pub decider: Decider<'a>,
    pub agent: &'a Agent,
    pub skill: &'a Skill,
    pub usage: Option<&'a Usage>,
}

/// One rule gives way to narrower ones, or to none.
#[derive(Clone)]
struct Edit<'a> {
    tool: Tool,
    old: &'a Rule,
    new: Vec<Rule>,
}

impl<'a> Fixer<'a> {
    /// The fewest edits that it finds, after which the flows no longer have the finding.
    pub fn end(&self, has_finding: impl Fn(&[Flow]) -> bool) -> Option<String> {
        let ends_it =
            |edits: &[Edit]| self.tried(edits).is_some_and(|after| !has_finding(&self.decider.policy.flows(&after)));
        let candidates = Vec::from_iter(self.rules().filter_map(|(tool, rule)| self.tightening(tool, rule)));
        if let Some(enough) = candidates.chunks(1).find(|edit| ends_it(edit)) {
            return Some(self.commands(enough));
        }
        let mut edits = Vec::new();
        for edit in candidates {
            edits.push(edit);
            if self.tried(&edits).is_none() {
                edits.pop();
            }
        }
        if !ends_it(&edits) {
            return None;
        }
        for place in (0..edits.len()).rev() {
            let without = [&edits[..place], &edits[place + 1..]].concat();
            if ends_it(&without) {
                edits = without;
            }
        }
        Some(self.commands(&edits))
    }

    /// Has a person confirm each flow that `culprit` finds, until it finds none. Nobody could confirm every call to a
    /// model, so that is not offered.
    pub fn confirm(&self, culprit: impl Fn(&[Flow]) -> Option<&Flow>) -> Option<String> {
        let mut edits = Vec::new();
        while edits.len() <= MAX_NAMED {
            let flows = self.decider.policy.flows(&self.tried(&edits)?);
            let Some(flow) = culprit(&flows) else { return Some(self.commands(&edits)) };
            let old = self.rule(flow.tool, flow.rule.as_deref()?).filter(|_| !flow.is_model)?;
            let mut confirmed = old.clone();
            confirmed.terms.confirm = true;
            edits.push(Edit { tool: flow.tool, old, new: vec![confirmed] });
        }
        None
    }

    /// For a rule with a wildcard.
    pub fn narrow(&self, tool: Tool, rule: &str) -> Option<String> {
        self.offer(self.tightening(tool, self.rule(tool, rule)?)?)
    }

    /// For a rule that went unused.
    pub fn take_away(&self, tool: Tool, rule: &str) -> Option<String> {
        self.offer(Edit { tool, old: self.rule(tool, rule)?, new: Vec::new() })
    }

    /// For a rule that may reach a private network. A model's network is not the grant's to change.
    pub fn keep_public(&self, flow: &Flow) -> Option<String> {
        let tool = flow.tool;
        let old = self.rule(tool, flow.rule.as_deref()?).filter(|rule| rule.terms.allow_private)?;
        let mut public = old.clone();
        public.terms.allow_private = false;
        if tool.capability().check_usable(self.decider, &public).is_err() {
            return self.can_do_without(tool, old).then(|| self.take_away(tool, old.text()))?;
        }
        self.offer(Edit { tool, old, new: vec![public] }).map(|command| command + " # if its address is a public one")
    }

    fn offer(&self, edit: Edit) -> Option<String> {
        let edits = [edit];
        self.tried(&edits).map(|_| self.commands(&edits))
    }

    /// To what the skill has reached or has asked for within the rule, or to nothing if it shows no need of it.
    fn tightening(&self, tool: Tool, old: &'a Rule) -> Option<Edit<'a>> {
        let is_inside = |rule: &Rule| old.encloses(rule) && !rule.encloses(old);
        let inside = |rules: Vec<Rule>| {
            Vec::from_iter(rules.iter().filter(|rule| is_inside(rule)).map(|rule| rule.with_terms_of(old)))
        };
        let mut asked = inside(self.declared(tool));
        asked.retain(|rule| self.rule(tool, rule.text()).is_none());
        let narrower =
            [inside(self.reached(tool, old)), asked].into_iter().find(|rules| (1..=MAX_NAMED).contains(&rules.len()));
        let new = narrower.or_else(|| self.can_do_without(tool, old).then(Vec::new))?;
        Some(Edit { tool, old, new })
    }

    /// The rule once for each origin that the trail shows it reaching, in place of its hosts.
    fn reached(&self, tool: Tool, rule: &Rule) -> Vec<Rule> {
        let flows = tool.capability().flows(self.decider.policy, self.skill, std::slice::from_ref(rule));
        let origins =
            self.usage.and_then(|usage| usage.origins(&self.agent.name, self.skill.name(), tool, rule.text()));
        let Some((flow, origins)) = flows.first().zip(origins) else { return Vec::new() };
        let at = |origin: &String| Rule::parse(tool, &rule.text().replacen(&flow.destination, origin, 1)).ok();
        origins.iter().map(at).collect::<Option<_>>().unwrap_or_default()
    }

    /// The trail decides, if the skill uses the tool. Otherwise it needs what its author asked for.
    fn can_do_without(&self, tool: Tool, rule: &Rule) -> bool {
        let agent = &self.agent.name;
        let name = self.skill.name();
        if let Some(usage) = self.usage.filter(|usage| !usage.is_unused(agent, name, tool, None)) {
            if usage.is_unused(agent, name, tool, Some(rule.text())) {
                return true;
            }
            if usage.was_used(agent, name, tool, rule.text()) {
                return false;
            }
        }
        let is_named =
            self.skill.declaration.rules.get(&tool).is_some_and(|texts| texts.iter().any(|text| text == rule.slot()));
        let is_met_otherwise = |asked: &Rule| self.rules().any(|(_, other)| other != rule && other.encloses(asked));
        let needs_it = |asked: &Rule| (rule.encloses(asked) || asked.encloses(rule)) && !is_met_otherwise(asked);
        !is_named && !self.declared(tool).iter().any(needs_it)
    }

    /// The skill after these edits, if it has lost no tool, lacks nothing more, and has gained nothing.
    fn tried(&self, edits: &[Edit]) -> Option<Skill> {
        let mut after = self.skill.clone();
        for Edit { tool, old, new } in edits {
            after.grant.add(*tool, new.iter().cloned());
            after.grant.retain_rules(*tool, |rule| rule != *old);
        }
        let lacked = &self.skill.needs;
        let is_known = |need: &Need| lacked.contains(need) || matches!(need, Need::Approval(_));
        let runs = self.decider.policy.needs(&after).iter().all(is_known);
        (runs && self.skill.grant.covers(&after.grant)).then_some(after)
    }

    fn commands(&self, edits: &[Edit]) -> String {
        let name = self.skill.name();
        let flag = self.decider.policy.agent_flag(self.agent);
        let mut commands = Vec::new();
        for Edit { tool, old, new } in edits {
            for rule in new {
                let loses_a_term = old.terms.given().any(|term| rule.terms.given().all(|kept| kept != term));
                let replace = if rule.text() == old.text() && loses_a_term { " --replace" } else { "" };
                commands.push(format!("writ grant {name} {tool} {}{}{replace}{flag}", quoted(rule.text()), rule.terms));
            }
            if new.iter().all(|rule| rule.slot() != old.slot()) {
                commands.push(format!("writ revoke {name} {tool} {}{flag}", quoted(old.text())));
            }
        }
        commands.join(" && ")
    }

    fn declared(&self, tool: Tool) -> Vec<Rule> {
        let texts = self.skill.declaration.rules.get(&tool).into_iter().flatten();
        texts.filter_map(|text| Rule::parse_declared(tool, text).ok()?).collect()
    }

    fn rule(&self, tool: Tool, text: &str) -> Option<&'a Rule> {
        self.rules().find(|(of, rule)| *of == tool && rule.text() == text).map(|(_, rule)| rule)
    }

    fn rules(&self) -> impl Iterator<Item = (Tool, &'a Rule)> + use<'a> {
        let grant = &self.skill.grant;
        let of_tool = |tool| grant.rules(tool).filter(|rules| rules.len() <= MAX_RULES).unwrap_or_default();
        grant.tools().flat_map(move |tool| of_tool(tool).iter().map(move |rule| (tool, rule)))
    }
}
