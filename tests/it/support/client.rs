use std::thread::JoinHandle;

use reqwest::blocking::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{Events, PATIENCE, wait_for};

pub const EXTENSION: &str = "urn:writ:a2a:v1";

/// Speaks to one agent as one peer. An empty token sends no credential.
#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `Null` if the body is not JSON.
    pub body: Value,
}

pub fn get(url: &str) -> Response {
    Response::of(Client::new(url.to_owned(), "").request("GET", ""))
}

/// An A2A 1.0 message with one text part, and the keys of `more`.
pub fn message(text: &str, more: Value) -> Value {
    let mut message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": text }] });
    message.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    message
}

/// The same for 0.3 and the early dialect.
pub fn old_message(text: &str) -> Value {
    json!({ "messageId": "m", "role": "user", "parts": [{ "text": text }] })
}

pub fn envelope(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

impl Client {
    pub fn new(url: String, token: &str) -> Self {
        let http =
            reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        Self { http, url, token: token.to_owned() }
    }

    /// `path` is below the agent's URL.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    /// With `Null`, it has no body.
    pub fn api(&self, method: &str, path: &str, body: Value) -> Response {
        let request = self.request(method, path);
        Response::of(if body.is_null() { request } else { request.json(&body) })
    }

    pub fn post(&self, body: impl Into<reqwest::blocking::Body>) -> Response {
        Response::of(self.request("POST", "").header("content-type", "application/json").body(body))
    }

    pub fn rpc(&self, method: &str, params: Value) -> Response {
        self.post(envelope(method, params).to_string())
    }

    pub fn send(&self, text: &str) -> Response {
        self.send_with(text, Value::Null)
    }

    pub fn send_to(&self, skill: &str, text: &str) -> Response {
        self.send_with(text, json!({ "metadata": { "skillId": skill } }))
    }

    pub fn send_with(&self, text: &str, more: Value) -> Response {
        self.rpc("SendMessage", json!({ "message": message(text, more) }))
    }

    /// A blocking send, from a thread of its own.
    pub fn begin(&self, skill: &str, text: &str) -> JoinHandle<Response> {
        let (client, skill, text) = (self.clone(), skill.to_owned(), text.to_owned());
        std::thread::spawn(move || client.send_to(&skill, &text))
    }

    /// A send that does not block. Returns the task's id.
    #[track_caller]
    pub fn detach(&self, text: &str) -> String {
        self.send_configured(text, json!({ "returnImmediately": true })).id().to_owned()
    }

    pub fn send_configured(&self, text: &str, configuration: Value) -> Response {
        self.rpc("SendMessage", json!({ "message": message(text, Value::Null), "configuration": configuration }))
    }

    pub fn resume(&self, id: &str, text: &str) -> Response {
        self.send_with(text, json!({ "taskId": id }))
    }

    pub fn rpc_request(&self, method: &str, params: Value) -> RequestBuilder {
        self.request("POST", "").json(&envelope(method, params))
    }

    #[track_caller]
    pub fn open(&self, method: &str, params: Value) -> Events {
        Events::of(self.rpc_request(method, params))
    }

    #[track_caller]
    pub fn stream(&self, text: &str) -> Events {
        self.open("SendStreamingMessage", json!({ "message": message(text, Value::Null) }))
    }

    #[track_caller]
    pub fn subscribe(&self, id: &str) -> Events {
        self.open("SubscribeToTask", json!({ "id": id }))
    }

    pub fn wait_for_state(&self, id: &str, state: &str) -> Response {
        wait_for(state, || Some(self.get_task(id)).filter(|task| task.state() == state))
    }

    /// The same peer at a URL below this one.
    pub fn below(&self, path: &str) -> Self {
        Self { url: format!("{}{path}", self.url), ..self.clone() }
    }

    pub fn get_task(&self, id: &str) -> Response {
        self.rpc("GetTask", json!({ "id": id }))
    }

    pub fn card(&self) -> Response {
        Response::of(self.request("GET", "/.well-known/agent-card.json"))
    }
}

impl Response {
    /// Status 0 if no answer came.
    pub fn of(request: RequestBuilder) -> Self {
        let received =
            request.send().and_then(|reply| Ok((reply.status().as_u16(), reply.headers().clone(), reply.text()?)));
        let (status, headers, text) = received.unwrap_or_else(|error| (0, HeaderMap::new(), format!("{error:?}")));
        Self { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    #[track_caller]
    pub fn result(&self) -> &Value {
        self.body.get("result").unwrap_or_else(|| panic!("no result: {} {}", self.status, self.text))
    }

    #[track_caller]
    pub fn task(&self) -> &Value {
        self.result().get("task").unwrap_or(self.result())
    }

    #[track_caller]
    pub fn id(&self) -> &str {
        self.task()["id"].as_str().unwrap()
    }

    /// `COMPLETED` for `TASK_STATE_COMPLETED`.
    #[track_caller]
    pub fn state(&self) -> &str {
        self.task()["status"]["state"].as_str().unwrap().trim_start_matches("TASK_STATE_")
    }

    /// The text of a completed task's first artifact, if it has one.
    #[track_caller]
    pub fn answer(&self) -> &str {
        assert_eq!(self.state().to_lowercase(), "completed", "{}", self.text);
        self.task()["artifacts"][0]["parts"][0]["text"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn answer_json(&self) -> Value {
        serde_json::from_str(self.answer()).unwrap()
    }

    #[track_caller]
    pub fn status_text(&self) -> &str {
        self.task()["status"]["message"]["parts"][0]["text"].as_str().unwrap_or_default()
    }

    /// The reason of a failed task.
    #[track_caller]
    pub fn failure(&self) -> &str {
        assert_eq!(self.state(), "FAILED", "{:.500}", self.text);
        self.task()["status"]["message"]["metadata"][EXTENSION]["reason"].as_str().unwrap()
    }

    /// The HTTP status and the reason of a refusal.
    #[track_caller]
    pub fn refusal(&self) -> (u16, &str) {
        let error = &self.body["error"];
        let reason = error["data"][0]["reason"].as_str().or(error["details"][0]["reason"].as_str());
        (self.status, reason.unwrap_or_else(|| panic!("no refusal: {} {:.500}", self.status, self.text)))
    }

    pub fn code(&self) -> i64 {
        self.body["error"]["code"].as_i64().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
