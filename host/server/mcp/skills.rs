//! `/mcp/{agent}`: a caller's skills as tools. It keeps no session, so every request is authenticated, and any server
//! can answer it.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::Response;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use crate::a2a::{Answer, Call, Reason, Refusal, Reply, Responder, Trace, TraceParent, mcp};
use crate::artifact::{Declaration, Function};
use crate::identity::proof;
use crate::policy::{Caller, Skill};
use crate::server::public::Target;
use crate::server::{App, body, calls, reply};
use crate::tasks::Served;

#[derive(Clone)]
struct Skills {
    app: Arc<App>,
    caller: Caller,
    trace: (Option<Trace>, Option<TraceParent>),
}

pub(in crate::server) async fn handle(State(app): State<Arc<App>>, target: Target, request: Request) -> Response {
    let (head, body) = request.into_parts();
    respond(app, &target, head, body).await.unwrap_or_else(|refusal| reply::refusal(&Responder::default(), &refusal))
}

async fn respond(app: Arc<App>, target: &Target, head: Parts, body: Body) -> Result<Response, Refusal> {
    let policy = app.tasks.policy().await?;
    let limits = app.tasks.limits();
    let mut held = app.tasks.reserve();
    let agent = policy.reachable_agent(target.agent.as_deref())?.id;
    let caller = app.token_callers(&policy, &head, Some(agent)).await?.pop().ok_or_else(Refusal::no_such_agent)?;
    let body = body::read(body, limits.request_body, limits.body_timeout, &mut held).await?;
    body::pay_for_values(&body, &mut held)?;
    // Any name may lead here, since a token is needed. No web page is a client.
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
    let config = config.disable_allowed_hosts().enforce_origin_validation().with_max_request_body_bytes(body.len());
    let skills = Skills {
        app: app.clone(),
        caller,
        trace: (proof::trace(&head.headers, None)?, proof::trace_parent(&head.headers)),
    };
    let service =
        StreamableHttpService::new(move || Ok(skills.clone()), Arc::new(NeverSessionManager::default()), config);
    Ok(service.handle(Request::from_parts(head, Body::from(body))).await.map(Body::new))
}

impl ServerHandler for Skills {
    fn get_info(&self) -> ServerConfig {
        super::server_config("Each tool is a skill of one agent, and runs in a sandbox of its own.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let skills = self.callable().await.map_err(|refusal| ErrorData::internal_error(refusal.to_string(), None))?;
        let tool = |offer: Offer| Tool::new(offer.name, offer.description, mcp::input_schema(&offer.schema));
        Ok(ListToolsResult::with_all_items(skills.iter().flat_map(|skill| offers(skill)).map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = match self.send(request).await {
            Ok(answer) => {
                let mut result = CallToolResult::success(vec![ContentBlock::text(answer.text())]);
                result.is_error = Some(answer.state().is_failure());
                result.structured_content = Some(mcp::summary(&answer));
                result
            }
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.to_string())]),
        };
        Ok(result.into())
    }
}

impl Skills {
    async fn callable(&self) -> Result<Vec<Arc<Skill>>, Refusal> {
        let policy = self.app.tasks.policy().await?;
        let (agent, peer) = policy.standing(&self.caller)?;
        Ok(policy.callable_skills(agent.id, peer.map(Arc::as_ref)).cloned().collect())
    }

    async fn send(
        &self,
        CallToolRequestParams { name, arguments, .. }: CallToolRequestParams,
    ) -> Result<Answer, Refusal> {
        let offer = self.callable().await?.iter().flat_map(|skill| offers(skill)).find(|offer| offer.name == name);
        let Offer { skill, schema, choice, .. } =
            offer.unwrap_or_else(|| Offer { skill: name.into(), ..Offer::default() });
        let mut arguments = arguments.unwrap_or_default();
        arguments.extend(choice);
        let call = mcp::decode(&skill, &schema, arguments).map(|mut request| {
            (request.trace, request.trace_parent) = self.trace.clone();
            Call::Send(Box::new(request))
        });
        match calls::serve(&self.app, &self.caller, call, &mut self.app.tasks.reserve()).await? {
            Served::Reply(Reply::Sent(answer)) => Ok(answer),
            _ => Err(Reason::Internal.because("the call had another kind of answer than it should")),
        }
    }
}

/// One MCP tool.
#[derive(Default)]
struct Offer {
    name: String,
    description: String,
    schema: Value,
    skill: String,
    /// The argument that picks a function of the skill's.
    choice: Option<(String, Value)>,
}

/// A skill is one tool. One with several functions is a tool for each, since models' providers refuse a schema that has
/// branches at its top. No skill has an underscore in its name.
fn offers(skill: &Skill) -> Vec<Offer> {
    let Declaration { name, description, input_schema, functions, .. } = &skill.declaration;
    if functions.is_empty() {
        let schema = json!(input_schema);
        return vec![Offer {
            name: name.clone(),
            description: description.clone(),
            schema,
            skill: name.clone(),
            choice: None,
        }];
    }
    let offer = |function: &Function| Offer {
        name: if functions.len() == 1 { name.clone() } else { format!("{name}_{}", function.name) },
        description: function.description.clone().unwrap_or_else(|| description.clone()),
        schema: function.parameters.clone(),
        skill: name.clone(),
        choice: Some((Function::selector(functions).to_owned(), json!(function.name))),
    };
    functions.iter().map(offer).collect()
}
