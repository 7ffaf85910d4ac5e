//! An MCP server in a policy file, with the pinned definitions of its tools.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::is_default;
use crate::a2a::text::{excerpt, inert_json};
use crate::policy::mcp_server::{Definition, Endpoint, McpServer, OAuthClient, Program, Transport};

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct McpServerEntry {
    url: Option<Url>,
    secret: Option<String>,
    header: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    allow_private: bool,
    command: Option<Vec<String>>,
    folder: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    shared_session: bool,
    oauth: Option<OAuthClient>,
    #[serde(skip_serializing_if = "is_default")]
    env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    secret_env: BTreeMap<String, String>,
    tools: Option<BTreeMap<String, ToolEntry>>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ToolEntry {
    #[serde(default)]
    description: String,
    /// As JSON text, since TOML has no `null`.
    input_schema: String,
    #[serde(default, skip_serializing_if = "is_default")]
    hints: BTreeMap<String, bool>,
}

impl McpServerEntry {
    pub fn of(McpServer { transport, shared_session, tools, .. }: &McpServer) -> Self {
        let tool = |(name, Definition { description, input_schema, hints }): (&String, &Definition)| {
            let input_schema = inert_json(input_schema);
            (name.clone(), ToolEntry { description: description.clone(), input_schema, hints: hints.clone() })
        };
        let common =
            Self { shared_session: *shared_session, tools: Some(tools.iter().map(tool).collect()), ..Self::default() };
        match transport.clone() {
            Transport::Http(Endpoint { url, secret, header, oauth, allow_private }) => {
                Self { url: Some(url), secret, header, oauth, allow_private, ..common }
            }
            Transport::Stdio(Program { command, folder, env, secret_env }) => {
                Self { command: Some(command), folder: Some(folder), env, secret_env, ..common }
            }
        }
    }

    pub fn resolve(&self, name: &str) -> Result<McpServer, String> {
        let Self { url, secret, header, allow_private, command, folder, oauth, env, secret_env, .. } = self;
        let is_only_a_url = folder.is_none() && env.is_empty() && secret_env.is_empty();
        let is_only_a_program = secret.is_none() && header.is_none() && oauth.is_none() && !allow_private;
        let transport = match (url.clone(), command.clone(), folder.clone()) {
            (Some(url), None, _) if is_only_a_url => Transport::Http(Endpoint {
                url,
                secret: secret.clone(),
                header: header.clone(),
                oauth: oauth.clone(),
                allow_private: *allow_private,
            }),
            (None, Some(command), Some(folder)) if is_only_a_program => {
                Transport::Stdio(Program { command, folder, env: env.clone(), secret_env: secret_env.clone() })
            }
            _ => {
                return Err("give either `url` (and perhaps `secret`, `header`, `oauth` and `allow_private`), or `command` and \
                            `folder` (and perhaps `env` and `secret_env`)"
                    .to_owned());
            }
        };
        let no_tools = "it has no `tools` table with their definitions; run `writ mcp-server add`, and copy that table from \
                        `writ policy export`";
        let tool = |(name, entry): (&String, &ToolEntry)| {
            let input_schema = serde_json::from_str(&entry.input_schema)
                .map_err(|error| format!("tools.{}: `input_schema` is no JSON object: {error}", excerpt(name, 64)))?;
            let definition =
                Definition { description: entry.description.clone(), input_schema, hints: entry.hints.clone() };
            Ok((name.clone(), definition))
        };
        let tools = self.tools.as_ref().ok_or(no_tools)?.iter().map(tool).collect::<Result<_, String>>()?;
        let server = McpServer { name: name.to_owned(), transport, shared_session: self.shared_session, tools };
        server.check().map(|()| server)
    }
}
