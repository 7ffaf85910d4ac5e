//! What the operator allows one skill: tools, and their rules.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::capabilities::Name;
use super::rule::StoredRule;
use super::{Policy, Rule};
use crate::artifact::{Declaration, Tool};

pub(super) type GrantLines = BTreeMap<Tool, BTreeSet<String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<Tool, Vec<StoredRule>>")]
pub struct Grant(pub(super) BTreeMap<Tool, Vec<Rule>>);

impl Grant {
    /// The rules of a granted tool.
    pub fn rules(&self, tool: Tool) -> Option<&[Rule]> {
        self.0.get(&tool).map(Vec::as_slice)
    }

    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        self.0.keys().copied()
    }

    /// The rules of each tool that has some, as they are typed.
    pub fn rule_texts(&self) -> BTreeMap<Tool, Vec<String>> {
        let with_rules = self.0.iter().filter(|(_, rules)| !rules.is_empty());
        with_rules.map(|(tool, rules)| (*tool, rules.iter().map(Rule::to_string).collect())).collect()
    }

    /// The tools of `declaration` that this does not cover.
    pub fn lacks(&self, declaration: &Declaration) -> impl Iterator<Item = Tool> {
        declaration.tools.iter().copied().filter(|tool| !self.0.contains_key(tool))
    }

    /// Whether this allows all that `inner` does, as far as that can be proved.
    pub fn covers(&self, inner: &Self) -> bool {
        inner
            .0
            .iter()
            .all(|(&tool, wanted)| self.rules(tool).is_some_and(|held| tool.capability().covers(held, wanted)))
    }

    /// What `inner` has that this does not cover, each in words.
    pub(super) fn gaps(&self, inner: &Self) -> Vec<String> {
        let mut gaps = Vec::new();
        for (&tool, wanted) in &inner.0 {
            let held = self.rules(tool);
            let covers = |rules: &[Rule]| held.is_some_and(|held| tool.capability().covers(held, rules));
            if covers(wanted) {
                continue;
            }
            let rules = Vec::from_iter(wanted.iter().filter(|rule| !covers(std::slice::from_ref(rule))));
            gaps.extend(rules.iter().map(|rule| format!("the {tool} rule `{rule}`")));
            gaps.extend(rules.is_empty().then(|| format!("the tool {tool} as it is granted")));
        }
        gaps
    }

    /// Each tool with its rules, as a policy file has them.
    pub(super) fn lines(&self) -> GrantLines {
        self.0.iter().map(|(tool, rules)| (*tool, rules.iter().map(Rule::to_string).collect())).collect()
    }

    pub(super) fn from_lines(lines: &GrantLines) -> Result<Self, String> {
        let mut grant = Self::default();
        for (&tool, lines) in lines {
            grant
                .add(tool, lines.iter().map(|line| Rule::parse_with_flags(tool, line)).collect::<Result<Vec<_>, _>>()?);
            if grant.rules(tool).is_none_or(|rules| rules.len() < lines.len()) {
                return Err(format!("two of its rules for {tool} would replace each other; keep one"));
            }
        }
        Ok(grant)
    }

    /// The models, peers and MCP tools that it refers to.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.0.iter().flat_map(|(tool, rules)| tool.capability().names(rules))
    }

    pub fn uses_mcp_server(&self, name: &str) -> bool {
        self.names().any(|named| matches!(named, Name::McpTool { server, .. } if server == name))
    }

    /// Its rules with `--confirm` about whose actions `new` would ask no one.
    pub fn confirmations_lost_in<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = (Tool, &'a Rule)> {
        let all = self.0.iter().flat_map(|(tool, rules)| rules.iter().map(|rule| (*tool, rule)));
        all.filter(|(_, rule)| rule.terms.confirm).filter(|(tool, rule)| {
            let rules = new.rules(*tool).unwrap_or_default();
            let is_kept = rules.iter().any(|other| other.slot() == rule.slot() && other.terms.confirm);
            let mut with_it = new.clone();
            with_it.add(*tool, [(*rule).clone()]);
            !is_kept && !rules.is_empty() && !with_it.covers(new)
        })
    }

    pub fn has_rule_to_confirm(&self) -> bool {
        self.0.values().flatten().any(|rule| rule.terms.confirm)
    }

    /// The secrets that its rules attach.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.values().flatten().filter_map(|rule| Some(rule.terms.secret.as_ref()?.name.as_str()))
    }

    /// Takes away the rules that name a peer which is not to be kept, and returns them.
    pub fn retain_peers(&mut self, keep: impl Fn(&str) -> bool) -> Vec<(Tool, Rule)> {
        self.take_rules_naming(|name| matches!(name, Name::Peer(peer) if !keep(peer)))
    }

    /// Takes away the rules for MCP tools that `policy` has not pinned, so that a later one of the same name inherits nothing.
    pub(super) fn retain_pinned_tools(&mut self, policy: &Policy) {
        self.take_rules_naming(
            |name| matches!(name, Name::McpTool { server, tool } if policy.mcp_tool(server, tool).is_none()),
        );
    }

    fn take_rules_naming(&mut self, must_go: impl Fn(&Name) -> bool) -> Vec<(Tool, Rule)> {
        let mut taken = Vec::new();
        for (&tool, rules) in &mut self.0 {
            let names_one = |rule: &mut Rule| tool.capability().names(std::slice::from_ref(rule)).iter().any(&must_go);
            taken.extend(rules.extract_if(.., names_one).map(|rule| (tool, rule)));
        }
        taken
    }

    /// With what each rule stands for under `policy` in its place.
    pub(super) fn expanded(&self, policy: &Policy) -> Self {
        let mut expanded = Self::default();
        for (&tool, rules) in &self.0 {
            expanded.add(tool, rules.iter().flat_map(|rule| rule.expanded(policy)));
        }
        expanded
    }

    pub(super) fn sorted(&self) -> Self {
        let mut sorted = self.clone();
        sorted.0.values_mut().for_each(|rules| rules.sort_by(|one, other| one.text().cmp(other.text())));
        sorted
    }

    pub fn add(&mut self, tool: Tool, rules: impl IntoIterator<Item = Rule>) {
        let held = self.0.entry(tool).or_default();
        for rule in rules {
            held.retain(|other| other.slot() != rule.slot());
            held.push(rule);
        }
    }

    /// Takes away the tool. False if it was not granted.
    pub fn remove_tool(&mut self, tool: Tool) -> bool {
        self.0.remove(&tool).is_some()
    }

    /// Takes away the rules that are not to be kept, and says whether there were any. Without its last rule a tool may
    /// fall back to something else, as `llm` would to the default model; then the tool goes too.
    pub fn retain_rules(&mut self, tool: Tool, keep: impl Fn(&Rule) -> bool) -> bool {
        let Some(held) = self.0.get_mut(&tool) else { return false };
        let taken = Vec::from_iter(held.extract_if(.., |rule| !keep(rule)));
        if held.is_empty() && !tool.capability().covers(&taken, &[]) {
            self.0.remove(&tool);
        }
        !taken.is_empty()
    }

    /// Takes from this grant, an older version's, what was taken from the current version's on the way from `old` to
    /// `new`. It never gains by that: where it would, it loses the whole tool.
    pub(super) fn narrow_like(&mut self, old: &Self, new: &Self) {
        self.0.retain(|&tool, held| {
            let Some(before) = old.rules(tool) else { return true };
            let Some(after) = new.rules(tool) else { return false };
            let was_taken = |rule: &Rule| before.iter().any(|gone| gone.slot() == rule.slot() && !after.contains(gone));
            let (taken, kept): (Vec<Rule>, Vec<Rule>) = held.iter().cloned().partition(was_taken);
            let successors = after.iter().filter(|rule| taken.iter().any(|gone| gone.slot() == rule.slot()));
            let replaced = kept.iter().chain(successors).cloned().collect();
            let narrower = [replaced, kept].into_iter().find(|rules| tool.capability().covers(held, rules));
            narrower.map(|rules| *held = rules).is_some()
        });
    }

    /// Gives this grant, an older version's, what was given to the current version's on the way from `old` to `new`, as
    /// far as it stays within `most`. So granting again undoes a revoke.
    pub(super) fn regain_like(&mut self, old: &Self, new: &Self, most: &Self) {
        for (&tool, after) in new.0.iter().filter(|(tool, after)| old.rules(**tool) != Some(after)) {
            let before = old.rules(tool).unwrap_or_default();
            let mut regained = self.clone();
            regained.add(tool, after.iter().filter(|rule| !before.contains(rule)).cloned());
            if most.covers(&regained) {
                *self = regained;
            }
        }
    }

    pub fn keep_declared(&mut self, declaration: &Declaration) {
        self.0.retain(|tool, _| declaration.tools.contains(tool));
    }
}

impl fmt::Display for Grant {
    /// `kv (shared), progress`
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = self.rule_texts();
        let show =
            |tool: Tool| rules.get(&tool).map_or(tool.to_string(), |rules| format!("{tool} ({})", rules.join("; ")));
        f.write_str(&self.tools().map(show).collect::<Vec<_>>().join(", "))
    }
}

impl TryFrom<BTreeMap<Tool, Vec<StoredRule>>> for Grant {
    type Error = String;

    fn try_from(stored: BTreeMap<Tool, Vec<StoredRule>>) -> Result<Self, String> {
        let parse = |(tool, rules): (Tool, Vec<StoredRule>)| {
            Ok((tool, rules.into_iter().map(|rule| Rule::from_stored(tool, rule)).collect::<Result<_, String>>()?))
        };
        stored.into_iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}
