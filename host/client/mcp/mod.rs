//! Calling the tools of MCP servers, at a URL or as a program on stdio. `rmcp` speaks the protocol. What is here decides
//! who shares a session, bounds what a server may send, and keeps the cause of each failure.

mod answer;
mod credential;
mod discovery;
mod incoming;
mod pool;
mod program;
mod session;
mod streamable_http;
pub mod watchdog;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

pub use answer::ToolAnswer;
pub use discovery::find_token_url;
pub(super) use pool::Pools;
pub use pool::Ready;
pub use session::{Listing, ToolRequest};

use self::credential::Credential;
use self::session::Session;
use self::streamable_http::Remote;
use super::{Cause, Client, Error, Http, Result};
use crate::policy::mcp_server::{Program, Transport};
use crate::policy::network::Reach;
use crate::policy::{KvSpace, McpServer, Policy};

/// All that it takes to start a session with one server, with its secrets unsealed.
enum Connector {
    Http(Arc<Remote>),
    Stdio { program: Program, secrets: BTreeMap<String, String>, writ: PathBuf, http: Http },
}

impl Client {
    /// A session for `caller` in which the tools were listed at `since` or later. Nothing of a skill's is sent for it.
    pub async fn mcp_session(
        &self,
        policy: &Policy,
        server: &Arc<McpServer>,
        caller: &KvSpace,
        since: Instant,
    ) -> Result<Ready> {
        let user = (!server.shared_session).then(|| caller.clone());
        self.mcp.of(self, policy, server)?.ready(user, since).await
    }

    /// What the server offers now, from a session that is closed again.
    pub async fn list_mcp_tools(&self, policy: &Policy, server: &McpServer) -> Result<Arc<Listing>> {
        let connector = self.connector(policy, server)?;
        let limit = self.limits.mcp_timeout;
        let session = Session::start(&connector).await?;
        let listing = tokio::time::timeout(limit.duration(), session.tools(&connector, Instant::now())).await;
        let listing = listing.unwrap_or_else(|_| {
            Err(session
                .explain(Cause::TimedOut.because(format!("no list came within {limit} (`mcp_timeout`)")), &connector))
        });
        session.close().await;
        listing
    }

    /// For a process that is about to end. Servers may otherwise keep its sessions for good.
    pub async fn close_mcp_sessions(&self) {
        self.mcp.close().await;
    }

    fn connector(&self, policy: &Policy, server: &McpServer) -> Result<Connector> {
        Ok(match &server.transport {
            Transport::Http(endpoint) => {
                let http = self.http(policy, Reach::of(endpoint.allow_private));
                let secret = endpoint.secret.as_ref().map(|name| self.secret(policy, name)).transpose()?;
                let credential = Credential::new(endpoint, secret);
                Connector::Http(Arc::new(Remote { url: endpoint.url.clone(), credential, http }))
            }
            Transport::Stdio(program) => {
                let unseal = |(variable, name): (&String, &String)| Ok((variable.clone(), self.secret(policy, name)?));
                Connector::Stdio {
                    program: program.clone(),
                    secrets: program.secret_env.iter().map(unseal).collect::<Result<_>>()?,
                    writ: self.program.clone(),
                    http: self.http(policy, Reach::Public),
                }
            }
        })
    }
}

impl Connector {
    /// With the limits, and a scrubber that also knows the access tokens which the server was sent.
    fn http(&self) -> Http {
        match self {
            Self::Http(remote) => remote.scrubbing_http(),
            Self::Stdio { http, .. } => http.clone(),
        }
    }
}

fn malformed(what: impl std::fmt::Display) -> Error {
    Cause::InvalidReply.because(format!("the answer is not valid MCP: {what}"))
}
