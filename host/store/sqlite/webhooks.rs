//! The table of webhooks, which is also the queue of notifications.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{heads, usage};
use crate::a2a::{TaskId, Timestamp};
use crate::artifact::Size;
use crate::store::{Delivery, Error, NewWebhook, Place, Result, Webhook};
use crate::trust::Sealed;

/// A task's row, owner and version.
type Task = (i64, i64, u32);

pub(super) fn add(db: &Connection, task: TaskId, new: &NewWebhook, quota: Size) -> Result<()> {
    let task = find(db, task)?;
    usage::check(db, task.1, new.webhook.config.0.len() as i64, quota)?;
    put(db, task, new)
}

/// A webhook that is replaced hands on what it was still owed.
pub(super) fn put(db: &Connection, (task, owner, version): Task, new: &NewWebhook) -> Result<()> {
    let Webhook { id, dialect, config } = &new.webhook;
    let mut others = db.prepare_cached("SELECT count(*) FROM webhooks WHERE task = ? AND id != ?")?;
    if others.query_row((task, id.as_bytes()), |row| row.get::<_, u32>(0))? >= new.most {
        return Err(Error::TooManyWebhooks(new.most));
    }
    let sent = remove(db, task, Some(id))?.unwrap_or(version);
    let due = (sent < version).then(|| Timestamp::now().millis());
    let values = params![task, owner, id.as_bytes(), dialect.name(), sent, due, config.0];
    db.prepare_cached("INSERT INTO webhooks VALUES (NULL, ?, ?, ?, ?, ?, 0, ?, ?)")?.execute(values)?;
    usage::add(db, owner, config.0.len() as i64)
}

/// For when a task has new events.
pub(super) fn wake(db: &Connection, task: i64) -> Result<()> {
    let mut update = db.prepare_cached("UPDATE webhooks SET due = ? WHERE task = ? AND due IS NULL")?;
    update.execute([Timestamp::now().millis(), task])?;
    Ok(())
}

pub(super) fn delete(db: &Connection, task: TaskId, id: &str) -> Result<()> {
    remove(db, find(db, task)?.0, Some(id))?.map(drop).ok_or(Error::Conflict)
}

/// Removes one of a task's webhooks, or all. Says how far the last one had got.
pub(super) fn remove(db: &Connection, task: i64, id: Option<&str>) -> Result<Option<u32>> {
    let sql = "DELETE FROM webhooks WHERE task = ? AND id = ifnull(?, id) RETURNING owner, length(config), sent";
    let mut delete = db.prepare_cached(sql)?;
    let removed = delete.query_map((task, id.map(str::as_bytes)), |row| row.try_into())?;
    let removed: Vec<(i64, i64, u32)> = removed.collect::<rusqlite::Result<_>>()?;
    removed.iter().try_for_each(|(owner, bytes, _)| usage::add(db, *owner, -bytes))?;
    Ok(removed.last().map(|(.., sent)| *sent))
}

pub(super) fn of_task(db: &Connection, task: TaskId) -> Result<Vec<Webhook>> {
    let sql = "SELECT CAST(id AS TEXT), dialect, config FROM webhooks
               WHERE task = (SELECT row FROM tasks WHERE id = ?) ORDER BY row";
    db.prepare_cached(sql)?.query_and_then([task.as_bytes()], read)?.collect()
}

pub(super) fn due(db: &Connection, time: Timestamp, per_owner: u32) -> Result<Vec<Delivery>> {
    let sql = "SELECT CAST(id AS TEXT), dialect, config, task, row, sent, failures, due
               FROM task_usage CROSS JOIN webhooks ON row IN
                   (SELECT row FROM webhooks WHERE owner = task_usage.owner AND due <= ? ORDER BY due LIMIT ?)
               ORDER BY due";
    let delivery = |row: &Row| {
        let due = Timestamp::from_millis(row.get(7)?);
        let place = Place { row: row.get(4)?, sent: row.get(5)?, failures: row.get(6)?, due };
        let orphan = || Error::Unavailable("a webhook has no task".to_owned());
        Ok(Delivery { webhook: read(row)?, head: heads::by_row(db, row.get(3)?)?.ok_or_else(orphan)?, place })
    };
    db.prepare_cached(sql)?.query_and_then((time.millis(), per_owner), delivery)?.collect()
}

pub(super) fn advance(db: &Connection, from: Place, to: Place) -> Result<()> {
    let sql = "UPDATE webhooks SET sent = ?1, failures = ?2,
                   due = iif((SELECT version FROM tasks WHERE tasks.row = task) > ?1, ?3, NULL)
               WHERE row = ?4 AND sent = ?5 AND due = ?6";
    let values = (to.sent, to.failures, to.due.millis(), from.row, from.sent, from.due.millis());
    if db.prepare_cached(sql)?.execute(values)? == 0 { Err(Error::Conflict) } else { Ok(()) }
}

fn find(db: &Connection, task: TaskId) -> Result<Task> {
    let mut select = db.prepare_cached("SELECT row, owner, version FROM tasks WHERE id = ?")?;
    select.query_row([task.as_bytes()], |row| row.try_into()).optional()?.ok_or(Error::Conflict)
}

fn read(row: &Row) -> Result<Webhook> {
    Ok(Webhook { id: row.get(0)?, dialect: heads::dialect(&row.get::<_, String>(1)?)?, config: Sealed(row.get(2)?) })
}
