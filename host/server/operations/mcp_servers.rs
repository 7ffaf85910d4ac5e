//! Operations on MCP servers. None can set a program.

use super::input::parsed;
use super::operations;
use crate::manage::Removed;
use crate::manage::mcp_servers::{self, McpServerView, NewEndpoint, NewMcpServer, NewTransport, Refresh};

operations! { host, _file;
    /// Every MCP server, with the pinned definitions of its tools.
    GET "/mcp-servers"
    list_mcp_servers() -> Vec<McpServerView> {
        mcp_servers::list(&host).await?
    }

    /// One MCP server.
    GET "/mcp-servers/{name}"
    get_mcp_server(name: String) -> McpServerView {
        mcp_servers::show(&host, &name).await?
    }

    /// Adds an MCP server at a URL and pins its tools, or changes how one is reached.
    PUT "/mcp-servers/{name}"
    set_mcp_server(
        name: String,
        /// Its Streamable HTTP endpoint, such as https://example.com/mcp.
        url: String,
        /// The name of the secret that is its key, or the OAuth client's secret.
        secret: Option<String>,
        /// The header for that key, if it is no bearer token.
        header: Option<String>,
        /// Get access tokens as this OAuth client.
        client_id: Option<String>,
        /// Where to get them, if not on the server's own origin.
        token_url: Option<String>,
        /// The scopes to ask for, with spaces between them.
        scope: Option<String>,
        #[serde(default)] allow_private: bool,
        /// All skills and callers use one session, and see each other's state in it.
        #[serde(default)]
        shared_session: bool,
    ) -> McpServerView {
        let token_url = token_url.map(|text| parsed("token_url", &text)).transpose()?;
        let endpoint = NewEndpoint { url: parsed("url", &url)?, secret, header, client_id, token_url, scope, allow_private };
        mcp_servers::add(&host, NewMcpServer { name, transport: NewTransport::Http(endpoint), shared_session }).await?
    }

    /// Shows how a server's tools differ from the pinned ones, and with `accept` or `yes` pins them.
    POST "/mcp-servers/{name}/refresh"
    refresh_mcp_server(
        name: String,
        /// The revision that an earlier refresh showed.
        accept: Option<String>,
    ) -> Refresh {
        mcp_servers::refresh(&host, &name, accept.as_deref()).await?
    }

    /// Removes an MCP server, with every rule that names it.
    #[Asks]
    DELETE "/mcp-servers/{name}"
    remove_mcp_server(name: String) -> Removed {
        mcp_servers::remove(&host, &name).await?
    }
}
