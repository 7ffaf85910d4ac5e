//! MCP: an agent's skills as tools over HTTP, and the operator's own tools on stdio.

mod cancellation;
mod local;
mod skills;

pub(super) use cancellation::OpenRequests;
pub use local::serve_stdio;
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
pub(super) use skills::handle;

fn server_config(instructions: &str) -> ServerConfig {
    let writ = Implementation::new("writ", env!("CARGO_PKG_VERSION"));
    ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(writ)
        .with_instructions(instructions)
}
