//! A page of tasks, latest first, and how many there are.

use std::cmp::Reverse;

use super::db::{Db, filter};
use super::task_counts::{Kind, Scope};
use super::task_queries;
use super::value::{Param, Value, values};
use crate::a2a::Timestamp;
use crate::policy::SkillId;
use crate::store::{Result, TaskHead, TaskQuery};

/// The counts say which skills and states have tasks that match. Each of those gives a page, and the pages are merged.
pub(super) fn list(db: &dyn Db, query: &TaskQuery) -> Result<(Vec<TaskHead>, u64)> {
    if let Some(context) = &query.filter.context {
        return of_context(db, query, context);
    }
    let scope = match (&query.owner, query.subjects_of) {
        (Some(owner), _) => Scope::Owner(owner.id),
        (None, Some(peer)) => Scope::Peer(peer.0),
        (None, None) => Scope::Agent(query.agent.0),
    };
    let mut counts = scope.count_since(db, query.filter.since)?;
    if query.until.is_some() {
        for (kind, too_late) in scope.count_since(db, query.until)? {
            *counts.entry(kind).or_default() -= too_late;
        }
    }
    counts.retain(|kind, count| *count > 0 && is_wanted(query, *kind));

    let mut page: Vec<TaskHead> = Vec::new();
    for kind in counts.keys() {
        // Nothing that is older than the end of a full page can get onto it.
        let since = page.get(query.filter.page_size).map(|last| last.updated).or(query.filter.since);
        page.extend(page_of(db, query, scope, *kind, since)?);
        keep_latest(&mut page, query);
    }
    Ok((page, counts.values().sum::<i64>().unsigned_abs()))
}

fn page_of(
    db: &dyn Db,
    query: &TaskQuery,
    scope: Scope,
    kind: Kind,
    since: Option<Timestamp>,
) -> Result<Vec<TaskHead>> {
    let after = query.filter.after.as_ref();
    let ends = [query.until.map(Timestamp::millis), after.map(|cursor| cursor.updated.millis().saturating_add(1))];
    let until = ends.into_iter().flatten().min().unwrap_or(i64::MAX);
    let (mut condition, mut values) = scope.tasks(kind, since.map_or(i64::MIN, Timestamp::millis), until);
    if let Some(cursor) = after {
        condition += " AND (updated < ? OR id < ?)";
        values.extend([cursor.updated.value(), cursor.id.value()]);
    }
    values.push(Value::Int(query.filter.page_size as i64 + 1));
    task_queries::select(db, &format!("{condition} ORDER BY updated DESC, id DESC LIMIT ?"), &values)
}

/// A context has few tasks, so all of them are read.
fn of_context(db: &dyn Db, query: &TaskQuery, context: &str) -> Result<(Vec<TaskHead>, u64)> {
    let owner = query.owner.as_ref().map(|owner| owner.id);
    let conditions = ["context = ?", "owner = ?", "agent = ?"];
    let context = context.as_bytes();
    let (condition, values) = filter(&conditions, values![context, owner, query.agent.0]);
    let mut tasks = task_queries::select(db, &condition, &values)?;
    tasks.retain(|task| {
        !task.bare
            && is_wanted(query, (task.skill.0, task.state))
            && query.subjects_of.is_none_or(|peer| task.owner.subjects_peer() == Some(peer))
            && query.filter.since.is_none_or(|since| task.updated >= since)
            && query.until.is_none_or(|until| task.updated < until)
    });
    let total = tasks.len() as u64;
    if let Some(cursor) = &query.filter.after {
        tasks.retain(|task| (task.updated, task.id.as_bytes()) < (cursor.updated, cursor.id.as_bytes()));
    }
    keep_latest(&mut tasks, query);
    Ok((tasks, total))
}

fn is_wanted(query: &TaskQuery, (skill, state): Kind) -> bool {
    query.skill.is_none_or(|only| only.0 == skill)
        && query.skills.as_ref().is_none_or(|skills| skills.contains(&SkillId(skill)))
        && query.filter.state.is_none_or(|only| only == state)
}

/// Keeps one more than a page, which tells that there is a next one.
fn keep_latest(tasks: &mut Vec<TaskHead>, query: &TaskQuery) {
    tasks.sort_by_key(|task| Reverse((task.updated, *task.id.as_bytes())));
    tasks.truncate(query.filter.page_size + 1);
}
