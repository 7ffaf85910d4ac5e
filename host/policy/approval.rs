//! A reviewer's signature over a file, its grant, and where the names in that grant lead.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::capabilities::Name;
use super::rule::StoredRule;
use super::{AgentId, Contents, Grant, Guard, Limits, Policy, Skill};
use crate::a2a::Timestamp;
use crate::artifact::{Size, Span, Tool};
use crate::trust::{Digest, Fingerprint, PrivateKey, jose};

const KIND: &str = "writ-approval+jwt";

const SECRET: &str = "secret ";

/// By a label such as `model local` or `secret github`, what that stands for.
pub(super) type Destinations = BTreeMap<String, String>;

/// By approval, the destinations that it does not sign, as they were when this host first had both it and them. A
/// reviewer never sees a secret's value, so those are always here. Entries outlive their approvals, so that adding an
/// approval again does not pin it anew.
pub type ApprovalPins = BTreeMap<Digest, Destinations>;

/// A JWS whose signature holds. Whether its reviewer is trusted is for [`Policy::approver`] to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(description = "A reviewer's approval, as a compact JWS.")]
#[non_exhaustive]
#[schemars(inline)]
pub struct Approval {
    text: String,
    pub reviewer: Fingerprint,
    pub terms: Approved,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ApprovedTerms")]
pub struct Approved {
    pub agent: String,
    pub skill: String,
    pub digest: Digest,
    #[schemars(with = "BTreeMap<Tool, Vec<StoredRule>>")]
    pub grant: Grant,
    memory_bytes: Bound,
    timeout_ms: Bound,
    call_tokens: Bound,
    day_tokens: Bound,
    /// The laxest guard that it may have. Without this key, that is the default one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<Guard>,
    /// Of its models, peers and MCP tools. An approval without this key is held to the host's pins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destinations: Option<Destinations>,
    pub time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Bound {
    most: u64,
    /// The skill had no limit of its own, and `most` was the host's.
    default: bool,
}

/// Why a skill lacks an approval.
#[derive(Clone, Debug, PartialEq)]
pub enum Unapproved {
    /// The host has none for its file.
    Never,
    /// The one for its file is signed with this key, which is no reviewer's.
    Untrusted(Fingerprint),
    /// With each rule or limit that this reviewer's does not cover, in words.
    Uncovered { reviewer: String, gaps: Vec<String> },
    /// One would hold, but for where these labels now lead.
    Repointed(Vec<String>),
}

impl Approval {
    pub fn sign(key: &PrivateKey, policy: &Policy, agent: &str, skill: &Skill, limits: &Limits) -> Self {
        let call = limits.for_skill(skill);
        let (call_tokens, day_tokens) = limits.tokens_of(skill);
        let terms = Approved {
            agent: agent.to_owned(),
            skill: skill.name().to_owned(),
            digest: skill.digest,
            grant: skill.grant.clone(),
            memory_bytes: Bound { most: call.memory.0, default: skill.limits.memory.is_none() },
            timeout_ms: Bound { most: call.timeout.0, default: skill.limits.timeout.is_none() },
            call_tokens: Bound { most: call_tokens, default: skill.tokens.call.is_none() },
            day_tokens: Bound { most: day_tokens, default: skill.tokens.day.is_none() },
            guard: skill.guard,
            destinations: Some(policy.visible_destinations(skill)),
            time: Timestamp::now(),
        };
        Self { text: jose::sign_with_key(key, KIND, &terms), reviewer: key.public().fingerprint(), terms }
    }

    pub(super) fn id(&self) -> Digest {
        Digest::of(self.text.as_bytes())
    }

    fn signs(&self, label: &str) -> bool {
        self.terms.destinations.is_some() && !label.starts_with(SECRET)
    }

    /// Leaves aside where names lead.
    fn covers(&self, agent: &str, skill: &Skill) -> bool {
        let terms = &self.terms;
        terms.digest == skill.digest
            && terms.agent == agent
            && terms.grant.covers(&skill.grant)
            && self.exceeded_limits(skill).next().is_none()
    }

    fn exceeded_limits(&self, skill: &Skill) -> impl Iterator<Item = &'static str> {
        let terms = &self.terms;
        let limits = [
            ("its memory limit", terms.memory_bytes, skill.limits.memory.map(|size| size.0)),
            ("its time limit", terms.timeout_ms, skill.limits.timeout.map(|span| span.0)),
            ("its tokens for a call", terms.call_tokens, skill.tokens.call),
            ("its tokens for a day", terms.day_tokens, skill.tokens.day),
        ];
        let is_within = |bound: Bound, own: Option<u64>| own.map_or(bound.default, |own| own <= bound.most);
        let exceeded = limits.into_iter().filter(move |(_, bound, own)| !is_within(*bound, *own));
        let is_laxer = skill.guard() > Guard::of(terms.guard, &skill.declaration);
        exceeded.map(|(name, ..)| name).chain(is_laxer.then_some("its laxer guard"))
    }
}

impl Contents {
    /// For a policy file, which may be older than an approval: keeps those of `old` that cover one of its skills, as it is
    /// to be or as it is on its way there.
    pub fn keep_approvals_of(&mut self, old: &Policy) {
        let covers_one = |approval: &&Approval| {
            self.skills.iter().filter(|skill| skill.name() == approval.terms.skill).any(|skill| {
                let retired = skill.retired.iter().map(|release| skill.with(release.clone()));
                let installed = old.skill(skill.id).map(|installed| Skill::clone(installed));
                let mut versions = [skill.clone(), skill.proposed()].into_iter().chain(installed).chain(retired);
                old.agent(skill.agent)
                    .is_some_and(|agent| versions.any(|version| approval.covers(&agent.name, &version)))
            })
        };
        let is_kept = |approval: &&Approval| self.trust.approvals.contains(approval) || covers_one(approval);
        let added = self.trust.approvals.iter().filter(|approval| !old.trust.approvals.contains(approval));
        self.trust.approvals = old.trust.approvals.iter().filter(is_kept).chain(added).cloned().collect();
    }
}

impl Policy {
    /// The name of a trusted reviewer who approved this file with this grant, or with a wider one, and with the
    /// destinations that it has today.
    pub fn approver(&self, skill: &Skill) -> Option<&str> {
        let holds = |approval: &&Approval| self.repointed(approval, skill.agent, &skill.grant).next().is_none();
        self.trust.reviewer_of(self.approvals_covering(skill).find(holds)?.reviewer)
    }

    /// Those of trusted reviewers that cover `skill`, leaving aside where its names lead.
    fn approvals_covering(&self, skill: &Skill) -> impl Iterator<Item = &Approval> {
        let agent = self.agent(skill.agent);
        self.trust.approvals.iter().filter(move |approval| {
            agent.is_some_and(|agent| approval.covers(&agent.name, skill))
                && self.trust.reviewer_of(approval.reviewer).is_some()
        })
    }

    pub fn approves(&self, skill: &Skill) -> bool {
        !self.trust.requires_approval || self.approver(skill).is_some()
    }

    /// The labels of those names in `grant` that lead elsewhere than they did for `approval`.
    pub fn repointed(&self, approval: &Approval, agent: AgentId, grant: &Grant) -> impl Iterator<Item = String> {
        let pins = self.approval_pins.get(&approval.id());
        self.destinations(agent, grant).into_iter().filter_map(move |(label, today)| {
            let approved = if approval.signs(&label) { approval.terms.destinations.as_ref() } else { pins };
            (approved.and_then(|approved| approved.get(&label)) != Some(&today)).then_some(label)
        })
    }

    /// Why no approval holds for `skill`, going by the one for its file that comes closest.
    pub fn unapproved(&self, skill: &Skill) -> Unapproved {
        if let Some(latest) = self.approvals_covering(skill).max_by_key(|approval| approval.terms.time) {
            return Unapproved::Repointed(self.repointed(latest, skill.agent, &skill.grant).collect());
        }
        let agent = self.agent(skill.agent).map_or("", |agent| &agent.name);
        let today = self.visible_destinations(skill);
        let gaps = |approval: &Approval| {
            let terms = &approval.terms;
            let mut gaps = terms.grant.gaps(&skill.grant);
            gaps.extend(approval.exceeded_limits(skill).map(str::to_owned));
            let approved = terms.destinations.iter().flatten();
            let moved = approved.filter(|(label, then)| today.get(*label).is_some_and(|now| now != *then));
            gaps.extend(moved.map(|(label, _)| format!("where the {label} leads")));
            gaps.extend((terms.agent != agent).then(|| format!("the agent {agent}")));
            gaps
        };
        let of_file = Vec::from_iter(self.trust.approvals.iter().filter(|it| it.terms.digest == skill.digest));
        let trusted = of_file.iter().filter_map(|it| Some((self.trust.reviewer_of(it.reviewer)?, gaps(it))));
        match (trusted.min_by_key(|(_, gaps)| gaps.len()), of_file.last()) {
            (Some((reviewer, gaps)), _) => Unapproved::Uncovered { reviewer: reviewer.to_owned(), gaps },
            (None, Some(approval)) => Unapproved::Untrusted(approval.reviewer),
            (None, None) => Unapproved::Never,
        }
    }

    /// Where the names in its grant lead, as far as a reviewer can see that.
    pub(super) fn visible_destinations(&self, skill: &Skill) -> Destinations {
        let mut destinations = self.destinations(skill.agent, &skill.grant);
        destinations.retain(|label, _| !label.starts_with(SECRET));
        destinations
    }

    /// The models, peers and MCP tools of `skill` that lead elsewhere under `new`, each with where that is.
    pub(super) fn repointed_by(&self, new: &Self, skill: &Skill) -> impl Iterator<Item = (String, String)> {
        let before = self.destinations(skill.agent, &skill.grant);
        new.destinations(skill.agent, &skill.grant).into_iter().filter(move |(label, after)| {
            !label.starts_with(SECRET) && before.get(label).is_some_and(|before| before != after)
        })
    }

    /// Pins what is not pinned yet. It must run before skills are added to the snapshot.
    pub fn pin_approvals(&mut self) {
        for approval in &self.trust.approvals {
            let Some(agent) = self.agent_named(&approval.terms.agent) else { continue };
            for (label, today) in self.destinations(agent.id, &approval.terms.grant) {
                if !approval.signs(&label) {
                    self.approval_pins.entry(approval.id()).or_default().entry(label).or_insert(today);
                }
            }
        }
    }

    /// A name that leads nowhere is left out. Nothing can be sent to it.
    fn destinations(&self, agent: AgentId, grant: &Grant) -> Destinations {
        let mut found = Destinations::new();
        let mut secrets = Vec::from_iter(grant.secrets());
        let terms = |secret: &Option<String>, allow_private: bool| {
            let secret = secret.as_ref().map(|name| format!(" --secret {name}")).unwrap_or_default();
            format!("{secret}{}", if allow_private { " --allow-private" } else { "" })
        };
        for name in grant.names() {
            match name {
                Name::Model(name) => {
                    let Some(model) = self.model_or_default(name.as_deref()) else { continue };
                    let label = name.map_or("default model".to_owned(), |name| format!("model {name}"));
                    found.insert(
                        label,
                        format!(
                            "{} --id {}{}{}",
                            model.url,
                            model.id,
                            terms(&model.secret, model.allow_private),
                            model.flags()
                        ),
                    );
                    secrets.extend(model.secret.as_deref());
                }
                Name::Peer(name) => {
                    let Some(peer) = self.peer_named(agent, &name) else { continue };
                    let Some(remote) = &peer.remote else { continue };
                    let key =
                        peer.key.map(|key| format!(" --fingerprint {}", key.public.fingerprint())).unwrap_or_default();
                    let terms = terms(&remote.secret, peer.allow_private);
                    let endpoint = remote.endpoint.as_ref().map(|url| format!(" --endpoint {url}")).unwrap_or_default();
                    let header = remote.header.as_ref().map(|name| format!(" --header {name}")).unwrap_or_default();
                    found.insert(format!("peer {name}"), format!("{}{endpoint}{key}{terms}{header}", remote.card_url));
                    secrets.extend(remote.secret.as_deref());
                }
                Name::McpTool { server, tool } => {
                    let Some((server, definition)) = self.mcp_tool(&server, &tool) else { continue };
                    found.insert(server.label(), server.flags());
                    found.insert(
                        format!("MCP tool {}/{tool}", server.name),
                        format!("the definition {}", definition.digest()),
                    );
                    secrets.extend(server.transport.secrets());
                }
            }
        }
        let secrets = secrets.into_iter().filter_map(|name| self.secret(name));
        found.extend(secrets.map(|secret| (format!("{SECRET}{}", secret.name), secret.revision().to_string())));
        found
    }
}

impl fmt::Display for Unapproved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NONE: &str = "no trusted reviewer has approved this file with this grant";
        match self {
            Self::Never => f.write_str(NONE),
            Self::Untrusted(signer) => write!(f, "{NONE}: its approval is signed by {signer}, who is not one"),
            Self::Uncovered { reviewer, gaps } => {
                write!(f, "{NONE}: the approval by {reviewer} does not cover {}", gaps.join(", or "))
            }
            Self::Repointed(labels) => write!(f, "the {} changed after its approval", labels.join(" and the ")),
        }
    }
}

impl fmt::Display for Approved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.digest.short();
        let memory = Size(self.memory_bytes.most);
        let time = Span(self.timeout_ms.most);
        let grant = &self.grant;
        let call = self.call_tokens.most;
        let day = self.day_tokens.most;
        write!(f, "{file} with the tools [{grant}], {memory}, {time}, and {call} tokens a call and {day} a day")?;
        self.guard.iter().try_for_each(|guard| write!(f, ", with the guard set to {}", guard.name()))
    }
}

impl From<Approval> for String {
    fn from(approval: Approval) -> Self {
        approval.text
    }
}

impl TryFrom<String> for Approval {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim_start_matches('\u{feff}').trim().to_owned();
        let (reviewer, terms) = jose::open_with_key(KIND, &text).ok_or("it is no approval, or it was altered")?;
        Ok(Self { text, reviewer, terms })
    }
}
