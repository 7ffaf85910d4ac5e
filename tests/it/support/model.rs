//! A prompt skill in front of a scripted model.

use serde_json::{Value, json};

use super::{Client, Home, Mock, Received, Server, skill_md};

pub const EVENT_STREAM: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";

pub struct Prompted {
    pub home: Home,
    pub model: Mock,
    pub server: Server,
    pub alice: Client,
}

impl Prompted {
    /// Its skill `prose` has `kv`, and its model is `small`.
    pub fn new(answer: impl Fn(Received) + Send + Sync + 'static) -> Self {
        let home = Home::new();
        let model = Mock::start(move |request, _| answer(request));
        home.add_prose(&model.url);
        let (server, alice) = home.serve_alice();
        Self { home, model, server, alice }
    }

    pub fn last_request(&self) -> Value {
        self.model.seen().pop().unwrap().body
    }

    /// What the operator is told of a task's tool calls.
    pub fn logs(&self, task: &str) -> String {
        self.home.ok(&format!("task logs {task}")).stdout
    }
}

impl Home {
    pub fn add_prose(&self, model_url: &str) {
        self.ok(&format!("model add small --url {model_url} --allow-private"));
        self.write("prose/SKILL.md", skill_md("prose", "required_tools: [kv]") + "Be brief.\n");
        self.ok("skill add prose --yes --expose");
    }
}

/// An event of a streamed completion.
pub fn delta(delta: Value) -> String {
    format!("data: {}\n\n", json!({ "choices": [{ "index": 0, "delta": delta }] }))
}

pub fn piece(text: &str) -> String {
    delta(json!({ "content": text }))
}

/// The events that end one.
pub fn finish(reason: &str) -> String {
    let last = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] });
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 30, "completion_tokens": 12 } });
    format!("data: {last}\n\ndata: {usage}\n\ndata: [DONE]\n\n")
}
