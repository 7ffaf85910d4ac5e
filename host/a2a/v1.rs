//! The codec for A2A 1.0. The model's own serde form does the encoding.

use serde::Deserialize;

use super::json::{bounded, count, non_empty, or_default, switch};
use super::message::MessageIn;
use super::rpc::{params, unknown_method};
use super::{
    Call, Cursor, Dialect, Json, ListQuery, Object, Part, PushConfig, Reason, Refusal, SendRequest, State, Timestamp,
    Wait, new_id,
};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 100;

pub(super) fn decode(method: &str, text: &str) -> Result<Call, Refusal> {
    match method {
        "SendMessage" => send(text, false),
        "SendStreamingMessage" => send(text, true),
        "GetTask" => get_task(text),
        "ListTasks" => list_tasks(params(text)?).map(Call::ListTasks),
        "CancelTask" => Ok(Call::CancelTask { id: task_id(text)? }),
        "SubscribeToTask" => Ok(Call::Subscribe { id: task_id(text)? }),
        "CreateTaskPushNotificationConfig" => {
            let config: PushConfig = params(text)?;
            if config.task_id.is_empty() {
                return Err(Reason::InvalidParams.because("the push config needs a `taskId`"));
            }
            Ok(create_push(config))
        }
        "GetTaskPushNotificationConfig" => {
            params(text).map(|PushParams { task_id, id }| Call::GetPush { task: task_id, id })
        }
        "ListTaskPushNotificationConfigs" => Ok(Call::ListPushes { task: params::<PushParams>(text)?.task_id }),
        "DeleteTaskPushNotificationConfig" => {
            let PushParams { task_id, id } = params(text)?;
            let id = id.ok_or_else(|| Reason::InvalidParams.because("name the push config by its `id`"))?;
            Ok(Call::DeletePush { task: task_id, id })
        }
        "GetExtendedAgentCard" => Ok(Call::ExtendedCard(Dialect::V1)),
        _ => Err(unknown_method(method)),
    }
}

pub(super) fn get_task(text: &str) -> Result<Call, Refusal> {
    let TaskParams { id, history_length } = params(text)?;
    Ok(Call::GetTask { id, history_length })
}

pub(super) fn task_id(text: &str) -> Result<String, Refusal> {
    Ok(params::<TaskParams>(text)?.id)
}

pub(super) fn create_push(mut config: PushConfig) -> Call {
    if config.id.is_empty() {
        config.id = new_id();
    }
    Call::SetPush(Box::new(config), Dialect::V1)
}

fn send(text: &str, is_stream: bool) -> Result<Call, Refusal> {
    let SendParams { message, metadata, configuration } = params(text)?;
    let Configuration { history_length, return_immediately, accepted_output_modes, push } = configuration;
    let wait = match (is_stream, return_immediately) {
        (true, _) => Wait::Stream,
        (false, true) => Wait::No,
        (false, false) => Wait::UntilSettled,
    };
    let accepted_modes = accepted_output_modes;
    Ok(Call::Send(Box::new(SendRequest {
        metadata,
        history_length,
        wait,
        accepted_modes,
        push,
        ..SendRequest::new(message.into())
    })))
}

fn list_tasks(given: ListParams) -> Result<ListQuery, Refusal> {
    let page_size = given.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
    if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
        return Err(Reason::InvalidParams.because(format!("`pageSize` must be from 1 to {MAX_PAGE_SIZE}")));
    }
    let bad_token = || Reason::InvalidParams.because("`pageToken` must be the `nextPageToken` of an earlier page");
    Ok(ListQuery {
        context: given.context_id,
        state: given.status.as_ref().map(state).transpose()?.flatten(),
        since: given.status_timestamp_after,
        page_size,
        after: given.page_token.map(|token| Cursor::decode(&token).ok_or_else(bad_token)).transpose()?,
        history_length: given.history_length,
        with_artifacts: given.include_artifacts,
    })
}

/// ProtoJSON writes an enum as its name or its number. `None` is unspecified.
fn state(json: &Json) -> Result<Option<State>, Refusal> {
    let text = json.as_str().trim_matches('"');
    if matches!(text, "" | "0" | "TASK_STATE_UNSPECIFIED") {
        return Ok(None);
    }
    let numbered = || State::ALL.get(text.parse::<usize>().ok()?.checked_sub(1)?).copied();
    let unknown = || Reason::InvalidParams.because("`status` must be a task state, such as TASK_STATE_WORKING");
    json.decode().ok().or_else(numbered).map(Some).ok_or_else(unknown)
}

#[derive(Deserialize)]
struct SendParams {
    message: MessageIn<Part>,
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
    #[serde(alias = "accepted_output_modes", deserialize_with = "bounded")]
    accepted_output_modes: Vec<String>,
    #[serde(rename = "taskPushNotificationConfig", alias = "task_push_notification_config")]
    push: Option<PushConfig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskParams {
    id: String,
    #[serde(default, alias = "history_length", deserialize_with = "count")]
    history_length: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListParams {
    #[serde(alias = "context_id", deserialize_with = "non_empty")]
    context_id: Option<String>,
    status: Option<Json>,
    #[serde(alias = "status_timestamp_after")]
    status_timestamp_after: Option<Timestamp>,
    #[serde(alias = "page_size", deserialize_with = "count")]
    page_size: Option<usize>,
    #[serde(alias = "page_token", deserialize_with = "non_empty")]
    page_token: Option<String>,
    #[serde(alias = "history_length", deserialize_with = "count")]
    history_length: Option<usize>,
    #[serde(alias = "include_artifacts", deserialize_with = "switch")]
    include_artifacts: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PushParams {
    #[serde(alias = "task_id")]
    task_id: String,
    #[serde(default, deserialize_with = "non_empty")]
    id: Option<String>,
}
