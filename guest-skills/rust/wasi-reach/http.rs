//! The steps that make requests. `http` makes a whole one; `http begin` stops at the response's head, and `http go on`
//! reads one chunk of its body.

use wasip2::http::outgoing_handler::handle;
use wasip2::http::types::{
    self, ErrorCode, Fields, IncomingBody, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions,
    Scheme,
};
use wasip2::io::streams::{InputStream, StreamError};
use writ_skill::{Value, json};

use crate::{Answer, lossy, text};

/// The stream must be dropped before the body that it came from.
pub struct Held {
    stream: InputStream,
    _body: IncomingBody,
}

pub fn step(name: &str, step: &Value, held: &mut Option<Held>) -> Answer {
    act(name, step, held).map_err(|code| {
        let kind = match code {
            ErrorCode::HttpRequestDenied => "Denied",
            ErrorCode::HttpResponseBodySize(_) => "OverLimit",
            ErrorCode::HttpProtocolError | ErrorCode::HttpRequestUriInvalid => "Invalid",
            _ => "Unavailable",
        };
        (kind, format!("{code:?}"))
    })
}

fn act(name: &str, step: &Value, held: &mut Option<Held>) -> Result<Value, ErrorCode> {
    if let ("http go on", Some(Held { stream, .. })) = (name, &held) {
        return Ok(read(stream)?.map_or(Value::Null, |chunk| lossy(&chunk)));
    }
    let response = send(&text(&step[1]), &text(&step[2]), &step[3])?;
    let headers: Value = response.headers().entries().into_iter().map(|(name, value)| (name, lossy(&value))).collect();
    let body = response.consume().map_err(invalid)?;
    let Held { stream, .. } = held.insert(Held { stream: body.stream().map_err(invalid)?, _body: body });
    let mut bytes = Vec::new();
    while let Some(chunk) = if name == "http" { read(stream)? } else { None } {
        bytes.extend(chunk);
    }
    Ok(json!({ "status": response.status(), "headers": headers, "body": lossy(&bytes) }))
}

/// With `crash` among the extras, it traps before it has finished the body, once that key is in `kv`.
fn send(method: &str, url: &str, more: &Value) -> Result<IncomingResponse, ErrorCode> {
    let headers = Fields::new();
    for (name, value) in more["headers"].as_object().into_iter().flatten() {
        // WASI refuses some that the contract drops. A length would have to be true.
        let _ = (name != "Content-Length").then(|| headers.append(name, text(value).as_bytes()));
    }
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let request = OutgoingRequest::new(headers);
    request.set_method(&Method::Other(method.to_owned())).map_err(invalid)?;
    request.set_scheme(Some(&Scheme::Other(scheme.to_owned()))).map_err(invalid)?;
    request.set_authority(Some(authority)).and(request.set_path_with_query(Some(path))).map_err(invalid)?;
    let options = RequestOptions::new();
    options.set_first_byte_timeout(more["timeout_ms"].as_u64().map(|ms| ms * 1_000_000)).map_err(invalid)?;
    let body = request.body().map_err(invalid)?;
    let future = handle(request, Some(options))?;
    let stream = body.write().map_err(invalid)?;
    // If the request has ended early, its response says why.
    let _ = text(&more["body"]).as_bytes().chunks(4096).try_for_each(|chunk| stream.blocking_write_and_flush(chunk));
    if let Some(key) = more["crash"].as_str() {
        while writ_skill::kv::get(key).is_ok_and(|value| value.is_none()) {
            wasip2::clocks::monotonic_clock::subscribe_duration(50_000_000).block();
        }
        std::process::abort();
    }
    drop(stream);
    OutgoingBody::finish(body, None)?;
    future.subscribe().block();
    future.get().ok_or(()).flatten().map_err(invalid)?
}

fn read(stream: &InputStream) -> Result<Option<Vec<u8>>, ErrorCode> {
    match stream.blocking_read(1 << 16) {
        Ok(chunk) => Ok(Some(chunk)),
        Err(StreamError::Closed) => Ok(None),
        Err(StreamError::LastOperationFailed(error)) => Err(types::http_error_code(&error).unwrap_or(invalid(()))),
    }
}

fn invalid((): ()) -> ErrorCode {
    ErrorCode::HttpRequestUriInvalid
}
