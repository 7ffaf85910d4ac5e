//! The operator's actions. Each is one function in its subject's module, which returns what it changed and tells the
//! [`Host`] its warnings. So the command line, the API and the console give the same result, and add only its layout.

pub mod agents;
pub mod api_keys;
pub mod apply;
pub mod approvals;
pub mod audit;
pub mod backup;
mod change;
pub mod confirmations;
pub mod console;
pub mod doctor;
pub mod examples;
pub mod explain;
pub mod exporting;
mod filter;
pub mod findings;
pub mod grants;
pub mod guard;
mod host;
pub mod install;
mod issuer_peers;
mod lookup;
pub mod mcp_servers;
pub mod model_test;
pub mod models;
pub mod operator_tasks;
pub mod outbound;
mod output_file;
mod peer_view;
pub mod peering;
pub mod peers;
pub mod publishers;
pub mod readiness;
pub mod replay;
pub mod reviewing;
pub mod secrets;
mod skill_view;
pub mod skills;
mod source;
pub mod status;
pub mod trail;
mod trial;
pub mod versions;

pub use agents::{AgentView, NewAgent, Switches};
pub use api_keys::ApiKeyView;
pub use apply::Plan;
pub use audit::AuditFilter;
pub use backup::restore;
pub use examples::{Examples, Shown};
pub use explain::Explanation;
pub use filter::{Filter, parse_time};
pub use host::{Host, egress};
pub use install::Consent;
pub use lookup::{find_agent, find_skill};
pub use models::NewModel;
pub use operator_tasks::TaskSummary;
pub use outbound::{Audience, HistoryEntry, Outbound, Response};
pub use output_file::OutputFile;
pub use peer_view::{Handover, PeerView};
pub use peering::{CardView, Introduction, discover};
pub use peers::{Credential, PeerChanges};
pub use publishers::PublisherView;
pub use reviewing::PolicyFile;
pub use secrets::SecretView;
pub use skill_view::SkillView;
pub use source::{Fetch, Source, find_example, read_file, read_key, read_text};
pub use trail::{Checkpoint, Format, Verdict, Verification, verify_export};
pub use trial::Trial;
pub use versions::{VersionView, release_of};

use schemars::JsonSchema;
use serde::Serialize;

use crate::a2a::Refusal;
use crate::artifact::Problem;
use crate::{author, client, config, sandbox, store};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Serialize, JsonSchema)]
pub struct Removed {
    /// The name that it had.
    pub removed: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cause, and the command that mends it.
    #[error("{0}")]
    Refused(String),
    /// The same, for a name that nothing has.
    #[error("{0}")]
    Missing(String),
    /// The same, for an answer that someone else has given first.
    #[error("{0}")]
    Settled(String),
    /// A change that the operator must say yes to, with each of its consequences.
    #[error("{}", ask_for_yes(.0, "--yes"))]
    NeedsYes(Vec<String>),
    #[error("the skill is refused")]
    Inadmissible(Vec<Problem>),
    /// With all that the program printed.
    #[error("{0} failed")]
    Toolchain(String, String),
    #[error(transparent)]
    Call(#[from] Refusal),
    #[error(transparent)]
    Peer(#[from] client::Error),
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl Removed {
    fn of(name: &str) -> Self {
        Self { removed: name.to_owned() }
    }
}

impl From<author::Error> for Error {
    fn from(error: author::Error) -> Self {
        match error {
            author::Error::Refused(message) => Self::Refused(message),
            author::Error::Inadmissible(problems) => Self::Inadmissible(problems),
            author::Error::Toolchain(program, output) => Self::Toolchain(program, output),
            author::Error::Io(error) => Self::Config(error),
        }
    }
}

impl From<sandbox::Error> for Error {
    fn from(error: sandbox::Error) -> Self {
        match error {
            sandbox::Error::Refused(problem) => Self::Inadmissible(vec![problem]),
            sandbox::Error::Host(message) => Self::Refused(message),
        }
    }
}

fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Refused(message.into()))
}

fn check_name(kind: &str, name: &str) -> Result<()> {
    if crate::policy::is_name(name) {
        return Ok(());
    }
    refuse(format!("`{name}` cannot name {kind}; use up to 64 lower-case letters and digits, with - or _ between them"))
}

fn check_secret_name(name: &str) -> Result<()> {
    crate::policy::check_secret_name(name).map_err(Error::Refused)
}

/// The text of [`Error::NeedsYes`]. `yes` is how its reader says yes: a flag, or a query parameter.
pub fn ask_for_yes(consequences: &[String], yes: &str) -> String {
    format!("nothing was changed, because {}; add {yes} to do it anyway", consequences.join("; and "))
}
