//! How many tasks there are of each skill and state, by period, so that no list has to count them one by one.
//!
//! Each writer keeps rows of its own, so that servers never wait for each other here. Only their sum has a meaning.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::db::Db;
use super::value::{Value, values};
use crate::a2a::{State, Timestamp};
use crate::store::{Result, TaskHead};

/// The two lengths of a period, as powers of two of a millisecond.
const SECOND: u32 = 10;
const HOUR: u32 = 22;
/// No write that is still under way can add to a period that ended this long ago.
const SETTLED_AFTER: Duration = Duration::from_secs(600);

const OF_SCOPE: &str = "scope = ?1 AND id = ?2 AND bits = ?3";

/// Whose tasks are counted together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    Agent(i64),
    Owner(i64),
    /// All subjects of a peer.
    Peer(i64),
}

/// A skill's id and a state. The tasks of one kind and scope lie together in an index, in order of time.
pub(super) type Kind = (i64, State);

/// What decides where a task is counted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub agent: i64,
    pub owner: i64,
    pub peer: Option<i64>,
    pub kind: Kind,
    pub updated: i64,
}

/// The changes of one commit.
#[derive(Default)]
pub(super) struct TaskCounts {
    changes: RefCell<HashMap<Place, i64>>,
    /// The time of the latest task that was pruned.
    pruned_through: Cell<Option<i64>>,
}

impl Place {
    pub fn of(head: &TaskHead) -> Self {
        Self {
            agent: head.agent.0,
            owner: head.owner.id,
            peer: head.owner.subjects_peer().map(|peer| peer.0),
            kind: (head.skill.0, head.state),
            updated: head.updated.millis(),
        }
    }

    fn scopes(&self) -> impl Iterator<Item = Scope> {
        [Scope::Agent(self.agent), Scope::Owner(self.owner)].into_iter().chain(self.peer.map(Scope::Peer))
    }
}

impl Scope {
    fn name_and_id(self) -> (&'static str, i64) {
        match self {
            Self::Agent(id) => ("agent", id),
            Self::Owner(id) => ("owner", id),
            Self::Peer(id) => ("peer", id),
        }
    }

    /// The condition for its tasks of one kind from `since` to before `until`, which is a range of one index.
    pub fn tasks(self, (skill, state): Kind, since: i64, until: i64) -> (String, Vec<Value<'static>>) {
        let mut condition = "bare = 0 AND skill = ? AND state = ? AND updated >= ? AND updated < ?".to_owned();
        let state = Value::Text(state.name().as_bytes().into());
        let mut values = vec![Value::Int(skill), state, Value::Int(since), Value::Int(until)];
        // A skill has only one agent.
        if !matches!(self, Self::Agent(_)) {
            let (column, id) = self.name_and_id();
            condition += &format!(" AND {column} = ?");
            values.push(Value::Int(id));
        }
        (condition, values)
    }

    /// How many tasks of each kind last changed at `time` or later. Only those of one second are counted one by one.
    pub fn count_since(self, db: &dyn Db, time: Option<Timestamp>) -> Result<HashMap<Kind, i64>> {
        let Some(time) = time.map(Timestamp::millis) else {
            return Ok(HashMap::from_iter(self.sum(db, HOUR, i64::MIN, i64::MAX)?));
        };
        let next_second = (time >> SECOND) + 1;
        let next_hour = (time >> HOUR) + 1;
        let mut counts = HashMap::from_iter(self.sum(db, HOUR, next_hour, i64::MAX)?);
        for (kind, count) in self.sum(db, SECOND, next_second, next_hour << (HOUR - SECOND))? {
            *counts.entry(kind).or_default() += count;
        }
        for (kind, _) in self.sum(db, SECOND, next_second - 1, next_second)? {
            let (condition, values) = self.tasks(kind, time, next_second << SECOND);
            let count = db.number(&format!("SELECT count(*) FROM tasks WHERE {condition}"), &values)?;
            *counts.entry(kind).or_default() += count;
        }
        Ok(counts)
    }

    fn sum(self, db: &dyn Db, bits: u32, first: i64, end: i64) -> Result<Vec<(Kind, i64)>> {
        let (scope, id) = self.name_and_id();
        let sql = format!(
            "SELECT skill, state, CAST(sum(tasks) AS BIGINT) FROM task_counts
             WHERE {OF_SCOPE} AND period >= ?4 AND period < ?5 GROUP BY skill, state"
        );
        db.all(&sql, values![scope, id, bits, first, end])
    }

    /// Deletes the rows of the periods up to `time` that sum to nothing.
    fn forget_empty_periods(self, db: &dyn Db, time: i64) -> Result<()> {
        let (scope, id) = self.name_and_id();
        let settled = Timestamp::now().minus(SETTLED_AFTER).millis();
        let sql = format!(
            "DELETE FROM task_counts WHERE {OF_SCOPE} AND period <= ?4 AND (period, skill, state) IN
             (SELECT period, skill, state FROM task_counts WHERE {OF_SCOPE} AND period <= ?4
              GROUP BY period, skill, state HAVING sum(tasks) = 0)"
        );
        [SECOND, HOUR]
            .into_iter()
            .try_for_each(|bits| db.defer(&sql, values![scope, id, bits, (time >> bits).min((settled >> bits) - 1)]))
    }
}

impl TaskCounts {
    pub fn add(&self, place: Place, change: i64) {
        let second = Place { updated: place.updated >> SECOND << SECOND, ..place };
        *self.changes.borrow_mut().entry(second).or_default() += change;
    }

    pub fn remove_pruned(&self, place: Place) {
        self.add(place, -1);
        self.pruned_through.set(self.pruned_through.get().max(Some(place.updated)));
    }

    pub fn write(&self, db: &dyn Db, writer: usize) -> Result<()> {
        let mut rows = BTreeMap::new();
        for (place, change) in self.changes.take() {
            let (skill, state) = place.kind;
            for scope in place.scopes() {
                for bits in [SECOND, HOUR] {
                    *rows.entry((scope, bits, place.updated >> bits, skill, state.name())).or_insert(0) += change;
                }
            }
        }
        let sql = "INSERT INTO task_counts VALUES (?, ?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT (scope, id, bits, period, skill, state, writer)
                   DO UPDATE SET tasks = task_counts.tasks + excluded.tasks";
        for ((scope, bits, period, skill, state), change) in rows.iter().filter(|(_, change)| **change != 0) {
            let (scope, id) = scope.name_and_id();
            db.defer(sql, values![scope, id, bits, period, skill, state, writer, change])?;
        }
        let Some(time) = self.pruned_through.take() else { return Ok(()) };
        let mut scopes = Vec::from_iter(rows.into_keys().map(|(scope, ..)| scope));
        scopes.dedup();
        scopes.into_iter().try_for_each(|scope| scope.forget_empty_periods(db, time))
    }
}
