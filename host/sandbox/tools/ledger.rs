//! Every tool call of one turn. The task reads it when the turn ends, however that happens.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::artifact::Tool;
use crate::audit::{Category, Record};

/// Bounded by the limit on tool calls.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Vec<Entry>>>);

#[derive(Clone)]
pub struct Entry {
    pub tool: Tool,
    pub function: &'static str,
    pub began: Instant,
    /// `None` while it is under way.
    pub took: Option<Duration>,
    pub rule: Option<String>,
    /// Why it was denied, or else why it failed.
    pub reason: Option<&'static str>,
    pub is_denied: bool,
    /// The origin, mount or peer that was refused.
    pub target: Option<String>,
    /// The command that would allow it: as narrow as can be, and without anything that the skill chose.
    pub fix: Option<(String, String)>,
    /// It was an effect, which has a record of its own.
    pub is_recorded: bool,
    pub tokens: u64,
}

impl Ledger {
    pub fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Entry {
    pub(super) fn new(tool: Tool, function: &'static str) -> Self {
        Self {
            tool,
            function,
            began: Instant::now(),
            took: None,
            rule: None,
            reason: None,
            is_denied: false,
            target: None,
            fix: None,
            is_recorded: false,
            tokens: 0,
        }
    }

    /// Such as `kv.set`.
    pub fn event(&self) -> String {
        format!("{}.{}", self.tool, self.function)
    }

    pub fn record(&self) -> Record {
        let record = Record {
            tool: Some(self.tool.to_string()),
            rule: self.rule.clone(),
            detail: self.target.clone(),
            fix: self.fix.clone().map(|(_, general)| general),
            ..Record::new(Category::Tool, &self.event())
        };
        match self.reason {
            Some(reason) if self.is_denied => record.denied(reason),
            Some(reason) => record.failed(reason),
            None => record,
        }
    }
}
