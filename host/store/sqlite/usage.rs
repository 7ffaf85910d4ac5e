//! How many bytes each owner's tasks take.

use rusqlite::{Connection, OptionalExtension};

use crate::artifact::Size;
use crate::store::{Error, Result};

pub(super) fn check(db: &Connection, owner: i64, added: i64, quota: Size) -> Result<()> {
    let mut select = db.prepare_cached("SELECT bytes FROM task_usage WHERE owner = ?")?;
    let used: i64 = select.query_row([owner], |row| row.get(0)).optional()?.unwrap_or(0);
    if (used + added).unsigned_abs() > quota.0 { Err(Error::OverQuota) } else { Ok(()) }
}

pub(super) fn add(db: &Connection, owner: i64, bytes: i64) -> Result<()> {
    let sql = "INSERT INTO task_usage VALUES (?, ?) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes";
    db.prepare_cached(sql)?.execute((owner, bytes))?;
    Ok(())
}
