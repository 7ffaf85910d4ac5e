//! The audit trail.

use crate::audit::{Link, Record};
use crate::store::sql::{Lock, Store, audit, grant_records};
use crate::store::{ChainSpan, Result};
use crate::trust::PublicKey;

impl Store {
    /// Adds records that go with no other write.
    pub async fn record(&self, records: Vec<Record>) -> Result<()> {
        self.writer.run(Vec::new(), records, |_| Ok(())).await
    }

    /// The key that signs the audit chains.
    pub fn audit_key(&self) -> PublicKey {
        self.audit_key
    }

    /// Every chain, by its number, at one moment.
    pub async fn audit_chains(&self) -> Result<Vec<ChainSpan>> {
        self.read(audit::spans).await
    }

    /// Deletes a chain's records up to that one.
    pub async fn prune_audit(&self, chain: usize, through: i64) -> Result<()> {
        self.write(Lock::named("chains"), move |tx| audit::prune(tx.db, chain, through)).await
    }

    /// The records that tell when each grant was made and last used, by chain and in order.
    pub async fn grant_records(&self) -> Result<Vec<Link>> {
        self.read(grant_records::read).await
    }

    /// A page of a chain behind `after`, in order. Empty at the end.
    pub async fn audit_links(&self, chain: usize, after: i64) -> Result<Vec<Link>> {
        self.read(move |db| audit::links(db, chain, after)).await
    }
}
