//! Every limit, with its default. The operator can change each; a skill can only ask.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Peer, Skill};
use crate::artifact::{Declaration, LimitRequest, Size, Span, Tool};

/// All that a 32-bit memory can address.
const MOST_MEMORY: Size = Size::mib(4096);

/// What one row of the store can hold, with room for JSON's escapes.
const MOST_STORED: Size = Size::mib(128);

macro_rules! limits {
    ($($(#[doc = $doc:literal])* $name:ident: $type:ty = $default:expr,)*) => {
        #[derive(Clone, Debug)]
        pub struct Limits { $($(#[doc = $doc])* pub $name: $type,)* }

        impl Limits {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// The defaults on a machine with this much memory.
            pub fn defaults(machine_memory: Size) -> Self {
                Self { memory_budget: Size(machine_memory.0 / 2), ..Self { $($name: $default,)* } }
            }

            /// Each limit's name, value and doc comment.
            #[cfg(test)]
            fn described(&self) -> Vec<(&str, String, &[&str])> {
                vec![$((stringify!($name), self.$name.to_string(), &[$($doc),*])),*]
            }

            /// Sets one limit by name, from text.
            pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
                match name {
                    $(stringify!($name) => self.$name = value.parse().map_err(|error| format!("{error}"))?,)*
                    _ => return Err(format!("there is no such limit; the limits are {}", Self::NAMES.join(", "))),
                }
                self.check()
            }
        }
    };
}

// Each doc comment is also a row of the manual.
limits! {
    /// The most open connections from peers. If half of the process's file descriptors is less, that applies. Past the
    /// limit, the oldest connection on which nobody has authenticated is closed.
    connections: u32 = 16_384,
    /// The largest body of a request.
    request_body: Size = Size::mib(8),
    /// How long the server waits for a request's headers.
    header_timeout: Span = Span::seconds(10),
    /// How long the server waits for a request's body.
    body_timeout: Span = Span::seconds(30),
    /// How long a peer may read nothing of a reply or a stream before its connection is closed.
    write_timeout: Span = Span::seconds(60),
    /// How long a send is held open for a client that cannot say whether it wants to wait. The clients Trinity and EYAS
    /// hang up after 30 s.
    implicit_wait: Span = Span::seconds(25),
    /// The largest `.wasm` file, including the files that are packed into it.
    skill_file: Size = Size::mib(64),
    /// How long compiling one skill may take.
    compile_timeout: Span = Span::seconds(120),
    /// How much memory the compiler may use. This is enforced on Linux only.
    compile_memory: Size = Size::mib(4096),
    /// The memory of one instance, summed over all its memories and tables.
    call_memory: Size = Size::mib(128),
    /// How long one turn may take, whether it computes or sleeps.
    call_timeout: Span = Span::seconds(30),
    /// How long one turn may take if its skill declares `llm`, `a2a-send` or `mcp`.
    slow_call_timeout: Span = Span::seconds(300),
    /// The most tool calls in one turn. Appending to an artifact does not count, and neither does reading on in a
    /// model's reply.
    tool_calls: u32 = 1_000,
    /// The largest reply from one tool call. It also bounds the history that a skill is given.
    tool_reply: Size = Size::mib(8),
    /// How much of what one turn prints is kept with its task. The rest is dropped.
    call_log: Size = Size::kib(64),
    /// The most output of one task, over all its turns.
    task_output: Size = Size::mib(16),
    /// The largest state that a skill may save when it pauses.
    task_state: Size = Size::mib(1),
    /// The largest log of one durable turn. A turn that outgrows it goes on, but can no longer be suspended or resumed.
    task_log: Size = Size::mib(32),
    /// How long an action waits for a person before it is denied.
    confirm_timeout: Span = Span::seconds(24 * 3600),
    /// A durable task gives up its instance for a sleep of this length or more.
    long_sleep: Span = Span::seconds(5),
    /// How long one turn may sleep without an instance, in all. It may do so `tool_calls` times.
    task_sleep: Span = Span::seconds(30 * 24 * 3600),
    /// A durable task fails once it has lost its server this often with no suspension in between. It can be 20 at most.
    task_crashes: u32 = 5,
    /// The most turns in one context.
    context_turns: u32 = 200,
    /// The size of the keys and values that one skill may store for one caller.
    kv_bytes: Size = Size::mib(64),
    /// The size of one writable mount, or of one caller's folder in it.
    mount_bytes: Size = Size::mib(1024),
    /// The size of one call's `/tmp`, which is in memory and counts against `memory_budget`. Each file or folder counts
    /// for 4 KiB at least.
    scratch_bytes: Size = Size::mib(64),
    /// The tokens that a model may read and write in one turn.
    call_tokens: u64 = 200_000,
    /// The tokens that models may read and write for one skill in one day (UTC).
    day_tokens: u64 = 10_000_000,
    /// How many messages this host's skills may send to peers within one trace.
    trace_sends: u32 = 8,
    /// How many requests one peer may make in a second. Bursts of twice as many are let through.
    peer_rate: Allowance = Allowance::of(1_000),
    /// How many calls of one peer may be running, waiting or queued.
    peer_concurrency: Allowance = Allowance::of(2_048),
    /// How many calls of one peer may compute at once. Its other calls queue behind them. A call that waits for a
    /// model, a peer or a URL gives its place to the next. This does not bind a peer with `--concurrency unlimited`.
    peer_computing: Allowance = Allowance::of(32),
    /// How many streams one peer may have open.
    peer_streams: Allowance = Allowance::of(2_048),
    /// The size of one peer's stored tasks. It is checked when a turn is first stored.
    peer_storage: Size = Size::mib(2048),
    /// How many cards and handshakes one address may ask for in a second, with bursts of twice as many. The same number
    /// of wrong credentials get a 401, and further ones get a 429 after a quarter of a second. A good credential is
    /// never counted.
    stranger_rate: Allowance = Allowance::of(50),
    /// The largest body of one step of a handshake.
    handshake_body: Size = Size::kib(256),
    /// How long the token from a handshake works.
    token_lifetime: Span = Span::seconds(3600),
    /// How long an issuer's keys are used before they are read again.
    issuer_refresh: Span = Span::seconds(300),
    /// How much longer an issuer's keys are used while it does not answer.
    issuer_outage: Span = Span::seconds(24 * 3600),
    /// The least time between two requests for an issuer's keys, once there have been three in a row.
    issuer_retry: Span = Span::seconds(10),
    /// A request that has been passed on this many times is refused.
    delegation_depth: u32 = 3,
    /// How long one call to a peer may take, with its retries. `--timeout` changes it for one command.
    outbound_timeout: Span = Span::seconds(300),
    /// How long a request to a peer may take if it waits for no task, such as one for a card.
    outbound_step_timeout: Span = Span::seconds(10),
    /// How often one request to a peer is tried.
    outbound_attempts: u32 = 4,
    /// The largest card that is read from a peer.
    outbound_card: Size = Size::mib(1),
    /// The largest reply from a peer. For a stream, all its events count together.
    outbound_reply: Size = Size::mib(64),
    /// How long one call to an MCP server may take, including the start of its session.
    mcp_timeout: Span = Span::seconds(60),
    /// How many sessions one `writ serve` may have open with one MCP server at a URL. While all are busy, a further
    /// caller waits.
    mcp_sessions: u32 = 256,
    /// How many copies of one MCP server that is a program one `writ serve` may run.
    mcp_processes: u32 = 16,
    /// How long an unused MCP session or program is kept.
    mcp_idle: Span = Span::seconds(600),
    /// The most push configs on one task.
    task_webhooks: u32 = 10,
    /// How long one attempt at a push notification may take.
    push_timeout: Span = Span::seconds(10),
    /// How often one push notification is tried.
    push_attempts: u32 = 10,
    /// The wait after the first failed attempt. It doubles after each further one.
    push_backoff: Span = Span::seconds(1),
    /// How many instances may run at once of skills that import none of `llm`, `a2a-send`, `mcp` and `http`. One skill
    /// gets half of them.
    instances: u32 = 256,
    /// How many instances may run at once of skills that import one of those tools, and so may wait. One skill gets
    /// half of them.
    waiting_instances: u32 = 6_144,
    /// How many calls may be queued for an instance.
    queue_length: u32 = 4_096,
    /// How long a call may be queued in all, behind its own peer's calls and for an instance.
    queue_timeout: Span = Span::seconds(10),
    /// The memory for request bodies, guests and output together. The requests and guests of one peer get three
    /// quarters of it.
    memory_budget: Size = Size(0),
    /// No call is admitted while the disk has less free space than this.
    free_disk: Size = Size::mib(256),
    /// How long finished and abandoned tasks are kept, and the messages that `writ history` shows. Audit records stay
    /// until you prune them.
    task_retention: Span = Span::seconds(7 * 24 * 3600),
    /// How long running calls get to finish after SIGTERM. Each call still has its own time limit.
    drain_timeout: Patience = Patience(None),
    /// On PostgreSQL, how long a server may be silent before its running tasks count as lost.
    lease: Span = Span::seconds(10),
}

/// The limits that the operator may set for one skill.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallLimits {
    #[serde(rename = "memory_bytes")]
    pub memory: Size,
    #[serde(rename = "timeout_ms")]
    pub timeout: Span,
}

/// A skill's own budgets for a model. What is unset is left to the host's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenBudget {
    pub call: Option<u64>,
    pub day: Option<u64>,
}

/// A positive number, or no bound at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Allowance {
    Unlimited,
    #[serde(untagged)]
    AtMost(NonZeroU32),
}

/// A length of time, or no bound at all.
#[derive(Clone, Copy, Debug)]
pub struct Patience(pub Option<Span>);

/// Whether a skill that imports these tools may wait for something outside the host.
pub fn may_wait(imported: impl IntoIterator<Item = Tool>) -> bool {
    imported.into_iter().any(|tool| tool.facts().waits)
}

impl Limits {
    pub fn for_skill(&self, skill: &Skill) -> CallLimits {
        self.with(skill.limits, &skill.declaration)
    }

    /// For one turn, and for one day.
    pub fn tokens_of(&self, skill: &Skill) -> (u64, u64) {
        (skill.tokens.call.unwrap_or(self.call_tokens), skill.tokens.day.unwrap_or(self.day_tokens))
    }

    pub fn with(&self, limits: LimitRequest, declaration: &Declaration) -> CallLimits {
        let is_slow = declaration.tools.iter().any(|tool| tool.facts().is_slow);
        CallLimits {
            memory: limits.memory.unwrap_or(self.call_memory),
            timeout: limits.timeout.unwrap_or(if is_slow { self.slow_call_timeout } else { self.call_timeout }),
        }
    }

    pub fn rate_of(&self, peer: &Peer) -> Allowance {
        peer.rate.unwrap_or(self.peer_rate)
    }

    pub fn concurrency_of(&self, peer: &Peer) -> Allowance {
        peer.concurrency.unwrap_or(self.peer_concurrency)
    }

    pub fn check_memory(memory: Size) -> Result<(), String> {
        if (Size::kib(64)..=MOST_MEMORY).contains(&memory) {
            return Ok(());
        }
        Err(format!("a skill's memory must be from 64KiB to {MOST_MEMORY}, not {memory}"))
    }

    fn check(&self) -> Result<(), String> {
        if ![self.instances, self.waiting_instances].iter().all(|count| (1..=16_384).contains(count)) {
            return Err("expected a number from 1 to 16384".to_owned());
        }
        if [self.request_body, self.task_output, self.task_state, self.tool_reply, self.task_log]
            .into_iter()
            .any(|size| size > MOST_STORED)
        {
            return Err(format!("expected {MOST_STORED} at most"));
        }
        if ![self.push_attempts, self.outbound_attempts, self.task_crashes]
            .iter()
            .all(|attempts| (1..=20).contains(attempts))
        {
            return Err("expected a number from 1 to 20".to_owned());
        }
        if self.lease < Span::seconds(1) {
            return Err("expected 1s or more".to_owned());
        }
        Self::check_memory(self.call_memory)
    }
}

impl Allowance {
    const fn of(count: u32) -> Self {
        Self::AtMost(NonZeroU32::new(count).expect("a default allowance is positive"))
    }

    /// Whether one more fits beside `used`.
    pub fn has_room(self, used: u32) -> bool {
        match self {
            Self::Unlimited => true,
            Self::AtMost(most) => used < most.get(),
        }
    }
}

impl fmt::Display for Patience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => f.write_str("unlimited"),
            Some(span) => span.fmt(f),
        }
    }
}

impl FromStr for Patience {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = (text != "unlimited").then(|| text.parse()).transpose();
        span.map(Self).map_err(|cause| format!("{cause}, or `unlimited`"))
    }
}

impl FromStr for Allowance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "unlimited" => Ok(Self::Unlimited),
            _ => text.parse().map(Self::AtMost).map_err(|_| "expected a number above 0, or `unlimited`"),
        }
    }
}

impl<'de> Deserialize<'de> for Allowance {
    /// A number may stand in quotes, as one that comes from a variable does.
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unlimited => f.write_str("unlimited"),
            Self::AtMost(most) => most.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_gives_every_limit_its_default() {
        let mut table = "| Limit | Default | Meaning |\n|---|---|---|\n".to_owned();
        for (name, value, doc) in Limits::defaults(Size::mib(2)).described() {
            let value = if name == "memory_budget" { "half of the machine's memory" } else { &value };
            table += &format!("| `{name}` | {value} | {} |\n", crate::manual::cell(doc));
        }
        crate::manual::assert_generated("reference/settings.md", &table);
    }
}
