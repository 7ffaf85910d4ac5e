//! The tables of tasks and their events.

use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use crate::a2a::{Dialect, Event, State, TaskId, Timestamp};
use crate::policy::{AgentId, Owner, SkillId};
use crate::store::{Error, Follows, Result, TaskHead, TaskWrite};
use crate::trust::Digest;

/// Keeps one commit short, so that pruning does not hold up calls.
const PRUNE_BATCH: usize = 256;

pub(super) fn write(db: &Connection, write: &TaskWrite) -> Result<u32> {
    let TaskWrite { head, events, saved, .. } = write;
    let added = (events.json.len() + saved.as_ref().map_or(0, Vec::len)) as i64;
    if let Some(quota) = write.quota {
        let mut select = db.prepare_cached("SELECT bytes FROM task_usage WHERE owner = ?")?;
        let used: i64 = select.query_row([head.owner.0], |row| row.get(0)).optional()?.unwrap_or(0);
        if (used + added).unsigned_abs() > quota.0 {
            return Err(Error::OverQuota);
        }
    }
    let (row, version, freed) =
        if head.version == 0 { (insert(db, write)?, events.count, 0) } else { update(db, write)? };
    db.prepare_cached("INSERT INTO task_events VALUES (?, ?, ?)")?.execute((row, version, &events.json))?;
    add_usage(db, head.owner.0, added - freed)?;
    Ok(version)
}

pub(super) fn head(db: &Connection, id: TaskId) -> Result<Option<TaskHead>> {
    Ok(heads(db, "id = ?", [id.as_bytes()])?.pop())
}

pub(super) fn of_context(db: &Connection, owner: Owner, context: &str) -> Result<Vec<TaskHead>> {
    heads(db, "owner = ? AND context = ? ORDER BY row", (owner.0, context.as_bytes()))
}

pub(super) fn overdue(db: &Connection, time: Timestamp) -> Result<Vec<TaskHead>> {
    heads(db, "state = 'working' AND deadline < ?", [time.millis()])
}

pub(super) fn events(db: &Connection, id: TaskId, after: u32, most_bytes: usize) -> Result<Vec<Event>> {
    let sql = "SELECT version, events FROM task_events
               WHERE task = (SELECT row FROM tasks WHERE id = ?) AND version > ? ORDER BY version";
    let mut select = db.prepare_cached(sql)?;
    let mut rows = select.query((id.as_bytes(), after))?;
    let (mut events, mut bytes) = (Vec::new(), 0);
    while bytes < most_bytes
        && let Some(row) = rows.next()?
    {
        let json = row.get_ref(1)?.as_blob().map_err(rusqlite::Error::from)?;
        let batch: Vec<Event> = serde_json::from_slice(json)?;
        let seen = batch.len().saturating_sub((row.get::<_, u32>(0)? - after) as usize);
        events.extend(batch.into_iter().skip(seen));
        bytes += json.len();
    }
    Ok(events)
}

pub(super) fn saved_state(db: &Connection, id: TaskId) -> Result<Option<Vec<u8>>> {
    let mut select = db.prepare_cached("SELECT saved FROM tasks WHERE id = ?")?;
    Ok(select.query_row([id.as_bytes()], |row| row.get(0)).optional()?.flatten())
}

pub(super) fn paused_versions(db: &Connection) -> Result<Vec<(SkillId, Digest)>> {
    let sql = "SELECT DISTINCT skill, digest FROM tasks WHERE state = 'input-required' OR state = 'auth-required'";
    let mut select = db.prepare_cached(sql)?;
    Ok(select.query_map([], |row| Ok((SkillId(row.get(0)?), Digest(row.get(1)?))))?.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn prune(db: &Connection, time: Timestamp) -> Result<usize> {
    // Going owner by owner uses their index, and spares every call the upkeep of one on time alone.
    let sql = "SELECT row, tasks.owner, stored_bytes + ifnull(length(saved), 0) FROM task_usage CROSS JOIN tasks
               ON tasks.owner = task_usage.owner WHERE updated < ? AND state != 'working' LIMIT ?";
    let mut select = db.prepare_cached(sql)?;
    let old = select.query_map((time.millis(), PRUNE_BATCH as i64), |row| <(i64, i64, i64)>::try_from(row))?;
    let old = old.collect::<rusqlite::Result<Vec<_>>>()?;
    for &(row, owner, bytes) in &old {
        db.prepare_cached("DELETE FROM task_events WHERE task = ?")?.execute([row])?;
        db.prepare_cached("DELETE FROM tasks WHERE row = ?")?.execute([row])?;
        add_usage(db, owner, -bytes)?;
    }
    Ok(old.len())
}

fn insert(db: &Connection, TaskWrite { head, events, saved, .. }: &TaskWrite) -> Result<i64> {
    let mut insert =
        db.prepare_cached("INSERT INTO tasks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    Ok(insert.insert(params![
        head.id.as_bytes(),
        head.agent.0,
        head.owner.0,
        head.skill.0,
        head.digest.0,
        head.context.as_bytes(),
        head.dialect.name(),
        head.state.name(),
        head.updated.millis(),
        head.deadline.millis(),
        events.count,
        head.turns,
        head.output_bytes as i64,
        events.json.len() as i64,
        head.bare,
        saved,
    ])?)
}

/// Returns the task's row, its new version, and the size of the saved state that was replaced.
fn update(db: &Connection, TaskWrite { head, events, saved, follows, .. }: &TaskWrite) -> Result<(i64, u32, i64)> {
    let mut select =
        db.prepare_cached("SELECT row, version, state, ifnull(length(saved), 0) FROM tasks WHERE id = ?")?;
    let found = select.query_row([head.id.as_bytes()], |row| <(i64, u32, String, i64)>::try_from(row)).optional()?;
    let holds = |(_, version, state, _): &(i64, u32, String, i64)| match follows {
        Follows::Version => *version == head.version,
        Follows::Unfinished => State::from_name(state).is_some_and(|state| !state.is_terminal()),
    };
    let (row, version, _, freed) = found.filter(holds).ok_or(Error::Conflict)?;
    let sql = "UPDATE tasks SET state = ?, updated = ?, deadline = ?, version = ?, turns = max(turns, ?),
               output_bytes = max(output_bytes, ?), stored_bytes = stored_bytes + ?, bare = ?, saved = ? WHERE row = ?";
    db.prepare_cached(sql)?.execute(params![
        head.state.name(),
        head.updated.millis(),
        head.deadline.millis(),
        version + events.count,
        head.turns,
        head.output_bytes as i64,
        events.json.len() as i64,
        head.bare,
        saved,
        row,
    ])?;
    Ok((row, version + events.count, freed))
}

fn add_usage(db: &Connection, owner: i64, bytes: i64) -> Result<()> {
    let sql = "INSERT INTO task_usage VALUES (?, ?) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes";
    db.prepare_cached(sql)?.execute((owner, bytes))?;
    Ok(())
}

fn heads(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<TaskHead>> {
    let mut select = db.prepare_cached(&format!(
        "SELECT id, agent, owner, skill, digest, CAST(context AS TEXT), dialect, state, updated, deadline,
                version, turns, output_bytes, stored_bytes, bare FROM tasks WHERE {condition}"
    ))?;
    select.query_and_then(params, read_head)?.collect()
}

fn read_head(row: &Row) -> Result<TaskHead> {
    let unknown = || Error::Unavailable("a task has an unknown state or dialect".to_owned());
    Ok(TaskHead {
        id: TaskId::from_bytes(row.get(0)?),
        agent: AgentId(row.get(1)?),
        owner: Owner(row.get(2)?),
        skill: SkillId(row.get(3)?),
        digest: Digest(row.get(4)?),
        context: row.get(5)?,
        dialect: Dialect::from_name(&row.get::<_, String>(6)?).ok_or_else(unknown)?,
        state: State::from_name(&row.get::<_, String>(7)?).ok_or_else(unknown)?,
        updated: Timestamp::from_millis(row.get(8)?),
        deadline: Timestamp::from_millis(row.get(9)?),
        version: row.get(10)?,
        turns: row.get(11)?,
        output_bytes: row.get::<_, i64>(12)? as usize,
        stored_bytes: row.get::<_, i64>(13)? as usize,
        bare: row.get(14)?,
    })
}
