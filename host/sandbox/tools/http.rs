//! `http`: requests to the URLs that the operator granted, with the secret that the operator attached.

use http::header::{AUTHORIZATION, CONTENT_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

use crate::egress;
use crate::policy::Denied;
use crate::policy::capabilities::http::{Http, Request};
use crate::policy::url_pattern::is_hosts_header;
use crate::sandbox::bindings::bind_tool;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::broker::{Answer, Reply, Stop, ToolCall, settings};
use crate::sandbox::call::Guest;
use crate::trust::Scrubber;

const MAX_HEADER_BYTES: usize = 32 << 10;

bind_tool!(http, "import writ:skill/http@1.0.0;");

#[derive(Default, Deserialize)]
struct Extras {
    timeout_ms: Option<u64>,
}

impl wit::Host for Guest {
    async fn send(
        &mut self,
        wit::Request { method, url, headers, body, extras }: wit::Request,
    ) -> Answer<wit::Response> {
        self.broker.call("send", Request { method, url }, |call| send(call, headers, body, extras)).await
    }
}

impl Reply for wit::Response {
    fn scrub(&mut self, scrubber: impl FnOnce() -> Scrubber) {
        let scrubber = scrubber();
        for text in self.headers.iter_mut().flat_map(|(name, value)| [name, value]) {
            *text = scrubber.text(text).into_owned();
        }
        if let std::borrow::Cow::Owned(scrubbed) = scrubber.bytes(&self.body) {
            self.body = scrubbed;
        }
    }
}

async fn send(
    call: ToolCall<'_, Http>,
    given: wit::Headers,
    body: Vec<u8>,
    extras: Option<String>,
) -> Result<wit::Response, Stop> {
    let target = &call.handle.target;
    call.check_size(body.len())?;
    let method = target.method.parse().map_err(|_| Stop::invalid("the method is no word"))?;
    let mut sent = reqwest::Request::new(method, target.url.clone());
    *sent.headers_mut() = headers(&call, given)?;
    *sent.timeout_mut() = Some(call.timeout(settings::<Extras>(extras.as_deref())?.timeout_ms));
    if !body.is_empty() || matches!(target.method.as_str(), "POST" | "PUT" | "PATCH") {
        sent.headers_mut().insert(http::header::CONTENT_LENGTH, body.len().into());
        *sent.body_mut() = Some(body.into());
    }

    call.begin_effect(None).await?;
    let egress = call.broker.client.egress.clone();
    let reach = call.handle.reach();
    let limit = call.limits.tool_reply;
    let mut held = call.reserve(0)?;
    let exchange = call.on_io_threads(async move {
        let mut response = egress.send(sent, reach).await?;
        let mut body = Vec::new();
        // The chunks come decompressed, so that is the size which counts.
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > limit.bytes() || !held.grow(2 * chunk.len()) {
                return Ok(None);
            }
            body.extend_from_slice(&chunk);
        }
        Ok::<_, egress::Error>(Some((response, body, held)))
    });
    let (response, body, _held) = match exchange.await? {
        Ok(Some(reply)) => reply,
        Ok(None) => {
            return Err(
                Denied::over_limit(format!("the reply is larger than {limit}, or than the host has room for")).into()
            );
        }
        Err(egress::Error::Denied(denial)) => return Err(call.handle.denied(denial).into()),
        Err(error) => return Err(ToolError::Unavailable(error.to_string()).into()),
    };
    if response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") && !body.is_empty() {
        // A secret in it could not be found.
        return Err(ToolError::Unavailable("the reply is in an encoding that was not asked for".to_owned()).into());
    }
    let header = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    Ok(wit::Response {
        status: response.status().as_u16(),
        headers: response.headers().iter().map(header).collect(),
        body,
    })
}

/// The skill's own, without those that are the host's to set, and with the rule's secret in place of any like it.
fn headers(call: &ToolCall<Http>, given: wit::Headers) -> Result<HeaderMap, Stop> {
    let rule = &call.handle.rule;
    let invalid = || ToolError::Invalid(format!("headers must be valid, and {MAX_HEADER_BYTES} bytes in all at most"));
    if given.iter().map(|(name, value)| name.len() + value.len() + 32).sum::<usize>() > MAX_HEADER_BYTES {
        return Err(invalid().into());
    }
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        let (name, value) =
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()).ok_or_else(invalid)?;
        // Part of an echoed secret would not be recognised.
        if !(is_hosts_header(name.as_str()) || rule.secret.is_some() && name == http::header::RANGE) {
            headers.append(name, value);
        }
    }
    if let Some((name, value)) = call.broker.trace.parent_header() {
        headers.insert(name, value.try_into().map_err(|_| invalid())?);
    }
    if let Some(attached) = &rule.secret {
        let missing = || Denied::new("SECRET_MISSING", "the secret of the rule is missing, until the operator sets it");
        let secret = call.broker.client.secret(&call.policy, &attached.name).map_err(|_| missing())?;
        let (name, value) = match &attached.header {
            Some(header) => (HeaderName::try_from(header).map_err(|_| missing())?, secret),
            None => (AUTHORIZATION, format!("Bearer {secret}")),
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| missing())?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}
