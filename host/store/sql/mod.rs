//! The store on an SQL database. Its statements and its writer are the same for SQLite and PostgreSQL.

mod audit;
mod copy;
mod db;
mod effects;
mod heads;
mod kv;
mod listing;
mod peering;
mod policy;
mod prune;
mod readers;
mod tasks;
#[cfg(test)]
mod tests;
mod usage;
mod value;
mod webhooks;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub(super) use audit::Signer;
pub(super) use copy::copy;
pub(super) use db::{Backend, Db, Lock, Role};
use readers::Readers;
pub(super) use value::{Row, Value};
use writer::{Tx, Writer};

use super::{
    ChainSpan, Challenge, Contact, Delivery, Effect, Error, Exchange, ExchangeQuery, KeyUse, KvWrite, Meter, Place,
    PolicyChange, Result, Store, TaskHead, TaskQuery, TaskWrite, Webhook, WebhookWrite,
};
use crate::a2a::{Event, TaskId, Timestamp};
use crate::audit::{Link, Record};
use crate::policy::rules::KvSpace;
use crate::policy::{Owner, PeerId, Policy, SkillId};
use crate::trust::{Digest, PublicKey};

pub struct Sql {
    /// Declared before the writer, so that the writer's connection is the last to close. A database in memory has only
    /// that one.
    pools: Option<Pools>,
    writer: Writer,
    backend: Arc<dyn Backend>,
    audit_key: PublicKey,
}

struct Pools {
    readers: Readers,
    policy: Readers,
    /// Counting tasks or copying the store can take long, so it holds up only others of its kind.
    slow: Readers,
}

impl Sql {
    pub(super) fn new(backend: Arc<dyn Backend>, writer: Option<Box<dyn Db>>, signer: Signer) -> Result<Self> {
        let pool = |role, size| Readers::new(backend.clone(), role, size);
        let pools =
            Pools { readers: pool(Role::Reader, 4), policy: pool(Role::Policy, 1), slow: pool(Role::Reader, 2) };
        let audit_key = signer.key.public();
        Ok(Self { pools: Some(pools), writer: Writer::start(backend.clone(), writer, signer)?, backend, audit_key })
    }

    pub(super) fn with_one_connection(self) -> Self {
        Self { pools: None, ..self }
    }

    async fn read<T: Send + 'static>(&self, query: impl Fn(&dyn Db) -> Result<T> + Send + 'static) -> Result<T> {
        self.read_with(|pools| &pools.readers, query).await
    }

    async fn read_with<T: Send + 'static>(
        &self,
        pool: fn(&Pools) -> &Readers,
        query: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.pools {
            Some(pools) => pool(pools).run(query).await,
            None => self.writer.run(Vec::new(), Vec::new(), move |tx| query(tx.db)).await,
        }
    }

    /// A write that needs one lock, and no record.
    async fn write<T: Send + 'static>(
        &self,
        lock: Lock,
        write: impl Fn(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.run(vec![lock], Vec::new(), write).await
    }
}

#[async_trait]
impl Store for Sql {
    async fn generation(&self) -> Result<i64> {
        self.read_with(|pools| &pools.policy, policy::generation).await
    }

    async fn policy(&self) -> Result<Policy> {
        self.read_with(|pools| &pools.policy, policy::load).await
    }

    async fn change_policy(&self, PolicyChange { based_on, edits, records }: PolicyChange) -> Result<()> {
        self.writer.run(vec![Lock::named("policy")], records, move |tx| policy::change(tx.db, based_on, &edits)).await
    }

    async fn skill_file(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.read(move |db| policy::file(db, digest)).await
    }

    async fn skill_versions(&self, skill: SkillId) -> Result<Vec<(Digest, Timestamp)>> {
        self.read(move |db| policy::versions(db, skill)).await
    }

    async fn write_task(&self, mut write: TaskWrite) -> Result<u32> {
        self.writer
            .run(tasks::locks(&write), std::mem::take(&mut write.records), move |tx| tasks::write(tx, &write))
            .await
    }

    async fn task_head(&self, id: TaskId) -> Result<Option<TaskHead>> {
        self.read(move |db| heads::by_id(db, id)).await
    }

    async fn task_by_alias(&self, owner: Owner, alias: String) -> Result<Option<TaskHead>> {
        self.read(move |db| heads::by_alias(db, owner, &alias)).await
    }

    async fn key_use(&self, owner: Owner, key: String) -> Result<Option<KeyUse>> {
        self.read(move |db| heads::by_key(db, owner, &key)).await
    }

    async fn list_tasks(&self, query: TaskQuery) -> Result<(Vec<TaskHead>, u64)> {
        self.read_with(|pools| &pools.slow, move |db| listing::list(db, &query)).await
    }

    async fn task_events(&self, id: TaskId, after: u32, most_bytes: usize) -> Result<(Vec<Event>, usize)> {
        self.read(move |db| tasks::events(db, id, after, most_bytes)).await
    }

    async fn timeline(&self, id: TaskId) -> Result<Vec<u8>> {
        self.read(move |db| tasks::timeline(db, id)).await
    }

    async fn extend_timeline(&self, id: TaskId, line: Vec<u8>, records: Vec<Record>) -> Result<()> {
        self.writer.run(vec![Lock::task(id)], records, move |tx| tasks::extend_timeline(tx, id, &line)).await
    }

    async fn saved_state(&self, id: TaskId) -> Result<Option<Vec<u8>>> {
        self.read(move |db| tasks::saved_state(db, id)).await
    }

    async fn context_tasks(&self, owner: Owner, context: String) -> Result<Vec<TaskHead>> {
        self.read(move |db| heads::of_context(db, owner, &context)).await
    }

    async fn task_versions(&self, ids: Vec<TaskId>) -> Result<Vec<(TaskId, u32)>> {
        self.read(move |db| heads::versions(db, &ids)).await
    }

    fn is_networked(&self) -> bool {
        self.backend.is_networked()
    }

    async fn renew_lease(&self, length: Duration) -> Result<()> {
        self.writer.lease.get_or_init(|| (rand::random_range(1..i64::MAX), length));
        self.writer.run(Vec::new(), Vec::new(), |tx| Ok(tx.renew_lease())).await.map(drop)
    }

    async fn lost_tasks(&self, time: Timestamp) -> Result<Vec<TaskHead>> {
        self.read(move |db| heads::lost(db, time)).await
    }

    async fn paused_versions(&self) -> Result<Vec<(SkillId, Digest)>> {
        self.read(heads::paused_versions).await
    }

    async fn prune_tasks(&self, time: Timestamp) -> Result<usize> {
        let batch = self.read(move |db| prune::Batch::find(db, time)).await?;
        self.writer.run(batch.locks(), Vec::new(), move |tx| batch.delete(tx)).await
    }

    async fn put_webhook(&self, WebhookWrite { task, webhook, quota, record }: WebhookWrite) -> Result<()> {
        self.writer.run(vec![Lock::task(task)], vec![record], move |tx| webhooks::add(tx, task, &webhook, quota)).await
    }

    async fn webhooks(&self, task: TaskId) -> Result<Vec<Webhook>> {
        self.read(move |db| webhooks::of_task(db, task)).await
    }

    async fn delete_webhook(&self, task: TaskId, id: String, record: Record) -> Result<()> {
        self.writer.run(vec![Lock::task(task)], vec![record], move |tx| webhooks::delete(tx, task, &id)).await
    }

    async fn due_webhooks(&self, time: Timestamp, per_owner: u32) -> Result<Vec<Delivery>> {
        self.read(move |db| webhooks::due(db, time, per_owner)).await
    }

    async fn move_webhook(&self, from: Place, to: Place, records: Vec<Record>) -> Result<()> {
        self.writer.run(vec![Lock::task(from.task)], records, move |tx| webhooks::advance(tx.db, from, to)).await
    }

    async fn kv_get(&self, space: KvSpace, key: String) -> Result<Option<Vec<u8>>> {
        self.read(move |db| kv::get(db, &space, &key)).await
    }

    async fn kv_keys(&self, space: KvSpace, prefix: String, after: Option<String>, limit: u32) -> Result<Vec<String>> {
        self.read(move |db| kv::keys(db, &space, &prefix, after.as_deref(), limit)).await
    }

    async fn kv_write(&self, mut write: KvWrite) -> Result<bool> {
        let locks = vec![Lock::task(write.task), Lock::keys(write.space.owner)];
        self.writer.run(locks, vec![std::mem::take(&mut write.record)], move |tx| kv::write(tx.db, &write)).await
    }

    async fn begin_effect(&self, Effect { task, draw, record }: Effect) -> Result<u64> {
        let locks = draw.iter().map(|draw| Lock::named(&draw.meter.0)).chain([Lock::task(task)]).collect();
        let begin = move |tx: &Tx| {
            effects::running(tx.db, task)?;
            tx.renew_lease();
            draw.as_ref().map_or(Ok(0), |draw| effects::draw(tx.db, draw))
        };
        self.writer.run(locks, vec![record], begin).await
    }

    async fn correct_meter(&self, meter: Meter, by: i64) -> Result<()> {
        self.write(Lock::named(&meter.0), move |tx| effects::correct(tx.db, &meter, by)).await
    }

    async fn label(&self, task: TaskId, label: String) -> Result<Option<Vec<u8>>> {
        self.read(move |db| effects::label(db, task, &label)).await
    }

    async fn put_label(&self, task: TaskId, label: String, body: Vec<u8>) -> Result<()> {
        self.write(Lock::task(task), move |tx| effects::put_label(tx, task, &label, &body)).await
    }

    async fn put_challenge(&self, nonce: String, challenge: Challenge) -> Result<()> {
        self.write(Lock::named("challenges"), move |tx| peering::put_challenge(tx.db, &nonce, &challenge)).await
    }

    async fn take_challenge(&self, nonce: String) -> Result<Option<Challenge>> {
        self.write(Lock::named("challenges"), move |tx| peering::take_challenge(tx.db, &nonce)).await
    }

    async fn spend_proof(&self, statement: Digest, until: Timestamp) -> Result<()> {
        self.write(Lock::on("proof", 0, &statement.0), move |tx| peering::spend_proof(tx.db, statement, until)).await
    }

    async fn contact(&self, peer: PeerId) -> Result<Contact> {
        self.read(move |db| peering::contact(db, peer)).await
    }

    async fn note_contact(
        &self,
        peer: PeerId,
        news: Contact,
        exchange: Option<Exchange>,
        records: Vec<Record>,
    ) -> Result<()> {
        let write = move |tx: &Tx| {
            peering::note_contact(tx.db, peer, &news)?;
            exchange.iter().try_for_each(|exchange| peering::put_exchange(tx.db, exchange))
        };
        self.writer.run(vec![Lock::on("contact", peer.0, b"")], records, write).await
    }

    async fn exchanges(&self, query: ExchangeQuery) -> Result<Vec<Exchange>> {
        self.read(move |db| peering::exchanges(db, &query)).await
    }

    async fn record(&self, records: Vec<Record>) -> Result<()> {
        self.writer.run(Vec::new(), records, |_| Ok(())).await
    }

    fn audit_key(&self) -> PublicKey {
        self.audit_key
    }

    async fn audit_chains(&self) -> Result<Vec<ChainSpan>> {
        self.read(audit::spans).await
    }

    async fn prune_audit(&self, chain: usize, through: i64) -> Result<()> {
        self.write(Lock::named("chains"), move |tx| audit::prune(tx.db, chain, through)).await
    }

    async fn audit_links(&self, chain: usize, after: i64) -> Result<Vec<Link>> {
        self.read(move |db| audit::links(db, chain, after)).await
    }

    async fn snapshot(&self, file: PathBuf) -> Result<()> {
        self.read_with(|pools| &pools.slow, move |db| super::sqlite::write_copy(db, &file)).await
    }

    async fn count_exchanges(&self, peer: PeerId) -> Result<u64> {
        self.read(move |db| peering::count_exchanges(db, peer)).await
    }

    async fn free_bytes(&self) -> Result<Option<u64>> {
        self.backend.free_bytes()
    }
}

/// The migrations that a store has yet to have, if it has had `found`.
pub(super) fn migrations_after(found: usize, all: &'static [&'static str]) -> Result<&'static [&'static str]> {
    all.get(found..).ok_or_else(|| Error::Unusable(format!(
"this store was written by a newer version of writ (store format {found}; this one knows up to {}); upgrade writ", all.len())))
}

macro_rules! unavailable_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Unavailable(error.to_string())
            }
        }
    )*};
}

unavailable_from!(rusqlite::Error, serde_json::Error, std::io::Error);
