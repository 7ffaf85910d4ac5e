//! The part of a skill that a reviewer approves: its file, together with its grant.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{AgentId, Exposure, Grant, Guard, KnownTargets, OperatorsOwn, Skill, SkillId, TokenBudget};
use crate::artifact::{Declaration, LimitRequest, Manifest, Tool};
use crate::trust::{Digest, Fingerprint};

/// How many rollbacks in a row a skill remembers the way for.
const MAX_EARLIER: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub digest: Digest,
    pub signer: Option<Fingerprint>,
    pub declaration: Declaration,
    pub imported: BTreeSet<Tool>,
    pub grant: Grant,
    pub limits: LimitRequest,
    pub tokens: TokenBudget,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<Guard>,
    /// For a retired version that has lost some of its grant: all that it had, which is the most that it can get back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_grant: Option<Grant>,
}

impl Release {
    /// In whatever order the rules are.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let sorted = |release: &Self| Self { grant: release.grant.sorted(), ..release.clone() };
        self.digest == other.digest && sorted(self) == sorted(other)
    }

    /// The same grant, on another file.
    pub fn on_file(self, manifest: &Manifest) -> Self {
        let declaration = manifest.declaration.clone().unwrap_or_default();
        Self {
            digest: manifest.digest,
            signer: manifest.signer,
            imported: manifest.imported_tools(),
            declaration,
            ..self
        }
    }
}

impl Skill {
    /// Hidden, and with no settings.
    pub fn new(agent: AgentId, release: Release) -> Self {
        let Release { digest, signer, declaration, imported, grant, limits, tokens, guard, former_grant: _ } = release;
        Self {
            id: SkillId::generate(),
            agent,
            digest,
            signer,
            earlier: Vec::new(),
            declaration,
            imported,
            grant,
            limits,
            exposure: Exposure::Hidden,
            settings: BTreeMap::new(),
            tokens,
            durable: None,
            guard,
            known_targets: KnownTargets::default(),
            pending: None,
            pending_exposure: None,
            retired: Vec::new(),
            own: OperatorsOwn::default(),
            needs: Vec::new(),
        }
    }

    pub fn release(&self) -> Release {
        let Self { digest, signer, declaration, imported, grant, limits, tokens, guard, .. } = self.clone();
        Release { digest, signer, declaration, imported, grant, limits, tokens, guard, former_grant: None }
    }

    /// The skill once `release` has taken over, with nothing pending.
    pub fn with(&self, release: Release) -> Self {
        let mut earlier = [&self.earlier[..], &[self.digest]].concat();
        earlier.retain(|earlier| *earlier != release.digest);
        earlier.drain(..earlier.len().saturating_sub(MAX_EARLIER));
        Self {
            id: self.id,
            earlier,
            exposure: self.exposure,
            settings: self.settings.clone(),
            durable: self.durable,
            known_targets: self.known_targets.clone(),
            retired: self.retired.clone(),
            own: self.own.clone(),
            ..Self::new(self.agent, release)
        }
    }

    /// The skill as the operator wants it, whether or not that has been approved.
    pub fn proposed(&self) -> Self {
        match self.pending.as_deref() {
            Some(pending) => {
                Self { exposure: self.pending_exposure.unwrap_or(self.exposure), ..self.with(pending.clone()) }
            }
            None => self.clone(),
        }
    }

    /// The grants of its current, pending and retired versions.
    pub fn grants_mut(&mut self) -> impl Iterator<Item = &mut Grant> {
        let others = self.pending.as_deref_mut().into_iter().chain(&mut self.retired);
        std::iter::once(&mut self.grant).chain(others.map(|release| &mut release.grant))
    }

    /// Whether the store would hold the same for both.
    pub fn is_stored_as(&self, other: &Self) -> bool {
        *self == Self { needs: self.needs.clone(), ..other.clone() }
    }
}
