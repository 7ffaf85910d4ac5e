//! A webhook that a caller registers for a task, and the bodies that are sent to it.

use serde::{Deserialize, Serialize};

use super::json::{non_empty, or_default};
use super::{Dialect, Json, MAX_ID_BYTES, Reason, Refusal, Task, early, v03};

const MAX_FIELD_BYTES: usize = 4_096;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PushConfig {
    #[serde(default, alias = "task_id", deserialize_with = "or_default")]
    pub task_id: String,
    /// Empty until the host assigns one.
    #[serde(default, deserialize_with = "or_default")]
    pub id: String,
    pub url: String,
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authentication: Option<Authentication>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Authentication {
    pub scheme: String,
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub credentials: Option<String>,
}

impl PushConfig {
    /// The URL aside, which is for the policy to judge.
    pub fn check(&self) -> Result<(), Refusal> {
        let is_header = |text: &str| text.len() <= MAX_FIELD_BYTES && text.bytes().all(|c| (b' '..=b'~').contains(&c));
        let scheme = self.authentication.as_ref().map(|authentication| authentication.scheme.as_str());
        let fault = if self.id.len() > MAX_ID_BYTES || self.url.len() > MAX_FIELD_BYTES {
            format!("a push config's `id` may have {MAX_ID_BYTES} bytes at most, and its `url` {MAX_FIELD_BYTES}")
        } else if scheme.is_some_and(|scheme| scheme.is_empty() || scheme.contains(' ') || !is_header(scheme)) {
            "a push config's authentication needs a scheme of one word, such as Bearer".to_owned()
        } else if !self.headers().all(|(_, value)| is_header(&value)) {
            format!("a push config's token and credentials must be printable ASCII, {MAX_FIELD_BYTES} bytes at most")
        } else {
            return Ok(());
        };
        Err(Reason::InvalidParams.because(fault))
    }

    /// What proves to the receiver that a notification is from this host.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let authorization = self.authentication.as_ref().and_then(|Authentication { scheme, credentials }| {
            Some(("authorization", format!("{scheme} {}", credentials.as_ref()?)))
        });
        authorization.into_iter().chain(self.token.clone().map(|token| ("x-a2a-notification-token", token)))
    }

    /// As it is shown to its owner. Credentials are write-only, so a stolen peer token does not yield them.
    pub fn shown(mut self, task_id: &str) -> Self {
        task_id.clone_into(&mut self.task_id);
        if let Some(authentication) = &mut self.authentication {
            authentication.credentials = None;
        }
        self
    }
}

/// The body for a webhook of a dialect before 1.0: the whole task.
pub fn notification(dialect: Dialect, task: &Task) -> Json {
    match dialect {
        Dialect::Early => Json::of(&early::TaskOut::from(task)),
        _ => Json::of(&v03::TaskOut::from(task)),
    }
}
