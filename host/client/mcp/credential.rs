//! What the host shows a server at a URL: nothing, a secret in a header, or an OAuth access token.

use reqwest::Request;

use crate::client::http::add_secret;
use crate::client::oauth::AccessTokens;
use crate::client::{Http, Result};
use crate::policy::mcp_server::Endpoint;

pub(super) enum Credential {
    None,
    Secret { header: Option<String>, value: String },
    OAuth(Box<AccessTokens>),
}

impl Credential {
    pub fn new(endpoint: &Endpoint, secret: Option<String>) -> Self {
        match (secret, &endpoint.oauth) {
            (None, _) => Self::None,
            (Some(value), None) => Self::Secret { header: endpoint.header.clone(), value },
            (Some(secret), Some(client)) => {
                Self::OAuth(Box::new(AccessTokens::new(client.clone(), secret, endpoint.url.clone())))
            }
        }
    }

    /// Returns the access token, if it added one. That is never the one which the server has `refused`.
    pub async fn add_to(&self, request: &mut Request, http: &Http, refused: Option<&str>) -> Result<Option<String>> {
        match self {
            Self::None => Ok(None),
            Self::Secret { header, value } => add_secret(request, header.as_deref(), value).map(|()| None),
            Self::OAuth(tokens) => {
                let token = tokens.current(http, refused).await?;
                add_secret(request, None, &token).map(|()| Some(token))
            }
        }
    }
}
