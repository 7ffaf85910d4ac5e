//! A part as 0.3 and the early dialect write it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::a2a::json::non_empty;
use crate::a2a::message::decode_base64;
use crate::a2a::{Content, Json, Object, Part};

/// 0.3 data must be an object. The official SDKs wrap anything else in `{"value": …}` and mark the part so.
const WRAPPED: &str = "data_part_compat";

#[derive(Deserialize)]
#[serde(try_from = "WirePart")]
pub struct PartIn(pub Part);

#[derive(Default, Serialize, Deserialize)]
#[serde(expecting = "a part, such as {\"kind\":\"text\",\"text\":\"hello\"}")]
pub struct WirePart<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<Cow<'a, str>>,
    /// The early dialect's name for `kind`.
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Cow<'a, Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<File>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Cow<'a, Object>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    mime_type: Option<String>,
}

impl<'a> WirePart<'a> {
    pub fn early(part: &'a Part) -> Self {
        let mut wire = Self::from(part);
        wire.r#type = wire.kind.take();
        wire
    }
}

impl TryFrom<WirePart<'_>> for PartIn {
    type Error = &'static str;

    fn try_from(wire: WirePart<'_>) -> Result<Self, Self::Error> {
        let metadata = wire.metadata.map(Cow::into_owned);
        let part = match (wire.kind.or(wire.r#type).as_deref(), wire.text, wire.data, wire.file) {
            (None | Some("text"), Some(text), None, None) => Part { metadata, ..Part::text(text) },
            (None | Some("data"), None, Some(data), None) => unwrap_data(&data, metadata.as_ref())
                .unwrap_or_else(|| Part { metadata, ..Content::Data(data.into_owned()).into() }),
            (None | Some("file"), None, None, Some(file)) => {
                let content = match (file.bytes, file.uri) {
                    (Some(bytes), None) => Content::Raw(decode_base64(&bytes)?),
                    (None, Some(uri)) => Content::Url(uri),
                    _ => return Err("a file must hold exactly one of `bytes` and `uri`"),
                };
                Part { content, media_type: file.mime_type, filename: file.name, metadata }
            }
            _ => return Err("a part must hold exactly one of `text`, `data` and `file`, matching its `kind`"),
        };
        Ok(Self(part))
    }
}

impl<'a> From<&'a Part> for WirePart<'a> {
    fn from(part: &'a Part) -> Self {
        let of_kind = |kind: &'static str| Self {
            kind: Some(kind.into()),
            metadata: part.metadata.as_ref().map(Cow::Borrowed),
            ..Self::default()
        };
        let file = |bytes: Option<String>, uri: Option<String>| Self {
            file: Some(File { bytes, uri, name: part.filename.clone(), mime_type: part.media_type.clone() }),
            ..of_kind("file")
        };
        match &part.content {
            Content::Text(text) => Self { text: Some(text.into()), ..of_kind("text") },
            Content::Raw(bytes) => file(Some(STANDARD.encode(bytes)), None),
            Content::Url(url) => file(None, Some(url.clone())),
            Content::Data(json) if json.as_str().starts_with('{') => {
                Self { data: Some(Cow::Borrowed(json)), ..of_kind("data") }
            }
            Content::Data(json) => {
                let mut metadata = part.metadata.as_deref().and_then(entries).unwrap_or_default();
                metadata.insert(WRAPPED.to_owned(), Json::of(&true));
                Self {
                    data: Some(Cow::Owned(Json::of(&BTreeMap::from([("value", json)])))),
                    metadata: Some(Cow::Owned(Object::of(&metadata))),
                    ..of_kind("data")
                }
            }
        }
    }
}

fn unwrap_data(data: &Json, metadata: Option<&Object>) -> Option<Part> {
    let mut metadata = entries(metadata.filter(|metadata| metadata.as_str().contains(WRAPPED))?)?;
    metadata.remove(WRAPPED).filter(|mark| mark.as_str() == "true")?;
    let value = entries(data)?.remove("value")?;
    Some(Part { metadata: (!metadata.is_empty()).then(|| Object::of(&metadata)), ..Content::Data(value).into() })
}

fn entries(object: &Json) -> Option<BTreeMap<String, Json>> {
    object.decode().ok()
}

impl From<PartIn> for Part {
    fn from(part: PartIn) -> Self {
        part.0
    }
}
