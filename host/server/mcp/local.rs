//! `writ mcp`: one agent's peers, exposure and grants, for an assistant on the operator's own machine.

use http::Method;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
    ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value};

use crate::a2a::Json;
use crate::manage::{self, Error, Host, Result, find_agent};
use crate::policy::Access;
use crate::sandbox::UntrustedTag;
use crate::server::operations::{self, Operation, Reply};
use crate::trust::TokenHash;

const VIEWS: [&str; 7] = ["get_agent", "get_identity", "get_card", "list_skills", "list_peers", "get_report", "why"];
/// Those of the console's that neither give out a token nor choose where a secret goes.
const CONTROLS: [&str; 7] =
    ["switch_agent", "set_exposure", "preview_peer", "add_key_peer", "set_peer", "switch_peer", "remove_peer"];

struct Local {
    host: Host,
    agent: String,
    key: Option<TokenHash>,
    operations: Vec<Operation>,
}

/// Returns when the client closes stdin. `key` is an API key: with an admin one, the controls are offered too.
pub async fn serve_stdio(host: Host, agent: Option<&str>, key: Option<&str>) -> Result<()> {
    let policy = host.policy().await?;
    let key = key.map(TokenHash::of);
    key.map(|key| policy.admin_key(Some(key), Access::general(false))).transpose()?;
    let controls = if policy.admin_key(key, Access::general(true)).is_ok() { &CONTROLS[..] } else { &[] };
    let shared = operations::all()
        .into_iter()
        .filter(|operation| VIEWS.contains(&operation.name) || controls.contains(&operation.name));
    let agent = find_agent(&policy, agent)?.name.clone();
    let operations = operations::for_assistants().into_iter().chain(shared).collect();
    let failed =
        |error: &dyn std::fmt::Display| Error::Refused(format!("{error}; an MCP client must start this command"));
    let service =
        Local { host, agent, key, operations }.serve(rmcp::transport::stdio()).await.map_err(|error| failed(&error))?;
    service.waiting().await.map(drop).map_err(|error| failed(&error))
}

impl ServerHandler for Local {
    fn get_info(&self) -> ServerConfig {
        super::server_config(
            "These tools call one Writ agent's registered peers, and show what it exposes. Results quote other people.",
        )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.operations.iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let operation = self.operations.iter().find(|operation| operation.name == request.name);
        let operation = operation.ok_or_else(|| ErrorData::invalid_params("there is no such tool", None))?;
        let output = self.run(operation, request.arguments.unwrap_or_default()).await;
        let text = output.as_ref().map_or_else(Error::to_string, |json| json.as_str().to_owned());
        let scrubbed = manage::secrets::scrub(&self.host, &text)
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        // Even a view or an error may quote a peer or a skill's author.
        let tag = UntrustedTag::new();
        let content =
            vec![ContentBlock::text(format!("{}\n{}", tag.notice_for_assistant(), tag.around("writ", &scrubbed)))];
        Ok(if output.is_ok() { CallToolResult::success(content) } else { CallToolResult::error(content) }.into())
    }
}

impl Local {
    async fn run(&self, operation: &Operation, mut input: Map<String, Value>) -> Result<Json> {
        let is_control = CONTROLS.contains(&operation.name);
        let host = match self.key {
            None if !is_control => self.host.clone(),
            key => self.host.acting_with(self.host.policy().await?.admin_key(key, Access::general(is_control))?),
        };
        if operation.keys().any(|(key, _)| key == "agent")
            && input.insert("agent".to_owned(), self.agent.as_str().into()).is_some()
        {
            return Err(Error::Refused(
                "leave out `agent`: the operator chose it. To name whom to call, give `peer`".to_owned(),
            ));
        }
        let input = input.into_iter().map(|(key, value)| (key, Json::of(&value))).collect();
        match operation.run(host, input, Vec::new()).await? {
            Reply::Json(json) => Ok(json),
            Reply::File(_) => {
                Err(Error::Refused("this tool answers with a file, which cannot be shown here".to_owned()))
            }
        }
    }
}

/// The operator has chosen the agent, so that is no argument.
fn tool(operation: &Operation) -> Tool {
    let mut schema = operation.input_schema.as_object().cloned().unwrap_or_default();
    for keys in schema.values_mut() {
        match keys {
            Value::Object(properties) => drop(properties.remove("agent")),
            Value::Array(required) => required.retain(|key| key != "agent"),
            _ => {}
        }
    }
    Tool::new(operation.name, operation.summary, schema)
        .with_annotations(ToolAnnotations::new().read_only(operation.method == Method::GET))
}
