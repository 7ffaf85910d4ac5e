//! The tests' guest for `mcp`. Its message is a JSON list of steps: `["tools"]`, or `["SERVER/TOOL", ARGUMENTS, EXTRAS]`.
//! Its answer has what each returned: `{"ok": …}`, or `{"err": KIND, "text": …}`.

use writ_skill::{Content, Outcome, Part, Request, Result, ToolError, Value, json, mcp, serde_json};

writ_skill::skill!(run);

fn run(request: Request) -> Result {
    let steps: Vec<Value> = serde_json::from_str(&request.text())?;
    Ok(Outcome::text(Value::from_iter(steps.iter().map(step)).to_string()))
}

fn step(step: &Value) -> Value {
    let name = step[0].as_str().unwrap_or_default();
    let answer = match name.split_once('/') {
        None => return json!({ "ok": Value::from_iter(mcp::tools().iter().map(tool)) }),
        Some(_) if step[1].is_object() && step[2].is_null() => mcp::call_with(name, &step[1]),
        // A string stands for the arguments' own text, which need not be JSON.
        Some((server, tool)) => {
            let arguments = step[1].as_str().map_or_else(|| step[1].to_string(), str::to_owned);
            mcp::call(server, tool, &arguments, step[2].is_object().then(|| step[2].to_string()).as_deref())
        }
    };
    answer.map_or_else(error, |answer| {
        let data = answer.data::<Value>().ok().flatten();
        let parts = Value::from_iter(answer.parts.iter().map(part));
        json!({ "ok": answer.text(), "data": data, "parts": parts, "is_error": answer.is_error })
    })
}

fn tool(tool: &mcp::Tool) -> Value {
    let name = format!("{}/{}", tool.server, tool.name);
    json!({ "name": name, "function": tool.function_name, "description": tool.description, "conditions": tool.conditions })
}

fn part(part: &Part) -> Value {
    match &part.content {
        Content::Text(text) | Content::Data(text) => json!(["text", text]),
        Content::Raw(bytes) => json!(["raw", String::from_utf8_lossy(bytes), part.media_type]),
        Content::Url(url) => json!(["url", url]),
    }
}

fn error(error: ToolError) -> Value {
    let kind = format!("{error:?}");
    json!({ "err": kind.trim_start_matches("ToolError::").split('(').next(), "text": error.text() })
}
