//! `writ mcp-server …`

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use url::Url;

use super::Context;
use super::output::{block, fields, list, say, table_under, warn};
use crate::a2a::text::{escape_invisible, excerpt};
use crate::config;
use crate::manage::Result;
use crate::manage::mcp_servers::{self, GrantedRule, McpServerView, NewEndpoint, NewMcpServer, NewTransport, Refresh};
use crate::policy::McpServer;
use crate::policy::document::parse_variable;
use crate::policy::mcp_server::{Definition, Program, Transport};
use crate::review::definition_in_words;

#[derive(Subcommand)]
pub enum Command {
    /// Add a server and pin its tools, or change how the one of that name is reached
    Add(Box<Add>),
    /// List the servers
    List,
    /// Show a server, all that models are told of its tools, and who is granted them
    Show { name: String },
    /// Show how a server's tools differ from the pinned ones, and with --accept or --yes pin them
    Refresh {
        name: String,
        /// Pin them only if they are still those that an earlier refresh showed with this revision
        #[arg(long, value_name = "REVISION")]
        accept: Option<String>,
    },
    /// Remove a server, with every rule that names it
    Remove { name: String },
}

#[derive(Args)]
#[command(group = ArgGroup::new("transport").required(true))]
pub struct Add {
    name: String,
    /// Its Streamable HTTP endpoint, such as https://example.com/mcp
    #[arg(long, value_parser = super::parse_url, group = "transport")]
    url: Option<Url>,
    /// The secret that is its key or, with --client-id, the client's secret
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    secret: Option<String>,
    /// The header for that key, such as X-Api-Key [default: a bearer token]
    #[arg(long, value_name = "NAME", requires = "secret", conflicts_with = "command")]
    header: Option<String>,
    /// Get access tokens as this OAuth client
    #[arg(long, value_name = "ID", requires = "secret", conflicts_with_all = ["header", "command"])]
    client_id: Option<String>,
    /// Where to get them [default: as the server says, if that is on its own origin]
    #[arg(long, value_name = "URL", value_parser = super::parse_url, requires = "client_id", conflicts_with = "command")]
    token_url: Option<Url>,
    /// The scopes to ask for, with spaces between them
    #[arg(long, requires = "client_id", conflicts_with = "command")]
    scope: Option<String>,
    /// Let it be on loopback or a private network
    #[arg(long, conflicts_with = "command")]
    allow_private: bool,
    /// Let all skills and callers use one session, and see each other's state in it
    #[arg(long)]
    shared_session: bool,
    /// A variable for the program. It gets no other, but for today's PATH
    #[arg(long, value_name = "VARIABLE=VALUE", value_parser = parse_variable, conflicts_with = "url")]
    env: Vec<(String, String)>,
    /// A variable whose value is a secret
    #[arg(long, value_name = "VARIABLE=NAME", value_parser = parse_variable, conflicts_with = "url")]
    secret_env: Vec<(String, String)>,
    /// Where the program starts [default: here]
    #[arg(long, value_name = "DIR", conflicts_with = "url")]
    folder: Option<PathBuf>,
    /// Run this program, outside the sandbox, and speak to it on stdio. It takes all the words that follow
    #[arg(long, value_name = "PROGRAM", num_args = 1.., allow_hyphen_values = true, group = "transport")]
    command: Vec<String>,
}

/// `Ok(false)` if there are differences that were not accepted.
pub async fn run(command: Command, context: &Context) -> Result<bool> {
    context.refuse_agent_flag("mcp-server");
    let host = context.open()?.at_command_line();
    match command {
        Command::Add(args) => {
            let view = mcp_servers::add(&host, args.read()?).await?;
            let name = &view.server.name;
            let next = format!(
                "To read them in full: writ mcp-server show {name}\nTo grant one: writ grant SKILL mcp '{name}/TOOL ARG=GLOB'"
            );
            context.done(&view, &format!("{}\n\n{next}", tools(&view.server)));
        }
        Command::List => context.show_all(
            &mcp_servers::list(&host).await?,
            "No MCP servers. To add one: writ mcp-server add NAME --url URL",
            |all| table_under(["SERVER", "AT", "SECRET", "TOOLS", "GRANTED TO"], all.iter().map(row)),
        ),
        Command::Show { name } => context.show(&mcp_servers::show(&host, &name).await?, describe),
        Command::Refresh { name, accept } => {
            let refresh = mcp_servers::refresh(&host, &name, accept.as_deref()).await?;
            context.show(&refresh, differences);
            let is_open = !refresh.changes.is_empty() && !refresh.accepted;
            if is_open {
                let revision = &refresh.revision;
                say(&format!(
                    "\nA tool that changed or is gone stays blocked. To pin these: writ mcp-server refresh {name} --accept {revision}"
                ));
            } else if refresh.accepted {
                say("\nThese are pinned now. A new tool is granted to nobody yet.");
            }
            return Ok(!is_open);
        }
        Command::Remove { name } => {
            context.done(&mcp_servers::remove(&host, &name).await?, &format!("Removed {name}."))
        }
    }
    Ok(true)
}

impl Add {
    fn read(self) -> Result<NewMcpServer> {
        let Self { name, url, secret, header, client_id, token_url, scope, allow_private, shared_session, .. } = self;
        let transport = match url {
            Some(url) => {
                NewTransport::Http(NewEndpoint { url, secret, header, client_id, token_url, scope, allow_private })
            }
            None => NewTransport::Stdio(program(self.command, self.folder, self.env, self.secret_env)?),
        };
        Ok(NewMcpServer { name, transport, shared_session })
    }
}

/// Without a `PATH`, neither `npx` nor a script's `#!/usr/bin/env` would be found. It is stored like any other variable.
fn program(
    mut command: Vec<String>,
    folder: Option<PathBuf>,
    env: Vec<(String, String)>,
    secret_env: Vec<(String, String)>,
) -> Result<Program> {
    let folder = folder.unwrap_or_else(|| ".".into());
    let folder = folder.canonicalize().map_err(config::Error::io("find", &folder))?;
    let is_line = command[0].contains(' ') && !folder.join(&command[0]).is_file();
    for word in &command[1..] {
        let is_writs = ["--folder", "--home", "--json", "--secret-env", "--shared-session"].contains(&word.as_str());
        if is_writs || is_line {
            super::usage_error(&format!(
                "--command takes all the words that follow it; put {word} before it or, if it is the program's, quote the whole command"
            ));
        }
        // Many programs have these too.
        if ["--env", "--secret"].contains(&word.as_str()) {
            warn(&format!(
                "{word} follows --command, so the program gets it; if it is for writ, put it before --command"
            ));
        }
    }
    if is_line {
        command = shlex::split(&command[0]).unwrap_or(command);
    }
    let secret_env = BTreeMap::from_iter(secret_env);
    let path =
        std::env::var("PATH").ok().filter(|_| !secret_env.contains_key("PATH")).map(|path| ("PATH".to_owned(), path));
    Ok(Program { command, folder, env: path.into_iter().chain(env).collect(), secret_env })
}

fn row(McpServerView { server, granted, .. }: &McpServerView) -> [String; 5] {
    let place = match &server.transport {
        Transport::Http(endpoint) => endpoint.url.to_string(),
        Transport::Stdio(program) => program.command_line(),
    };
    let mut skills = Vec::from_iter(granted.iter().map(|GrantedRule { agent, skill, .. }| format!("{agent}/{skill}")));
    skills.dedup();
    [server.name.clone(), place, list(server.transport.secrets()), server.tools.len().to_string(), list(skills)]
}

fn tools(server: &McpServer) -> String {
    let row = |(name, tool): (&String, &Definition)| {
        let hints = tool.hints.iter().filter(|(_, is_on)| **is_on).map(|(hint, _)| hint.trim_end_matches("Hint"));
        let start = excerpt(tool.description.trim().lines().next().unwrap_or_default(), 60);
        [name.clone(), list(tool.arguments()), list(hints), start].map(|cell| escape_invisible(&cell))
    };
    table_under(["TOOL", "ARGUMENTS", "HINTS (NOT TRUSTED)", "DESCRIPTION"], server.tools.iter().map(row))
}

fn describe(McpServerView { server, granted, .. }: &McpServerView) -> String {
    let sessions = if server.shared_session { "one for all" } else { "one for each skill and caller" };
    let mut lines = vec![
        ("server", server.name.clone()),
        ("reached", server.transport.to_string()),
        ("sessions", sessions.to_owned()),
    ];
    lines.extend(
        granted.iter().map(|GrantedRule { agent, skill, rule }| ("granted", format!("{agent}/{skill}: {rule}"))),
    );
    let definitions = server.tools.iter().map(|(name, tool)| block(name, &definition_in_words(tool)));
    Vec::from_iter([fields(lines), tools(server)].into_iter().chain(definitions)).join("\n\n")
}

fn differences(Refresh { changes, .. }: &Refresh) -> String {
    let blocks =
        Vec::from_iter(changes.iter().map(|each| block(&format!("{} ({})", each.tool, each.change), &each.lines)));
    if blocks.is_empty() { "Its tools are as they were pinned.".to_owned() } else { blocks.join("\n\n") }
}
