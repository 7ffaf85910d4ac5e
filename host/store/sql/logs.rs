//! The tables of turns' logs.

use super::db::Db;
use super::value::values;
use super::writer::Tx;
use crate::a2a::TaskId;
use crate::store::{Error, LogCounts, LogHead, LogWrite, Result};

const OF_TURN: &str = "task = (SELECT row FROM tasks WHERE id = ?) AND turn = ?";

/// `task` is a task's row and its owner. The caller has checked that it is on the write's run.
pub(super) fn append(tx: &Tx, (task, owner): (i64, i64), LogWrite { turn, start, bytes, .. }: &LogWrite) -> Result<()> {
    let db = tx.db;
    let length = db.one::<usize>("SELECT length FROM logs WHERE task = ? AND turn = ?", values![task, turn])?;
    let length = length.unwrap_or(0);
    let known = length.checked_sub(*start).ok_or_else(|| Error::Unavailable("a task's log has a gap".to_owned()))?;
    let Some(new) = bytes.get(known..).filter(|new| !new.is_empty()) else { return Ok(()) };
    tx.usage.add(owner, new.len() as i64);
    db.defer("INSERT INTO log_chunks VALUES (?, ?, ?, ?)", values![task, turn, length, new])?;
    let sql = "INSERT INTO logs (task, turn, length) VALUES (?, ?, ?)
               ON CONFLICT (task, turn) DO UPDATE SET length = excluded.length";
    db.defer(sql, values![task, turn, length + new.len()])
}

pub(super) fn set_counts(db: &dyn Db, task: i64, turn: u32, LogCounts { shown, crashes }: LogCounts) -> Result<()> {
    db.defer("UPDATE logs SET shown = ?, crashes = ? WHERE task = ? AND turn = ?", values![shown, crashes, task, turn])
}

pub(super) fn set_key_write(db: &dyn Db, task: i64, turn: u32, number: u32, was_written: bool) -> Result<()> {
    let sql = "UPDATE logs SET key_write = ?, key_was_written = ? WHERE task = ? AND turn = ?";
    db.defer(sql, values![number, was_written, task, turn])
}

pub(super) fn head(db: &dyn Db, task: TaskId, turn: u32) -> Result<Option<LogHead>> {
    let sql = format!("SELECT length, shown, crashes, key_write, key_was_written, restored FROM logs WHERE {OF_TURN}");
    let read = |(length, shown, crashes, key_write, was_written, is_restored): (_, _, _, Option<u32>, _, _)| LogHead {
        length,
        counts: LogCounts { shown, crashes },
        key_write: key_write.map(|number| (number, was_written)),
        is_restored,
    };
    Ok(db.one(&sql, values![task, turn])?.map(read))
}

pub(super) fn bytes(db: &dyn Db, task: TaskId, turn: u32) -> Result<Vec<u8>> {
    let sql = format!("SELECT bytes FROM log_chunks WHERE {OF_TURN} ORDER BY start");
    Ok(db.all::<Vec<u8>>(&sql, values![task, turn])?.concat())
}

/// Marks the unfinished turns as having come from a backup, and makes the suspended ones due.
pub(super) fn mark_restored(db: &dyn Db) -> Result<u64> {
    db.execute("UPDATE tasks SET wake = 0 WHERE wake IS NOT NULL", &[])?;
    let unfinished = "SELECT row, turns FROM tasks WHERE state = 'working' OR wake IS NOT NULL";
    db.execute(&format!("UPDATE logs SET restored = 1 WHERE (task, turn) IN ({unfinished})"), &[])
}
