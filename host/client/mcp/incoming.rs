//! The first look at each message of a server, on either transport. Only answers and requests get through to `rmcp`, which
//! would start a task for every notification, and would pass over a broken answer in silence.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rmcp::model::RequestId;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::SetOnce;

use super::malformed;
use crate::client::{Cause, Error, Result};

/// Of a server's own requests between two of the host's.
const MAX_REQUESTS: u32 = 1_000;

/// What a transport has learnt of its session.
#[derive(Default)]
pub(super) struct Observed {
    /// Why it is over.
    pub end: SetOnce<Error>,
    /// How often the server has said that its tools changed, or has given cause to ask for them again.
    pub tool_changes: AtomicU64,
    requests: AtomicU32,
}

pub(super) enum Kind {
    /// An error may lack the id.
    Answer(Option<RequestId>),
    Request,
    Notification,
    /// No JSON-RPC at all, such as a banner or a keep-alive.
    Noise,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    id: Option<RequestId>,
    method: Option<String>,
}

impl Observed {
    pub fn classify(&self, text: &str) -> Result<Kind> {
        let Envelope { id, method, .. } = match serde_json::from_str(text) {
            Ok(envelope) => envelope,
            Err(error) if text.starts_with('{') && text.contains("\"jsonrpc\"") => {
                return Err(malformed(position(&error)));
            }
            Err(_) => return Ok(Kind::Noise),
        };
        let Some(method) = method else { return Ok(Kind::Answer(id)) };
        if method == "notifications/tools/list_changed" {
            self.tool_changes.fetch_add(1, Ordering::SeqCst);
        }
        match id {
            None => Ok(Kind::Notification),
            Some(_) if self.requests.fetch_add(1, Ordering::Relaxed) < MAX_REQUESTS => Ok(Kind::Request),
            Some(_) => Err(Cause::TooLarge.because(format!("it sent {MAX_REQUESTS} requests of its own in a row"))),
        }
    }

    pub fn note_own_request(&self) {
        self.requests.store(0, Ordering::Relaxed);
    }

    /// The first cause is kept.
    pub fn end_with(&self, error: Error) {
        let _ = self.end.set(error);
    }
}

/// The error's own text may quote the message, and so a secret.
fn position(error: &serde_json::Error) -> String {
    format!("its JSON-RPC breaks at column {}", error.column())
}
