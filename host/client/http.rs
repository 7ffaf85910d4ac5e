//! Requests to one peer through `egress`: bounded replies, errors in words, and the waits between attempts.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Method};
use reqwest::{Request, Response};
use sse_core::{SseDecoder, SseEvent};
use url::Url;

use super::{Cause, Error, Result};
use crate::a2a::Json;
use crate::a2a::outbound::{self, Fault};
use crate::a2a::text::excerpt;
use crate::artifact::Size;
use crate::egress::{self, Egress};
use crate::policy::network::Reach;
use crate::policy::{Budget, Limits, Reservation};
use crate::trust::Scrubber;

const FIRST_WAIT: Duration = Duration::from_millis(250);
/// A peer that asks for a longer wait is not tried again.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
pub(super) const ERROR_BYTES: Size = Size::kib(64);

#[derive(Clone)]
pub struct Http {
    pub egress: Arc<Egress>,
    pub limits: Arc<Limits>,
    pub reach: Reach,
    pub scrubber: Scrubber,
}

/// How large a reply may be, and the memory budget that pays for it as it comes.
#[derive(Clone)]
pub struct ReplyLimit {
    pub size: Size,
    pub budget: Option<Budget>,
}

/// The attempts at one request.
pub(super) struct Tries {
    made: u32,
    most: u32,
}

/// The JSON texts of a reply: its events if it is a stream, and otherwise its body.
pub(super) struct Texts {
    response: Response,
    /// `None` for a reply that is no stream.
    decoder: Option<SseDecoder>,
    chunk: Bytes,
    limit: Size,
    read: usize,
    held: Option<Reservation>,
    is_over: bool,
    /// In milliseconds, as the stream last asked.
    retry: Option<u32>,
}

impl From<Size> for ReplyLimit {
    fn from(size: Size) -> Self {
        Self { size, budget: None }
    }
}

impl Http {
    /// A request that waits for no task.
    pub(super) fn step(&self, url: Url, body: Option<&Json>) -> Request {
        let mut request = Request::new(if body.is_some() { Method::POST } else { Method::GET }, url);
        *request.timeout_mut() = Some(self.limits.outbound_step_timeout.duration());
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        if let Some(body) = body {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *request.body_mut() = Some(body.as_str().to_owned().into());
        }
        request
    }

    /// Anything but a 2xx is an error.
    pub(super) async fn send(&self, request: Request, limit: impl Into<ReplyLimit>) -> Result<Texts> {
        let response = self.egress.send(request, self.reach).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(Texts::new(response, limit.into()));
        }
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|wait| parse_wait(wait.to_str().ok()?));
        let body = Texts::new(response, ERROR_BYTES.into()).only().await.unwrap_or_default();
        let error = match outbound::open(&body) {
            Err(fault @ Fault::Error { .. }) if !matches!(status.as_u16(), 502 | 504) => self.refusal(fault),
            // A proxy may answer 5xx after it has passed the request on.
            _ if status.is_server_error() => Cause::InvalidReply.because(format!("the answer was HTTP {status}")),
            _ if status.is_redirection() => {
                Cause::Refused.because(format!("the answer was HTTP {status}, and no redirect is followed"))
            }
            _ => Cause::Refused.because(format!("the answer was HTTP {status}")),
        };
        let body = (!body.trim().is_empty()).then(|| self.scrubber.text(&body).into());
        Err(Error { status: Some(status.as_u16()), retry_after, body, ..error })
    }

    pub(super) fn refusal(&self, fault: Fault) -> Error {
        match fault {
            Fault::Error { code, reason, message, .. } => {
                let number = code.map(|code| format!(" ({code})")).unwrap_or_default();
                Error {
                    code,
                    reason: reason.map(String::into),
                    ..Cause::Refused.because(format!("it said{number}: {}", self.quote(&message)))
                }
            }
            Fault::NotJson => Cause::InvalidReply.because("the answer is not a JSON object"),
        }
    }

    /// A peer's words, fit for an error. Cut only after scrubbing, so that no half of a secret is left.
    pub(super) fn quote(&self, text: &str) -> String {
        excerpt(&self.scrubber.text(text), 400)
    }

    pub(super) fn tries(&self) -> Tries {
        Tries { made: 0, most: self.limits.outbound_attempts }
    }
}

pub(super) fn add_headers(
    request: &mut Request,
    headers: impl IntoIterator<Item = (&'static str, String)>,
) -> Result<()> {
    for (name, value) in headers {
        let unfit = |_| Cause::NotAllowed.because(format!("the header {name} must be printable ASCII"));
        request.headers_mut().insert(name, HeaderValue::try_from(value).map_err(unfit)?);
    }
    Ok(())
}

pub(super) fn add_secret(request: &mut Request, header: Option<&str>, secret: &str) -> Result<()> {
    let unfit = || Cause::NotAllowed.because("a secret and the name of its header must be printable ASCII");
    let (name, value) = header_for_secret(header, secret).ok_or_else(unfit)?;
    request.headers_mut().insert(name, value);
    Ok(())
}

/// Without a `name`, it is a bearer token. `None` if either cannot stand in a header.
pub fn header_for_secret(name: Option<&str>, secret: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = match name {
        Some(name) => (HeaderName::try_from(name).ok()?, secret.to_owned()),
        None => (AUTHORIZATION, format!("Bearer {secret}")),
    };
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some((name, value))
}

/// `Retry-After` is a number of seconds, or a date.
fn parse_wait(text: &str) -> Option<Duration> {
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let wait =
        text.parse().ok().or_else(|| Some(until()?.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0)));
    Duration::try_from_secs_f64(wait?).ok()
}

impl Tries {
    /// Waits before the next attempt, for a random part of a time that doubles. False if there is to be none.
    pub async fn again_after(&mut self, error: &Error) -> bool {
        self.made += 1;
        let asked = error.retry_after.unwrap_or_default();
        if !error.is_passing() || self.made >= self.most || asked > LONGEST_WAIT {
            return false;
        }
        let most = (FIRST_WAIT * (1 << (self.made - 1))).min(LONGEST_WAIT);
        tokio::time::sleep(asked + most.mul_f64(rand::random())).await;
        true
    }
}

impl Texts {
    pub fn new(response: Response, ReplyLimit { size: limit, budget }: ReplyLimit) -> Self {
        let media_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        let decoder = media_type.starts_with(b"text/event-stream").then(|| SseDecoder::with_limit(NonZeroUsize::MAX));
        let held = budget.map(|budget| budget.reserve());
        Self { response, decoder, chunk: Bytes::new(), limit, read: 0, held, is_over: false, retry: None }
    }

    pub fn is_stream(&self) -> bool {
        self.decoder.is_some()
    }

    /// The id of the last event, and the milliseconds to wait before going on from there.
    pub fn resumption(&self) -> (Option<String>, Option<u32>) {
        (self.decoder.as_ref().and_then(|decoder| Some(decoder.last_event_id()?.to_string())), self.retry)
    }

    /// Of the events so far, only this many bytes are still held, so only those count against the limit.
    pub fn keep_only(&mut self, bytes: usize) {
        self.read = bytes + self.chunk.len();
    }

    /// For a reply that should be one text.
    pub async fn only(mut self) -> Result<String> {
        self.next().await?.ok_or_else(|| Cause::Broken.because("the stream ended before its first event"))
    }

    pub async fn next(&mut self) -> Result<Option<String>> {
        let mut body = Vec::new();
        while !self.is_over {
            match self.decoder.as_mut().map(|decoder| decoder.next(&mut self.chunk)) {
                Some(Some(Ok(SseEvent::Message(event)))) if !event.data.trim().is_empty() => {
                    return Ok(Some(event.data));
                }
                Some(Some(Ok(SseEvent::Retry(wait)))) => {
                    self.retry = Some(wait);
                    continue;
                }
                Some(Some(_)) => continue,
                Some(None) => {}
                None => body.extend_from_slice(&self.chunk),
            }
            let chunk = self.response.chunk().await.map_err(egress::Error::from)?;
            self.is_over = chunk.is_none();
            self.chunk = chunk.unwrap_or_default();
            self.read += self.chunk.len();
            if self.read > self.limit.bytes() {
                return Err(Cause::TooLarge.because(format!("the answer is larger than {}", self.limit)));
            }
            // It is held as it came, and as what is read from it.
            if self.held.as_mut().is_some_and(|held| !held.grow((2 * self.read).saturating_sub(held.bytes()))) {
                return Err(Cause::TooLarge.because("the answer is larger than the host has room for"));
            }
            if self.is_over && self.decoder.is_none() {
                return String::from_utf8(body)
                    .map(Some)
                    .map_err(|_| Cause::InvalidReply.because("the answer is not UTF-8"));
            }
        }
        Ok(None)
    }
}
