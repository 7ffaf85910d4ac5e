//! Listing tasks: the query, its cursor and a page of the answer.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;

use super::{State, Task, TaskId, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct ListQuery {
    pub context: Option<String>,
    pub state: Option<State>,
    /// Only tasks whose status is from this time or later.
    pub since: Option<Timestamp>,
    pub page_size: usize,
    pub after: Option<Cursor>,
    pub history_length: Option<usize>,
    pub with_artifacts: bool,
}

/// A place in the order of listing, which is by status time and then by id, both descending.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor {
    pub updated: Timestamp,
    pub id: TaskId,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskPage {
    pub tasks: Vec<Task>,
    /// Empty on the last page.
    pub next_page_token: String,
    pub page_size: usize,
    pub total_size: u64,
}

impl Cursor {
    pub fn encode(self) -> String {
        URL_SAFE_NO_PAD.encode([&self.updated.millis().to_be_bytes()[..], self.id.as_bytes()].concat())
    }

    pub fn decode(token: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(token).ok()?;
        let (updated, id) = bytes.split_first_chunk()?;
        let updated = Timestamp::from_millis(i64::from_be_bytes(*updated));
        Some(Self { updated, id: TaskId::from_bytes(id.try_into().ok()?) })
    }
}
