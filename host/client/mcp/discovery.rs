//! Finds where a server's access tokens come from: its own metadata names the issuer (RFC 9728), and the issuer's names
//! the token URL (RFC 8414, or OpenID Connect Discovery). No credential is sent.

use http::header::WWW_AUTHENTICATE;
use serde_json::{Value, json};
use url::Url;

use crate::a2a::Json;
use crate::client::{Http, Result};

/// `None` if the server does not say.
pub async fn find_token_url(http: &Http, server: &Url) -> Result<Option<Url>> {
    let ping = Json::of(&json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" }));
    let challenged = http.egress.send(http.step(server.clone(), Some(&ping)), http.reach).await?;
    let named = challenged.headers().get_all(WWW_AUTHENTICATE).iter().find_map(|challenge| {
        challenge.to_str().ok()?.split_once("resource_metadata=\"")?.1.split('"').next()?.parse().ok()
    });
    let root = server.join("/").unwrap_or_else(|_| server.clone());
    let guessed = [server, &root].map(|url| well_known(url, "oauth-protected-resource"));
    let issuer = first_url(http, named.into_iter().chain(guessed), "/authorization_servers/0").await.unwrap_or(root);

    let mut appended = issuer.clone();
    appended.set_path(&format!("{}/.well-known/openid-configuration", issuer.path().trim_end_matches('/')));
    let places =
        [well_known(&issuer, "oauth-authorization-server"), well_known(&issuer, "openid-configuration"), appended];
    Ok(first_url(http, places, "/token_endpoint").await)
}

/// The well-known part goes between the host and the path.
fn well_known(url: &Url, name: &str) -> Url {
    let mut found = url.clone();
    found.set_path(&format!("/.well-known/{name}{}", url.path().trim_end_matches('/')));
    found.set_query(None);
    found
}

/// From the first of these documents that has a URL at `pointer`.
async fn first_url(http: &Http, documents: impl IntoIterator<Item = Url>, pointer: &str) -> Option<Url> {
    for url in documents {
        let Ok(reply) = http.send(http.step(url, None), http.limits.outbound_card).await else { continue };
        let document: Value = serde_json::from_str(&reply.only().await.unwrap_or_default()).unwrap_or_default();
        if let Some(found) = document.pointer(pointer).and_then(|url| url.as_str()?.parse().ok()) {
            return Some(found);
        }
    }
    None
}
