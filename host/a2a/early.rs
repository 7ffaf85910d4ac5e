//! The codec for A2A 0.1, in which the client picks the task's id and artifacts go by their place.

use std::collections::HashMap;

use serde::{Deserialize, Serialize, Serializer};

use super::json::{bounded, count, non_empty};
use super::rpc::{params, unknown_method};
use super::v03::{PartIn, WireConfig, WirePart, role_name};
use super::{
    Answer, Artifact, Call, Dialect, Json, Message, Object, Reason, Refusal, Reply, Role, SendRequest, State, Status,
    Task, Timestamp, Update, Wait, v1,
};

pub(super) fn decode(method: &str, text: &str) -> Result<Call, Refusal> {
    match method {
        "tasks/send" => send(params(text)?, Wait::UntilSettled),
        "tasks/sendSubscribe" => send(params(text)?, Wait::Stream),
        "tasks/pushNotification/set" => {
            let TaskConfig { id, push_notification_config } = params(text)?;
            Ok(Call::SetPush(Box::new(push_notification_config.into_config(id)), Dialect::Early))
        }
        "tasks/pushNotification/get" => Ok(Call::GetPush { task: v1::task_id(text)?, id: None }),
        _ => Err(unknown_method(method)),
    }
}

pub(super) struct Encoded<'a>(pub &'a Reply);

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Reply::Sent(Answer::Task(task)) | Reply::Task(task) => TaskOut::from(task).serialize(serializer),
            Reply::Push(config) => {
                TaskConfig { id: config.task_id.clone(), push_notification_config: config.into() }.serialize(serializer)
            }
            // No method of this dialect has any other reply.
            other => other.serialize(serializer),
        }
    }
}

/// What a stream has to remember from one update to the next.
#[derive(Clone, Debug, Default)]
pub(super) struct Stream {
    id: String,
    places: HashMap<String, usize>,
}

impl Stream {
    /// This dialect has no event for a whole task, so one is told as its artifacts and then its status.
    pub fn events(&mut self, update: &Update) -> Vec<Json> {
        match update {
            Update::Task(task) => {
                self.id = shown_id(task);
                let mut events: Vec<_> = task.artifacts.iter().map(|made| self.artifact(made, false, None)).collect();
                events.push(self.status(&task.status, false));
                events
            }
            Update::Status(update) => vec![self.status(&update.status, update.is_final)],
            Update::Artifact(update) => vec![self.artifact(&update.artifact, update.append, Some(update.last_chunk))],
            Update::Message(_) => Vec::new(),
        }
    }

    fn status(&self, status: &Status, r#final: bool) -> Json {
        #[derive(Serialize)]
        struct Event<'a> {
            id: &'a str,
            status: StatusOut<'a>,
            r#final: bool,
        }
        Json::of(&Event { id: &self.id, status: status.into(), r#final })
    }

    fn artifact(&mut self, artifact: &Artifact, append: bool, last_chunk: Option<bool>) -> Json {
        #[derive(Serialize)]
        struct Event<'a> {
            id: &'a str,
            artifact: ArtifactOut<'a>,
        }
        let next = self.places.len();
        let index = *self.places.entry(artifact.artifact_id.clone()).or_insert(next);
        let artifact = ArtifactOut { append: Some(append), last_chunk, ..ArtifactOut::at(index, artifact) };
        Json::of(&Event { id: &self.id, artifact })
    }
}

fn send(given: SendParams, wait: Wait) -> Result<Call, Refusal> {
    if given.id.is_empty() {
        return Err(Reason::InvalidParams.because("the task needs an `id` of your choosing"));
    }
    let MessageIn { role, parts, metadata } = given.message;
    let parts = parts.into_iter().map(|part| part.0).collect();
    Ok(Call::Send(Box::new(SendRequest {
        metadata: given.metadata,
        // In this dialect, 0 is the same as leaving it out.
        history_length: given.history_length.filter(|length| *length > 0),
        dialect: Dialect::Early,
        wait,
        push: given.push_notification.map(|config| config.into_config(String::new())),
        alias: Some(given.id),
        ..SendRequest::new(Message { context_id: given.session_id, metadata, ..Message::new(role, parts) })
    })))
}

fn shown_id(task: &Task) -> String {
    task.origin.alias.clone().unwrap_or_else(|| task.id.to_string())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SendParams {
    id: String,
    #[serde(default, deserialize_with = "non_empty")]
    session_id: Option<String>,
    message: MessageIn,
    push_notification: Option<WireConfig>,
    #[serde(default, deserialize_with = "count")]
    history_length: Option<usize>,
    metadata: Option<Object>,
}

#[derive(Deserialize)]
#[serde(expecting = "a message object")]
struct MessageIn {
    role: Role,
    #[serde(deserialize_with = "bounded")]
    parts: Vec<PartIn>,
    metadata: Option<Object>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskConfig {
    id: String,
    push_notification_config: WireConfig,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TaskOut<'a> {
    id: String,
    session_id: &'a str,
    status: StatusOut<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    artifacts: Vec<ArtifactOut<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<MessageOut<'a>>,
}

#[derive(Serialize)]
struct StatusOut<'a> {
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<MessageOut<'a>>,
    timestamp: Timestamp,
}

#[derive(Serialize)]
struct MessageOut<'a> {
    role: &'static str,
    parts: Vec<WirePart<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Object>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ArtifactOut<'a> {
    index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    parts: Vec<WirePart<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    append: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_chunk: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Object>,
}

impl<'a> From<&'a Task> for TaskOut<'a> {
    fn from(task: &'a Task) -> Self {
        Self {
            id: shown_id(task),
            session_id: &task.context_id,
            status: (&task.status).into(),
            artifacts: task.artifacts.iter().enumerate().map(|(index, made)| ArtifactOut::at(index, made)).collect(),
            history: task.history.iter().map(Into::into).collect(),
        }
    }
}

impl<'a> From<&'a Status> for StatusOut<'a> {
    fn from(status: &'a Status) -> Self {
        let state = match status.state {
            State::Rejected => State::Failed,
            State::AuthRequired => State::InputRequired,
            known => known,
        };
        Self { state: state.name(), message: status.message.as_ref().map(Into::into), timestamp: status.timestamp }
    }
}

impl<'a> From<&'a Message> for MessageOut<'a> {
    fn from(message: &'a Message) -> Self {
        let parts = message.parts.iter().map(WirePart::early).collect();
        Self { role: role_name(message.role), parts, metadata: message.metadata.as_ref() }
    }
}

impl<'a> ArtifactOut<'a> {
    fn at(index: usize, artifact: &'a Artifact) -> Self {
        Self {
            index,
            name: artifact.name.as_deref(),
            description: artifact.description.as_deref(),
            parts: artifact.parts.iter().map(WirePart::early).collect(),
            append: None,
            last_chunk: None,
            metadata: artifact.metadata.as_ref(),
        }
    }
}
