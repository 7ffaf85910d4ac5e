//! What one turn did and where its time went, as the line that `writ task explain` and `writ task logs` read.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::a2a::Timestamp;
use crate::artifact::Tool;
use crate::sandbox::{Entry, Stage};

/// As many as the tool calls that a turn may make by default.
const MAX_STEPS: usize = 1_000;
/// A denial costs a skill nothing, so fewer of those are listed.
const MAX_DENIED_STEPS: usize = 200;

/// The `state` of a run that gave way for a sleep, or for another server.
pub(super) const SUSPENDED: &str = "suspended";

/// The `state` of a run that went with its server, and left only its audit records.
pub(super) const LOST: &str = "lost";

/// One run of a turn. Durations are in microseconds. It is stored for every turn, so what is empty is left out.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TurnLog {
    pub began: Timestamp,
    /// Counted from 1.
    #[serde(skip_serializing_if = "is_default")]
    pub turn: u32,
    /// The turn had been suspended or lost, and this many of its tool calls were answered from its log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed: Option<usize>,
    /// It was the operator who answered the caller's task.
    #[serde(skip_serializing_if = "is_default")]
    pub by_operator: bool,
    /// For a skill whose guard is on: the first untrusted text that its task had read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steered_by: Option<String>,
    /// From the message to the instance, with the wait for one.
    pub admission_us: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub queue_us: u64,
    /// With the time in tools.
    pub run_us: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub tools_us: u64,
    /// What its model read, and wrote.
    #[serde(skip_serializing_if = "is_default")]
    pub input_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub output_tokens: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Those with a call that was not denied.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: BTreeSet<Tool>,
    /// Calls that no step had room for.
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

/// One tool call, or several in a row that were the same and spent no tokens.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// From the turn's start.
    pub at_us: u64,
    pub took_us: u64,
    pub count: u64,
    pub tokens: u64,
    #[serde(flatten)]
    pub call: StepKind,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepKind {
    pub event: String,
    pub rule: Option<String>,
    pub denied: bool,
    /// `UNFINISHED` if the turn ended during the call, and `CONFIRMATION_REQUIRED` if the call waited for a person.
    pub reason: Option<String>,
    pub target: Option<String>,
    /// The file, the method and URL, or the peer that the skill named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The HTTP status of the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub fix: Option<String>,
    /// What the other end said when it failed, or why the operator's setup or the guard stopped it. The skill was not told this.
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
            input_tokens: entries.iter().map(|entry| entry.input_tokens).sum(),
            output_tokens: entries.iter().map(|entry| entry.tokens - entry.input_tokens).sum(),
            tools: entries
                .iter()
                .filter(|entry| entry.has_started() && !entry.is_denied)
                .map(|entry| entry.tool)
                .collect(),
            ..Self::default()
        };
        // Calls side by side overlap, and that time counts once.
        let mut busy_until = started;
        for entry in entries.iter().filter(|entry| matches!(entry.stage, Stage::Live | Stage::Asking)) {
            let end = entry.took.map_or(now, |took| entry.began + took);
            log.tools_us += micros(end.saturating_duration_since(busy_until.max(entry.began)));
            busy_until = busy_until.max(end);
            let call = StepKind::of(entry);
            let took_us = micros(end - entry.began);
            let is_full = log.steps.len() >= if call.denied { MAX_DENIED_STEPS } else { MAX_STEPS };
            let is_repeat = |last: &&mut Step| last.call == call && last.tokens + entry.tokens == 0;
            match log.steps.last_mut().filter(is_repeat).filter(|_| log.more_calls == 0) {
                Some(last) => {
                    last.count += 1;
                    last.took_us += took_us;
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

    /// For what happened to a turn while no server ran it.
    pub(super) fn unattended(turn: u32, state: &str, detail: Option<String>) -> Self {
        Self { began: Timestamp::now(), turn, state: state.to_owned(), detail, ..Self::default() }
    }

    pub fn is_unattended(&self) -> bool {
        self.admission_us + self.run_us == 0
    }

    /// Of a task's stored timeline.
    pub fn read_all(lines: &[u8]) -> serde_json::Result<Vec<Self>> {
        let mut runs: Vec<Self> = serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<_, _>>()?;
        // Only a turn that keeps a log can have several runs, so only its lines have a number.
        let mut turn = 0;
        for run in &mut runs {
            turn = if run.turn == 0 { turn + 1 } else { run.turn };
            run.turn = turn;
        }
        Ok(runs)
    }

    pub(super) fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a log has string keys");
        line.push(b'\n');
        line
    }
}

impl StepKind {
    fn of(entry: &Entry) -> Self {
        let unended = if entry.stage == Stage::Asking { "CONFIRMATION_REQUIRED" } else { "UNFINISHED" };
        Self {
            event: entry.event(),
            rule: entry.rule.clone(),
            denied: entry.is_denied,
            reason: entry.reason.or(entry.took.is_none().then_some(unended)).map(str::to_owned),
            target: entry.target.clone(),
            subject: entry.subject.clone(),
            status: entry.status,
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
