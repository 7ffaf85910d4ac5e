//! The codec for A2A 0.3, which 0.2 shares.

mod part;
mod push;
mod shapes;

use serde::{Deserialize, Serialize, Serializer};

pub(super) use part::{PartIn, WirePart};
pub(super) use push::WireConfig;
pub(super) use shapes::{MessageOut, TaskOut, role_name};

use super::json::{bounded, count, non_empty};
use super::message::MessageIn;
use super::rpc::{params, unknown_method};
use super::{Answer, Call, Dialect, Object, Reason, Refusal, Reply, SendRequest, Update, Wait, v1};
use push::TaskConfig;
use shapes::{ArtifactUpdateOut, StatusUpdateOut};

pub(super) fn decode(method: &str, text: &str) -> Result<Call, Refusal> {
    match method {
        "message/send" => send(params(text)?, false),
        "message/stream" => send(params(text)?, true),
        "tasks/get" => v1::get_task(text),
        "tasks/cancel" => Ok(Call::CancelTask { id: v1::task_id(text)? }),
        "tasks/resubscribe" => Ok(Call::Subscribe { id: v1::task_id(text)? }),
        "tasks/pushNotificationConfig/set" => {
            let TaskConfig { task_id, push_notification_config } = params(text)?;
            Ok(Call::SetPush(Box::new(push_notification_config.into_config(task_id)), Dialect::V03))
        }
        "tasks/pushNotificationConfig/get" => {
            params(text).map(|PushParams { id, config }| Call::GetPush { task: id, id: config })
        }
        "tasks/pushNotificationConfig/list" => Ok(Call::ListPushes { task: v1::task_id(text)? }),
        "tasks/pushNotificationConfig/delete" => {
            let PushParams { id, config } = params(text)?;
            let unnamed = || Reason::InvalidParams.because("name the push config by its `pushNotificationConfigId`");
            Ok(Call::DeletePush { task: id, id: config.ok_or_else(unnamed)? })
        }
        "agent/getAuthenticatedExtendedCard" => Ok(Call::ExtendedCard(Dialect::V03)),
        _ => Err(unknown_method(method)),
    }
}

pub(super) struct Encoded<'a, T>(pub &'a T);

impl Serialize for Encoded<'_, Reply> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Reply::Sent(Answer::Task(task)) | Reply::Task(task) => TaskOut::from(task).serialize(serializer),
            Reply::Sent(Answer::Message(message)) => MessageOut::from(message).serialize(serializer),
            Reply::Push(config) => TaskConfig::from(config).serialize(serializer),
            Reply::Pushes { configs } => serializer.collect_seq(configs.iter().map(TaskConfig::from)),
            Reply::Deleted {} => serializer.serialize_none(),
            Reply::Tasks(_) | Reply::Card(_) => self.0.serialize(serializer),
        }
    }
}

impl Serialize for Encoded<'_, Update> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Update::Task(task) => TaskOut::from(task).serialize(serializer),
            Update::Message(message) => MessageOut::from(message).serialize(serializer),
            Update::Status(update) => StatusUpdateOut::from(update).serialize(serializer),
            Update::Artifact(update) => ArtifactUpdateOut::from(update).serialize(serializer),
        }
    }
}

fn send(SendParams { message, metadata, configuration }: SendParams, is_stream: bool) -> Result<Call, Refusal> {
    let wait = match &configuration {
        _ if is_stream => Wait::Stream,
        // Trinity sends no configuration, and hangs up after 30 seconds.
        None => Wait::AWhile,
        Some(Configuration { blocking: Some(false), .. }) => Wait::No,
        Some(_) => Wait::UntilSettled,
    };
    let Configuration { history_length, accepted_output_modes, push, .. } = configuration.unwrap_or_default();
    Ok(Call::Send(Box::new(SendRequest {
        metadata,
        history_length,
        dialect: Dialect::V03,
        wait,
        accepted_modes: accepted_output_modes,
        push: push.map(|config| config.into_config(String::new())),
        ..SendRequest::new(message.into())
    })))
}

#[derive(Deserialize)]
struct SendParams {
    message: MessageIn<PartIn>,
    metadata: Option<Object>,
    configuration: Option<Configuration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    #[serde(deserialize_with = "count")]
    history_length: Option<usize>,
    blocking: Option<bool>,
    #[serde(deserialize_with = "bounded")]
    accepted_output_modes: Vec<String>,
    #[serde(rename = "pushNotificationConfig")]
    push: Option<WireConfig>,
}

#[derive(Deserialize)]
struct PushParams {
    id: String,
    #[serde(default, rename = "pushNotificationConfigId", deserialize_with = "non_empty")]
    config: Option<String>,
}
