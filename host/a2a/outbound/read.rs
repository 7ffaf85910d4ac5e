//! Replies and events from another agent.
//!
//! Servers mix the shapes of 1.0 and 0.3, wrap a task or do not, and leave out ids. So what a value is goes by the
//! keys that it has, whatever the card promised.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Protocol;
use crate::a2a::json::{non_empty, or_default};
use crate::a2a::text::excerpt;
use crate::a2a::v03::PartIn;
use crate::a2a::{
    Artifact, ArtifactUpdate, Json, MAX_ID_BYTES, Message, Object, Origin, Part, Role, State, Status, StatusUpdate,
    Task, Timestamp, Update,
};

/// A body that is not an error, out of its envelope if it had one.
pub struct Opened<'a> {
    pub id: Option<Value>,
    pub result: &'a str,
}

/// A body that holds no result.
#[derive(Debug)]
pub enum Fault {
    /// The agent's own word that it did not do it.
    Error {
        id: Option<Value>,
        code: Option<i64>,
        reason: Option<String>,
        message: String,
    },
    NotJson,
}

pub fn open(body: &str) -> Result<Opened<'_>, Fault> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        id: Option<Value>,
        #[serde(borrow)]
        result: Option<&'a RawValue>,
        error: Option<Value>,
        message: Option<Value>,
    }
    let Envelope { id, result, error, message } = serde_json::from_str(body).map_err(|_| Fault::NotJson)?;
    match (error, message) {
        (Some(error @ Value::Object(_)), _) => {
            let reason = error["data"][0]["reason"].as_str().or(error["details"][0]["reason"].as_str());
            let said = error["message"].as_str().unwrap_or("an error with no message");
            let message = reason.map_or(said.to_owned(), |reason| format!("{reason}: {said}"));
            Err(Fault::Error { id, code: error["code"].as_i64(), reason: reason.map(str::to_owned), message })
        }
        // Ethos' routes without JSON-RPC. Its tasks have an `error` too, but no `message`.
        (Some(Value::String(_)), Some(Value::String(message))) => {
            Err(Fault::Error { id, code: None, reason: None, message })
        }
        _ => Ok(Opened { id, result: result.map(RawValue::get).filter(|json| json.starts_with('{')).unwrap_or(body) }),
    }
}

/// A send's result, a task, or an event. `Err` says what is wrong with it.
pub fn read(protocol: Protocol, json: &str) -> Result<Update<String>, String> {
    if protocol.is_public() { parse::<Wire>(json)?.into_update() } else { parse::<Flat>(json)?.into_update() }
}

/// A page of tasks, and how many there are in all.
pub fn read_page(json: &str) -> Result<(Vec<Task<String>>, u64), String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        #[serde(default, deserialize_with = "or_default")]
        tasks: Vec<Wire>,
        #[serde(default, deserialize_with = "or_default")]
        total_size: u64,
    }
    let Page { tasks, total_size } = parse(json)?;
    Ok((tasks.into_iter().map(Wire::into_task).collect::<Result<_, _>>()?, total_size))
}

/// Every key of a task, a message, an artifact, an event, and their wrappers.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    task: Option<Box<Wire>>,
    message: Option<Box<Wire>>,
    status_update: Option<Box<Wire>>,
    artifact_update: Option<Box<Wire>>,
    #[serde(deserialize_with = "id")]
    id: Option<String>,
    #[serde(deserialize_with = "id")]
    task_id: Option<String>,
    #[serde(deserialize_with = "id")]
    context_id: Option<String>,
    status: Option<WireStatus>,
    artifacts: Option<Vec<Wire>>,
    history: Option<Vec<Wire>>,
    artifact: Option<Box<Wire>>,
    append: Option<bool>,
    last_chunk: Option<bool>,
    artifact_id: Option<String>,
    name: Option<String>,
    description: Option<String>,
    message_id: Option<String>,
    role: Option<Role>,
    parts: Option<Vec<AnyPart>>,
    metadata: Option<Object>,
}

#[derive(Deserialize)]
struct WireStatus {
    state: Json,
    message: Option<Box<Wire>>,
    timestamp: Option<String>,
}

struct AnyPart(Part);

/// A task of EYAS or Ethos, which is all text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Flat {
    #[serde(default, alias = "taskId", deserialize_with = "id")]
    id: Option<String>,
    #[serde(alias = "state")]
    status: Json,
    #[serde(alias = "text")]
    result: Option<String>,
    error: Option<String>,
}

impl Wire {
    fn into_update(mut self) -> Result<Update<String>, String> {
        let wrapped = [&mut self.task, &mut self.status_update, &mut self.artifact_update, &mut self.message];
        if let Some(inner) = wrapped.into_iter().find_map(Option::take) {
            return inner.into_update();
        }
        let task_id = self.task_id.clone().unwrap_or_default();
        let context_id = self.context_id.clone().unwrap_or_default();
        let append = self.append.unwrap_or_default();
        let last_chunk = self.last_chunk.unwrap_or_default();
        Ok(match (self.status.take(), self.artifact.take()) {
            (Some(status), _) if self.id.is_some() => Update::Task(Self { status: Some(status), ..self }.into_task()?),
            (Some(status), _) => {
                Update::Status(StatusUpdate { task_id, context_id, status: status.into_status()?, is_final: false })
            }
            (None, None) if self.parts.is_none() => return Err("it is no task, message or event".to_owned()),
            (None, None) if self.artifact_id.is_none() => Update::Message(self.into_message()),
            (None, artifact) => {
                let artifact = artifact.map_or(self, |inner| *inner).into_artifact();
                Update::Artifact(ArtifactUpdate { task_id, context_id, artifact, append, last_chunk })
            }
        })
    }

    fn into_task(self) -> Result<Task<String>, String> {
        Ok(Task {
            id: self.id.ok_or("a task has no id")?,
            context_id: self.context_id.unwrap_or_default(),
            status: self.status.ok_or("a task has no status")?.into_status()?,
            artifacts: self
                .artifacts
                .into_iter()
                .flatten()
                .map(Self::into_artifact)
                .filter(|made| !made.parts.is_empty())
                .collect(),
            history: self.history.into_iter().flatten().map(Self::into_message).collect(),
            origin: Origin::default(),
        })
    }

    fn into_message(self) -> Message {
        Message {
            message_id: self.message_id.unwrap_or_default(),
            context_id: self.context_id,
            task_id: self.task_id,
            metadata: self.metadata,
            ..Message::new(self.role.unwrap_or(Role::Agent), parts(self.parts))
        }
    }

    fn into_artifact(self) -> Artifact {
        let Self { artifact_id, name, description, metadata, .. } = self;
        let artifact_id = artifact_id.unwrap_or_default();
        let parts = parts(self.parts);
        Artifact { artifact_id, name, description, parts, extensions: Vec::new(), metadata }
    }
}

impl WireStatus {
    fn into_status(self) -> Result<Status, String> {
        Ok(Status {
            state: state(&self.state)?,
            message: self.message.map(|message| message.into_message()).filter(|message| !message.parts.is_empty()),
            timestamp: self.timestamp.and_then(|time| time.parse().ok()).unwrap_or_else(Timestamp::now),
        })
    }
}

impl Flat {
    fn into_update(self) -> Result<Update<String>, String> {
        let state = state(&self.status)?;
        let text = |text: String| vec![Part::text(text)];
        let (result, said) = match state {
            State::Completed => (self.result, None),
            _ => (None, self.error.or(self.result)),
        };
        let artifact = |parts| Artifact { artifact_id: "result".to_owned(), parts, ..Artifact::default() };
        Ok(Update::Task(Task {
            id: self.id.ok_or("a task has no id")?,
            context_id: String::new(),
            status: Status::now(state, said.map(|said| Message::new(Role::Agent, text(said)))),
            artifacts: result.map(text).map(artifact).into_iter().collect(),
            history: Vec::new(),
            origin: Origin::default(),
        }))
    }
}

impl<'de> Deserialize<'de> for AnyPart {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Marks {
            kind: Option<String>,
            file: Option<serde::de::IgnoredAny>,
        }
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let part = parse::<Marks>(raw.get()).and_then(|marks| match marks.kind.is_some() || marks.file.is_some() {
            true => parse::<PartIn>(raw.get()).map(|part| part.0),
            false => parse(raw.get()),
        });
        part.map(Self).map_err(D::Error::custom)
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| error.to_string())
}

fn parts(parts: Option<Vec<AnyPart>>) -> Vec<Part> {
    parts.into_iter().flatten().map(|part| part.0).filter(|part| !is_reasoning(part)).collect()
}

/// Google's ADK marks a model's thoughts with `adk_thought`, and frameworks built on it with their own prefix.
fn is_reasoning(part: &Part) -> bool {
    let metadata = part.metadata.as_ref().and_then(|metadata| metadata.decode::<serde_json::Map<String, Value>>().ok());
    metadata
        .into_iter()
        .flatten()
        .any(|(key, value)| key.rsplit(['_', '.', ':', '/']).next() == Some("thought") && value == true)
}

/// An id is stored, recorded and sent back, so it is bounded.
fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match non_empty(deserializer)? {
        Some(id) if id.len() > MAX_ID_BYTES => {
            Err(D::Error::custom(format!("an id is longer than {MAX_ID_BYTES} bytes")))
        }
        id => Ok(id),
    }
}

fn state(json: &Json) -> Result<State, String> {
    let name = json.as_str().trim_matches('"').trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-");
    let state = match name.as_str() {
        "pending" => Some(State::Submitted),
        // A state that the agent itself does not know has not ended.
        "running" | "unknown" | "unspecified" => Some(State::Working),
        "cancelled" => Some(State::Canceled),
        name => State::from_name(name).or_else(|| State::ALL.get(name.parse::<usize>().ok()?.checked_sub(1)?).copied()),
    };
    state.ok_or_else(|| format!("a task has the unknown state {}", excerpt(json.as_str(), 200)))
}
