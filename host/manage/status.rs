//! The state of a host at a glance, and an agent's public identity.

use serde::Serialize;

use super::lookup::{find_agent, find_peer};
use super::skills;
use super::{AgentView, Host, Result};
use crate::config::{PublicUrl, Running};
use crate::identity::{self, Form, View};
use crate::policy::{Agent, Exposure, Policy};
use crate::trust::{Fingerprint, PublicKey};

#[derive(Serialize)]
pub struct Status {
    pub home: String,
    pub url: PublicUrl,
    /// The running server, if there is one.
    pub server: Option<Running>,
    pub agents: Vec<AgentView>,
    /// What is probably not as the operator meant it, each with the command that mends it.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Identity {
    pub agent: String,
    pub fingerprint: Fingerprint,
    pub public_key: PublicKey,
    pub card_url: String,
    pub ethos_card_url: String,
    pub rpc_url: String,
    /// The skills that it exposes to peers.
    pub skills: Vec<String>,
}

/// Of one agent, or of all.
pub async fn status(host: &Host, only: Option<&str>) -> Result<Status> {
    let policy = host.policy().await?;
    let agents = match only {
        Some(_) => vec![find_agent(&policy, only)?],
        None => policy.agents().map(|agent| &**agent).collect(),
    };
    let mut warnings: Vec<String> = agents.iter().flat_map(|agent| warnings_of(host, &policy, agent)).collect();
    if !agents.iter().any(|agent| agent.inbound) {
        let name = only.map(|name| format!(" {name}")).unwrap_or_default();
        warnings.push(format!("no peer can reach a disabled agent; run `writ agent enable{name}`"));
    }
    let server = host.running();
    // A running server may have had other settings than this command has.
    warnings.extend(
        server
            .as_ref()
            .map_or_else(|| host.settings.doubt_about_url(host.settings.listen), |server| server.doubt.clone()),
    );
    Ok(Status {
        home: host.home.path().display().to_string(),
        url: host.url(),
        server,
        agents: agents.iter().map(|agent| AgentView::of(&policy, agent)).collect(),
        warnings,
    })
}

pub async fn identity(host: &Host, agent: Option<&str>) -> Result<Identity> {
    let policy = host.policy().await?;
    let url = host.url();
    let agent = find_agent(&policy, agent)?;
    Ok(Identity {
        agent: agent.name.clone(),
        fingerprint: agent.public_key.fingerprint(),
        public_key: agent.public_key,
        card_url: url.card(&agent.name),
        ethos_card_url: url.ethos_card(&agent.name),
        rpc_url: url.rpc(&agent.name),
        skills: policy.exposed_skills(agent.id).map(|skill| skill.name().to_owned()).collect(),
    })
}

/// As a stranger gets it, or that peer, once the agent is enabled.
pub async fn card(host: &Host, agent: Option<&str>, peer: Option<&str>) -> Result<serde_json::Value> {
    let policy = host.policy().await?;
    let agent = find_agent(&policy, agent)?;
    let peer = peer.map(|name| find_peer(&policy, agent, name)).transpose()?;
    let view = View { agent, skill: None, peer, form: Form::Combined };
    Ok(identity::card(&policy, &view, &host.url(), &identity::key_of(agent, &host.master)?)?)
}

fn warnings_of(host: &Host, policy: &Policy, agent: &Agent) -> Vec<String> {
    let blocked = policy.skills_of(agent.id).filter(|skill| skill.is_blocked());
    let needs = blocked.map(|skill| skills::view(host, policy, agent, skill));
    let mut warnings: Vec<String> = needs
        .map(|skill| format!("the skill {} is blocked; run `{}`", skill.name, skill.needs.join("` and `")))
        .collect();
    for peer in policy.peers_of(agent.id) {
        let secret = peer.remote.as_ref().and_then(|remote| remote.secret.as_ref());
        warnings.extend(secret.filter(|name| policy.secret(name).is_none()).map(|name| {
            format!("the peer {} cannot be called without its secret; run `writ secret set {name}`", peer.name)
        }));
    }
    if agent.inbound && policy.skills_of(agent.id).all(|skill| skill.exposure == Exposure::Hidden) {
        warnings.push(format!(
            "the agent {} is enabled but exposes no skills, so every call is refused with FORBIDDEN_SCOPE; \
             run `writ skill expose SKILL{}`",
            agent.name,
            policy.agent_flag(agent)
        ));
    }
    warnings
}
