//! The tables behind a task's effects: meters, and the answers to labelled calls.

use super::db::Db;
use super::value::values;
use super::writer::Tx;
use crate::a2a::{TaskId, Timestamp};
use crate::store::{Draw, Error, LogWrite, Meter, Result};

/// The row and the owner of a task that is running, on the run that `log` is of.
pub(super) fn running(db: &dyn Db, task: TaskId, log: Option<&LogWrite>) -> Result<(i64, i64)> {
    let found =
        db.one("SELECT row, owner, run FROM tasks WHERE id = ? AND state = 'working' AND wake IS NULL", values![task])?;
    let found = found.filter(|(_, _, run): &(_, _, u32)| log.is_none_or(|log| log.run == *run));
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

pub(super) fn put_label(tx: &Tx, task: TaskId, label: &str, body: &[u8]) -> Result<()> {
    let (row, owner) = running(tx.db, task, None)?;
    tx.usage.add(owner, body.len() as i64, 0);
    tx.db.defer("INSERT INTO labels VALUES (?, ?, ?)", values![row, label.as_bytes(), body])
}

fn used(db: &dyn Db, meter: &Meter) -> Result<i64> {
    db.number("SELECT used FROM meters WHERE name = ?", values![meter.0])
}

fn set(db: &dyn Db, meter: &Meter, used: i64) -> Result<()> {
    let sql = "INSERT INTO meters VALUES (?, ?, ?)
               ON CONFLICT (name) DO UPDATE SET used = excluded.used, updated = excluded.updated";
    db.defer(sql, values![meter.0, used, Timestamp::now()])
}
