//! Whose files a host runs, whose approvals it takes, which files it has blocked, and which findings it has accepted.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Acceptance, Approval, Need};
use crate::trust::{Digest, Fingerprint};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trust {
    pub publishers: BTreeMap<String, Publisher>,
    /// A file runs only if one of the publishers signed it.
    pub requires_signature: bool,
    /// A file runs only with a grant that one of the reviewers approved.
    pub requires_approval: bool,
    pub blocked: BTreeSet<Digest>,
    pub approvals: Vec<Approval>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<Acceptance>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Publisher {
    pub fingerprint: Fingerprint,
    /// It approves skills, and does not publish them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reviewer: bool,
}

impl Trust {
    pub fn publisher_of(&self, signer: Option<Fingerprint>) -> Option<&str> {
        self.name_of(&Publisher { fingerprint: signer?, reviewer: false })
    }

    pub fn reviewer_of(&self, fingerprint: Fingerprint) -> Option<&str> {
        self.name_of(&Publisher { fingerprint, reviewer: true })
    }

    /// What would no longer hold skills back, each as a clause. An older policy file drops these without naming them.
    pub fn safeguards_lost_in(&self, new: &Self) -> Vec<String> {
        let required = [
            ("signatures", self.requires_signature, new.requires_signature),
            ("approvals", self.requires_approval, new.requires_approval),
        ];
        let dropped = required.into_iter().filter(|(_, before, after)| *before && !after);
        let unblocked = self.blocked.difference(&new.blocked);
        dropped
            .map(|(what, ..)| format!("it stops requiring {what}"))
            .chain(unblocked.map(|digest| format!("it unblocks the file {}", digest.short())))
            .collect()
    }

    fn name_of(&self, key: &Publisher) -> Option<&str> {
        self.publishers.iter().find(|(_, known)| *known == key).map(|(name, _)| name.as_str())
    }

    /// What keeps this file from running, whatever its grant.
    pub fn objection(&self, digest: Digest, signer: Option<Fingerprint>) -> Option<Need> {
        if self.blocked.contains(&digest) {
            return Some(Need::Unblock(digest));
        }
        (self.requires_signature && self.publisher_of(signer).is_none()).then_some(Need::Publisher(signer))
    }
}
