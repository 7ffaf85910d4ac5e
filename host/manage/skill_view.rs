//! An installed skill as the operator is shown it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::Host;
use super::readiness::{Obstacle, in_words, obstacles};
use crate::artifact::Tool;
use crate::policy::{Agent, CallLimits, Decider, Exposure, Guard, KnownTargets, Policy, Rule, Skill};
use crate::trust::Digest;

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Skill")]
pub struct SkillView {
    pub name: String,
    pub version: Option<String>,
    pub description: String,
    pub digest: Digest,
    pub exposure: Exposure,
    /// Whether it is its agent's default skill.
    pub default: bool,
    pub declared: BTreeSet<Tool>,
    pub granted: BTreeSet<Tool>,
    pub rules: BTreeMap<Tool, Vec<String>>,
    pub state: Readiness,
    /// Its calls are refused.
    pub blocked: bool,
    /// What keeps it from being ready, and the commands alone that would mend that.
    pub obstacles: Vec<Obstacle>,
    pub needs: Vec<String>,
    /// Each granted rule that can allow nothing, with the cause and any command that would mend it.
    pub unusable_rules: Vec<String>,
    /// The scripts, files or functions of it that do not work in the sandbox, each with the reason.
    pub cannot_run: BTreeMap<String, String>,
    pub limits: CallLimits,
    /// Its tasks go on after their server has gone.
    pub durable: bool,
    /// What becomes of an action whose target a planted text may have chosen.
    pub guard: Guard,
    pub known_targets: KnownTargets,
    /// Its budgets, if it declares `llm`.
    pub call_tokens: Option<u64>,
    pub day_tokens: Option<u64>,
    pub settings: BTreeMap<String, String>,
    /// The reviewer who approved this file with this grant.
    pub approved_by: Option<String>,
    /// The skill as it will be once a reviewer has approved that.
    pub pending: Option<Box<SkillView>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub enum Readiness {
    #[serde(rename = "ready")]
    Ready,
    // It runs, but for some of its scripts or rules.
    #[serde(rename = "ready in part")]
    InPart,
    // Its calls are let in, and then find a folder, or a peer's secret, missing.
    #[serde(rename = "not ready")]
    NotReady,
    #[serde(rename = "blocked")]
    Blocked,
}

impl SkillView {
    pub(super) fn of(host: &Host, policy: &Policy, agent: &Agent, skill: &Skill) -> Self {
        let declaration = &skill.declaration;
        let (call_tokens, day_tokens) = skill.spends_tokens().then(|| host.settings.limits.tokens_of(skill)).unzip();
        let obstacles = obstacles(policy, agent, skill);
        let mut unusable_rules = unusable_rules(host, policy, agent, skill);
        unusable_rules.extend(skill.known_targets.lookups.iter().filter(|_| !skill.is_blocked()).filter_map(
            |lookup| {
                let cause = super::guard::check_lookup(host, policy, skill, lookup).err()?;
                Some(format!("the lookup `{}` names no known targets: {cause}", lookup.call))
            },
        ));
        let state = if skill.is_blocked() {
            Readiness::Blocked
        } else if !obstacles.is_empty() {
            Readiness::NotReady
        } else if declaration.cannot_run.is_empty() && unusable_rules.is_empty() {
            Readiness::Ready
        } else {
            Readiness::InPart
        };
        Self {
            name: declaration.name.clone(),
            version: declaration.version.clone(),
            description: declaration.description.clone(),
            digest: skill.digest,
            exposure: skill.exposure,
            default: agent.default_skill == Some(skill.id),
            declared: declaration.tools.clone(),
            granted: skill.grant.tools().collect(),
            rules: skill.grant.rule_texts(),
            state,
            blocked: skill.is_blocked(),
            needs: obstacles.iter().map(|obstacle| obstacle.fix.clone()).collect(),
            obstacles,
            unusable_rules,
            cannot_run: declaration.cannot_run.clone(),
            call_tokens,
            day_tokens,
            limits: host.settings.limits.for_skill(skill),
            durable: skill.is_durable(),
            guard: skill.guard(),
            known_targets: skill.known_targets.clone(),
            settings: skill.settings.clone(),
            approved_by: policy.approver(skill).map(str::to_owned),
            pending: skill.pending.is_some().then(|| {
                let proposed = skill.proposed();
                Box::new(Self::of(host, policy, agent, &Skill { needs: policy.needs(&proposed), ..proposed }))
            }),
        }
    }

    /// What the operator should know of it after a change.
    pub(super) fn warnings(&self) -> Vec<String> {
        let name = &self.name;
        let reasons = in_words(&self.obstacles);
        let standing = match self.state {
            Readiness::Blocked => Some(format!("{name} is blocked (TOOL_NOT_GRANTED): {reasons}")),
            Readiness::NotReady => Some(format!("{name} is not ready: {reasons}")),
            Readiness::Ready | Readiness::InPart => None,
        };
        let in_part = (!self.cannot_run.is_empty())
            .then(|| format!("{name} runs only in part; `writ skill show {name}` says what does not"));
        let waiting = self.pending.as_deref().map(|pending| {
            format!(
                "the installed version keeps serving, and {} waits for a reviewer's approval: {}. Give them its file and `writ policy export`",
                pending.digest.short(),
                Vec::from_iter(pending.obstacles.iter().map(|obstacle| &*obstacle.cause)).join("; and ")
            )
        });
        let unusable = &self.pending.as_deref().unwrap_or(self).unusable_rules;
        unusable.iter().cloned().chain([in_part, standing, waiting].into_iter().flatten()).collect()
    }
}

impl std::fmt::Display for Readiness {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

fn unusable_rules(host: &Host, policy: &Policy, agent: &Agent, skill: &Skill) -> Vec<String> {
    let decider = Decider { policy, limits: &host.settings.limits, admin: None };
    let rules = skill
        .grant
        .tools()
        .flat_map(|tool| skill.grant.rules(tool).into_iter().flatten().map(move |rule| (tool, rule)));
    let describe = |(tool, rule): (Tool, &Rule)| {
        let denied = tool.capability().check_usable(decider, rule).err()?;
        let line =
            |words| format!("; to allow it: writ grant {} {tool} {words}{}", skill.name(), policy.agent_flag(agent));
        let fix = denied.remedy.as_ref().map(|remedy| line(&remedy.exact)).unwrap_or_default();
        Some(format!("the {tool} rule `{}` cannot work, since {}{fix}", rule.text(), denied.message))
    };
    let declared = skill.declaration.rules.iter().flat_map(|(tool, texts)| std::iter::repeat(*tool).zip(texts));
    let names_nothing = |(tool, text): (Tool, &String)| {
        let rule = Rule::parse_declared(tool, text).ok()??;
        tool.capability().expand(policy, &rule)?.is_empty().then(|| {
            format!(
                "it asks for the {tool} rule `{rule}`, which no pinned tool fits; see `writ mcp-server list` and `show`"
            )
        })
    };
    rules.filter_map(describe).chain(declared.filter_map(names_nothing)).collect()
}
