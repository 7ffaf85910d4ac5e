//! A reviewer's word that a finding is known and tolerated, for as long as what it is about grows no wider.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approval::Destinations;
use super::grant::GrantLines;
use super::{Agent, Contents, Exposure, Grant, Peer, Policy, Skill};

/// The names are stable: programs switch on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Anonymous,
    Exfiltration,
    Injection,
    PrivateNetwork,
    SharedMount,
    Unsigned,
    Unused,
    Wildcard,
}

/// It accepts every finding of one kind about one skill or peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    pub finding: FindingKind,
    pub agent: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    pub reason: String,
    /// Who accepted it, in their own word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The most that the skill may be exposed. Without it, any exposure is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exposure: Option<Exposure>,
    /// The widest grant that the skill may have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    grants: GrantLines,
    /// Where the skill's models and peers may lead. One that is not listed may lead anywhere.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    destinations: Destinations,
    /// The skills that the peer may be able to call, each with its widest grant.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    skills: BTreeMap<String, GrantLines>,
}

/// What a finding is about. A skill may be any of its versions.
#[derive(Clone, Copy)]
pub enum Party<'a> {
    Skill(&'a Skill),
    Peer(&'a Peer),
}

/// The findings that one acceptance is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Risk {
    pub finding: FindingKind,
    pub skill: Option<String>,
    pub peer: Option<String>,
}

impl Acceptance {
    /// Of `party` as it stands.
    pub fn new(policy: &Policy, agent: &Agent, finding: FindingKind, party: Party, reason: &str) -> Self {
        let Risk { skill, peer, .. } = Risk::of(finding, party);
        let mut acceptance = Self {
            finding,
            agent: agent.name.clone(),
            skill,
            peer,
            reason: reason.trim().to_owned(),
            by: None,
            exposure: None,
            grants: GrantLines::new(),
            destinations: Destinations::new(),
            skills: BTreeMap::new(),
        };
        match party {
            Party::Skill(skill) => {
                acceptance.exposure = Some(skill.exposure);
                acceptance.grants = skill.grant.lines();
                acceptance.destinations = policy.models_and_peers_of(skill);
            }
            Party::Peer(peer) => {
                let skills = reachable(policy, peer).map(|skill| (skill.name().to_owned(), skill.grant.lines()));
                acceptance.skills = skills.collect();
            }
        }
        acceptance
    }

    pub fn is_about(&self, agent: &str, Risk { finding, skill, peer }: &Risk) -> bool {
        self.agent == agent && self.finding == *finding && self.skill == *skill && self.peer == *peer
    }

    /// What `party` has that this does not cover, each in words. While there is nothing, the finding is accepted.
    pub fn gaps(&self, policy: &Policy, party: Party) -> Vec<String> {
        let beyond =
            |lines: &GrantLines, skill: &Skill| Grant::from_lines(lines).unwrap_or_default().gaps(&skill.grant);
        match party {
            Party::Skill(skill) => {
                let mut gaps = beyond(&self.grants, skill);
                let is_more_exposed = self.exposure.is_some_and(|most| skill.exposure > most);
                gaps.extend(is_more_exposed.then(|| format!("that it is {}", skill.exposure.name())));
                for (label, today) in policy.models_and_peers_of(skill) {
                    let has_moved = self.destinations.get(&label).is_some_and(|accepted| *accepted != today);
                    gaps.extend(has_moved.then(|| format!("where the {label} now leads")));
                }
                gaps
            }
            Party::Peer(peer) => {
                let of_skill = |skill: &Skill| match self.skills.get(skill.name()) {
                    Some(lines) => {
                        beyond(lines, skill).iter().map(|gap| format!("{gap} of {}", skill.name())).collect()
                    }
                    None => vec![format!("the skill {}", skill.name())],
                };
                reachable(policy, peer).flat_map(of_skill).collect()
            }
        }
    }

    /// For one that a person wrote.
    pub fn check(&self) -> Result<(), String> {
        if self.skill.is_some() == self.peer.is_some() {
            return Err("give either `skill` or `peer`".to_owned());
        }
        if self.reason.trim().is_empty() {
            return Err("its `reason` is empty; say why the finding can be tolerated".to_owned());
        }
        self.skills.values().chain([&self.grants]).try_for_each(|lines| Grant::from_lines(lines).map(drop))
    }

    pub(super) fn has_party_in(&self, Contents { agents, skills, peers, .. }: &Contents) -> bool {
        let Some(agent) = agents.iter().find(|agent| agent.name == self.agent) else { return false };
        skills.iter().any(|skill| skill.agent == agent.id && Some(skill.name()) == self.skill.as_deref())
            || peers.iter().any(|peer| peer.agent == agent.id && Some(&peer.name) == self.peer.as_ref())
    }
}

impl Risk {
    pub fn of(finding: FindingKind, party: Party) -> Self {
        match party {
            Party::Skill(skill) => Self { finding, skill: Some(skill.name().to_owned()), peer: None },
            Party::Peer(peer) => Self { finding, skill: None, peer: Some(peer.name.clone()) },
        }
    }
}

/// A skill that is blocked for now counts too, so that mending it widens nothing unseen.
fn reachable<'a>(policy: &'a Policy, peer: &'a Peer) -> impl Iterator<Item = &'a Skill> {
    let skills = policy.skills_of(peer.agent).map(|skill| &**skill);
    skills.filter(|skill| {
        peer.kind() != "outbound" && skill.exposure != Exposure::Hidden && peer.scope.covers(skill.name())
    })
}

impl FindingKind {
    const ALL: [Self; 8] = [
        Self::Anonymous,
        Self::Exfiltration,
        Self::Injection,
        Self::PrivateNetwork,
        Self::SharedMount,
        Self::Unsigned,
        Self::Unused,
        Self::Wildcard,
    ];
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for FindingKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|kind| kind.to_string() == name);
        known.ok_or_else(|| format!("expected one of {}", Self::ALL.map(|kind| kind.to_string()).join(", ")))
    }
}

impl fmt::Display for Acceptance {
    /// Such as `exfiltration of the skill main/search`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.skill.is_some() { "skill" } else { "peer" };
        let name = self.skill.as_ref().or(self.peer.as_ref()).map_or("", String::as_str);
        write!(f, "{} of the {what} {}/{name}", self.finding, self.agent)
    }
}
