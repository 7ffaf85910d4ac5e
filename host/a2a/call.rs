//! Requests and replies as the host sees them, whatever dialect carried them.

use serde::{Deserialize, Serialize};

use super::{MAX_ID_BYTES, Message, Object, Reason, Refusal, Role, Task};

const MAX_PARTS: usize = 1_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    V1,
    V03,
}

#[derive(Debug)]
pub enum Call {
    Send(Box<SendRequest>),
    GetTask { id: String, history_length: Option<usize> },
    CancelTask { id: String },
}

#[derive(Debug)]
pub struct SendRequest {
    pub message: Message,
    pub metadata: Option<Object>,
    pub history_length: Option<usize>,
    pub dialect: Dialect,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Reply {
    Sent(Answer),
    Task(Task),
}

/// What a send comes back with.
#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Task(Task),
    Message(Message),
}

impl Dialect {
    const ALL: [Self; 2] = [Self::V1, Self::V03];

    pub fn name(self) -> &'static str {
        match self {
            Self::V1 => "1.0",
            Self::V03 => "0.3",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dialect| dialect.name() == name)
    }
}

impl SendRequest {
    pub fn new(message: Message) -> Self {
        Self { message, metadata: None, history_length: None, dialect: Dialect::default() }
    }

    /// Checks what holds for a caller's message in every dialect.
    pub fn check(&self) -> Result<(), Refusal> {
        let Message { message_id, role, parts, context_id, task_id, .. } = &self.message;
        let ids = [Some(message_id), context_id.as_ref(), task_id.as_ref()];
        let fault = if message_id.is_empty() {
            "the message needs a `messageId`".to_owned()
        } else if ids.into_iter().flatten().any(|id| id.len() > MAX_ID_BYTES) {
            format!("`messageId`, `contextId` and `taskId` may have {MAX_ID_BYTES} bytes at most")
        } else if *role != Role::User {
            "a caller's message must have the user role".to_owned()
        } else if !(1..=MAX_PARTS).contains(&parts.len()) {
            format!("the message needs 1 to {MAX_PARTS} parts")
        } else {
            return Ok(());
        };
        Err(Reason::InvalidParams.because(fault))
    }

    /// The skill that the message's metadata names, or else the request's.
    pub fn skill_hint(&self) -> Result<Option<String>, Refusal> {
        #[derive(Deserialize)]
        struct Hint {
            #[serde(rename = "skillId")]
            camel: Option<String>,
            skill_id: Option<String>,
            skill: Option<String>,
        }
        for metadata in [&self.message.metadata, &self.metadata].into_iter().flatten() {
            let hint: Hint = metadata.decode().map_err(|_| {
                Reason::InvalidParams.because("in metadata, `skillId`, `skill_id` and `skill` must each be one string")
            })?;
            if let Some(name) =
                [hint.camel, hint.skill_id, hint.skill].into_iter().flatten().find(|name| !name.is_empty())
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}
