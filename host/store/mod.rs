//! Everything durable, behind coarse operations that SQLite and PostgreSQL share.
//!
//! Each write is atomic with its audit records, and is on disk when it returns.

mod confirmation;
mod effect;
mod kv;
mod live;
mod log;
mod peering;
mod policy;
pub mod postgres;
mod sql;
pub mod sqlite;
mod stall;
mod task;
mod webhook;

use std::sync::{Mutex, PoisonError};

pub use confirmation::{Confirmation, ConfirmationAnswer, ConfirmationVerdict, Question};
pub use effect::{Draw, Effect, Meter};
pub use kv::{KvCondition, KvWrite, Stored};
pub use live::{LivePolicy, MAX_STALENESS};
pub use log::{LogCounts, LogHead, LogWrite};
pub use peering::{Challenge, Contact, Exchange, ExchangeQuery, Sender};
pub use policy::{Edit, PolicyChange};
pub use sql::Store;
pub use stall::Stall;
pub use task::{EventBatch, Follows, KeyUse, SendKey, TaskHead, TaskQuery, TaskWrite};
pub use webhook::{Delivery, NewWebhook, Place, Webhook, WebhookWrite};

use crate::a2a::{Reason, Refusal, Timestamp};
use crate::audit::Head;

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
    #[error(
        "the policy in the store is not the one that the audit trail signed, so it was changed past Writ; restore a \
         backup, or review it with `writ policy export` and then run `writ policy accept`"
    )]
    PolicyAltered,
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
            Error::PolicyAltered | Error::Unusable(_) | Error::Unavailable(_) | Error::Away(_) => {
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
        let now = Timestamp::now().millis() / 1000;
        let message = self.to_string();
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
