//! The admin API: authenticate, gather an operation's input from the path, the query and the body, and run it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::{MethodFilter, get, on};
use serde_json::{Map, Value, json};

use super::openapi;
use crate::a2a::Reason;
use crate::identity::bearer;
use crate::manage::{Error, Host, Result, ask_for_yes};
use crate::policy::AgentId;
use crate::server::operations::{self, Operation};
use crate::server::{App, body, reply};
use crate::trust::TokenHash;

pub(super) const BASE: &str = "/api/v1";

pub(super) fn routes() -> Router<Arc<App>> {
    let all = operations::all();
    let description = openapi::describe(&all);
    let mut routes = Router::new()
        .route(&format!("{BASE}/openapi.json"), get(move || std::future::ready(respond(Ok(description.clone())))));
    for operation in all.into_iter().map(Arc::new) {
        let path = format!("{BASE}{}", operation.path);
        let method = MethodFilter::try_from(operation.method.clone());
        let handler = move |State(app): State<Arc<App>>,
                            Path(named): Path<HashMap<String, String>>,
                            request: Request| async move {
            respond(handle(&app, &operation, named, request).await)
        };
        routes = routes.route(&path, on(method.expect("an operation has a usual method"), handler));
    }
    routes.fallback(async || failure(&Error::Missing(format!("there is no such route; see {BASE}/openapi.json"))))
}

async fn handle(app: &App, operation: &Operation, named: HashMap<String, String>, request: Request) -> Result<Value> {
    let (head, body) = request.into_parts();
    let changes = operation.method != Method::GET;
    authenticate(app, &head, changes).await?;
    let limits = app.tasks.limits();
    let mut held = app.tasks.reserve();
    let most = if operation.takes_file() { limits.skill_file } else { limits.request_body };
    let mut body = body::read(body, most, limits.body_timeout, &mut held).await?;
    let mut input = Map::new();
    if !operation.takes_file() && !body.is_empty() {
        body::check_is_json(&head.headers)?;
        body::pay_for_values(&body, &mut held)?;
        // The cause would quote the body, which may be a secret.
        input = serde_json::from_slice(&std::mem::take(&mut body))
            .map_err(|_| Reason::ParseError.because("the body must be a JSON object"))?;
    }
    for (key, text) in url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()) {
        let types = &operation.input_schema["properties"][&*key]["type"];
        let is_text = !matches!(types.as_str().or(types[0].as_str()), Some("boolean" | "integer"));
        input.insert(key.to_string(), text.parse().ok().filter(|_| !is_text).unwrap_or_else(|| text.into()));
    }
    input.extend(named.into_iter().map(|(key, text)| (key, text.into())));
    // The key may have been removed while the body came.
    operation.run(authenticate(app, &head, changes).await?, input, body).await
}

/// The host, as whoever the audit trail names for the request. A refusal is audited.
async fn authenticate(app: &App, head: &Parts, changes: bool) -> Result<Host> {
    let token = bearer(&head.headers).map(TokenHash::of);
    if let Some(actor) = token.and_then(|token| app.sessions.actor(token)) {
        return Ok(app.host.acting(actor));
    }
    let host = app.tasks.policy().await?.admin_key(token, changes).map(|key| app.host.acting_with(key));
    Ok(app.audited(AgentId::NONE, head, host.map_err(Into::into)).await?)
}

pub(super) fn respond(output: Result<Value>) -> Response {
    output.map_or_else(|error| failure(&error), |value| reply::json(StatusCode::OK, value.to_string().into()))
}

pub(super) fn failure(error: &Error) -> Response {
    let status = match error {
        Error::Missing(_) => 404,
        Error::Refused(_) | Error::Inadmissible(_) => 400,
        Error::NeedsYes(_) => 409,
        Error::Call(refusal) => refusal.reason.http_status(),
        Error::Peer(_) => 502,
        Error::Store(_) => 503,
        Error::Config(_) | Error::Toolchain(..) => 500,
    };
    let problems = if let Error::Inadmissible(problems) = error { problems.as_slice() } else { &[] };
    let mut body = json!({ "error": error.to_string(), "problems": problems });
    if let Error::NeedsYes(consequences) = error {
        body["error"] = json!(ask_for_yes(consequences, "`yes=true`"));
        body["consequences"] = json!(consequences);
    }
    reply::json(StatusCode::from_u16(status).unwrap_or_default(), body.to_string().into())
}
