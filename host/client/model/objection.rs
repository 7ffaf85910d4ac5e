//! A provider's error: its own words, whether it may pass, and what to change in the request if it will not.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use url::Url;

use super::prompt::{UNSEEN, content, parts_of};
use crate::client::{Cause, Error, Http};
use crate::policy::Model;

/// An answer without these means the same. One without `stop`, `response_format` or `tool_choice` would not.
const DISPENSABLE: [&str; 8] =
    ["temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty", "stream_options", "stream"];
/// One of these is in each known refusal of an image or a PDF.
const ABOUT_FILES: [&str; 7] =
    ["image", "multimodal", "vision", "content part", "content[].type", "invalid message format", "unknown variant"];
/// A skill chooses the values of its options.
const MAX_REMEMBERED: usize = 64;

#[derive(Clone, PartialEq)]
pub(super) enum Adjustment {
    /// With its value, since another skill's may be one that the provider takes.
    LeaveOut(&'static str, Value),
    /// OpenAI's newer models refuse `max_tokens`, which is the only name that some others know.
    RenameBound,
    /// Never remembered: the fault may be the file's.
    LeaveOutFiles,
}

/// What each endpoint's model has refused since this process started.
#[derive(Default)]
pub(in crate::client) struct Adjustments(Mutex<HashMap<(Url, String), Vec<Adjustment>>>);

impl Adjustments {
    pub(super) fn of(&self, model: &Model) -> Vec<Adjustment> {
        self.all().get(&(model.url.clone(), model.id.clone())).cloned().unwrap_or_default()
    }

    pub(super) fn remember(&self, model: &Model, learned: Vec<Adjustment>) {
        for adjustment in learned.into_iter().filter(|adjustment| *adjustment != Adjustment::LeaveOutFiles) {
            let mut all = self.all();
            let known = all.entry((model.url.clone(), model.id.clone())).or_default();
            if known.len() < MAX_REMEMBERED && !known.contains(&adjustment) {
                known.push(adjustment);
            }
        }
    }

    fn all(&self) -> MutexGuard<'_, HashMap<(Url, String), Vec<Adjustment>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Adjustment {
    /// It takes something out of the request, so asking again comes to an end.
    pub fn for_objection(error: &Error, request: &Value) -> Option<Self> {
        let words = error.body.as_deref().unwrap_or_default().to_lowercase();
        let names = |key: &str| words.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == key);
        if matches!(error.status, Some(400 | 422)) {
            if names("max_completion_tokens") && request.get("max_tokens").is_some() {
                return Some(Self::RenameBound);
            }
            // Where two cannot go together, or one needs the other, leaving out the first may be enough.
            if let Some(key) = DISPENSABLE.into_iter().find(|key| names(key) && request.get(key).is_some()) {
                return Some(Self::LeaveOut(key, request[key].clone()));
            }
        }
        // llama.cpp says so with a 500, and OpenRouter with a 404.
        let is_about_files = matches!(error.status, Some(400 | 404 | 415 | 422 | 500))
            && (ABOUT_FILES.iter().any(|sign| words.contains(sign)) || names("file") || names("pdf"));
        (is_about_files && has_any_files(request)).then_some(Self::LeaveOutFiles)
    }

    pub fn apply(&self, request: &mut Value) {
        let Value::Object(request) = request else { return };
        match self {
            Self::LeaveOut(key, value) if request.get(*key) == Some(value) => {
                request.remove(*key);
                if *key == "stream" {
                    request.remove("stream_options");
                }
            }
            Self::LeaveOut(..) => {}
            Self::RenameBound => {
                let most = request.remove("max_tokens");
                request.extend(most.map(|most| ("max_completion_tokens".to_owned(), most)));
            }
            Self::LeaveOutFiles => {
                let messages = request.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten();
                for message in messages.filter(|message| has_files(message)) {
                    let as_text = |part: Value| if part["type"] == "text" { part } else { json!({ "text": UNSEEN }) };
                    message["content"] = content(parts_of(&message["content"]).into_iter().map(as_text).collect());
                }
            }
        }
    }
}

impl fmt::Display for Adjustment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeaveOut(key, _) => write!(f, "`{key}` is left out"),
            Self::RenameBound => f.write_str("`max_tokens` is sent as `max_completion_tokens`"),
            Self::LeaveOutFiles => f.write_str("the model is told that it cannot see the message's files"),
        }
    }
}

/// Whether the same request may be answered later. OpenAI also says with a 429 that the account has no credit, or that
/// the request is larger than its whole rate limit.
pub(super) fn may_pass(error: &Error) -> bool {
    let words = error.body.as_deref().unwrap_or_default();
    let is_for_good = ["insufficient_quota", "Request too large"].iter().any(|sign| words.contains(sign));
    matches!(error.status, Some(408 | 429 | 500 | 502..)) && !is_for_good
}

/// Puts the provider's message in the place of the body that it came in.
pub(super) fn in_own_words(error: Error, http: &Http) -> Error {
    let Some(status) = error.status else { return error };
    let words = error.body.as_deref().and_then(|body| words_of(&serde_json::from_str(body).ok()?));
    // Undoing JSON's escapes may bring a secret to light.
    let body = words.map(|words| http.scrubber.text(&words).into()).or(error.body);
    let is_filtered = status == 400 && body.as_deref().is_some_and(|words: &str| words.contains("content_filter"));
    let cause = if is_filtered { Cause::ContentFiltered } else { Cause::ModelFailed };
    Error { cause, body, ..error }
}

/// The message in an error of any known shape, with its code and the parameter that it is about. It leaves out the
/// request, which validators repeat.
pub(super) fn words_of(error: &Value) -> Option<String> {
    match error {
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        Value::Array(items) => {
            Some(Vec::from_iter(items.iter().filter_map(words_of)).join("; ")).filter(|text| !text.is_empty())
        }
        Value::Object(_) => {
            let words =
                ["error", "message", "detail", "msg", "errors"].into_iter().filter_map(|key| words_of(&error[key]));
            // OpenRouter has the words of the provider behind it there.
            let raw = error["metadata"]["raw"].as_str();
            let upstream =
                raw.map(|raw| serde_json::from_str(raw).ok().and_then(|raw| words_of(&raw)).unwrap_or(raw.to_owned()));
            let words = Some(Vec::from_iter(words.chain(upstream)).join(": ")).filter(|text| !text.is_empty())?;
            let place = error["loc"].as_array().and_then(|path| path.iter().rev().find(|step| step.is_string()));
            let labels = [&error["code"], &error["param"]].into_iter().chain(place).filter_map(Value::as_str);
            let labels = Vec::from_iter(labels.filter(|label| !words.contains(label)));
            Some(if labels.is_empty() { words } else { format!("{words} ({})", labels.join(", ")) })
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => None,
    }
}

pub(super) fn has_any_files(request: &Value) -> bool {
    request["messages"].as_array().into_iter().flatten().any(has_files)
}

fn has_files(message: &Value) -> bool {
    message["role"] == "user" && message["content"].is_array()
}
