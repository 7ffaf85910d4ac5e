//! The ways to find tasks.

use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Params, Row, params_from_iter};

use crate::a2a::{Dialect, Origin, State, TaskId, Timestamp};
use crate::policy::{AgentId, Owner, SkillId};
use crate::store::{Error, KeyUse, Result, TaskHead, TaskQuery};
use crate::trust::Digest;

pub(super) fn by_id(db: &Connection, id: TaskId) -> Result<Option<TaskHead>> {
    Ok(select(db, "id = ?", [id.as_bytes()])?.pop())
}

pub(super) fn by_row(db: &Connection, row: i64) -> Result<Option<TaskHead>> {
    Ok(select(db, "row = ?", [row])?.pop())
}

pub(super) fn by_alias(db: &Connection, owner: Owner, alias: &str) -> Result<Option<TaskHead>> {
    Ok(select(db, "owner = ? AND alias = ?", (owner.0, alias.as_bytes()))?.pop())
}

pub(super) fn by_key(db: &Connection, owner: Owner, key: &str) -> Result<Option<KeyUse>> {
    let mut select =
        db.prepare_cached("SELECT fingerprint, task, version FROM send_keys WHERE owner = ? AND key = ?")?;
    let found = select.query_row((owner.0, key.as_bytes()), |row| row.try_into()).optional()?;
    let Some((fingerprint, task, version)) = found else { return Ok(None) };
    Ok(by_row(db, task)?.map(|head| KeyUse { fingerprint: Digest(fingerprint), head, version }))
}

pub(super) fn of_context(db: &Connection, owner: Owner, context: &str) -> Result<Vec<TaskHead>> {
    select(db, "owner = ? AND context = ? ORDER BY row", (owner.0, context.as_bytes()))
}

pub(super) fn overdue(db: &Connection, time: Timestamp) -> Result<Vec<TaskHead>> {
    select(db, "state = 'working' AND deadline < ?", [time.millis()])
}

pub(super) fn list(db: &Connection, TaskQuery { agent, owner, filter }: &TaskQuery) -> Result<(Vec<TaskHead>, u64)> {
    let filters: [(&str, Option<Value>); 5] = [
        ("agent = ? AND NOT bare", Some(agent.0.into())),
        ("owner = ?", owner.map(|owner| owner.0.into())),
        ("context = ?", filter.context.clone().map(|context| context.into_bytes().into())),
        ("state = ?", filter.state.map(|state| state.name().to_owned().into())),
        ("updated >= ?", filter.since.map(|time| time.millis().into())),
    ];
    let (conditions, mut values): (Vec<_>, Vec<_>) =
        filters.into_iter().filter_map(|(condition, value)| Some((condition, value?))).unzip();
    let mut condition = conditions.join(" AND ");
    let mut count = db.prepare_cached(&format!("SELECT count(*) FROM tasks WHERE {condition}"))?;
    let total: i64 = count.query_row(params_from_iter(&values), |row| row.get(0))?;

    if let Some(cursor) = filter.after {
        condition += " AND (updated, id) < (?, ?)";
        values.extend([cursor.updated.millis().into(), cursor.id.as_bytes().to_vec().into()]);
    }
    values.push((filter.page_size as i64 + 1).into());
    let heads = select(db, &format!("{condition} ORDER BY updated DESC, id DESC LIMIT ?"), params_from_iter(&values))?;
    Ok((heads, total.unsigned_abs()))
}

pub(super) fn dialect(name: &str) -> Result<Dialect> {
    Dialect::from_name(name).ok_or_else(|| Error::Unavailable("it holds an unknown dialect".to_owned()))
}

fn select(db: &Connection, condition: &str, params: impl Params) -> Result<Vec<TaskHead>> {
    let mut select = db.prepare_cached(&format!(
        "SELECT id, agent, owner, skill, digest, CAST(context AS TEXT), dialect, state, updated, deadline,
                version, turns, output_bytes, stored_bytes, bare, CAST(alias AS TEXT), trace FROM tasks WHERE {condition}"
    ))?;
    select.query_and_then(params, read)?.collect()
}

fn read(row: &Row) -> Result<TaskHead> {
    let unknown = || Error::Unavailable("a task has an unknown state".to_owned());
    Ok(TaskHead {
        id: TaskId::from_bytes(row.get(0)?),
        agent: AgentId(row.get(1)?),
        owner: Owner(row.get(2)?),
        skill: SkillId(row.get(3)?),
        digest: Digest(row.get(4)?),
        context: row.get(5)?,
        origin: Origin { dialect: dialect(&row.get::<_, String>(6)?)?, alias: row.get(15)?, trace: row.get(16)? },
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
