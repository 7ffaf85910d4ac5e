//! Who is signed in to the console. A session is a bearer token that the page keeps, and no cookie: a browser would
//! send that to every port of this machine, and with other sites' requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde_json::json;

use super::api::respond;
use crate::a2a::Timestamp;
use crate::identity::bearer;
use crate::manage;
use crate::manage::Error;
use crate::policy::AgentId;
use crate::server::App;
use crate::trust::{Token, TokenHash};

const LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// Each one's actor, and when it ends.
#[derive(Default)]
pub(in crate::server) struct Sessions(Mutex<HashMap<TokenHash, (String, Timestamp)>>);

impl Sessions {
    pub(super) fn actor(&self, token: TokenHash) -> Option<String> {
        self.live().get(&token).map(|(actor, _)| actor.clone())
    }

    fn live(&self) -> MutexGuard<'_, HashMap<TokenHash, (String, Timestamp)>> {
        let mut sessions = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        sessions.retain(|_, (_, until)| Timestamp::now() < *until);
        sessions
    }
}

/// The ticket of a sign-in link comes as the bearer token.
pub(super) async fn open(State(app): State<Arc<App>>, head: Parts) -> Response {
    let actor = match manage::console::sign_in(&app.host, bearer(&head.headers).unwrap_or_default()).await {
        Err(Error::Call(refusal)) => app.audited(AgentId::NONE, &head, Err(refusal.into())).await.map_err(Error::from),
        signed_in => signed_in,
    };
    respond(actor.map(|actor| {
        let token = Token::generate();
        app.sessions.live().insert(token.hash(), (actor, Timestamp::now().plus(LIFETIME)));
        json!({ "token": token.expose() })
    }))
}

pub(super) async fn close(State(app): State<Arc<App>>, headers: HeaderMap) -> StatusCode {
    app.sessions.live().remove(&TokenHash::of(bearer(&headers).unwrap_or_default()));
    StatusCode::NO_CONTENT
}
