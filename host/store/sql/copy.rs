//! Copies a whole store into an empty one, from either kind of database to either.

use super::db::{Db, marks};
use crate::store::Result;

/// Each comes behind those that it refers to. Leases stay behind.
pub(super) const TABLES: [&str; 32] = [
    "agents",
    "host",
    "skills",
    "peers",
    "secrets",
    "api_keys",
    "models",
    "mcp_servers",
    "peer_folders",
    "files",
    "skill_versions",
    "tasks",
    "task_events",
    "send_keys",
    "webhooks",
    "task_usage",
    "task_counts",
    "kv_spaces",
    "kv",
    "steered_files",
    "labels",
    "logs",
    "log_chunks",
    "confirmations",
    "meters",
    "challenges",
    "spent_proofs",
    "contacts",
    "exchanges",
    "chains",
    "audit",
    "grant_records",
];

/// `from` is in a read, and `to` in a write.
pub fn copy(from: &dyn Db, to: &dyn Db) -> Result<()> {
    for table in TABLES {
        let mut insert = None;
        from.each(&format!("SELECT * FROM {table}"), &[], &mut |row| {
            let sql = insert.get_or_insert_with(|| format!("INSERT INTO {table} VALUES {}", marks(row.0.len())));
            to.defer(sql, row.0.as_slice())
        })?;
    }
    for (table, column) in [("tasks", "row"), ("webhooks", "row"), ("challenges", "row"), ("kv_spaces", "id")] {
        to.resume_ids(table, column)?;
    }
    // No server has this id, so what was running counts as lost.
    to.defer("UPDATE tasks SET server = 0 WHERE state = 'working' AND wake IS NULL", &[])
}
