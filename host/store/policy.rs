//! A change to the policy, as the store takes it.

use std::sync::Arc;

use crate::artifact::SkillFile;
use crate::audit::Record;
use crate::policy::{
    Agent, AgentId, ApiKey, ApprovalPins, McpServer, Model, Peer, PeerId, Policy, Secret, Skill, SkillId, Trust,
};

/// All or nothing.
pub struct PolicyChange {
    /// The generation from which the edits were worked out.
    pub based_on: i64,
    pub edits: Vec<Edit>,
    /// At least one. The last binds the new policy into the trail.
    pub records: Vec<Record>,
}

pub enum Edit {
    PutAgent(Box<Agent>),
    /// With its skills and peers.
    RemoveAgent(AgentId),
    SetDefaultAgent(AgentId),
    /// Must come before the skill that names it.
    AddFile(Arc<SkillFile>),
    /// The files that the skill had before are kept, for tasks that paused on them.
    PutSkill(Box<Skill>),
    /// With its stored keys, and the files that no other skill has.
    RemoveSkill(SkillId),
    PutPeer(Box<Peer>),
    /// With its stored keys, and the history of calls to it.
    RemovePeer(PeerId),
    PutSecret(Secret),
    RemoveSecret(String),
    PutModel(Box<Model>),
    RemoveModel(String),
    PutMcpServer(Arc<McpServer>),
    RemoveMcpServer(String),
    PutApiKey(ApiKey),
    RemoveApiKey(String),
    SetTrust(Trust),
    SetApprovalPins(ApprovalPins),
}

impl Edit {
    /// The edits that make `new` of `old`. What is added comes first, so that a file is never unused in between.
    pub fn between(old: &Policy, new: &Policy) -> Vec<Self> {
        let mut edits = Vec::new();
        let agents = new.agents().filter(|agent| old.agent(agent.id) != Some(agent));
        edits.extend(agents.map(|agent| Self::PutAgent(Box::new(Agent::clone(agent)))));
        let skills =
            new.all_skills().filter(|skill| old.skill(skill.id).is_none_or(|known| !known.is_stored_as(skill)));
        edits.extend(skills.map(|skill| Self::PutSkill(Box::new(Skill::clone(skill)))));
        let peers = new.all_peers().filter(|peer| old.peer(peer.id) != Some(peer));
        edits.extend(peers.map(|peer| Self::PutPeer(Box::new(Peer::clone(peer)))));
        edits.extend(
            new.secrets().filter(|secret| old.secret(&secret.name) != Some(secret)).cloned().map(Self::PutSecret),
        );
        let models = new.models().filter(|model| old.model(&model.name) != Some(model));
        edits.extend(models.map(|model| Self::PutModel(Box::new(model.clone()))));
        let servers = new.mcp_servers().filter(|server| old.mcp_server(&server.name) != Some(server));
        edits.extend(servers.cloned().map(Self::PutMcpServer));
        edits.extend(new.api_keys().filter(|key| old.api_key(&key.token) != Some(key)).cloned().map(Self::PutApiKey));
        edits.extend(new.default_agent().map(|agent| Self::SetDefaultAgent(agent.id)));
        edits.extend((new.trust != old.trust).then(|| Self::SetTrust(new.trust.clone())));
        edits
            .extend((new.approval_pins != old.approval_pins).then(|| Self::SetApprovalPins(new.approval_pins.clone())));

        edits.extend(
            old.all_skills().map(|skill| skill.id).filter(|id| new.skill(*id).is_none()).map(Self::RemoveSkill),
        );
        edits.extend(old.all_peers().map(|peer| peer.id).filter(|id| new.peer(*id).is_none()).map(Self::RemovePeer));
        edits.extend(old.agents().map(|agent| agent.id).filter(|id| new.agent(*id).is_none()).map(Self::RemoveAgent));
        let secrets = old.secrets().filter(|secret| new.secret(&secret.name).is_none());
        edits.extend(secrets.map(|secret| Self::RemoveSecret(secret.name.clone())));
        let models = old.models().filter(|model| new.model(&model.name).is_none());
        edits.extend(models.map(|model| Self::RemoveModel(model.name.clone())));
        let servers = old.mcp_servers().filter(|server| new.mcp_server(&server.name).is_none());
        edits.extend(servers.map(|server| Self::RemoveMcpServer(server.name.clone())));
        let keys = old.api_keys().filter(|key| new.api_keys().all(|kept| kept.name != key.name));
        edits.extend(keys.map(|key| Self::RemoveApiKey(key.name.clone())));
        edits
    }
}
