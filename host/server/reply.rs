//! Builds HTTP replies.

use axum::body::Body;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::ext::ReasonPhrase;

use crate::a2a::{EXTENSION, Refusal, Responder, ethos};
use crate::policy::Reservation;

pub(super) const JSON: &str = "application/json";
pub(super) const A2A_JSON: &str = "application/a2a+json";

pub(super) fn json(status: StatusCode, body: Bytes) -> Response {
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    match status {
        StatusCode::UNAUTHORIZED => headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"))
        }
        _ => None,
    };
    response
}

pub(super) fn events(body: Body) -> Response {
    // nginx would otherwise hold events back until its buffer is full.
    ([(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")], [("x-accel-buffering", "no")], body)
        .into_response()
}

pub(super) fn refusal(responder: &Responder, refusal: &Refusal) -> Response {
    match responder.refuse(refusal) {
        (200, _) if responder.refuses_in_a_stream() => events(responder.refusal_event(refusal).into()),
        (200, body) => json(StatusCode::OK, body.into()),
        (status, body) => {
            let mut response =
                json(StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), body.into());
            // Of an HTTP error, the official Python client shows the status line and nothing of the body.
            let reason = refusal.reason.name();
            response.extensions_mut().insert(ReasonPhrase::from_static(reason.as_bytes()));
            response.headers_mut().insert("writ-reason", HeaderValue::from_static(reason));
            response
        }
    }
}

/// For the routes that Ethos defines without a JSON-RPC envelope.
pub(super) fn plain_refusal(refusal: &Refusal) -> Response {
    let (status, body) = ethos::plain_refusal(refusal);
    json(StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), body.into())
}

/// Confirms Writ's extension to a request that asked for it, and on HTTP+JSON answers in the media type that it used.
pub(super) fn mirror(request: &HeaderMap, response: &mut Response, is_rest: bool) {
    let names = |header: &str, wanted: &str| {
        let values = request.get_all(header).iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split([',', ';'])).any(|item| item.trim().eq_ignore_ascii_case(wanted))
    };
    let headers = response.headers_mut();
    for header in ["a2a-extensions", "x-a2a-extensions"].into_iter().filter(|header| names(header, EXTENSION)) {
        headers.insert(header, HeaderValue::from_static(EXTENSION));
    }
    let is_json = headers.get(CONTENT_TYPE).is_some_and(|media_type| media_type == JSON);
    if is_rest && is_json && [ACCEPT, CONTENT_TYPE].iter().any(|header| names(header.as_str(), A2A_JSON)) {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(A2A_JSON));
    }
}

/// Bytes that count against the memory budget until the peer has read them.
pub(super) fn paid_for(bytes: Vec<u8>, held: Reservation) -> Bytes {
    struct PaidFor {
        bytes: Vec<u8>,
        _held: Reservation,
    }
    impl AsRef<[u8]> for PaidFor {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    Bytes::from_owner(PaidFor { bytes, _held: held })
}
