//! The tables of the `kv` tool.

use rusqlite::{Connection, OptionalExtension, params};

use crate::policy::rules::KvSpace;
use crate::policy::{Owner, SkillId};
use crate::store::{Error, KvCondition, KvWrite, Result};

pub(super) fn get(db: &Connection, space: &KvSpace, key: &str) -> Result<Option<Vec<u8>>> {
    let Some((id, _)) = find(db, space)? else { return Ok(None) };
    let mut select = db.prepare_cached("SELECT value FROM kv WHERE space = ? AND key = ?")?;
    Ok(select.query_row((id, key.as_bytes()), |row| row.get(0)).optional()?)
}

pub(super) fn keys(
    db: &Connection,
    space: &KvSpace,
    prefix: &str,
    after: Option<&str>,
    limit: u32,
) -> Result<Vec<String>> {
    let Some((id, _)) = find(db, space)? else { return Ok(Vec::new()) };
    // The least key behind `after` is `after` and a NUL. No UTF-8 has the byte 0xff.
    let from = after.map(|after| [after.as_bytes(), b"\0"].concat()).unwrap_or_default().max(prefix.into());
    let until = [prefix.as_bytes(), b"\xff"].concat();
    let sql = "SELECT CAST(key AS TEXT) FROM kv WHERE space = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?";
    let mut select = db.prepare_cached(sql)?;
    Ok(select.query_map(params![id, from, until, limit], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn write(db: &Connection, write: &KvWrite) -> Result<bool> {
    let KvWrite { space, key, value, .. } = write;
    super::effects::running(db, write.task)?;
    let old = get(db, space, key)?;
    if matches!(&write.condition, KvCondition::Holds(expected) if *expected != old) {
        return Ok(false);
    }
    let cost = |value: &Option<Vec<u8>>| value.as_ref().map_or(0, |value| write.cost(value.len()));
    let growth = cost(value) - cost(&old);
    // Contexts are free to make, so all of an owner's count against one quota.
    let whole = KvSpace { context: String::new(), ..*space };
    if growth > 0 && (find(db, &whole)?.map_or(0, |(_, bytes)| bytes) + growth).unsigned_abs() > write.quota.0 {
        return Err(Error::OverQuota);
    }

    let mut id = grow(db, &whole, growth)?;
    if !space.context.is_empty() {
        id = grow(db, space, growth)?;
    }
    match value {
        Some(value) => {
            db.prepare_cached("INSERT OR REPLACE INTO kv VALUES (?, ?, ?)")?.execute((id, key.as_bytes(), value))?
        }
        None => db.prepare_cached("DELETE FROM kv WHERE space = ? AND key = ?")?.execute((id, key.as_bytes()))?,
    };
    Ok(true)
}

/// Deletes the spaces of a context that has no task left, since nobody can reach them again.
pub(super) fn forget_if_abandoned(db: &Connection, owner: i64, context: &[u8]) -> Result<()> {
    let sql = "DELETE FROM kv_spaces WHERE owner = ?1 AND context = ?2
               AND NOT EXISTS (SELECT 1 FROM tasks WHERE owner = ?1 AND context = ?2) RETURNING skill, bytes";
    let mut delete = db.prepare_cached(sql)?;
    let deleted: Vec<(i64, i64)> =
        delete.query_map((owner, context), |row| row.try_into())?.collect::<rusqlite::Result<_>>()?;
    for (skill, bytes) in deleted {
        grow(db, &KvSpace { skill: SkillId(skill), owner: Owner(owner), context: String::new() }, -bytes)?;
    }
    Ok(())
}

/// Makes the space if need be, and returns its id.
fn grow(db: &Connection, space: &KvSpace, bytes: i64) -> Result<i64> {
    let sql = "INSERT INTO kv_spaces (skill, owner, context, bytes) VALUES (?, ?, ?, ?)
               ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes RETURNING id";
    let values = (space.skill.0, space.owner.0, space.context.as_bytes(), bytes);
    Ok(db.prepare_cached(sql)?.query_row(values, |row| row.get(0))?)
}

/// A space's id and size.
fn find(db: &Connection, space: &KvSpace) -> Result<Option<(i64, i64)>> {
    let mut select =
        db.prepare_cached("SELECT id, bytes FROM kv_spaces WHERE owner = ? AND context = ? AND skill = ?")?;
    Ok(select.query_row((space.owner.0, space.context.as_bytes(), space.skill.0), |row| row.try_into()).optional()?)
}
