//! Ids that the host mints.

use std::fmt;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::Timestamp;

/// The longest id that a peer or a skill may choose.
pub const MAX_ID_BYTES: usize = 256;

/// A task's id. Only the host makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct TaskId(Uuid);

impl TaskId {
    pub fn generate() -> Self {
        Self(time_ordered())
    }

    /// `None` for text that no task can have as its id.
    pub fn parse(text: &str) -> Option<Self> {
        Uuid::try_parse(text).ok().map(Self)
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }

    /// A version 7 UUID starts with 48 bits of time.
    pub fn created(self) -> Timestamp {
        Timestamp::from_millis((self.0.as_u128() >> 80) as i64)
    }

    pub fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for TaskId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A new id for a context or a message.
pub fn new_id() -> String {
    time_ordered().to_string()
}

/// Ids that sort by time land beside each other in the store's indexes.
fn time_ordered() -> Uuid {
    uuid::Builder::from_unix_timestamp_millis(Timestamp::now().millis().unsigned_abs(), &rand::random()).into_uuid()
}
