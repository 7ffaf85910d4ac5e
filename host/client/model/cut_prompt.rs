//! Notices that an endpoint has cut a prompt to fit its context, which Ollama does without a word.
//!
//! Ollama drops the oldest messages but the system's, and then all but the end of what is left. Either way the count of
//! the prompt's tokens no longer depends on the first message. So where a cut is possible, that message is made longer
//! in a second request. If the count does not grow, the prompt was cut.

use serde_json::{Value, json};

use super::completion::Reader;
use super::prompt::{content, parts_of};
use super::{Completion, Endpoint};
use crate::client::{Cause, Result};

/// Ollama's smallest default, in tokens.
const SMALLEST_CONTEXT: usize = 2_048;
/// The most that a chat template adds to a message, and that Ollama counts for an image.
const MESSAGE_TOKENS: usize = 16;
const IMAGE_TOKENS: usize = 768;
/// Ordinary text has fewer bytes to a token, in any language.
const SUSPICIOUS_BYTES_PER_TOKEN: usize = 6;
/// No context is this small, so a count below it is a gateway's placeholder.
const LEAST_REAL_COUNT: usize = 128;

impl Endpoint<'_> {
    pub(super) async fn check_prompt_was_whole(&self, mut request: Value, completion: &Completion) -> Result<()> {
        let prompt = &self.question.prompt;
        let (bytes, files) = prompt.sizes();
        // No token is shorter than a byte.
        let most_tokens = bytes + MESSAGE_TOKENS * (prompt.turns.len() + 2) + IMAGE_TOKENS * files.len();
        let Some(counted) = completion.usage.input else { return Ok(()) };
        let may_be_cut = match completion.is_ollamas {
            true => most_tokens > self.context_of_ollama().await.unwrap_or(SMALLEST_CONTEXT),
            false => is_suspicious(counted as usize, bytes),
        };
        if !may_be_cut {
            return Ok(());
        }

        let first = &mut request["messages"][1]["content"];
        let mut parts = parts_of(first);
        parts.push(json!({ "type": "text", "text": "one two three" }));
        *first = content(parts);
        if let Value::Object(request) = &mut request {
            request.retain(|key, _| !key.starts_with("stream"));
            let bounds =
                request.iter_mut().filter(|(key, _)| ["max_tokens", "max_completion_tokens"].contains(&key.as_str()));
            // Some providers take no smaller bound.
            bounds.for_each(|(_, most)| *most = 16.into());
        }
        let again = self.attempt(&request, &mut Reader::default(), &mut |_| {}).await?;
        if again.usage.input.is_some_and(|longer| longer > counted) {
            return Ok(());
        }
        Err(Cause::PromptCut.because(format!(
            "the endpoint read only {counted} tokens of a prompt of {bytes} bytes; give the model a larger context, \
             which for Ollama is OLLAMA_CONTEXT_LENGTH"
        )))
    }
}

/// Whether the count is too low for that many bytes, or is the size of a context, which is a power of two.
fn is_suspicious(counted: usize, bytes: usize) -> bool {
    let is_too_low = bytes / SUSPICIOUS_BYTES_PER_TOKEN > counted.max(SMALLEST_CONTEXT / 2);
    let context = counted.saturating_sub(MESSAGE_TOKENS).checked_next_power_of_two().unwrap_or_default();
    let fills_a_context = context >= SMALLEST_CONTEXT && context.abs_diff(counted) <= MESSAGE_TOKENS && bytes > counted;
    counted >= LEAST_REAL_COUNT && is_too_low || fills_a_context
}
