//! One rule of a grant: its text, what its capability made of that, and the operator's terms.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Policy;
use super::capabilities::Capability;
use super::granting::check_attachment;
use crate::a2a::text::excerpt;
use crate::artifact::{Declaration, Tool};

#[derive(Clone, Debug, Serialize)]
#[serde(into = "StoredRule")]
pub struct Rule {
    tool: Tool,
    parsed: Arc<Parsed>,
    /// These are its terms, which are the operator's alone to give.
    pub secret: Option<Attachment>,
    pub allow_private: bool,
    /// The operator's word that the calls which it allows change nothing.
    pub read_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Secret,
    AllowPrivate,
    ReadOnly,
}

#[derive(Debug)]
struct Parsed {
    text: String,
    slot: String,
    meaning: Box<dyn Any + Send + Sync>,
}

/// A rule as the store and approvals have it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct StoredRule {
    text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    secret: Option<Attachment>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    allow_private: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    read_only: bool,
}

/// A secret that the host adds to the requests of one rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub name: String,
    /// With none, it is a bearer token.
    pub header: Option<String>,
}

impl Rule {
    pub(super) fn new<C: Capability>(text: String, slot: String, meaning: C::Rule) -> Self {
        let parsed = Arc::new(Parsed { text, slot, meaning: Box::new(meaning) });
        Self { tool: C::TOOL, parsed, secret: None, allow_private: false, read_only: false }
    }

    pub fn parse(tool: Tool, text: &str) -> Result<Self, String> {
        tool.capability().parse_rule(text.trim()).map_err(|takes| no_rule(tool, text, takes))
    }

    /// Reads a rule that a declaration asks for, as a yes grants it: with no terms. `None` if it names only a slot, such
    /// as a mount without its folder.
    pub fn parse_declared(tool: Tool, text: &str) -> Result<Option<Self>, String> {
        Ok(Self::parse_asked(tool, text)?.map(|rule| Self { secret: None, ..rule }))
    }

    /// The same, with the secret that it says it needs. That is only ever shown: the operator chooses what to attach.
    pub(super) fn parse_asked(tool: Tool, text: &str) -> Result<Option<Self>, String> {
        let line = tool.capability().declared_rule(text).map_err(|takes| no_rule(tool, text, takes))?;
        let Some(rule) = line.map(|line| Self::parse_with_flags(tool, line)).transpose()? else { return Ok(None) };
        if rule.allow_private || rule.read_only {
            let flag = if rule.read_only { "--read-only" } else { "--allow-private" };
            return Err(format!("`{}` cannot ask for {flag}, which is the operator's to give", rule.text()));
        }
        rule.secret.iter().try_for_each(|secret| check_attachment(tool, &rule, secret))?;
        Ok(Some(rule))
    }

    /// The rules that a declaration says cannot work without a secret.
    pub(super) fn wanting_secrets(tool: Tool, declaration: &Declaration) -> impl Iterator<Item = Self> {
        let declared = declaration.rules.get(&tool).into_iter().flatten();
        declared.filter_map(move |text| Self::parse_asked(tool, text).ok()?).filter(|rule| rule.secret.is_some())
    }

    /// Reads what `Display` writes.
    pub fn parse_with_flags(tool: Tool, line: &str) -> Result<Self, String> {
        let terms = tool.facts().terms;
        let mut pieces = if terms.is_empty() { vec![line] } else { line.split(" --").collect() }.into_iter();
        let mut rule = Self::parse(tool, pieces.next().unwrap_or_default())?;
        for flag in pieces {
            match (&flag.split_whitespace().collect::<Vec<_>>()[..], &mut rule.secret) {
                (["allow-private"], _) if terms.contains(&Term::AllowPrivate) => rule.allow_private = true,
                (["read-only"], _) if terms.contains(&Term::ReadOnly) => rule.read_only = true,
                (["secret", name], secret @ None) if terms.contains(&Term::Secret) => {
                    *secret = Some(Attachment { name: (*name).to_owned(), header: None })
                }
                (["header", name], Some(secret)) => secret.header = Some((*name).to_owned()),
                _ => {
                    let flags = Vec::from_iter(terms.iter().map(|term| term.usage())).join(", and ");
                    return Err(format!("`{}` may go on with {flags}", rule.text()));
                }
            }
        }
        Ok(rule)
    }

    pub(super) fn from_stored(
        tool: Tool,
        StoredRule { text, secret, allow_private, read_only }: StoredRule,
    ) -> Result<Self, String> {
        Ok(Self { secret, allow_private, read_only, ..Self::parse(tool, &text)? })
    }

    pub fn text(&self) -> &str {
        &self.parsed.text
    }

    pub fn slot(&self) -> &str {
        &self.parsed.slot
    }

    pub(super) fn meaning<C: Capability>(&self) -> Option<&C::Rule> {
        self.parsed.meaning.downcast_ref().filter(|_| self.tool == C::TOOL)
    }

    pub(super) fn has_terms(&self) -> bool {
        self.secret.is_some() || self.allow_private || self.read_only
    }

    pub fn with_terms_of(&self, other: &Self) -> Self {
        Self {
            secret: other.secret.clone(),
            allow_private: other.allow_private,
            read_only: other.read_only,
            ..self.clone()
        }
    }

    /// The rules that are granted in its place, with its terms.
    pub(super) fn expanded(&self, policy: &Policy) -> Vec<Self> {
        self.tool.capability().expand(policy, self).unwrap_or_else(|| vec![self.clone()])
    }

    /// Whether it matches all that `inner` does, whatever their terms.
    pub fn encloses(&self, inner: &Self) -> bool {
        self.tool == inner.tool
            && self.tool.capability().covers(std::slice::from_ref(self), &[inner.with_terms_of(self)])
    }

    /// What follows it on the `writ grant` line that makes it.
    pub fn flags(&self) -> String {
        let secret = self.secret.iter().flat_map(|secret| {
            [
                Some(format!(" --secret {}", secret.name)),
                secret.header.as_ref().map(|header| format!(" --header {header}")),
            ]
        });
        let switches = [(self.allow_private, Term::AllowPrivate), (self.read_only, Term::ReadOnly)];
        let switches = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, term)| format!(" {}", term.usage()));
        secret.flatten().chain(switches).collect()
    }
}

impl Term {
    fn usage(self) -> &'static str {
        match self {
            Self::Secret => "--secret NAME, then --header NAME",
            Self::AllowPrivate => "--allow-private",
            Self::ReadOnly => "--read-only",
        }
    }

    /// For when it is given to a tool that does not take it.
    pub fn where_it_goes(self) -> &'static str {
        match self {
            Self::Secret | Self::AllowPrivate => {
                "--secret and --allow-private go with a rule for http; a model, a peer and an MCP server have their own"
            }
            Self::ReadOnly => "--read-only goes with a rule for mcp",
        }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
            && self.secret == other.secret
            && self.allow_private == other.allow_private
            && self.read_only == other.read_only
    }
}

impl From<Rule> for StoredRule {
    fn from(rule: Rule) -> Self {
        Self {
            text: rule.text().to_owned(),
            secret: rule.secret,
            allow_private: rule.allow_private,
            read_only: rule.read_only,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.text(), self.flags())
    }
}

/// A rule as one word of a shell line.
pub fn quoted(text: &str) -> String {
    let is_word = text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_./=".contains(&c));
    if is_word { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn no_rule(tool: Tool, text: &str, takes: &str) -> String {
    format!("`{}` is not a rule for {tool}: {takes}", excerpt(text, 100))
}
