//! The tables of tasks and their events.

use rusqlite::{Connection, OptionalExtension, params};

use super::{effects, heads, kv, peering, usage, webhooks};
use crate::a2a::{Event, State, TaskId, Timestamp};
use crate::policy::SkillId;
use crate::store::{Error, Follows, Result, TaskWrite};
use crate::trust::Digest;

/// Keeps one commit short, so that pruning does not hold up calls.
const PRUNE_BATCH: usize = 256;

pub(super) fn write(db: &Connection, write: &TaskWrite) -> Result<u32> {
    let TaskWrite { head, events, saved, key, webhook, .. } = write;
    let (owner, added) = (head.owner.0, events.bytes() + saved.as_ref().map_or(0, Vec::len) as i64);
    if let Some(quota) = write.quota {
        usage::check(db, owner, added, quota)?;
    }
    if let Some(key) = key
        && heads::by_key(db, head.owner, &key.key)?.is_some()
    {
        return Err(Error::Conflict);
    }
    let (row, before, freed) = if head.version == 0 { (insert(db, write)?, 0, 0) } else { update(db, write)? };
    for (count, json) in &events.rows {
        db.prepare_cached("INSERT INTO task_events VALUES (?, ?, ?)")?.execute((row, before + count, json))?;
    }
    if let Some(line) = write.timeline.as_ref().filter(|_| before > 0) {
        extend_timeline(db, head.id, line)?;
    }
    usage::add(db, owner, added - freed + write.timeline.as_ref().map_or(0, Vec::len) as i64)?;
    if let Some(key) = key {
        let values = (owner, key.key.as_bytes(), key.fingerprint.0, row, before);
        db.prepare_cached("INSERT INTO send_keys VALUES (?, ?, ?, ?, ?)")?.execute(values)?;
    }
    if let Some(webhook) = webhook {
        webhooks::put(db, (row, owner, before), webhook)?;
    }
    if before > 0 || webhook.is_some() {
        webhooks::wake(db, row)?;
    }
    Ok(before + events.count())
}

pub(super) fn events(db: &Connection, id: TaskId, after: u32, most_bytes: usize) -> Result<(Vec<Event>, usize)> {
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
    Ok((events, bytes))
}

pub(super) fn timeline(db: &Connection, id: TaskId) -> Result<Vec<u8>> {
    let mut select = db.prepare_cached("SELECT timeline FROM tasks WHERE id = ?")?;
    Ok(select.query_row([id.as_bytes()], |row| row.get::<_, Option<_>>(0)).optional()?.flatten().unwrap_or_default())
}

/// Returns the task's owner, unless it is gone.
pub(super) fn extend_timeline(db: &Connection, id: TaskId, line: &[u8]) -> Result<Option<i64>> {
    let sql = "UPDATE tasks SET timeline = CAST(ifnull(timeline, '') || ? AS BLOB) WHERE id = ? RETURNING owner";
    Ok(db.prepare_cached(sql)?.query_row((line, id.as_bytes()), |row| row.get(0)).optional()?)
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
    let sql = "SELECT row, tasks.owner, context, stored_bytes + ifnull(length(saved), 0) + ifnull(length(timeline), 0)
 FROM task_usage CROSS JOIN tasks
               ON tasks.owner = task_usage.owner WHERE updated < ? AND state != 'working' LIMIT ?";
    let mut select = db.prepare_cached(sql)?;
    let old = select.query_map((time.millis(), PRUNE_BATCH as i64), |row| row.try_into())?;
    let old: Vec<(i64, i64, Vec<u8>, i64)> = old.collect::<rusqlite::Result<_>>()?;
    for (row, owner, context, bytes) in &old {
        db.prepare_cached("DELETE FROM task_events WHERE task = ?")?.execute([row])?;
        db.prepare_cached("DELETE FROM send_keys WHERE task = ?")?.execute([row])?;
        db.prepare_cached("DELETE FROM tasks WHERE row = ?")?.execute([row])?;
        webhooks::remove(db, *row, None)?;
        kv::forget_if_abandoned(db, *owner, context)?;
        usage::add(db, *owner, -bytes - effects::remove_labels(db, *row)?)?;
    }
    Ok(old.len() + peering::prune(db, time, PRUNE_BATCH)? + effects::prune_meters(db, PRUNE_BATCH)?)
}

fn insert(db: &Connection, TaskWrite { head, events, saved, timeline, .. }: &TaskWrite) -> Result<i64> {
    if let Some(alias) = &head.origin.alias
        && heads::by_alias(db, head.owner, alias)?.is_some()
    {
        return Err(Error::Conflict);
    }
    let mut insert =
        db.prepare_cached("INSERT INTO tasks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    Ok(insert.insert(params![
        head.id.as_bytes(),
        head.agent.0,
        head.owner.0,
        head.skill.0,
        head.digest.0,
        head.context.as_bytes(),
        head.origin.dialect.name(),
        head.state.name(),
        head.updated.millis(),
        head.deadline.millis(),
        events.count(),
        head.turns,
        head.output_bytes as i64,
        events.bytes(),
        head.bare,
        head.origin.alias.as_ref().map(String::as_bytes),
        head.origin.trace,
        timeline,
        saved,
    ])?)
}

/// Returns the task's row, its version before, and the size of the saved state that was replaced.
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
        version + events.count(),
        head.turns,
        head.output_bytes as i64,
        events.bytes(),
        head.bare,
        saved,
        row,
    ])?;
    Ok((row, version, freed))
}
