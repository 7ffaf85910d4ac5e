//! The JSON-RPC 2.0 envelope, and the choice of dialect.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::json::check_depth;
use super::text::excerpt;
use super::{Call, Dialect, Json, MAX_ID_BYTES, Reason, Refusal, Reply, v1, v03};

/// What is needed to answer a request, even one that could not be read.
#[derive(Clone, Debug, Default)]
pub struct Responder {
    id: Option<Json>,
    dialect: Dialect,
}

/// Reads a request. `version` is its `A2A-Version`, if it has one.
pub fn decode(body: &[u8], version: Option<&str>) -> (Responder, Result<Call, Refusal>) {
    let mut responder = Responder::default();
    let call = read_envelope(body, &mut responder).and_then(|(method, params)| {
        // The method names of 1.0 collide with nothing, so they alone choose the dialect.
        responder.dialect = if method.contains('/') { Dialect::V03 } else { Dialect::V1 };
        check_version(version)?;
        match responder.dialect {
            Dialect::V1 => v1::decode(&method, params),
            Dialect::V03 => v03::decode(&method, params),
        }
    });
    (responder, call)
}

impl Responder {
    pub fn reply(&self, reply: &Reply) -> Vec<u8> {
        match self.dialect {
            Dialect::V1 => self.result(reply),
            Dialect::V03 => self.result(v03::Encoded(reply)),
        }
    }

    pub fn refuse(&self, refusal: &Refusal) -> Vec<u8> {
        let info = json!({
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": refusal.reason.name(),
            "domain": "a2a-protocol.org",
        });
        let error = json!({ "code": refusal.reason.code(), "message": refusal.message, "data": [info] });
        self.envelope(None::<()>, Some(error))
    }

    fn result(&self, result: impl Serialize) -> Vec<u8> {
        self.envelope(Some(result), None)
    }

    fn envelope(&self, result: Option<impl Serialize>, error: Option<serde_json::Value>) -> Vec<u8> {
        #[derive(Serialize)]
        struct Response<'a, R> {
            jsonrpc: &'static str,
            id: &'a Option<Json>,
            #[serde(skip_serializing_if = "Option::is_none")]
            result: Option<R>,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: Option<serde_json::Value>,
        }
        let mut body = Vec::with_capacity(1024);
        serde_json::to_writer(&mut body, &Response { jsonrpc: "2.0", id: &self.id, result, error })
            .expect("the model has string keys");
        body
    }
}

/// Decodes a method's `params`.
pub(super) fn params<T: DeserializeOwned>(text: &str) -> Result<T, Refusal> {
    if !text.starts_with('{') {
        return Err(Reason::InvalidParams.because("`params` must be an object"));
    }
    serde_json::from_str(text)
        .map_err(|error| Reason::InvalidParams.because(format!("in `params`: {}", excerpt(&error.to_string(), 200))))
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
    let not_json = |error: &dyn std::fmt::Display| Reason::ParseError.because(format!("the body is not JSON: {error}"));
    let invalid = |fault: &str| Reason::InvalidRequest.because(fault);

    let text = str::from_utf8(body).map_err(|error| not_json(&error))?;
    let text = text.trim_start_matches('\u{feff}');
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

/// Only major and minor count, and 0.2 shares the shapes of 0.3.
fn check_version(version: Option<&str>) -> Result<(), Refusal> {
    let version = version.unwrap_or_default().trim();
    let mut numbers = version.split('.');
    match (numbers.next(), numbers.next()) {
        (Some(""), None) | (Some("1"), Some("0")) | (Some("0"), Some("2" | "3")) => Ok(()),
        _ => Err(Reason::VersionNotSupported
            .because(format!("A2A version `{}` is not supported; use 1.0 or 0.3", excerpt(version, 16)))),
    }
}
