//! `a2a-send`: messages to the peers that its rules name.

use std::collections::BTreeSet;

use url::Url;

use super::{
    Capability, Context, Facts, Name, ParsedRule, Rules, Sought, TAKES_NO_SECRET, TAKES_NO_TARGETS, declared_or,
    source_under, without_function,
};
use crate::artifact::Tool;
use crate::policy::{
    AgentId, Allowed, CallDenied, Decider, DenialKind, Denied, Effects, Flow, Granting, Peer, PeerId, Policy, Rule,
    Skill, Source, Target, Term, is_name,
};

pub struct A2aSend;

pub struct PeerAction {
    /// A peer's name, or the URL of its card.
    pub peer: String,
    /// False for a look at a task, which passes no request on.
    pub sends: bool,
    /// All that the message has, as text.
    pub sent: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub struct PeerAccess {
    pub agent: AgentId,
    pub peer: PeerId,
    name: String,
    /// Pointing the peer elsewhere revokes a call in flight.
    urls: Vec<Url>,
}

impl Capability for A2aSend {
    const TOOL: Tool = Tool::A2aSend;
    const FACTS: Facts = Facts {
        is_slow: true,
        waits: true,
        spends_tokens: false,
        calls_peers: true,
        has_targets: true,
        terms: &[Term::Trusted, Term::Confirm],
        unconfirmed: &["poll"],
        implied_rule: None,
        has_many_rules: true,
        continues_rule: |_, _| false,
        example: None,
    };
    /// The peer's name.
    type Rule = String;
    type Action = PeerAction;
    type Handle = PeerAccess;

    fn parse_rule(text: &str) -> Result<ParsedRule<Self>, &'static str> {
        let rule = || ParsedRule { text: text.to_owned(), slot: text.to_owned(), meaning: text.to_owned() };
        is_name(text).then(rule).ok_or("it takes the names of peers, as `writ peer list` shows them")
    }

    fn declared_rule(text: &str) -> Result<Option<&str>, &'static str> {
        Ok(Some(text))
    }

    /// The operator may also give a peer's fingerprint, or the URL of its card.
    fn resolve_rule(Granting { policy, agent, .. }: &Granting, text: &str) -> Result<String, String> {
        let peer = policy.peers_of(agent.id).find(|peer| is_meant(peer, text));
        let peer = peer.or_else(|| policy.peer_with_key(agent.id, text.parse().ok()?)).ok_or_else(|| {
            format!("the agent {0} has no peer `{text}`; see `writ peer list --agent {0}`", agent.name)
        })?;
        peer.remote.as_ref().map(|_| peer.name.clone()).ok_or_else(|| CallDenied::NoUrl(peer.name.clone()).to_string())
    }

    fn expand(_: &Policy, _: &Self::Rule) -> Option<Vec<String>> {
        None
    }

    fn check_targets(_: &Policy, _: &Self::Rule, _: &BTreeSet<String>) -> Result<(), String> {
        TAKES_NO_TARGETS
    }

    fn check_secret(_: &String) -> Result<(), &'static str> {
        TAKES_NO_SECRET
    }

    /// A peer, and then perhaps the message.
    fn parse_action(_: &Context, _: Rules<Self>, words: &str) -> Result<Option<PeerAction>, Denied> {
        let rest = without_function(words, &["send", "poll"]);
        let (peer, message) = rest.split_once(' ').unwrap_or((rest, ""));
        let sent = vec![message.to_owned()];
        Ok((!words.is_empty()).then(|| PeerAction { peer: peer.to_owned(), sends: !words.starts_with("poll "), sent }))
    }

    fn decide(context: &Context, rules: Rules<Self>, action: &PeerAction) -> Result<Allowed<PeerAccess>, Denied> {
        let Context { decider, agent, call, .. } = context;
        let policy = decider.policy;
        let mut granted = rules.iter().filter_map(|(_, name)| policy.peer_named(agent.id, name));
        let peer = granted.find(|peer| is_meant(peer, &action.peer)).ok_or_else(|| {
            let denied = Denied::new("NO_RULE", "no such peer is granted; `peers` lists those that are");
            match policy.peers_of(agent.id).find(|peer| is_meant(peer, &action.peer)) {
                Some(peer) => denied.at(&peer.name).mended_by(peer.name.clone()),
                None => denied,
            }
        })?;
        let name = &peer.name;
        let route = policy.permit_call(agent.id, peer.id).map_err(|cause| call_denied(&cause).at(name).by(name))?;
        let urls = Vec::from_iter(route.remote.urls().cloned());
        urls.iter()
            .try_for_each(|url| decider.check_address(url, peer.allow_private))
            .map_err(|denial| Denied::address(denial).at(name).by(name))?;
        if action.sends {
            let too_deep = |refusal: crate::a2a::Refusal| Denied::new(refusal.reason.name(), refusal.message);
            let checked = decider.limits.check_depth(call.depth.saturating_add(1));
            checked.map_err(|refusal| too_deep(refusal).told_as(DenialKind::OverLimit).by(name))?;
        }
        Ok(Allowed::new(Some(name), PeerAccess { agent: agent.id, peer: peer.id, name: name.clone(), urls }))
    }

    fn subject(action: &PeerAction) -> Option<String> {
        Some(action.peer.clone())
    }

    fn explain(access: &PeerAccess) -> Vec<String> {
        vec![format!("it is granted the peer `{}`", access.name)]
    }

    fn destination(PeerAccess { name, urls, .. }: &PeerAccess) -> String {
        format!("the peer {name}, at {}", Vec::from_iter(urls.iter().map(Url::as_str)).join(" and "))
    }

    /// The rule names the peer.
    fn targets(_: Rules<Self>, action: &PeerAction, _: &PeerAccess, _: &str) -> Vec<Vec<Target>> {
        let mut targets = Vec::new();
        action.sent.iter().for_each(|text| Target::add_those_in(text, "in the message", &mut targets));
        vec![targets]
    }

    /// A poll may fetch the answer to a message that a steered task wrote, so it names no targets.
    fn source(rules: Rules<Self>, action: &PeerAction, access: &PeerAccess, _: &str) -> Source {
        match source_under(rules.iter().find(|(_, name)| **name == access.name).map(|(rule, _)| rule)) {
            Source::NamesTargets if !action.sends => Source::SteersNothing,
            source => source,
        }
    }

    fn chosen_values(action: &PeerAction, _: &PeerAccess) -> Vec<String> {
        action.sent.clone()
    }

    fn covers(old: Rules<Self>, new: Rules<Self>) -> bool {
        new.iter().all(|(rule, wanted)| {
            old.iter().any(|(Rule { terms: held, .. }, name)| {
                name == wanted && rule.terms.keeps_confirmation_of(held) && rule.terms.trusts_no_more_than(held)
            })
        })
    }

    /// Only to the peers that may be called now.
    fn flows(policy: &Policy, skill: &Skill, rules: Rules<Self>) -> Vec<Flow> {
        let effects = Effects { reads_private: false, reads_untrusted: true, sends: true, changes: true };
        Vec::from_iter(rules.iter().filter_map(|(rule, name)| {
            let route = policy.permit_call(skill.agent, policy.peer_named(skill.agent, name)?.id).ok()?;
            Some(Flow {
                secret: route.remote.secret,
                allow_private: route.peer.allow_private,
                peer: Some(name.clone()),
                ..Flow::new(Self::TOOL, &format!("peer {name}"), Some(rule), effects)
            })
        }))
    }

    fn witnesses(
        Context { decider, agent, .. }: &Context,
        _: Rules<Self>,
        name: Option<&String>,
        Sought { url, path }: &Sought,
    ) -> impl Iterator<Item = PeerAction> {
        let witness = name.filter(|_| path.is_none()).and_then(|name| {
            let remote = decider.policy.peer_named(agent.id, name)?.remote.as_ref()?;
            // A peer's card may send its calls to any path of its origin.
            let is_sought = url.iter().all(|(_, url)| remote.urls().any(|own| url.origin() == own.origin()));
            is_sought.then(|| PeerAction { peer: name.clone(), sends: false, sent: Vec::new() })
        });
        witness.into_iter()
    }

    fn lacking_rules(declared: &[String], granted: Option<Rules<Self>>) -> Vec<String> {
        if granted.is_none_or(Rules::is_empty) { declared_or(declared, "PEER") } else { Vec::new() }
    }

    fn check_usable(_: Decider, _: &Rule, _: &Self::Rule) -> Result<(), Denied> {
        Ok(())
    }

    fn names(rules: Rules<Self>) -> Vec<Name> {
        rules.iter().map(|(_, name)| Name::Peer(name.clone())).collect()
    }
}

impl PeerAccess {
    /// The peer sees one caller, this agent. To keep the skill's callers apart, a remote task or context may be named
    /// only by the caller whose `exchanges` with the peer produced it.
    pub fn check_is_own(&self, exchanges: usize) -> Result<(), Denied> {
        let denied = || Denied::new("NOT_OWN", "no such remote task or context; use one that an answer gave");
        if exchanges > 0 { Ok(()) } else { Err(denied().told_as(DenialKind::NotFound).at(&self.name)) }
    }

    /// For when the store finds the trace's meter full.
    pub fn trace_is_spent(limit: u64) -> Denied {
        Denied::new("TRACE_BUDGET", format!("this trace has had its {limit} sends")).told_as(DenialKind::OverLimit)
    }
}

/// The cause names the operator's commands and secrets, so the skill is not told it.
pub fn call_denied(cause: &dyn std::fmt::Display) -> Denied {
    Denied::new("CALL_NOT_ALLOWED", "the operator does not allow calls to this peer now").because(cause.to_string())
}

fn is_meant(peer: &Peer, meant: &str) -> bool {
    peer.name == meant
        || peer.remote.as_ref().is_some_and(|remote| meant.parse().is_ok_and(|url| remote.has_card_at(&url)))
}
