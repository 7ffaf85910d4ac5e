//! What the `kv` tool writes and reads, as the store has it.

use super::LogWrite;
use crate::a2a::TaskId;
use crate::artifact::Size;
use crate::audit::Record;
use crate::policy::KvSpace;

pub struct KvWrite {
    /// The write happens only while this task is running.
    pub task: TaskId,
    pub space: KvSpace,
    pub key: String,
    /// `None` deletes.
    pub value: Option<Vec<u8>>,
    /// Whether the task that writes it is.
    pub is_steered: bool,
    pub condition: KvCondition,
    /// A write that would take the space past this is refused, unless it frees bytes.
    pub quota: Size,
    /// With the number of this action in it.
    pub log: Option<(LogWrite, u32)>,
    pub records: Vec<Record>,
}

/// A key or a value.
pub struct Stored<T> {
    pub content: T,
    /// Whether the task that last wrote it was.
    pub is_steered: bool,
}

pub enum KvCondition {
    Always,
    /// `None`: the key is absent.
    Holds(Option<Vec<u8>>),
}

impl KvWrite {
    /// What an entry counts for against the quota. An empty one is not free.
    pub fn cost(&self, value_length: usize) -> i64 {
        (32 + self.key.len() + value_length) as i64
    }
}
