//! An MCP server that skills may be granted: how it is reached, and the definitions of its tools as they were pinned.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::url_pattern::can_carry_a_secret;
use super::{Policy, check_secret_name, is_name, quoted};
use crate::a2a::Json;
use crate::a2a::text::excerpt;
use crate::trust::Digest;

const MAX_TOOLS: usize = 1_000;
const MAX_DEFINITION_BYTES: usize = 64 << 10;
const MAX_TOOL_NAME_BYTES: usize = 128;

/// By the tool's name.
pub type Definitions = BTreeMap<String, Definition>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    #[serde(flatten)]
    pub transport: Transport,
    /// All skills and callers use one session, and so see each other's state in it.
    pub shared_session: bool,
    pub tools: Definitions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "transport", rename_all = "lowercase")]
pub enum Transport {
    Http(Endpoint),
    Stdio(Program),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: Url,
    /// Its key or, with `oauth`, the client's secret.
    pub secret: Option<String>,
    /// The header that carries the key. With none, that is a bearer token.
    pub header: Option<String>,
    pub oauth: Option<OAuthClient>,
    pub allow_private: bool,
}

/// For the client credentials grant of RFC 6749, section 4.4.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthClient {
    pub client_id: String,
    pub token_url: Url,
    pub scope: Option<String>,
}

/// It runs outside the sandbox, as the user that Writ runs as.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// Where it starts.
    pub folder: PathBuf,
    /// With `secret_env`, all the variables that it gets.
    pub env: BTreeMap<String, String>,
    /// By variable, the name of the secret that is its value.
    pub secret_env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "McpTool")]
pub struct Definition {
    pub description: String,
    pub input_schema: Map<String, Value>,
    /// What the server claims of it, such as `readOnlyHint`. Nothing is decided by them.
    pub hints: BTreeMap<String, bool>,
}

impl McpServer {
    /// All that can be checked without the network.
    pub fn check(&self) -> Result<(), String> {
        if !is_name(&self.name) {
            return Err("its name may have up to 64 lower-case letters and digits, with - or _ between them".to_owned());
        }
        if self.tools.len() > MAX_TOOLS {
            return Err(format!("it has more than {MAX_TOOLS} tools; have it offer fewer"));
        }
        for (name, definition) in &self.tools {
            definition.check(name).map_err(|cause| format!("the tool `{}`: {cause}", excerpt(name, 64)))?;
        }
        self.transport.secrets().try_for_each(check_secret_name)?;
        match &self.transport {
            Transport::Http(endpoint) => endpoint.check(),
            Transport::Stdio(program) => program.check(),
        }
    }

    /// Whether a session with the one would do for the other.
    pub fn is_reached_as(&self, other: &Self) -> bool {
        (&self.name, &self.transport, self.shared_session) == (&other.name, &other.transport, other.shared_session)
    }

    /// What stands for it in approvals, findings and the graph.
    pub fn label(&self) -> String {
        format!("MCP server {}", self.name)
    }

    /// How it is reached, as `writ mcp-server add` takes that.
    pub fn flags(&self) -> String {
        format!("{}{}", if self.shared_session { "--shared-session " } else { "" }, self.transport)
    }
}

impl Transport {
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let names = match self {
            Self::Http(endpoint) => Vec::from_iter(&endpoint.secret),
            Self::Stdio(program) => program.secret_env.values().collect(),
        };
        names.into_iter().map(String::as_str)
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        if let Self::Http(endpoint) = self { Some(endpoint) } else { None }
    }

    pub fn program(&self) -> Option<&Program> {
        if let Self::Stdio(program) = self { Some(program) } else { None }
    }
}

impl Endpoint {
    /// The addresses that a call reaches.
    pub fn urls(&self) -> impl Iterator<Item = &Url> {
        [&self.url].into_iter().chain(self.oauth.iter().map(|client| &client.token_url))
    }

    fn check(&self) -> Result<(), String> {
        let Self { secret, header, oauth, .. } = self;
        if oauth.is_some() && (secret.is_none() || header.is_some()) {
            return Err("an OAuth client takes --secret NAME for its client secret, and no --header".to_owned());
        }
        let is_unfit = |name: &&String| {
            secret.is_none() || !can_carry_a_secret(name) || name.to_ascii_lowercase().starts_with("mcp-")
        };
        match header.as_ref().filter(is_unfit) {
            Some(name) => Err(format!(
                "`{}` cannot carry the server's key; give --secret NAME, and only the name of a header, such as X-Api-Key",
                excerpt(name.split([':', ' ']).next().unwrap_or_default(), 64)
            )),
            None => Ok(()),
        }
    }
}

impl Program {
    /// As a shell would take it.
    pub fn command_line(&self) -> String {
        Vec::from_iter(self.command.iter().map(|word| quoted(word))).join(" ")
    }

    fn check(&self) -> Result<(), String> {
        if self.command.first().is_none_or(String::is_empty) || !self.folder.is_absolute() {
            return Err("it needs a command, and the absolute path of the folder in which that starts".to_owned());
        }
        let is_variable = |name: &String| !name.is_empty() && !name.contains(['=', '\0']);
        if !self.env.keys().chain(self.secret_env.keys()).all(is_variable) {
            return Err("a variable's name cannot be empty or hold `=`".to_owned());
        }
        match self.env.keys().find(|name| self.secret_env.contains_key(*name)) {
            Some(name) => Err(format!("the variable {name} has both a value and a secret; give one of them")),
            None => Ok(()),
        }
    }
}

impl Definition {
    /// Whether it can be pinned under that name.
    pub fn check(&self, name: &str) -> Result<(), String> {
        if !is_tool_name(name) {
            return Err(format!("its name is not up to {MAX_TOOL_NAME_BYTES} letters, digits and `_-./:`"));
        }
        let stored = Json::of_foreign(self).map_err(|error| format!("its definition cannot be stored: {error}"))?;
        if stored.as_str().len() > MAX_DEFINITION_BYTES {
            return Err(format!("its definition is larger than {} KiB", MAX_DEFINITION_BYTES >> 10));
        }
        Ok(())
    }

    /// Whether a model would be told the same of both.
    pub fn reads_as(&self, other: &Self) -> bool {
        self.description == other.description && self.input_schema == other.input_schema
    }

    /// Of what a model is told. Approvals hold it, so how it is worked out never changes.
    pub(super) fn digest(&self) -> Digest {
        let canonical = serde_json_canonicalizer::to_vec(&(&self.description, &self.input_schema));
        Digest::of(&canonical.expect("parsed JSON can be written"))
    }

    /// The arguments that its schema names.
    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        self.input_schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys)
    }

    /// Whether its schema says nothing of which arguments it reads.
    pub(super) fn takes_any_argument(&self) -> bool {
        let more = self.input_schema.get("additionalProperties");
        self.arguments().next().is_none()
            && more.map_or(!self.input_schema.contains_key("properties"), |more| *more != false)
    }

    /// Whether its schema has that argument as a list or an object.
    pub(super) fn takes_no_scalar(&self, argument: &str) -> bool {
        self.input_schema
            .get("properties")
            .is_some_and(|all| all[argument]["type"] == "array" || all[argument]["type"] == "object")
    }

    /// Whether the server itself says that it changes something.
    pub fn is_hinted_to_change(&self) -> bool {
        self.hints
            .get("readOnlyHint")
            .map_or(self.hints.get("destructiveHint") == Some(&true), |is_read_only| !is_read_only)
    }
}

impl Policy {
    /// The server and the definition of a pinned tool.
    pub fn mcp_tool(&self, server: &str, tool: &str) -> Option<(&McpServer, &Definition)> {
        let server = self.mcp_server(server)?;
        Some((server, server.tools.get(tool)?))
    }

    /// Those of the servers of `new` that would run a program which this policy does not run in that way.
    pub fn programs_added_in<'a>(&self, new: &'a Self) -> impl Iterator<Item = (&'a McpServer, &'a Program)> {
        let programs = new.mcp_servers().filter_map(|server| Some((&**server, server.transport.program()?)));
        programs.filter(|(server, _)| self.mcp_server(&server.name).is_none_or(|old| old.transport != server.transport))
    }
}

pub(super) fn is_tool_name(name: &str) -> bool {
    (1..=MAX_TOOL_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-./:".contains(&c))
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flag = |name: &str, value: &str| format!("--{name} {}", quoted(value));
        let mut flags = Vec::new();
        match self {
            Self::Http(Endpoint { url, secret, header, oauth, allow_private }) => {
                flags.push(format!("--url {url}"));
                flags.extend(secret.iter().map(|name| flag("secret", name)));
                flags.extend(header.iter().map(|name| flag("header", name)));
                if let Some(OAuthClient { client_id, token_url, scope }) = oauth {
                    flags.extend([flag("client-id", client_id), format!("--token-url {token_url}")]);
                    flags.extend(scope.iter().map(|scope| flag("scope", scope)));
                }
                flags.extend(allow_private.then(|| "--allow-private".to_owned()));
            }
            Self::Stdio(program @ Program { folder, env, secret_env, .. }) => {
                flags.push(flag("folder", &folder.to_string_lossy()));
                for (name, variables) in [("env", env), ("secret-env", secret_env)] {
                    flags.extend(variables.iter().map(|(variable, value)| flag(name, &format!("{variable}={value}"))));
                }
                flags.push(format!("--command {}", program.command_line()));
            }
        }
        f.write_str(&flags.join(" "))
    }
}
