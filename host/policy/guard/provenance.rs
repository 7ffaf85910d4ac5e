//! Where a task's text came from: what has steered it, and which text may name its targets.

use serde::{Deserialize, Serialize};

use super::links::unescape;
use crate::a2a::{Content, Message, Role, STEERED_EXTENSION, SendRequest};

/// Of one turn. A text that would pass it names no targets.
const MAX_TRUSTED_BYTES: usize = 1 << 20;
/// With white space, these end a name.
const SEPARATORS: &str = "\"<>()[]{},;|`“”«»、。，；（）「」";

/// What the answer to an action does to its task.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Steers,
    SteersNothing,
    /// It steers nothing, and is trusted text. What a steered task stored there is neither.
    NamesTargets,
    /// It steers nothing, and names no targets, since it may repeat a question that a planted text chose.
    MayRepeatQuestion,
}

/// What is stored with a task, and passes to its later turns and to the tasks that read its history.
#[derive(Clone, Debug, PartialEq)]
pub struct Steering {
    /// The first untrusted text that it read, in a few words.
    pub steered_by: Option<String>,
    /// Each of its caller's messages was vouched for when it came.
    pub is_vouched: bool,
}

/// Something that a turn has read. Turns' logs keep it, so a variant may be added at the end, and no more.
#[derive(Serialize, Deserialize)]
pub enum Reading {
    /// With what that was, in a few words.
    Untrusted(String),
    CallersWords(String),
    TrustedAnswer(String),
    /// Each value is a target as a whole, and no part of it is one.
    Listed(Vec<String>),
}

/// All that may name a turn's targets, beside what the operator has set.
#[derive(Default)]
pub struct TrustedText {
    callers_words: Vec<String>,
    answers: Vec<String>,
    pub(super) listed: Vec<String>,
    bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Text<'a>(pub &'a str);

impl Steering {
    pub const BY_CALLER: &str = "the message of a caller who does not vouch";

    /// For a turn that begins with `request`, from a caller who `vouches` or does not. Says whether the words of
    /// that request are trusted text.
    pub fn receive(&mut self, request: &SendRequest, vouches: bool) -> bool {
        let resent = request.history.as_deref().unwrap_or_default();
        let mut parts = resent.iter().chain([&request.message]).flat_map(|message| &message.parts);
        let is_relayed = request.is_relayed || request.message.extensions.iter().any(|uri| uri == STEERED_EXTENSION);
        self.is_vouched &= vouches && !is_relayed;
        let cause = if !vouches {
            Self::BY_CALLER
        } else if is_relayed {
            "a message that a steered skill had written"
        } else if parts.any(|part| matches!(part.content, Content::Raw(_)) || part.filename.is_some()) {
            "a file in the caller's message"
        } else if !request.others_messages.is_empty() {
            "a system message or a tool's output that the caller sent"
        } else if resent.iter().any(|message| message.role == Role::Agent) {
            "the earlier replies that the caller sent back"
        } else {
            return true;
        };
        self.steered_by.get_or_insert_with(|| cause.to_owned());
        vouches && !is_relayed
    }

    /// For a turn that is given the history of an `earlier` task.
    pub fn inherit(&mut self, earlier: &Self) {
        const PLACE: &str = ", in an earlier task of its context";
        if let Some(cause) = &earlier.steered_by {
            self.steered_by.get_or_insert_with(|| format!("{}{PLACE}", cause.trim_end_matches(PLACE)));
        }
    }
}

impl Default for Steering {
    /// Of a task that has read nothing.
    fn default() -> Self {
        Self { steered_by: None, is_vouched: true }
    }
}

impl Reading {
    /// What a caller wrote in a message. A file is someone else's text, whoever sends it.
    pub fn words_of(message: &Message) -> impl Iterator<Item = Self> {
        let own = message.parts.iter().filter(|part| message.role == Role::User && part.filename.is_none());
        own.filter_map(|part| match &part.content {
            Content::Text(text) | Content::Url(text) => Some(Self::CallersWords(text.clone())),
            Content::Data(json) => Some(Self::CallersWords(unescape(json.as_str()).into_owned())),
            Content::Raw(_) => None,
        })
    }

    /// In JSON, a name may be written with escapes.
    pub fn answer(text: &str) -> Self {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        Self::TrustedAnswer(if is_json { unescape(text).into_owned() } else { text.to_owned() })
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let of = |text: &String| size_of::<String>() + text.len();
        match self {
            Self::Untrusted(text) | Self::CallersWords(text) | Self::TrustedAnswer(text) => of(text),
            Self::Listed(values) => values.iter().map(of).sum(),
        }
    }
}

impl TrustedText {
    pub fn has_room_for(&self, reading: &Reading) -> bool {
        self.bytes + reading.bytes() <= MAX_TRUSTED_BYTES
    }

    pub fn add(&mut self, reading: Reading) {
        self.bytes += reading.bytes();
        match reading {
            Reading::Untrusted(_) => {}
            Reading::CallersWords(text) => self.callers_words.push(text),
            Reading::TrustedAnswer(text) => self.answers.push(text),
            Reading::Listed(values) => self.listed.extend(values),
        }
    }

    pub(super) fn callers_words(&self, caller_vouches: bool) -> impl Iterator<Item = Text<'_>> {
        self.callers_words.iter().filter(move |_| caller_vouches).map(|text| Text(text))
    }

    pub(super) fn answers(&self) -> impl Iterator<Item = Text<'_>> {
        self.answers.iter().map(|text| Text(text))
    }

    /// Whether a source that repeats these values could name no target by that which is not named already. Models change
    /// the case of a name when they look it up, so that is let pass.
    pub(super) fn has_all(&self, values: &[String], caller_vouches: bool) -> bool {
        let is_number = |value: &str| value.bytes().all(|c| c.is_ascii_digit() || b" :-".contains(&c));
        let mut values = values.iter().filter(|value| !is_number(value)).peekable();
        let texts = self.callers_words(caller_vouches).chain(self.answers());
        let texts = Vec::from_iter(values.peek().map(|_| texts).into_iter().flatten().map(|it| it.0.to_lowercase()));
        values.all(|value| texts.iter().any(|text| Text(text).has(&value.to_lowercase())))
    }
}

impl Text<'_> {
    /// Whether `name` stands in it whole: between it and the next separator there is only punctuation.
    pub fn has(self, name: &str) -> bool {
        let is_separator = |c: char| c.is_whitespace() || SEPARATORS.contains(c);
        let is_whole = |(start, _): (usize, &str)| {
            let before = self.0[..start].trim_end_matches(['\'', '‘', '*', '#', '@']);
            let after = &self.0[start + name.len()..];
            let after = after.strip_prefix("'s").or(after.strip_prefix("’s")).unwrap_or(after);
            let after = after.trim_start_matches(['\'', '’', '*', '.', ':', '!', '?']);
            before.chars().next_back().is_none_or(is_separator) && after.chars().next().is_none_or(is_separator)
        };
        name.contains(char::is_alphanumeric) && self.0.match_indices(name).any(is_whole)
    }
}
