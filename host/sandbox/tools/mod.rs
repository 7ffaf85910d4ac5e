//! The tools, one file each, and what they share.
//!
//! Linking decides which tools a skill has. Each call then starts with [`Toolbox::open`], which counts it
//! and asks today's policy. An error that the guest can handle is a `ToolError`; one that ends the task is a trap.

mod kv;
mod progress;

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use wasmtime::component::{HasSelf, Linker};

use super::bindings::types::ToolError;
use super::call::Guest;
use super::{Fault, bindings};
use crate::a2a::{Artifact, Failure, TaskId, Trace};
use crate::artifact::Tool;
use crate::audit::{Category, Record};
use crate::policy::rules::KvSpace;
use crate::policy::{Caller, Limits, Permit, Rule};
use crate::store::{self, LivePolicy, Store};
use crate::trust::Digest;

pub(super) fn link(tool: Tool, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    match tool {
        Tool::Kv => bindings::kv::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest),
        Tool::Progress => bindings::progress::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest),
    }
}

/// What the tools of one call can reach, and for whom.
pub struct Toolbox {
    pub store: Arc<dyn Store>,
    pub policy: Arc<LivePolicy>,
    pub limits: Arc<Limits>,
    pub caller: Caller,
    pub permit: Permit,
    pub digest: Digest,
    pub task: TaskId,
    pub trace: Trace,
    pub private_keys: KvSpace,
    /// Bounded by the limits on tool calls and output.
    pub signals: mpsc::UnboundedSender<Signal>,
    /// How many tool calls the guest has made.
    pub calls: u32,
}

/// What a running guest tells its task.
pub enum Signal {
    Status(String),
    Artifact {
        artifact: Box<Artifact>,
        append: bool,
        last: bool,
    },
    /// A tool call that has no record of its own, to be counted into one for the task.
    Used(ToolUse),
    /// The guest is about to have an effect. It waits for the answer, which comes once the task is on record.
    Effect(oneshot::Sender<()>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ToolUse {
    pub tool: Tool,
    pub function: &'static str,
    pub rule: Option<&'static str>,
    /// Why it was denied.
    pub denied: Option<&'static str>,
}

/// How a tool call ends when it does not succeed.
enum Stop {
    Error(ToolError),
    Trap(Fault),
}

type Answer<T> = wasmtime::Result<Result<T, ToolError>>;

impl Toolbox {
    /// Counts a call, and returns the rules that the tool has now.
    async fn open(&mut self, tool: Tool, function: &'static str) -> Result<Vec<Rule>, Stop> {
        if self.calls >= self.limits.tool_calls {
            let detail = format!("the skill made more than {} tool calls", self.limits.tool_calls);
            return Err(Stop::Trap(Fault::new(Failure::ToolCallLimit, detail)));
        }
        self.calls += 1;
        let policy = self.policy.current().await?;
        policy.permit_tool(&self.caller, self.permit.skill.id, tool).map(<[Rule]>::to_vec).map_err(|reason| {
            self.signal(Signal::Used(ToolUse { tool, function, rule: None, denied: Some(reason.name()) }));
            ToolError::Denied(format!("{}: the operator no longer allows this call to use {tool}", reason.name()))
                .into()
        })
    }

    /// Waits until the task is on record, and returns the record that the effect must be committed with.
    async fn before_effect(&self, used: ToolUse) -> Result<Record, Stop> {
        let (done, recorded) = oneshot::channel();
        self.signal(Signal::Effect(done));
        recorded.await.map_err(|_| store::Error::Conflict)?;
        Ok(used.record().of_call(&self.permit, self.digest, self.task, &self.trace))
    }

    fn signal(&self, signal: Signal) {
        // With no one listening the task has ended, and the guest is about to be dropped.
        let _ = self.signals.send(signal);
    }
}

impl ToolUse {
    pub fn record(self) -> Record {
        let event = format!("{}.{}", self.tool, self.function);
        let record = Record {
            tool: Some(self.tool.to_string()),
            rule: self.rule.map(str::to_owned),
            ..Record::new(Category::Tool, &event)
        };
        match self.denied {
            Some(reason) => record.denied(reason),
            None => record,
        }
    }
}

fn answer<T>(result: Result<T, Stop>) -> Answer<T> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Error(error)) => Ok(Err(error)),
        Err(Stop::Trap(fault)) => Err(fault.into()),
    }
}

impl From<ToolError> for Stop {
    fn from(error: ToolError) -> Self {
        Self::Error(error)
    }
}

impl From<Fault> for Stop {
    /// A skill can mend an invalid value and try again. It cannot mend a limit that it has passed.
    fn from(fault: Fault) -> Self {
        if fault.reason == Failure::InvalidOutput { ToolError::Invalid(fault.detail).into() } else { Self::Trap(fault) }
    }
}

impl From<store::Error> for Stop {
    fn from(error: store::Error) -> Self {
        Self::Error(match error {
            store::Error::Conflict => ToolError::Denied("the task has ended".to_owned()),
            error => ToolError::Unavailable(crate::a2a::Refusal::from(error).message),
        })
    }
}
