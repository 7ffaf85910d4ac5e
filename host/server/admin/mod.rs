//! The admin listener's routes. None of them is reachable from the public listener.

mod api;
mod guard;
mod openapi;
mod sessions;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Router, middleware};
pub(super) use sessions::Sessions;

use super::App;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

macro_rules! console {
    ($($file:literal),*) => { [$((concat!("/", $file), include_str!(concat!("../console/", $file)))),*] };
}

pub(super) fn routes(app: Arc<App>) -> Router {
    let mut routes = api::routes().route("/session", post(sessions::open).delete(sessions::close));
    let files = console![
        "style.css",
        "icon.svg",
        "main.js",
        "api.js",
        "dom.js",
        "overview.js",
        "chart.js",
        "skills.js",
        "upload.js"
    ];
    let pages = console!["exposure.js", "peers.js", "tasks.js", "audit.js"];
    for (path, text) in files.into_iter().chain(pages).chain([("/", include_str!("../console/index.html"))]) {
        let media_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript",
            Some("css") => "text/css",
            Some("svg") => "image/svg+xml",
            _ => "text/html",
        };
        routes = routes.route(path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }));
    }
    routes
        .route(
            "/metrics",
            get(async |State(app): State<Arc<App>>| ([(CONTENT_TYPE, OPEN_METRICS)], app.tasks.metrics())),
        )
        .layer(middleware::from_fn_with_state(app.clone(), guard::check))
        // A prober may know this server by any name, and learns nothing.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(app)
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
