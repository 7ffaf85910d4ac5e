//! One rule of a grant: its text, what its capability made of that, and the operator's terms.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::capabilities::Capability;
use super::granting::check_attachment;
use super::{Policy, Term, Terms};
use crate::a2a::text::excerpt;
use crate::artifact::{Declaration, Tool};

#[derive(Clone, Debug, Serialize)]
#[serde(into = "StoredRule")]
pub struct Rule {
    tool: Tool,
    parsed: Arc<Parsed>,
    pub terms: Terms,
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
    #[serde(flatten)]
    terms: Terms,
}

impl Rule {
    pub(super) fn new<C: Capability>(text: String, slot: String, meaning: C::Rule) -> Self {
        let parsed = Arc::new(Parsed { text, slot, meaning: Box::new(meaning) });
        Self { tool: C::TOOL, parsed, terms: Terms::default() }
    }

    pub fn parse(tool: Tool, text: &str) -> Result<Self, String> {
        tool.capability().parse_rule(text.trim()).map_err(|takes| no_rule(tool, text, takes))
    }

    /// Reads a rule that a declaration asks for, as a yes grants it: with no terms. `None` if it names only a slot, such
    /// as a mount without its folder.
    pub fn parse_declared(tool: Tool, text: &str) -> Result<Option<Self>, String> {
        Ok(Self::parse_asked(tool, text)?.map(|rule| Self { terms: Terms::default(), ..rule }))
    }

    /// The same, with the secret that it says it needs. That is only ever shown: the operator chooses what to attach.
    pub(super) fn parse_asked(tool: Tool, text: &str) -> Result<Option<Self>, String> {
        let line = tool.capability().declared_rule(text).map_err(|takes| no_rule(tool, text, takes))?;
        let Some(rule) = line.map(|line| Self::parse_with_flags(tool, line)).transpose()? else { return Ok(None) };
        if let Some(term) = rule.terms.given().find(|term| *term != Term::Secret) {
            return Err(format!("`{}` cannot ask for {}, which is the operator's to give", rule.text(), term.usage()));
        }
        rule.terms.secret.iter().try_for_each(|secret| check_attachment(tool, &rule, secret))?;
        Ok(Some(rule))
    }

    /// The rules that a declaration says cannot work without a secret.
    pub(super) fn wanting_secrets(tool: Tool, declaration: &Declaration) -> impl Iterator<Item = Self> {
        let declared = declaration.rules.get(&tool).into_iter().flatten();
        declared.filter_map(move |text| Self::parse_asked(tool, text).ok()?).filter(|rule| rule.terms.secret.is_some())
    }

    /// Reads what `Display` writes.
    pub fn parse_with_flags(tool: Tool, line: &str) -> Result<Self, String> {
        let (text, terms) = Terms::split_from(tool, line)?;
        Ok(Self { terms, ..Self::parse(tool, text)? })
    }

    pub(super) fn from_stored(tool: Tool, StoredRule { text, terms }: StoredRule) -> Result<Self, String> {
        Ok(Self { terms, ..Self::parse(tool, &text)? })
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
        self.terms != Terms::default()
    }

    pub fn with_terms_of(&self, other: &Self) -> Self {
        Self { terms: other.terms.clone(), ..self.clone() }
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
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() && self.terms == other.terms
    }
}

impl From<Rule> for StoredRule {
    fn from(rule: Rule) -> Self {
        Self { text: rule.text().to_owned(), terms: rule.terms }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.text(), self.terms)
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
