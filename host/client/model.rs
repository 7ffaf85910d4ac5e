//! Asks an OpenAI-compatible chat endpoint.

use serde::Deserialize;
use serde_json::Value;

use super::http::add_headers;
use super::{Cause, Client, Result};
use crate::a2a::{Json, Trace};
use crate::policy::network::Reach;
use crate::policy::{Model, Policy};

/// What the model said, not yet scrubbed.
pub struct Completion {
    pub text: String,
    /// Each one's id, name and arguments, which may not be JSON.
    pub calls: Vec<(Option<String>, String, String)>,
    pub is_truncated: bool,
    /// In and out, if the endpoint says.
    pub tokens: Option<u64>,
}

impl Client {
    /// `request` lacks only `model` and the bound on its output. It is repeated after a 429 or a 5xx.
    pub async fn chat(
        &self,
        policy: &Policy,
        model: &Model,
        mut request: Value,
        most_tokens: u64,
        trace: &Trace,
    ) -> Result<Completion> {
        let http = self.http(policy, Reach::of(model.allow_private));
        let key = model.secret.as_ref().map(|name| self.secret(policy, name)).transpose()?;
        request["model"] = model.id.as_str().into();
        request["max_tokens"] = most_tokens.into();
        let mut tries = http.tries();
        let text = loop {
            let mut sent = http.step(model.url.clone(), Some(&Json::of(&request)));
            *sent.timeout_mut() = None;
            add_headers(&mut sent, trace.parent_header())?;
            add_headers(&mut sent, key.as_ref().map(|key| ("authorization", format!("Bearer {key}"))))?;
            let error = match async { http.send(sent, self.limits.tool_reply).await?.only().await }.await {
                Ok(text) => break text,
                Err(error) => error,
            };
            // OpenAI's newer models refuse the name that local servers know, and name the one that they want.
            // Gateways pass that on in no fixed field, so the whole body is searched.
            if error.status == Some(400)
                && error.body.as_ref().is_some_and(|body| body.contains("max_completion_tokens"))
                && let Some(most) = request.as_object_mut().and_then(|request| request.remove("max_tokens"))
            {
                request["max_completion_tokens"] = most;
                continue;
            }
            let may_pass = matches!(error.status, Some(429 | 500..)) || error.cause == Cause::Unreachable;
            if !may_pass || !tries.again_after_any(&error).await {
                return Err(error);
            }
        };
        let unreadable = || Cause::InvalidReply.because(format!("it is no chat completion: {}", http.quote(&text)));
        let Reply { choices, usage } = serde_json::from_str(&text).map_err(|_| unreadable())?;
        let Choice { message, finish_reason } = choices.into_iter().next().ok_or_else(unreadable)?;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let call = |call: &Value| {
            (
                call["id"].as_str().map(str::to_owned),
                text(&call["function"]["name"]),
                text(&call["function"]["arguments"]),
            )
        };
        let counted = || usage["prompt_tokens"].as_u64()?.checked_add(usage["completion_tokens"].as_u64()?);
        Ok(Completion {
            text: message.content.or(message.refusal).unwrap_or_default(),
            calls: message.tool_calls.iter().flatten().map(call).collect(),
            is_truncated: finish_reason.as_deref() == Some("length"),
            tokens: usage["total_tokens"].as_u64().or_else(counted),
        })
    }
}

#[derive(Deserialize)]
struct Reply {
    choices: Vec<Choice>,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct Choice {
    message: Said,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Said {
    content: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<Value>>,
}
