//! Whose files a host runs, and which it has blocked.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Need, Policy};
use crate::a2a::Refusal;
use crate::artifact::Manifest;
use crate::trust::{Digest, Fingerprint};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trust {
    pub publishers: BTreeMap<String, Publisher>,
    /// A file runs only if one of the publishers signed it.
    pub requires_signature: bool,
    pub blocked: BTreeSet<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Publisher {
    pub fingerprint: Fingerprint,
}

impl Trust {
    pub fn publisher_of(&self, signer: Option<Fingerprint>) -> Option<&str> {
        self.publishers
            .iter()
            .find(|(_, publisher)| Some(publisher.fingerprint) == signer)
            .map(|(name, _)| name.as_str())
    }

    /// What keeps this file from running, whatever its grant.
    pub fn objection(&self, digest: Digest, signer: Option<Fingerprint>) -> Option<Need> {
        if self.blocked.contains(&digest) {
            return Some(Need::Unblock(digest));
        }
        (self.requires_signature && self.publisher_of(signer).is_none()).then_some(Need::Publisher(signer))
    }
}

impl Policy {
    pub fn check_file(&self, Manifest { digest, signer, declaration, .. }: &Manifest) -> Result<(), Refusal> {
        let name = declaration.as_ref().map_or("", |declaration| &declaration.name);
        self.trust.objection(*digest, *signer).map_or(Ok(()), |_| Err(Refusal::tool_not_granted(name)))
    }
}
