//! How many bytes each owner's tasks take.
//!
//! Each writer keeps its own row for an owner, so that servers never wait for each other here, and writes it once for a
//! whole group.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::db::Db;
use super::value::values;
use crate::artifact::Size;
use crate::store::{Error, Result};

#[derive(Default)]
pub(super) struct Usage {
    accounts: RefCell<BTreeMap<i64, Account>>,
}

#[derive(Default)]
struct Account {
    /// Before this group, once it has been read.
    stored: Option<i64>,
    added: i64,
}

impl Usage {
    pub fn check(&self, db: &dyn Db, owner: i64, added: i64, quota: Size) -> Result<()> {
        let mut accounts = self.accounts.borrow_mut();
        let account = accounts.entry(owner).or_default();
        let read = || db.number("SELECT CAST(sum(bytes) AS BIGINT) FROM task_usage WHERE owner = ?", values![owner]);
        let stored = *account.stored.insert(account.stored.map_or_else(read, Ok)?);
        if (stored + account.added + added).unsigned_abs() > quota.0 { Err(Error::OverQuota) } else { Ok(()) }
    }

    pub fn add(&self, owner: i64, bytes: i64) {
        self.accounts.borrow_mut().entry(owner).or_default().added += bytes;
    }

    pub fn write(&self, db: &dyn Db, writer: usize) -> Result<()> {
        let sql = "INSERT INTO task_usage VALUES (?, ?, ?) ON CONFLICT (owner, writer)
                   DO UPDATE SET bytes = task_usage.bytes + excluded.bytes";
        let mut changed = self.accounts.take().into_iter().filter(|(_, account)| account.added != 0);
        changed.try_for_each(|(owner, account)| db.defer(sql, values![owner, writer, account.added]))
    }
}
