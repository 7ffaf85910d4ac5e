//! A tool's result, as the parts that skills know.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use rmcp::model::{ContentBlock, ResourceContents, ServerResult};

use super::malformed;
use crate::a2a::{Content, Json, Part};
use crate::client::{Cause, Result};
use crate::trust::Scrubber;

pub struct ToolAnswer {
    pub parts: Vec<Part>,
    pub structured: Option<Json>,
    pub is_error: bool,
}

impl ToolAnswer {
    /// `scrubber` knows the access tokens, which are no secrets of the policy's.
    pub(super) fn read(result: ServerResult, scrubber: &Scrubber) -> Result<Self> {
        let result = match result {
            ServerResult::CallToolResult(result) => result,
            ServerResult::InputRequiredResult(_) => {
                return Err(Cause::Unsupported
                    .because("the tool asks for a model, folders or a person's input, which is refused"));
            }
            ServerResult::CreateTaskResult(_) => {
                return Err(Cause::InvalidReply.because("the tool answers with a task to poll, which was not offered"));
            }
            _ => return Err(malformed("it is no result of a tool")),
        };
        let mut answer = Self {
            parts: result.content.into_iter().map(part).collect::<Result<_>>()?,
            structured: result.structured_content.as_ref().map(Json::of_foreign).transpose().map_err(malformed)?,
            is_error: result.is_error == Some(true),
        };
        answer.scrub(scrubber);
        Ok(answer)
    }

    pub fn scrub(&mut self, scrubber: &Scrubber) {
        scrubber.parts(&mut self.parts);
        self.structured = self.structured.take().map(|json| scrubber.json(&json));
    }

    /// Its structured content, and each part that is no file.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.structured.iter().map(Json::as_str).chain(self.parts.iter().filter_map(Part::as_written))
    }

    pub fn size(&self) -> usize {
        self.parts.iter().map(Part::size).chain(self.structured.iter().map(|json| json.as_str().len())).sum()
    }
}

fn part(block: ContentBlock) -> Result<Part> {
    let raw = |data: &str| {
        STANDARD_PAD_INDIFFERENT.decode(data).map(Content::Raw).map_err(|_| malformed("a file is not in base64"))
    };
    let (content, media_type, filename) = match block {
        ContentBlock::Text(text) => (Content::Text(text.text), None, None),
        ContentBlock::Image(image) => (raw(&image.data)?, Some(image.mime_type), None),
        ContentBlock::Audio(audio) => (raw(&audio.data)?, Some(audio.mime_type), None),
        ContentBlock::ResourceLink(link) => (Content::Url(link.uri), link.mime_type, Some(link.name)),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, mime_type, text, .. } => {
                (Content::Text(text), mime_type, Some(uri))
            }
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => (raw(&blob)?, mime_type, Some(uri)),
            _ => return Err(malformed("it has an unknown kind of resource")),
        },
        _ => return Err(malformed("it has an unknown kind of content")),
    };
    Ok(Part { content, media_type, filename, metadata: None })
}
