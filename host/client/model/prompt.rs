//! What a model is asked, and the request that says so in the form which the strictest providers take.

use base64::Engine;
use serde_json::{Map, Value, json};

use crate::a2a::Json;
use crate::policy::Model;

/// The keys of a request that are the host's to set.
const HOSTS_KEYS: [&str; 7] = ["model", "messages", "tools", "stream", "stream_options", "n", "max_completion_tokens"];
/// The first bytes of the files that models take, with their media types. What a caller says a file is does not count.
const SIGNATURES: [(&[u8], &str); 4] =
    [(b"\x89PNG\r\n", "image/png"), (b"\xff\xd8\xff", "image/jpeg"), (b"GIF8", "image/gif"), (b"%PDF-", PDF)];
const PDF: &str = "application/pdf";
pub(super) const UNSEEN: &str =
    "[A file was attached here, which this model cannot take. Say so if the answer needs it.]";

#[derive(Default)]
pub struct Prompt {
    pub system: String,
    pub turns: Vec<Turn>,
    /// Each with its `name`, `description` and `parameters`.
    pub functions: Vec<Value>,
    /// The skill's. The operator's come before them.
    pub options: Map<String, Value>,
}

pub enum Turn {
    User { text: String, files: Vec<File> },
    Assistant(Said),
    Returned { id: String, output: String },
}

#[derive(Clone, Default)]
pub struct Said {
    pub text: String,
    pub calls: Vec<FunctionCall>,
    /// What the provider added to the message, and wants back with its calls, such as the model's reasoning.
    pub attached: Map<String, Value>,
}

#[derive(Clone, Default)]
pub struct FunctionCall {
    pub id: String,
    pub name: String,
    /// They may not be JSON.
    pub arguments: String,
    /// What the provider added to the call, such as a signature.
    pub attached: Map<String, Value>,
}

/// An image or a PDF.
pub struct File {
    media_type: &'static str,
    bytes: Vec<u8>,
}

/// For one that the operator sets.
pub fn check_option(key: &str, value: &Value) -> Result<(), String> {
    if HOSTS_KEYS.contains(&key) {
        let fix = if key == "max_completion_tokens" { "set `max_tokens`" } else { "leave it out" };
        return Err(format!("`{key}` is the host's to set; {fix}"));
    }
    if key == "max_tokens" && value.as_u64().is_none_or(|most| most == 0) {
        return Err("`max_tokens` must be a whole number above 0".to_owned());
    }
    Json::of_foreign(&json!({ key: value })).map(drop).map_err(|error| format!("the option cannot be stored: {error}"))
}

impl File {
    /// `None` for any other kind of file.
    pub fn new(bytes: Vec<u8>) -> Option<Self> {
        let webp = (bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP")).then_some("image/webp");
        let known = SIGNATURES.iter().find(|(start, _)| bytes.starts_with(start)).map(|(_, media_type)| *media_type);
        Some(Self { media_type: known.or(webp)?, bytes })
    }

    /// `None` if this provider would drop it without a word.
    fn part(&self, provider: &str) -> Option<Value> {
        let url = format!(
            "data:{};base64,{}",
            self.media_type,
            base64::engine::general_purpose::STANDARD.encode(&self.bytes)
        );
        Some(match (self.media_type, provider) {
            (PDF, "api.anthropic.com") => return None,
            (PDF, "api.mistral.ai") => json!({ "type": "document_url", "document_url": url }),
            // The name is the caller's text, which would stand here outside the fence.
            (PDF, host) if host != "generativelanguage.googleapis.com" => {
                json!({ "type": "file", "file": { "filename": "document.pdf", "file_data": url } })
            }
            _ => json!({ "type": "image_url", "image_url": { "url": url } }),
        })
    }
}

impl Prompt {
    /// Of all its text, and of its files.
    pub fn sizes(&self) -> (usize, Vec<usize>) {
        let mut text = self.system.len() + self.functions.iter().map(|it| it.to_string().len()).sum::<usize>();
        let mut files = Vec::new();
        for turn in &self.turns {
            text += match turn {
                Turn::User { text, files: own } => {
                    files.extend(own.iter().map(|file| file.bytes.len()));
                    text.len()
                }
                Turn::Assistant(said) => said.bytes(),
                Turn::Returned { id, output } => id.len() + output.len(),
            };
        }
        (text, files)
    }

    pub(super) fn request(
        &self,
        model: &Model,
        most_tokens: u64,
        is_streamed: bool,
        warn: &mut dyn FnMut(String),
    ) -> Value {
        let provider = model.url.host_str().unwrap_or_default();
        let mut request = self.options.clone();
        if provider == "openrouter.ai" {
            // It would otherwise cut the middle out of a prompt that is too long for a small model.
            request.insert("plugins".to_owned(), json!([{ "id": "context-compression", "enabled": false }]));
        }
        request.extend(model.options.clone());
        request.retain(|_, value| !value.is_null());
        let mut request = Value::from(request);
        request["model"] = model.id.as_str().into();
        request["max_tokens"] = most_tokens.into();
        request["messages"] = self.messages(provider, warn).into();
        if !self.functions.is_empty() {
            request["tools"] = self.functions.iter().map(|it| json!({ "type": "function", "function": it })).collect();
        }
        if is_streamed {
            request["stream"] = true.into();
            request["stream_options"] = json!({ "include_usage": true });
        }
        request
    }

    /// Gemma's and Mistral's templates want the user and the assistant in turn, beginning with the user. A function's
    /// call and its results count as part of the assistant's turn, which needs words to end it.
    fn messages(&self, provider: &str, warn: &mut dyn FnMut(String)) -> Vec<Value> {
        let mut messages = vec![json!({ "role": "system", "content": self.system })];
        let filler = |role: &str, text: &str| json!({ "role": role, "content": text });
        for turn in &self.turns {
            let last = messages.last().map(|last| (last["role"].clone(), last.get("tool_calls").is_some()));
            let (role, has_calls) = last.unwrap_or_default();
            match turn {
                Turn::User { text, files } => {
                    let mut parts = vec![json!({ "type": "text", "text": text })];
                    for file in files {
                        parts.push(file.part(provider).unwrap_or_else(|| {
                            warn("its endpoint takes no PDF, so the model was told that it cannot see one".to_owned());
                            json!({ "type": "text", "text": UNSEEN })
                        }));
                    }
                    if role == "tool" {
                        messages.push(filler("assistant", "I have the results."));
                    }
                    let earlier = messages.pop_if(|last| last["role"] == "user");
                    let earlier = earlier.iter().flat_map(|message| parts_of(&message["content"]));
                    messages.push(json!({ "role": "user", "content": content(earlier.chain(parts).collect()) }));
                }
                Turn::Assistant(said) if said.calls.is_empty() && said.text.trim().is_empty() => {}
                Turn::Assistant(said) => {
                    if role == "system" {
                        messages.push(filler("user", "(The conversation so far follows.)"));
                    }
                    let earlier = messages.pop_if(|_| role == "assistant" && !has_calls);
                    let earlier = earlier.as_ref().and_then(|message| message["content"].as_str());
                    messages.push(said.message(earlier));
                }
                Turn::Returned { id, output } => {
                    messages.push(json!({ "role": "tool", "tool_call_id": id, "content": output }))
                }
            }
        }
        if messages.len() == 1 {
            messages.push(filler("user", "Follow your instructions."));
        }
        messages
    }
}

impl Said {
    pub fn bytes(&self) -> usize {
        let attached = |map: &Map<String, Value>| map.values().map(|value| value.to_string().len()).sum::<usize>();
        let of_call =
            |call: &FunctionCall| call.id.len() + call.name.len() + call.arguments.len() + attached(&call.attached);
        self.text.len() + attached(&self.attached) + self.calls.iter().map(of_call).sum::<usize>()
    }

    fn message(&self, earlier: Option<&str>) -> Value {
        let mut message = Value::from(self.attached.clone());
        let text =
            Vec::from_iter(earlier.into_iter().chain([&*self.text]).filter(|text| !text.is_empty())).join("\n\n");
        message["role"] = "assistant".into();
        // Mistral's reasoning comes as parts of the content.
        message["content"] = match message["content"].take() {
            Value::Array(mut parts) => {
                parts.extend((!text.is_empty()).then(|| json!({ "type": "text", "text": text })));
                parts.into()
            }
            _ => text.into(),
        };
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.iter().map(FunctionCall::to_json).collect();
        }
        message
    }
}

impl FunctionCall {
    /// Providers read the arguments again, and refuse any that are no JSON object.
    fn to_json(&self) -> Value {
        let is_object = serde_json::from_str::<Map<String, Value>>(&self.arguments).is_ok();
        let mut call = Value::from(self.attached.clone());
        call["id"] = self.id.as_str().into();
        call["type"] = "function".into();
        call["function"] = json!({ "name": self.name, "arguments": if is_object { &self.arguments } else { "{}" } });
        call
    }
}

pub(super) fn parts_of(content: &Value) -> Vec<Value> {
    content.as_array().cloned().unwrap_or_else(|| vec![json!({ "type": "text", "text": content })])
}

/// Not every endpoint takes a list, so text alone is one string.
pub(super) fn content(parts: Vec<Value>) -> Value {
    match parts.iter().map(|part| part["text"].as_str()).collect::<Option<Vec<_>>>() {
        Some(texts) => texts.join("\n\n").into(),
        None => parts.into(),
    }
}
