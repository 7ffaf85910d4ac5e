//! The table of webhooks, which is also the queue of notifications.

use super::db::Db;
use super::task_queries;
use super::value::{Row, values};
use super::writer::Tx;
use crate::a2a::{TaskId, Timestamp};
use crate::artifact::Size;
use crate::store::{Delivery, Error, NewWebhook, Place, Result, Webhook};
use crate::trust::Sealed;

/// A task's row, owner and version.
type Task = (i64, i64, u32);

/// Hops through the index from one owner to the next, so that one's long backlog costs nothing.
const OWED_OWNERS: &str = "WITH RECURSIVE owed (owner) AS (
        SELECT min(owner) FROM webhooks WHERE due IS NOT NULL UNION ALL
        SELECT (SELECT min(owner) FROM webhooks WHERE due IS NOT NULL AND owner > owed.owner) FROM owed WHERE owner IS NOT NULL
    ) SELECT owner FROM owed WHERE owner IS NOT NULL";

pub(super) fn add(tx: &Tx, task: TaskId, new: &NewWebhook, quota: Size) -> Result<()> {
    let task = find(tx.db, task)?;
    tx.usage.check(tx.db, task.1, new.webhook.config.0.len() as i64, quota)?;
    put(tx, task, new)
}

/// A webhook that is replaced hands on what it was still owed.
pub(super) fn put(tx: &Tx, (task, owner, version): Task, new: &NewWebhook) -> Result<()> {
    let Webhook { id, dialect, config } = &new.webhook;
    let others =
        tx.db.number("SELECT count(*) FROM webhooks WHERE task = ? AND id != ?", values![task, id.as_bytes()])?;
    if others >= new.most.into() {
        return Err(Error::TooManyWebhooks(new.most));
    }
    let sent = remove(tx, task, id)?.unwrap_or(version);
    tx.usage.add(owner, config.0.len() as i64);
    tx.db.defer(
        "INSERT INTO webhooks (task, owner, id, dialect, sent, failures, due, config) VALUES (?, ?, ?, ?, ?, 0, ?, ?)",
        values![task, owner, id.as_bytes(), dialect.name(), sent, (sent < version).then(Timestamp::now), config.0],
    )
}

/// For when a task has new events.
pub(super) fn wake(db: &dyn Db, task: i64) -> Result<()> {
    db.defer("UPDATE webhooks SET due = ? WHERE task = ? AND due IS NULL", values![Timestamp::now(), task])
}

pub(super) fn delete(tx: &Tx, task: TaskId, id: &str) -> Result<()> {
    remove(tx, find(tx.db, task)?.0, id)?.map(drop).ok_or(Error::Conflict)
}

pub(super) fn of_task(db: &dyn Db, task: TaskId) -> Result<Vec<Webhook>> {
    let sql = "SELECT id, dialect, config FROM webhooks WHERE task = (SELECT row FROM tasks WHERE id = ?) ORDER BY row";
    db.map(sql, values![task], read)
}

pub(super) fn due(db: &dyn Db, time: Timestamp, per_owner: u32) -> Result<Vec<Delivery>> {
    let sql = "SELECT id, dialect, config, task, row, sent, failures, due FROM webhooks
               WHERE owner = ? AND due <= ? ORDER BY due LIMIT ?";
    let mut deliveries = Vec::new();
    for owner in db.all::<i64>(OWED_OWNERS, &[])? {
        let due = db.map(sql, values![owner, time, per_owner], |row| Ok((read(row)?, row.take()?)))?;
        for (webhook, (task, row, sent, failures, due)) in due {
            let head = task_queries::by_row(db, task)?
                .ok_or_else(|| Error::Unavailable("a webhook has no task".to_owned()))?;
            deliveries.push(Delivery { webhook, place: Place { task: head.id, row, sent, failures, due }, head });
        }
    }
    deliveries.sort_by_key(|delivery| delivery.place.due);
    Ok(deliveries)
}

pub(super) fn advance(db: &dyn Db, from: Place, to: Place) -> Result<()> {
    let due = (find(db, from.task)?.2 > to.sent).then_some(to.due);
    let sql = "UPDATE webhooks SET sent = ?, failures = ?, due = ? WHERE row = ? AND sent = ? AND due = ?";
    let moved = db.execute(sql, values![to.sent, to.failures, due, from.row, from.sent, from.due])?;
    if moved == 0 { Err(Error::Conflict) } else { Ok(()) }
}

/// Says how far it had got.
fn remove(tx: &Tx, task: i64, id: &str) -> Result<Option<u32>> {
    let sql = "DELETE FROM webhooks WHERE task = ? AND id = ? RETURNING owner, length(config), sent";
    let removed = tx.db.one::<(i64, i64, u32)>(sql, values![task, id.as_bytes()])?;
    Ok(removed.inspect(|(owner, bytes, _)| tx.usage.add(*owner, -bytes)).map(|(.., sent)| sent))
}

fn find(db: &dyn Db, task: TaskId) -> Result<Task> {
    db.one("SELECT row, owner, version FROM tasks WHERE id = ?", values![task])?.ok_or(Error::Conflict)
}

fn read(row: &mut Row) -> Result<Webhook> {
    Ok(Webhook { id: row.take()?, dialect: row.take()?, config: Sealed(row.take()?) })
}
