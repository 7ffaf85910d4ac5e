//! Read-only answers for reviewers. They come from the same `policy` code that the server runs,
//! and no guest code is compiled or run for them.

mod activity;
mod diff;
mod findings;
mod fixes;
pub mod graph;
pub mod html;
mod inspect;
pub mod layout;
pub mod markdown;
mod report;
mod tool_changes;
mod usage;
mod versions;
mod who_can;
mod why;

use std::net::SocketAddr;
use std::sync::OnceLock;

pub use activity::{Activity, ActivityCounter, Denials, Reached, SkillActivity};
pub use diff::{Comparison, compare};
pub use findings::{Finding, Severity};
pub use inspect::Inspection;
pub use report::{AgentExposure, Report};
pub use tool_changes::{ToolChange, compare_tools, definition_in_words};
pub use usage::Usage;
pub use versions::Standing;
pub use who_can::{Chain, Search};
pub use why::{Question, Verdict};

use crate::policy::{Agent, Decider, Limits, Policy, Unfinished};

/// The host under review: as its store has it, or as an exported policy describes it.
pub struct Subject {
    pub policy: Policy,
    pub limits: Limits,
    /// Its admin listener, if a server is known to run.
    admin: Option<SocketAddr>,
    unfinished: Vec<Unfinished>,
    as_if_approved: OnceLock<Policy>,
    /// What a command needs to be about the same file. Empty for a host.
    file_flags: String,
}

impl Subject {
    pub fn new(policy: Policy, limits: Limits, admin: Option<SocketAddr>, unfinished: Vec<Unfinished>) -> Self {
        Self { policy, limits, admin, unfinished, as_if_approved: OnceLock::new(), file_flags: String::new() }
    }

    pub fn named_by(self, file_flags: String) -> Self {
        Self { file_flags, ..self }
    }

    /// One agent, or all.
    fn agents<'a>(&'a self, only: Option<&'a Agent>) -> impl Iterator<Item = &'a Agent> {
        self.policy.agents().map(|agent| &**agent).filter(move |agent| only.is_none_or(|only| only.id == agent.id))
    }

    /// What the broker decides with. `policy` is the host's, or the one that approvals would give it.
    fn decider<'a>(&'a self, policy: &'a Policy) -> Decider<'a> {
        Decider { policy, limits: &self.limits, admin: self.admin }
    }
}

#[cfg(test)]
mod agreement;
