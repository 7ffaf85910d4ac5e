//! What a skill is given for one turn, in the contract's types.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bindings::types as wit;
use crate::a2a::{Content, Json, Message, Object, Part, Role, TaskId};

pub struct Input<'a> {
    pub task: TaskId,
    pub context: &'a str,
    pub caller: &'a str,
    pub message: &'a Message,
    pub history: &'a [Message],
    pub state: Option<Vec<u8>>,
    pub settings: &'a BTreeMap<String, String>,
    /// The request's own metadata, beside the message's.
    pub metadata: Option<&'a Object>,
    pub accepted_modes: &'a [String],
}

/// An [`Input`] that borrows nothing.
#[derive(Serialize, Deserialize)]
pub struct Request(pub(super) wit::Request);

impl From<Input<'_>> for Request {
    fn from(input: Input<'_>) -> Self {
        #[derive(Serialize)]
        struct Extras<'a> {
            settings: &'a BTreeMap<String, String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            metadata: Option<&'a Object>,
            #[serde(rename = "acceptedOutputModes", skip_serializing_if = "<[_]>::is_empty")]
            accepted_modes: &'a [String],
        }
        let Input { settings, metadata, accepted_modes, .. } = input;
        let has_extras = !settings.is_empty() || metadata.is_some() || !accepted_modes.is_empty();
        Self(wit::Request {
            task_id: input.task.to_string(),
            context_id: input.context.to_owned(),
            caller: input.caller.to_owned(),
            message: message(input.message),
            history: input.history.iter().map(message).collect(),
            state: input.state,
            extras: has_extras.then(|| text(&Json::of(&Extras { settings, metadata, accepted_modes }))),
        })
    }
}

fn message(message: &Message) -> wit::Message {
    let has_extras = !message.reference_task_ids.is_empty() || !message.extensions.is_empty();
    let extras =
        || serde_json::json!({ "referenceTaskIds": message.reference_task_ids, "extensions": message.extensions });
    wit::Message {
        id: message.message_id.clone(),
        role: match message.role {
            Role::User => wit::Role::User,
            Role::Agent => wit::Role::Agent,
        },
        parts: message.parts.iter().map(part).collect(),
        metadata: message.metadata.as_deref().map(text),
        extras: has_extras.then(|| extras().to_string()),
    }
}

pub(super) fn part(part: &Part) -> wit::Part {
    wit::Part {
        content: match &part.content {
            Content::Text(content) => wit::Content::Text(content.clone()),
            Content::Data(json) => wit::Content::Data(text(json)),
            Content::Raw(bytes) => wit::Content::Raw(bytes.clone()),
            Content::Url(url) => wit::Content::Url(url.clone()),
        },
        media_type: part.media_type.clone(),
        filename: part.filename.clone(),
        metadata: part.metadata.as_deref().map(text),
    }
}

fn text(json: &Json) -> String {
    json.as_str().to_owned()
}
