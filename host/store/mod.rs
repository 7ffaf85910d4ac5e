//! Everything durable, behind one trait of coarse operations.
//!
//! Each write is atomic with its audit records, and is on disk when it returns.

mod effect;
mod kv;
mod live;
mod peering;
mod policy;
pub mod postgres;
mod sql;
pub mod sqlite;
mod stall;
mod task;
mod webhook;

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;

pub use effect::{Draw, Effect, Meter};
pub use kv::{KvCondition, KvWrite};
pub use live::{LivePolicy, MAX_STALENESS};
pub use peering::{Challenge, Contact, Exchange, ExchangeQuery, Sender};
pub use policy::{Edit, PolicyChange};
pub use stall::Stall;
pub use task::{EventBatch, Follows, KeyUse, SendKey, TaskHead, TaskQuery, TaskWrite};
pub use webhook::{Delivery, NewWebhook, Place, Webhook, WebhookWrite};

use crate::a2a::{Event, Reason, Refusal, TaskId, Timestamp};
use crate::audit::{Head, Link, Record};
use crate::policy::rules::KvSpace;
use crate::policy::{Owner, PeerId, Policy, SkillId};
use crate::trust::{Digest, PublicKey};

/// How many links are read at a time.
pub const AUDIT_PAGE: i64 = 2_048;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("something else changed the same data first; try again")]
    Conflict,
    #[error("the storage limit is reached")]
    OverQuota,
    #[error("a task may have {0} webhooks at most")]
    TooManyWebhooks(u32),
    /// The store is there, but this program must not use it. The text gives the cause and the fix.
    #[error("{0}")]
    Unusable(String),
    #[error("the store cannot be used: {0}; check the home's disk space and permissions")]
    Unavailable(String),
    #[error("the store cannot be used: {0}; check that PostgreSQL is running, and the URL in the setting `store`")]
    Away(String),
}

/// How far an audit chain goes.
pub struct ChainSpan {
    /// What comes before its first record.
    pub start: Head,
    /// The number of its last record, or 0.
    pub last: i64,
}

#[async_trait]
pub trait Store: Send + Sync {
    /// The policy's generation. Cheap enough to ask ten times a second.
    async fn generation(&self) -> Result<i64>;

    async fn policy(&self) -> Result<Policy>;

    /// [`Error::Conflict`] if the policy is no longer at the change's generation.
    async fn change_policy(&self, change: PolicyChange) -> Result<()>;

    async fn skill_file(&self, digest: Digest) -> Result<Option<Vec<u8>>>;

    /// Every file that a skill has had, and when it first had it, oldest first.
    async fn skill_versions(&self, skill: SkillId) -> Result<Vec<(Digest, Timestamp)>>;

    /// Creates a task or appends to one, and returns its new version.
    async fn write_task(&self, write: TaskWrite) -> Result<u32>;

    async fn task_head(&self, id: TaskId) -> Result<Option<TaskHead>>;

    async fn task_by_alias(&self, owner: Owner, alias: String) -> Result<Option<TaskHead>>;

    async fn key_use(&self, owner: Owner, key: String) -> Result<Option<KeyUse>>;

    /// One more task than the page holds, if there is one, and how many match on all pages.
    async fn list_tasks(&self, query: TaskQuery) -> Result<(Vec<TaskHead>, u64)>;

    /// A task's events behind the first `after`, stopping at the first row that passes `most_bytes`, and their size.
    async fn task_events(&self, id: TaskId, after: u32, most_bytes: usize) -> Result<(Vec<Event>, usize)>;

    async fn timeline(&self, id: TaskId) -> Result<Vec<u8>>;
    /// For a turn whose task someone else has ended.
    async fn extend_timeline(&self, id: TaskId, line: Vec<u8>, records: Vec<Record>) -> Result<()>;
    /// What a paused task's skill saved.
    async fn saved_state(&self, id: TaskId) -> Result<Option<Vec<u8>>>;

    /// The tasks of one owner's context, oldest first.
    async fn context_tasks(&self, owner: Owner, context: String) -> Result<Vec<TaskHead>>;

    /// The versions of those of these tasks that still exist.
    async fn task_versions(&self, ids: Vec<TaskId>) -> Result<Vec<(TaskId, u32)>>;

    /// Whether other servers may be using the store too.
    fn is_networked(&self) -> bool;

    /// Says that this process is a server, and alive for that much longer by the store's clock.
    async fn renew_lease(&self, length: Duration) -> Result<()>;

    /// Tasks that are marked as running, though they should have ended before `time` or their server's lease has lapsed.
    async fn lost_tasks(&self, time: Timestamp) -> Result<Vec<TaskHead>>;

    /// The files that paused tasks will resume on.
    async fn paused_versions(&self) -> Result<Vec<(SkillId, Digest)>>;

    /// Deletes a bounded number of the exchanges, and of the tasks that are not running, that last changed before
    /// `time`, and says how many.
    async fn prune_tasks(&self, time: Timestamp) -> Result<usize>;

    /// [`Error::Conflict`] if the task is gone.
    async fn put_webhook(&self, write: WebhookWrite) -> Result<()>;

    /// Oldest first.
    async fn webhooks(&self, task: TaskId) -> Result<Vec<Webhook>>;

    /// [`Error::Conflict`] if there is none.
    async fn delete_webhook(&self, task: TaskId, id: String, record: Record) -> Result<()>;

    /// The webhooks that are due at `time`, longest waiting first, and at most `per_owner` of each owner's.
    async fn due_webhooks(&self, time: Timestamp, per_owner: u32) -> Result<Vec<Delivery>>;

    /// [`Error::Conflict`] if the webhook is gone, or someone else has moved it.
    async fn move_webhook(&self, from: Place, to: Place, records: Vec<Record>) -> Result<()>;

    async fn kv_get(&self, space: KvSpace, key: String) -> Result<Option<Vec<u8>>>;

    /// Keys that start with `prefix` and sort behind `after`, in byte order.
    async fn kv_keys(&self, space: KvSpace, prefix: String, after: Option<String>, limit: u32) -> Result<Vec<String>>;

    /// Says whether the condition held. [`Error::Conflict`] if the task is no longer running.
    async fn kv_write(&self, write: KvWrite) -> Result<bool>;

    /// Commits the effect's record, and returns what was drawn. [`Error::Conflict`] if the task is no longer running,
    /// and [`Error::OverQuota`] if the meter has too little left.
    async fn begin_effect(&self, effect: Effect) -> Result<u64>;
    /// For when it is known how much of a draw was used.
    async fn correct_meter(&self, meter: Meter, by: i64) -> Result<()>;
    async fn label(&self, task: TaskId, label: String) -> Result<Option<Vec<u8>>>;
    /// [`Error::Conflict`] if the task is no longer running.
    async fn put_label(&self, task: TaskId, label: String, body: Vec<u8>) -> Result<()>;

    /// The oldest ones make room for it.
    async fn put_challenge(&self, nonce: String, challenge: Challenge) -> Result<()>;
    /// Only the first to ask gets it.
    async fn take_challenge(&self, nonce: String) -> Result<Option<Challenge>>;
    /// [`Error::Conflict`] if it has been spent. It is remembered at least `until` then.
    async fn spend_proof(&self, statement: Digest, until: Timestamp) -> Result<()>;

    async fn contact(&self, peer: PeerId) -> Result<Contact>;
    /// Replaces what `news` has of the peer's contact, and the exchange of that id. A removed peer keeps neither.
    async fn note_contact(
        &self,
        peer: PeerId,
        news: Contact,
        exchange: Option<Exchange>,
        records: Vec<Record>,
    ) -> Result<()>;
    async fn count_exchanges(&self, peer: PeerId) -> Result<u64>;

    /// Newest first.
    async fn exchanges(&self, query: ExchangeQuery) -> Result<Vec<Exchange>>;

    /// Adds records that go with no other write.
    async fn record(&self, records: Vec<Record>) -> Result<()>;

    /// The key that signs the audit chains.
    fn audit_key(&self) -> PublicKey;
    /// Every chain, by its number, at one moment.
    async fn audit_chains(&self) -> Result<Vec<ChainSpan>>;

    /// Deletes a chain's records up to that one.
    async fn prune_audit(&self, chain: usize, through: i64) -> Result<()>;

    /// A page of a chain behind `after`, in order. Empty at the end.
    async fn audit_links(&self, chain: usize, after: i64) -> Result<Vec<Link>>;

    /// Writes all that the store holds at one moment to a new SQLite file.
    async fn snapshot(&self, file: PathBuf) -> Result<()>;

    /// Free space where the store lives, if it is on a disk that this process can see.
    async fn free_bytes(&self) -> Result<Option<u64>>;
}

impl From<Error> for Refusal {
    /// The cause goes to the operator's log. A peer learns nothing of the host from it.
    fn from(error: Error) -> Self {
        match error {
            Error::OverQuota => Reason::StorageFull.because(
                "your stored tasks have reached their limit; wait for old ones to expire, or ask the operator",
            ),
            Error::TooManyWebhooks(_) => Reason::TooManyWebhooks.because(format!("{error}; delete one first")),
            Error::Conflict => {
                Reason::UnsupportedOperation.because("another call changed the task first; get it again")
            }
            Error::Unusable(_) | Error::Unavailable(_) | Error::Away(_) => {
                error.log();
                Reason::StoreUnavailable.because("the host cannot use its store; try again later")
            }
        }
    }
}

impl Error {
    /// Each message at most once a second, since every call meets a store that has failed.
    pub fn log(&self) {
        static LOGGED: Mutex<(i64, Vec<String>)> = Mutex::new((0, Vec::new()));
        let (now, message) = (Timestamp::now().millis() / 1000, self.to_string());
        let (second, messages) = &mut *LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(second, now) != now {
            messages.clear();
        }
        if !messages.contains(&message) {
            tracing::error!("{message}");
            messages.push(message);
        }
    }
}
