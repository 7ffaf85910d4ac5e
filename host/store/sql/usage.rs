//! How many bytes each owner's tasks take, and how many of them it can list.
//!
//! Each writer keeps its own row for an owner, so that servers never wait for each other here, and writes it once for a
//! whole group.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use super::db::Db;
use super::value::values;
use crate::artifact::Size;
use crate::store::{Error, Result};

#[derive(Default)]
pub(super) struct Usage {
    accounts: RefCell<HashMap<i64, Account>>,
    /// The owner and the skill of each new task. They are written in order, so that two servers cannot deadlock.
    skills: RefCell<BTreeSet<(i64, i64)>>,
}

#[derive(Default)]
struct Account {
    /// Before this group, once it has been read.
    stored: Option<i64>,
    bytes: i64,
    listed: i64,
}

impl Usage {
    pub fn check(&self, db: &dyn Db, owner: i64, added: i64, quota: Size) -> Result<()> {
        let mut accounts = self.accounts.borrow_mut();
        let account = accounts.entry(owner).or_default();
        let stored = *account.stored.insert(account.stored.map_or_else(|| total(db, "bytes", owner), Ok)?);
        if (stored + account.bytes + added).unsigned_abs() > quota.0 { Err(Error::OverQuota) } else { Ok(()) }
    }

    pub fn add(&self, owner: i64, bytes: i64, listed: i64) {
        let mut accounts = self.accounts.borrow_mut();
        let account = accounts.entry(owner).or_default();
        account.bytes += bytes;
        account.listed += listed;
    }

    pub fn note_skill(&self, owner: i64, skill: i64) {
        self.skills.borrow_mut().insert((owner, skill));
    }

    pub fn write(&self, db: &dyn Db, writer: usize) -> Result<()> {
        for (owner, skill) in self.skills.take() {
            db.defer("INSERT INTO task_skills VALUES (?, ?) ON CONFLICT DO NOTHING", values![owner, skill])?;
        }
        let sql = "INSERT INTO task_usage VALUES (?, ?, ?, ?) ON CONFLICT (owner, writer)
                   DO UPDATE SET bytes = task_usage.bytes + excluded.bytes, listed = task_usage.listed + excluded.listed";
        let mut changed =
            self.accounts.take().into_iter().filter(|(_, account)| (account.bytes, account.listed) != (0, 0));
        changed.try_for_each(|(owner, account)| db.defer(sql, values![owner, writer, account.bytes, account.listed]))
    }
}

pub(super) fn total(db: &dyn Db, column: &str, owner: i64) -> Result<i64> {
    db.number(&format!("SELECT CAST(sum({column}) AS BIGINT) FROM task_usage WHERE owner = ?"), values![owner])
}
