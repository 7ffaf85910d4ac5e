//! Health checks of any A2A agent, with AgentHealth's configuration, statuses and result shape.

mod check;
mod config;
mod rules;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use check::check_url;
use config::{Expectations, Functional};
pub use config::{Target, Wishes, read};

/// In order of severity. Each one's number is its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Health {
    Healthy,
    Degraded,
    Unhealthy,
    Unreachable,
    Misconfigured,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "HealthCheck")]
pub enum Check {
    Configuration,
    Reachability,
    Authentication,
    Protocol,
    Capability,
    /// The only one that sends a message.
    Functional,
    Latency,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "HealthReport")]
pub struct Report {
    pub target: Named,
    pub status: Health,
    /// Of fetching the card.
    pub latency_ms: Option<u64>,
    /// A check that an earlier failure kept from running is left out.
    pub checks: BTreeMap<Check, Finding>,
    #[schemars(with = "Vec<String>")]
    dependencies: [(); 0],
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "HealthTarget")]
pub struct Named {
    pub name: String,
    r#type: &'static str,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "HealthFinding")]
pub struct Finding {
    pub status: Health,
    /// The cause and the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Report {
    fn new(target: &Target) -> Self {
        let target = Named { name: target.name.clone(), r#type: "a2a" };
        Self { target, status: Health::Healthy, latency_ms: None, checks: BTreeMap::new(), dependencies: [] }
    }

    fn note(&mut self, check: Check, finding: Finding) {
        self.status = self.status.max(finding.status);
        self.checks.insert(check, finding);
    }
}

impl Health {
    fn because(self, message: impl Into<String>) -> Finding {
        Finding { status: self, message: Some(message.into()) }
    }
}
