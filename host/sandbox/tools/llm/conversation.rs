//! From a skill's turns to a prompt: untrusted text is fenced, and function calls get back what their provider attached.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::wit;
use crate::a2a::{Json, Timestamp};
use crate::client::model::{File, FunctionCall, Prompt, Said, Turn};
use crate::policy::capabilities::llm::Llm;
use crate::sandbox::bindings::types::Content;
use crate::sandbox::broker::{Stop, ToolCall, settings};
use crate::sandbox::prompt_escaping::{UntrustedTag, escape_markers};
use crate::sandbox::replay::Arguments;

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
/// Each is a read of the store, and a skill chooses how many steps its conversation has.
const MAX_RECALLED_STEPS: usize = 256;

pub(super) struct Conversation {
    pub prompt: Prompt,
    /// Of output, as the skill asks.
    pub most_tokens: Option<u64>,
}

/// What came with one answer that called functions. It is kept with the task under the id of the first call, so it
/// outlasts a pause, and no skill can read or forge it.
#[derive(Serialize, Deserialize)]
struct Attached {
    /// Another provider would refuse it.
    model: (url::Url, String),
    message: Map<String, Value>,
    calls: BTreeMap<String, Map<String, Value>>,
}

impl Conversation {
    /// Of the host, the model is told only the date.
    pub fn new(tag: &UntrustedTag, question: wit::Question) -> Result<Self, Stop> {
        let wit::Question { turns: given, functions, options, attachments, .. } = question;
        let mut options: Map<String, Value> = settings(options.as_deref())?;
        let most_tokens = options.get("max_tokens").map(|most| most.as_u64().filter(|most| *most > 0));
        let most_tokens =
            most_tokens.map(|most| most.ok_or_else(|| Stop::invalid("`max_tokens` must be a whole number above 0")));
        options.retain(|key, _| OPTIONS.contains(&key.as_str()));

        let mut files = BTreeMap::<usize, Vec<File>>::new();
        for wit::Attachment { turn, file } in attachments {
            let file = if let Content::Raw(bytes) = file.content { File::new(bytes) } else { None };
            let file = file.filter(|_| matches!(given.get(turn as usize), Some(wit::Turn::Untrusted(_))));
            let invalid =
                || Stop::invalid("an attachment is the bytes of a PNG, JPEG, GIF, WebP or PDF, for an untrusted turn");
            files.entry(turn as usize).or_default().push(file.ok_or_else(invalid)?);
        }

        let mut system = vec![format!("Today's date is {} (UTC).", Timestamp::now().date())];
        let mut turns = Vec::new();
        for (place, turn) in given.into_iter().enumerate() {
            match turn {
                // Many models take a system message only as the first.
                wit::Turn::Instructions(text) if turns.is_empty() => system.push(text),
                wit::Turn::Instructions(text) => turns.push(Turn::User { text, files: Vec::new() }),
                wit::Turn::Untrusted(text) => turns.push(Turn::User {
                    text: tag.around("input", &text),
                    files: files.remove(&place).unwrap_or_default(),
                }),
                wit::Turn::Returned(wit::FunctionResult { id, output }) => {
                    turns.push(Turn::Returned { id: escape_markers(&id), output: tag.around("function", &output) })
                }
                wit::Turn::Assistant(answer) => turns.push(Turn::Assistant(said(answer))),
            }
        }
        system.push(tag.notice());
        let functions = functions.into_iter().map(function).collect::<Result<_, _>>()?;
        Ok(Self {
            prompt: Prompt { system: system.join("\n\n"), turns, functions, options },
            most_tokens: most_tokens.transpose()?,
        })
    }
}

pub(super) fn describe(arguments: &mut Arguments, question: &wit::Question) {
    let wit::Question { turns, functions, options, attachments, draft_of, extras } = question;
    arguments.add("turns", turns.len().to_string());
    for turn in turns {
        match turn {
            wit::Turn::Instructions(text) => arguments.add("instructions", text),
            wit::Turn::Untrusted(text) => arguments.add("untrusted", text),
            wit::Turn::Returned(wit::FunctionResult { id, output }) => {
                arguments.add("result of", id).add("result", output)
            }
            wit::Turn::Assistant(wit::Answer { text, calls, .. }) => {
                calls.iter().fold(arguments.add("assistant", text), |arguments, call| {
                    arguments
                        .add("call", &call.id)
                        .add("its function", &call.name)
                        .add("its arguments", &call.arguments)
                })
            }
        };
    }
    for wit::Attachment { turn, file } in attachments {
        arguments.add("attached to turn", turn.to_string()).add_part(file);
    }
    for wit::FunctionSpec { name, description, parameters } in functions {
        arguments.add("function", name).add("its description", description).add("its parameters", parameters);
    }
    arguments.add_each("options", options).add_each("draft of", draft_of).add_each("extras", extras);
}

pub(super) fn call_ids(prompt: &Prompt) -> HashSet<String> {
    let calls =
        prompt.turns.iter().filter_map(|turn| if let Turn::Assistant(said) = turn { Some(&said.calls) } else { None });
    calls.flatten().map(|call| call.id.clone()).collect()
}

pub(super) async fn recall_attached(call: &ToolCall<'_, Llm>, prompt: &mut Prompt) -> Result<(), Stop> {
    let model = &call.handle.model;
    let steps = prompt.turns.iter_mut().rev().filter_map(|turn| match turn {
        Turn::Assistant(said) if !said.calls.is_empty() => Some(said),
        Turn::Assistant(_) | Turn::User { .. } | Turn::Returned { .. } => None,
    });
    let mut bytes = 0;
    for said in Vec::from_iter(steps.take(MAX_RECALLED_STEPS)) {
        let stored = call.broker.client.store.label(call.broker.task, label(&said.calls[0])).await?.unwrap_or_default();
        bytes += stored.len();
        call.check_size(bytes)?;
        let Ok(mut attached) = serde_json::from_slice::<Attached>(&stored) else { continue };
        if attached.model == (model.url.clone(), model.id.clone()) {
            said.attached = attached.message;
            said.calls.iter_mut().for_each(|call| call.attached = attached.calls.remove(&call.id).unwrap_or_default());
        }
    }
    Ok(())
}

/// First it gives each call an id that the task has not seen, since some providers number every answer's calls anew.
pub(super) async fn keep_attached(
    call: &ToolCall<'_, Llm>,
    said: &mut Said,
    mut known: HashSet<String>,
) -> Result<(), Stop> {
    let client = &call.broker.client;
    for each in &mut said.calls {
        if each.id != escape_markers(&each.id) || !known.insert(each.id.clone()) {
            each.make_up_id();
        }
    }
    let Some(first) = said.calls.first_mut() else { return Ok(()) };
    if client.store.label(call.broker.task, label(first)).await?.is_some() {
        first.make_up_id();
    }
    if said.attached.is_empty() && said.calls.iter().all(|call| call.attached.is_empty()) {
        return Ok(());
    }
    let mut message = std::mem::take(&mut said.attached);
    // Reasoning may quote what the model read. Where it is plain text it has no signature that this would break.
    for value in message.values_mut() {
        if let Value::String(text) = value {
            *text = escape_markers(text);
        }
    }
    let model = &call.handle.model;
    let calls = said.calls.iter_mut().map(|call| (call.id.clone(), std::mem::take(&mut call.attached))).collect();
    let attached = json!(Attached { model: (model.url.clone(), model.id.clone()), message, calls }).to_string();
    let scrubbed = client.scrubber(&call.policy).text(&attached).into_owned();
    Ok(client
        .store
        .set_label(call.broker.task, call.broker.run_number(), label(&said.calls[0]), Some(scrubbed.into()))
        .await?)
}

/// Labels that a skill chooses for its messages to peers are kept beside these.
fn label(call: &FunctionCall) -> String {
    format!("\0model {}", crate::trust::Digest::of(call.id.as_bytes()))
}

fn said(wit::Answer { text, calls, .. }: wit::Answer) -> Said {
    let call = |wit::FunctionCall { id, name, arguments }| FunctionCall {
        id: escape_markers(&id),
        name: escape_markers(&name),
        arguments: escape_markers(&arguments),
        attached: Map::new(),
    };
    Said { text: escape_markers(&text), calls: calls.into_iter().map(call).collect(), attached: Map::new() }
}

fn function(wit::FunctionSpec { name, description, parameters }: wit::FunctionSpec) -> Result<Value, Stop> {
    let parameters: Map<String, Value> = serde_json::from_str(&parameters)
        .map_err(|_| Stop::invalid("a function's `parameters` must be a JSON object"))?;
    Json::of_foreign(&parameters)
        .map_err(|error| Stop::invalid(format!("a function's `parameters` are refused: {error}")))?;
    Ok(json!({ "name": name, "description": description, "parameters": parameters }))
}
