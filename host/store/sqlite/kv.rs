//! The tables of the `kv` tool.

use rusqlite::{Connection, OptionalExtension, params};

use crate::policy::rules::KvSpace;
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
    if !db.prepare_cached("SELECT 1 FROM tasks WHERE id = ? AND state = 'working'")?.exists([write.task.as_bytes()])? {
        return Err(Error::Conflict);
    }
    let old = get(db, space, key)?;
    if matches!(&write.condition, KvCondition::Holds(expected) if *expected != old) {
        return Ok(false);
    }
    let cost = |value: &Option<Vec<u8>>| value.as_ref().map_or(0, |value| write.cost(value.len()));
    let growth = cost(value) - cost(&old);
    if growth > 0 && (find(db, space)?.map_or(0, |(_, bytes)| bytes) + growth).unsigned_abs() > write.quota.0 {
        return Err(Error::OverQuota);
    }

    let sql = "INSERT INTO kv_spaces (skill, owner, context, bytes) VALUES (?, ?, x'', ?)
               ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes RETURNING id";
    let id: i64 = db.prepare_cached(sql)?.query_row((space.skill.0, space.owner.0, growth), |row| row.get(0))?;
    match value {
        Some(value) => {
            db.prepare_cached("INSERT OR REPLACE INTO kv VALUES (?, ?, ?)")?.execute((id, key.as_bytes(), value))?
        }
        None => db.prepare_cached("DELETE FROM kv WHERE space = ? AND key = ?")?.execute((id, key.as_bytes()))?,
    };
    Ok(true)
}

/// A space's id and size.
fn find(db: &Connection, space: &KvSpace) -> Result<Option<(i64, i64)>> {
    let mut select =
        db.prepare_cached("SELECT id, bytes FROM kv_spaces WHERE owner = ? AND context = x'' AND skill = ?")?;
    Ok(select.query_row((space.owner.0, space.skill.0), |row| Ok((row.get(0)?, row.get(1)?))).optional()?)
}
