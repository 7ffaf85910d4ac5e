//! Ties the policy's rows to the signed audit trail, so that a change made in the database, past Writ, is noticed.

use super::audit::{CHAIN_BITS, head_before};
use super::db::Db;
use super::policy::Rows;
use super::value::values;
use crate::audit::{Link, Record};
use crate::store::{Error, Result};
use crate::trust::PublicKey;

/// The condition is that of the index `policy_records`, to the letter. Inside a JSON string every quote is escaped, so
/// no value can imitate the key, and no other key ends like it.
const LAST_BEFORE: &str = r#"SELECT seq, body, signature FROM audit
    WHERE seq = (SELECT max(seq) FROM audit WHERE body LIKE '%policy":"%' AND seq < ?)"#;

/// The policy's rows, if the trail vouches for them.
pub(super) fn checked_rows(db: &dyn Db, key: &PublicKey) -> Result<Rows> {
    let rows = Rows::read(db)?;
    let is_bound = latest(db, key)?.map_or(rows.is_new(), |binding| binding == rows.binding);
    if is_bound { Ok(rows) } else { Err(Error::PolicyAltered) }
}

/// The binding of the highest generation among the last of each chain. One that `key` did not sign does not count.
pub(super) fn latest(db: &dyn Db, key: &PublicKey) -> Result<Option<String>> {
    let mut found = Vec::new();
    let mut before = i64::MAX;
    while let Some((row, body, signature)) = db.one::<(i64, Vec<u8>, _)>(LAST_BEFORE, values![before])? {
        before = row >> CHAIN_BITS << CHAIN_BITS;
        let head = head_before(db, (row >> CHAIN_BITS) as usize, row - before)?;
        let link = Link { seq: row - before, body, hash: Vec::new(), signature };
        if head.is_followed_by_signed(&link, key) {
            found.extend(serde_json::from_slice::<Record>(&link.body)?.policy);
        }
    }
    Ok(found.into_iter().max_by_key(|binding| generation(binding)))
}

pub(super) fn generation(binding: &str) -> i64 {
    binding.split_once(':').and_then(|(number, _)| number.parse().ok()).unwrap_or(0)
}
