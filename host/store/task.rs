//! A task as the store takes it: a small head that changes, and events that are only appended.

use crate::a2a::{Dialect, Event, State, TaskId, Timestamp};
use crate::artifact::Size;
use crate::audit::Record;
use crate::policy::{AgentId, Owner, SkillId};
use crate::trust::Digest;

#[derive(Clone, Debug)]
pub struct TaskHead {
    pub id: TaskId,
    pub agent: AgentId,
    pub owner: Owner,
    pub skill: SkillId,
    /// The file that it runs on, from its first turn to its last.
    pub digest: Digest,
    pub context: String,
    /// The dialect that created it.
    pub dialect: Dialect,
    pub state: State,
    /// When its status last changed.
    pub updated: Timestamp,
    /// While it runs: when it will certainly have ended, unless its process died.
    pub deadline: Timestamp,
    /// How many events it has.
    pub version: u32,
    pub turns: u32,
    pub output_bytes: usize,
    /// The size of its events. The store keeps this up to date.
    pub stored_bytes: usize,
    /// The skill answered with a message, so the caller knows of no task. It is kept as context history.
    pub bare: bool,
}

pub struct TaskWrite {
    /// As it will be after the write, except that `version` is the one before.
    pub head: TaskHead,
    pub follows: Follows,
    pub events: EventBatch,
    /// Replaces whatever was saved before.
    pub saved: Option<Vec<u8>>,
    /// Refuse the write if it would take the owner's tasks past this size.
    pub quota: Option<Size>,
    pub records: Vec<Record>,
}

/// What must be true for a write to happen. Otherwise it is a conflict.
#[derive(Clone, Copy)]
pub enum Follows {
    /// The task is still at the head's version, where 0 means that it is new.
    Version,
    /// The task has not ended, whatever else has happened to it.
    Unfinished,
}

/// The events of one commit, already encoded, so that the one writer does not have to.
pub struct EventBatch {
    pub(super) count: u32,
    pub(super) json: Vec<u8>,
}

impl EventBatch {
    pub fn encode(events: &[Event]) -> Self {
        let mut json = Vec::with_capacity(1024);
        serde_json::to_writer(&mut json, events).expect("the model has string keys");
        Self { count: events.len() as u32, json }
    }
}
