//! The table of actions that a person is asked about.

use super::db::{Db, filter};
use super::value::{Row, Value, values};
use super::writer::Tx;
use crate::a2a::{Json, TaskId, Timestamp};
use crate::policy::AgentId;
use crate::store::{Confirmation, ConfirmationAnswer, ConfirmationVerdict, Error, Result};

pub(super) fn add(tx: &Tx, (task, owner): (i64, i64), confirmation: &Confirmation, action: &str) -> Result<()> {
    let Confirmation { id, agent, expires, question, .. } = confirmation;
    tx.usage.add(owner, action.len() as i64);
    tx.db.defer(
        "INSERT INTO confirmations VALUES (?, ?, ?, ?, ?, 0, NULL, ?, ?)",
        values![id, task, agent.0, expires, question.asked, Json::of(question).as_str().as_bytes(), action.as_bytes()],
    )
}

pub(super) fn by_id(db: &dyn Db, id: &str) -> Result<Option<Confirmation>> {
    Ok(select(db, "confirmations.id = ?", values![id])?.pop())
}

pub(super) fn action(db: &dyn Db, id: &str) -> Result<Option<String>> {
    db.one("SELECT action FROM confirmations WHERE id = ?", values![id])
}

pub(super) fn of_task(db: &dyn Db, task: TaskId) -> Result<Vec<Confirmation>> {
    select(db, "tasks.id = ?", values![task])
}

/// The first of those that can still be answered, the soonest to expire first, and how many there are in all.
pub(super) fn open(db: &dyn Db, agent: Option<AgentId>, most: usize) -> Result<(Vec<Confirmation>, u64)> {
    let bounds = [Value::Int(Timestamp::now().millis()), agent.map_or(Value::Null, |agent| Value::Int(agent.0))];
    let (condition, mut values) = filter(&["answer IS NULL AND expires > ?", "confirmations.agent = ?"], &bounds);
    let total = db.number(&format!("SELECT count(*) FROM confirmations WHERE {condition}"), &values)?;
    values.push(Value::Int(most as i64));
    Ok((select(db, &format!("{condition} ORDER BY expires LIMIT ?"), &values)?, total.unsigned_abs()))
}

/// A conflict if it has an answer, or a person's comes too late. Its task becomes due.
pub(super) fn answer(db: &dyn Db, id: &str, answer: &ConfirmationAnswer) -> Result<()> {
    let is_in_time = |expires: Timestamp| answer.verdict == ConfirmationVerdict::Expired || answer.time < expires;
    let found = db.one("SELECT task, expires FROM confirmations WHERE id = ? AND answer IS NULL", values![id])?;
    let (task, _): (i64, _) = found.filter(|(_, expires)| is_in_time(*expires)).ok_or(Error::Conflict)?;
    close(db, task, answer)?;
    db.defer("UPDATE tasks SET wake = ? WHERE row = ?", values![answer.time, task])
}

/// A task has one open confirmation at most.
pub(super) fn close(db: &dyn Db, task: i64, answer: &ConfirmationAnswer) -> Result<()> {
    let sql = "UPDATE confirmations SET answer = ?, notify = NULL WHERE task = ? AND answer IS NULL";
    db.defer(sql, values![Json::of(answer).as_str().as_bytes(), task])
}

/// Those that the operator's webhook is owed word of.
pub(super) fn untold(db: &dyn Db, most: usize) -> Result<Vec<Confirmation>> {
    select(db, "notify <= ? ORDER BY notify LIMIT ?", values![Timestamp::now(), most])
}

/// A conflict unless it is still owed, after `before` attempts.
pub(super) fn set_notify(db: &dyn Db, id: &str, before: u32, attempts: u32, due: Option<Timestamp>) -> Result<()> {
    let sql = "SELECT count(*) FROM confirmations WHERE id = ? AND attempts = ? AND notify IS NOT NULL";
    if db.number(sql, values![id, before])? == 0 {
        return Err(Error::Conflict);
    }
    db.defer("UPDATE confirmations SET notify = ?, attempts = ? WHERE id = ?", values![due, attempts, id])
}

fn select(db: &dyn Db, condition: &str, values: &[Value]) -> Result<Vec<Confirmation>> {
    let sql = format!(
        "SELECT confirmations.id, tasks.id, confirmations.agent, expires, question, answer, attempts
         FROM confirmations JOIN tasks ON tasks.row = task WHERE {condition}"
    );
    db.map(&sql, values, read)
}

fn read(row: &mut Row) -> Result<Confirmation> {
    Ok(Confirmation {
        id: row.take()?,
        task: row.take()?,
        agent: AgentId(row.take()?),
        expires: row.take()?,
        question: serde_json::from_slice(&row.take::<Vec<u8>>()?)?,
        answer: row.take::<Option<Vec<u8>>>()?.map(|json| serde_json::from_slice(&json)).transpose()?,
        attempts: row.take()?,
    })
}
