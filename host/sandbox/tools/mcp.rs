//! `mcp`: calls to the tools of MCP servers that the operator granted, each checked against its pinned definition.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout_at};

use crate::a2a::{Json, Trace};
use crate::client::mcp::{Ready, ToolAnswer, ToolRequest};
use crate::client::{self, Cause, ReplyLimit};
use crate::policy::capabilities::mcp::{GrantedTool, Mcp, McpCall, granted_tools};
use crate::policy::{Denied, Policy};
use crate::sandbox::bindings::bind_tool;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::broker::{Answer, Repeat, Reply, Stop, ToolCall, settings};
use crate::sandbox::call::Guest;
use crate::sandbox::input;
use crate::sandbox::prompt_escaping::escape_markers;
use crate::trust::{Digest, Scrubber};

/// The least that any provider allows.
const MAX_FUNCTION_NAME_BYTES: usize = 63;
/// What one parsed JSON value takes at most, beside its text, in the copies that are on their way to the server.
const BYTES_PER_VALUE: usize = 256;
const INVALID_PARAMS: i64 = -32_602;

bind_tool!(mcp, "import writ:skill/mcp@1.0.0;");

#[derive(Default, Deserialize)]
struct Extras {
    timeout_ms: Option<u64>,
}

impl wit::Host for Guest {
    async fn tools(&mut self) -> wasmtime::Result<Vec<wit::Tool>> {
        let list = |policy: &Policy, rules: Vec<String>| describe(granted_tools(policy, &rules));
        Ok(self.broker.list::<Mcp, _>("tools", list).await?.unwrap_or_default())
    }

    async fn call(
        &mut self,
        server: String,
        tool: String,
        arguments: String,
        extras: Option<String>,
    ) -> Answer<wit::Answer> {
        let limit = self.broker.client.limits.tool_reply;
        let mut held = self.broker.sandbox.budget.reserve();
        let values = arguments.bytes().filter(|c| b",[{".contains(c)).count();
        if server.len() + tool.len() + arguments.len() > limit.bytes()
            || !held.grow(4 * arguments.len() + BYTES_PER_VALUE * values)
        {
            return Ok(Err(ToolError::OverLimit(format!(
                "the arguments are larger than {limit}, or than the host has room for"
            ))));
        }
        let arguments = match read_arguments(&arguments) {
            Ok(arguments) => Arc::new(arguments),
            Err(cause) => return Ok(Err(ToolError::Invalid(cause.to_owned()))),
        };
        let ticket = self.broker.ticket("call", |shown| {
            // As they are sent, which is without a key that was given twice.
            let arguments = serde_json::to_string_pretty(&arguments).unwrap_or_default();
            shown.add("tool", format!("{server}/{tool}")).add("arguments", arguments).add_each("extras", &extras);
        });
        self.broker.call(ticket, McpCall { server, tool, arguments }, |call| send(call, extras)).await
    }
}

impl Reply for ToolAnswer {
    type Given = wit::Answer;

    fn given(mut self, scrubber: impl FnOnce() -> Scrubber) -> wit::Answer {
        self.scrub(&scrubber());
        let Self { parts, structured, is_error } = self;
        wit::Answer {
            parts: parts.iter().map(input::part).collect(),
            structured: structured.map(|json| json.as_str().to_owned()),
            is_error,
            extras: None,
        }
    }
}

fn read_arguments(text: &str) -> Result<Map<String, Value>, &'static str> {
    fn has_rounded_number(value: &Value) -> bool {
        let mut inner =
            value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
        value.is_f64() && value.as_f64().is_some_and(|number| number.abs() >= i64::MAX as f64)
            || inner.any(has_rounded_number)
    }
    let arguments: Map<String, Value> =
        serde_json::from_str(text).map_err(|_| "the arguments must be a JSON object")?;
    Json::of_foreign(&arguments).map_err(|_| "the arguments are nested too deep, or have a key that is reserved")?;
    let has_long_digits = || text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 18);
    if arguments.values().any(has_rounded_number) && has_long_digits() {
        return Err("a whole number beyond 64 bits would be rounded; give it as a string");
    }
    Ok(arguments)
}

pub(in crate::sandbox) async fn send(call: ToolCall<'_, Mcp>, extras: Option<String>) -> Result<ToolAnswer, Stop> {
    let timeout =
        call.timeout(settings::<Extras>(extras.as_deref())?.timeout_ms).min(call.limits.mcp_timeout.duration());
    let deadline = Instant::now() + timeout;
    call.note(|entry| entry.target = Some(call.handle.target()));
    let (ready, recorded) = tokio::join!(prepare(&call, deadline, timeout), call.expect_effect());
    let ready = ready?;
    recorded?;
    call.begin_effect(if call.handle.is_read_only() { Repeat::IsSafe } else { Repeat::Never }, None).await?;
    let answer = match exchange(&call, ready, deadline, timeout).await? {
        // The server has said that it did not take the call.
        Err(error) if error.cause == Cause::SessionExpired => {
            exchange(&call, prepare(&call, deadline, timeout).await?, deadline, timeout).await?
        }
        answer => answer,
    };
    let answer = answer.map_err(|error| failed(&call, error))?;
    call.check_size(answer.size())?;
    call.note_answer(answer.texts().filter(|_| !answer.is_error));
    Ok(answer)
}

/// A session in which the tool is as it was pinned. The server is asked for that once in each turn.
async fn prepare(call: &ToolCall<'_, Mcp>, deadline: Instant, timeout: Duration) -> Result<Ready, Stop> {
    let client = call.broker.client.clone();
    let policy = call.policy.clone();
    let server = call.handle.server.clone();
    let caller = call.broker.running.own.clone();
    let since = call.broker.ledger.first_call();
    let session = async move { timeout_at(deadline, client.mcp_session(&policy, &server, &caller, since)).await };
    let too_slow = || Cause::TimedOut.because(format!("no session was ready within {timeout:.1?}"));
    let ready = call
        .on_io_threads_if_it_waits(session)
        .await?
        .unwrap_or_else(|_| Err(too_slow()))
        .map_err(|error| failed(call, error))?;
    call.handle.check_is_as_pinned(ready.listing.tools.get(&call.handle.tool))?;
    Ok(ready)
}

async fn exchange(
    call: &ToolCall<'_, Mcp>,
    ready: Ready,
    deadline: Instant,
    timeout: Duration,
) -> Result<client::Result<ToolAnswer>, Stop> {
    let trace = call.trace();
    let request = ToolRequest {
        tool: call.handle.tool.clone(),
        arguments: call.handle.arguments.clone(),
        // The server may be a Writ host, whose skill may call this one.
        trace: Trace { depth: trace.depth.saturating_add(1), ..trace },
        limit: ReplyLimit { size: call.limits.tool_reply, budget: Some(call.budget()) },
    };
    call.on_io_threads(async move {
        timeout_at(deadline, ready.call(&request)).await.unwrap_or_else(|_| {
            let error = ready.explain(Cause::TimedOut.because(format!("no answer came within {timeout:.1?}")));
            Err(client::Error { may_have_been_delivered: true, ..error })
        })
    })
    .await
}

/// Addresses, paths and what a program wrote to stderr are for the operator alone.
fn failed(call: &ToolCall<Mcp>, error: client::Error) -> Stop {
    // The session may be older than some of the secrets.
    let scrubber = call.broker.client.scrubber(&call.policy);
    let body = error.body.as_ref().map(|body| scrubber.text(body).into());
    let error = client::Error { message: scrubber.text(&error.message).into_owned(), body, ..error };
    call.note(|entry| entry.detail = Some(error.for_operator()));
    let words = match error.cause {
        Cause::McpRefused | Cause::InvalidReply | Cause::TooLarge | Cause::Unsupported | Cause::SessionExpired => {
            &error.message
        }
        Cause::UrlNotAllowed => {
            return Denied::new("ADDRESS_NOT_ALLOWED", error.message).at(&call.handle.target()).into();
        }
        Cause::Unreachable => "the MCP server cannot be reached",
        Cause::TimedOut => "the MCP server did not answer in time",
        Cause::Broken => "the MCP server ended, or broke off, before it answered",
        _ => "the host could not authenticate to the MCP server",
    };
    let doubt = if error.may_have_been_delivered { "; the call may have had its effect" } else { "" };
    let text = format!("{}: {words}{doubt}", error.cause.name());
    match error.cause {
        Cause::TooLarge => ToolError::OverLimit(text),
        Cause::McpRefused if error.code == Some(INVALID_PARAMS) => ToolError::Invalid(text),
        _ => ToolError::Unavailable(text),
    }
    .into()
}

fn describe(tools: Vec<GrantedTool>) -> Vec<wit::Tool> {
    let plain = |tool: &GrantedTool| {
        format!("mcp__{}__{}", tool.server, tool.name).replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    };
    let mut uses = HashMap::<String, usize>::new();
    tools.iter().for_each(|tool| *uses.entry(plain(tool)).or_default() += 1);
    Vec::from_iter(tools.into_iter().map(|tool| {
        let mut function_name = plain(&tool);
        if function_name.len() >= MAX_FUNCTION_NAME_BYTES || uses[&function_name] > 1 {
            // Filled to the full length, it cannot be another tool's plain name.
            let digest = Digest::of(format!("{}/{}", tool.server, tool.name).as_bytes());
            function_name = format!("{function_name:.50}_{digest}")[..MAX_FUNCTION_NAME_BYTES].to_owned();
        }
        wit::Tool {
            function_name,
            description: escape_markers(&tool.definition.description),
            input_schema: Json::of(&tool.definition.input_schema).as_str().to_owned(),
            server: tool.server,
            name: tool.name,
            conditions: tool.conditions,
            extras: None,
        }
    }))
}
