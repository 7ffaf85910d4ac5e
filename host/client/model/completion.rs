//! Reads a chat completion, whole or event by event, and tells an answer from a failure that came with HTTP 200.

use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Map, Value};

use super::objection::words_of;
use super::{FunctionCall, Said};
use crate::client::{Cause, Error, Http};

/// The keys of a message that its provider may want back with its function calls.
const ATTACHED: [&str; 5] = ["reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content"];
/// The finish reasons of an answer that was cut at the bound on its tokens.
const OUT_OF_TOKENS: [&str; 3] = ["length", "model_length", "max_tokens"];
/// The starts of those of an answer that was withheld, and of one that the provider gave up on.
const FILTERED: [&str; 5] = ["content_filter", "refusal", "safety", "recitation", "prohibited_content"];
const GIVEN_UP: [&str; 5] =
    ["error", "abort", "insufficient_system_resource", "malformed_function_call", "function_call_filter"];
const MAX_CALLS: usize = 1_000;

/// What the model said, not yet scrubbed.
pub struct Completion {
    pub said: Said,
    pub is_truncated: bool,
    pub usage: Usage,
    pub(super) is_ollamas: bool,
}

/// Tokens, as far as the endpoint says.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub input: Option<u64>,
    pub total: Option<u64>,
}

pub(super) enum Fault {
    Unreadable(String),
    /// The provider's error, with the HTTP status that it names.
    Reported(String, Option<u16>),
    Filtered(String),
    CutOff,
}

#[derive(Default)]
pub(super) struct Reader {
    said: Said,
    /// The index that the provider gave each of the calls.
    indexes: Vec<Option<u64>>,
    has_choice: bool,
    finish_reason: Option<String>,
    /// An event has said that there is none yet.
    promises_finish_reason: bool,
    usage: Usage,
    pub is_ollamas: bool,
    is_done: bool,
    bytes: usize,
}

impl Reader {
    pub fn has_text(&self) -> bool {
        !self.said.text.is_empty()
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// About how much it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes a whole completion, or one event. Returns the text that it adds.
    pub fn read(&mut self, json: &str) -> Result<String, Fault> {
        if json.trim() == "[DONE]" {
            self.is_done = true;
            return Ok(String::new());
        }
        let mut reply: Value = serde_json::from_str(json).map_err(|_| Fault::Unreadable(json.to_owned()))?;
        let is_error = reply["object"] == "error" || reply["choices"].is_null() && words_of(&reply).is_some();
        let errors = [&reply["error"], &reply[0]["error"], &reply["choices"][0]["error"]];
        let error = errors.into_iter().find(|error| !error.is_null()).or(is_error.then_some(&reply));
        if let Some(error) = error {
            let status = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
            let status = status.filter(|status| (400..600).contains(status)).map(|status| status as u16);
            return Err(Fault::Reported(words_of(error).unwrap_or_else(|| error.to_string()), status));
        }
        if !reply["choices"].is_array() && reply["usage"].is_null() && !self.has_choice {
            return Err(Fault::Unreadable(json.to_owned()));
        }
        self.is_ollamas |= reply["system_fingerprint"] == "fp_ollama";
        self.read_usage(&reply["usage"]);
        let Some(choice) = reply.pointer_mut("/choices/0").and_then(Value::as_object_mut) else {
            return Ok(String::new());
        };
        self.promises_finish_reason |= choice.get("finish_reason").is_some_and(Value::is_null);
        if let Some(reason) = choice.get("finish_reason").and_then(Value::as_str).filter(|reason| !reason.is_empty()) {
            let reason = reason.to_lowercase();
            if FILTERED.iter().any(|start| reason.starts_with(start)) {
                return Err(Fault::Filtered(reason));
            }
            if GIVEN_UP.iter().any(|start| reason.starts_with(start)) {
                return Err(Fault::Reported(format!("it gave up, with the finish reason {reason}"), None));
            }
            self.finish_reason = Some(reason);
        }
        let before = self.said.text.len();
        let is_whole = !choice.get("delta").is_some_and(Value::is_object);
        if let Some(Value::Object(message)) = choice.remove(if is_whole { "message" } else { "delta" }) {
            self.has_choice = true;
            self.read_message(message, is_whole)?;
        }
        Ok(self.said.text[before..].to_owned())
    }

    pub fn finish(&mut self, was_a_stream: bool) -> Result<Completion, Fault> {
        // Ollama tells of an error in the middle of a stream only by ending it, and llama.cpp has done so in a line that
        // is no part of an event.
        if was_a_stream && self.finish_reason.is_none() && (!self.is_done || self.promises_finish_reason) {
            return Err(Fault::CutOff);
        }
        if !self.has_choice {
            return Err(Fault::Unreadable("it has no message".to_owned()));
        }
        let mut said = std::mem::take(&mut self.said);
        if said.attached.contains_key("reasoning_details") {
            said.attached.remove("reasoning");
        }
        said.calls.iter_mut().filter(|call| ["", "null"].contains(&&*call.id)).for_each(FunctionCall::make_up_id);
        let is_truncated = self.finish_reason.as_deref().is_some_and(|reason| OUT_OF_TOKENS.contains(&reason));
        Ok(Completion { said, is_truncated, usage: self.usage, is_ollamas: self.is_ollamas })
    }

    fn read_usage(&mut self, usage: &Value) {
        let input = usage["prompt_tokens"].as_u64();
        let total = usage["total_tokens"].as_u64().or_else(|| input?.checked_add(usage["completion_tokens"].as_u64()?));
        // Some gateways fill in zeros.
        if total.is_some_and(|total| total > 0) {
            self.usage = Usage { input, total };
        }
    }

    fn read_message(&mut self, mut message: Map<String, Value>, is_whole: bool) -> Result<(), Fault> {
        let content = message.remove("content").filter(|content| !content.is_null()).or(message.remove("refusal"));
        match content.unwrap_or_default() {
            Value::String(text) => self.add_text(&text),
            Value::Array(parts) => {
                for part in parts {
                    match part["text"].as_str().filter(|_| part["type"] != "thinking") {
                        Some(text) => self.add_text(text),
                        None => self.attach("content", vec![part].into()),
                    }
                }
            }
            _ => {}
        }
        for (key, value) in ATTACHED.into_iter().filter_map(|key| Some((key, message.remove(key)?))) {
            self.attach(key, value);
        }
        if let Some(Value::Array(calls)) = message.remove("tool_calls") {
            calls.into_iter().try_for_each(|call| self.read_call(call, is_whole))?;
        }
        Ok(())
    }

    fn add_text(&mut self, text: &str) {
        self.bytes += text.len();
        self.said.text += text;
    }

    fn attach(&mut self, key: &str, value: Value) {
        if !value.is_null() {
            self.bytes += value.to_string().len();
            merge(self.said.attached.entry(key).or_insert(Value::Null), value);
        }
    }

    /// Gemini gives no index, and Ollama has given every call the same one, so a new id also starts a new call.
    fn read_call(&mut self, call: Value, is_whole: bool) -> Result<(), Fault> {
        self.bytes += call.to_string().len();
        let Value::Object(mut call) = call else { return Err(Fault::Unreadable(call.to_string())) };
        let index = call.remove("index").and_then(|index| index.as_u64());
        let id = call.remove("id").as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        let function = call.remove("function").unwrap_or_default();
        let name = function["name"].as_str().unwrap_or_default();
        let arguments = match &function["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            parsed => parsed.to_string(),
        };
        let goes_on = |known: &FunctionCall| match (id.as_str(), name) {
            (_, "") => true,
            ("" | "null", _) => {
                known.name.is_empty() || index.is_some() && known.name == name && !is_complete(&known.arguments)
            }
            (id, _) => known.id == id && !is_complete(&known.arguments),
        };
        let latest = self.indexes.iter().rposition(|known| index.is_none() || *known == index);
        let known = match latest.filter(|place| !is_whole && goes_on(&self.said.calls[*place])) {
            Some(place) => &mut self.said.calls[place],
            None if self.indexes.len() == MAX_CALLS => {
                return Err(Fault::Unreadable(format!("it has more than {MAX_CALLS} function calls")));
            }
            None => {
                self.indexes.push(index);
                self.said.calls.push_mut(FunctionCall { id, ..FunctionCall::default() })
            }
        };
        if !name.is_empty() {
            known.name = name.to_owned();
        }
        known.arguments += &arguments;
        known.attached.extend(call.into_iter().filter(|(key, value)| key != "type" && !value.is_null()));
        Ok(())
    }
}

impl FunctionCall {
    /// Mistral's templates take no other form than nine letters or digits.
    pub fn make_up_id(&mut self) {
        self.id = Alphanumeric.sample_string(&mut rand::rng(), 9);
    }
}

impl Fault {
    pub fn into_error(self, http: &Http) -> Error {
        match self {
            Self::Unreadable(text) => {
                Cause::InvalidReply.because(format!("it is no chat completion: {}", http.quote(&text)))
            }
            Self::Reported(words, status) => {
                let body = Some(http.scrubber.text(&words).into());
                Error { status: status.or(Some(200)), body, ..Cause::ModelFailed.because("it reported an error") }
            }
            Self::Filtered(reason) => {
                Cause::ContentFiltered.because(format!("the provider withheld the answer: {}", http.quote(&reason)))
            }
            Self::CutOff => Cause::Broken.because("the stream ended before the answer did"),
        }
    }
}

fn is_complete(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok()
}

/// Adds an event's piece to what came before. Text runs on, and so does an item of a list that only continues the last one.
fn merge(known: &mut Value, piece: Value) {
    match (known, piece) {
        (Value::String(known), Value::String(piece)) => *known += &piece,
        (Value::Array(known), Value::Array(pieces)) => {
            for piece in pieces {
                match known.last_mut().filter(|last| continues(last, &piece)) {
                    Some(last) => merge(last, piece),
                    None => known.push(piece),
                }
            }
        }
        (Value::Object(known), Value::Object(piece)) => {
            for (key, value) in piece.into_iter().filter(|(_, value)| !value.is_null()) {
                let runs_on = ["text", "summary", "thinking"].contains(&&*key) || value.is_object();
                match known.entry(key).or_insert(Value::Null) {
                    known if runs_on => merge(known, value),
                    known if value != "" || known.is_null() => *known = value,
                    _ => {}
                }
            }
        }
        (known, piece) => *known = piece,
    }
}

/// A signature ends the reasoning that it is for.
fn continues(last: &Value, piece: &Value) -> bool {
    let is_text = ["reasoning.text", "reasoning.summary", "thinking", "text"].iter().any(|kind| piece["type"] == *kind);
    let is_signed = last["signature"].as_str().is_some_and(|signature| !signature.is_empty());
    is_text && !is_signed && last["type"] == piece["type"] && last["index"] == piece["index"]
}
