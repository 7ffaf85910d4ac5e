//! The codec between an MCP tool call and a send.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::text::excerpt;
use super::{Answer, Dialect, Json, Message, Reason, Refusal, SendRequest};

/// What a skill with no object for its input schema takes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(alias = "message")]
    text: Option<String>,
    data: Option<Value>,
    context_id: Option<String>,
    task_id: Option<String>,
}

/// `own` is the skill's input schema. MCP takes only that of an object.
pub fn input_schema(own: &Value) -> Map<String, Value> {
    own.as_object().filter(|_| is_object(own)).cloned().unwrap_or_else(|| {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let properties = json!({
            "text": text("The message"),
            "data": { "description": "Any JSON, sent as a data part" },
            "context_id": text("Continues the conversation of an earlier result"),
            "task_id": text("Answers the question of an earlier result"),
        });
        Map::from_iter([("type".to_owned(), "object".into()), ("properties".to_owned(), properties)])
    })
}

pub fn decode(skill: &str, own_schema: &Value, arguments: Map<String, Value>) -> Result<SendRequest, Refusal> {
    let arguments = match is_object(own_schema) {
        true => Ok(Arguments { text: None, data: Some(arguments.into()), context_id: None, task_id: None }),
        false => Arguments::deserialize(arguments),
    };
    let invalid = |error: serde_json::Error| Reason::InvalidParams.because(excerpt(&error.to_string(), 200));
    let Arguments { text, data, context_id, task_id } = arguments.map_err(invalid)?;
    let data = data.map(|data| Json::parse(&data.to_string())).transpose().map_err(invalid)?;
    let message = Message { context_id, task_id, ..Message::asking(text, data) };
    Ok(SendRequest { dialect: Dialect::Mcp, skill: Some(skill.to_owned()), ..SendRequest::new(message) })
}

/// An answer of any agent's, for a reader of text, with what it takes to go on from there.
pub fn summary<Id: ToString>(answer: &Answer<Id>) -> Value {
    let task = answer.task().map(|task| task.id.to_string());
    json!({ "state": answer.state().name(), "text": answer.text(), "task_id": task, "context_id": answer.context() })
}

fn is_object(schema: &Value) -> bool {
    schema["type"] == "object"
}
