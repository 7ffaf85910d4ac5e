//! The constraints that a caller may put on the skill that answers it, in Writ's extension.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::json::bounded_if_any;
use super::text::excerpt;
use super::{EXTENSION, Message, Object, Reason, Refusal, SendRequest};

/// A key that is not known is refused, since the caller relies on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct CallerConstraints {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "bounded_if_any")]
    pub max_tools: Option<Vec<String>>,
    pub receipt: bool,
}

impl CallerConstraints {
    /// `message`, carrying these if there are any.
    pub fn onto(&self, message: Message) -> Message {
        if *self == Self::default() {
            return message;
        }
        let metadata = Some(Object::of(&json!({ EXTENSION: self })));
        Message { metadata, extensions: vec![EXTENSION.to_owned()], ..message }
    }
}

impl SendRequest {
    /// Those in the message's metadata and in the request's. All must be met.
    pub fn constraints(&self) -> Result<Vec<CallerConstraints>, Refusal> {
        #[derive(Deserialize)]
        struct Metadata {
            #[serde(rename = "urn:writ:a2a:v1")]
            constraints: Option<CallerConstraints>,
        }
        let read = [&self.message.metadata, &self.metadata]
            .into_iter()
            .flatten()
            .map(|metadata| metadata.decode::<Metadata>());
        let constraints = read
            .filter_map(|metadata| metadata.map(|metadata| metadata.constraints).transpose())
            .collect::<Result<_, _>>();
        constraints.map_err(|error| {
            Reason::InvalidParams.because(format!("in metadata, `{EXTENSION}`: {}", excerpt(&error.to_string(), 200)))
        })
    }
}
