//! The JSON-RPC route: authenticate, read, decode, call, encode.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;

use super::{App, body, reply};
use crate::a2a::rpc::{self, Responder};
use crate::a2a::{Call, Refusal};
use crate::artifact::{Size, Span};
use crate::policy::Caller;
use crate::sandbox::Reservation;
use crate::tasks::Attempt;

/// The audit event of a request that was refused before its method was known.
pub(super) const UNREAD: &str = "request";

pub(super) async fn handle(State(app): State<Arc<App>>, Path(agent): Path<String>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut held = app.tasks.reserve();
    let caller = async {
        let policy = app.tasks.policy().await?;
        app.caller(&policy, policy.reachable_agent(Some(&agent))?, &head.headers).await
    };
    let caller = match caller.await {
        Ok(caller) => caller,
        Err(refusal) => {
            // Only a little is read of someone who is turned away, and only to echo the request's id.
            let body = body::read(body, Size::kib(16), Span::seconds(1), &mut held).await.unwrap_or_default();
            return reply::refusal(&rpc::decode(&body, None).0, &refusal);
        }
    };

    let (responder, call) = decode(&app, &head, body, &mut held).await;
    match answer(&app, &caller, call, &mut held).await {
        Ok(answer) => reply::json(StatusCode::OK, reply::paid_for(responder.reply(&answer), held)),
        Err(refusal) => reply::refusal(&responder, &refusal),
    }
}

async fn decode(app: &App, head: &Parts, body: Body, held: &mut Reservation) -> (Responder, Result<Call, Refusal>) {
    let limits = app.tasks.limits();
    match body::read(body, limits.request_body, limits.body_timeout, held).await {
        Ok(body) => {
            let (responder, call) = rpc::decode(&body, version(head).as_deref());
            (responder, body::check_is_json(&head.headers).and(call))
        }
        Err(refusal) => (Responder::default(), Err(refusal)),
    }
}

async fn answer(
    app: &App,
    caller: &Caller,
    call: Result<Call, Refusal>,
    held: &mut Reservation,
) -> Result<crate::a2a::Reply, Refusal> {
    if let Err(refusal) = &call {
        app.tasks.note_refusal(Attempt::by(caller, UNREAD), refusal).await;
    }
    let reply = app.tasks.call(caller, call?, held).await?;
    // A peer that was shut out while its call ran does not get the answer.
    app.tasks.policy().await?.standing(caller)?;
    Ok(reply)
}

/// The `A2A-Version` header, or the query parameter that may stand in for it.
fn version(head: &Parts) -> Option<std::borrow::Cow<'_, str>> {
    let header = head.headers.get("a2a-version").map(|value| String::from_utf8_lossy(value.as_bytes()));
    header.or_else(|| {
        let mut query = url::form_urlencoded::parse(head.uri.query()?.as_bytes());
        query.find(|(key, _)| key.eq_ignore_ascii_case("a2a-version")).map(|(_, value)| value)
    })
}
