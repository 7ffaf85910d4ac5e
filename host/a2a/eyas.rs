//! The codec for EYAS, which borrows three method names from the early dialect and knows only text.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};

use super::json::non_empty;
use super::rpc::{params, unknown_method};
use super::{
    Answer, Call, Dialect, Message, Part, Refusal, Reply, Role, SendRequest, State, Task, TaskId, Timestamp, Wait,
};

/// It says `description` where the others say `message`, and `taskId` where they say `id`.
pub(super) fn has_its_shape(text: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Keys {
        id: Option<IgnoredAny>,
        description: Option<IgnoredAny>,
        task_id: Option<IgnoredAny>,
    }
    params::<Keys>(text).is_ok_and(|keys| keys.id.is_none() && keys.description.or(keys.task_id).is_some())
}

pub(super) fn decode(method: &str, text: &str) -> Result<Call, Refusal> {
    let task_id = || params::<TaskParams>(text).map(|given| given.task_id);
    match method {
        "tasks/send" => {
            let SendParams { description, skill } = params(text)?;
            Ok(Call::Send(Box::new(SendRequest {
                dialect: Dialect::Eyas,
                // It hangs up after 30 seconds, and its federation never polls.
                wait: Wait::AWhile,
                skill,
                suggested_skill: addressee(&description).map(str::to_owned),
                ..SendRequest::new(Message::new(Role::User, vec![Part::text(description)]))
            })))
        }
        "tasks/get" => Ok(Call::GetTask { id: task_id()?, history_length: None }),
        "tasks/cancel" => Ok(Call::CancelTask { id: task_id()? }),
        _ => Err(unknown_method(method)),
    }
}

pub(super) struct Encoded<'a>(pub &'a Reply);

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Reply::Sent(Answer::Task(task)) | Reply::Task(task) => TaskOut::from(task).serialize(serializer),
            // No method of this dialect has any other reply.
            other => other.serialize(serializer),
        }
    }
}

/// Federation ends a description with `[federated-to: PEER/AGENT]`, and takes a card's skills for its agents.
fn addressee(description: &str) -> Option<&str> {
    let last = description.trim_end().lines().next_back()?;
    Some(last.strip_prefix("[federated-to: ")?.strip_suffix(']')?.rsplit_once('/')?.1)
}

#[derive(Deserialize)]
struct SendParams {
    description: String,
    #[serde(default, deserialize_with = "non_empty")]
    skill: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskParams {
    task_id: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TaskOut {
    id: TaskId,
    status: &'static str,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Timestamp>,
}

impl From<&Task> for TaskOut {
    fn from(task: &Task) -> Self {
        let said = task.status.text();
        let (status, result, error) = match task.status.state {
            State::Submitted => ("pending", None, None),
            State::Working => ("running", None, None),
            State::Completed => ("completed", Some(task.text()), None),
            State::Canceled => ("cancelled", None, None),
            State::Failed | State::Rejected => ("failed", None, Some(said)),
            // It cannot answer a question, so calling the task running would have it poll for ever.
            State::InputRequired | State::AuthRequired => {
                ("failed", None, Some(format!("the skill needs more: {said}")))
            }
        };
        Self {
            id: task.id,
            status,
            description: task.history.first().map(|message| Part::join(&message.parts)).unwrap_or_default(),
            result,
            error,
            created_at: task.id.created(),
            completed_at: task.status.state.is_settled().then_some(task.status.timestamp),
        }
    }
}
