//! The JSON-RPC 2.0 envelope, and the choice of dialect.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::json::{body_text, check_depth, not_json};
use super::text::excerpt;
use super::{Call, Dialect, Json, MAX_ID_BYTES, Reason, Refusal, Responder, Wait, early, ethos, eyas, v1, v03};

/// Reads a request. `version` is its `A2A-Version`, if it has one. An Ethos `responder` settles the dialect.
pub fn decode(mut responder: Responder, body: &[u8], version: Option<&str>) -> (Responder, Result<Call, Refusal>) {
    let call = read_envelope(body, &mut responder).and_then(|(method, params)| {
        let method = method.as_str();
        if responder.dialect != Dialect::Ethos {
            responder.dialect = dialect_of(method, params);
        }
        responder.follows_task = responder.dialect == Dialect::V03;
        responder.asked_for_stream = matches!(method, "message/stream" | "tasks/resubscribe" | "tasks/sendSubscribe");
        check_version(version, &["1.0", "0.3", "0.2", "0.1"])?;
        match responder.dialect {
            Dialect::V1 | Dialect::Chat | Dialect::Mcp => v1::decode(method, params),
            Dialect::V03 => v03::decode(method, params),
            Dialect::Early => early::decode(method, params),
            Dialect::Eyas => eyas::decode(method, params),
            Dialect::Ethos => ethos::decode(method, params),
        }
    });
    responder.is_detached = matches!(&call, Ok(Call::Send(request)) if request.wait == Wait::No);
    (responder, call)
}

/// The method and the shape choose the dialect, since many clients state no version.
fn dialect_of(method: &str, params: &str) -> Dialect {
    match method {
        ethos::SEND if ethos::has_its_shape(params) => Dialect::Ethos,
        "tasks/send" | "tasks/get" | "tasks/cancel" if eyas::has_its_shape(params) => Dialect::Eyas,
        "tasks/send" | "tasks/sendSubscribe" | "tasks/pushNotification/set" | "tasks/pushNotification/get" => {
            Dialect::Early
        }
        _ if method.contains('/') => Dialect::V03,
        _ => Dialect::V1,
    }
}

/// Decodes a method's `params`.
pub(super) fn params<T: DeserializeOwned>(text: &str) -> Result<T, Refusal> {
    if !text.starts_with('{') {
        return Err(Reason::InvalidParams.because("`params` must be an object"));
    }
    serde_json::from_str(text).map_err(|error| {
        Reason::InvalidParams.because(format!("in the parameters: {}", excerpt(&error.to_string(), 200)))
    })
}

pub(super) fn unknown_method(method: &str) -> Refusal {
    let method = excerpt(method, 64);
    Reason::MethodNotFound
        .because(format!("there is no method `{method}`; to run a skill, call SendMessage or message/send"))
}

fn read_envelope<'a>(body: &'a [u8], responder: &mut Responder) -> Result<(String, &'a str), Refusal> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(borrow)]
        jsonrpc: Option<&'a RawValue>,
        id: Option<Json>,
        #[serde(borrow)]
        method: Option<&'a RawValue>,
        #[serde(borrow)]
        params: Option<&'a RawValue>,
    }
    let invalid = |fault: &str| Reason::InvalidRequest.because(fault);

    let text = body_text(body)?;
    if !text.trim_start().starts_with('{') {
        serde_json::from_str::<&RawValue>(text).map_err(|error| not_json(&error))?;
        return Err(invalid("the body must be one JSON-RPC request object; batches are not supported"));
    }
    let envelope: Envelope = serde_json::from_str(text)
        .map_err(|error| if error.is_data() { invalid(&error.to_string()) } else { not_json(&error) })?;
    if let Some(id) = envelope.id.as_ref().map(Json::as_str)
        && (id.len() > MAX_ID_BYTES || !id.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit()))
    {
        return Err(invalid(&format!("`id` must be a string or a number of {MAX_ID_BYTES} bytes at most")));
    }
    responder.id = envelope.id;
    check_depth(text).map_err(|fault| invalid(&fault))?;
    if envelope.jsonrpc.map(RawValue::get) != Some(r#""2.0""#) {
        return Err(invalid(r#"the request needs "jsonrpc": "2.0""#));
    }
    let method = envelope.method.and_then(|method| serde_json::from_str(method.get()).ok());
    let method = method.ok_or_else(|| invalid("the request needs a `method`, as a string"))?;
    Ok((method, envelope.params.map_or("{}", RawValue::get)))
}

/// Only major and minor count. The first of `supported` is the one to suggest.
pub(super) fn check_version(version: Option<&str>, supported: &[&str]) -> Result<(), Refusal> {
    let version = version.unwrap_or_default().trim();
    if version.is_empty() || supported.iter().any(|known| known.split('.').eq(version.split('.').take(2))) {
        return Ok(());
    }
    let version = excerpt(version, 16);
    let best = supported[0];
    Err(Reason::VersionNotSupported.because(format!("A2A version `{version}` is not supported here; use {best}")))
}
