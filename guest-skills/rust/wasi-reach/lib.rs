//! The tests' guest for `wasi:filesystem` and `wasi:http`. It takes the steps of `reach`, and answers as that does, so
//! that one table of cases runs through both. Its further steps keep one file, or one response, open in between.

mod files;
mod http;

use writ_skill::{Outcome, Request, Result, Value, json, kv, serde_json};

writ_skill::skill!(run);

/// The error is the kind that the contract would give, and WASI's own name for it.
type Answer<T = Value> = std::result::Result<T, (&'static str, String)>;

fn run(request: Request) -> Result {
    let mut held = (None, None);
    let mut results = Vec::new();
    for step in serde_json::from_str::<Vec<Value>>(&request.text())? {
        let answer = match text(&step[0]).as_str() {
            "variables" => Ok(wasip2::cli::environment::get_environment().into_iter().collect()),
            "files" => Ok(request.files().map(|file| json!([file.name, file.media_type, lossy(file.bytes)])).collect()),
            "set" => kv::set(&text(&step[1]), b"").map(Value::from).map_err(|error| ("Other", error.to_string())),
            "await" => {
                while kv::get(&text(&step[1]))?.is_none() {
                    wasip2::clocks::monotonic_clock::subscribe_duration(50_000_000).block();
                }
                Ok(Value::Null)
            }
            name if name.starts_with("http") => http::step(name, &step, &mut held.1),
            name => files::step(name, &step, &mut held.0),
        };
        results.push(answer.map_or_else(|(kind, text)| json!({ "err": kind, "text": text }), |it| json!({ "ok": it })));
    }
    Ok(Outcome::text(json!(results).to_string()))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn lossy(bytes: &[u8]) -> Value {
    String::from_utf8_lossy(bytes).into()
}
