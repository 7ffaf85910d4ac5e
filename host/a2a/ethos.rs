//! The codec for Ethos, whose one method takes a skill's name and a text, and whose error codes are its own.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use super::rpc::params;
use super::{
    Answer, Call, Dialect, Json, Message, Part, Reason, Refusal, Reply, Role, SendRequest, State, Task, TaskId, Wait,
    new_id,
};

pub const SEND: &str = "message/send";
/// What a proof for the event stream names as its method.
pub const SUBSCRIBE: &str = "tasks/subscribe";

/// Its `message` is a string, where 0.3 has an object.
pub(super) fn has_its_shape(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Keys<'a> {
        #[serde(borrow)]
        message: &'a serde_json::value::RawValue,
    }
    serde_json::from_str::<Keys>(text).is_ok_and(|keys| keys.message.get().starts_with('"'))
}

pub(super) fn decode(method: &str, text: &str) -> Result<Call, Refusal> {
    if method != SEND {
        return Err(Reason::MethodNotFound.because("with an Ethos proof, the only method is message/send"));
    }
    let SendParams { skill, message, mode, idempotency_key, session_key } = params(text)?;
    if skill.is_empty() {
        return Err(Reason::InvalidParams.because("name the `skill`"));
    }
    let message = Message {
        // Kept here so that the event stream can show it.
        message_id: idempotency_key.clone().unwrap_or_else(new_id),
        context_id: session_key.filter(|key| !key.is_empty()),
        ..Message::new(Role::User, vec![Part::text(message)])
    };
    Ok(Call::Send(Box::new(SendRequest {
        dialect: Dialect::Ethos,
        wait: if mode == Mode::Async { Wait::No } else { Wait::UntilSettled },
        skill: Some(skill),
        idempotency_key,
        ..SendRequest::new(message)
    })))
}

pub(super) struct Encoded<'a> {
    pub reply: &'a Reply,
    pub is_async: bool,
}

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // No method of this dialect has any other reply.
        let Reply::Sent(Answer::Task(task)) = self.reply else { return self.reply.serialize(serializer) };
        let Outcome { status, result, error } = task.into();
        let sent = match self.is_async {
            true => Sent::Async { task_id: task.id, status },
            // Its tool shows `text` alone, even of a failed task.
            false => Sent::Sync { task_id: task.id, state: status, text: result.or(error.clone()), error },
        };
        sent.serialize(serializer)
    }
}

/// The server-sent event that shows a task as it stands.
pub fn event(task: &Task, agent: &str, peer_fingerprint: &str) -> Vec<u8> {
    let mut shown = json!(Outcome::from(task));
    shown["id"] = json!(task.id);
    shown["createdAt"] = task.id.created().millis().into();
    shown["idempotencyKey"] = task.history.first().map_or("", |message| &message.message_id).into();
    shown["traceId"] = task.origin.trace.clone().unwrap_or_else(|| task.id.to_string()).into();
    shown["peerFingerprint"] = peer_fingerprint.into();
    shown["personalityId"] = agent.into();
    format!("data: {shown}\n\n").into_bytes()
}

/// The HTTP status and the body, on the routes that have no JSON-RPC envelope.
pub fn plain_refusal(refusal: &Refusal) -> (u16, String) {
    let (status, _) = refusal.reason.in_rest();
    let error = match status {
        404 => "NOT_FOUND",
        429 => "RATE_LIMITED",
        _ => "REJECTED",
    };
    (status, json!({ "error": error, "message": refusal.to_string() }).to_string())
}

/// The HTTP status and the JSON-RPC error. It has no `data`, so the reason leads the message.
pub(super) fn error(refusal: &Refusal) -> (u16, Json) {
    let (code, status) = match (refusal.reason, refusal.reason.in_rpc()) {
        (Reason::BodyTooLarge, _) => (-32006, 413),
        (Reason::NotFound, _) => (-32001, 404),
        (Reason::ProofInvalid | Reason::ProofReplayed, _) => (-32002, 200),
        (Reason::DelegationInvalid | Reason::DelegationTooDeep, _) => (-32005, 200),
        (_, (_, 401)) => (-32001, 200),
        (_, (_, 403)) => (-32003, 200),
        (_, (_, 429)) => (-32004, 200),
        (_, (_, 503)) => (-32000, 200),
        // Public A2A's own codes would mean something else here.
        (_, (-32099..=-32000, _)) => (-32602, 200),
        (_, (code, _)) => (code, 200),
    };
    (status, Json::of(&json!({ "code": code, "message": refusal.to_string() })))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SendParams {
    skill: String,
    message: String,
    #[serde(default)]
    mode: Mode,
    #[serde(default, deserialize_with = "never_null")]
    idempotency_key: Option<String>,
    #[serde(default, deserialize_with = "never_null")]
    session_key: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Sync,
    Async,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Sent {
    Sync {
        task_id: TaskId,
        state: &'static str,
        text: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    Async {
        task_id: TaskId,
        status: &'static str,
    },
}

#[derive(Serialize)]
struct Outcome {
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl From<&Task> for Outcome {
    fn from(task: &Task) -> Self {
        let failed = |error: String| Self { status: "failed", result: None, error: Some(error) };
        match task.status.state {
            state @ (State::Submitted | State::Working) => Self { status: state.name(), result: None, error: None },
            State::Completed => Self { status: "completed", result: Some(task.text()), error: None },
            State::Failed | State::Rejected => failed(task.status.text()),
            State::Canceled => failed("the task was canceled".to_owned()),
            State::InputRequired | State::AuthRequired => {
                failed(format!("the skill needs more: {}", task.status.text()))
            }
        }
    }
}

fn never_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    String::deserialize(deserializer).map(Some)
}
