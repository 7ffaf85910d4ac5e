//! Listing installed skills, and changing their exposure, limits and settings.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::approvals::amend;
use super::change::Change;
use super::lookup::{find_agent, find_skill};
use super::{Error, Host, Result, refuse};
use crate::artifact::{LimitRequest, Tool};
use crate::policy::{Agent, CallLimits, Decider, Exposure, Limits, Peer, Policy, Rule, Skill, TokenBudget};

use crate::trust::Digest;

/// They are copied into every call.
const MAX_SETTINGS_BYTES: usize = 64 << 10;

#[derive(Debug, Serialize)]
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
    pub blocked: bool,
    /// The commands that would unblock it.
    pub needs: Vec<String>,
    /// Each granted rule that can allow nothing, with the cause and any command that would mend it.
    pub unusable_rules: Vec<String>,
    /// The scripts, files or functions of it that do not work in the sandbox, each with the reason.
    pub cannot_run: BTreeMap<String, String>,
    pub limits: CallLimits,
    /// Its budgets, if it declares `llm`.
    pub call_tokens: Option<u64>,
    pub day_tokens: Option<u64>,
    pub settings: BTreeMap<String, String>,
    /// The reviewer who approved this file with this grant.
    pub approved_by: Option<String>,
    /// The skill as it will be once a reviewer has approved that.
    pub pending: Option<Box<SkillView>>,
}

pub async fn list(host: &Host, agent: Option<&str>) -> Result<Vec<SkillView>> {
    let policy = host.policy().await?;
    let agent = find_agent(&policy, agent)?;
    Ok(policy.skills_of(agent.id).map(|skill| view(host, &policy, agent, skill)).collect())
}

pub async fn show(host: &Host, agent: Option<&str>, name: &str) -> Result<SkillView> {
    let policy = host.policy().await?;
    let agent = find_agent(&policy, agent)?;
    Ok(view(host, &policy, agent, find_skill(&policy, agent, name)?))
}

/// Also takes its name out of every scope and default, so that a later skill of that name inherits nothing.
pub async fn remove(host: &Host, agent: Option<&str>, name: &str) -> Result<()> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let skill = find_skill(policy, agent, name)?;
        change.draft.skills.retain(|known| known.id != skill.id);
        change.record_skill("skill.remove", agent, skill);
        for known in &mut change.draft.agents {
            known.default_skill.take_if(|id| *id == skill.id);
        }
        for peer in policy.peers_of(agent.id) {
            let mut peer = Peer::clone(peer);
            if peer.scope.0.remove(name) | peer.default_skill.take_if(|id| *id == skill.id).is_some() {
                change.put_peer("peer.set", agent, &peer).detail = Some(format!("scope={}", peer.scope));
            }
        }
        Ok(())
    })
    .await
}

pub async fn set_exposure(host: &Host, agent: Option<&str>, name: &str, exposure: Exposure) -> Result<()> {
    change_skill(host, agent, name, |agent, mut skill, change| {
        skill.set_exposure(exposure);
        change.is_meant_to_stop = exposure == Exposure::Hidden;
        let event = if exposure == Exposure::Hidden { "skill.hide" } else { "skill.expose" };
        change.put_skill(event, agent, &skill).detail = Some(format!("exposure={}", exposure.name()));
        Ok(())
    })
    .await
}

/// The skill of calls that name none. `None` clears it.
pub async fn set_default(host: &Host, agent: Option<&str>, name: Option<&str>) -> Result<()> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let default_skill = name.map(|name| find_skill(policy, agent, name).map(|skill| skill.id)).transpose()?;
        change.put_agent("skill.default", &Agent { default_skill, ..agent.clone() }).skill = name.map(str::to_owned);
        Ok(())
    })
    .await
}

/// Changes the limits that are given, and leaves the others.
pub async fn set_limits(
    host: &Host,
    agent: Option<&str>,
    name: &str,
    limits: LimitRequest,
    tokens: TokenBudget,
) -> Result<()> {
    limits.memory.map(Limits::check_memory).transpose().map_err(Error::Refused)?;
    let limit = |skill: &mut Skill| {
        skill.limits = LimitRequest {
            memory: limits.memory.or(skill.limits.memory),
            timeout: limits.timeout.or(skill.limits.timeout),
        };
        if tokens != TokenBudget::default() && !skill.spends_tokens() {
            return refuse(format!("{name} does not declare llm, so it spends no tokens"));
        }
        skill.tokens = TokenBudget { call: tokens.call.or(skill.tokens.call), day: tokens.day.or(skill.tokens.day) };
        Ok((host.settings.limits.for_skill(skill), host.settings.limits.tokens_of(skill)))
    };
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let (skill, (CallLimits { memory, timeout }, (call_tokens, day_tokens))) =
            amend(policy, find_skill(policy, agent, name)?, limit)?;
        change.put_skill("skill.limit", agent, &skill).detail =
            Some(format!("memory={memory} timeout={timeout} call_tokens={call_tokens} day_tokens={day_tokens}"));
        Ok(())
    })
    .await
}

/// An empty value removes its key. The audit trail gets the keys, never the values.
pub async fn set_settings(host: &Host, agent: Option<&str>, name: &str, settings: &[(String, String)]) -> Result<()> {
    change_skill(host, agent, name, |agent, mut skill, change| {
        skill.settings.extend(settings.iter().cloned());
        skill.settings.retain(|_, value| !value.is_empty());
        check_settings(&skill)?;
        let keys: Vec<&str> = settings.iter().map(|(key, _)| key.as_str()).collect();
        change.put_skill("skill.set", agent, &skill).detail = Some(format!("keys={}", keys.join(",")));
        Ok(())
    })
    .await
}

pub(super) async fn change_skill(
    host: &Host,
    agent: Option<&str>,
    name: &str,
    plan: impl Fn(&Agent, Skill, &mut Change) -> Result<()>,
) -> Result<()> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        plan(agent, find_skill(policy, agent, name)?.clone(), change)
    })
    .await
}

pub(super) fn view(host: &Host, policy: &Policy, agent: &Agent, skill: &Skill) -> SkillView {
    let declaration = &skill.declaration;
    let (call_tokens, day_tokens) = skill.spends_tokens().then(|| host.settings.limits.tokens_of(skill)).unzip();
    SkillView {
        name: declaration.name.clone(),
        version: declaration.version.clone(),
        description: declaration.description.clone(),
        digest: skill.digest,
        exposure: skill.exposure,
        default: agent.default_skill == Some(skill.id),
        declared: declaration.tools.clone(),
        granted: skill.grant.tools().collect(),
        rules: skill.grant.rule_texts(),
        blocked: skill.is_blocked(),
        needs: skill.needs.iter().map(|need| need.command(skill.name(), &policy.agent_flag(agent))).collect(),
        unusable_rules: unusable_rules(host, policy, agent, skill),
        cannot_run: declaration.cannot_run.clone(),
        call_tokens,
        day_tokens,
        limits: host.settings.limits.for_skill(skill),
        settings: skill.settings.clone(),
        approved_by: policy.approver(skill).map(str::to_owned),
        pending: skill.pending.is_some().then(|| {
            let proposed = skill.proposed();
            Box::new(view(host, policy, agent, &Skill { needs: policy.needs(&proposed), ..proposed }))
        }),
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
    rules.filter_map(describe).collect()
}

pub(super) fn check_settings(skill: &Skill) -> Result<()> {
    if skill.settings.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_SETTINGS_BYTES {
        return refuse(format!("a skill's settings may have {MAX_SETTINGS_BYTES} bytes in all; remove one with KEY="));
    }
    Ok(())
}
