//! The routes that take calls, on JSON-RPC and HTTP+JSON: authenticate, read, decode, call, encode.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use percent_encoding::percent_decode_str;

use super::public::Target;
use super::{App, body, cards, reply, stream};
use crate::a2a::{Call, Reason, Refusal, Reply, Responder, ethos, rest, rpc};
use crate::artifact::{Size, Span};
use crate::identity::{Identified, proof};
use crate::policy::{Caller, Reservation};
use crate::tasks::{Attempt, Served};

/// The audit event of a request that was refused before its method was known.
pub(super) const UNREAD: &str = "request";

pub(super) async fn handle(State(app): State<Arc<App>>, target: Target, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut response = respond(&app, &target, &head, body).await;
    reply::mirror(&head.headers, &mut response, target.operation.is_some());
    response
}

async fn respond(app: &App, target: &Target, head: &Parts, body: Body) -> Response {
    let mut held = app.tasks.reserve();
    let caller = async {
        let count = |refusal: &Refusal| app.tasks.count_refusal(refusal);
        let policy = app.tasks.policy().await.inspect_err(count)?;
        let ethos_method = target.operation.is_none().then_some(ethos::SEND);
        app.caller(&policy, policy.reachable_agent(target.agent.as_deref()).inspect_err(count)?, head, ethos_method)
            .await
    };
    let identified = match caller.await {
        Ok(identified) => identified,
        Err(refusal) => {
            // Only a little is read of a request that is refused, and only to echo the request's id.
            let body = body::read(body, Size::kib(16), Span::seconds(1), &mut held).await;
            return reply::refusal(&decode(target, head, body).0, &refusal);
        }
    };

    let limits = app.tasks.limits();
    let body = body::read(body, limits.request_body, limits.body_timeout, &mut held).await;
    let caller = &identified.caller;
    let intact = body.iter().try_for_each(|body| identified.check_body(&head.headers, body));
    let (mut responder, call) = decode(target, head, body);
    if let Err(refusal) = app.audited(caller.agent(), head, intact).await {
        return reply::refusal(&responder, &refusal);
    }
    let reply =
        match serve(app, caller, call.and_then(|call| complete(call, target, head, &identified)), &mut held).await {
            Ok(Served::Stream(watch)) => return stream::respond(responder, watch),
            Ok(Served::Card(dialect)) => cards::extended(app, target, caller, dialect).await.map(Reply::Card),
            Ok(Served::Reply(reply)) => Ok(reply),
            Err(refusal) => Err(refusal),
        };
    match reply {
        Ok(reply) => reply::json(StatusCode::OK, reply::paid_for(responder.reply(&reply), held)),
        Err(refusal) => reply::refusal(&responder, &refusal),
    }
}

pub(super) async fn serve(
    app: &App,
    caller: &Caller,
    call: Result<Call, Refusal>,
    held: &mut Reservation,
) -> Result<Served, Refusal> {
    if let Err(refusal) = &call {
        app.tasks.note_refusal(&Attempt::by(caller, UNREAD), refusal).await;
    }
    let served = app.tasks.call(caller, call?, held).await?;
    // A peer that was shut out while its call ran does not get the answer.
    app.tasks.policy().await?.standing(caller)?;
    Ok(served)
}

fn decode(target: &Target, head: &Parts, body: Result<Vec<u8>, Refusal>) -> (Responder, Result<Call, Refusal>) {
    let version = version(head);
    // An Ethos proof covers so little that it is good for nothing but Ethos' one method.
    let responder =
        if head.headers.contains_key(proof::ETHOS_HEADER) { Responder::ethos() } else { Responder::default() };
    match (&target.operation, body) {
        (None, Err(refusal)) => (responder, Err(refusal)),
        (None, Ok(body)) => {
            let (responder, call) = rpc::decode(responder, &body, version.as_deref());
            (responder, body::check_is_json(&head.headers).and(call))
        }
        (Some(_), body) => {
            (Responder::rest(), body.and_then(|body| decode_rest(target, head, &body, version.as_deref())))
        }
    }
}

fn decode_rest(target: &Target, head: &Parts, body: &[u8], version: Option<&str>) -> Result<Call, Refusal> {
    if !body.is_empty() {
        body::check_is_json(&head.headers)?;
    }
    // Behind `/a2a/{agent}/rest` or `/a2a/{agent}/skills/{skill}/rest`.
    let segments = head.uri.path().split('/').skip(if target.skill.is_some() { 6 } else { 4 });
    let segments: Vec<Cow<str>> = segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    let path: Vec<&str> = segments.iter().map(Cow::as_ref).collect();
    let query = head.uri.query().unwrap_or_default();
    rest::decode(&rest::Request { method: head.method.as_str(), path: &path, query, body, version })
}

/// Adds to a send what travels outside its body.
pub(super) fn complete(
    mut call: Call,
    target: &Target,
    head: &Parts,
    identified: &Identified,
) -> Result<Call, Refusal> {
    if let Call::Send(request) = &mut call {
        request.skill = target.skill.clone().or(request.skill.take());
        let key = head.headers.get("idempotency-key").map(|key| key.to_str()).transpose();
        let key = key.map_err(|_| Reason::InvalidParams.because("an `Idempotency-Key` must be printable ASCII"))?;
        // The header's draft standard puts the key in quotes, and most clients do not.
        request.idempotency_key = key.map(|key| key.trim_matches('"').to_owned()).or(request.idempotency_key.take());
        request.trace = identified.trace(&head.headers)?;
        request.trace_parent = proof::trace_parent(&head.headers);
        request.is_relayed = proof::is_steered(&head.headers);
    }
    Ok(call)
}

/// The `A2A-Version` header, or the query parameter that may stand in for it.
pub(super) fn version(head: &Parts) -> Option<Cow<'_, str>> {
    let header = head.headers.get("a2a-version").map(|value| String::from_utf8_lossy(value.as_bytes()));
    header.or_else(|| {
        let mut query = url::form_urlencoded::parse(head.uri.query()?.as_bytes());
        query.find(|(key, _)| key.eq_ignore_ascii_case("a2a-version")).map(|(_, value)| value)
    })
}
