//! Tasks, their states and their artifacts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dialect, Json, Message, Object, Part, TaskId, Timestamp};

/// A task on another host has whatever `String` that host chose as its id.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "A task, as A2A 1.0 has it.")]
pub struct Task<Id = TaskId> {
    pub id: Id,
    pub context_id: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    #[serde(skip)]
    pub origin: Origin,
}

/// How a task was created, which decides how it is shown where two dialects share a method.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub dialect: Dialect,
    /// The caller's own id for the task.
    pub alias: Option<String>,
    /// The trace that the caller put it in, if any.
    pub trace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TaskStatus")]
pub struct Status {
    pub state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    pub timestamp: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TaskState")]
pub enum State {
    #[serde(rename = "TASK_STATE_SUBMITTED")]
    Submitted,
    #[serde(rename = "TASK_STATE_WORKING")]
    Working,
    #[serde(rename = "TASK_STATE_COMPLETED")]
    Completed,
    #[serde(rename = "TASK_STATE_FAILED")]
    Failed,
    #[serde(rename = "TASK_STATE_CANCELED")]
    Canceled,
    #[serde(rename = "TASK_STATE_INPUT_REQUIRED")]
    InputRequired,
    #[serde(rename = "TASK_STATE_REJECTED")]
    Rejected,
    #[serde(rename = "TASK_STATE_AUTH_REQUIRED")]
    AuthRequired,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub artifact_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Object>,
}

impl Task {
    /// A task to which nothing has happened yet.
    pub fn new(id: TaskId, context_id: String, origin: Origin) -> Self {
        let status = Status { state: State::Submitted, message: None, timestamp: id.created() };
        Self { id, context_id, status, artifacts: Vec::new(), history: Vec::new(), origin }
    }

    /// Keeps the latest `length` messages of the history, or all of them for `None`.
    pub fn trim_history(&mut self, length: Option<usize>) {
        let surplus = self.history.len().saturating_sub(length.unwrap_or(usize::MAX));
        self.history.drain(..surplus);
    }
}

impl<Id> Task<Id> {
    /// What it has to say, for a reader of text alone: its artifacts or, with none, its status message.
    pub fn text(&self) -> String {
        match self.artifacts.is_empty() {
            true => self.status.text(),
            false => self.artifacts.iter().map(|made| Part::join(&made.parts)).collect::<Vec<_>>().join("\n"),
        }
    }
}

impl<Id> super::Answer<Id> {
    /// A bare message counts as completed.
    pub fn state(&self) -> State {
        self.task().map_or(State::Completed, |task| task.status.state)
    }

    pub fn task(&self) -> Option<&Task<Id>> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }

    pub fn context(&self) -> Option<&str> {
        let context = match self {
            Self::Task(task) => Some(task.context_id.as_str()),
            Self::Message(message) => message.context_id.as_deref(),
        };
        context.filter(|context| !context.is_empty())
    }

    /// What [`text`](Self::text) is made of.
    pub fn into_parts(self) -> Vec<Part> {
        match self {
            Self::Task(Task { status: Status { state, message: Some(message), .. }, artifacts, .. })
                if state != State::Completed || artifacts.is_empty() =>
            {
                message.parts
            }
            Self::Task(task) => task.artifacts.into_iter().flat_map(|artifact| artifact.parts).collect(),
            Self::Message(message) => message.parts,
        }
    }

    /// The result if there is one, or else the question or the reason why not.
    pub fn text(&self) -> String {
        match self {
            Self::Task(task) if task.status.state == State::Completed || task.status.message.is_none() => task.text(),
            Self::Task(task) => task.status.text(),
            Self::Message(message) => Part::join(&message.parts),
        }
    }
}

impl Status {
    pub fn now(state: State, message: Option<Message>) -> Self {
        Self { state, message, timestamp: Timestamp::now() }
    }

    pub fn text(&self) -> String {
        self.message.as_ref().map(|message| Part::join(&message.parts)).unwrap_or_default()
    }
}

impl State {
    /// In the order of their numbers in A2A 1.0, which start at 1.
    pub const ALL: [Self; 8] = [
        Self::Submitted,
        Self::Working,
        Self::Completed,
        Self::Failed,
        Self::Canceled,
        Self::InputRequired,
        Self::Rejected,
        Self::AuthRequired,
    ];

    /// The name in A2A 0.3, the store, the audit trail and the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::Working => "working",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::InputRequired => "input-required",
            Self::Rejected => "rejected",
            Self::AuthRequired => "auth-required",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }

    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }

    /// Ended, and not well.
    pub fn is_failure(self) -> bool {
        self.is_terminal() && self != Self::Completed
    }

    /// Ended or paused: nothing more happens unless someone acts.
    pub fn is_settled(self) -> bool {
        self.is_terminal() || self.is_paused()
    }

    /// Waiting for the caller's next message.
    pub fn is_paused(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }
}

impl Artifact {
    /// What the artifact counts for against a limit.
    pub fn size(&self) -> usize {
        let labels = [self.name.as_deref(), self.description.as_deref(), self.metadata.as_deref().map(Json::as_str)];
        size_of::<Self>()
            + self.artifact_id.len()
            + labels.into_iter().flatten().map(str::len).sum::<usize>()
            + self.extensions.iter().map(|uri| size_of::<String>() + uri.len()).sum::<usize>()
            + self.parts.iter().map(Part::size).sum::<usize>()
    }
}
