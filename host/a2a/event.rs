//! What can happen to a task. A task is the fold of its events, which are only ever appended.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Artifact, Draft, Message, Status, Task, TaskId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// The caller's message, which opens a turn.
    Message(Message),
    Status(Status),
    /// Creates or replaces an artifact or, with `append`, adds parts to it.
    Artifact {
        artifact: Artifact,
        append: bool,
        last: bool,
    },
    /// For the streams of other processes. It does not change the task.
    Draft(Draft),
}

/// One item of a stream, as a caller is told it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Update<Id = TaskId> {
    Task(Task<Id>),
    Message(Message),
    #[serde(rename = "statusUpdate")]
    Status(StatusUpdate<Id>),
    #[serde(rename = "artifactUpdate")]
    Artifact(ArtifactUpdate<Id>),
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusUpdate<Id = TaskId> {
    pub task_id: Id,
    pub context_id: String,
    pub status: Status,
    /// The stream closes behind it.
    #[serde(skip)]
    pub is_final: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactUpdate<Id = TaskId> {
    pub task_id: Id,
    pub context_id: String,
    pub artifact: Artifact,
    pub append: bool,
    pub last_chunk: bool,
}

impl<Id> Update<Id> {
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Task(Task { status, .. }) | Self::Status(StatusUpdate { status, .. }) => Some(status),
            Self::Message(_) | Self::Artifact(_) => None,
        }
    }

    /// `None` for the caller's own message, which no stream repeats, and for a draft, which depends on what was shown.
    pub fn of(event: Event, task_id: Id, context: &str) -> Option<Self> {
        let context_id = context.to_owned();
        match event {
            Event::Message(_) | Event::Draft(_) => None,
            Event::Status(status) => {
                Some(Self::Status(StatusUpdate { task_id, context_id, is_final: status.state.is_terminal(), status }))
            }
            Event::Artifact { artifact, append, last } => {
                Some(Self::Artifact(ArtifactUpdate { task_id, context_id, artifact, append, last_chunk: last }))
            }
        }
    }
}

impl<Id> Task<Id> {
    pub fn apply(&mut self, events: impl IntoIterator<Item = Event>) {
        // A skill chooses how many artifacts there are, so finding one must not mean a search.
        let mut places: HashMap<String, usize> =
            self.artifacts.iter().enumerate().map(|(place, artifact)| (artifact.artifact_id.clone(), place)).collect();
        for event in events {
            match event {
                Event::Message(message) => {
                    // The question that this message answers becomes history with it.
                    self.history.extend(self.status.message.take());
                    self.history.push(message);
                }
                Event::Status(status) => self.status = status,
                Event::Draft(_) => {}
                Event::Artifact { artifact, append, .. } => match places.get(&artifact.artifact_id) {
                    Some(&place) if append => self.artifacts[place].parts.extend(artifact.parts),
                    Some(&place) => self.artifacts[place] = artifact,
                    None => {
                        places.insert(artifact.artifact_id.clone(), self.artifacts.len());
                        self.artifacts.push(artifact);
                    }
                },
            }
        }
    }
}
