//! The store on SQLite, in the home folder or in memory.

mod audit;
mod effects;
mod heads;
mod kv;
mod peering;
mod policy;
mod readers;
mod schema;
mod tasks;
mod usage;
mod webhooks;
mod writer;

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rusqlite::Connection;

use super::{
    Challenge, Contact, Delivery, Effect, Error, Exchange, ExchangeQuery, KeyUse, KvWrite, Meter, Place, PolicyChange,
    Result, Store, TaskHead, TaskQuery, TaskWrite, Webhook, WebhookWrite,
};
use crate::a2a::{Event, TaskId, Timestamp};
use crate::audit::{Head, Link, Record};
use crate::policy::rules::KvSpace;
use crate::policy::{Owner, PeerId, Policy, SkillId};
use crate::trust::{Digest, MasterKey, PublicKey};
use readers::Readers;
use writer::Writer;

pub struct Sqlite {
    /// Declared before the writer, so that the writer's connection is the last to close.
    disk: Option<Disk>,
    writer: Writer,
    audit_key: PublicKey,
}

struct Disk {
    path: PathBuf,
    readers: Readers,
    /// Every request may be waiting for the policy check, so it never queues behind a large read.
    policy_reader: Readers,
    /// Counting a peer's tasks can take long, so it holds up only other listings.
    listers: Readers,
}

impl Sqlite {
    /// Opens the database at `path`, making or migrating it if need be.
    pub fn open(path: &Path, master: &MasterKey) -> Result<Self> {
        // Made here so that it is private: SQLite gives its side files the same mode. An existing file
        // is not opened, because closing it would drop the locks that SQLite holds on it.
        match std::fs::File::options().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
        let readers = |size| Readers::new(path.to_owned(), size);
        Self::start(
            Some(Disk { path: path.to_owned(), readers: readers(4), policy_reader: readers(1), listers: readers(2) }),
            master,
        )
    }

    pub fn in_memory(master: &MasterKey) -> Result<Self> {
        Self::start(None, master)
    }

    fn start(disk: Option<Disk>, master: &MasterKey) -> Result<Self> {
        let mut connection = schema::connect(disk.as_ref().map(|disk| disk.path.as_path()))?;
        let (id, key) = schema::prepare(&mut connection, master)?;

        Ok(Self { disk, audit_key: key.public(), writer: Writer::start(connection, audit::Chain { id, key })? })
    }

    async fn read<T: Send + 'static>(&self, query: impl Fn(&Connection) -> Result<T> + Send + 'static) -> Result<T> {
        self.read_with(|disk| &disk.readers, query).await
    }

    async fn read_with<T: Send + 'static>(
        &self,
        readers: fn(&Disk) -> &Readers,
        query: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.disk {
            Some(disk) => readers(disk).run(query).await,
            // A database in memory has only the one connection.
            None => self.writer.run(Vec::new(), query).await,
        }
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn generation(&self) -> Result<i64> {
        self.read_with(|disk| &disk.policy_reader, policy::generation).await
    }

    async fn policy(&self) -> Result<Policy> {
        self.read_with(|disk| &disk.policy_reader, policy::load).await
    }

    async fn change_policy(&self, PolicyChange { based_on, edits, records }: PolicyChange) -> Result<()> {
        self.writer.run(records, move |db| policy::change(db, based_on, &edits)).await
    }

    async fn skill_file(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.read(move |db| policy::file(db, digest)).await
    }

    async fn skill_versions(&self, skill: SkillId) -> Result<Vec<(Digest, Timestamp)>> {
        self.read(move |db| policy::versions(db, skill)).await
    }

    async fn write_task(&self, mut write: TaskWrite) -> Result<u32> {
        self.writer.run(std::mem::take(&mut write.records), move |db| tasks::write(db, &write)).await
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
        self.read_with(|disk| &disk.listers, move |db| heads::list(db, &query)).await
    }

    async fn task_events(&self, id: TaskId, after: u32, most_bytes: usize) -> Result<(Vec<Event>, usize)> {
        self.read(move |db| tasks::events(db, id, after, most_bytes)).await
    }

    async fn timeline(&self, id: TaskId) -> Result<Vec<u8>> {
        self.read(move |db| tasks::timeline(db, id)).await
    }

    async fn extend_timeline(&self, id: TaskId, line: Vec<u8>, records: Vec<Record>) -> Result<()> {
        let extend = move |db: &Connection| {
            tasks::extend_timeline(db, id, &line)?.map_or(Ok(()), |owner| usage::add(db, owner, line.len() as i64))
        };
        self.writer.run(records, extend).await
    }

    async fn saved_state(&self, id: TaskId) -> Result<Option<Vec<u8>>> {
        self.read(move |db| tasks::saved_state(db, id)).await
    }

    async fn context_tasks(&self, owner: Owner, context: String) -> Result<Vec<TaskHead>> {
        self.read(move |db| heads::of_context(db, owner, &context)).await
    }

    async fn overdue_tasks(&self, time: Timestamp) -> Result<Vec<TaskHead>> {
        self.read(move |db| heads::overdue(db, time)).await
    }

    async fn paused_versions(&self) -> Result<Vec<(SkillId, Digest)>> {
        self.read(tasks::paused_versions).await
    }

    async fn prune_tasks(&self, time: Timestamp) -> Result<usize> {
        self.writer.run(Vec::new(), move |db| tasks::prune(db, time)).await
    }

    async fn put_webhook(&self, WebhookWrite { task, webhook, quota, record }: WebhookWrite) -> Result<()> {
        self.writer.run(vec![record], move |db| webhooks::add(db, task, &webhook, quota)).await
    }

    async fn webhooks(&self, task: TaskId) -> Result<Vec<Webhook>> {
        self.read(move |db| webhooks::of_task(db, task)).await
    }

    async fn delete_webhook(&self, task: TaskId, id: String, record: Record) -> Result<()> {
        self.writer.run(vec![record], move |db| webhooks::delete(db, task, &id)).await
    }

    async fn due_webhooks(&self, time: Timestamp, per_owner: u32) -> Result<Vec<Delivery>> {
        self.read(move |db| webhooks::due(db, time, per_owner)).await
    }

    async fn move_webhook(&self, from: Place, to: Place, records: Vec<Record>) -> Result<()> {
        self.writer.run(records, move |db| webhooks::advance(db, from, to)).await
    }

    async fn kv_get(&self, space: KvSpace, key: String) -> Result<Option<Vec<u8>>> {
        self.read(move |db| kv::get(db, &space, &key)).await
    }

    async fn kv_keys(&self, space: KvSpace, prefix: String, after: Option<String>, limit: u32) -> Result<Vec<String>> {
        self.read(move |db| kv::keys(db, &space, &prefix, after.as_deref(), limit)).await
    }

    async fn kv_write(&self, mut write: KvWrite) -> Result<bool> {
        self.writer.run(vec![std::mem::take(&mut write.record)], move |db| kv::write(db, &write)).await
    }

    async fn begin_effect(&self, Effect { task, draw, record }: Effect) -> Result<u64> {
        let begin = move |db: &Connection| {
            effects::running(db, task).and_then(|_| draw.as_ref().map_or(Ok(0), |draw| effects::draw(db, draw)))
        };
        self.writer.run(vec![record], begin).await
    }

    async fn correct_meter(&self, meter: Meter, by: i64) -> Result<()> {
        self.writer.run(Vec::new(), move |db| effects::correct(db, &meter, by)).await
    }

    async fn label(&self, task: TaskId, label: String) -> Result<Option<Vec<u8>>> {
        self.read(move |db| effects::label(db, task, &label)).await
    }

    async fn put_label(&self, task: TaskId, label: String, body: Vec<u8>) -> Result<()> {
        self.writer.run(Vec::new(), move |db| effects::put_label(db, task, &label, &body)).await
    }

    async fn put_challenge(&self, nonce: String, challenge: Challenge) -> Result<()> {
        self.writer.run(Vec::new(), move |db| peering::put_challenge(db, &nonce, &challenge)).await
    }

    async fn take_challenge(&self, nonce: String) -> Result<Option<Challenge>> {
        self.writer.run(Vec::new(), move |db| peering::take_challenge(db, &nonce)).await
    }

    async fn spend_proof(&self, statement: Digest, until: Timestamp) -> Result<()> {
        self.writer.run(Vec::new(), move |db| peering::spend_proof(db, statement, until)).await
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
        let write = move |db: &Connection| {
            peering::note_contact(db, peer, &news)?;
            exchange.iter().try_for_each(|exchange| peering::put_exchange(db, exchange))
        };
        self.writer.run(records, write).await
    }

    async fn exchanges(&self, query: ExchangeQuery) -> Result<Vec<Exchange>> {
        self.read(move |db| peering::exchanges(db, &query)).await
    }

    async fn record(&self, records: Vec<Record>) -> Result<()> {
        self.writer.run(records, |_| Ok(())).await
    }

    fn audit_key(&self) -> PublicKey {
        self.audit_key
    }

    async fn audit_span(&self) -> Result<(Head, i64)> {
        self.read(audit::span).await
    }

    async fn prune_audit(&self, through: i64) -> Result<()> {
        self.writer.run(Vec::new(), move |db| audit::prune(db, through)).await
    }

    async fn audit_links(&self, after: i64) -> Result<Vec<Link>> {
        self.read(move |db| audit::links(db, after)).await
    }

    async fn snapshot(&self, file: PathBuf) -> Result<()> {
        let source = self.disk.as_ref().map(|disk| disk.path.clone());
        let copy = move || {
            Ok(schema::connect(source.as_deref())?.execute("VACUUM INTO ?", [file.to_string_lossy()]).map(drop)?)
        };
        tokio::task::spawn_blocking(copy).await.map_err(|error| Error::Unavailable(error.to_string()))?
    }

    async fn count_exchanges(&self, peer: PeerId) -> Result<u64> {
        self.read(move |db| {
            Ok(db
                .query_row("SELECT count(*) FROM exchanges WHERE peer = ?", [peer.0], |row| row.get::<_, i64>(0))?
                .unsigned_abs())
        })
        .await
    }

    async fn free_bytes(&self) -> Result<Option<u64>> {
        let Some(disk) = &self.disk else { return Ok(None) };
        let volume = rustix::fs::statvfs(&disk.path).map_err(std::io::Error::from)?;
        Ok(Some(volume.f_bavail.saturating_mul(volume.f_frsize)))
    }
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
