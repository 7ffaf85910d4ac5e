//! Who is calling, and which skills they may see and call.

use std::sync::Arc;

use super::{
    Agent, AgentId, ApiKey, Exposure, KeyScope, KvSpace, Owner, Peer, PeerId, PeerKey, Policy, RunningCall, Skill,
    SkillId,
};
use crate::a2a::{Reason, Refusal, Timestamp};
use crate::trust::{Claims, Digest, Fingerprint, PublicKey, TokenHash};

/// The name by which skills and the audit trail know the operator. No peer can have it.
pub const OPERATOR: &str = "operator";

/// The length of a UUID in hex.
const UNGUESSABLE_BYTES: usize = 32;

/// Proof that someone authenticated. Every decision checks again that it still holds.
#[derive(Clone, Debug)]
pub struct Caller {
    agent: AgentId,
    /// `None` is the operator.
    peer: Option<PeerId>,
    shown: Option<Credential>,
    is_anonymous: bool,
}

#[derive(Clone, Copy, Debug)]
enum Credential {
    Token(TokenHash),
    Key(PublicKey),
}

/// Proof that a caller may run a skill, with the policy's view of both at that moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Permit {
    pub agent: Arc<Agent>,
    pub peer: Option<Arc<Peer>>,
    /// The version that runs, with that version's grant.
    pub skill: Arc<Skill>,
    /// The name of the API key with which the operator called.
    pub api_key: Option<String>,
    pub(super) caller: Caller,
}

/// A caller's agent and peer, and one version of a skill in its scope.
type Reached<'a> = (&'a Arc<Agent>, Option<&'a Arc<Peer>>, &'a Arc<Skill>);

impl Caller {
    /// Whoever can open the home. They alone may run hidden skills, and on disabled agents.
    pub fn operator(agent: AgentId) -> Self {
        Self { agent, peer: None, shown: None, is_anonymous: false }
    }

    /// The operator, through an API key.
    pub fn with_api_key(agent: AgentId, key: TokenHash) -> Self {
        Self { shown: Some(Credential::Token(key)), ..Self::operator(agent) }
    }

    pub fn api_key(&self) -> Option<TokenHash> {
        match self.shown {
            Some(Credential::Token(token)) if self.peer.is_none() => Some(token),
            _ => None,
        }
    }

    /// A new token does not take back the calls that a peer has already made. A removed API key does.
    pub(super) fn after_admission(&self) -> Self {
        Self { shown: self.shown.filter(|_| self.peer.is_none()), ..self.clone() }
    }

    pub fn agent(&self) -> AgentId {
        self.agent
    }

    pub fn peer(&self) -> Option<PeerId> {
        self.peer
    }

    pub fn owner(&self) -> Owner {
        self.peer.map_or(self.agent.into(), Owner::from)
    }

    /// Anonymous visitors share one peer. All that keeps them apart is that they cannot guess each other's ids.
    pub fn is_anonymous(&self) -> bool {
        self.is_anonymous
    }

    /// Whether a name of the caller's own choosing may later lead it back to a task.
    pub fn may_find_by(&self, name: &str) -> bool {
        !self.is_anonymous || name.len() >= UNGUESSABLE_BYTES
    }

    /// For what is beyond anonymous visitors: listing tasks, and the extended card.
    pub fn check_is_known(&self) -> Result<(), Refusal> {
        if self.is_anonymous { Err(no_token()) } else { Ok(()) }
    }
}

impl Permit {
    pub fn caller_name(&self) -> &str {
        self.peer.as_ref().map_or(OPERATOR, |peer| &peer.name)
    }
}

impl Policy {
    /// The agent that a public route names, or the default one. A disabled agent looks like a missing one.
    pub fn reachable_agent(&self, name: Option<&str>) -> Result<&Arc<Agent>, Refusal> {
        let agent = name.map_or_else(|| self.default_agent(), |name| self.agent_named(name));
        agent.filter(|agent| agent.inbound).ok_or_else(Refusal::no_such_agent)
    }

    /// A wrong token is refused even where no token at all would do.
    pub fn authenticate(&self, agent: &Agent, token: Option<TokenHash>) -> Result<Caller, Refusal> {
        let peer = match &token {
            Some(token) => self.peer_with_token(token).ok_or_else(bad_token)?,
            None => self.open_to_anyone(agent.id).ok_or_else(no_token)?,
        };
        let caller = Caller {
            agent: agent.id,
            peer: Some(peer.id),
            shown: token.map(Credential::Token),
            is_anonymous: peer.anonymous,
        };
        self.standing(&caller)?;
        Ok(caller)
    }

    /// Who a token is on the chat and MCP routes, at each agent that it can call: a peer at its own, and the operator's key at all.
    pub fn token_callers(&self, token: Option<TokenHash>, only: Option<AgentId>) -> Result<Vec<Caller>, Refusal> {
        let is_meant = |agent: &&Arc<Agent>| only.is_none_or(|only| only == agent.id);
        let token = token.ok_or_else(no_token)?;
        if self.api_key(&token).is_some_and(|key| key.scope == KeyScope::Chat) {
            let caller = |agent: &Arc<Agent>| Caller::with_api_key(agent.id, token);
            return Ok(self.agents().filter(is_meant).filter(|agent| agent.inbound).map(caller).collect());
        }
        let agent = self
            .peer_with_token(&token)
            .and_then(|peer| self.agent(peer.agent))
            .filter(is_meant)
            .ok_or_else(bad_token)?;
        Ok(vec![self.authenticate(agent, Some(token))?])
    }

    /// The key behind a request to the admin API. Neither a peer's token nor a chat key is one.
    pub fn admin_key(&self, token: Option<TokenHash>, changes: bool) -> Result<&ApiKey, Refusal> {
        match token.and_then(|token| self.api_key(&token)) {
            Some(key) if key.scope == KeyScope::Admin || key.scope == KeyScope::Read && !changes => Ok(key),
            Some(ApiKey { scope: KeyScope::Read, .. }) => {
                Err(Reason::ForbiddenScope.because("this key only reads; use one with the scope admin"))
            }
            _ => Err(Reason::Unauthenticated.because(
                "give a key from `writ api-key create NAME --scope read|admin`, or sign in with `writ console`",
            )),
        }
    }

    /// The allowlist, for both steps of a handshake.
    pub fn allow_handshake(&self, agent: &Agent, fingerprint: Fingerprint) -> Result<(&Arc<Peer>, PeerKey), Refusal> {
        let peer = self.peer_with_key(agent.id, fingerprint).filter(|peer| peer.enabled);
        peer.and_then(|peer| Some((peer, peer.key?))).ok_or_else(|| {
            Reason::PeerNotAllowed.because("this agent's operator has not added and enabled your fingerprint")
        })
    }

    /// The holder of a handshake's token, and the key that must have signed its request's proof.
    pub fn authenticate_key(
        &self,
        agent: &Agent,
        claims: &Claims,
        now: Timestamp,
    ) -> Result<(Caller, PublicKey), Refusal> {
        let (peer, key) = self.allow_handshake(agent, claims.cnf.jkt).map_err(|_| bad_token())?;
        if now.millis() / 1000 >= claims.exp || key.bound && !claims.bound {
            return Err(Reason::Unauthenticated.because("the token is no longer valid; shake hands again"));
        }
        let shown = Some(Credential::Key(key.public));
        Ok((Caller { agent: agent.id, peer: Some(peer.id), shown, is_anonymous: false }, key.public))
    }

    /// The agent's anonymous peer, while it is enabled.
    pub fn open_to_anyone(&self, agent: AgentId) -> Option<&Arc<Peer>> {
        self.anonymous_peer(agent).filter(|peer| peer.enabled)
    }

    /// Today's name of a task's owner, unless it has been removed.
    pub fn owner_name(&self, agent: AgentId, owner: Owner) -> Option<&str> {
        self.owning_peer(owner).map(|peer| peer.name.as_str()).or((owner == agent.into()).then_some(OPERATOR))
    }

    /// The caller's agent and peer, if both are still enabled and the token or key is still the peer's.
    pub fn standing(&self, caller: &Caller) -> Result<(&Arc<Agent>, Option<&Arc<Peer>>), Refusal> {
        let agent = self.agent(caller.agent).ok_or_else(Refusal::no_such_agent)?;
        let peer = match (caller.peer, caller.shown) {
            (None, None) => return Ok((agent, None)),
            // An admin key is the operator's hand, and reaches a disabled agent too. A chat key uses the public routes.
            (None, Some(Credential::Token(token)))
                if self.api_key(&token).is_some_and(|key| agent.inbound || key.scope != KeyScope::Chat) =>
            {
                return Ok((agent, None));
            }
            _ if !agent.inbound => return Err(Refusal::no_such_agent()),
            (peer, _) => peer.ok_or_else(bad_token)?,
        };
        let peer = self.peer(peer).filter(|peer| peer.agent == agent.id && peer.enabled);
        let peer = peer.filter(|peer| match caller.shown {
            Some(Credential::Token(token)) => peer.token == Some(token),
            Some(Credential::Key(key)) => peer.key.is_some_and(|pinned| pinned.public == key),
            None => true,
        });
        let peer = peer.ok_or_else(bad_token)?;
        Ok((agent, Some(peer)))
    }

    /// The skills on an agent's card, for a peer or a stranger.
    pub fn listed_skills(&self, agent: AgentId, peer: Option<&Peer>) -> impl Iterator<Item = &Arc<Skill>> {
        let listed = move |skill: &Skill| {
            skill.exposure == Exposure::Public || peer.is_some_and(|peer| in_scope(Some(peer), skill))
        };
        self.skills_of(agent).filter(move |skill| listed(skill) && !skill.is_blocked())
    }

    /// The skills that a peer, or the operator, can run now.
    pub fn callable_skills(&self, agent: AgentId, peer: Option<&Peer>) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills_of(agent).filter(move |skill| in_scope(peer, skill) && !skill.is_blocked())
    }

    /// The skills that a peer with the widest scope could run now.
    pub fn exposed_skills(&self, agent: AgentId) -> impl Iterator<Item = &Arc<Skill>> {
        self.callable_skills(agent, None).filter(|skill| skill.exposure != Exposure::Hidden)
    }

    /// The skill of a new task: the one named, the peer's default, the agent's, or the only one in scope.
    pub fn choose_skill(&self, caller: &Caller, named: Option<&str>) -> Result<SkillId, Refusal> {
        let (agent, peer) = self.standing(caller)?;
        let peer = peer.map(Arc::as_ref);
        if let Some(name) = named {
            return self.skill_named(agent.id, name).map(|skill| skill.id).ok_or_else(forbidden);
        }
        // The agent's default is for everyone, so a peer that cannot reach it passes on to the next choice.
        let agent_default = agent.default_skill.filter(|id| self.skill(*id).is_some_and(|skill| in_scope(peer, skill)));
        if let Some(id) = peer.and_then(|peer| peer.default_skill).or(agent_default) {
            return Ok(id);
        }
        let mut choices: Vec<&Arc<Skill>> = self.callable_skills(agent.id, peer).collect();
        if choices.is_empty() {
            // Choosing a blocked skill lets `permit` say why it does not run.
            choices.extend(self.skills_of(agent.id).find(|skill| in_scope(peer, skill)));
        }
        match choices[..] {
            [] => Err(forbidden()),
            [only] => Ok(only.id),
            _ => {
                let names = choices.iter().map(|skill| skill.name()).collect::<Vec<_>>().join(", ");
                Err(Reason::SkillRequired
                    .because(format!("name a skill as `skillId` in the message's metadata: one of {names}")))
            }
        }
    }

    /// May this caller start a call to this skill?
    pub fn permit(&self, caller: &Caller, skill: SkillId) -> Result<Permit, Refusal> {
        self.permit_version(caller, skill, self.skill(skill).map(|skill| skill.digest).unwrap_or_default())
    }

    /// May this caller run this version of it? A task stays on the version that it began with.
    pub fn permit_version(&self, caller: &Caller, skill: SkillId, digest: Digest) -> Result<Permit, Refusal> {
        let (agent, peer, skill) = self.reach_version(caller, skill, digest)?;
        if skill.is_blocked() {
            return Err(Refusal::tool_not_granted(skill.name()));
        }
        let api_key = caller.api_key().and_then(|key| self.api_key(&key)).map(|key| key.name.clone());
        Ok(Permit { agent: agent.clone(), peer: peer.cloned(), skill: skill.clone(), api_key, caller: caller.clone() })
    }

    /// What [`permit_version`](Self::permit_version) would say to a peer that showed its credential, or to the operator.
    /// It proves nothing, so it gives out no [`Permit`], without which nothing runs.
    pub fn would_run(&self, peer: Option<&Peer>, version: &Skill) -> Result<RunningCall, Reason> {
        let caller = self.stand_in(version.agent, peer)?;
        let permit = self.permit_version(&caller, version.id, version.digest).map_err(|refusal| refusal.reason)?;
        Ok(permit.running(KvSpace::of_task(self, version.id, caller.owner(), ""), 0))
    }

    /// Why a call for a skill that does not exist would be refused.
    pub fn would_refuse_unknown_skill(&self, agent: AgentId, peer: Option<&Peer>) -> Reason {
        let standing =
            self.stand_in(agent, peer).and_then(|caller| self.standing(&caller).map_err(|refusal| refusal.reason));
        standing.err().unwrap_or(forbidden().reason)
    }

    fn stand_in(&self, agent: AgentId, peer: Option<&Peer>) -> Result<Caller, Reason> {
        let Some(peer) = peer else { return Ok(Caller::operator(agent)) };
        self.agent(agent).filter(|agent| agent.inbound).ok_or(Refusal::no_such_agent().reason)?;
        let shown = peer.key.map(|key| Credential::Key(key.public)).or(peer.token.map(Credential::Token));
        if shown.is_none() && !peer.anonymous {
            return Err(Reason::Unauthenticated);
        }
        Ok(Caller { agent, peer: Some(peer.id), shown, is_anonymous: peer.anonymous })
    }

    /// The version may be blocked.
    pub(super) fn reach_version(
        &self,
        caller: &Caller,
        skill: SkillId,
        digest: Digest,
    ) -> Result<Reached<'_>, Refusal> {
        let (agent, peer) = self.standing(caller)?;
        let current =
            self.skill(skill).filter(|skill| skill.agent == agent.id && in_scope(peer.map(Arc::as_ref), skill));
        let name = current.ok_or_else(forbidden)?.name();
        Ok((agent, peer, self.version(skill, digest).ok_or_else(|| Refusal::tool_not_granted(name))?))
    }
}

pub(super) fn in_scope(peer: Option<&Peer>, skill: &Skill) -> bool {
    peer.is_none_or(|peer| skill.exposure != Exposure::Hidden && peer.scope.covers(skill.name()))
}

fn no_token() -> Refusal {
    Reason::Unauthenticated.because("send `Authorization: Bearer TOKEN`, with a token from this agent's operator")
}

fn bad_token() -> Refusal {
    Reason::Unauthenticated
        .because("the token is not valid for this agent, or lacks `Bearer` before it; its operator can issue a new one")
}

/// One answer for a skill that is unknown, hidden or out of scope.
pub(super) fn forbidden() -> Refusal {
    Reason::ForbiddenScope
        .because("no such skill is open to you; fetch the agent's card with your token to see those that are")
}
