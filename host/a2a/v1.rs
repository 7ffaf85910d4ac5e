//! The codec for A2A 1.0.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::json::{count, or_default};
use super::rpc::{params, unknown_method};
use super::{Call, Dialect, Message, Object, Reason, Refusal, SendRequest};

pub(super) fn decode(method: &str, text: &str) -> Result<Call, Refusal> {
    match method {
        "SendMessage" => {
            let SendParams { message, metadata, configuration } = params(text)?;
            refuse_unless_plain(configuration.return_immediately, configuration.push.is_some())?;
            let history_length = configuration.history_length;
            Ok(Call::Send(Box::new(SendRequest { message, metadata, history_length, dialect: Dialect::V1 })))
        }
        "GetTask" => get_task(text),
        "CancelTask" => cancel_task(text),
        "SendStreamingMessage" | "SubscribeToTask" | "ListTasks" | "GetExtendedAgentCard" => Err(unsupported(method)),
        _ if method.contains("TaskPushNotificationConfig") => Err(no_push()),
        _ => Err(unknown_method(method)),
    }
}

pub(super) fn get_task(text: &str) -> Result<Call, Refusal> {
    let TaskParams { id, history_length } = params(text)?;
    Ok(Call::GetTask { id, history_length })
}

pub(super) fn cancel_task(text: &str) -> Result<Call, Refusal> {
    Ok(Call::CancelTask { id: params::<TaskParams>(text)?.id })
}

pub(super) fn refuse_unless_plain(detached: bool, push: bool) -> Result<(), Refusal> {
    match (detached, push) {
        (true, _) => Err(unsupported("a send that does not block")),
        (_, true) => Err(no_push()),
        _ => Ok(()),
    }
}

pub(super) fn unsupported(what: &str) -> Refusal {
    Reason::UnsupportedOperation.because(format!("this agent does not support {what}; use a blocking send"))
}

pub(super) fn no_push() -> Refusal {
    Reason::PushNotSupported.because("this agent sends no push notifications")
}

#[derive(Deserialize)]
struct SendParams {
    message: Message,
    metadata: Option<Object>,
    #[serde(default, deserialize_with = "or_default")]
    configuration: Configuration,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    #[serde(alias = "history_length", deserialize_with = "count")]
    history_length: Option<usize>,
    #[serde(alias = "return_immediately", deserialize_with = "or_default")]
    return_immediately: bool,
    #[serde(rename = "taskPushNotificationConfig", alias = "task_push_notification_config")]
    push: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskParams {
    id: String,
    #[serde(default, alias = "history_length", deserialize_with = "count")]
    history_length: Option<usize>,
}
