//! Each granted tool of an MCP server, as a function for the model.

use writ_skill::{Content, Part, Value, json, llm, mcp, serde_json};

use crate::is_for_the_model;

pub fn spec(tool: &mcp::Tool) -> llm::FunctionSpec {
    let mut parameters: serde_json::Map<String, Value> = serde_json::from_str(&tool.input_schema).unwrap_or_default();
    // Some providers refuse `$schema`, and some an object without `properties`.
    parameters.remove("$schema");
    parameters.entry("type").or_insert(json!("object"));
    parameters.entry("properties").or_insert(json!({}));
    let conditions = match tool.conditions.is_empty() {
        true => String::new(),
        false => format!("\nAllowed only with: {}", tool.conditions.join("; or ")),
    };
    llm::FunctionSpec {
        name: tool.function_name.clone(),
        description: format!("{}{conditions}", tool.description),
        parameters: Value::Object(parameters).to_string(),
    }
}

/// Returns the text for the model, and adds to `files` the images and PDFs that came with it.
pub fn call(tool: &mcp::Tool, arguments: &str, files: &mut Vec<Part>) -> String {
    // Some models give nothing at all to a function that takes nothing.
    let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
    let answer = match mcp::call(&tool.server, &tool.name, arguments, None) {
        Ok(answer) => answer,
        Err(error) => return format!("error: {}", error.text()),
    };
    let mut lines = Vec::new();
    for part in answer.parts {
        let media_type = part.media_type.as_deref().unwrap_or("unknown");
        match &part.content {
            Content::Text(text) | Content::Data(text) => lines.push(text.clone()),
            Content::Url(url) => lines.push(format!("[a link to {url}]")),
            Content::Raw(bytes) => {
                lines.push(format!("[a file of the type {media_type}, with {} bytes]", bytes.len()));
                files.extend(is_for_the_model(bytes).then_some(part));
            }
        }
    }
    lines.extend(answer.structured.filter(|data| !is_repeated(data, &lines)));
    format!("{}{}", if answer.is_error { "error: " } else { "" }, lines.join("\n"))
}

/// Most servers give the same twice: as the JSON of the structured content, or as its only value.
fn is_repeated(structured: &str, texts: &[String]) -> bool {
    let data: Value = serde_json::from_str(structured).unwrap_or_default();
    let only_value = data.as_object().filter(|keys| keys.len() == 1).and_then(|keys| keys.values().next());
    texts.iter().any(|text| {
        let parsed = serde_json::from_str::<Value>(text).ok();
        [Some(&data), only_value].into_iter().flatten().any(|same| same == text || Some(same) == parsed.as_ref())
    })
}
