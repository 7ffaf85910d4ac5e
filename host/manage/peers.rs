//! Adding, changing and removing peers.

use serde::Serialize;
use url::Url;

use super::change::Change;
use super::lookup::{find_agent, find_peer, find_skill};
use super::operator_tasks;
use super::{Host, Result, check_name, refuse};
use crate::a2a::Timestamp;
use crate::a2a::outbound::Protocol;
use crate::artifact::is_skill_name;
use crate::policy::{Agent, Allowance, OPERATOR, Peer, PeerId, Policy, Scope, Skill};
use crate::store::Contact;
use crate::trust::{Fingerprint, Token};

/// What to set on a peer. What is `None` stays as it is.
#[derive(Clone, Default)]
pub struct PeerChanges {
    pub scope: Option<Vec<String>>,
    /// The empty name clears it.
    pub default_skill: Option<String>,
    pub rate: Option<Allowance>,
    pub concurrency: Option<Allowance>,
    pub deduplicate: Option<bool>,
    pub allow_private: Option<bool>,
}

#[derive(Debug, Serialize)]
pub struct PeerView {
    pub name: String,
    pub agent: String,
    /// `key`, `token` or `anonymous`: how it authenticates. `outbound` for one that is only called.
    pub kind: &'static str,
    pub fingerprint: Option<Fingerprint>,
    /// Whether its challenges and proofs must be bound.
    pub bound: bool,
    /// Its card, if it can be called.
    pub url: Option<Url>,
    pub protocol: Option<Protocol>,
    pub secret: Option<String>,
    pub last_seen: Option<Timestamp>,
    pub last_error: Option<String>,
    pub last_error_at: Option<Timestamp>,
    /// What `{caller}` in a mount stands for.
    pub folder: String,
    pub enabled: bool,
    pub scope: Scope,
    /// The skills that its scope lets it call now.
    pub skills: Vec<String>,
    pub default_skill: Option<String>,
    pub rate: Allowance,
    pub concurrency: Allowance,
    pub deduplicate: bool,
    pub allow_private: bool,
}

pub async fn list(host: &Host, agent: Option<&str>) -> Result<Vec<PeerView>> {
    let policy = host.policy().await?;
    let agent = find_agent(&policy, agent)?;
    let mut views = Vec::new();
    for peer in policy.peers_of(agent.id) {
        views.push(view(host, &policy, agent, peer, host.store.contact(peer.id).await?));
    }
    Ok(views)
}

pub async fn show(host: &Host, agent: Option<&str>, name: &str) -> Result<PeerView> {
    let policy = host.policy().await?;
    let agent = find_agent(&policy, agent)?;
    let peer = find_peer(&policy, agent, name)?;
    Ok(view(host, &policy, agent, peer, host.store.contact(peer.id).await?))
}

/// How many messages were sent to it, and how many tasks it started here, as far as they are still kept.
pub async fn call_counts(host: &Host, agent: Option<&str>, name: &str) -> Result<(u64, u64)> {
    let policy = host.policy().await?;
    let sent = host.store.count_exchanges(find_peer(&policy, find_agent(&policy, agent)?, name)?.id).await?;
    Ok((sent, operator_tasks::list(host, agent, Some(name), Default::default()).await?.1))
}

/// The peer starts enabled: handing over the token is the operator's yes.
pub async fn add_token_peer(host: &Host, agent: Option<&str>, name: &str, changes: &PeerChanges) -> Result<Token> {
    let token = Token::generate();
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let peer = Peer { token: Some(token.hash()), ..new_peer(policy, agent, name)? };
        put_changed_peer(host, "peer.add", policy, agent, peer, changes, change)
    })
    .await?;
    Ok(token)
}

/// Opens the agent to everyone who can reach it.
pub async fn add_anonymous_peer(host: &Host, agent: Option<&str>, name: &str, changes: &PeerChanges) -> Result<()> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        if let Some(Peer { name, .. }) = policy.anonymous_peer(agent.id).map(|peer| &**peer) {
            return refuse(format!(
                "{} already has the anonymous peer {name}; change it with `writ peer set {name}`",
                agent.name
            ));
        }
        let peer = Peer { anonymous: true, ..new_peer(policy, agent, name)? };
        put_changed_peer(host, "peer.add", policy, agent, peer, changes, change)
    })
    .await
}

pub async fn set(host: &Host, agent: Option<&str>, name: &str, changes: &PeerChanges) -> Result<()> {
    change_peer(host, agent, name, |policy, agent, peer, change| {
        // A narrower scope shuts the peer out of a skill. Its network is part of what a reviewer approved.
        change.is_meant_to_stop = changes.allow_private.is_none();
        put_changed_peer(host, "peer.set", policy, agent, peer, changes, change)
    })
    .await
}

pub async fn switch(host: &Host, agent: Option<&str>, name: &str, enabled: bool) -> Result<()> {
    change_peer(host, agent, name, |_, agent, peer, change| {
        change.is_meant_to_stop = !enabled;
        change.put_peer(if enabled { "peer.enable" } else { "peer.disable" }, agent, &Peer { enabled, ..peer });
        Ok(())
    })
    .await
}

/// The old token stops working. The peer keeps its tasks and stored keys.
pub async fn rotate_token(host: &Host, agent: Option<&str>, name: &str) -> Result<Token> {
    let token = Token::generate();
    change_peer(host, agent, name, |_, agent, peer, change| {
        if peer.token.is_none() {
            return refuse(format!("{name} has no token; for a peer that has, run `writ peer add NAME --token`"));
        }
        change.put_peer("peer.rotate-token", agent, &Peer { token: Some(token.hash()), ..peer });
        Ok(())
    })
    .await?;
    Ok(token)
}

pub async fn remove(host: &Host, agent: Option<&str>, name: &str) -> Result<()> {
    change_peer(host, agent, name, |policy, agent, peer, change| {
        // A later peer of that name inherits no grant.
        for mut skill in policy.skills_of(agent.id).map(|skill| Skill::clone(skill)) {
            let taken =
                Vec::from_iter(skill.grants_mut().flat_map(|grant| grant.retain_peers(|name| name != peer.name)));
            if let Some((tool, _)) = taken.first() {
                change.put_grant("revoke", agent, &skill, *tool, std::slice::from_ref(&peer.name));
            }
        }
        change.draft.peers.retain(|known| known.id != peer.id);
        change.record("peer.remove", agent).peer = Some(peer.name);
        Ok(())
    })
    .await
}

pub(super) async fn change_peer(
    host: &Host,
    agent: Option<&str>,
    name: &str,
    plan: impl Fn(&Policy, &Agent, Peer, &mut Change) -> Result<()>,
) -> Result<()> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        plan(policy, agent, find_peer(policy, agent, name)?.clone(), change)
    })
    .await
}

pub(super) fn put_changed_peer(
    host: &Host,
    event: &str,
    policy: &Policy,
    agent: &Agent,
    mut peer: Peer,
    changes: &PeerChanges,
    change: &mut Change,
) -> Result<()> {
    if let Some(names) = &changes.scope {
        peer.scope = Scope(names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect());
    }
    if let Some(name) = peer.scope.0.iter().find(|name| *name != Scope::EVERY_SKILL && !is_skill_name(name)) {
        return refuse(format!("`{name}` is no skill's name; give names with commas between them, or '*'"));
    }
    if let Some(name) = &changes.default_skill {
        peer.default_skill =
            (!name.is_empty()).then(|| find_skill(policy, agent, name).map(|skill| skill.id)).transpose()?;
    }
    if let Some(skill) =
        peer.default_skill.and_then(|id| policy.skill(id)).filter(|skill| !peer.scope.covers(skill.name()))
    {
        return refuse(format!(
            "the default skill {} is outside the scope; widen --scope, or change --default-skill",
            skill.name()
        ));
    }
    peer.rate = changes.rate.or(peer.rate);
    peer.concurrency = changes.concurrency.or(peer.concurrency);

    peer.deduplicate = changes.deduplicate.unwrap_or(peer.deduplicate);
    peer.allow_private = changes.allow_private.unwrap_or(peer.allow_private);
    if peer.anonymous && peer.deduplicate {
        return refuse("anonymous visitors would be given each other's tasks; leave out --deduplicate");
    }

    let view = view(host, policy, agent, &peer, Contact::default());
    let PeerView { kind, enabled, scope, rate, concurrency, deduplicate, allow_private, .. } = &view;
    let record = change.put_peer(event, agent, &peer);
    record.detail = Some(format!(
        "kind={kind} enabled={enabled} scope={scope} rate={rate} concurrency={concurrency} deduplicate={deduplicate} allow_private={allow_private}{}",
        describe_reach(&peer)
    ));
    record.skill = view.default_skill;
    Ok(())
}

fn view(host: &Host, policy: &Policy, agent: &Agent, peer: &Peer, contact: Contact) -> PeerView {
    let remote = peer.remote.as_ref();
    let (last_error_at, last_error) = contact.error.unzip();
    PeerView {
        name: peer.name.clone(),
        agent: agent.name.clone(),
        kind: peer.kind(),
        fingerprint: peer.key.map(|key| key.public.fingerprint()),
        bound: peer.key.is_some_and(|key| key.bound),
        url: remote.map(|remote| remote.card_url.clone()),
        protocol: remote.map(|remote| remote.protocol),
        secret: remote.and_then(|remote| remote.secret.clone()),
        last_seen: contact.seen,
        last_error,
        last_error_at,
        folder: peer.folder.clone(),
        enabled: peer.enabled,
        scope: peer.scope.clone(),
        skills: policy
            .callable_skills(agent.id, Some(peer))
            .filter(|_| peer.key.is_some() || remote.is_none())
            .map(|skill| skill.name().to_owned())
            .collect(),
        default_skill: peer.default_skill.and_then(|id| policy.skill(id)).map(|skill| skill.name().to_owned()),
        rate: host.settings.limits.rate_of(peer),
        concurrency: host.settings.limits.concurrency_of(peer),
        deduplicate: peer.deduplicate,
        allow_private: peer.allow_private,
    }
}

/// A peer with the default scope and limits, and no credential yet.
pub(super) fn new_peer(policy: &Policy, agent: &Agent, name: &str) -> Result<Peer> {
    check_name("a peer", name)?;
    if name == OPERATOR {
        return refuse(format!("`{OPERATOR}` is how skills and the audit trail know you; choose another name"));
    }
    if name.parse::<Fingerprint>().is_ok() {
        return refuse(format!("`{name}` would pass for a fingerprint; choose another name"));
    }
    if let Some(Peer { token: None, .. }) = policy.peer_named(agent.id, name).map(|peer| &**peer) {
        return refuse(format!(
            "{} already has a peer `{name}`; if it has a new key, run `writ peer refresh {name} --fingerprint HEX`, and otherwise give another NAME",
            agent.name
        ));
    }
    if policy.peer_named(agent.id, name).is_some() {
        return refuse(format!(
            "{} already has a peer `{name}`; for a new token, run `writ peer rotate-token {name}`",
            agent.name
        ));
    }
    let id = PeerId::generate();
    Ok(Peer {
        id,
        folder: policy.folder_for(name, id),
        agent: agent.id,
        name: name.to_owned(),
        enabled: true,
        token: None,
        anonymous: false,
        key: None,
        remote: None,
        scope: Scope::everything(),
        default_skill: None,
        rate: None,
        concurrency: None,
        deduplicate: false,
        allow_private: false,
    })
}

/// For the audit trail. Of the URL only the origin, since the rest may be a secret.
fn describe_reach(peer: &Peer) -> String {
    let key = peer.key.map(|key| format!(" fingerprint={} bound={}", key.public.fingerprint(), key.bound));
    let origin =
        peer.remote.as_ref().map(|remote| format!(" origin={}", remote.card_url.origin().ascii_serialization()));
    key.into_iter().chain(origin).collect()
}
