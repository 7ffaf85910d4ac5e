//! Deletes what has grown old, a batch at a time, so that no commit holds up calls for long.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::db::{Db, Lock, list};
use super::kv;
use super::task_counts::Place;
use super::value::{Param, Value, values};
use super::writer::Tx;
use crate::a2a::{TaskId, Timestamp};
use crate::policy::Owner;
use crate::store::Result;

const BATCH: usize = 256;
/// A day's meter must outlast its day, however briefly tasks are kept.
const METER_LIFETIME: Duration = Duration::from_secs(2 * 24 * 3600);
/// Keeps a proof spent although a clock was set back, or its request was long on the way here.
const PROOF_MARGIN: Duration = Duration::from_secs(60);

/// Tasks that were old when they were read, with their owners. Each is checked again under its lock.
pub(super) struct Batch {
    tasks: Vec<(TaskId, i64)>,
    before: Timestamp,
}

impl Batch {
    pub fn find(db: &dyn Db, before: Timestamp) -> Result<Self> {
        // An id starts with the time when it was made, which spares every call the upkeep of an index on time.
        let made = before.millis().max(0).to_be_bytes();
        let sql = "SELECT id, owner FROM tasks WHERE id < ? AND updated < ? AND state != 'working' AND wake IS NULL ORDER BY id LIMIT ?";
        Ok(Self { tasks: db.all(sql, values![made[2..], before, BATCH])?, before })
    }

    pub fn locks(&self) -> Vec<Lock> {
        let of_tasks = self.tasks.iter().flat_map(|(id, owner)| [Lock::task(*id), Lock::keys(&Owner::with_id(*owner))]);
        of_tasks.chain([Lock::named("prune")]).collect()
    }

    /// Says how many rows of any kind it deleted.
    pub fn delete(&self, tx: &Tx) -> Result<usize> {
        let db = tx.db;
        let now = Timestamp::now();
        let mut count = if self.tasks.is_empty() { 0 } else { self.delete_tasks(tx)? };
        for (table, column, before, most) in [
            ("exchanges", "time", self.before, BATCH),
            ("meters", "updated", now.minus(METER_LIFETIME), BATCH),
            ("spent_proofs", "until", now.minus(PROOF_MARGIN), 16 * BATCH),
            ("servers", "until", now.minus(METER_LIFETIME), BATCH),
        ] {
            let old = format!("SELECT {column} FROM {table} WHERE {column} < ? ORDER BY {column} LIMIT ?");
            let sql = format!("DELETE FROM {table} WHERE {column} <= (SELECT max({column}) FROM ({old}) AS aged)");
            count += db.execute(&sql, values![before, most])? as usize;
        }
        Ok(count)
    }

    fn delete_tasks(&self, Tx { db, usage, counts, .. }: &Tx) -> Result<usize> {
        let (marks, mut values) = list(self.tasks.iter().map(|(id, _)| id.value()));
        values.push(self.before.value());
        let sql = format!(
            "DELETE FROM tasks WHERE id IN {marks} AND updated < ? AND state != 'working' AND wake IS NULL
             RETURNING row, agent, owner, peer, skill, state, updated, context, bare,
                 stored_bytes + coalesce(length(saved), 0) + coalesce(length(timeline), 0)"
        );
        let gone = db.map(&sql, &values, |row| {
            let (number, agent, owner, peer, kind, updated) = row.take()?;
            let (context, is_bare, bytes): (Vec<u8>, bool, i64) = row.take()?;
            usage.add(owner, -bytes);
            if !is_bare {
                counts.remove_pruned(Place { agent, owner, peer, kind, updated });
            }
            Ok((number, owner, context))
        })?;

        let owners: HashMap<i64, i64> = gone.iter().map(|(row, owner, _)| (*row, *owner)).collect();
        let (marks, rows) = list(owners.keys().copied().map(Value::Int));
        for table in ["task_events", "send_keys", "log_chunks"] {
            db.defer(&format!("DELETE FROM {table} WHERE task IN {marks}"), &rows)?;
        }
        let sizes = [
            ("webhooks", "length(config)"),
            ("labels", "length(body)"),
            ("logs", "length"),
            ("confirmations", "length(action)"),
        ];
        for (table, size) in sizes {
            let sql = format!("DELETE FROM {table} WHERE task IN {marks} RETURNING task, {size}");
            db.all::<(i64, i64)>(&sql, &rows)?.into_iter().for_each(|(row, bytes)| usage.add(owners[&row], -bytes));
        }
        for owner in BTreeSet::from_iter(owners.into_values()) {
            if db.number("SELECT 1 FROM kv_spaces WHERE owner = ? AND context > ? LIMIT 1", values![owner, b""[..]])?
                > 0
            {
                let mut tasks = gone.iter().filter(|task| task.1 == owner);
                tasks.try_for_each(|(_, _, context)| kv::forget_if_abandoned(*db, owner, context))?;
            }
        }
        Ok(gone.len())
    }
}
