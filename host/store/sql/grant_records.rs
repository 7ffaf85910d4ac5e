//! Points to the few audit records that tell when each grant was made and last used, so that a report need not read
//! the whole trail. Each chain has rows of its own, so that servers never wait for each other here.

use std::collections::BTreeMap;

use super::audit::CHAIN_BITS;
use super::db::Db;
use super::value::values;
use crate::audit::{Link, Record};
use crate::store::Result;
use crate::trust::Digest;

/// By chain and kind, a row of the table `audit`.
#[derive(Default)]
pub(super) struct Latest(BTreeMap<(i64, Digest), i64>);

impl Latest {
    /// Takes each chain's records in order.
    pub fn note(&mut self, row: i64, kind: Option<Digest>) {
        self.0.extend(kind.map(|kind| ((row >> CHAIN_BITS, kind), row)));
    }

    pub fn write(self, db: &dyn Db) -> Result<()> {
        let sql =
            "INSERT INTO grant_records VALUES (?, ?, ?) ON CONFLICT (chain, kind) DO UPDATE SET seq = excluded.seq";
        self.0.into_iter().try_for_each(|((chain, kind), row)| db.defer(sql, values![chain, kind, row]))
    }
}

/// Those that have not been pruned.
pub(super) fn read(db: &dyn Db) -> Result<Vec<Link>> {
    let sql = "SELECT seq, body, hash FROM audit WHERE seq IN (SELECT seq FROM grant_records) ORDER BY seq";
    db.map(sql, &[], |row| {
        let seq = row.take::<i64>()? % (1 << CHAIN_BITS);
        Ok(Link { seq, body: row.take()?, hash: row.take()?, signature: None })
    })
}

/// For a trail that was written before there was such a table. A record that cannot be read is for `audit verify` to name.
pub(super) fn fill(db: &dyn Db) -> Result<()> {
    let sql = "SELECT seq, body FROM audit WHERE body LIKE '%sandbox.tool%' OR body LIKE '%admin.change%' ORDER BY seq";
    let mut latest = Latest::default();
    db.each(sql, &[], &mut |mut row| {
        let (number, body): (i64, Vec<u8>) = row.take()?;
        latest.note(number, serde_json::from_slice::<Record>(&body).ok().and_then(|record| record.kind_for_grants()));
        Ok(())
    })?;
    latest.write(db)
}
