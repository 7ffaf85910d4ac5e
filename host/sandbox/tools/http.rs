//! `http`: requests to the URLs that the operator granted, with the secret that the operator attached.

use http::header::{AUTHORIZATION, CONTENT_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

use super::using::{over_limit, settings};
use super::{Answer, Stop, Toolbox, Use, answer};
use crate::artifact::Tool;
use crate::egress;
use crate::policy::Rule;
use crate::policy::network::{Denial, Reach};
use crate::policy::rules::url::{Target, is_hosts_header};
use crate::policy::rules::{Denied, quoted};
use crate::sandbox::bindings::http as wit;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::call::Guest;

const MAX_HEADER_BYTES: usize = 32 << 10;

impl wit::Host for Guest {
    async fn send(&mut self, request: wit::Request) -> Answer<wit::Response> {
        answer(send(&self.tools, request).await)
    }
}

async fn send(tools: &Toolbox, request: wit::Request) -> Result<wit::Response, Stop> {
    #[derive(Default, Deserialize)]
    struct Extras {
        timeout_ms: Option<u64>,
    }
    let used = tools.open(Tool::Http, "send").await?;
    let work = async {
        let target = Target::parse(&request.method, &request.url)?;
        let rule = target.rule(&used.rules)?;
        used.matched(rule.text());
        let (reach, explain) = (Reach::of(rule.allow_private), |error| explain(error, &target, rule));
        tools.client.egress.check(target.url.as_str(), reach).map_err(|denial| explain(denial.into()))?;
        used.check_size(request.body.len())?;

        let method = target.method.parse().map_err(|_| ToolError::Invalid("the method is no word".to_owned()))?;
        let mut sent = reqwest::Request::new(method, target.url.clone());
        *sent.headers_mut() = headers(&used, request.headers, rule)?;
        *sent.timeout_mut() = Some(used.timeout(settings::<Extras>(request.extras.as_deref())?.timeout_ms));
        if !request.body.is_empty() || matches!(target.method.as_str(), "POST" | "PUT" | "PATCH") {
            sent.headers_mut().insert(http::header::CONTENT_LENGTH, request.body.len().into());
            *sent.body_mut() = Some(request.body.into());
        }
        used.begin_effect(None).await?;

        let (egress, most, mut held) = (tools.client.egress.clone(), used.limits.tool_reply.bytes(), used.reserve(0)?);
        let exchange = used.while_granted(Some(rule), async move {
            let (mut response, mut body) = (egress.send(sent, reach).await?, Vec::new());
            // The chunks come decompressed, so that is the size which counts.
            while let Some(chunk) = response.chunk().await? {
                if body.len() + chunk.len() > most || !held.grow(2 * chunk.len()) {
                    return Ok(None);
                }
                body.extend_from_slice(&chunk);
            }
            Ok::<_, egress::Error>(Some((response, body, held)))
        });
        let too_large = || {
            over_limit(format!("the reply is larger than {}, or than the host has room for", used.limits.tool_reply))
        };
        let (response, body, _held) = exchange.await?.map_err(explain)?.ok_or_else(too_large)?;
        if response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") && !body.is_empty() {
            // A secret in it could not be found.
            return Err(ToolError::Unavailable("the reply is in an encoding that was not asked for".to_owned()).into());
        }
        let scrubber = tools.client.scrubber(&used.policy);
        let scrub = |bytes: &[u8]| String::from_utf8_lossy(&scrubber.bytes(bytes)).into_owned();
        Ok(wit::Response {
            status: response.status().as_u16(),
            headers: response
                .headers()
                .iter()
                .map(|(name, value)| (scrub(name.as_ref()), scrub(value.as_bytes())))
                .collect(),
            body: scrubber.bytes(&body).into_owned(),
        })
    };
    used.close(work.await)
}

/// The skill's own, without those that are the host's to set, and with the rule's secret in place of any like it.
fn headers(used: &Use, given: wit::Headers, rule: &Rule) -> Result<HeaderMap, Stop> {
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
    if let Some((name, value)) = used.tools.trace.parent_header() {
        headers.insert(name, value.try_into().map_err(|_| invalid())?);
    }
    if let Some(attached) = &rule.secret {
        let missing = || Denied::new("SECRET_MISSING", "the secret of the rule is missing, until the operator sets it");
        let secret = used.tools.client.secret(&used.policy, &attached.name).map_err(|_| missing())?;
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

fn explain(error: egress::Error, target: &Target, rule: &Rule) -> Stop {
    let egress::Error::Denied(denial) = error else { return ToolError::Unavailable(error.to_string()).into() };
    let denied = Denied::new("ADDRESS_NOT_ALLOWED", error.to_string()).at(target.origin());
    if rule.allow_private || !matches!(denial, Denial::Private | Denial::Plain) {
        return denied.into();
    }
    denied.mended_by(format!("{}{} --allow-private", quoted(rule.text()), rule.flags())).into()
}
