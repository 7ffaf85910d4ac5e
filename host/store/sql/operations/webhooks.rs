//! Push configs, and the notifications that are due.

use crate::a2a::{TaskId, Timestamp};
use crate::audit::Record;
use crate::store::sql::{Lock, Store, webhooks};
use crate::store::{Delivery, Place, Result, Webhook, WebhookWrite};

impl Store {
    /// [`Error::Conflict`] if the task is gone.
    pub async fn put_webhook(&self, WebhookWrite { task, webhook, quota, record }: WebhookWrite) -> Result<()> {
        self.writer.run(vec![Lock::task(task)], vec![record], move |tx| webhooks::add(tx, task, &webhook, quota)).await
    }

    /// Oldest first.
    pub async fn webhooks(&self, task: TaskId) -> Result<Vec<Webhook>> {
        self.read(move |db| webhooks::of_task(db, task)).await
    }

    /// [`Error::Conflict`] if there is none.
    pub async fn delete_webhook(&self, task: TaskId, id: String, record: Record) -> Result<()> {
        self.writer.run(vec![Lock::task(task)], vec![record], move |tx| webhooks::delete(tx, task, &id)).await
    }

    /// The webhooks that are due at `time`, longest waiting first, and at most `per_owner` of each owner's.
    pub async fn due_webhooks(&self, time: Timestamp, per_owner: u32) -> Result<Vec<Delivery>> {
        self.read(move |db| webhooks::due(db, time, per_owner)).await
    }

    /// [`Error::Conflict`] if the webhook is gone, or someone else has moved it.
    pub async fn move_webhook(&self, from: Place, to: Place, records: Vec<Record>) -> Result<()> {
        self.writer.run(vec![Lock::task(from.task)], records, move |tx| webhooks::advance(tx.db, from, to)).await
    }
}
