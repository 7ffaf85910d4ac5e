//! The policy, and the skill files that it names.

use crate::a2a::Timestamp;
use crate::policy::{Policy, SkillId};
use crate::store::sql::{Lock, Store, policy};
use crate::store::{PolicyChange, Result};
use crate::trust::Digest;

impl Store {
    /// The policy's generation. Cheap enough to ask ten times a second.
    pub async fn generation(&self) -> Result<i64> {
        self.read_with(|pools| &pools.policy, policy::generation).await
    }

    pub async fn policy(&self) -> Result<Policy> {
        self.read_with(|pools| &pools.policy, policy::load).await
    }

    /// [`Error::Conflict`] if the policy is no longer at the change's generation.
    pub async fn change_policy(&self, PolicyChange { based_on, edits, records }: PolicyChange) -> Result<()> {
        self.writer.run(vec![Lock::named("policy")], records, move |tx| policy::change(tx.db, based_on, &edits)).await
    }

    pub async fn skill_file(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.read(move |db| policy::file(db, digest)).await
    }

    /// Every file that a skill has had, and when it first had it, oldest first.
    pub async fn skill_versions(&self, skill: SkillId) -> Result<Vec<(Digest, Timestamp)>> {
        self.read(move |db| policy::versions(db, skill)).await
    }
}
