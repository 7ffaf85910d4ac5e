//! The part of a skill that a reviewer approves: its file, together with its grant.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{AgentId, Exposure, Grant, Limits, Policy, Skill, SkillId, TokenBudget};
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
        let Release { digest, signer, declaration, imported, grant, limits, tokens } = release;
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
            pending: None,
            needs: Vec::new(),
        }
    }

    pub fn release(&self) -> Release {
        let Self { digest, signer, declaration, imported, grant, limits, tokens, .. } = self.clone();
        Release { digest, signer, declaration, imported, grant, limits, tokens }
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
            ..Self::new(self.agent, release)
        }
    }

    /// The skill as the operator wants it, whether or not that has been approved.
    pub fn proposed(&self) -> Self {
        self.pending.as_deref().map_or_else(|| self.clone(), |pending| self.with(pending.clone()))
    }
}

impl Policy {
    /// What installing an admissible file makes of the skill with its name. `yes` grants what it newly asks for.
    pub fn upgraded(&self, agent: AgentId, manifest: &Manifest, yes: bool, limits: &Limits) -> Skill {
        let fresh = Release::default().on_file(manifest);
        let installed = self.skill_named(agent, &fresh.declaration.name);
        // The request that the operator has already answered. Adding the same file again asks afresh.
        let previous = installed.filter(|skill| skill.digest != manifest.digest).map(|skill| skill.declaration.clone());
        let (previous, declaration) = (previous.unwrap_or_default(), &fresh.declaration.clone());
        let mut skill =
            installed.map_or(Skill::new(agent, fresh), |skill| skill.with(skill.release().on_file(manifest)));

        skill.grant.keep_declared(declaration);
        if yes {
            skill.grant.accept(declaration, &previous);
            // A yes is to the peers that there are, not to whoever gets such a name later.
            skill.grant.retain_rules(Tool::A2aSend, |rule| self.peer_named(agent, rule.text()).is_some());
        }
        let (asked, before, now) = (declaration.limits, previous.limits, limits.for_skill(&skill));
        // A limit that it asks for as before stays as the operator has it, and a lower one needs no yes.
        if asked.memory != before.memory && (yes || limits.with(asked, declaration).memory < now.memory) {
            skill.limits.memory = asked.memory;
        }
        if asked.timeout != before.timeout && (yes || limits.with(asked, declaration).timeout < now.timeout) {
            skill.limits.timeout = asked.timeout;
        }
        if yes && declaration.expose && !previous.expose {
            skill.exposure = skill.exposure.max(Exposure::Exposed);
        }
        skill
    }
}
