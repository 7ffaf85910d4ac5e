//! The public listener's routes, and how each finds its agent and its caller.

use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{any, get, post};
use serde::Deserialize;

use super::{App, calls, cards, reply};
use crate::a2a::{Refusal, Responder};
use crate::identity::{self, Form};
use crate::policy::{Agent, Caller, Policy};
use crate::tasks::Attempt;

/// What a URL names. With no agent, it means the default one.
#[derive(Deserialize)]
pub(super) struct Target {
    pub agent: Option<String>,
    pub skill: Option<String>,
    /// The operation, on HTTP+JSON. It is decoded again segment by segment, so that an id may hold a slash.
    pub operation: Option<String>,
}

pub(super) fn routes(app: Arc<App>) -> Router {
    let mut routes = Router::new();
    for base in ["", "/a2a/{agent}", "/a2a/{agent}/skills/{skill}"] {
        for (folder, form) in [("", Form::Combined), ("/v1.0", Form::V1), ("/v0.3", Form::V03)] {
            for file in ["agent-card.json", "agent.json"] {
                let card = get(move |app, target, headers| cards::handle(app, target, headers, form));
                routes = routes.route(&format!("{base}{folder}/.well-known/{file}"), card);
            }
        }
        // EYAS adds this to whatever URL it is given.
        routes = routes.route(&format!("{base}/api/v1/a2a"), post(calls::handle));
        if !base.is_empty() {
            // Clients post both with and without the trailing slash, and follow no redirect.
            routes = routes.route(base, post(calls::handle)).route(&format!("{base}/"), post(calls::handle));
            routes = routes.route(&format!("{base}/rest/{{*operation}}"), any(calls::handle));
        }
    }
    routes.fallback(async || not_found()).with_state(app)
}

impl<S: Send + Sync> FromRequestParts<S> for Target {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        Path::from_request_parts(parts, state).await.map(|Path(target)| target).map_err(|_| not_found())
    }
}

impl App {
    /// Authenticates a request and counts it against the caller's rate. A refusal is audited.
    pub(super) async fn caller(&self, policy: &Policy, agent: &Agent, headers: &HeaderMap) -> Result<Caller, Refusal> {
        let (attempt, refusal) =
            match identity::authenticate(policy, agent, headers.get(AUTHORIZATION).map(AsRef::as_ref)) {
                Ok(caller) => match self.tasks.check_rate(policy, &caller) {
                    Ok(()) => return Ok(caller),
                    Err(refusal) => (Attempt::by(&caller, calls::UNREAD), refusal),
                },
                Err(refusal) => (Attempt::by_stranger(agent.id), refusal),
            };
        self.tasks.note_refusal(attempt, &refusal).await;
        Err(refusal)
    }
}

fn not_found() -> Response {
    reply::refusal(&Responder::default(), &Refusal::no_such_agent())
}
