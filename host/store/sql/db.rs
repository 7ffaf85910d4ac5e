//! What the store asks of a database. Statements are in the SQL that SQLite and PostgreSQL share, with `?` or `?N`.

use super::value::{FromRow, Row, Value};
use crate::store::Result;
use crate::trust::Digest;

pub trait Backend: Send + Sync {
    fn connect(&self, role: Role) -> Result<Box<dyn Db>>;

    /// Whether several servers may use it at once.
    fn is_networked(&self) -> bool;

    fn free_bytes(&self) -> Result<Option<u64>>;

    /// Tells it that the writer has committed this many writes.
    fn note_commit(&self, writes: usize);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Writer,
    Reader,
    /// Every request may be waiting for the policy check, so it never queues behind a large read, and gives up soon.
    Policy,
}

/// One connection. Its methods block.
pub trait Db: Send {
    /// Of one consistent view.
    fn begin_read(&self) -> Result<()>;

    /// Once no other writer holds any of the locks, which are in order.
    fn begin_write(&self, locks: &[Lock]) -> Result<()>;

    fn commit(&self) -> Result<()>;

    fn rollback(&self);

    fn each(&self, sql: &str, values: &[Value], take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    /// Says how many rows it changed.
    fn execute(&self, sql: &str, values: &[Value]) -> Result<u64>;

    /// Like [`execute`](Self::execute), but it may travel with the next statement, which then fails in its place.
    fn defer(&self, sql: &str, values: &[Value]) -> Result<()>;

    /// Grows whenever a statement may have changed something.
    fn changes(&self) -> u64;

    /// False once the connection is lost. Whether its last commit happened is then unknown.
    fn is_usable(&self) -> bool;

    /// The number of an audit chain that only this connection appends to, while it is in a write.
    fn claim_chain(&self) -> Result<usize>;

    /// An expression for the database's own time, in milliseconds.
    fn clock(&self) -> &'static str;

    /// Makes the ids that it hands out for a table's rows follow those that were copied in.
    fn resume_ids(&self, table: &str, column: &str) -> Result<()>;
}

/// What a write reads before it changes it. Two that have a lock in common never overlap. A write names all of its
/// locks before it begins, so that writers cannot deadlock.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lock(pub i64);

impl Lock {
    /// The same in every release, since two may run side by side.
    pub fn on(kind: &str, number: i64, name: &[u8]) -> Self {
        let digest = Digest::of(&[kind.as_bytes(), &number.to_be_bytes(), name].concat());
        Self(i64::from_be_bytes(std::array::from_fn(|at| digest.0[at])))
    }

    pub fn task(id: crate::a2a::TaskId) -> Self {
        Self::on("task", 0, id.as_bytes())
    }

    /// All of one owner's stored keys.
    pub fn keys(owner: &crate::policy::Owner) -> Self {
        Self::on("kv", owner.id, b"")
    }

    pub fn named(kind: &str) -> Self {
        Self::on(kind, 0, b"")
    }
}

impl dyn Db + '_ {
    pub(super) fn map<T>(&self, sql: &str, values: &[Value], read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each(sql, values, &mut |mut row| read(&mut row).map(|value| found.push(value)))?;
        Ok(found)
    }

    pub(super) fn all<T: FromRow>(&self, sql: &str, values: &[Value]) -> Result<Vec<T>> {
        self.map(sql, values, Row::take)
    }

    pub(super) fn one<T: FromRow>(&self, sql: &str, values: &[Value]) -> Result<Option<T>> {
        Ok(self.all(sql, values)?.pop())
    }

    /// 0 if there is no row, or it holds null.
    pub(super) fn number(&self, sql: &str, values: &[Value]) -> Result<i64> {
        Ok(self.one::<Option<i64>>(sql, values)?.flatten().unwrap_or(0))
    }

    /// Commits if `work` succeeds.
    pub fn finish<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().and_then(|value| self.commit().map(|()| value)).inspect_err(|_| self.rollback())
    }
}

/// Begins on the connection in `kept`, or on a new one if there is none or it was lost while it was idle.
pub(super) fn begin<T>(
    kept: &mut Option<T>,
    db: impl Fn(&T) -> &dyn Db,
    connect: impl FnOnce() -> Result<T>,
    begin: impl Fn(&dyn Db) -> Result<()>,
) -> Result<&T> {
    let start = |connection: &T| begin(db(connection)).inspect_err(|_| db(connection).rollback());
    if let Some(old) = kept.take() {
        let begun = start(&old);
        if db(&old).is_usable() {
            let old = kept.insert(old);
            return begun.map(|()| &*old);
        }
    }
    let new = kept.insert(connect()?);
    start(new).map(|()| &*new)
}

/// `(?, ?, …)`, and its values. The last is repeated up to a power of two, so that few statements have to be prepared.
pub(super) fn list<'a>(values: impl IntoIterator<Item = Value<'a>>) -> (String, Vec<Value<'a>>) {
    let mut values = Vec::from_iter(values);
    values.resize(values.len().next_power_of_two(), values.last().cloned().unwrap_or(Value::Null));
    (marks(values.len()), values)
}

pub(super) fn marks(count: usize) -> String {
    format!("({})", vec!["?"; count].join(", "))
}

/// Joins the conditions whose value is not null.
pub(super) fn filter<'a>(conditions: &[&str], values: &[Value<'a>]) -> (String, Vec<Value<'a>>) {
    let given = conditions.iter().copied().zip(values.iter().cloned()).filter(|(_, value)| *value != Value::Null);
    let (conditions, values): (Vec<_>, Vec<_>) = given.unzip();
    (conditions.join(" AND "), values)
}
