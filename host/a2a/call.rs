//! Requests and replies as the host sees them, whatever dialect carried them.

use serde::Serialize;

use super::{Json, ListQuery, Message, PushConfig, SendRequest, Task, TaskId, TaskPage};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    V1,
    V03,
    /// A2A 0.1.
    Early,
    Eyas,
    Ethos,
    /// OpenAI's chat completions.
    Chat,
    Mcp,
}

#[derive(Debug)]
pub enum Call {
    Send(Box<SendRequest>),
    GetTask {
        id: String,
        history_length: Option<usize>,
    },
    ListTasks(ListQuery),
    CancelTask {
        id: String,
    },
    Subscribe {
        id: String,
    },
    SetPush(Box<PushConfig>, Dialect),
    /// With no id, the task's first.
    GetPush {
        task: String,
        id: Option<String>,
    },
    ListPushes {
        task: String,
    },
    DeletePush {
        task: String,
        id: String,
    },
    ExtendedCard(Dialect),
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Reply {
    Sent(Answer),
    Task(Task),
    Tasks(TaskPage),
    Push(PushConfig),
    Pushes { configs: Vec<PushConfig> },
    Deleted {},
    Card(Json),
}

/// What a send comes back with.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer<Id = TaskId> {
    Task(Task<Id>),
    Message(Message),
}

impl Dialect {
    const ALL: [Self; 7] = [Self::V1, Self::V03, Self::Early, Self::Eyas, Self::Ethos, Self::Chat, Self::Mcp];

    pub fn name(self) -> &'static str {
        match self {
            Self::V1 => "1.0",
            Self::V03 => "0.3",
            Self::Early => "early",
            Self::Eyas => "eyas",
            Self::Ethos => "ethos",
            Self::Chat => "chat",
            Self::Mcp => "mcp",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dialect| dialect.name() == name)
    }

    /// Whether a send may be answered with a message and no task.
    pub fn has_bare_replies(self) -> bool {
        matches!(self, Self::V1 | Self::V03)
    }
}

impl Reply {
    pub fn into_task(self) -> Option<Task> {
        match self {
            Self::Sent(Answer::Task(task)) | Self::Task(task) => Some(task),
            _ => None,
        }
    }
}

impl Call {
    /// Its name in the audit trail, which is the same in every dialect.
    pub fn event(&self) -> &'static str {
        match self {
            Self::Send(_) => SendRequest::EVENT,
            Self::GetTask { .. } => "tasks/get",
            Self::ListTasks(_) => "tasks/list",
            Self::CancelTask { .. } => "tasks/cancel",
            Self::Subscribe { .. } => "tasks/subscribe",
            Self::SetPush(..) => "push/set",
            Self::GetPush { .. } => "push/get",
            Self::ListPushes { .. } => "push/list",
            Self::DeletePush { .. } => "push/delete",
            Self::ExtendedCard(_) => "card/extended",
        }
    }
}
