//! The codec between an MCP tool call and a send.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::chat::STILL_WORKING;
use super::text::excerpt;
use super::{Answer, Content, Dialect, Json, Message, Part, Reason, Refusal, SendRequest};

/// Clients such as n8n add arguments of their own, so unknown ones are dropped, unless they look like a slip of the pen.
const MAX_TYPOS: usize = 2;
const TASK_ID: &str = "task_id";
const TEXT: &str = "text";

/// What a skill with no object for its input schema takes.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(alias = "message")]
    text: Option<String>,
    data: Option<Value>,
    context_id: Option<String>,
    task_id: Option<String>,
}

/// `own` is the skill's input schema. MCP takes only that of an object. A skill that `may_ask` also takes an answer.
pub fn input_schema(own: &Value, may_ask: bool) -> Map<String, Value> {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let task_id =
        text("Answers the question of an earlier result. Alone, it gets the result of a task that was waiting");
    if !is_object(own) {
        let properties = json!({
            TEXT: text("The message"),
            "data": { "description": "Any JSON, sent as a data part" },
            "context_id": text("Continues the conversation of an earlier result"),
            TASK_ID: task_id,
        });
        return Map::from_iter([("type".to_owned(), "object".into()), ("properties".to_owned(), properties)]);
    }
    let mut schema = own.clone();
    for (key, property) in [(TASK_ID, task_id), (TEXT, text("Only with task_id: the answer, in words"))] {
        if may_ask && can_add(own, key) {
            schema["properties"][key] = property;
        }
    }
    schema.as_object().cloned().unwrap_or_default()
}

pub fn decode(
    skill: &str,
    own_schema: &Value,
    may_ask: bool,
    mut given: Map<String, Value>,
) -> Result<SendRequest, Refusal> {
    let invalid = |error: serde_json::Error| Reason::InvalidParams.because(excerpt(&error.to_string(), 200));
    let Arguments { text, data, context_id, task_id } = if is_object(own_schema) {
        let mut take = |key: &str| {
            let value = (may_ask && can_add(own_schema, key)).then(|| given.remove(key));
            value.flatten().as_ref().and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let task_id = take(TASK_ID);
        let text = take(TEXT).filter(|_| task_id.is_some());
        given.retain(|key, value| is_meant(own_schema, key, value));
        let data = (text.is_none() || !given.is_empty()).then(|| given.into());
        Arguments { text, data, task_id, ..Arguments::default() }
    } else {
        const KNOWN: [&str; 5] = [TEXT, "message", "data", "context_id", TASK_ID];
        given.retain(|_, value| !is_blank(value));
        // With no message at all, an unknown argument is likely meant as one.
        let has_message = KNOWN[..3].iter().any(|key| given.contains_key(*key));
        given.retain(|key, _| !has_message || KNOWN.iter().any(|known| resembles(key, known)));
        Arguments::deserialize(given).map_err(invalid)?
    };
    let asks_for_result = task_id.is_some() && text.is_none() && data.as_ref().is_none_or(|data| *data == json!({}));
    let data = data.map(|data| Json::parse(&data.to_string())).transpose().map_err(invalid)?;
    let message = Message { context_id, task_id, ..Message::asking(text, data) };
    Ok(SendRequest {
        dialect: Dialect::Mcp,
        skill: Some(skill.to_owned()),
        asks_for_result,
        ..SendRequest::new(message)
    })
}

/// The result's text. Many clients show the model nothing else, so a question says here how to answer it.
pub fn text_of(answer: &Answer) -> String {
    let mut parts = answer.clone().into_parts();
    parts.retain(|part| !matches!(part.content, Content::Raw(_)));
    let text = Part::join(&parts);
    match answer.task().filter(|task| !task.status.state.is_terminal()) {
        Some(task) if task.status.goes_on_by_itself() => {
            let stands = if task.status.state.is_paused() { &text } else { STILL_WORKING };
            format!("{stands}\n\n(To get its result, call this tool again with task_id \"{}\".)", task.id)
        }
        Some(task) => format!("{text}\n\n(To answer, call this tool again with task_id \"{}\".)", task.id),
        None => text,
    }
}

/// Whether an argument is one that the caller means the skill to get. Some clients fill in each optional one with a blank.
fn is_meant(schema: &Value, key: &str, value: &Value) -> bool {
    let Some(property) = schema["properties"].get(key) else {
        let is_closed = schema["additionalProperties"] == false && schema.get("patternProperties").is_none();
        let mut known = schema["properties"].as_object().into_iter().flat_map(Map::keys);
        return !is_closed || known.any(|known| resembles(key, known));
    };
    let is_required = schema["required"].as_array().is_some_and(|keys| keys.contains(&key.into()));
    let allows = |kind: &str| {
        property["type"] == kind || property["type"].as_array().is_some_and(|kinds| kinds.contains(&kind.into()))
    };
    is_required || !is_blank(value) || value.is_null() && allows("null")
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// In a short name, one other letter makes another word.
fn resembles(key: &str, known: &str) -> bool {
    key.len() <= known.len() + MAX_TYPOS
        && strsim::osa_distance(&key.to_lowercase(), &known.to_lowercase()) <= MAX_TYPOS.min(known.len() / 4)
}

/// Whether the host may add this argument, for answering a question, to a skill's own.
fn can_add(schema: &Value, key: &str) -> bool {
    [TASK_ID, key].iter().all(|key| schema["properties"].get(key).is_none())
}

/// An answer of any agent's, for a reader of text, with what it takes to go on from there.
pub fn summary<Id: ToString>(answer: &Answer<Id>) -> Value {
    let task = answer.task().map(|task| task.id.to_string());
    json!({ "state": answer.state().name(), "text": answer.text(), "task_id": task, "context_id": answer.context() })
}

fn is_object(schema: &Value) -> bool {
    schema["type"] == "object"
}
