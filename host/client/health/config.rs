//! What to check, as AgentHealth's YAML says it. What is not understood is refused, so no check is silently left out.

use serde::Deserialize;

use super::Check;
use crate::a2a::outbound::Protocol;
use crate::a2a::text::excerpt;
use crate::artifact::Span;

const CAPABILITIES: [&str; 4] = ["streaming", "pushNotifications", "extendedAgentCard", "stateTransitionHistory"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: String,
    targets: Vec<Target>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub name: String,
    pub r#type: String,
    pub endpoint: String,
    /// With none listed, all but `functional`.
    pub checks: Option<Vec<Check>>,
    pub auth: Option<Auth>,
    #[serde(default)]
    pub a2a: Expectations,
    #[serde(default)]
    pub thresholds: Thresholds,
    /// For each request.
    pub timeout_ms: Option<u64>,
    #[serde(default)]
    pub retries: u32,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Auth {
    pub bearer_env: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectations {
    pub card_url: Option<String>,
    /// With none, the best that the card offers.
    pub protocol_version: Option<String>,
    pub required_skills: Vec<String>,
    pub required_capabilities: Vec<String>,
    pub functional: Option<Functional>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Functional {
    /// The operator's word that the text does no harm.
    pub safe: bool,
    pub text: String,
    pub skill: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub latency_ms: Option<u64>,
}

/// `Err` gives the cause and the fix.
pub fn read(text: &str) -> Result<Vec<Target>, String> {
    let file: File = serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })
        .map_err(|error| excerpt(&error.render_with_formatter(&serde_saphyr::UserMessageFormatter), 400))?;
    if file.version != "v1" || file.targets.is_empty() {
        return Err("it needs `version: v1`, and at least one entry under `targets`".to_owned());
    }
    file.targets
        .iter()
        .try_for_each(|target| target.validate().map_err(|cause| format!("in `{}`, {cause}", target.name)))?;
    Ok(file.targets)
}

impl Target {
    pub fn validate(&self) -> Result<(), String> {
        let Expectations { required_skills, required_capabilities, functional, .. } = &self.a2a;
        let is_probe = |probe: &Functional| probe.safe && !probe.text.trim().is_empty() && probe.text.len() <= 64 << 10;
        let fault = if self.r#type != "a2a" {
            "`type` must be a2a, which is all that Writ checks"
        } else if self.a2a.protocol_version.as_ref().is_some_and(|version| !version.is_empty())
            && self.protocol().is_none()
        {
            "the protocol version must be '1.0' or '0.3.0'"
        } else if required_capabilities.iter().any(|name| !CAPABILITIES.contains(&name.as_str())) {
            return Err(format!("a required capability must be one of {}", CAPABILITIES.join(", ")));
        } else if !self.runs(Check::Capability) && required_skills.len() + required_capabilities.len() > 0 {
            "`checks` must list `capability`, or the requirements would not be checked"
        } else if self.runs(Check::Functional) != functional.is_some() || !functional.iter().all(is_probe) {
            "a functional check needs `functional` in `checks`, and `a2a.functional` with `safe: true` and a `text`"
        } else if self.checks.as_ref().is_some_and(Vec::is_empty) {
            "`checks` must list a check, or be left out"
        } else if self.retries > 3 || self.timeout_ms.is_some_and(|timeout| !(1..=300_000).contains(&timeout)) {
            "there may be 3 retries at most, and the timeout must be from 1 ms to 5 minutes"
        } else {
            return Ok(());
        };
        Err(fault.to_owned())
    }

    pub(super) fn runs(&self, check: Check) -> bool {
        self.checks.as_ref().map_or(check != Check::Functional, |checks| checks.contains(&check))
    }

    pub(super) fn protocol(&self) -> Option<Protocol> {
        match self.a2a.protocol_version.as_deref()? {
            "1.0" | "1" => Some(Protocol::V1),
            "0.3.0" | "0.3" => Some(Protocol::V03),
            _ => None,
        }
    }
}

/// What to check of one agent, as an operator asks for it without a file.
#[derive(Default)]
pub struct Wishes {
    pub protocol_version: Option<String>,
    pub require_skill: Vec<String>,
    pub require_capability: Vec<String>,
    pub latency_ms: Option<u64>,
    pub bearer_env: Option<String>,
    pub probe: Option<String>,
    pub skill: Option<String>,
    pub timeout: Option<Span>,
}

impl Wishes {
    /// `name` is a URL or a peer.
    pub fn into_target(self, name: &str) -> Result<Target, String> {
        use Check::*;
        let every_check = vec![Configuration, Reachability, Authentication, Protocol, Capability, Functional, Latency];
        let target = Target {
            // Whatever stands before an @ may be a password.
            name: name.rsplit('@').next().unwrap_or(name).to_owned(),
            r#type: "a2a".to_owned(),
            endpoint: name.to_owned(),
            checks: self.probe.is_some().then_some(every_check),
            auth: self.bearer_env.map(|bearer_env| Auth { bearer_env }),
            a2a: Expectations {
                card_url: None,
                protocol_version: self.protocol_version,
                required_skills: self.require_skill,
                required_capabilities: self.require_capability,
                functional: self.probe.map(|text| self::Functional { safe: true, text, skill: self.skill }),
            },
            thresholds: Thresholds { latency_ms: self.latency_ms },
            timeout_ms: self.timeout.map(|timeout| timeout.0),
            retries: 0,
        };
        target.validate().map(|()| target)
    }
}
