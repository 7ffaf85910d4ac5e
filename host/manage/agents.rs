//! Adding, switching and removing agents.

use schemars::JsonSchema;
use serde::Serialize;

use super::change::Change;
use super::lookup::find_agent;
use super::{Host, Removed, Result, check_name, refuse};
use crate::policy::{Agent, Policy, Skill};
use crate::trust::{Fingerprint, PrivateKey};

#[derive(Clone, Copy, Default)]
pub struct NewAgent<'a> {
    pub name: &'a str,
    pub description: Option<&'a str>,
    /// An agent whose skills, grants and settings to copy. The copies start hidden.
    pub from: Option<&'a str>,
}

/// What to set an agent's two switches to. What is `None` stays as it is.
#[derive(Clone, Copy)]
pub struct Switches {
    pub inbound: Option<bool>,
    pub outbound: Option<bool>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Agent")]
pub struct AgentView {
    pub name: String,
    pub description: Option<String>,
    pub default: bool,
    pub inbound: bool,
    pub outbound: bool,
    pub fingerprint: Fingerprint,
    pub skills: usize,
    pub peers: usize,
}

impl<'a> NewAgent<'a> {
    pub fn named(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }
}

pub async fn list(host: &Host) -> Result<Vec<AgentView>> {
    let policy = host.policy().await?;
    Ok(policy.agents().map(|agent| AgentView::of(&policy, agent)).collect())
}

pub async fn show(host: &Host, name: &str) -> Result<AgentView> {
    let policy = host.policy().await?;
    Ok(AgentView::of(&policy, find_agent(&policy, Some(name))?))
}

/// The agent starts disabled, with a key of its own.
pub async fn add(host: &Host, new: NewAgent<'_>) -> Result<AgentView> {
    host.change(|policy, change| {
        let agent = new_agent(host, policy, new)?;
        change.put_agent("agent.add", &agent).detail = Some(format!("fingerprint={}", agent.public_key.fingerprint()));
        if policy.default_agent().is_none() {
            change.draft.default_agent = Some(agent.id);
        }
        if new.from.is_some() {
            copy_skills(policy, find_agent(policy, new.from)?, &agent, change);
        }
        Ok(())
    })
    .await?;
    show(host, new.name).await
}

pub async fn remove(host: &Host, name: &str) -> Result<Removed> {
    host.change(|policy, change| {
        let agent = find_agent(policy, Some(name))?;
        if AgentView::of(policy, agent).default && policy.agents().count() > 1 {
            return refuse(format!("{name} is the default agent; first choose another with `writ agent default NAME`"));
        }
        change.draft.agents.retain(|known| known.id != agent.id);
        change.record("agent.remove", agent);
        Ok(Removed::of(name))
    })
    .await
}

pub async fn set_default(host: &Host, name: &str) -> Result<AgentView> {
    host.change(|policy, change| {
        let agent = find_agent(policy, Some(name))?;
        change.draft.default_agent = Some(agent.id);
        change.record("agent.default", agent);
        Ok(AgentView { default: true, ..AgentView::of(policy, agent) })
    })
    .await
}

/// Of one agent, or of all of them.
pub async fn switch(host: &Host, name: Option<&str>, all: bool, switches: Switches) -> Result<Vec<AgentView>> {
    if switches.inbound.or(switches.outbound).is_none() {
        return refuse("give `inbound`, `outbound` or both");
    }
    host.change(|policy, change| {
        let agents =
            if all { policy.agents().map(|agent| &**agent).collect() } else { vec![find_agent(policy, name)?] };
        change.is_meant_to_stop = [switches.inbound, switches.outbound].contains(&Some(false));
        let event = if change.is_meant_to_stop { "agent.disable" } else { "agent.enable" };
        let switch = |agent: &Agent| {
            let inbound = switches.inbound.unwrap_or(agent.inbound);
            let outbound = switches.outbound.unwrap_or(agent.outbound);
            let agent = Agent { inbound, outbound, ..agent.clone() };
            change.put_agent(event, &agent).detail = Some(format!("inbound={inbound} outbound={outbound}"));
            AgentView::of(policy, &agent)
        };
        Ok(agents.into_iter().map(switch).collect())
    })
    .await
}

/// The audit trail is signed with the host's key, not this one, so it stays verifiable.
pub async fn rotate_key(host: &Host, name: Option<&str>) -> Result<AgentView> {
    let plan = |policy: &Policy, change: &mut Change| {
        let old = find_agent(policy, name)?;
        let key = PrivateKey::generate();
        let agent = Agent { public_key: key.public(), private_key: key.seal(&host.master), ..old.clone() };
        change.put_agent("agent.rotate-key", &agent).detail =
            Some(format!("fingerprint={} previous_key={}", agent.public_key.fingerprint(), old.public_key));
        Ok(AgentView::of(policy, &agent))
    };
    let agent = host.change(plan).await?;
    host.warn(
        "its key peers refuse it until their operators have compared its new fingerprint, and run `writ peer refresh`",
    );
    Ok(agent)
}

pub(super) fn new_agent(host: &Host, policy: &Policy, new: NewAgent<'_>) -> Result<Agent> {
    check_name("an agent", new.name)?;
    if policy.agent_named(new.name).is_some() {
        return refuse(format!("there is already an agent `{}`; choose another name", new.name));
    }
    let description = new.description.map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
    Ok(Agent { description, ..Agent::new(new.name, &PrivateKey::generate(), &host.master) })
}

impl AgentView {
    pub(super) fn of(policy: &Policy, agent: &Agent) -> Self {
        Self {
            name: agent.name.clone(),
            description: agent.description.clone(),
            default: policy.default_agent().is_some_and(|default| default.id == agent.id),
            inbound: agent.inbound,
            outbound: agent.outbound,
            fingerprint: agent.public_key.fingerprint(),
            skills: policy.skills_of(agent.id).count(),
            peers: policy.peers_of(agent.id).count(),
        }
    }
}

fn copy_skills(policy: &Policy, source: &Agent, agent: &Agent, change: &mut Change) {
    for skill in policy.skills_of(source.id) {
        let mut copy = Skill { settings: skill.settings.clone(), ..Skill::new(agent.id, skill.release()) };
        // Peers are not copied.
        copy.grant.retain_peers(|_| false);
        change.put_skill("skill.add", agent, &copy).detail = Some(format!("from={}", source.name));
    }
}
