//! `llm`: asks the model that the operator chose, within the skill's token budgets.

use serde_json::{Map, Value, json};

use super::prompt_escaping::{UntrustedTag, escape_markers};
use super::using::{over_limit, settings};
use super::{Answer, Stop, Toolbox, Use, answer};
use crate::a2a::text::escape_line;
use crate::a2a::{Json, Timestamp};
use crate::artifact::Tool;
use crate::client::model::Completion;
use crate::client::{self, Cause};
use crate::policy::rules::Denied;
use crate::sandbox::bindings::llm as wit;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::call::Guest;
use crate::store::{Draw, Meter};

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

impl wit::Host for Guest {
    async fn chat(
        &mut self,
        turns: Vec<wit::Turn>,
        functions: Vec<wit::FunctionSpec>,
        options: Option<String>,
    ) -> Answer<wit::Answer> {
        // One for all the calls of a turn, so that the endpoint can reuse what it has read.
        let request = request(self.tag.get_or_insert_with(UntrustedTag::new), turns, functions, options.as_deref());
        answer(chat(&self.tools, request).await)
    }
}

async fn chat(tools: &Toolbox, request: Result<(Value, u64), Stop>) -> Result<wit::Answer, Stop> {
    let used = tools.open(Tool::Llm, "chat").await?;
    let work = async {
        let ((request, output), missing) =
            (request?, Denied::new("MODEL_MISSING", "the operator has removed the skill's model"));
        let model = used.policy.granted_model(&used.rules).ok_or(missing)?.clone();
        used.matched(&model.name);
        let bytes = request.to_string().len();
        used.check_size(bytes)?;
        let _held = used.reserve(2 * bytes)?;
        let (input, meter) = (bytes.div_ceil(BYTES_PER_TOKEN) as u64, Meter::tokens(tools.permit.skill.id));
        let drawn = draw(&used, &meter, input, output).await?;

        let (client, policy, name, timeout) =
            (tools.client.clone(), used.policy.clone(), model.name.clone(), used.timeout(None));
        let trace = tools.trace.clone();
        let asked = used.while_granted(used.rules.first(), async move {
            let late = |_| Err(Cause::TimedOut.because("no answer came in time"));
            tokio::time::timeout(timeout, client.chat(&policy, &model, request, drawn - input, &trace))
                .await
                .unwrap_or_else(late)
        });
        let asked = asked.await?;
        let tokens = match &asked {
            Ok(Completion { tokens: Some(tokens), .. }) => (*tokens).min(u32::MAX.into()),
            Ok(Completion { text, calls, .. }) => {
                input
                    + (text.len() + calls.iter().map(|call| call.2.len()).sum::<usize>()).div_ceil(BYTES_PER_TOKEN)
                        as u64
            }
            Err(error) if error.status.is_none() && error.leaves_doubt() => drawn,
            Err(_) => 0,
        };
        used.note(|entry| entry.tokens = tokens);
        tools.client.store.correct_meter(meter, tokens as i64 - drawn as i64).await?;
        asked.map(|completion| to_answer(completion, tokens)).map_err(|error| explain(&name, &error))
    };
    used.close(work.await)
}

/// Takes the tokens before they are spent, so that calls side by side cannot overdraw the day.
async fn draw(used: &Use<'_>, meter: &Meter, input: u64, output: u64) -> Result<u64, Stop> {
    let skill = used.policy.skill(used.tools.permit.skill.id).unwrap_or(&used.tools.permit.skill);
    let (of_turn, of_day) = used.limits.tokens_of(skill);
    let left = of_turn.saturating_sub(used.tools.ledger.entries().iter().map(|entry| entry.tokens).sum());
    if left <= input {
        return Err(over_limit(format!("this call has too few of its {of_turn} tokens left")));
    }
    let draw = Draw { meter: meter.clone(), least: input + 1, most: left.min(input + output), limit: of_day };
    let drawn = used
        .begin_effect(Some(draw))
        .await?
        .ok_or_else(|| over_limit("the skill has too few of today's tokens left".to_owned()))?;
    used.note(|entry| entry.tokens = drawn);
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

    let (mut system, mut messages) = (vec![format!("Today's date is {} (UTC).", Timestamp::now().date())], Vec::new());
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

fn to_answer(Completion { text, calls, is_truncated, .. }: Completion, tokens: u64) -> wit::Answer {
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

/// What the endpoint said may name the operator's account, so only the log has it.
fn explain(model: &str, error: &client::Error) -> Stop {
    tracing::warn!("the model {model} failed: {}", escape_line(&error.to_string()));
    let said = format!(
        "the model failed: {}{}",
        error.cause.name(),
        error.status.map(|status| format!(", HTTP {status}")).unwrap_or_default()
    );
    match error.cause {
        Cause::NotAllowed => Denied::new("SECRET_MISSING", said).into(),
        Cause::UrlNotAllowed => Denied::new("ADDRESS_NOT_ALLOWED", said).into(),
        Cause::TooLarge => over_limit(said),
        _ => ToolError::Unavailable(said).into(),
    }
}
