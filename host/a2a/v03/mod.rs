//! The codec for A2A 0.3, which 0.2 shares.

mod shapes;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};

use super::json::{count, or_default};
use super::rpc::{params, unknown_method};
use super::{Answer, Call, Dialect, Object, Refusal, Reply, SendRequest, v1};
use shapes::{MessageIn, MessageOut, TaskOut};

pub(super) fn decode(method: &str, text: &str) -> Result<Call, Refusal> {
    match method {
        "message/send" => {
            let SendParams { message, metadata, configuration } = params(text)?;
            v1::refuse_unless_plain(configuration.blocking == Some(false), configuration.push.is_some())?;
            let (message, history_length) = (message.into(), configuration.history_length);
            Ok(Call::Send(Box::new(SendRequest { message, metadata, history_length, dialect: Dialect::V03 })))
        }
        "tasks/get" => v1::get_task(text),
        "tasks/cancel" => v1::cancel_task(text),
        "message/stream" | "tasks/resubscribe" | "agent/getAuthenticatedExtendedCard" => Err(v1::unsupported(method)),
        _ if method.starts_with("tasks/pushNotificationConfig/") => Err(v1::no_push()),
        _ => Err(unknown_method(method)),
    }
}

pub(super) struct Encoded<'a>(pub &'a Reply);

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Reply::Sent(Answer::Task(task)) | Reply::Task(task) => TaskOut::from(task).serialize(serializer),
            Reply::Sent(Answer::Message(message)) => MessageOut::from(message).serialize(serializer),
        }
    }
}

#[derive(Deserialize)]
struct SendParams {
    message: MessageIn,
    metadata: Option<Object>,
    #[serde(default, deserialize_with = "or_default")]
    configuration: Configuration,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    #[serde(deserialize_with = "count")]
    history_length: Option<usize>,
    blocking: Option<bool>,
    #[serde(rename = "pushNotificationConfig")]
    push: Option<IgnoredAny>,
}
