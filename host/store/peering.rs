//! What the store keeps of handshakes, and of calls to peers. None of it is policy.

use serde::{Deserialize, Serialize};

use crate::a2a::{State, TaskId, Timestamp};
use crate::policy::KvSpace;
use crate::policy::{AgentId, PeerId};
use crate::trust::{Fingerprint, Sealed};

/// All that the first step of a handshake leaves behind.
#[derive(Serialize, Deserialize)]
pub struct Challenge {
    pub agent: AgentId,
    pub caller: Fingerprint,
    /// The id on the caller's card.
    pub subject: String,
    pub bound: bool,
    pub until: Timestamp,
}

/// How things stand with a peer.
#[derive(Clone, Default)]
pub struct Contact {
    /// When it last called or answered.
    pub seen: Option<Timestamp>,
    /// The last call to it that went wrong.
    pub error: Option<(Timestamp, String)>,
    /// Every process uses the one token, because an Ethos server honours only its newest.
    pub session: Option<Sealed>,
}

/// One message to a peer, and what came of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Exchange {
    /// The message's.
    pub id: String,
    pub agent: AgentId,
    pub peer: PeerId,
    /// `None` is the operator.
    pub sender: Option<Sender>,
    /// The task here that waits for, or owns, the remote task which this message starts. Only its first write keeps it.
    #[serde(skip)]
    pub started_by: Option<TaskId>,
    pub time: Timestamp,
    pub trace: String,
    pub skill: Option<String>,
    pub context: Option<String>,
    pub task: Option<String>,
    /// `None` until the peer has answered.
    pub state: Option<State>,
    /// These two are text, and cut short if they were long.
    pub sent: String,
    pub answer: Option<String>,
    pub error: Option<String>,
}

/// A skill that sent a message, and for whom: the same line that keeps stored keys apart.
pub type Sender = KvSpace;

/// What is `None` matches every exchange.
#[derive(Clone)]
pub struct ExchangeQuery {
    pub agent: AgentId,
    pub peer: Option<PeerId>,
    pub context: Option<String>,
    pub task: Option<String>,
    pub sender: Option<Sender>,
    pub limit: u32,
}
