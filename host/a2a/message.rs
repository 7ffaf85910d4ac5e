//! Messages and their parts.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD_INDIFFERENT, URL_SAFE_NO_PAD_INDIFFERENT};
use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::json::{bounded, non_empty, or_default, present};
use super::{Json, Object, new_id};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    #[serde(alias = "message_id")]
    pub message_id: String,
    pub role: Role,
    pub parts: Vec<Part>,
    #[serde(default, alias = "context_id", deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub context_id: Option<String>,
    #[serde(default, alias = "task_id", deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    #[serde(default, alias = "reference_task_ids", deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_task_ids: Vec<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Object>,
}

/// A [`Message`] as a caller sends it, with bounded lists, and with the parts of its dialect.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a message object", bound = "P: Deserialize<'de>")]
pub(super) struct MessageIn<P> {
    #[serde(alias = "message_id")]
    message_id: String,
    role: Role,
    #[serde(deserialize_with = "bounded")]
    parts: Vec<P>,
    #[serde(default, alias = "context_id", deserialize_with = "non_empty")]
    context_id: Option<String>,
    #[serde(default, alias = "task_id", deserialize_with = "non_empty")]
    task_id: Option<String>,
    #[serde(default, alias = "reference_task_ids", deserialize_with = "bounded")]
    reference_task_ids: Vec<String>,
    #[serde(default, deserialize_with = "bounded")]
    extensions: Vec<String>,
    metadata: Option<Object>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
#[schemars(!try_from)]
pub enum Role {
    #[serde(rename = "ROLE_USER")]
    User,
    #[serde(rename = "ROLE_AGENT")]
    Agent,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "WirePart")]
#[schemars(with = "PartSchema")]
pub struct Part {
    pub content: Content,
    pub media_type: Option<String>,
    pub filename: Option<String>,
    pub metadata: Option<Object>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Text(String),
    Data(Json),
    Raw(Vec<u8>),
    Url(String),
}

impl Message {
    /// A caller's. With neither text nor data, it has an empty text.
    pub fn asking(text: Option<String>, data: Option<Json>) -> Self {
        let text = text.or_else(|| data.is_none().then(String::new));
        Self::new(
            Role::User,
            text.map(Part::text).into_iter().chain(data.map(|json| Content::Data(json).into())).collect(),
        )
    }

    /// The same with files, which need no empty text beside them.
    pub fn asking_with(text: Option<String>, data: Option<Json>, files: Vec<Part>) -> Self {
        let is_files_alone = text.is_none() && data.is_none() && !files.is_empty();
        let mut message = Self::asking(text, data);
        message.parts.retain(|_| !is_files_alone);
        message.parts.extend(files);
        message
    }

    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self {
            message_id: new_id(),
            role,
            parts,
            context_id: None,
            task_id: None,
            reference_task_ids: Vec::new(),
            extensions: Vec::new(),
            metadata: None,
        }
    }
}

impl Part {
    /// Its text, its JSON or its URL. `None` for a file's bytes.
    pub fn as_written(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) | Content::Url(text) => Some(text),
            Content::Data(json) => Some(json.as_str()),
            Content::Raw(_) => None,
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }

    /// It goes by the media type of its name's extension.
    pub fn file(name: String, bytes: Vec<u8>) -> Self {
        let media_type = Some(mime_guess::from_path(&name).first_or_octet_stream().to_string());
        Self { filename: Some(name), media_type, ..Content::Raw(bytes).into() }
    }

    /// Parts for a reader of text alone. Text runs on, as streamed chunks must; anything else has a line of its own.
    pub fn join(parts: &[Self]) -> String {
        let mut joined = String::new();
        let mut was_text = true;
        for part in parts {
            let is_text = matches!(part.content, Content::Text(_));
            if !(is_text && was_text || joined.is_empty() || joined.ends_with('\n')) {
                joined.push('\n');
            }
            match &part.content {
                Content::Text(text) | Content::Url(text) => joined += text,
                Content::Data(json) => joined += json.as_str(),
                Content::Raw(bytes) => {
                    let name = super::text::escape_line(part.filename.as_deref().unwrap_or("a file"));
                    joined += &format!("[{name}, {} bytes]", bytes.len())
                }
            }
            was_text = is_text;
        }
        joined
    }

    pub fn data(&self) -> Option<&Json> {
        match &self.content {
            Content::Data(json) => Some(json),
            _ => None,
        }
    }

    /// What the part counts for against a limit. An empty one is not free.
    pub fn size(&self) -> usize {
        let content = match &self.content {
            Content::Text(text) | Content::Url(text) => text.len(),
            Content::Data(json) => json.as_str().len(),
            Content::Raw(bytes) => bytes.len(),
        };
        let labels = [self.media_type.as_deref(), self.filename.as_deref(), self.metadata.as_deref().map(Json::as_str)];
        size_of::<Self>() + content + labels.into_iter().flatten().map(str::len).sum::<usize>()
    }
}

impl<P: Into<Part>> From<MessageIn<P>> for Message {
    fn from(wire: MessageIn<P>) -> Self {
        let MessageIn { message_id, role, parts, context_id, task_id, reference_task_ids, extensions, metadata } = wire;
        let parts = parts.into_iter().map(Into::into).collect();
        Self { message_id, role, parts, context_id, task_id, reference_task_ids, extensions, metadata }
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { content, media_type: None, filename: None, metadata: None }
    }
}

impl TryFrom<Json> for Role {
    type Error = &'static str;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        match json.as_str() {
            r#""ROLE_USER""# | r#""user""# | "1" => Ok(Self::User),
            r#""ROLE_AGENT""# | r#""agent""# | "2" => Ok(Self::Agent),
            _ => Err("`role` must be ROLE_USER (in A2A 0.3, user)"),
        }
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match &self.content {
            Content::Text(text) => map.serialize_entry("text", text)?,
            Content::Data(json) => map.serialize_entry("data", json)?,
            Content::Raw(bytes) => map.serialize_entry("raw", &STANDARD.encode(bytes))?,
            Content::Url(url) => map.serialize_entry("url", url)?,
        }
        if let Some(media_type) = &self.media_type {
            map.serialize_entry("mediaType", media_type)?;
        }
        if let Some(filename) = &self.filename {
            map.serialize_entry("filename", filename)?;
        }
        if let Some(metadata) = &self.metadata {
            map.serialize_entry("metadata", metadata)?;
        }
        map.end()
    }
}

/// It has exactly one of `text`, `data`, `raw` (in base64) and `url`.
#[derive(JsonSchema)]
#[schemars(inline, rename_all = "camelCase", extend("required" = []))]
#[expect(dead_code, reason = "it only describes what a part is written as")]
struct PartSchema {
    text: String,
    data: Json,
    raw: String,
    url: String,
    media_type: String,
    filename: String,
    metadata: Object,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a part, such as {\"text\":\"hello\"}")]
struct WirePart {
    text: Option<String>,
    #[serde(deserialize_with = "present")]
    data: Option<Json>,
    raw: Option<String>,
    url: Option<String>,
    #[serde(alias = "media_type", deserialize_with = "non_empty")]
    media_type: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    filename: Option<String>,
    metadata: Option<Object>,
}

impl TryFrom<WirePart> for Part {
    type Error = &'static str;

    fn try_from(wire: WirePart) -> Result<Self, Self::Error> {
        // `"data": null` is a data part only where nothing else is set.
        let alone = wire.text.is_none() && wire.raw.is_none() && wire.url.is_none();
        let data = wire.data.filter(|json| alone || json.as_str() != "null");
        let content = match (wire.text, data, wire.raw, wire.url) {
            (Some(text), None, None, None) => Content::Text(text),
            (None, Some(json), None, None) => Content::Data(json),
            (None, None, Some(raw), None) => Content::Raw(decode_base64(&raw)?),
            (None, None, None, Some(url)) => Content::Url(url),
            _ => return Err("a part must hold exactly one of `text`, `data`, `raw` and `url`"),
        };
        Ok(Self { content, media_type: wire.media_type, filename: wire.filename, metadata: wire.metadata })
    }
}

/// ProtoJSON allows either alphabet, padded or not.
pub(super) fn decode_base64(text: &str) -> Result<Vec<u8>, &'static str> {
    let engine = if text.contains(['-', '_']) { URL_SAFE_NO_PAD_INDIFFERENT } else { STANDARD_NO_PAD_INDIFFERENT };
    engine.decode(text).map_err(|_| "a file's bytes must be base64")
}
