//! Keeps other sites' pages away from the admin listener, although the operator's browser can reach it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::{Host, Url};

use super::api::failure;
use crate::a2a::Reason;
use crate::config::PublicUrl;
use crate::server::App;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(super) async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    if !is_own(request.headers(), app.host.settings.admin_url.as_ref().map(PublicUrl::parsed)) {
        let refusal = Reason::ForbiddenScope
            .because("this request is for another host, or from another site; behind a proxy, set `admin_url`");
        return failure(&refusal.into());
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, next.run(request).await).into_response()
}

/// Anyone can point a name of theirs at this address, so only an address, `localhost` and the configured name count.
fn is_own(headers: &HeaderMap, configured: Option<Url>) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let Some(asked) = text(HOST).and_then(|host| Url::parse(&format!("http://{host}")).ok()) else { return false };
    let is_known = match asked.host() {
        Some(Host::Domain(name)) => {
            name == "localhost" || configured.as_ref().is_some_and(|url| url.domain() == Some(name))
        }
        address => address.is_some(),
    };
    let is_same = |origin: &str| {
        [Some(&asked), configured.as_ref()]
            .into_iter()
            .flatten()
            .any(|url| url.origin().ascii_serialization() == origin)
    };
    is_known && text(ORIGIN).is_none_or(is_same)
}
