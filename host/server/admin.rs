//! The admin listener's routes. None of them is reachable from the public listener.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use super::App;

pub(super) fn routes(app: Arc<App>) -> Router {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready)).with_state(app)
}

async fn ready(State(app): State<Arc<App>>) -> (StatusCode, String) {
    if !app.has_started.load(Ordering::Relaxed) {
        return (StatusCode::SERVICE_UNAVAILABLE, "STARTING: the skills are being compiled\n".to_owned());
    }
    match app.tasks.policy().await.and_then(|_| app.tasks.check_ready()) {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(refusal) => (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n")),
    }
}
