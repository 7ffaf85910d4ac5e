//! Asks a language model through an OpenAI-compatible chat endpoint. `docs/reference/models.md` lists how providers differ.

mod completion;
mod cut_prompt;
mod objection;
mod ollama;
mod prompt;

use std::time::{Duration, Instant};

use completion::Reader;
pub use completion::{Completion, Usage};
use objection::Adjustment;
pub(super) use objection::Adjustments;
pub use prompt::{File, FunctionCall, Prompt, Said, Turn, check_option};
use serde_json::Value;

use super::http::{Http, ReplyLimit, add_headers, add_secret};
use super::{Attached, Cause, Client, Result};
use crate::a2a::{Json, Trace};
use crate::policy::network::Reach;
use crate::policy::{Budget, Model, Policy};

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(20);

pub struct Question {
    pub model: Model,
    pub prompt: Prompt,
    /// Of output.
    pub most_tokens: u64,
    pub trace: Trace,
    /// For the answer, with all retries.
    pub deadline: Instant,
    pub is_streamed: bool,
    /// Pays for the answer as it comes.
    pub budget: Option<Budget>,
}

/// What happens before the answer is whole.
pub enum News {
    /// The next piece of the answer, not yet scrubbed.
    Text(String),
    /// For the operator alone.
    Warning(String),
}

/// One model's endpoint, for the requests of one question.
struct Endpoint<'a> {
    http: Http,
    key: Option<Attached>,
    question: &'a Question,
}

impl Client {
    /// After a 429 or a 5xx the request is repeated for as long as there is time, unless text has already been told.
    pub async fn ask_model(
        &self,
        policy: &Policy,
        question: &Question,
        tell: &mut (dyn FnMut(News) + Send),
    ) -> Result<Completion> {
        let model = &question.model;
        let key = model.secret.as_ref().map(|name| self.secrets.attached(policy, name)).transpose()?;
        let endpoint = Endpoint { http: self.http(policy, Reach::of(model.allow_private)), key, question };
        let answer = async {
            let (request, completion) = endpoint.insist(&self.adjustments, tell).await?;
            endpoint.check_prompt_was_whole(request, &completion).await.map(|()| completion)
        };
        let late = |_| Err(Cause::TimedOut.because("no answer came in time"));
        tokio::time::timeout_at(question.deadline.into(), answer).await.unwrap_or_else(late)
    }
}

impl Endpoint<'_> {
    /// Returns the request that was answered, too.
    async fn insist(&self, known: &Adjustments, tell: &mut (dyn FnMut(News) + Send)) -> Result<(Value, Completion)> {
        let Question { model, prompt, most_tokens, deadline, is_streamed, .. } = self.question;
        let mut request =
            prompt.request(model, *most_tokens, *is_streamed, &mut |warning| tell(News::Warning(warning)));
        known.of(model).iter().for_each(|adjustment| adjustment.apply(&mut request));
        let mut learned = Vec::new();
        let mut failures = 0;
        loop {
            let mut reader = Reader::default();
            let error = match self.attempt(&request, &mut reader, tell).await {
                Ok(completion) => {
                    // Only an answer shows that it was these that the provider had objected to.
                    known.remember(model, learned);
                    return Ok((request, completion));
                }
                Err(error) if reader.has_text() => return Err(error),
                Err(error) => error,
            };
            if let Some(adjustment) = Adjustment::for_objection(&error, &request) {
                tell(News::Warning(format!("{adjustment}, since it said: {}", error.for_operator())));
                learned.push_mut(adjustment).apply(&mut request);
                continue;
            }
            failures += 1;
            let backoff = FIRST_WAIT.saturating_mul(1 << (failures - 1).min(16)).min(LONGEST_WAIT);
            let wait =
                error.retry_after.unwrap_or_default().saturating_add(backoff.mul_f64(rand::random_range(0.5..1.0)));
            let may_pass = objection::may_pass(&error)
                || error.cause == Cause::Unreachable && failures < self.http.limits.outbound_attempts;
            if !may_pass || wait >= deadline.saturating_duration_since(Instant::now()) {
                return Err(error);
            }
            if failures == 1 {
                tell(News::Warning(format!("it is asked again, since it said: {}", error.for_operator())));
            }
            tokio::time::sleep(wait).await;
        }
    }

    /// An endpoint may answer a request for a stream in one piece.
    async fn attempt(
        &self,
        request: &Value,
        reader: &mut Reader,
        tell: &mut (dyn FnMut(News) + Send),
    ) -> Result<Completion> {
        let limits = &self.http.limits;
        let limit = ReplyLimit { size: limits.tool_reply, budget: self.question.budget.clone() };
        let mut may_renew = true;
        let mut texts = loop {
            let (mut sent, key) = self.request(self.question.model.url.clone(), Some(request)).await?;
            *sent.timeout_mut() = None;
            match (self.http.send(sent, limit.clone()).await, self.key.as_ref().zip(key)) {
                (Ok(texts), _) => break texts,
                (Err(error), Some((attached, key)))
                    if may_renew && error.status == Some(401) && attached.discard(&key).await =>
                {
                    may_renew = false
                }
                (Err(error), _) => return Err(objection::in_own_words(error, &self.http)),
            }
        };
        let is_stream = texts.is_stream();
        let mut has_unchecked_files = objection::has_any_files(request);
        while let Some(text) = texts.next().await? {
            let piece = reader.read(&text).map_err(|fault| fault.into_error(&self.http))?;
            if std::mem::take(&mut has_unchecked_files) && reader.is_ollamas {
                // Nothing of this answer has been told.
                self.check_ollama_sees().await.inspect_err(|_| *reader = Reader::default())?;
            }
            // A stream's events are many times the size of what they add to the answer.
            texts.keep_only(reader.bytes());
            if !piece.is_empty() {
                tell(News::Text(piece));
            }
            if reader.is_done() {
                break;
            }
        }
        reader.finish(is_stream).map_err(|fault| fault.into_error(&self.http))
    }

    /// With the key that it carries.
    async fn request(&self, url: url::Url, body: Option<&Value>) -> Result<(reqwest::Request, Option<String>)> {
        let mut request = self.http.step(url, body.map(Json::of).as_ref());
        add_headers(&mut request, self.question.trace.parent_header())?;
        add_headers(&mut request, self.question.trace.steered_header())?;
        let Some(attached) = &self.key else { return Ok((request, None)) };
        let key = attached.current(&self.http).await?;
        add_secret(&mut request, self.question.model.header.as_deref(), &key).map(|()| (request, Some(key)))
    }
}
