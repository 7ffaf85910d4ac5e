//! Listing installed skills, and changing their exposure, limits and settings.

use schemars::JsonSchema;
use serde::Serialize;

use super::approvals::amend;
use super::change::Change;
use super::lookup::{find_agent, find_skill};
use super::{Error, Host, Removed, Result, SkillView, refuse};
use crate::artifact::LimitRequest;
use crate::policy::{Agent, CallLimits, Exposure, Limits, Peer, Skill, TokenBudget};

/// They are copied into every call.
const MAX_SETTINGS_BYTES: usize = 64 << 10;

#[derive(Serialize, JsonSchema)]
pub struct DefaultSkill {
    pub default: Option<String>,
}

pub async fn list(host: &Host, agent: Option<&str>) -> Result<Vec<SkillView>> {
    let policy = host.policy().await?;
    let agent = find_agent(&policy, agent)?;
    Ok(policy.skills_of(agent.id).map(|skill| SkillView::of(host, &policy, agent, skill)).collect())
}

pub async fn show(host: &Host, agent: Option<&str>, name: &str) -> Result<SkillView> {
    let policy = host.policy().await?;
    let agent = find_agent(&policy, agent)?;
    Ok(SkillView::of(host, &policy, agent, find_skill(&policy, agent, name)?))
}

/// How the skill stands after a change, with the warnings that go with that.
pub(super) async fn changed(host: &Host, agent: Option<&str>, name: &str) -> Result<SkillView> {
    let skill = show(host, agent, name).await?;
    skill.warnings().into_iter().for_each(|warning| host.warn(warning));
    Ok(skill)
}

/// Also takes its name out of every scope and default, so that a later skill of that name inherits nothing.
pub async fn remove(host: &Host, agent: Option<&str>, name: &str) -> Result<Removed> {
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
        Ok(Removed::of(name))
    })
    .await
}

pub async fn set_exposure(host: &Host, agent: Option<&str>, name: &str, exposure: Exposure) -> Result<SkillView> {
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
pub async fn set_default(host: &Host, agent: Option<&str>, name: Option<&str>) -> Result<DefaultSkill> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let default_skill = name.map(|name| find_skill(policy, agent, name).map(|skill| skill.id)).transpose()?;
        change.put_agent("skill.default", &Agent { default_skill, ..agent.clone() }).skill = name.map(str::to_owned);
        Ok(DefaultSkill { default: name.map(str::to_owned) })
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
) -> Result<SkillView> {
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
    .await?;
    changed(host, agent, name).await
}

/// An empty value removes its key. The audit trail gets the keys, never the values.
pub async fn set_settings(
    host: &Host,
    agent: Option<&str>,
    name: &str,
    settings: &[(String, String)],
) -> Result<SkillView> {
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

/// It holds for turns that begin from now on, and for what becomes of a running one whose server is lost.
pub async fn set_durable(host: &Host, agent: Option<&str>, name: &str, durable: bool) -> Result<SkillView> {
    change_skill(host, agent, name, |agent, skill, change| {
        let skill = Skill { durable: Some(durable), ..skill };
        change.put_skill("skill.durable", agent, &skill).detail = Some(format!("durable={durable}"));
        Ok(())
    })
    .await
}

pub(super) async fn change_skill(
    host: &Host,
    agent: Option<&str>,
    name: &str,
    plan: impl Fn(&Agent, Skill, &mut Change) -> Result<()>,
) -> Result<SkillView> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        plan(agent, find_skill(policy, agent, name)?.clone(), change)
    })
    .await?;
    changed(host, agent, name).await
}

pub(super) fn check_settings(skill: &Skill) -> Result<()> {
    if skill.settings.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_SETTINGS_BYTES {
        return refuse(format!("a skill's settings may have {MAX_SETTINGS_BYTES} bytes in all; remove one with KEY="));
    }
    Ok(())
}
