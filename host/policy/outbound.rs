//! Whom an agent may call, and how far a request may be passed on.

use std::sync::Arc;

use super::network::Reach;
use super::{Agent, AgentId, Limits, Peer, PeerId, Policy, Remote};
use crate::a2a::{Reason, Refusal};

/// Proof that an agent may call a peer, with the policy's view of both at that moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Route {
    pub agent: Arc<Agent>,
    pub peer: Arc<Peer>,
    pub remote: Remote,
    pub reach: Reach,
}

/// Why not, each with the name that the fix needs.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CallDenied {
    #[error("the agent or the peer was removed")]
    Removed,
    #[error("calls from the agent {0} are switched off; run `writ agent enable {0} --outbound`")]
    Switched(String),
    #[error("the peer {peer} is disabled; run `writ peer enable {peer} --agent {agent}`")]
    Disabled { agent: String, peer: String },
    #[error(
        "the peer {0} has no URL, so it can only call; give a key peer one with `writ peer refresh {0} --url URL`, or add another with `writ peer add --url`"
    )]
    NoUrl(String),
    #[error("the secret {0} is missing; run `writ secret set {0}`")]
    NoSecret(String),
}

impl Policy {
    pub fn permit_call(&self, agent: AgentId, peer: PeerId) -> Result<Route, CallDenied> {
        let peer = self.peer(peer).filter(|peer| peer.agent == agent);
        let (agent, peer) = self.agent(agent).cloned().zip(peer.cloned()).ok_or(CallDenied::Removed)?;
        let remote = peer.remote.clone().ok_or_else(|| CallDenied::NoUrl(peer.name.clone()))?;
        if !agent.outbound {
            return Err(CallDenied::Switched(agent.name.clone()));
        }
        if !peer.enabled {
            return Err(CallDenied::Disabled { agent: agent.name.clone(), peer: peer.name.clone() });
        }
        match remote.secret.as_ref().filter(|name| self.secret(name).is_none()) {
            Some(name) => Err(CallDenied::NoSecret(name.clone())),
            None => Ok(Route { reach: Reach::of(peer.allow_private), agent, peer, remote }),
        }
    }
}

impl Limits {
    /// Stops agents that call each other in a circle.
    pub fn check_depth(&self, depth: u32) -> Result<(), Refusal> {
        if depth < self.delegation_depth {
            return Ok(());
        }
        Err(Reason::DelegationTooDeep
            .because(format!("this request has been passed on {depth} times, which is too often")))
    }
}
