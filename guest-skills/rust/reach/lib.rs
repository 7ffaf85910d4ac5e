//! The tests' guest for the tools that reach outside. Its message is a JSON list of steps, each a list that starts with
//! a function's name. Its answer has what each returned: `{"ok": …}`, or `{"err": KIND, "text": …}`.

use writ_skill::{
    Outcome, Request, Result, ToolError, Value, a2a_send, fs_read, fs_write, http, json, kv, llm, serde_json,
};

writ_skill::skill!(run);

fn run(request: Request) -> Result {
    let mut results = Vec::new();
    for step in serde_json::from_str::<Vec<Value>>(&request.text())? {
        match step[0].as_str() {
            Some("ask") => return Ok(Outcome::ask(json!(results).to_string(), [])),
            Some("spin") => while std::hint::black_box(true) {},
            _ => results.push(shown(call(&step, &request))),
        }
    }
    Ok(Outcome::text(json!(results).to_string()))
}

fn call(step: &Value, request: &Request) -> std::result::Result<Value, ToolError> {
    let (first, second) = (&text(&step[1]), text(&step[2]).repeat(step[3].as_u64().unwrap_or(1) as usize));
    Ok(match step[0].as_str().unwrap_or_default() {
        "read" => lossy(&fs_read::read(first, step[2].as_u64().unwrap_or(0), step[3].as_u64().unwrap_or(u64::MAX))?),
        "entries" => {
            fs_read::entries(first)?.iter().map(|entry| json!([entry.name, entry.is_folder, entry.size])).collect()
        }
        "write" => fs_write::write(first, second.as_bytes())?.into(),
        "append" => fs_write::append(first, second.as_bytes())?.into(),
        "remove" => fs_write::remove(first)?.into(),
        "stream" => stream(first, step[2].as_u64())?,
        "set" => kv::set(first, b"")?.into(),
        "await" => {
            while kv::get(first)?.is_none() {
                wasip2::clocks::monotonic_clock::subscribe_duration(50_000_000).block();
            }
            Value::Null
        }
        // Long enough for the guest to be moved to the threads of lower priority.
        "compute" => (0..100_000_000_u32).fold(0_u32, |sum, n| std::hint::black_box(sum ^ n)).into(),
        "http" => fetch(first, &text(&step[2]), &step[3])?,
        "chat" => chat(&step[1], &step[2], &step[3])?,
        "peers" => a2a_send::peers().iter().map(|peer| json!([peer.name, peer.skills])).collect(),
        "send" => {
            let calls: Vec<_> = list(&step[1]).map(|call| to_call(call, request)).collect();
            a2a_send::send(&calls).into_iter().map(|answer| shown(answer.map(heard))).collect()
        }
        "poll" => heard(a2a_send::poll(first, &second)?),
        other => return Err(ToolError::Other(format!("unknown step {other}"))),
    })
}

fn fetch(method: &str, url: &str, more: &Value) -> std::result::Result<Value, ToolError> {
    let headers =
        more["headers"].as_object().into_iter().flatten().map(|(name, value)| (name.clone(), text(value))).collect();
    let request = http::Request {
        headers,
        body: text(&more["body"]).into(),
        extras: json_text(more),
        ..http::Request::new(method, url)
    };
    let http::Response { status, headers, body } = http::send(&request)?;
    Ok(json!({ "status": status, "headers": headers.into_iter().collect::<Value>(), "body": lossy(&body) }))
}

fn chat(turns: &Value, functions: &Value, options: &Value) -> std::result::Result<Value, ToolError> {
    let turn = |turn: &Value| match (turn[0].as_str(), text(&turn[1])) {
        (Some("instructions"), said) => llm::Turn::Instructions(said),
        (Some("returned"), output) => llm::Turn::Returned(llm::FunctionResult { id: "c1".to_owned(), output }),
        (Some("calls"), name) => {
            let calls = vec![llm::FunctionCall { id: "c1".to_owned(), name, arguments: "{}".to_owned() }];
            llm::Turn::Assistant(llm::Answer { text: String::new(), calls, truncated: false, extras: None })
        }
        (_, said) => llm::Turn::Untrusted(said),
    };
    let function = |name: &Value| llm::FunctionSpec {
        name: text(name),
        description: text(name),
        parameters: r#"{"type":"object"}"#.to_owned(),
    };
    let (turns, functions): (Vec<_>, Vec<_>) =
        (list(turns).map(turn).collect(), list(functions).map(function).collect());
    let answer = llm::chat(&turns, &functions, json_text(options).as_deref())?;
    let calls: Value = answer.calls.iter().map(|call| json!([call.id, call.name, call.arguments])).collect();
    Ok(json!({ "text": answer.text, "calls": calls, "truncated": answer.truncated }))
}

/// Reads a reply piece by piece, and gives it up after `most` pieces.
fn stream(text: &str, most: Option<u64>) -> std::result::Result<Value, ToolError> {
    let turns = vec![llm::Turn::Untrusted(text.to_owned())];
    let (functions, options, attachments, draft_of, extras) = Default::default();
    let reply = llm::open(&llm::Question { turns, functions, options, attachments, draft_of, extras })?;
    let pieces =
        Vec::from_iter(std::iter::from_fn(|| llm::read(reply)).take(most.map_or(usize::MAX, |most| most as usize)));
    if most.is_some() {
        llm::close(reply);
        return Ok(json!({ "pieces": pieces }));
    }
    Ok(json!({ "pieces": pieces, "text": llm::finish(reply)?.text }))
}

/// With no `text`, it passes on the message that it was sent.
fn to_call(call: &Value, request: &Request) -> a2a_send::Call {
    let field = |key: &str| call[key].as_str().map(str::to_owned);
    a2a_send::Call {
        skill: field("skill"),
        context_id: field("context"),
        task_id: field("task"),
        label: field("label"),
        extras: json_text(call),
        ..a2a_send::Call::text(text(&call["peer"]), field("text").unwrap_or_else(|| request.text()))
    }
}

fn heard(answer: a2a_send::Answer) -> Value {
    json!({ "state": format!("{:?}", answer.state).trim_start_matches("State::"), "text": answer.text(), "context": answer.context_id, "task": answer.task_id })
}

fn shown(result: std::result::Result<Value, ToolError>) -> Value {
    let kind =
        |error: &ToolError| format!("{error:?}").trim_start_matches("ToolError::").split('(').next().map(str::to_owned);
    result.map_or_else(|error| json!({ "err": kind(&error), "text": error.text() }), |value| json!({ "ok": value }))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn json_text(value: &Value) -> Option<String> {
    value.is_object().then(|| value.to_string())
}

fn lossy(bytes: &[u8]) -> Value {
    String::from_utf8_lossy(bytes).into()
}
