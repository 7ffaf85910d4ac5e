//! `llm`: asks the model that the operator chose, within the skill's token budgets.

use serde_json::{Map, Value, json};

use crate::a2a::text::escape_line;
use crate::a2a::{Json, Timestamp};
use crate::client::model::Completion;
use crate::client::{self, Cause};
use crate::policy::Denied;
use crate::policy::capabilities::llm::{Llm, ModelAccess};
use crate::sandbox::bindings::bind_tool;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::broker::{Answer, Reply, Stop, ToolCall, settings};
use crate::sandbox::call::Guest;
use crate::sandbox::prompt_escaping::{UntrustedTag, escape_markers};
use crate::store::{Draw, Meter};
use crate::trust::Scrubber;

/// The options that are passed on. Any other could change the model, or what a call costs.
const OPTIONS: [&str; 9] = [
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "response_format",
    "tool_choice",
];
const DEFAULT_OUTPUT_TOKENS: u64 = 4_096;
/// For estimates, which stand until the endpoint has said what it counted.
const BYTES_PER_TOKEN: usize = 3;

bind_tool!(llm, "import writ:skill/llm@1.0.0;");

impl wit::Host for Guest {
    async fn chat(
        &mut self,
        turns: Vec<wit::Turn>,
        functions: Vec<wit::FunctionSpec>,
        options: Option<String>,
    ) -> Answer<wit::Answer> {
        // One for all the calls of a turn, so that the endpoint can reuse what it has read.
        let request = request(self.tag.get_or_insert_with(UntrustedTag::new), turns, functions, options.as_deref());
        Ok(self.broker.call("chat", None, |call| chat(call, request)).await?.map(to_answer))
    }
}

impl Reply for Completion {
    fn scrub(&mut self, scrubber: impl FnOnce() -> Scrubber) {
        let scrubber = scrubber();
        let of_calls = self.calls.iter_mut().flat_map(|(id, name, arguments)| id.iter_mut().chain([name, arguments]));
        of_calls.chain([&mut self.text]).for_each(|text| *text = scrubber.text(text).into_owned());
    }
}

/// The completion's `tokens` are those that were charged.
async fn chat(call: ToolCall<'_, Llm>, request: Result<(Value, u64), Stop>) -> Result<Completion, Stop> {
    let (request, output) = request?;
    let bytes = request.to_string().len();
    call.check_size(bytes)?;
    let _held = call.reserve(2 * bytes)?;
    let input = bytes.div_ceil(BYTES_PER_TOKEN) as u64;
    let meter = Meter::tokens(call.broker.permit.skill.id);
    let drawn = draw(&call, &meter, input, output).await?;

    let client = call.broker.client.clone();
    let policy = call.policy.clone();
    let model = call.handle.model.clone();
    let trace = call.broker.trace.clone();
    let timeout = call.timeout(None);
    let asked = call.on_io_threads(async move {
        let late = |_| Err(Cause::TimedOut.because("no answer came in time"));
        tokio::time::timeout(timeout, client.chat(&policy, &model, request, drawn - input, &trace))
            .await
            .unwrap_or_else(late)
    });
    let asked = asked.await?;
    let tokens = match &asked {
        Ok(Completion { tokens: Some(tokens), .. }) => (*tokens).min(u32::MAX.into()),
        Ok(Completion { text, calls, .. }) => {
            input + (text.len() + calls.iter().map(|call| call.2.len()).sum::<usize>()).div_ceil(BYTES_PER_TOKEN) as u64
        }
        Err(error) if error.status.is_none() && error.leaves_doubt() => drawn,
        Err(_) => 0,
    };
    call.note(|entry| entry.tokens = tokens);
    call.note(|entry| entry.status = asked.as_ref().map_or_else(|error| error.status, |_| Some(200)));
    call.broker.client.store.correct_meter(meter, tokens as i64 - drawn as i64).await?;
    asked.map(|completion| Completion { tokens: Some(tokens), ..completion }).map_err(|error| explain(&call, &error))
}

/// Takes the tokens before they are spent, so that calls side by side cannot overdraw the day.
async fn draw(call: &ToolCall<'_, Llm>, meter: &Meter, input: u64, output: u64) -> Result<u64, Stop> {
    let spent = call.broker.ledger.entries().iter().map(|entry| entry.tokens).sum();
    let most = call.handle.tokens_left(spent, input)?.min(input + output);
    let draw = Draw { meter: meter.clone(), least: input + 1, most, limit: call.handle.day_tokens };
    let drawn = call.begin_effect(Some(draw)).await?.ok_or_else(ModelAccess::day_is_spent)?;
    call.note(|entry| entry.tokens = drawn);
    Ok(drawn)
}

/// The request, and how many tokens of output it asks for. Of the host, the model is told only the date.
fn request(
    tag: &UntrustedTag,
    turns: Vec<wit::Turn>,
    functions: Vec<wit::FunctionSpec>,
    options: Option<&str>,
) -> Result<(Value, u64), Stop> {
    let invalid = |what: &str| Stop::from(ToolError::Invalid(what.to_owned()));
    let mut request: Map<String, Value> = settings(options)?;
    let output = request.get("max_tokens").map_or(Some(DEFAULT_OUTPUT_TOKENS), Value::as_u64).filter(|most| *most > 0);
    let output = output.ok_or_else(|| invalid("`max_tokens` must be a whole number above 0"))?.min(u32::MAX.into());
    request.retain(|key, _| OPTIONS.contains(&key.as_str()));

    let mut system = vec![format!("Today's date is {} (UTC).", Timestamp::now().date())];
    let mut messages = Vec::new();
    for turn in turns {
        messages.push(match turn {
            // Many models take a system message only as the first.
            wit::Turn::Instructions(text) if messages.is_empty() => {
                system.push(text);
                continue;
            }
            wit::Turn::Instructions(text) => json!({ "role": "user", "content": text }),
            wit::Turn::Untrusted(text) => json!({ "role": "user", "content": tag.around("input", &text) }),
            wit::Turn::Returned(wit::FunctionResult { id, output }) => {
                json!({ "role": "tool", "tool_call_id": escape_markers(&id), "content": tag.around("function", &output) })
            }
            wit::Turn::Assistant(wit::Answer { text, calls, .. }) => {
                let mut message = json!({ "role": "assistant", "content": escape_markers(&text) });
                let call = |wit::FunctionCall { id, name, arguments }| {
                    json!({ "id": escape_markers(&id), "type": "function", "function": { "name": escape_markers(&name), "arguments": escape_markers(&arguments) } })
                };
                if !calls.is_empty() {
                    message["tool_calls"] = calls.into_iter().map(call).collect();
                }
                message
            }
        });
    }
    system.push(tag.notice());
    messages.insert(0, json!({ "role": "system", "content": system.join("\n\n") }));
    request.insert("messages".to_owned(), messages.into());

    let function = |wit::FunctionSpec { name, description, parameters }| {
        let parameters: Map<String, Value> = serde_json::from_str(&parameters)
            .map_err(|_| invalid("a function's `parameters` must be a JSON object"))?;
        Ok::<_, Stop>(
            json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } }),
        )
    };
    if !functions.is_empty() {
        request.insert("tools".to_owned(), functions.into_iter().map(function).collect::<Result<_, _>>()?);
    }
    Ok((request.into(), output))
}

fn to_answer(Completion { text, calls, is_truncated, tokens }: Completion) -> wit::Answer {
    let call = |(id, name, arguments): (Option<String>, String, String)| wit::FunctionCall {
        id: id.unwrap_or_else(|| format!("call_{:08x}", rand::random::<u32>())),
        name,
        // The contract promises JSON, so what a model got wrong comes as a string.
        arguments: match Json::parse(&arguments) {
            Ok(json) => json.as_str().to_owned(),
            Err(_) if arguments.trim().is_empty() => "{}".to_owned(),
            Err(_) => Value::from(arguments).to_string(),
        },
    };
    wit::Answer {
        text,
        calls: calls.into_iter().map(call).collect(),
        truncated: is_truncated,
        extras: Some(json!({ "tokens": tokens }).to_string()),
    }
}

/// What the endpoint said may name the operator's account, so only the operator is told it.
fn explain(call: &ToolCall<Llm>, error: &client::Error) -> Stop {
    let detail = format!("the model {} failed: {}", call.handle.model.name, error.for_operator());
    tracing::warn!("{}", escape_line(&detail));
    call.note(|entry| entry.detail = Some(detail));
    let said = format!(
        "the model failed: {}{}",
        error.cause.name(),
        error.status.map(|status| format!(", HTTP {status}")).unwrap_or_default()
    );
    match error.cause {
        Cause::NotAllowed => Denied::new("SECRET_MISSING", said).into(),
        Cause::UrlNotAllowed => Denied::new("ADDRESS_NOT_ALLOWED", said).into(),
        Cause::TooLarge => Denied::over_limit(said).into(),
        _ => ToolError::Unavailable(said).into(),
    }
}
