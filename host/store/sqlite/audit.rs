//! The audit table: one chain, whichever process writes.

use rusqlite::{Connection, OptionalExtension, params};

use crate::audit::{Head, Link, Record};
use crate::store::Result;
use crate::trust::{Digest, PrivateKey};

pub(super) struct Chain {
    pub id: String,
    pub key: PrivateKey,
}

impl Chain {
    pub fn append<'a>(&self, db: &Connection, records: impl Iterator<Item = &'a mut Record>) -> Result<()> {
        // Read under the write lock each time, since another process may have moved the head.
        let mut head = Head::start(self.id.clone());
        let mut last = db.prepare_cached("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1")?;
        if let Some(end) = last.query_row([], |row| Ok((row.get(0)?, Digest(row.get(1)?)))).optional()? {
            (head.seq, head.hash) = end;
        }
        let mut insert = db.prepare_cached("INSERT INTO audit VALUES (?, CAST(? AS TEXT), ?, ?)")?;
        for link in head.extend(records, &self.key) {
            insert.execute(params![link.seq, link.body, link.hash, link.signature])?;
        }
        Ok(())
    }
}

pub(super) fn links(db: &Connection, after: i64) -> Result<Vec<Link>> {
    let sql = "SELECT seq, CAST(body AS BLOB), hash, signature FROM audit WHERE seq > ? ORDER BY seq LIMIT ?";
    let mut select = db.prepare_cached(sql)?;
    let links = select.query_map([after, crate::store::AUDIT_PAGE], |row| {
        Ok(Link { seq: row.get(0)?, body: row.get(1)?, hash: row.get(2)?, signature: row.get(3)? })
    })?;
    Ok(links.collect::<rusqlite::Result<_>>()?)
}

pub(super) fn span(db: &Connection) -> Result<(Head, i64)> {
    let sql = "SELECT audit_chain, audit_pruned, audit_pruned_hash, (SELECT ifnull(max(seq), 0) FROM audit) FROM host";
    Ok(db.query_row(sql, [], |row| {
        Ok((Head { chain: row.get(0)?, seq: row.get(1)?, hash: Digest(row.get(2)?) }, row.get(3)?))
    })?)
}

pub(super) fn prune(db: &Connection, through: i64) -> Result<()> {
    db.execute("UPDATE host SET audit_pruned = seq, audit_pruned_hash = hash FROM audit WHERE seq = ?", [through])?;
    db.execute("DELETE FROM audit WHERE seq <= ?", [through])?;
    Ok(())
}
