//! Access tokens from the client credentials grant (RFC 6749, section 4.4), kept until shortly before they expire.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::http::add_secret;
use super::{Cause, Error, Http, Result};
use crate::artifact::Size;
use crate::policy::mcp_server::OAuthClient;
use crate::trust::Scrubber;

const REPLY_LIMIT: Size = Size::kib(64);
/// An earlier token may still be valid, and a server may still repeat it.
const TOKENS_SCRUBBED: usize = 8;
/// For a token that does not say. If it expires sooner, the server's 401 has it replaced.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct AccessTokens {
    client: OAuthClient,
    secret: String,
    /// What the tokens are for (RFC 8707).
    resource: Url,
    /// Latest last, each with when it is replaced. It is held while one is fetched, so calls side by side fetch one.
    issued: tokio::sync::Mutex<VecDeque<(String, Instant)>>,
    scrubber: ArcSwapOption<Scrubber>,
}

impl AccessTokens {
    pub fn new(client: OAuthClient, secret: String, resource: Url) -> Self {
        Self { client, secret, resource, issued: Default::default(), scrubber: Default::default() }
    }

    pub async fn current(&self, http: &Http, refused: Option<&str>) -> Result<String> {
        let mut issued = self.issued.lock().await;
        let is_good = |(token, until): &&(String, Instant)| Instant::now() < *until && refused != Some(token);
        if let Some((token, _)) = issued.back().filter(is_good) {
            return Ok(token.clone());
        }
        // The RFC has every issuer take the secret in a header. Some take it only in the form.
        let fetched = match self.fetch(http, true).await {
            Err(Error { status: Some(400 | 401), .. }) => self.fetch(http, false).await,
            fetched => fetched,
        };
        let no_token = |error: Error| {
            Cause::NoAccessToken.because(format!("the token URL gave no token: {}", error.for_operator()))
        };
        let (token, lifetime) = fetched.map_err(no_token)?;
        if issued.len() == TOKENS_SCRUBBED {
            issued.pop_front();
        }
        issued.push_back((token.clone(), Instant::now() + lifetime.mul_f64(0.9)));
        self.scrubber.store(Some(http.scrubber.with(issued.iter().map(|(token, _)| token.as_str())).into()));
        Ok(token)
    }

    /// One that also knows the latest tokens, once there are any.
    pub fn scrubber(&self) -> Option<Scrubber> {
        self.scrubber.load().as_deref().cloned()
    }

    async fn fetch(&self, http: &Http, in_header: bool) -> Result<(String, Duration)> {
        let OAuthClient { client_id, token_url, scope } = &self.client;
        let mut request = http.step(token_url.clone(), None);
        let mut fields = vec![("grant_type", "client_credentials"), ("resource", self.resource.as_str())];
        fields.extend(scope.iter().map(|scope| ("scope", scope.as_str())));
        if in_header {
            // Section 2.3.1 has both form-encoded first.
            let pair = [client_id, &self.secret]
                .map(|text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())));
            add_secret(
                &mut request,
                Some(AUTHORIZATION.as_str()),
                &format!("Basic {}", STANDARD.encode(pair.join(":"))),
            )?;
        } else {
            fields.extend([("client_id", client_id.as_str()), ("client_secret", self.secret.as_str())]);
        }
        *request.method_mut() = Method::POST;
        *request.body_mut() =
            Some(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into());
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));

        let reply: Value =
            serde_json::from_str(&http.send(request, REPLY_LIMIT).await?.only().await?).unwrap_or_default();
        let token = reply["access_token"]
            .as_str()
            .ok_or_else(|| Cause::InvalidReply.because("its answer has no `access_token`"))?;
        let lifetime =
            reply["expires_in"].as_u64().map_or(DEFAULT_LIFETIME, |seconds| Duration::from_secs(seconds.min(86_400)));
        Ok((token.to_owned(), lifetime))
    }
}
