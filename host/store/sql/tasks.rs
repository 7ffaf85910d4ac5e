//! The tables of tasks and their events.

use super::db::{Db, Lock};
use super::task_counts::Place;
use super::value::values;
use super::writer::Tx;
use super::{confirmations, logs, task_queries, webhooks};
use crate::a2a::{Event, State, TaskId, Timestamp};
use crate::store::{ConfirmationAnswer, ConfirmationVerdict, Error, Follows, Result, TaskHead, TaskWrite};

const INSERT: &str =
    "INSERT INTO tasks (id, agent, owner, skill, digest, context, dialect, state, updated, deadline, version,
    turns, output_bytes, stored_bytes, bare, server, alias, trace, timeline, saved, events, wake, run, steered_by,
    vouched, peer, subject) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

/// How many rows of events are measured at a time, to find those that a read has room for.
const ROWS_AT_ONCE: usize = 256;

/// A new task with no key and no alias needs none: nobody else can know of it.
pub(super) fn locks(TaskWrite { head, key, .. }: &TaskWrite) -> Vec<Lock> {
    let named = |kind, name: &String| Lock::on(kind, head.owner.id, name.as_bytes());
    let own = match head.version {
        0 => head.origin.alias.as_ref().map(|alias| named("alias", alias)),
        _ => Some(Lock::task(head.id)),
    };
    own.into_iter().chain(key.as_ref().map(|key| named("key", &key.key))).collect()
}

pub(super) fn write(tx: &Tx, write: &TaskWrite) -> Result<u32> {
    let db = tx.db;
    let TaskWrite { head, events, saved, timeline, key, webhook, log, .. } = write;
    let owner = head.owner.id;
    let added = events.bytes() + length(saved);
    if let Some(quota) = write.quota {
        tx.usage.check(db, owner, added + log.as_ref().map_or(0, |log| log.bytes.len() as i64), quota)?;
    }
    if let Some(key) = key
        && task_queries::by_key(db, &head.owner, &key.key)?.is_some()
    {
        return Err(Error::Conflict);
    }
    // Most tasks end in their first commit. Such a one is a single row, which nothing else refers to.
    if let [(count, json)] = &events.rows[..]
        && head.version == 0
        && head.state.is_terminal()
        && key.is_none()
        && webhook.is_none()
        && log.is_none()
    {
        insert(tx, write, Some(json))?;
        return Ok(*count);
    }
    let (row, before) = if head.version == 0 { (insert(tx, write, None)?, 0) } else { update(tx, write)? };
    for (count, json) in &events.rows {
        db.defer("INSERT INTO task_events VALUES (?, ?, ?)", values![row, before + count, json])?;
    }
    if let Some(line) = timeline.as_ref().filter(|_| before > 0) {
        extend_timeline(tx, head.id, line)?;
    }
    if let Some(key) = key {
        let sql = "INSERT INTO send_keys VALUES (?, ?, ?, ?, ?)";
        db.defer(sql, values![owner, key.key.as_bytes(), key.fingerprint, row, before])?;
    }
    if let Some(webhook) = webhook {
        webhooks::put(tx, (row, owner, before), webhook)?;
    }
    log.iter().try_for_each(|log| logs::append(tx, (row, owner), log))?;
    write.counts.into_iter().try_for_each(|counts| logs::set_counts(db, row, head.turns, counts))?;
    if let Some((confirmation, action)) = write.confirmation.as_deref() {
        confirmations::add(tx, (row, owner), confirmation, action)?;
    }
    if before > 0 || webhook.is_some() {
        webhooks::wake(db, row)?;
    }
    Ok(before + events.count())
}

pub(super) fn events(db: &dyn Db, id: TaskId, after: u32, most_bytes: usize) -> Result<(Vec<Event>, usize)> {
    let found = db.one("SELECT row, version, events FROM tasks WHERE id = ?", values![id])?;
    let rows: Vec<(u32, Vec<u8>)> = match found {
        Some((_, version, Some(json))) if version > after => vec![(version, json)],
        Some((row, _, None)) => {
            let sql = "SELECT version, events FROM task_events WHERE task = ? AND version > ? AND version <= ? ORDER BY version";
            db.all(sql, values![row, after, reach(db, row, after, most_bytes)?])?
        }
        _ => Vec::new(),
    };
    let mut events = Vec::new();
    let mut bytes = 0;
    for (version, json) in rows {
        let batch: Vec<Event> = serde_json::from_slice(&json)?;
        let seen = batch.len().saturating_sub((version - after) as usize);
        events.extend(batch.into_iter().skip(seen));
        bytes += json.len();
    }
    Ok((events, bytes))
}

pub(super) fn timeline(db: &dyn Db, id: TaskId) -> Result<Vec<u8>> {
    Ok(db.one::<Option<_>>("SELECT timeline FROM tasks WHERE id = ?", values![id])?.flatten().unwrap_or_default())
}

pub(super) fn extend_timeline(tx: &Tx, id: TaskId, line: &[u8]) -> Result<()> {
    let found = tx.db.one::<(_, Option<Vec<u8>>)>("SELECT owner, timeline FROM tasks WHERE id = ?", values![id])?;
    let Some((owner, lines)) = found else { return Ok(()) };
    tx.usage.add(owner, line.len() as i64);
    tx.db.defer("UPDATE tasks SET timeline = ? WHERE id = ?", values![[&lines.unwrap_or_default(), line].concat(), id])
}

pub(super) fn saved_state(db: &dyn Db, id: TaskId) -> Result<Option<Vec<u8>>> {
    Ok(db.one::<Option<_>>("SELECT saved FROM tasks WHERE id = ?", values![id])?.flatten())
}

/// The version of the first row behind `after` that brings their size to `most_bytes`, or else of the last.
fn reach(db: &dyn Db, task: i64, mut after: u32, most_bytes: usize) -> Result<u32> {
    let sql = "SELECT version, length(events) FROM task_events WHERE task = ? AND version > ? ORDER BY version LIMIT ?";
    let mut bytes = 0;
    loop {
        let sizes = db.all::<(u32, usize)>(sql, values![task, after, ROWS_AT_ONCE])?;
        for (version, size) in &sizes {
            after = *version;
            bytes += size;
            if bytes >= most_bytes {
                return Ok(after);
            }
        }
        if sizes.len() < ROWS_AT_ONCE {
            return Ok(after);
        }
    }
}

/// Returns the task's row, unless it holds its `whole` events itself.
fn insert(
    tx: &Tx,
    TaskWrite { head, events, saved, timeline, follows, .. }: &TaskWrite,
    whole: Option<&[u8]>,
) -> Result<i64> {
    let alias = head.origin.alias.as_ref();
    if alias.map(|alias| task_queries::by_alias(tx.db, &head.owner, alias)).transpose()?.flatten().is_some() {
        return Err(Error::Conflict);
    }
    tx.usage.add(head.owner.id, events.bytes() + length(saved) + length(timeline));
    tx.counts.add(Place::of(head), (!head.bare).into());
    let add = |values| match whole {
        Some(_) => tx.db.defer(INSERT, values).map(|()| 0),
        None => tx.db.number(&format!("{INSERT} RETURNING row"), values),
    };
    add(values![
        head.id,
        head.agent.0,
        head.owner.id,
        head.skill.0,
        head.digest,
        head.context.as_bytes(),
        head.origin.dialect.name(),
        head.state.name(),
        head.updated,
        head.deadline,
        events.count(),
        head.turns,
        head.output_bytes,
        events.bytes(),
        head.bare,
        server(tx, head),
        alias.map(String::as_bytes),
        head.origin.trace,
        timeline,
        saved,
        whole,
        head.wake,
        u32::from(*follows == Follows::EndsRun),
        head.steering.steered_by,
        head.steering.is_vouched,
        head.owner.subjects_peer().map(|peer| peer.0),
        head.owner.subject_name(),
    ])
}

/// Returns the task's row, and its version before.
fn update(tx: &Tx, TaskWrite { head, events, saved, follows, .. }: &TaskWrite) -> Result<(i64, u32)> {
    type Before = ((i64, u32, State, u32), (u32, usize, bool, i64), i64, Option<Timestamp>);
    let sql = "SELECT row, version, state, run, turns, output_bytes, bare, coalesce(length(saved), 0), updated, wake
               FROM tasks WHERE id = ?";
    let found = tx.db.one(sql, values![head.id])?.filter(|((_, version, state, run), ..): &Before| match follows {
        Follows::Version | Follows::EndsRun => (*version, *run) == (head.version, head.run),
        Follows::Unfinished => !state.is_terminal(),
    });
    let ((row, version, state, run), (turns, output_bytes, was_bare, freed), updated, wake) =
        found.ok_or(Error::Conflict)?;
    if wake.is_some() && head.state.is_terminal() {
        confirmations::close(tx.db, row, &ConfirmationAnswer::by_host(ConfirmationVerdict::Withdrawn))?;
    }
    tx.usage.add(head.owner.id, events.bytes() + length(saved) - freed);
    tx.counts.add(Place { kind: (head.skill.0, state), updated, ..Place::of(head) }, -i64::from(!was_bare));
    tx.counts.add(Place::of(head), (!head.bare).into());
    tx.db.defer(
        "UPDATE tasks SET state = ?, updated = ?, deadline = ?, version = ?, turns = ?, output_bytes = ?,
         stored_bytes = stored_bytes + ?, bare = ?, server = ?, saved = ?, wake = ?, run = ?,
         steered_by = coalesce(steered_by, ?), vouched = vouched * ? WHERE row = ?",
        values![
            head.state.name(),
            head.updated,
            head.deadline,
            version + events.count(),
            turns.max(head.turns),
            output_bytes.max(head.output_bytes),
            events.bytes(),
            head.bare,
            server(tx, head),
            saved,
            head.wake,
            run + u32::from(*follows == Follows::EndsRun),
            head.steering.steered_by,
            head.steering.is_vouched,
            row,
        ],
    )?;
    Ok((row, version))
}

/// A running task's server, whose lease is renewed in the same commit.
fn server(tx: &Tx, head: &TaskHead) -> Option<i64> {
    if head.state == State::Working && head.wake.is_none() { tx.renew_lease() } else { None }
}

fn length(bytes: &Option<Vec<u8>>) -> i64 {
    bytes.as_ref().map_or(0, Vec::len) as i64
}
