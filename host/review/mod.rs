//! Read-only answers for reviewers. They come from the same `policy` code that the server runs,
//! and no guest code is compiled or run for them.

mod destination;
mod findings;
pub mod graph;
pub mod html;
mod inspect;
pub mod layout;
pub mod markdown;
mod report;
mod usage;
mod who_can;
mod why;

use std::net::SocketAddr;

pub use destination::Destination;
pub use findings::{Finding, Severity};
pub use inspect::Inspection;
pub use report::{AgentExposure, Report};
use url::Url;
pub use usage::Usage;
pub use who_can::{Chain, Sought};
pub use why::Question;

use crate::policy::network::{AddressRule, Denial, Reach};
use crate::policy::{Agent, Limits, Policy};

/// The host under review: as its store has it, or as an exported policy describes it.
pub struct Subject {
    pub policy: Policy,
    pub limits: Limits,
    /// Its admin listener, if a server is known to run.
    pub admin: Option<SocketAddr>,
}

impl Subject {
    /// One agent, or all.
    fn agents<'a>(&'a self, only: Option<&'a Agent>) -> impl Iterator<Item = &'a Agent> {
        self.policy.agents().map(|agent| &**agent).filter(move |agent| only.is_none_or(|only| only.id == agent.id))
    }

    /// No name is resolved, so only what the URL itself shows is judged.
    fn check_address(&self, url: &Url, allow_private: bool) -> Result<(), Denial> {
        AddressRule::for_url(url, Reach::of(allow_private), self.admin).map(drop)
    }
}
