//! Serves agent cards. With a token, the card is that peer's view.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, ETAG, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::public::Target;
use super::{App, reply};
use crate::a2a::{Dialect, Json, Refusal, Responder};
use crate::identity::{self, Form, View};
use crate::policy::Caller;
use crate::trust::Digest;

pub(super) async fn handle(State(app): State<Arc<App>>, target: Target, headers: HeaderMap, form: Form) -> Response {
    let served = serve(&app, &target, &headers, form).await;
    served.unwrap_or_else(|refusal| reply::refusal(&Responder::default(), &refusal))
}

/// The caller's own view, in the dialect that it asked in.
pub(super) async fn extended(app: &App, target: &Target, caller: &Caller, dialect: Dialect) -> Result<Json, Refusal> {
    let policy = app.tasks.policy().await?;
    let (agent, peer) = policy.standing(caller)?;
    let form = if dialect == Dialect::V1 { Form::V1 } else { Form::V03 };
    let view = View { agent, skill: target.skill.as_deref(), peer: peer.map(Arc::as_ref), form };
    Ok(Json::of(&identity::card(&policy, &view, &app.url)?))
}

async fn serve(app: &App, target: &Target, headers: &HeaderMap, form: Form) -> Result<Response, Refusal> {
    let policy = app.tasks.policy().await?;
    let agent = policy.reachable_agent(target.agent.as_deref())?;
    let peer = match headers.contains_key(AUTHORIZATION) {
        true => policy.standing(&app.caller(&policy, agent, headers).await?)?.1,
        false => None,
    };
    let view = View { agent, skill: target.skill.as_deref(), peer: peer.map(Arc::as_ref), form };
    let card = identity::card(&policy, &view, &app.url)?.to_string();

    let tag = format!("\"{}\"", Digest::of(card.as_bytes()));
    let held =
        headers.get_all(IF_NONE_MATCH).iter().filter_map(|tags| tags.to_str().ok()).flat_map(|tags| tags.split(','));
    let response = match held.map(|held| held.trim().trim_start_matches("W/")).any(|held| held == tag || held == "*") {
        true => StatusCode::NOT_MODIFIED.into_response(),
        false => reply::json(StatusCode::OK, card.into()),
    };
    // A cache must ask each time, since a change is in force when the command that made it returns.
    let caching = format!("{}, max-age=0, must-revalidate", if peer.is_some() { "private" } else { "public" });
    let validators = [(CACHE_CONTROL, caching), (ETAG, tag), (LAST_MODIFIED, policy.loaded.http_date())];
    Ok((validators, [(VARY, "Authorization")], response).into_response())
}
