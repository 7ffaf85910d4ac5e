//! A reviewer's signature over a file together with its grant, and what waits for one.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Grant, Limits, Skill, Trust};
use crate::a2a::Timestamp;
use crate::artifact::{Size, Span};
use crate::trust::{Digest, Fingerprint, PrivateKey, jose};

const KIND: &str = "writ-approval+jwt";

/// A JWS whose signature holds. Whether its reviewer is trusted is for [`Trust::approves`] to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub struct Approval {
    text: String,
    pub reviewer: Fingerprint,
    pub terms: Approved,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approved {
    pub agent: String,
    pub skill: String,
    pub digest: Digest,
    pub grant: Grant,
    memory_bytes: Bound,
    timeout_ms: Bound,
    call_tokens: Bound,
    day_tokens: Bound,
    pub time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Bound {
    most: u64,
    /// The skill had no limit of its own, and `most` was the host's.
    default: bool,
}

impl Approval {
    pub fn sign(key: &PrivateKey, agent: &str, skill: &Skill, limits: &Limits) -> Self {
        let (call, (call_tokens, day_tokens)) = (limits.for_skill(skill), limits.tokens_of(skill));
        let terms = Approved {
            agent: agent.to_owned(),
            skill: skill.name().to_owned(),
            digest: skill.digest,
            grant: skill.grant.clone(),
            memory_bytes: Bound { most: call.memory.0, default: skill.limits.memory.is_none() },
            timeout_ms: Bound { most: call.timeout.0, default: skill.limits.timeout.is_none() },
            call_tokens: Bound { most: call_tokens, default: skill.tokens.call.is_none() },
            day_tokens: Bound { most: day_tokens, default: skill.tokens.day.is_none() },
            time: Timestamp::now(),
        };
        Self { text: jose::sign_with_key(key, KIND, &terms), reviewer: key.public().fingerprint(), terms }
    }

    fn covers(&self, agent: &str, skill: &Skill) -> bool {
        let terms = &self.terms;
        let limits = [
            (terms.memory_bytes, skill.limits.memory.map(|size| size.0)),
            (terms.timeout_ms, skill.limits.timeout.map(|span| span.0)),
            (terms.call_tokens, skill.tokens.call),
            (terms.day_tokens, skill.tokens.day),
        ];
        terms.digest == skill.digest
            && terms.agent == agent
            && terms.grant.covers(&skill.grant)
            && limits.iter().all(|(bound, own)| own.map_or(bound.default, |own| own <= bound.most))
    }
}

impl Trust {
    /// The name of a trusted reviewer who approved this file with this grant, or with a wider one.
    pub fn approver(&self, agent: &str, skill: &Skill) -> Option<&str> {
        let mut covering = self.approvals.iter().filter(|approval| approval.covers(agent, skill));
        covering.find_map(|approval| self.reviewer_of(approval.reviewer))
    }

    pub fn approves(&self, agent: &str, skill: &Skill) -> bool {
        !self.requires_approval || self.approver(agent, skill).is_some()
    }

    /// What comes of changing `installed` to `wanted`. What is approved takes over; the rest waits behind what is.
    pub fn settle(&self, agent: &str, installed: Option<&Skill>, wanted: Skill) -> Skill {
        let proposed = wanted.proposed();
        if self.approves(agent, &proposed) && self.objection(proposed.digest, proposed.signer).is_none() {
            return proposed;
        }
        match installed.filter(|installed| self.approves(agent, installed) && !self.approves(agent, &wanted)) {
            Some(installed) => Skill {
                pending: Some(Box::new(wanted.release())),
                earlier: installed.earlier.clone(),
                ..wanted.with(installed.release())
            },
            None => wanted,
        }
    }
}

impl fmt::Display for Approved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, memory, time) = (self.digest.short(), Size(self.memory_bytes.most), Span(self.timeout_ms.most));
        let (grant, call, day) = (&self.grant, self.call_tokens.most, self.day_tokens.most);
        write!(f, "{file} with the tools [{grant}], {memory}, {time}, and {call} tokens a call and {day} a day")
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
