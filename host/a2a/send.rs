//! A caller's message, and what it asked for along with it.

use std::collections::HashSet;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::json::MAX_ITEMS;
use super::{Dialect, MAX_ID_BYTES, Message, Object, PushConfig, Reason, Refusal, Role, Trace, TraceParent};

#[derive(Debug)]
pub struct SendRequest {
    pub message: Message,
    pub metadata: Option<Object>,
    pub history_length: Option<usize>,
    pub dialect: Dialect,
    pub wait: Wait,
    /// Media types that the caller can use. None listed means any.
    pub accepted_modes: Vec<String>,
    pub push: Option<PushConfig>,
    /// The caller's own id for the task, in the early dialect: a known one continues a task, an unknown one starts it.
    pub alias: Option<String>,
    /// A skill named outside the metadata, such as by the URL. It comes first.
    pub skill: Option<String>,
    /// A name that may or may not be a skill's. It counts only if the caller can run such a skill.
    pub suggested_skill: Option<String>,
    pub idempotency_key: Option<String>,
    /// With none, the send starts a trace that has its task's id.
    pub trace: Option<Trace>,
    pub trace_parent: Option<TraceParent>,
    /// A steered skill wrote it.
    pub is_relayed: bool,
    /// The ids of those in `history` that are not the caller's own words, although they have the user's role.
    pub others_messages: HashSet<String>,
    /// From a caller that keeps the conversation itself, in place of what the context has.
    pub history: Option<Vec<Message>>,
    /// Whom that caller says the conversation is with. It only tells conversations apart.
    pub end_user: Option<String>,
    /// It only asks how the task that it names stands, from a caller that has no other way to get one.
    pub asks_for_result: bool,
    /// Cancels the turn, for a caller that does not know its task's id.
    pub withdrawn: Option<CancellationToken>,
}

/// When the caller wants its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Once the task has ended or paused.
    UntilSettled,
    /// The same, but before a client that cannot say what it wants has given up.
    AWhile,
    /// As soon as the task exists.
    No,
    Stream,
}

impl SendRequest {
    /// The audit event of a send.
    pub const EVENT: &str = "message/send";

    pub fn new(message: Message) -> Self {
        Self {
            message,
            metadata: None,
            history_length: None,
            dialect: Dialect::default(),
            wait: Wait::UntilSettled,
            accepted_modes: Vec::new(),
            push: None,
            alias: None,
            skill: None,
            suggested_skill: None,
            idempotency_key: None,
            trace: None,
            trace_parent: None,
            is_relayed: false,
            others_messages: HashSet::new(),
            history: None,
            end_user: None,
            asks_for_result: false,
            withdrawn: None,
        }
    }

    /// Checks what holds for a caller's message in every dialect.
    pub fn check(&self) -> Result<(), Refusal> {
        let Message { message_id, role, parts, context_id, task_id, .. } = &self.message;
        let ids = [Some(message_id), context_id.as_ref(), task_id.as_ref(), self.alias.as_ref()];
        let fault = if message_id.is_empty() {
            "the message needs a `messageId`".to_owned()
        } else if ids.into_iter().flatten().any(|id| id.len() > MAX_ID_BYTES) {
            format!("`messageId`, `contextId` and `taskId` may have {MAX_ID_BYTES} bytes at most")
        } else if self.idempotency_key.as_ref().is_some_and(|key| !(1..=MAX_ID_BYTES).contains(&key.len())) {
            format!("an `Idempotency-Key` must have 1 to {MAX_ID_BYTES} bytes")
        } else if *role != Role::User {
            "a caller's message must have the user role".to_owned()
        } else if !(1..=MAX_ITEMS).contains(&parts.len()) {
            format!("the message needs 1 to {MAX_ITEMS} parts")
        } else {
            return Ok(());
        };
        Err(Reason::InvalidParams.because(fault))
    }

    /// The skill that the URL names, or the message's metadata, or else the request's.
    pub fn named_skill(&self) -> Result<Option<String>, Refusal> {
        #[derive(Deserialize)]
        struct Hint {
            #[serde(rename = "skillId")]
            camel: Option<String>,
            skill_id: Option<String>,
            skill: Option<String>,
        }
        if self.skill.is_some() {
            return Ok(self.skill.clone());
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

    /// Whether the caller keeps only an artifact's last chunk. Google's ADK does, and is known by how it marks a user's parts.
    pub fn keeps_only_last_chunks(&self) -> bool {
        #[derive(Deserialize)]
        struct Mark {
            is_user_input: bool,
        }
        let mut metadata = self.message.parts.iter().filter_map(|part| part.metadata.as_ref());
        metadata.any(|metadata| metadata.decode().is_ok_and(|Mark { is_user_input }| is_user_input))
    }
}
