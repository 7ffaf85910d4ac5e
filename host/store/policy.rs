//! A change to the policy, as the store takes it.

use std::sync::Arc;

use crate::artifact::SkillFile;
use crate::audit::Record;
use crate::policy::{Agent, AgentId, ApiKey, Model, Peer, PeerId, Secret, Skill, SkillId, Trust};

/// All or nothing.
pub struct PolicyChange {
    /// The generation from which the edits were worked out.
    pub based_on: i64,
    pub edits: Vec<Edit>,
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
    PutApiKey(ApiKey),
    RemoveApiKey(String),
    SetTrust(Trust),
}
