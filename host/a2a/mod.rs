//! The A2A protocol: its model, ids and refusals, and one codec per dialect. No I/O.
//!
//! The model's own serde form is A2A 1.0's JSON, which is also how the store keeps it.

mod call;
mod event;
mod id;
mod json;
mod message;
mod refusal;
pub mod rpc;
mod task;
pub mod text;
mod time;
mod v03;
mod v1;

pub use call::{Answer, Call, Dialect, Reply, SendRequest};
pub use event::Event;
pub use id::{MAX_ID_BYTES, TaskId, new_id};
pub use json::{Json, Object};
pub use message::{Content, Message, Part, Role};
pub use refusal::{Failure, Reason, Refusal};
pub use task::{Artifact, State, Status, Task};
pub use time::Timestamp;

/// The extension in which Writ's own additions to A2A travel.
pub const EXTENSION: &str = "urn:writ:a2a:v1";
