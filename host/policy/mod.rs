//! Grants, peers and limits, and every allow-or-deny decision. No I/O.
//!
//! - [`admit`]: may this file run under this grant?
//! - [`Policy::authenticate`] and [`Policy::permit`]: who is calling, and may they call this skill?
//! - [`Policy::permit_tool`] and `rules`: may this running skill make this tool call?
//! - [`Policy::permit_call`]: may this agent call this peer?
//! - [`Trust::approves`]: has a reviewer approved this file with this grant?
//! - `network`: may the host connect to this address?

mod access;
mod admission;
mod approval;
mod diff;
pub mod document;
mod grant;
mod input;
mod limits;
mod model;
mod needs;
pub mod network;
mod outbound;
mod release;
pub mod rules;
mod snapshot;
mod trust;

pub use access::{Caller, OPERATOR, Permit};
pub use admission::{Admitted, admit, judge};
pub use approval::Approval;
pub use diff::diff;
pub use grant::{Attachment, Grant, Rule};
pub use input::{check_constraints, check_media_types};
pub use limits::{Allowance, CallLimits, Limits, TokenBudget};
pub use model::{
    Agent, AgentId, ApiKey, Exposure, KeyScope, Model, Owner, Peer, PeerId, PeerKey, Remote, Scope, Secret, Skill,
    SkillId,
};
pub use needs::Need;
pub use outbound::{CallDenied, Route};
pub use release::Release;
pub use snapshot::{Contents, Policy};
pub use trust::{Publisher, Trust};
