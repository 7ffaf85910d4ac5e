//! One audit record. It holds metadata only: no field takes a message, a key or a token.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::a2a::{TaskId, Timestamp, Trace};
use crate::policy::Permit;
use crate::trust::Digest;

/// The fields are in alphabetical order, so that a record's JSON is canonical (RFC 8785).
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AuditRecord")]
pub struct Record {
    /// Who made a change, or called as the operator: `uid:N` at a command line, `console:uid:N` with a link to the
    /// console, `person:NAME (SUBJECT)` through an issuer, or `key:NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub category: Category,
    /// Set, like `seq`, when the record joins a chain.
    pub chain: String,
    /// How many like events this one record stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    pub decision: Decision,
    /// What an operator changed, where a request went, or where a refused one came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    pub event: String,
    /// The command that would allow what was denied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    /// On the last record of a change: the generation of the policy after it, a colon, and that policy's hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The id that a peer gave the task which it was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_task: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    pub seq: i64,
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// The state that a task reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// Who of the peer's callers it was: the `sub` of the issuer's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub time: Timestamp,
    /// What a turn's model used, in and out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The same on every host that took part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Category {
    #[serde(rename = "a2a.auth")]
    Auth,
    #[default]
    #[serde(rename = "a2a.rpc")]
    Rpc,
    #[serde(rename = "a2a.task")]
    Task,
    #[serde(rename = "a2a.out")]
    Out,
    #[serde(rename = "sandbox.tool")]
    Tool,
    #[serde(rename = "admin.change")]
    Admin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    #[default]
    Accepted,
    Denied,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "RecordSeverity")]
pub enum Severity {
    #[default]
    Info,
    Warn,
}

impl Record {
    pub fn new(category: Category, event: &str) -> Self {
        Self { category, event: event.to_owned(), time: Timestamp::now(), ..Self::default() }
    }

    /// Says which call the record is about.
    pub fn of_call(self, permit: &Permit, task: TaskId, trace: &Trace) -> Self {
        Self {
            actor: permit.actor.clone(),
            agent: Some(permit.agent.name.clone()),
            peer: Some(permit.peer_name().to_owned()),
            subject: permit.subject().map(str::to_owned),
            skill: Some(permit.skill.name().to_owned()),
            digest: Some(permit.skill.digest),
            task: Some(task.to_string()),
            trace: Some(trace.id.clone()),
            ..self
        }
    }

    /// `None` unless it tells that a skill was changed, or used a tool. Of the records of one kind, the latest says all
    /// that a review of unused grants needs. Each change is a kind of its own.
    pub fn kind_for_grants(&self) -> Option<Digest> {
        let change = match self.category {
            Category::Tool => None,
            Category::Admin => Some((self.time, &self.event)),
            Category::Auth | Category::Rpc | Category::Task | Category::Out => return None,
        };
        self.skill.as_ref().filter(|_| self.decision == Decision::Accepted)?;
        let kind = (change, &self.agent, &self.skill, &self.tool, &self.rule, &self.detail);
        Some(Digest::of(&serde_json::to_vec(&kind).expect("it has no keys")))
    }

    pub fn denied(self, reason: &str) -> Self {
        Self { decision: Decision::Denied, ..self.failed(reason) }
    }

    /// Something that was allowed, and went wrong.
    pub fn failed(self, reason: &str) -> Self {
        Self { severity: Severity::Warn, reason: Some(reason.to_owned()), ..self }
    }
}

impl Category {
    pub const ALL: [Self; 6] = [Self::Auth, Self::Rpc, Self::Task, Self::Out, Self::Tool, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auth => "a2a.auth",
            Self::Rpc => "a2a.rpc",
            Self::Task => "a2a.task",
            Self::Out => "a2a.out",
            Self::Tool => "sandbox.tool",
            Self::Admin => "admin.change",
        }
    }
}

impl std::str::FromStr for Category {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|category| category.name() == name);
        known.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}
