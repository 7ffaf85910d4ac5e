//! A push config as 0.3 and the early dialect write it.

use serde::{Deserialize, Serialize};

use crate::a2a::PushConfig;
use crate::a2a::json::{bounded, non_empty, or_default};
use crate::a2a::push::Authentication;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskConfig {
    pub task_id: String,
    pub push_notification_config: WireConfig,
}

#[derive(Serialize, Deserialize)]
pub struct WireConfig {
    #[serde(default, deserialize_with = "or_default")]
    id: String,
    url: String,
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    authentication: Option<WireAuthentication>,
}

#[derive(Serialize, Deserialize)]
struct WireAuthentication {
    #[serde(deserialize_with = "bounded")]
    schemes: Vec<String>,
    #[serde(default, deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    credentials: Option<String>,
}

impl WireConfig {
    /// Of several schemes, the first is used.
    pub fn into_config(self, task_id: String) -> PushConfig {
        let authentication = self.authentication.map(|WireAuthentication { schemes, credentials }| Authentication {
            scheme: schemes.into_iter().next().unwrap_or_default(),
            credentials,
        });
        PushConfig { task_id, id: self.id, url: self.url, token: self.token, authentication }
    }
}

impl From<&PushConfig> for TaskConfig {
    fn from(config: &PushConfig) -> Self {
        Self { task_id: config.task_id.clone(), push_notification_config: config.into() }
    }
}

impl From<&PushConfig> for WireConfig {
    fn from(config: &PushConfig) -> Self {
        let PushConfig { id, url, token, authentication, .. } = config.clone();
        let authentication = authentication
            .map(|Authentication { scheme, credentials }| WireAuthentication { schemes: vec![scheme], credentials });
        Self { id, url, token, authentication }
    }
}
