//! The tables behind a task's effects: meters, and the answers to labelled calls.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};

use super::usage;
use crate::a2a::{TaskId, Timestamp};
use crate::store::{Draw, Error, Meter, Result};

/// A day's meter must outlast its day, however briefly tasks are kept.
const METER_LIFETIME: Duration = Duration::from_secs(2 * 24 * 3600);

/// The row and the owner of a task that is running.
pub(super) fn running(db: &Connection, task: TaskId) -> Result<(i64, i64)> {
    let mut select = db.prepare_cached("SELECT row, owner FROM tasks WHERE id = ? AND state = 'working'")?;
    select.query_row([task.as_bytes()], |row| row.try_into()).optional()?.ok_or(Error::Conflict)
}

pub(super) fn draw(db: &Connection, Draw { meter, least, most, limit }: &Draw) -> Result<u64> {
    let mut select = db.prepare_cached("SELECT used FROM meters WHERE name = ?")?;
    let used: i64 = select.query_row([&meter.0], |row| row.get(0)).optional()?.unwrap_or(0);
    let taken = limit.saturating_sub(used.unsigned_abs()).min(*most);
    if taken < *least {
        return Err(Error::OverQuota);
    }
    correct(db, meter, taken as i64).map(|()| taken)
}

pub(super) fn correct(db: &Connection, meter: &Meter, by: i64) -> Result<()> {
    let sql = "INSERT INTO meters VALUES (?1, max(?2, 0), ?3) ON CONFLICT DO UPDATE SET used = max(used + ?2, 0), updated = ?3";
    db.prepare_cached(sql)?.execute((&meter.0, by, Timestamp::now().millis()))?;
    Ok(())
}

pub(super) fn prune_meters(db: &Connection, most: usize) -> Result<usize> {
    let sql = "DELETE FROM meters WHERE name IN (SELECT name FROM meters WHERE updated < ? LIMIT ?)";
    Ok(db.prepare_cached(sql)?.execute((Timestamp::now().minus(METER_LIFETIME).millis(), most as i64))?)
}

pub(super) fn label(db: &Connection, task: TaskId, label: &str) -> Result<Option<Vec<u8>>> {
    let mut select =
        db.prepare_cached("SELECT body FROM labels WHERE task = (SELECT row FROM tasks WHERE id = ?) AND label = ?")?;
    Ok(select.query_row((task.as_bytes(), label.as_bytes()), |row| row.get(0)).optional()?)
}

pub(super) fn put_label(db: &Connection, task: TaskId, label: &str, body: &[u8]) -> Result<()> {
    let (row, owner) = running(db, task)?;
    db.prepare_cached("INSERT INTO labels VALUES (?, ?, ?)")?.execute((row, label.as_bytes(), body))?;
    usage::add(db, owner, body.len() as i64)
}

/// Says how many bytes that freed.
pub(super) fn remove_labels(db: &Connection, row: i64) -> Result<i64> {
    let mut delete = db.prepare_cached("DELETE FROM labels WHERE task = ? RETURNING length(body)")?;
    Ok(delete.query_map([row], |row| row.get::<_, i64>(0))?.sum::<rusqlite::Result<_>>()?)
}
