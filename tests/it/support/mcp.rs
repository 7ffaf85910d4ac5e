//! A scripted MCP server of the revision that has sessions, and a home whose skill `caller` may be granted its tools.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Client, Home, Mock, Ran, Received, Seen, skill_md};

pub const MCP_REACH: &[u8] = include_bytes!("../../fixtures/mcp-reach.wasm");

pub struct McpMock {
    pub mock: Mock,
    pub url: String,
    pub tools: Arc<Mutex<Vec<Value>>>,
    pub sessions: Arc<Mutex<HashSet<String>>>,
}

/// The mock is its server `desk`.
pub struct WithMcp {
    pub home: Home,
    pub desk: McpMock,
}

pub fn tool(name: &str, arguments: &[&str]) -> Value {
    let properties = Value::from_iter(arguments.iter().map(|name| (*name, json!({ "default": null }))));
    json!({ "name": name, "description": format!("Does {name}."), "inputSchema": { "type": "object", "properties": properties } })
}

pub fn tool_text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

impl McpMock {
    /// Each tool answers with its arguments.
    pub fn new() -> Self {
        Self::with(Some)
    }

    /// `first` sees each request before the mock does, and gives back those that it has not answered.
    pub fn with(first: impl Fn(Received) -> Option<Received> + Send + Sync + 'static) -> Self {
        let mut read = tool("read", &["path", "lines"]);
        read["annotations"] = json!({ "readOnlyHint": true });
        let all = vec![read, tool("read-all", &[]), tool("write", &["path", "text"]), tool("move", &["from", "to"])];
        let (tools, sessions) = (Arc::new(Mutex::new(all)), Arc::<Mutex<HashSet<String>>>::default());
        let shared = (tools.clone(), sessions.clone());
        let mock = Mock::start(move |request, _| {
            if let Some(request) = first(request) {
                answer(request, &shared.0, &shared.1);
            }
        });
        Self { url: format!("{}/mcp", mock.url), mock, tools, sessions }
    }

    /// `call` gets every `tools/call`.
    pub fn calling(call: impl Fn(Received) + Send + Sync + 'static) -> Self {
        Self::answering("tools/call", call)
    }

    pub fn answering(method: &'static str, answer: impl Fn(Received) + Send + Sync + 'static) -> Self {
        Self::with(move |request| {
            if request.body["method"] != method {
                return Some(request);
            }
            answer(request);
            None
        })
    }

    pub fn calls(&self) -> Vec<Seen> {
        self.mock.calls("tools/call")
    }
}

/// It lists two tools to a page.
fn answer(request: Received, tools: &Mutex<Vec<Value>>, sessions: &Mutex<HashSet<String>>) {
    let session = request.headers.get("mcp-session-id").cloned();
    let params = request.body["params"].clone();
    match (request.body["method"].as_str().unwrap_or(request.line.split(' ').next().unwrap()), session) {
        ("initialize", _) => {
            let id = format!("s{}", rand::random::<u64>());
            sessions.lock().unwrap().insert(id.clone());
            let info = json!({ "name": "desk", "version": "1" });
            let result =
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": info });
            let body = request.envelope("result", result).to_string();
            request.answer(&format!("200 OK\r\nContent-Type: application/json\r\nMcp-Session-Id: {id}"), &body);
        }
        (_, None) => drop(request.answer("400 Bad Request", "initialize first")),
        (_, Some(id)) if !sessions.lock().unwrap().contains(&id) => drop(request.answer("404 Not Found", "")),
        ("GET", _) => drop(request.answer("405 Method Not Allowed", "")),
        ("DELETE", Some(id)) => {
            sessions.lock().unwrap().remove(&id);
            request.answer("200 OK", "");
        }
        ("tools/list", _) => {
            let tools = tools.lock().unwrap().clone();
            let page: usize = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
            let next = (2 * page + 2 < tools.len()).then(|| (page + 1).to_string());
            request.result(json!({ "tools": tools.chunks(2).nth(page).unwrap_or_default(), "nextCursor": next }));
        }
        ("tools/call", _) => request.result(tool_text(&params["arguments"].to_string())),
        _ => drop(request.answer("202 Accepted", "")),
    }
}

impl WithMcp {
    pub fn new(rules: &[&str]) -> Self {
        Self::of(McpMock::new(), rules)
    }

    pub fn of(desk: McpMock, rules: &[&str]) -> Self {
        let home = Home::new();
        home.ok(&format!("mcp-server add desk --url {} --allow-private", desk.url));
        home.add_mcp_caller("caller", rules);
        Self { home, desk }
    }
}

impl Home {
    pub fn add_mcp_caller(&self, name: &str, rules: &[&str]) {
        self.ok(&format!("skill add {} --yes --expose", self.pack(MCP_REACH, skill_md(name, "required_tools: [mcp]"))));
        if !rules.is_empty() {
            Ran::of(self.command(&format!("grant {name} mcp")).args(rules)).expect(0);
        }
    }

    pub fn mcp_rules(&self, skill: &str) -> Value {
        self.json(&format!("skill show {skill}"))["rules"]["mcp"].take()
    }
}

impl Client {
    /// What each of `caller`'s steps returned.
    #[track_caller]
    pub fn mcp_steps(&self, steps: Value) -> Vec<Value> {
        serde_json::from_value(self.send_to("caller", &steps.to_string()).answer_json()).unwrap()
    }

    #[track_caller]
    pub fn mcp_call(&self, tool: &str, arguments: Value) -> Value {
        self.mcp_steps(json!([[tool, arguments]])).remove(0)
    }
}
