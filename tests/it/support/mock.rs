use std::collections::HashMap;
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Client, Received, Response};

/// An HTTP server on loopback that a closure answers. It stops when dropped.
pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    stopped: Arc<AtomicBool>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub text: String,
    pub body: Value,
}

impl Mock {
    /// `answer` is also given the mock's own URL.
    pub fn start(answer: impl Fn(Received, &str) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Self { url: url.clone(), seen: Arc::default(), stopped: Arc::default() };
        let (answer, seen, stopped) = (Arc::new(answer), mock.seen.clone(), mock.stopped.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let (answer, seen, url) = (answer.clone(), seen.clone(), url.clone());
                std::thread::spawn(move || {
                    let request = Received::read(stream.unwrap());
                    seen.lock().unwrap().push(Seen::of(&request));
                    answer(request, &url);
                });
            }
        });
        mock
    }

    /// An A2A 1.0 agent that streams. `answer` gets every request but those for its card.
    pub fn agent(answer: impl Fn(Received) + Send + Sync + 'static) -> Self {
        Self::start(
            move |request, url| {
                if request.path().ends_with(".json") { request.json(card(url)) } else { answer(request) }
            },
        )
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// The JSON-RPC requests of that method.
    pub fn calls(&self, method: &str) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.body["method"] == method).collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl Seen {
    pub fn of(request: &Received) -> Self {
        let (method, path) = (request.line.split(' ').next().unwrap().to_owned(), request.path().to_owned());
        Self { method, path, headers: request.headers.clone(), text: request.text.clone(), body: request.body.clone() }
    }

    /// Sends the same request to the server at `base`.
    pub fn send_to(&self, base: &str) -> Response {
        let mut request = Client::new(base.to_owned(), "").request(&self.method, &self.path).body(self.text.clone());
        for (name, value) in
            self.headers.iter().filter(|(name, _)| !["host", "content-length"].contains(&name.as_str()))
        {
            request = request.header(name, value);
        }
        Response::of(request)
    }
}

pub fn card(url: &str) -> Value {
    json!({
        "name": "Mock Agent", "description": "For a test.", "version": "1",
        "supportedInterfaces": [{ "url": format!("{url}/rpc"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0" }],
        "capabilities": { "streaming": true },
        "defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"],
        "skills": [{ "id": "health", "name": "health", "description": "Says how it is.", "tags": ["status"] }],
    })
}

/// A 1.0 task `t1`, with one artifact that has these parts.
pub fn remote_task(state: &str, texts: &[&str]) -> Value {
    let parts: Vec<_> = texts.iter().map(|text| json!({ "text": text })).collect();
    let artifacts = if parts.is_empty() { json!([]) } else { json!([{ "artifactId": "a", "parts": parts }]) };
    json!({ "id": "t1", "contextId": "c1", "status": { "state": format!("TASK_STATE_{state}") }, "artifacts": artifacts })
}
