//! The tables behind a task's effects: meters, and the answers to labelled calls.

use super::db::Db;
use super::value::values;
use super::writer::Tx;
use crate::a2a::{TaskId, Timestamp};
use crate::store::{Draw, Error, Meter, Result};

/// The row and the owner of a task that is running, on that run if one is given.
pub(super) fn running(db: &dyn Db, task: TaskId, run: Option<u32>) -> Result<(i64, i64)> {
    let found =
        db.one("SELECT row, owner, run FROM tasks WHERE id = ? AND state = 'working' AND wake IS NULL", values![task])?;
    let found = found.filter(|(_, _, current): &(_, _, u32)| run.is_none_or(|run| run == *current));
    found.map(|(row, owner, _)| (row, owner)).ok_or(Error::Conflict)
}

pub(super) fn draw(db: &dyn Db, Draw { meter, least, most, limit }: &Draw) -> Result<u64> {
    let used = used(db, meter)?;
    let taken = limit.saturating_sub(used.unsigned_abs()).min(*most);
    if taken < *least {
        return Err(Error::OverQuota);
    }
    set(db, meter, used.saturating_add_unsigned(taken)).map(|()| taken)
}

pub(super) fn correct(db: &dyn Db, meter: &Meter, by: i64) -> Result<()> {
    set(db, meter, used(db, meter)?.saturating_add(by).max(0))
}

pub(super) fn label(db: &dyn Db, task: TaskId, label: &str) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT body FROM labels WHERE task = (SELECT row FROM tasks WHERE id = ?) AND label = ?";
    db.one(sql, values![task, label.as_bytes()])
}

pub(super) fn set_label(tx: &Tx, task: TaskId, run: Option<u32>, name: &str, body: Option<&[u8]>) -> Result<()> {
    let (row, owner) = running(tx.db, task, run)?;
    let before = label(tx.db, task, name)?.map_or(0, |body| body.len());
    tx.usage.add(owner, body.map_or(0, <[u8]>::len) as i64 - before as i64);
    tx.db.defer("DELETE FROM labels WHERE task = ? AND label = ?", values![row, name.as_bytes()])?;
    body.map_or(Ok(()), |body| tx.db.defer("INSERT INTO labels VALUES (?, ?, ?)", values![row, name.as_bytes(), body]))
}

fn used(db: &dyn Db, meter: &Meter) -> Result<i64> {
    db.number("SELECT used FROM meters WHERE name = ?", values![meter.0])
}

fn set(db: &dyn Db, meter: &Meter, used: i64) -> Result<()> {
    let sql = "INSERT INTO meters VALUES (?, ?, ?)
               ON CONFLICT (name) DO UPDATE SET used = excluded.used, updated = excluded.updated";
    db.defer(sql, values![meter.0, used, Timestamp::now()])
}
