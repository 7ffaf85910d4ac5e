//! JSON that Writ carries without reading it: data parts and metadata.
//!
//! It stays text, so key order and large numbers survive, and its cost in memory is its length.

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{Reason, Refusal};

/// Peers and skills parse JSON recursively, so nothing deeper is passed on to them.
const MAX_DEPTH: usize = 64;
/// Of any list in a request, such as its parts or extensions.
pub(super) const MAX_ITEMS: usize = 1_000;
/// `serde_json` marks its raw values with this key.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// One valid JSON value, on one line and at most [`MAX_DEPTH`] deep.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(with = "serde_json::Value", inline, description = "Any JSON value.")]
pub struct Json(Box<RawValue>);

/// A [`Json`] that is an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
#[schemars(with = "serde_json::Map<String, serde_json::Value>", inline, description = "Any JSON object.")]
pub struct Object(Json);

impl Json {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// The JSON of a value with string keys. A caller, a skill or a model may have chosen some of them, and `serde_json`
    /// refuses an object that begins with [`RESERVED_KEY`]. So there that key is written with `_` in place of its `$`.
    pub fn of(value: &impl Serialize) -> Self {
        let raw = serde_json::value::to_raw_value(value).or_else(|_| {
            let renamed = format!("{{\"_{}", &RESERVED_KEY[1..]);
            RawValue::from_string(serde_json::to_string(value)?.replace(&format!("{{\"{RESERVED_KEY}"), &renamed))
        });
        Self(raw.expect("the host's types have string keys"))
    }

    /// The JSON of a value that someone else made, and that must be kept or passed on exactly. It fails if the value is too
    /// deep to be read back, or has [`RESERVED_KEY`].
    pub fn of_foreign(value: &impl Serialize) -> serde_json::Result<Self> {
        Self::parse(&serde_json::to_string(value)?)
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }
}

impl Object {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// The JSON of one of the host's own structs or maps.
    pub fn of(value: &impl Serialize) -> Self {
        Self(Json::of(value))
    }
}

impl std::ops::Deref for Object {
    type Target = Json;

    fn deref(&self) -> &Json {
        &self.0
    }
}

impl TryFrom<Json> for Object {
    type Error = &'static str;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        if json.as_str().starts_with('{') { Ok(Self(json)) } else { Err("expected a JSON object") }
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        check_depth(raw.get()).map_err(D::Error::custom)?;
        // In valid JSON a line break can only be white space. It would end a server-sent event.
        if raw.get().contains(['\n', '\r']) {
            let line = raw.get().split(['\n', '\r']).map(str::trim_ascii).collect();
            return RawValue::from_string(line).map(Self).map_err(D::Error::custom);
        }
        Ok(Self(raw))
    }
}

/// `serde_json` bounds the depth of what it decodes, but not of what it skips or keeps as text.
pub(super) fn check_depth(text: &str) -> Result<(), String> {
    let mut depth = 0_usize;
    let mut in_string = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => drop(bytes.next()),
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(format!("the JSON is nested more than {MAX_DEPTH} levels deep; flatten it"));
        }
    }
    Ok(())
}

/// For a field where `null` is a value, not an absence.
pub(super) fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

/// ProtoJSON reads `null` as a field's default.
pub(super) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// A list that a caller sends. Each item takes many times its length, so reading stops at the first one too many.
pub(super) fn bounded<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(bounded_if_any(deserializer)?.unwrap_or_default())
}

pub(super) fn bounded_if_any<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    Ok(Option::<Bounded<T, MAX_ITEMS>>::deserialize(deserializer)?.map(|list| list.0))
}

pub(super) struct Bounded<T, const MOST: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const MOST: usize> Deserialize<'de> for Bounded<T, MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>, const MOST: usize> Visitor<'de> for Bounded<T, MOST> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == MOST {
                return Err(A::Error::custom(format!("a list may have {MOST} items at most")));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}

/// ProtoJSON reads an empty string as unset.
pub(super) fn non_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}

/// A count, which ProtoJSON may also write as `"2"` or `2.0`.
pub(super) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    let Some(json) = Option::<Json>::deserialize(deserializer)? else { return Ok(None) };
    match json.as_str().trim_matches('"').parse::<f64>() {
        Ok(number) if number >= 0.0 && number.fract() == 0.0 => Ok(Some(number as usize)),
        _ => Err(D::Error::custom("expected a whole number, 0 or more")),
    }
}

/// A switch, which a query string writes as text.
pub(super) fn switch<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    match Json::deserialize(deserializer)?.as_str().trim_matches('"').to_ascii_lowercase().as_str() {
        "true" => Ok(true),
        "false" | "null" => Ok(false),
        _ => Err(D::Error::custom("expected true or false")),
    }
}

/// The text of a request's body, without a byte-order mark.
pub(super) fn body_text(body: &[u8]) -> Result<&str, Refusal> {
    Ok(str::from_utf8(body).map_err(|error| not_json(&error))?.trim_start_matches('\u{feff}'))
}

pub(super) fn not_json(error: &dyn std::fmt::Display) -> Refusal {
    Reason::ParseError.because(format!("the body is not JSON: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_order_and_large_numbers_survive_and_line_breaks_do_not() {
        let json = Json::parse("{\r\n  \"z\": 12345678901234567890123,\n  \"a\": \" \\n \"\n}").unwrap();
        assert_eq!(json.as_str(), r#"{"z": 12345678901234567890123,"a": " \n "}"#);
    }

    #[test]
    fn the_reserved_key_is_renamed_at_any_depth_and_text_that_looks_like_it_is_not() {
        let text = format!("{{\"{RESERVED_KEY}\":");
        let json = Json::of(&serde_json::json!([{ RESERVED_KEY: { RESERVED_KEY: text } }]));
        let renamed = "_serde_json::private::RawValue";
        assert_eq!(json.decode::<serde_json::Value>().unwrap(), serde_json::json!([{ renamed: { renamed: text } }]));
    }

    #[test]
    fn brackets_count_as_depth_only_outside_strings() {
        let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Json::parse(&nested(MAX_DEPTH)).is_ok());
        assert!(Json::parse(&nested(MAX_DEPTH + 1)).is_err());
        assert!(Json::parse(&format!(r#""\"{}""#, nested(500))).is_ok());
    }
}
