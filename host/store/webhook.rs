//! A task's webhooks as the store takes them. Each has a place in its task's events, which makes them the queue too.

use super::TaskHead;
use crate::a2a::{Dialect, TaskId, Timestamp};
use crate::artifact::Size;
use crate::audit::Record;
use crate::trust::Sealed;

#[derive(Clone)]
pub struct Webhook {
    pub id: String,
    /// It decides the shape of what is sent.
    pub dialect: Dialect,
    /// Its URL and credentials.
    pub config: Sealed,
}

/// It replaces the one with its id.
pub struct NewWebhook {
    pub webhook: Webhook,
    /// How many the task may have.
    pub most: u32,
}

/// Adds a webhook, which is owed what happens from then on.
pub struct WebhookWrite {
    pub task: TaskId,
    pub webhook: NewWebhook,
    /// The limit on the owner's stored tasks.
    pub quota: Size,
    pub record: Record,
}

/// A webhook that is owed events.
pub struct Delivery {
    pub webhook: Webhook,
    pub head: TaskHead,
    pub place: Place,
}

/// How far a webhook has got.
#[derive(Clone, Copy)]
pub struct Place {
    pub task: TaskId,
    /// A replaced webhook has another.
    pub row: i64,
    /// The task's version up to which it is owed nothing.
    pub sent: u32,
    /// Of the notification that comes next.
    pub failures: u32,
    /// Nobody tries it before then, so moving this forward is also how a sender claims it.
    pub due: Timestamp,
}
