//! Every chain of caller, skill, tool and destination that reaches something. A chain counts only if the policy allows
//! an action along it.

use schemars::JsonSchema;
use serde::Serialize;

use super::versions::Version;
use super::{Standing, Subject};
use crate::artifact::Tool;
use crate::policy::capabilities::Sought;
use crate::policy::{Agent, Flow, OPERATOR, Peer};

/// A chain must meet all that is given.
#[derive(Default)]
pub struct Search {
    pub sought: Sought,
    pub secret: Option<String>,
    pub tool: Option<Tool>,
    /// At either end.
    pub peer: Option<String>,
    /// `SERVER`, or `SERVER/TOOL`.
    pub mcp: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Chain {
    pub agent: String,
    pub peer: String,
    pub skill: String,
    /// `None` for a skill that only answers.
    #[serde(flatten)]
    pub to: Option<Flow>,
    #[serde(flatten)]
    pub standing: Standing,
}

impl Subject {
    pub fn who_can(&self, only: Option<&Agent>, search: &Search) -> Vec<Chain> {
        let mut chains = Vec::new();
        for (agent, skill) in
            self.agents(only).flat_map(|agent| std::iter::repeat(agent).zip(self.policy.skills_of(agent.id)))
        {
            let versions = Vec::from_iter(
                self.versions(skill).into_iter().map(|version| (version.policy.flows(version.skill), version)),
            );
            for peer in self.policy.peers_of(agent.id).map(|peer| Some(&**peer)).chain([None]) {
                let first = chains.len();
                for (flows, version) in &versions {
                    for to in self.ends(version, flows, peer, search) {
                        // What the installed version reaches already is not listed again for another.
                        let is_listed = |chain: &Chain| {
                            chain.standing == Standing::default() && chain.to.as_ref().map(identity) == to.map(identity)
                        };
                        if !chains[first..].iter().any(is_listed) {
                            chains.push(Chain {
                                agent: agent.name.clone(),
                                peer: peer.map_or(OPERATOR, |peer| &peer.name).to_owned(),
                                skill: skill.name().to_owned(),
                                to: to.cloned(),
                                standing: version.standing,
                            });
                        }
                    }
                }
            }
        }
        chains
    }

    /// Nothing reaches a name that is misspelled, which must not pass for an all-clear.
    pub fn unknown_names(&self, Search { secret, peer, mcp, .. }: &Search) -> impl Iterator<Item = String> {
        let is_peer = |name: &str| {
            name == OPERATOR || self.policy.agents().any(|agent| self.policy.peer_named(agent.id, name).is_some())
        };
        let peer = peer.as_ref().filter(|name| !is_peer(name)).map(|name| format!("peer {name}"));
        let secret =
            secret.as_ref().filter(|name| self.policy.secret(name).is_none()).map(|name| format!("secret {name}"));
        let is_pinned = |name: &str| match name.split_once('/') {
            Some((server, tool)) => self.policy.mcp_tool(server, tool).is_some(),
            None => self.policy.mcp_server(name).is_some(),
        };
        let mcp = mcp.as_ref().filter(|name| !is_pinned(name)).map(|name| format!("MCP server or tool {name}"));
        peer.into_iter().chain(secret).chain(mcp)
    }

    /// The MCP servers that might reach a path or a URL with no rule of the policy's saying so.
    pub fn unsandboxed_servers(&self, search: &Search) -> impl Iterator<Item = &str> {
        let servers = self.policy.mcp_servers().filter(|server| server.transport.program().is_some());
        servers.filter(|_| !search.sought.is_anything()).map(|server| server.name.as_str())
    }

    /// Those of a version's `flows` by which this caller reaches what is searched for.
    fn ends<'a>(
        &self,
        version: &Version,
        flows: &'a [Flow],
        peer: Option<&Peer>,
        search: &Search,
    ) -> Vec<Option<&'a Flow>> {
        let Search { sought, secret, tool, peer: either_end, mcp } = search;
        let is_the_caller = either_end.iter().all(|name| name == peer.map_or(OPERATOR, |peer| &peer.name));
        let fits = |to: &&Flow| {
            let is_its_tool = |name: &String| {
                to.mcp_tool.as_ref().is_some_and(|(server, tool)| name == server || *name == format!("{server}/{tool}"))
            };
            secret.iter().all(|name| to.secrets().any(|carried| carried == name))
                && mcp.iter().all(is_its_tool)
                && tool.is_none_or(|tool| tool == to.tool)
                && (is_the_caller || *either_end == to.peer)
        };
        let wants_any = is_the_caller && sought.is_anything() && secret.is_none() && tool.is_none() && mcp.is_none();
        if !wants_any && !flows.iter().any(|to| fits(&to)) {
            return Vec::new();
        }
        let Ok(call) = version.call_by(peer) else { return Vec::new() };
        let is_allowed = |to: &&Flow| to.tool.capability().reaches(self.decider(version.policy), &call, to, sought);
        let mut ends = Vec::from_iter(flows.iter().filter(fits).filter(is_allowed).map(Some));
        ends.extend((ends.is_empty() && wants_any).then_some(None));
        ends
    }
}

fn identity(flow: &Flow) -> (Tool, &str, String) {
    (flow.tool, &flow.destination, flow.terms())
}
