//! The codec for OpenAI's chat completions, in which a model's name is an agent's, or `agent/skill`.

use base64::Engine;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::json::{Bounded, MAX_ITEMS, body_text, not_json};
use super::text::excerpt;
use super::{
    Answer, Content, Dialect, Event, Message, Part, Reason, Refusal, Role, SendRequest, State, Status, StatusUpdate,
    Task, TaskId, Timestamp, Update, Wait,
};

/// A failed task is no fault of the server's, and clients would run it again after a 5xx.
const FAILED: u16 = 422;
pub(super) const STILL_WORKING: &str = "This task has not ended yet.";
/// With a task's id and `.)`, it ends the reply for a task that goes on by itself.
const RESULT_HINT: &str = "(Send any message to get the result of task ";
const MAX_MESSAGES: usize = 10_000;
/// Over all messages.
const MAX_PARTS: usize = 2 * MAX_MESSAGES;

/// What is needed to answer one request.
pub struct Chat {
    model: String,
    task: Option<TaskId>,
    created: i64,
    has_said: bool,
    /// Whether a stream ends with its `usage`.
    wants_usage: bool,
}

#[derive(Deserialize)]
struct Request<'a> {
    model: String,
    #[serde(borrow)]
    messages: Bounded<Turn<'a>, MAX_MESSAGES>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    n: Option<u32>,
    user: Option<String>,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
struct Turn<'a> {
    role: String,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ContentPart {
    text: Option<String>,
    image_url: Option<Image>,
    file: Option<File>,
}

#[derive(Deserialize)]
struct File {
    filename: Option<String>,
    file_data: String,
}

#[derive(Deserialize)]
struct Image {
    url: String,
}

/// Sampling settings and tools are for a model, and an agent has its own.
pub fn decode(body: &[u8]) -> Result<(Chat, SendRequest), Refusal> {
    let unreadable = |error: serde_json::Error| {
        if error.is_data() { invalid(&excerpt(&error.to_string(), 200)) } else { not_json(&error) }
    };
    let Request { model, messages: Bounded(messages), stream, stream_options, n, user } =
        serde_json::from_str(body_text(body)?).map_err(unreadable)?;
    if n.is_some_and(|n| n != 1) {
        return Err(invalid("`n` must be 1"));
    }
    if messages.last().is_none_or(|last| last.role != "user") {
        return Err(invalid("`messages` must end with the user's"));
    }
    // Front ends put retrieved pages into the system message.
    let mut others_messages = std::collections::HashSet::new();
    let mut history = Vec::with_capacity(messages.len());
    let mut parts = 0;
    for turn in messages {
        let is_others = !["user", "assistant"].contains(&&*turn.role);
        let message = history.push_mut(turn.into_message()?);
        others_messages.extend((is_others && !message.parts.is_empty()).then(|| message.message_id.clone()));
        parts += message.parts.len();
        if parts > MAX_PARTS {
            return Err(invalid(&format!("`messages` may have {MAX_PARTS} parts in all at most")));
        }
    }
    let mut message = history.pop().ok_or_else(|| invalid("`messages` is empty"))?;
    message.task_id = history.last().and_then(awaited_task).map(|task| task.to_string());
    // What was said only to wait for a result is no part of the conversation.
    let mut follows_hint = false;
    history.retain(|said| {
        let is_hint = awaited_task(said).is_some();
        !std::mem::replace(&mut follows_hint, is_hint) && !is_hint
    });
    history.retain(|message| !message.parts.is_empty());
    let request = SendRequest {
        dialect: Dialect::Chat,
        wait: if stream == Some(true) { Wait::Stream } else { Wait::UntilSettled },
        skill: model.split_once('/').map(|(_, skill)| skill.to_owned()),
        history: Some(history),
        end_user: user,
        others_messages,
        asks_for_result: message.task_id.is_some(),
        ..SendRequest::new(message)
    };
    let wants_usage = stream_options.is_some_and(|options| options.include_usage == Some(true));
    Ok((Chat { model, task: None, created: Timestamp::now().millis() / 1000, has_said: false, wants_usage }, request))
}

pub fn models(names: impl Iterator<Item = String>) -> Vec<Value> {
    names.map(|name| json!({ "id": name, "object": "model", "created": 0, "owned_by": "writ" })).collect()
}

/// The HTTP status and the body.
pub fn refusal(refusal: &Refusal) -> (u16, String) {
    (refusal.reason.in_rest().0, error(refusal.reason.name(), &refusal.message))
}

impl Chat {
    pub fn agent(&self) -> &str {
        self.model.split('/').next().unwrap_or_default()
    }

    /// The HTTP status and the body. A task that has paused answers with its question. `tokens` are those that its
    /// model read and wrote.
    pub fn reply(&mut self, answer: &Answer, tokens: (u64, u64)) -> (u16, String) {
        if let Some(task) = answer.task() {
            self.task = Some(task.id);
            if task.status.state.is_failure() {
                return (FAILED, failure(&task.status));
            }
        }
        let content = answer.task().and_then(|task| self.waiting_text(&task.status)).unwrap_or_else(|| answer.text());
        let choice =
            json!({ "index": 0, "message": { "role": "assistant", "content": content }, "finish_reason": "stop" });
        (200, self.envelope("chat.completion", Some(choice), Some(tokens)))
    }

    /// The same as server-sent events, for a stream that has not seen the task run.
    pub fn reply_as_events(&mut self, task: Task, tokens: (u64, u64)) -> String {
        let Task { id, context_id, status, artifacts, .. } = task.clone();
        let artifacts = artifacts.into_iter().filter(|_| status.state == State::Completed);
        let made = artifacts.filter_map(|artifact| {
            Update::of(Event::Artifact { artifact, append: false, last: true }, id, &context_id)
        });
        let mut updates = Vec::from_iter([Update::Task(task)].into_iter().chain(made));
        updates.push(Update::Status(StatusUpdate { task_id: id, context_id, status, is_final: true }));
        let tokens = self.wants_usage.then_some(tokens);
        updates.iter().map(|update| self.events(update, tokens)).collect()
    }

    /// The task whose `tokens` the events of `update` need, if they do.
    pub fn counts_tokens_at(&self, update: &Update) -> Option<TaskId> {
        self.task.filter(|_| self.wants_usage && matches!(update, Update::Status(update) if update.is_final))
    }

    /// The server-sent events that tell of `update`, if any do.
    pub fn events(&mut self, update: &Update, tokens: Option<(u64, u64)>) -> String {
        let data = match update {
            Update::Task(task) => {
                self.task = Some(task.id);
                vec![self.chunk(json!({ "role": "assistant", "content": "" }), None)]
            }
            Update::Artifact(update) => vec![self.say(&Part::join(&update.artifact.parts), update.append)],
            Update::Status(update) if update.status.state.is_failure() => vec![failure(&update.status)],
            Update::Status(update) if update.is_final => {
                let is_told =
                    update.status.state == State::Completed && self.has_said || update.status.message.is_none();
                let text = self.waiting_text(&update.status).or_else(|| (!is_told).then(|| update.status.text()));
                let last = text.map(|text| self.say(&text, false));
                let usage = tokens.map(|tokens| self.envelope("chat.completion.chunk", None, Some(tokens)));
                [last, Some(self.chunk(json!({}), Some("stop"))), usage, Some("[DONE]".to_owned())]
                    .into_iter()
                    .flatten()
                    .collect()
            }
            Update::Status(_) | Update::Message(_) => Vec::new(),
        };
        data.iter().map(|data| format!("data: {data}\n\n")).collect()
    }

    fn waiting_text(&self, status: &Status) -> Option<String> {
        let task = self.task.filter(|_| status.goes_on_by_itself())?;
        let stands = if status.state.is_paused() { status.text() } else { STILL_WORKING.to_owned() };
        Some(format!("{stands}\n\n{RESULT_HINT}{task}.)"))
    }

    fn say(&mut self, text: &str, runs_on: bool) -> String {
        let gap = if std::mem::replace(&mut self.has_said, true) && !runs_on { "\n" } else { "" };
        self.chunk(json!({ "content": format!("{gap}{text}") }), None)
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> String {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
        self.envelope("chat.completion.chunk", Some(choice), None)
    }

    fn envelope(&self, object: &str, choice: Option<Value>, tokens: Option<(u64, u64)>) -> String {
        let id = format!("chatcmpl-{}", self.task.map(|id| id.to_string()).unwrap_or_default());
        let choices = choice.as_slice();
        let mut envelope =
            json!({ "id": id, "object": object, "created": self.created, "model": self.model, "choices": choices });
        if let Some((input, output)) = tokens {
            envelope["usage"] =
                json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output });
        }
        envelope.to_string()
    }
}

impl Turn<'_> {
    /// A caller's system message is as untrusted as the rest of what it sends.
    fn into_message(self) -> Result<Message, Refusal> {
        let unreadable = || {
            invalid(&format!(
                "a message's content must be text, an `image_url` or a `file` with its data, in {MAX_ITEMS} parts at most"
            ))
        };
        let part = |part| match part {
            ContentPart { text: Some(text), .. } => Some(Part::text(text)),
            ContentPart { file: Some(File { filename, file_data }), .. } => {
                Some(Part { filename, ..embedded(&file_data)? })
            }
            ContentPart { image_url, .. } => {
                image_url.map(|Image { url }| embedded(&url).unwrap_or(Content::Url(url).into()))
            }
        };
        let parts = match self.content.map(RawValue::get) {
            None => Some(Vec::new()),
            Some(json) if json.starts_with('"') => {
                serde_json::from_str::<String>(json).ok().map(|text| vec![Part::text(text)])
            }
            Some(json) if json.starts_with('[') => serde_json::from_str::<Bounded<_, MAX_ITEMS>>(json)
                .ok()
                .and_then(|list| list.0.into_iter().map(part).collect()),
            Some(json) => serde_json::from_str(json).ok().and_then(part).map(|part| vec![part]),
        };
        let parts = parts.ok_or_else(unreadable)?;
        Ok(Message::new(if self.role == "assistant" { Role::Agent } else { Role::User }, parts))
    }
}

/// The task whose result the next message asks for.
fn awaited_task(said: &Message) -> Option<TaskId> {
    let Content::Text(text) = &said.parts.last().filter(|_| said.role == Role::Agent)?.content else { return None };
    let (_, hinted) = text.trim_end().strip_suffix(".)")?.rsplit_once(RESULT_HINT)?;
    TaskId::parse(hinted)
}

/// The file in a `data:` URL.
fn embedded(url: &str) -> Option<Part> {
    let (media_type, base64) = url.strip_prefix("data:")?.split_once(";base64,")?;
    let bytes = base64::engine::general_purpose::STANDARD.decode(base64).ok()?;
    Some(Part { media_type: (!media_type.is_empty()).then(|| media_type.to_owned()), ..Content::Raw(bytes).into() })
}

fn failure(status: &Status) -> String {
    let metadata = status
        .message
        .as_ref()
        .and_then(|message| message.metadata.as_ref()?.decode::<Value>().ok())
        .unwrap_or_default();
    let code =
        metadata[super::EXTENSION]["reason"].as_str().map_or_else(|| status.state.name().to_uppercase(), str::to_owned);
    error(
        &code,
        &Some(status.text())
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| format!("the task was {}", status.state.name())),
    )
}

fn error(code: &str, message: &str) -> String {
    json!({ "error": { "message": message, "type": "writ_error", "code": code, "param": null } }).to_string()
}

fn invalid(message: &str) -> Refusal {
    Reason::InvalidParams.because(message)
}
