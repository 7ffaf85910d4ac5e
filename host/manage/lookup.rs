//! Finds what the operator names, or says how to list what there is.

use std::sync::Arc;

use super::{Error, Result, refuse};
use crate::policy::{Agent, McpServer, Peer, Policy, Skill};

/// The agent of that name, or the default one.
pub fn find_agent<'a>(policy: &'a Policy, name: Option<&str>) -> Result<&'a Agent> {
    match (name.map_or_else(|| policy.default_agent(), |name| policy.agent_named(name)), name) {
        (Some(agent), _) => Ok(agent),
        (None, Some(name)) => Err(Error::Missing(format!("there is no agent `{name}`; see `writ agent list`"))),
        (None, None) => refuse("there is no default agent; pass --agent NAME, or run `writ agent default NAME`"),
    }
}

pub fn find_skill<'a>(policy: &'a Policy, agent: &Agent, name: &str) -> Result<&'a Skill> {
    let missing = || {
        Error::Missing(format!("the agent {0} has no skill `{name}`; see `writ skill list --agent {0}`", agent.name))
    };
    policy.skill_named(agent.id, name).map(Arc::as_ref).ok_or_else(missing)
}

/// By name, or by fingerprint.
pub(super) fn find_peer<'a>(policy: &'a Policy, agent: &Agent, name: &str) -> Result<&'a Peer> {
    let missing =
        || Error::Missing(format!("the agent {0} has no peer `{name}`; see `writ peer list --agent {0}`", agent.name));
    let by_key = || policy.peer_with_key(agent.id, name.parse().ok()?);
    policy.peer_named(agent.id, name).or_else(by_key).map(Arc::as_ref).ok_or_else(missing)
}

pub(super) fn find_mcp_server<'a>(policy: &'a Policy, name: &str) -> Result<&'a McpServer> {
    let missing = || Error::Missing(format!("there is no MCP server `{name}`; see `writ mcp-server list`"));
    policy.mcp_server(name).map(|server| &**server).ok_or_else(missing)
}
