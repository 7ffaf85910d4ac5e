//! Signing in to the console, and out. A session is a bearer token that the page keeps, and no cookie: a browser would
//! send that to every port of this machine, and with other sites' requests.

use std::sync::Arc;

use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::api::{failure, respond};
use crate::a2a::Json;
use crate::identity::bearer;
use crate::manage::{Error, console};
use crate::policy::AgentId;
use crate::server::App;
use crate::server::operations::Reply;

/// The ticket of a sign-in link comes as the bearer token.
pub(super) async fn open(State(app): State<Arc<App>>, head: Parts) -> Response {
    let token = match console::sign_in(&app.host, bearer(&head.headers).unwrap_or_default()).await {
        Err(Error::Call(refusal)) => app.audited(AgentId::NONE, &head, Err(refusal.into())).await.map_err(Error::from),
        signed_in => signed_in,
    };
    respond(token.map(|token| Reply::Json(Json::of(&json!({ "token": token })))))
}

pub(super) async fn close(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    let closed = console::sign_out(&app.host, bearer(&headers).unwrap_or_default()).await;
    closed.map_or_else(|error| failure(&error), |()| StatusCode::NO_CONTENT.into_response())
}
