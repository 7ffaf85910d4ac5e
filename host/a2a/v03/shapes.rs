//! The JSON shapes of A2A 0.3, and their mapping to and from the model.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::a2a::json::{non_empty, or_default};
use crate::a2a::message::decode_base64;
use crate::a2a::{Artifact, Content, Json, Message, Object, Part, Role, Status, Task, TaskId, Timestamp};

/// 0.3 data must be an object. The official SDKs wrap anything else in `{"value": …}` and mark the part so.
const WRAPPED: &str = "data_part_compat";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a message object")]
pub struct MessageIn {
    message_id: String,
    role: Role,
    parts: Vec<PartIn>,
    #[serde(default, deserialize_with = "non_empty")]
    context_id: Option<String>,
    #[serde(default, deserialize_with = "non_empty")]
    task_id: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    reference_task_ids: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    extensions: Vec<String>,
    metadata: Option<Object>,
}

#[derive(Deserialize)]
#[serde(try_from = "WirePart")]
pub struct PartIn(pub Part);

#[derive(Default, Serialize, Deserialize)]
#[serde(expecting = "a part, such as {\"kind\":\"text\",\"text\":\"hello\"}")]
pub struct WirePart<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Cow<'a, Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<File>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Cow<'a, Object>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    mime_type: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "message", rename_all = "camelCase")]
pub struct MessageOut<'a> {
    message_id: &'a str,
    role: &'static str,
    parts: Vec<WirePart<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reference_task_ids: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    extensions: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Object>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "task", rename_all = "camelCase")]
pub struct TaskOut<'a> {
    id: TaskId,
    context_id: &'a str,
    status: StatusOut<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    artifacts: Vec<ArtifactOut<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<MessageOut<'a>>,
}

#[derive(Serialize)]
pub struct StatusOut<'a> {
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<MessageOut<'a>>,
    timestamp: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactOut<'a> {
    artifact_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    parts: Vec<WirePart<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    extensions: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Object>,
}

impl From<MessageIn> for Message {
    fn from(wire: MessageIn) -> Self {
        Self {
            message_id: wire.message_id,
            role: wire.role,
            parts: wire.parts.into_iter().map(|part| part.0).collect(),
            context_id: wire.context_id,
            task_id: wire.task_id,
            reference_task_ids: wire.reference_task_ids,
            extensions: wire.extensions,
            metadata: wire.metadata,
        }
    }
}

impl TryFrom<WirePart<'_>> for PartIn {
    type Error = &'static str;

    fn try_from(wire: WirePart<'_>) -> Result<Self, Self::Error> {
        let metadata = wire.metadata.map(Cow::into_owned);
        let part = match (wire.kind.as_deref(), wire.text, wire.data, wire.file) {
            (None | Some("text"), Some(text), None, None) => Part { metadata, ..Part::text(text) },
            (None | Some("data"), None, Some(data), None) => unwrap_data(&data, metadata.as_ref())
                .unwrap_or_else(|| Part { metadata, ..Content::Data(data.into_owned()).into() }),
            (None | Some("file"), None, None, Some(file)) => {
                let content = match (file.bytes, file.uri) {
                    (Some(bytes), None) => Content::Raw(decode_base64(&bytes)?),
                    (None, Some(uri)) => Content::Url(uri),
                    _ => return Err("a file must hold exactly one of `bytes` and `uri`"),
                };
                Part { content, media_type: file.mime_type, filename: file.name, metadata }
            }
            _ => return Err("a part must hold exactly one of `text`, `data` and `file`, matching its `kind`"),
        };
        Ok(Self(part))
    }
}

impl<'a> From<&'a Part> for WirePart<'a> {
    fn from(part: &'a Part) -> Self {
        let of_kind = |kind: &'static str| Self {
            kind: Some(kind.into()),
            metadata: part.metadata.as_ref().map(Cow::Borrowed),
            ..Self::default()
        };
        let file = |bytes: Option<String>, uri: Option<String>| Self {
            file: Some(File { bytes, uri, name: part.filename.clone(), mime_type: part.media_type.clone() }),
            ..of_kind("file")
        };
        match &part.content {
            Content::Text(text) => Self { text: Some(text.into()), ..of_kind("text") },
            Content::Raw(bytes) => file(Some(STANDARD.encode(bytes)), None),
            Content::Url(url) => file(None, Some(url.clone())),
            Content::Data(json) if json.as_str().starts_with('{') => {
                Self { data: Some(Cow::Borrowed(json)), ..of_kind("data") }
            }
            Content::Data(json) => {
                let mut metadata = part.metadata.as_deref().and_then(entries).unwrap_or_default();
                metadata.insert(WRAPPED.to_owned(), Json::of(&true));
                Self {
                    data: Some(Cow::Owned(Json::of(&BTreeMap::from([("value", json)])))),
                    metadata: Some(Cow::Owned(Object::of(&metadata))),
                    ..of_kind("data")
                }
            }
        }
    }
}

fn unwrap_data(data: &Json, metadata: Option<&Object>) -> Option<Part> {
    let mut metadata = entries(metadata.filter(|metadata| metadata.as_str().contains(WRAPPED))?)?;
    metadata.remove(WRAPPED).filter(|mark| mark.as_str() == "true")?;
    let value = entries(data)?.remove("value")?;
    Some(Part { metadata: (!metadata.is_empty()).then(|| Object::of(&metadata)), ..Content::Data(value).into() })
}

fn entries(object: &Json) -> Option<BTreeMap<String, Json>> {
    object.decode().ok()
}

pub fn role_name(role: Role) -> &'static str {
    match role {
        Role::User => "user",
        Role::Agent => "agent",
    }
}

impl<'a> From<&'a Message> for MessageOut<'a> {
    fn from(message: &'a Message) -> Self {
        Self {
            message_id: &message.message_id,
            role: role_name(message.role),
            parts: message.parts.iter().map(Into::into).collect(),
            context_id: message.context_id.as_deref(),
            task_id: message.task_id.as_deref(),
            reference_task_ids: &message.reference_task_ids,
            extensions: &message.extensions,
            metadata: message.metadata.as_ref(),
        }
    }
}

impl<'a> From<&'a Task> for TaskOut<'a> {
    fn from(task: &'a Task) -> Self {
        Self {
            id: task.id,
            context_id: &task.context_id,
            status: (&task.status).into(),
            artifacts: task.artifacts.iter().map(Into::into).collect(),
            history: task.history.iter().map(Into::into).collect(),
        }
    }
}

impl<'a> From<&'a Status> for StatusOut<'a> {
    fn from(status: &'a Status) -> Self {
        Self {
            state: status.state.name(),
            message: status.message.as_ref().map(Into::into),
            timestamp: status.timestamp,
        }
    }
}

impl<'a> From<&'a Artifact> for ArtifactOut<'a> {
    fn from(artifact: &'a Artifact) -> Self {
        Self {
            artifact_id: &artifact.artifact_id,
            name: artifact.name.as_deref(),
            description: artifact.description.as_deref(),
            parts: artifact.parts.iter().map(Into::into).collect(),
            extensions: &artifact.extensions,
            metadata: artifact.metadata.as_ref(),
        }
    }
}
