//! Builds HTTP replies.

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;

use crate::a2a::Refusal;
use crate::a2a::rpc::Responder;
use crate::sandbox::Reservation;

pub(super) fn json(status: StatusCode, body: Bytes) -> Response {
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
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

pub(super) fn refusal(responder: &Responder, refusal: &Refusal) -> Response {
    json(status(refusal.reason.rpc_status()), responder.refuse(refusal).into())
}

pub(super) fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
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
