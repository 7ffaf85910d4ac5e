//! The policy, and the skill files that it names.

use crate::a2a::Timestamp;
use crate::audit::Record;
use crate::policy::{Policy, SkillId};
use crate::store::sql::{Lock, Store, Tx, policy, policy_binding};
use crate::store::{PolicyChange, Result};
use crate::trust::Digest;

impl Store {
    /// The policy's generation. Cheap enough to ask ten times a second.
    pub async fn generation(&self) -> Result<i64> {
        self.read_with(|pools| &pools.policy, policy::generation).await
    }

    /// [`PolicyAltered`](crate::store::Error::PolicyAltered) unless the audit trail vouches for it.
    pub async fn policy(&self) -> Result<Policy> {
        let key = self.audit_key;
        self.read_with(
            |pools| &pools.policy,
            move |db| Ok(Policy::new(policy_binding::checked_rows(db, &key)?.parse()?)),
        )
        .await
    }

    /// Only for the operator to look at. Also returns what [`accept_policy`](Self::accept_policy) takes.
    pub async fn unchecked_policy(&self) -> Result<(Policy, String)> {
        self.read(|db| policy::Rows::read(db).and_then(|rows| Ok((rows.binding.clone(), rows.parse()?))))
            .await
            .map(|(binding, contents)| (Policy::new(contents), binding))
    }

    /// Binds the policy as it stands, whoever changed it. A conflict if it is no longer the one that was `seen`.
    pub async fn accept_policy(&self, seen: String, record: Record) -> Result<()> {
        let key = self.audit_key;
        let accept = move |tx: &Tx| {
            if policy::Rows::read(tx.db)?.binding != seen {
                return Err(crate::store::Error::Conflict);
            }
            // The generation may have been set back, and the new binding must have the highest.
            let bound = policy_binding::latest(tx.db, &key)?.map_or(0, |binding| policy_binding::generation(&binding));
            policy::skip_generations(tx.db, bound)?;
            tx.bind_policy(policy::Rows::read(tx.db)?.binding);
            Ok(())
        };
        self.writer.run(vec![Lock::named("policy")], vec![record], accept).await
    }

    /// Adds a record that binds the policy again, so that the older records that do can be pruned.
    pub async fn record_with_policy(&self, record: Record) -> Result<()> {
        let key = self.audit_key;
        let bind = move |tx: &Tx| policy_binding::checked_rows(tx.db, &key).map(|rows| tx.bind_policy(rows.binding));
        self.writer.run(vec![Lock::named("policy")], vec![record], bind).await
    }

    /// [`Error::Conflict`] if the policy is no longer at the change's generation.
    pub async fn change_policy(&self, PolicyChange { based_on, edits, records }: PolicyChange) -> Result<()> {
        let key = self.audit_key;
        let change = move |tx: &Tx| {
            // Checked under the lock, or this change would vouch for one that was made since the policy was read.
            policy_binding::checked_rows(tx.db, &key)?;
            policy::change(tx.db, based_on, &edits)?;
            tx.bind_policy(policy::Rows::read(tx.db)?.binding);
            Ok(())
        };
        self.writer.run(vec![Lock::named("policy")], records, change).await
    }

    pub async fn skill_file(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.read(move |db| policy::file(db, digest)).await
    }

    /// Every file that a skill has had, and when it first had it, oldest first.
    pub async fn skill_versions(&self, skill: SkillId) -> Result<Vec<(Digest, Timestamp)>> {
        self.read(move |db| policy::versions(db, skill)).await
    }
}
