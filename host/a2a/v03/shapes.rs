//! The JSON shapes of A2A 0.3, and their mapping to and from the model.

use serde::Serialize;

use super::WirePart;
use crate::a2a::{Artifact, ArtifactUpdate, Message, Object, Role, Status, StatusUpdate, Task, TaskId, Timestamp};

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

#[derive(Serialize)]
#[serde(tag = "kind", rename = "status-update", rename_all = "camelCase")]
pub struct StatusUpdateOut<'a> {
    task_id: TaskId,
    context_id: &'a str,
    status: StatusOut<'a>,
    r#final: bool,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "artifact-update", rename_all = "camelCase")]
pub struct ArtifactUpdateOut<'a> {
    task_id: TaskId,
    context_id: &'a str,
    artifact: ArtifactOut<'a>,
    append: bool,
    last_chunk: bool,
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

impl<'a> From<&'a StatusUpdate> for StatusUpdateOut<'a> {
    fn from(StatusUpdate { task_id, context_id, status, is_final }: &'a StatusUpdate) -> Self {
        Self { task_id: *task_id, context_id, status: status.into(), r#final: *is_final }
    }
}

impl<'a> From<&'a ArtifactUpdate> for ArtifactUpdateOut<'a> {
    fn from(ArtifactUpdate { task_id, context_id, artifact, append, last_chunk }: &'a ArtifactUpdate) -> Self {
        Self { task_id: *task_id, context_id, artifact: artifact.into(), append: *append, last_chunk: *last_chunk }
    }
}
