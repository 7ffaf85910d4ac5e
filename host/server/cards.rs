//! Serves agent cards. With a token, the card is that peer's view.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::{App, reply};
use crate::a2a::Refusal;
use crate::a2a::rpc::Responder;
use crate::identity;

pub(super) async fn handle(State(app): State<Arc<App>>, agent: Option<Path<String>>, headers: HeaderMap) -> Response {
    let served = serve(&app, agent.as_ref().map(|name| name.as_str()), &headers).await;
    served.unwrap_or_else(|refusal| reply::refusal(&Responder::default(), &refusal))
}

async fn serve(app: &App, agent: Option<&str>, headers: &HeaderMap) -> Result<Response, Refusal> {
    let policy = app.tasks.policy().await?;
    let agent = policy.reachable_agent(agent)?;
    let peer = match headers.contains_key(AUTHORIZATION) {
        true => policy.standing(&app.caller(&policy, agent, headers).await?)?.1,
        false => None,
    };
    let card = identity::card(&policy, agent, peer.map(Arc::as_ref), &app.url);
    let caching = if peer.is_some() { "private, no-cache" } else { "no-cache" };
    Ok(([(CACHE_CONTROL, caching), (VARY, "Authorization")], reply::json(StatusCode::OK, card.to_string().into()))
        .into_response())
}
