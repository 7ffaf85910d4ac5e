use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Client, Home, Mock, Received, remote_task, skill_md};

pub const REACH: &[u8] = include_bytes!("../../fixtures/reach.wasm");
pub const WASI_REACH: &[u8] = include_bytes!("../../fixtures/wasi-reach.wasm");
pub const REACH_TOOLS: [&str; 6] = ["a2a-send", "fs-read", "fs-write", "http", "kv", "llm"];

/// A home with `reach` exposed: it reads `docs`, writes `out`, gets `/open/**` at the mock, which is also its model
/// and its peer `far`. Its guard is off.
pub struct Reach {
    pub home: Home,
    pub mock: Mock,
}

/// The two ways from a guest to files and HTTP. Their guests take the same steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Contract,
    Wasi,
}

/// Makes a test for each view, of a function that takes one.
macro_rules! through_both_views {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[test]
            fn through_the_contract() {
                super::$case(super::View::Contract);
            }

            #[test]
            fn through_wasi() {
                super::$case(super::View::Wasi);
            }
        }
    )*};
}
pub(crate) use through_both_views;

impl View {
    pub fn pick<T>(self, contract: T, wasi: T) -> T {
        if self == Self::Contract { contract } else { wasi }
    }
}

impl Reach {
    /// `answer` gets every request but those for the card.
    pub fn new(answer: impl Fn(Received) + Send + Sync + 'static) -> Self {
        Self::through(View::Contract, answer)
    }

    pub fn through(view: View, answer: impl Fn(Received) + Send + Sync + 'static) -> Self {
        let (home, mock) = (Home::new(), Mock::agent(answer));
        home.ok(&format!("model add small --url {} --allow-private", mock.url));
        home.add_open_peer("far", &mock.url);
        let declared = format!("required_tools: [{}]\nwrit: {{rules: {{a2a-send: [far]}}}}", REACH_TOOLS.join(", "));
        home.ok(&format!(
            "skill add {} --yes --expose",
            home.pack(view.pick(REACH, WASI_REACH), skill_md("reach", &declared))
        ));
        for (tool, name) in [("fs-read", "docs"), ("fs-write", "out")] {
            std::fs::create_dir(home.work().join(name)).unwrap();
            home.ok(&format!("grant reach {tool} {name}={name}"));
        }
        home.ok("skill guard reach off");
        home.ok(&format!("grant reach http GET {}/open/** --allow-private", mock.url));
        Self { home, mock }
    }

    /// Its mock answers everything, in the way that its path calls for.
    pub fn agreeable() -> Self {
        Self::agreeable_through(View::Contract)
    }

    pub fn agreeable_through(view: View) -> Self {
        Self::through(view, |request| match request.path() {
            "/rpc" => request.result(json!({ "task": remote_task("COMPLETED", &["from far"]) })),
            "/v1/chat/completions" => request.json(completion("from the model", 10)),
            _ => drop(request.answer("200 OK", "from the web")),
        })
    }

    /// The name of the installed file.
    pub fn file(&self) -> String {
        let names = self.home.work().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with("packed-")).min().unwrap()
    }

    pub fn path(&self, below: &str) -> PathBuf {
        self.home.work().join(below)
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.mock.url)
    }

    /// Those that were not for the card.
    pub fn requests(&self) -> Vec<super::Seen> {
        self.mock.seen().into_iter().filter(|seen| !seen.path.ends_with(".json")).collect()
    }
}

impl Client {
    /// What each of `reach`'s steps returned.
    #[track_caller]
    pub fn steps(&self, steps: Value) -> Vec<Value> {
        serde_json::from_value(self.send_to("reach", &steps.to_string()).answer_json()).unwrap()
    }

    #[track_caller]
    pub fn step(&self, step: Value) -> Value {
        self.steps(json!([step])).remove(0)
    }
}

pub fn completion(text: &str, tokens: u64) -> Value {
    json!({ "choices": [{ "message": { "role": "assistant", "content": text }, "finish_reason": "stop" }], "usage": { "total_tokens": tokens } })
}

/// `ok`, or the kind of error, of each step.
pub fn outcomes(results: &[Value]) -> Vec<&str> {
    results.iter().map(|result| result["err"].as_str().unwrap_or("ok")).collect()
}

/// It asks for the functions that the caller's message lists, and then answers with what they returned.
pub fn obedient_model(home: &Home) -> Mock {
    let mock = Mock::start(|request, _| {
        let messages = request.body["messages"].as_array().cloned().unwrap_or_default();
        let inside = |message: &Value| message["content"].as_str().unwrap().lines().nth(1).unwrap().to_owned();
        let returned = Vec::from_iter(messages.iter().filter(|message| message["role"] == "tool").map(inside));
        let asked = inside(messages.iter().rfind(|message| message["role"] == "user").unwrap());
        match serde_json::from_str::<Vec<(&str, Value)>>(&asked) {
            Ok(calls) if returned.is_empty() || asked.contains("for ever") => request.json(function_calls(&calls)),
            _ => request.json(completion(&returned.join("|"), 1)),
        }
    });
    home.ok(&format!("model add small --url {} --allow-private", mock.url));
    mock
}

/// A model's answer that asks for these functions.
pub fn function_calls(calls: &[(&str, Value)]) -> Value {
    let call = |((name, arguments), id): (&(&str, Value), u32)| json!({ "id": format!("c{id}"), "function": { "name": name, "arguments": arguments.to_string() } });
    json!({ "choices": [{ "message": { "tool_calls": Vec::from_iter(calls.iter().zip(0..).map(call)) } }] })
}
