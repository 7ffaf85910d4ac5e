//! The host's MCP servers, and the pinned definitions of their tools.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::change::{Change, put};
use super::lookup::find_mcp_server;
use super::{Error, Host, Removed, Result, check_name, refuse, secrets};
use crate::a2a::Json;
use crate::artifact::Tool;
use crate::client::mcp::find_token_url;
use crate::policy::capabilities::Name;
use crate::policy::mcp_server::{Definitions, Endpoint, OAuthClient, Program, Transport};
use crate::policy::network::Reach;
use crate::policy::{McpServer, Policy, Rule, Skill};
use crate::review::{ToolChange, compare_tools};
use crate::trust::Digest;

pub struct NewMcpServer {
    pub name: String,
    pub transport: NewTransport,
    pub shared_session: bool,
}

pub enum NewTransport {
    Http(NewEndpoint),
    Stdio(Program),
}

pub struct NewEndpoint {
    pub url: Url,
    pub secret: Option<String>,
    pub header: Option<String>,
    /// With it, `secret` is the secret of this OAuth client.
    pub client_id: Option<String>,
    pub token_url: Option<Url>,
    pub scope: Option<String>,
    pub allow_private: bool,
}

/// It has either a `url` or a `command`, each with the keys that follow it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "McpServer")]
pub struct McpServerView {
    #[serde(skip)]
    pub server: McpServer,
    name: String,
    url: Option<Url>,
    secret: Option<String>,
    header: Option<String>,
    oauth: Option<OAuthClient>,
    allow_private: bool,
    command: Option<Vec<String>>,
    folder: Option<PathBuf>,
    env: BTreeMap<String, String>,
    secret_env: BTreeMap<String, String>,
    shared_session: bool,
    tools: Definitions,
    pub granted: Vec<GrantedRule>,
}

#[derive(Serialize, JsonSchema)]
pub struct GrantedRule {
    pub agent: String,
    pub skill: String,
    pub rule: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Refresh {
    /// How the server's tools differ from the pinned ones.
    pub changes: Vec<ToolChange>,
    /// Whether they are pinned now.
    pub accepted: bool,
    /// Stands for exactly these definitions. Give it back to accept them.
    pub revision: String,
}

pub async fn list(host: &Host) -> Result<Vec<McpServerView>> {
    let policy = host.policy().await?;
    Ok(policy.mcp_servers().map(|server| McpServerView::of(&policy, server)).collect())
}

pub async fn show(host: &Host, name: &str) -> Result<McpServerView> {
    let policy = host.policy().await?;
    Ok(McpServerView::of(&policy, find_mcp_server(&policy, name)?))
}

/// Pins the tools that it offers. One that replaces a server of that name keeps the pins, which only `refresh` changes.
pub async fn add(host: &Host, NewMcpServer { name, transport, shared_session }: NewMcpServer) -> Result<McpServerView> {
    check_name("an MCP server", &name)?;
    let transport = match transport {
        NewTransport::Http(endpoint) => Transport::Http(resolve_endpoint(host, endpoint).await?),
        NewTransport::Stdio(program) => Transport::Stdio(program),
    };
    let mut server = McpServer { name, transport, shared_session, tools: Definitions::new() };
    let name = server.name.clone();
    let invalid = |cause| Error::Refused(format!("the MCP server {name} cannot be added: {cause}"));
    server.check().map_err(invalid)?;
    check_addresses(host, &server)?;
    check_holds_no_secret(host, Json::of(&server).as_str()).await?;
    // The program is about to run, before any change is checked.
    host.check_may_set_program(&server)?;
    server.tools = offered_tools(host, &server).await?;
    server.check().map_err(invalid)?;

    let plan = |policy: &Policy, change: &mut Change| {
        let old = policy.mcp_server(&name);
        let kept = McpServer { tools: old.map_or(&server.tools, |old| &old.tools).clone(), ..server.clone() };
        let secrets = old.into_iter().flat_map(|old| old.transport.secrets());
        let dropped = secrets.filter(|secret| server.transport.secrets().all(|new| new != *secret));
        change.losses.extend(dropped.map(|secret| format!("it drops the secret {secret} from the {}", server.label())));
        change.put_mcp_server("add", kept);
        Ok(old.is_some_and(|old| old.tools != server.tools))
    };
    if host.change(plan).await? {
        host.warn(format!("its tools differ from the pinned ones, which stay; run `writ mcp-server refresh {name}`"));
    }
    if server.transport.program().is_some() {
        host.warn(format!(
            "{name} runs outside the sandbox, with all the rights of Writ's user; `writ report` lists that"
        ));
    }
    show(host, &name).await
}

/// Compares the server's tools with the pinned ones. It pins them if their revision is the one to `accept`, or with a yes.
pub async fn refresh(host: &Host, name: &str, accept: Option<&str>) -> Result<Refresh> {
    let pinned = find_mcp_server(&host.policy().await?, name)?.clone();
    let offered = McpServer { tools: offered_tools(host, &pinned).await?, ..pinned.clone() };
    offered.check().map_err(|cause| Error::Refused(format!("the {}: {cause}", pinned.label())))?;
    let changes = compare_tools(&pinned.tools, &offered.tools);
    let revision = Digest::of(Json::of(&offered.tools).as_str().as_bytes()).to_string()[..32].to_owned();
    if accept.is_some_and(|seen| seen != revision) {
        return refuse(format!(
            "nothing was changed, because the server's tools are not those of that revision; look again with `writ mcp-server refresh {name}`"
        ));
    }
    let accepted = !changes.is_empty() && (accept.is_some() || host.yes);
    if accepted {
        host.change(|policy, change| {
            if *find_mcp_server(policy, name)? != pinned {
                return refuse("nothing was changed, because someone has changed the server meanwhile; refresh again");
            }
            change.put_mcp_server("refresh", offered.clone());
            change.record_lost_rules(policy, |tool| !offered.tools.contains_key(tool), name);
            Ok(())
        })
        .await?;
    }
    Ok(Refresh { changes, accepted, revision })
}

/// Its rules go with it, so that a later server of that name inherits none.
pub async fn remove(host: &Host, name: &str) -> Result<Removed> {
    host.change(|policy, change| {
        change.record_mcp_server("remove", find_mcp_server(policy, name)?);
        change.record_lost_rules(policy, |_| true, name);
        change.draft.mcp_servers.retain(|server| server.name != name);
        Ok(Removed::of(name))
    })
    .await
}

/// A hint is never a reason to allow more. It can be one to look again.
pub(super) fn contrary_hint(policy: &Policy, rule: &Rule) -> Option<String> {
    let Name::McpTool { server, tool } = Tool::Mcp.capability().names(std::slice::from_ref(rule)).pop()? else {
        return None;
    };
    (rule.terms.read_only && policy.mcp_tool(&server, &tool)?.1.is_hinted_to_change()).then(|| {
        format!(
            "{server}/{tool} is granted as --read-only, and its server says that it changes something; if so, revoke it"
        )
    })
}

pub(super) fn check_addresses(host: &Host, server: &McpServer) -> Result<()> {
    let Some(endpoint) = server.transport.endpoint() else { return Ok(()) };
    let egress = host.egress()?;
    let checked =
        endpoint.urls().try_for_each(|url| egress.check(url.as_str(), Reach::of(endpoint.allow_private)).map(drop));
    checked.map_err(|denial| Error::Refused(format!("the MCP server's URL is not allowed: {denial}")))
}

/// URLs, commands and variables are shown, exported and recorded.
pub(super) async fn check_holds_no_secret(host: &Host, text: &str) -> Result<()> {
    if secrets::scrub(host, text).await? != text {
        return refuse(
            "it holds a secret or a token, and would be shown and exported; store that with `writ secret set NAME`, and \
             give --secret NAME or --secret-env VARIABLE=NAME",
        );
    }
    Ok(())
}

async fn offered_tools(host: &Host, server: &McpServer) -> Result<Definitions> {
    let policy = host.policy().await?;
    if let Some(name) = server.transport.secrets().find(|name| policy.secret(name).is_none()) {
        return refuse(format!("there is no secret `{name}`; first run `writ secret set {name}`"));
    }
    let listing = host.client().await?.list_mcp_tools(&policy, server).await.map_err(|error| {
        let advice = match error.status {
            Some(401 | 403) => "; check --secret and --header, or for OAuth give --client-id",
            Some(300..=399 | 404 | 405) => {
                "; check the URL, which must be that of Streamable HTTP, and often ends in /mcp"
            }
            _ => "",
        };
        Error::Refused(format!("the {} did not list its tools: {}{advice}", server.label(), error.for_operator()))
    })?;
    listing.left_out.iter().for_each(|(name, cause)| host.warn(format!("the tool `{name}` is left out: {cause}")));
    Ok(listing.tools.clone())
}

/// A server may name its own token URL. The client's secret goes to another origin only on the operator's word.
async fn resolve_endpoint(host: &Host, new: NewEndpoint) -> Result<Endpoint> {
    let NewEndpoint { url, secret, header, client_id, token_url, scope, allow_private } = new;
    let oauth = match (client_id, token_url) {
        (None, None) if scope.is_none() => None,
        (None, _) => return refuse("a token URL and a scope go with a client id"),
        (Some(client_id), Some(token_url)) => Some(OAuthClient { client_id, token_url, scope }),
        (Some(client_id), None) => {
            let http = host.client().await?.http(&host.policy().await?, Reach::of(allow_private));
            match find_token_url(&http, &url).await? {
                Some(token_url) if token_url.origin() == url.origin() => {
                    Some(OAuthClient { client_id, token_url, scope })
                }
                Some(elsewhere) => {
                    return refuse(format!(
                        "the server takes its tokens from another origin; if the client's secret belongs there, add --token-url {}",
                        crate::policy::quoted(elsewhere.as_str())
                    ));
                }
                None => return refuse("the server does not say where its tokens come from; add --token-url URL"),
            }
        }
    };
    Ok(Endpoint { url, secret, header, oauth, allow_private })
}

impl Host {
    pub(super) fn check_may_set_program(&self, server: &McpServer) -> Result<()> {
        if server.transport.program().is_some() && !self.is_at_command_line {
            return refuse(format!(
                "the {} would run a program outside the sandbox, which only the command line on the host can set; \
                 run `writ mcp-server add` or `writ policy apply` there",
                server.label()
            ));
        }
        Ok(())
    }
}

impl Change<'_> {
    fn put_mcp_server(&mut self, event: &str, server: McpServer) {
        self.record_mcp_server(event, &server);
        let name = server.name.clone();
        put(&mut self.draft.mcp_servers, Arc::new(server), |known| known.name == name);
    }

    pub(super) fn record_mcp_server(&mut self, event: &str, server: &McpServer) {
        let place = match &server.transport {
            Transport::Http(Endpoint { url, allow_private, .. }) => {
                format!("origin={} allow_private={allow_private}", url.origin().ascii_serialization())
            }
            Transport::Stdio(program) => format!("command={}", program.command_line()),
        };
        let secrets = Vec::from_iter(server.transport.secrets()).join(",");
        let McpServer { name, shared_session, tools, .. } = server;
        let definitions = Digest::of(Json::of(tools).as_str().as_bytes());
        let detail =
            format!("name={name} secret={secrets} shared_session={shared_session} definitions={definitions} {place}");
        self.record_of_host(&format!("mcp-server.{event}"), detail);
    }

    /// Settling a change takes these rules away. Here the operator is asked, and the trail is told.
    fn record_lost_rules(&mut self, policy: &Policy, is_gone: impl Fn(&str) -> bool, server: &str) {
        for (agent, skill) in policy.skills_with_agents() {
            let lost = Vec::from_iter(rules_for(skill, server, &is_gone));
            if !lost.is_empty() {
                self.losses.push(format!(
                    "it takes from the skill {}/{} its rules {}",
                    agent.name,
                    skill.name(),
                    lost.join("; ")
                ));
                self.put_grant("revoke", agent, skill, Tool::Mcp, &lost);
            }
        }
    }
}

impl McpServerView {
    fn of(policy: &Policy, server: &McpServer) -> Self {
        let granted = policy.skills_with_agents().flat_map(|(agent, skill)| {
            let granted = |rule| GrantedRule { agent: agent.name.clone(), skill: skill.name().to_owned(), rule };
            rules_for(skill, &server.name, |_| true).map(granted)
        });
        let endpoint = server.transport.endpoint();
        let program = server.transport.program();
        Self {
            server: server.clone(),
            name: server.name.clone(),
            url: endpoint.map(|it| it.url.clone()),
            secret: endpoint.and_then(|it| it.secret.clone()),
            header: endpoint.and_then(|it| it.header.clone()),
            oauth: endpoint.and_then(|it| it.oauth.clone()),
            allow_private: endpoint.is_some_and(|it| it.allow_private),
            command: program.map(|it| it.command.clone()),
            folder: program.map(|it| it.folder.clone()),
            env: program.map(|it| it.env.clone()).unwrap_or_default(),
            secret_env: program.map(|it| it.secret_env.clone()).unwrap_or_default(),
            shared_session: server.shared_session,
            tools: server.tools.clone(),
            granted: granted.collect(),
        }
    }
}

fn rules_for(skill: &Skill, server: &str, is_meant: impl Fn(&str) -> bool) -> impl Iterator<Item = String> {
    let is_it =
        move |name: &Name| matches!(name, Name::McpTool { server: own, tool } if own == server && is_meant(tool));
    let rules = skill.grant.rules(Tool::Mcp).unwrap_or_default().iter();
    rules
        .filter(move |rule| Tool::Mcp.capability().names(std::slice::from_ref(rule)).iter().any(&is_it))
        .map(ToString::to_string)
}
