//! The public listener's routes, and how each finds its agent and its caller.

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::routing::{get, post};

use super::{App, cards, reply, rpc};
use crate::a2a::Refusal;
use crate::a2a::rpc::Responder;
use crate::identity;
use crate::policy::{Agent, Caller, Policy};
use crate::tasks::Attempt;

pub(super) fn routes(app: Arc<App>) -> Router {
    // Clients post both with and without the trailing slash, and follow no redirect.
    let mut routes = Router::new().route("/a2a/{agent}", post(rpc::handle)).route("/a2a/{agent}/", post(rpc::handle));
    for base in ["", "/a2a/{agent}"] {
        for file in ["agent-card.json", "agent.json"] {
            routes = routes.route(&format!("{base}/.well-known/{file}"), get(cards::handle));
        }
    }
    routes.fallback(async || reply::refusal(&Responder::default(), &Refusal::no_such_agent())).with_state(app)
}

impl App {
    /// Authenticates a request and counts it against the caller's rate. A refusal is audited.
    pub(super) async fn caller(&self, policy: &Policy, agent: &Agent, headers: &HeaderMap) -> Result<Caller, Refusal> {
        let (attempt, refusal) =
            match identity::authenticate(policy, agent, headers.get(AUTHORIZATION).map(AsRef::as_ref)) {
                Ok(caller) => match self.tasks.check_rate(policy, &caller) {
                    Ok(()) => return Ok(caller),
                    Err(refusal) => (Attempt::by(&caller, rpc::UNREAD), refusal),
                },
                Err(refusal) => (Attempt::by_stranger(agent.id), refusal),
            };
        self.tasks.note_refusal(attempt, &refusal).await;
        Err(refusal)
    }
}
