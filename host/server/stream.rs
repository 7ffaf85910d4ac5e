//! Server-sent events. The connection asks for the next one only when it has room, so a slow reader just falls behind.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;

use super::reply;
use crate::a2a::Responder;
use crate::tasks::Watch;

/// Proxies close a connection that is silent for long, and a write is how a dead one is noticed.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) const COMMENT: &[u8] = b": keep-alive\n\n";

pub(super) fn respond(responder: Responder, watch: Box<Watch>) -> Response {
    let events = futures_util::stream::unfold(Some((responder, watch)), |open| async {
        let (mut responder, mut watch) = open?;
        let bytes = match tokio::time::timeout(KEEP_ALIVE, watch.next()).await {
            Ok(Ok(update)) => responder.events(&update?),
            Ok(Err(refusal)) => return Some((Ok(responder.refusal_event(&refusal)), None)),
            Err(_) => COMMENT.to_vec(),
        };
        Some((Ok::<_, Infallible>(bytes), Some((responder, watch))))
    });
    reply::events(Body::from_stream(events))
}
