//! The whole policy of a host at one generation, indexed for look-up.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Agent, AgentId, Owner, Peer, PeerId, Skill, SkillId};
use crate::a2a::Timestamp;
use crate::trust::TokenHash;

#[derive(Debug, Default)]
pub struct Policy {
    /// Grows with every change.
    pub generation: i64,
    /// When this process read it: no earlier than its last change.
    pub loaded: Timestamp,
    default_agent: Option<AgentId>,
    agents: HashMap<AgentId, Arc<Agent>>,
    skills: HashMap<SkillId, Arc<Skill>>,
    peers: HashMap<PeerId, Arc<Peer>>,
    agent_names: BTreeMap<String, Arc<Agent>>,
    skill_names: HashMap<AgentId, BTreeMap<String, Arc<Skill>>>,
    peer_names: HashMap<AgentId, BTreeMap<String, Arc<Peer>>>,
    tokens: HashMap<TokenHash, Arc<Peer>>,
    anonymous: HashMap<AgentId, Arc<Peer>>,
}

impl Policy {
    pub fn new(
        generation: i64,
        default_agent: Option<AgentId>,
        agents: Vec<Agent>,
        skills: Vec<Skill>,
        peers: Vec<Peer>,
    ) -> Self {
        let mut policy = Self { generation, loaded: Timestamp::now(), default_agent, ..Self::default() };
        for agent in agents.into_iter().map(Arc::new) {
            policy.agent_names.insert(agent.name.clone(), agent.clone());
            policy.agents.insert(agent.id, agent);
        }
        for skill in skills.into_iter().map(Arc::new) {
            policy.skill_names.entry(skill.agent).or_default().insert(skill.name().to_owned(), skill.clone());
            policy.skills.insert(skill.id, skill);
        }
        for peer in peers.into_iter().map(Arc::new) {
            policy.peer_names.entry(peer.agent).or_default().insert(peer.name.clone(), peer.clone());
            policy.tokens.extend(peer.token.map(|token| (token, peer.clone())));
            policy.anonymous.extend(peer.anonymous.then(|| (peer.agent, peer.clone())));
            policy.peers.insert(peer.id, peer);
        }
        policy
    }

    pub fn default_agent(&self) -> Option<&Arc<Agent>> {
        self.agent(self.default_agent?)
    }

    pub fn agent(&self, id: AgentId) -> Option<&Arc<Agent>> {
        self.agents.get(&id)
    }

    pub fn skill(&self, id: SkillId) -> Option<&Arc<Skill>> {
        self.skills.get(&id)
    }

    pub fn peer(&self, id: PeerId) -> Option<&Arc<Peer>> {
        self.peers.get(&id)
    }

    pub fn agent_named(&self, name: &str) -> Option<&Arc<Agent>> {
        self.agent_names.get(name)
    }

    pub fn skill_named(&self, agent: AgentId, name: &str) -> Option<&Arc<Skill>> {
        self.skill_names.get(&agent)?.get(name)
    }

    pub fn peer_named(&self, agent: AgentId, name: &str) -> Option<&Arc<Peer>> {
        self.peer_names.get(&agent)?.get(name)
    }

    pub(super) fn peer_with_token(&self, token: &TokenHash) -> Option<&Arc<Peer>> {
        self.tokens.get(token)
    }

    /// An agent has one at most. It may be disabled.
    pub fn anonymous_peer(&self, agent: AgentId) -> Option<&Arc<Peer>> {
        self.anonymous.get(&agent)
    }

    /// The peer that owns a task, unless that is the operator or the peer is gone.
    pub fn owning_peer(&self, owner: Owner) -> Option<&Arc<Peer>> {
        self.peer(PeerId(owner.0))
    }

    /// In order of name, like the two below.
    pub fn agents(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.agent_names.values()
    }

    pub fn skills_of(&self, agent: AgentId) -> impl Iterator<Item = &Arc<Skill>> {
        self.skill_names.get(&agent).into_iter().flat_map(BTreeMap::values)
    }

    pub fn peers_of(&self, agent: AgentId) -> impl Iterator<Item = &Arc<Peer>> {
        self.peer_names.get(&agent).into_iter().flat_map(BTreeMap::values)
    }

    pub fn all_skills(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.values()
    }
}
