//! What one turn did and where its time went, as the line that `writ task explain` and `writ task logs` read.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::a2a::Timestamp;
use crate::artifact::Tool;
use crate::sandbox::Entry;

/// A skill chooses how many kinds of call it makes, so the list is bounded.
const MAX_STEPS: usize = 200;

/// Durations are in microseconds. It is stored for every turn, so what is empty is left out.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnLog {
    pub began: Timestamp,
    /// It was the operator who answered the caller's task.
    #[serde(skip_serializing_if = "is_default")]
    pub by_operator: bool,
    /// From the message to the instance, with the wait for one.
    pub admission_us: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub queue_us: u64,
    /// With the time in tools.
    pub run_us: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub tools_us: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Those with a call that was not denied.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: BTreeSet<Tool>,
    /// Calls beyond the last step.
    #[serde(skip_serializing_if = "is_default")]
    pub more_calls: usize,
    pub state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The host's words, such as the limit that was hit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// What the skill wrote to stdout and stderr: scrubbed, within `call_log`, and not yet escaped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub printed: Option<String>,
}

/// Like tool calls, one after the other.
#[derive(Serialize, Deserialize)]
pub struct Step {
    /// From the turn's start.
    pub at_us: u64,
    pub took_us: u64,
    pub count: u64,
    pub tokens: u64,
    #[serde(flatten)]
    pub call: StepKind,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct StepKind {
    pub event: String,
    pub rule: Option<String>,
    pub denied: bool,
    /// `UNFINISHED` if the turn ended during the call.
    pub reason: Option<String>,
    pub target: Option<String>,
    pub fix: Option<String>,
    /// What the other end said when it failed, or why the operator's setup denied it. The skill was not told this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// When a turn reached each stage.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub received: Instant,
    pub queued: Duration,
    pub started: Instant,
}

impl TurnLog {
    /// For a turn that ends now.
    pub(super) fn new(Clock { received, queued, started }: Clock, entries: &[Entry]) -> Self {
        let now = Instant::now();
        let mut log = Self {
            began: Timestamp::now().minus(now - received),
            admission_us: micros(started - received),
            queue_us: micros(queued),
            run_us: micros(now - started),
            tools: entries.iter().filter(|entry| !entry.is_denied).map(|entry| entry.tool).collect(),
            ..Self::default()
        };
        // Calls side by side overlap, and that time counts once.
        let mut busy_until = started;
        for entry in entries {
            let end = entry.took.map_or(now, |took| entry.began + took);
            log.tools_us += micros(end.saturating_duration_since(busy_until.max(entry.began)));
            busy_until = busy_until.max(end);
            let call = StepKind::of(entry);
            let took_us = micros(end - entry.began);
            let is_full = log.steps.len() >= MAX_STEPS;
            match log.steps.last_mut().filter(|last| last.call == call && log.more_calls == 0) {
                Some(last) => {
                    (last.count, last.took_us, last.tokens) =
                        (last.count + 1, last.took_us + took_us, last.tokens + entry.tokens)
                }
                None if is_full => log.more_calls += 1,
                None => log.steps.push(Step {
                    at_us: micros(entry.began - received),
                    took_us,
                    count: 1,
                    tokens: entry.tokens,
                    call,
                }),
            }
        }
        log
    }

    /// Of a task's stored timeline.
    pub fn read_all(lines: &[u8]) -> serde_json::Result<Vec<Self>> {
        serde_json::Deserializer::from_slice(lines).into_iter().collect()
    }

    pub(super) fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a log has string keys");
        line.push(b'\n');
        line
    }
}

impl StepKind {
    fn of(entry: &Entry) -> Self {
        Self {
            event: entry.event(),
            rule: entry.rule.clone(),
            denied: entry.is_denied,
            reason: entry.reason.or(entry.took.is_none().then_some("UNFINISHED")).map(str::to_owned),
            target: entry.target.clone(),
            detail: entry.detail.clone(),
            fix: entry.fix.as_ref().map(|(exact, _)| crate::a2a::text::excerpt(exact, 500)),
        }
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
