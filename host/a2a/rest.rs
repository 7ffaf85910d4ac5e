//! A2A 1.0's HTTP+JSON binding: each route is one of the JSON-RPC methods.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::json::{body_text, check_depth, not_json};
use super::rpc::{check_version, params};
use super::{Call, Json, PushConfig, Reason, Refusal, v1};

pub struct Request<'a> {
    pub method: &'a str,
    /// Below the interface's URL, split at slashes and then percent-decoded.
    pub path: &'a [&'a str],
    pub query: &'a str,
    pub body: &'a [u8],
    /// Its `A2A-Version`.
    pub version: Option<&'a str>,
}

const PUSH: &str = "pushNotificationConfigs";

pub fn decode(request: &Request) -> Result<Call, Refusal> {
    check_version(request.version, &["1.0"])?;
    let by_query = |method: &str, ids: &[(&str, &str)]| {
        let mut given: BTreeMap<_, _> = url::form_urlencoded::parse(request.query.as_bytes()).collect();
        given.retain(|_, value| !value.is_empty());
        given.extend(ids.iter().map(|&(key, id)| (key.into(), id.into())));
        v1::decode(method, Json::of(&given).as_str())
    };
    match (request.method, request.path) {
        ("POST", ["message:send"]) => v1::decode("SendMessage", json(request.body)?),
        ("POST", ["message:stream"]) => v1::decode("SendStreamingMessage", json(request.body)?),
        ("GET", ["tasks"]) => by_query("ListTasks", &[]),
        ("GET" | "POST", ["tasks", last]) => match (request.method, last.rsplit_once(':')) {
            ("POST", Some((id, "cancel"))) => Ok(Call::CancelTask { id: id.to_owned() }),
            (_, Some((id, "subscribe"))) => Ok(Call::Subscribe { id: id.to_owned() }),
            ("GET", _) => by_query("GetTask", &[("id", last)]),
            _ => Err(no_such_route()),
        },
        ("POST", ["tasks", task, PUSH]) => {
            Ok(v1::create_push(PushConfig { task_id: (*task).to_owned(), ..params(json(request.body)?)? }))
        }
        ("GET", ["tasks", task, PUSH]) => Ok(Call::ListPushes { task: (*task).to_owned() }),
        ("GET", ["tasks", task, PUSH, id]) => {
            Ok(Call::GetPush { task: (*task).to_owned(), id: Some((*id).to_owned()) })
        }
        ("DELETE", ["tasks", task, PUSH, id]) => {
            Ok(Call::DeletePush { task: (*task).to_owned(), id: (*id).to_owned() })
        }
        ("GET", ["extendedAgentCard"]) => by_query("GetExtendedAgentCard", &[]),
        _ => Err(no_such_route()),
    }
}

fn json(body: &[u8]) -> Result<&str, Refusal> {
    let text = serde_json::from_str::<&RawValue>(body_text(body)?).map_err(|error| not_json(&error))?.get();
    check_depth(text).map_err(|fault| Reason::InvalidRequest.because(fault))?;
    Ok(text)
}

fn no_such_route() -> Refusal {
    Reason::MethodNotFound.because("there is no such operation; to run a skill, POST to message:send")
}
