//! The tools, one file each, and what they share.
//!
//! Linking decides which tools a skill has. Each call then starts with [`Toolbox::open`], which counts it and asks
//! today's policy, and ends with [`Use::close`], which notes how it went. An error that the guest can handle is a
//! `ToolError`; one that ends the task is a trap.

mod a2a_send;
mod folder;
mod fs;
mod http;
mod kv;
mod ledger;
mod llm;
mod progress;
mod prompt_escaping;
mod using;

use std::sync::Arc;
use std::time::Instant;

pub(super) use folder::Folders;
pub use ledger::{Entry, Ledger};
pub use prompt_escaping::UntrustedTag;
use tokio::sync::{mpsc, oneshot};
use using::{Answer, Stop, Use, answer};
use wasmtime::component::{HasSelf, Linker};

use super::call::Guest;
use super::{Sandbox, bindings};
use crate::a2a::{Artifact, TaskId, Trace};
use crate::artifact::Tool;
use crate::client::Client;
use crate::policy::rules::KvSpace;
use crate::policy::{Caller, Permit};
use crate::trust::Digest;

pub(super) fn link(tool: Tool, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    macro_rules! add {
        ($interface:ident) => {
            bindings::$interface::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
        };
    }
    match tool {
        Tool::A2aSend => add!(a2a_send),
        Tool::FsRead => add!(fs_read),
        Tool::FsWrite => add!(fs_write),
        Tool::Http => add!(http),
        Tool::Kv => add!(kv),
        Tool::Llm => add!(llm),
        Tool::Progress => add!(progress),
    }
}

/// What the tools of one call can reach, and for whom.
pub struct Toolbox {
    pub client: Arc<Client>,
    pub sandbox: Arc<Sandbox>,
    /// Requests run here, whichever threads the guest has moved to.
    pub io: tokio::runtime::Handle,
    pub caller: Caller,
    pub permit: Permit,
    pub digest: Digest,
    pub task: TaskId,
    pub trace: Trace,
    /// What is private to this skill and the task's owner: keys, folders and onward calls.
    pub own: KvSpace,
    pub deadline: Instant,
    /// Bounded by the limits on tool calls and output.
    pub signals: mpsc::UnboundedSender<Signal>,
    pub ledger: Ledger,
}

/// What a running guest tells its task.
pub enum Signal {
    Status(String),
    Artifact {
        artifact: Box<Artifact>,
        append: bool,
        last: bool,
    },
    /// The guest is about to have an effect. It waits for the answer, which comes once the task is on record.
    Effect(oneshot::Sender<()>),
}

impl Toolbox {
    fn signal(&self, signal: Signal) {
        // With no one listening the task has ended, and the guest is about to be dropped.
        let _ = self.signals.send(signal);
    }
}
