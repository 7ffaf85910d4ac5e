//! Reads an operation's input. Each fault names its key.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::a2a::text::excerpt;
use crate::a2a::{Json, Message, Part};
use crate::manage::{Error, Filter, Result, parse_time};

/// Values stay as they were written, so that a data part keeps its numbers and the order of its keys.
pub(in crate::server) type Input = BTreeMap<String, Json>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub name: String,
    #[serde(rename = "base64", deserialize_with = "from_base64")]
    #[schemars(with = "String")]
    pub bytes: Vec<u8>,
}

/// A secret's value. Unlike a `String`, it is not repeated in the error about a value of another type.
#[derive(Deserialize, JsonSchema)]
#[schemars(with = "String", description = "It is never shown again.", extend("format" = "password"))]
pub(super) struct Password(Value);

/// Text that may have several lines.
#[derive(Deserialize, JsonSchema)]
#[schemars(extend("format" = "multiline"))]
pub(super) struct Text(pub String);

/// A length of time such as 2h, today, yesterday, a date, or a time such as 2026-01-31T09:00:00Z.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Time(pub String);

impl Password {
    pub fn expose(&self) -> &str {
        self.0.as_str().unwrap_or_default()
    }
}

pub(super) fn read<T: DeserializeOwned>(input: &Input) -> Result<T> {
    // With a line for each key, the line of an error tells its key.
    let lines = Vec::from_iter(input.iter().map(|(key, value)| format!("{}:{}", Value::from(&**key), value.as_str())));
    serde_json::from_str(&format!("{{{}}}", lines.join(",\n"))).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let key = input.keys().nth(error.line().saturating_sub(1)).filter(|_| !cause.starts_with("missing field"));
        let key = key.map(|key| format!("`{}`: ", excerpt(key, 64)));
        Error::Refused(format!("the input cannot be read: {}{}", key.unwrap_or_default(), excerpt(cause, 300)))
    })
}

pub(super) fn parsed<T: FromStr<Err: Display>>(key: &str, text: &str) -> Result<T> {
    at(key, text.parse())
}

pub(super) fn optional<T: FromStr<Err: Display>>(key: &str, text: Option<String>) -> Result<Option<T>> {
    text.map(|text| parsed(key, &text)).transpose()
}

pub(super) fn at<T>(key: &str, read: std::result::Result<T, impl Display>) -> Result<T> {
    read.map_err(|cause| Error::Refused(format!("`{key}`: {cause}")))
}

pub(super) fn filter(
    since: Option<Time>,
    until: Option<Time>,
    peer: Option<String>,
    skill: Option<String>,
) -> Result<Filter> {
    let time = |key, time: Option<Time>| time.map(|Time(text)| at(key, parse_time(&text))).transpose();
    Ok(Filter { since: time("since", since)?, until: time("until", until)?, peer, skill })
}

pub(super) fn message(text: Option<Text>, data: Option<Json>, files: Vec<File>) -> Message {
    let files = files.into_iter().map(|File { name, bytes }| Part::file(name, bytes));
    Message::asking_with(text.map(|Text(text)| text), data, files.collect())
}

/// `SKILL`, or `SKILL@VERSION`.
pub(super) fn versioned(skill: &str, version: Option<String>) -> String {
    version.map_or_else(|| skill.to_owned(), |version| format!("{skill}@{version}"))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<u8>, D::Error> {
    let text = String::deserialize(deserializer)?;
    base64::engine::general_purpose::STANDARD.decode(text).map_err(|_| serde::de::Error::custom("expected base64"))
}
