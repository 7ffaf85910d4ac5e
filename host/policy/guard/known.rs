//! The targets that an operator has named for a skill: in a list, or as what an MCP tool answers.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reading;
use super::links::{self, Found};
use super::target::is_bare_number;
use crate::a2a::text::{excerpt, is_invisible, is_unsafe};
use crate::artifact::Tool;
use crate::policy::capabilities::mcp::{self, Mcp, McpCall, ToolAccess};
use crate::policy::capabilities::{Capability, Rules};
use crate::policy::glob::Glob;
use crate::policy::{Allowed, Decider, RunningCall, quoted};

const MAX_TARGET_CHARS: usize = 300;
const MAX_LISTED: usize = 5_000;
/// Each is matched against every target of an action.
const MAX_PATTERNS: usize = 100;
const MAX_LOOKUPS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KnownTargets {
    /// Addresses, URLs, paths and names, or patterns such as `*@example.com` and `out/**`.
    pub list: BTreeSet<String>,
    pub lookups: BTreeSet<Lookup>,
}

/// An MCP call that the host makes before it stops an action, to learn more known targets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// `SERVER/TOOL`, and then `ARG=VALUE …` or a JSON object.
    pub call: String,
    /// Only the strings at this path of keys count, such as `contacts.email`. Lists on the way are looked through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

impl KnownTargets {
    /// As a command or a request names them.
    pub fn named(
        targets: impl IntoIterator<Item = String>,
        from: Option<String>,
        field: Option<String>,
    ) -> Result<Self, String> {
        if from.is_none() && field.is_some() {
            return Err("`field` goes with `from`".to_owned());
        }
        let lookups = from.map(|call| Lookup { call, field }).into_iter().collect();
        let in_one_spelling = |text: String| if links::is_address(&text) { text.to_ascii_lowercase() } else { text };
        Ok(Self { list: targets.into_iter().map(in_one_spelling).collect(), lookups })
    }

    /// Each as `writ skill targets` takes it.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.list.iter().cloned().chain(self.lookups.iter().map(Lookup::to_string))
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn check_all(&self) -> Result<(), String> {
        let patterns = self.list.iter().filter(|text| text.contains('*')).count();
        if self.list.len() > MAX_LISTED || patterns > MAX_PATTERNS || self.lookups.len() > MAX_LOOKUPS {
            return Err(format!(
                "a skill may have {MAX_LISTED} known targets, {MAX_PATTERNS} patterns among them, and {MAX_LOOKUPS} lookups; remove some"
            ));
        }
        self.list.iter().try_for_each(|text| Self::check(text))
    }

    pub(super) fn check(text: &str) -> Result<(), String> {
        // Otherwise a pattern would switch the guard off, with no finding.
        let is_anchored = match text.split_once("://") {
            Some((scheme, rest)) => !scheme.contains('*') && !rest.split('/').next().unwrap_or_default().contains('*'),
            None if text.contains('@') => text.rsplit('@').next().is_some_and(|domain| !domain.contains('*')),
            None => text
                .split('*')
                .next()
                .is_some_and(|start| start.contains(char::is_alphanumeric) && !start.ends_with('=')),
        };
        let mut has_address = text.starts_with('@') && text.contains('.');
        links::find(text, &mut |found| has_address |= matches!(found, Found::Address(_)));
        let is_shown = |c: char| !is_unsafe(c) && !is_invisible(c);
        let fault = if !(1..=MAX_TARGET_CHARS).contains(&text.chars().count())
            || text.trim() != text
            || !text.chars().all(is_shown)
        {
            "it must have 1 to 300 characters, all visible, and no space at either end"
        } else if text.contains('*') && (!is_anchored || text.contains("**") && text.contains('@')) {
            "a pattern must fix its whole domain, its whole host or the start of its path, as *@example.com, https://example.com/** and out/** do"
        } else if has_address && !text.contains('/') && !links::is_address(&text.replace('*', "a")) {
            "give each address by itself, as ann@example.com, or a domain as *@example.com"
        } else if is_bare_number(text) {
            "a bare number names nothing; give it with its argument, as in file_id=13"
        } else if let Err(fault) = Glob::parse(text) {
            fault
        } else {
            return Ok(());
        };
        Err(format!("`{}` cannot be a known target: {fault}", excerpt(text, 60)))
    }
}

impl Lookup {
    /// What the tool's answer names. `texts` are its structured content and its text parts.
    pub fn read<'a>(&self, texts: impl Iterator<Item = &'a str>) -> Vec<Reading> {
        let Some(field) = &self.field else { return texts.map(Reading::answer).collect() };
        let path = Vec::from_iter(field.split('.').filter(|key| !key.is_empty()));
        let mut values = Vec::new();
        texts.filter_map(|text| serde_json::from_str(text).ok()).for_each(|json| collect(json, &path, &mut values));
        values.sort();
        values.dedup();
        vec![Reading::Listed(values)]
    }
}

impl Decider<'_> {
    /// The call to make for `lookup` and its decision, if the grant lets the host make it and believe the answer.
    pub fn lookup_call(self, call: &RunningCall, lookup: &Lookup) -> Result<(McpCall, Allowed<ToolAccess>), String> {
        let cause = |denied: crate::policy::Denied| denied.cause.clone().unwrap_or_else(|| denied.message.clone());
        let (context, rules) = self.enter(call, Tool::Mcp).map_err(|_| "the skill is not granted mcp".to_owned())?;
        let action = Mcp::parse_action(&context, Rules::new(rules), &lookup.call).map_err(cause)?;
        let action = action.ok_or("name a tool, as SERVER/TOOL")?;
        let grant_it = |denied| format!("{}; grant it with --read-only", cause(denied));
        let allowed = self.decide::<Mcp>(call, &action).map_err(grant_it)?;
        allowed.handle().check_has_arguments()?;
        if !allowed.handle().is_read_only() || allowed.needs_confirmation("call") {
            return Err("its rule must have --read-only, and no --confirm".to_owned());
        }
        if lookup.field.is_none() && !mcp::is_trusted(Rules::new(rules), allowed.handle()) {
            return Err("its rule must have --trusted; or name the one part that is trusted, with --field".to_owned());
        }
        Ok((action, allowed))
    }
}

impl fmt::Display for Lookup {
    /// As `writ skill targets` takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--from {}", quoted(&self.call))?;
        self.field.iter().try_for_each(|field| write!(f, " --field {}", quoted(field)))
    }
}

fn collect(json: Value, path: &[&str], values: &mut Vec<String>) {
    match (json, path) {
        (Value::Array(items), _) => items.into_iter().for_each(|item| collect(item, path, values)),
        (Value::Object(mut keys), [key, rest @ ..]) => {
            keys.remove(*key).into_iter().for_each(|it| collect(it, rest, values))
        }
        (Value::String(value), []) => values.push(value),
        _ => {}
    }
}
