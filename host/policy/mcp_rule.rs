//! `SERVER/TOOL [ARG=GLOB …]`: which tool of an MCP server may be called, and with which arguments.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

use super::glob::Glob;
use super::is_name;
use super::mcp_server::{Definition, is_tool_name};

const FORM: &str = "it takes SERVER/TOOL, and then any ARG=GLOB; put a value that has spaces in double quotes";

#[derive(Clone, Debug)]
pub struct ToolPattern {
    pub server: String,
    /// Only in what is declared or typed can it have a wildcard.
    pub tool: Glob,
    pub conditions: BTreeMap<String, Glob>,
}

impl ToolPattern {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (server, tool, rest) = split_tool(text)?;
        if !is_name(server) || !is_tool_name(&tool.replace('*', "_")) {
            return Err(FORM);
        }
        let conditions = split_arguments(rest)?.into_iter().map(|(name, value)| Ok((name, Glob::parse(&value)?)));
        let conditions = conditions.collect::<Result<_, &str>>()?;
        Ok(Self { server: server.to_owned(), tool: Glob::parse_for_name(tool)?, conditions })
    }

    pub fn for_tool(&self, tool: &str) -> Option<Self> {
        Some(Self { tool: Glob::parse_for_name(tool).ok()?, ..self.clone() })
    }

    /// Whether it allows every call that `inner` does.
    pub fn covers(&self, inner: &Self) -> bool {
        let is_met = |(name, glob): (&String, &Glob)| inner.conditions.get(name).is_some_and(|own| glob.covers(own));
        self.server == inner.server && self.tool.covers(&inner.tool) && self.conditions.iter().all(is_met)
    }

    /// False only where no call can fit both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let is_open =
            |(name, glob): (&String, &Glob)| other.conditions.get(name).is_none_or(|own| glob.may_overlap(own));
        self.server == other.server && self.tool.may_overlap(&other.tool) && self.conditions.iter().all(is_open)
    }

    /// An argument that it names and the tool does not read. A call could meet that condition and do anything.
    pub fn foreign_argument(&self, definition: &Definition) -> Option<&String> {
        // Nobody has looked at each tool behind a wildcard, so there the schema must name the argument.
        let may_be_unnamed = definition.takes_any_argument() && !self.tool.has_wildcard();
        self.conditions.keys().find(|name| !may_be_unnamed && definition.arguments().all(|known| known != *name))
    }

    /// Why these arguments do not fit, if they do not. It quotes nothing of theirs.
    pub fn misfit(&self, definition: &Definition, arguments: &Map<String, Value>) -> Option<String> {
        if let Some(name) = self.foreign_argument(definition) {
            return Some(format!("the tool no longer has the argument {name}"));
        }
        self.conditions.iter().find_map(|(name, glob)| {
            let Some(value) = arguments.get(name) else { return Some(format!("the argument {name} is missing")) };
            let Some(value) = scalar(value) else {
                return Some(format!("the argument {name} must be a string, a number, true or false"));
            };
            if !glob.matches(&value) {
                return Some(format!("the argument {name} does not match {}", in_quotes_if_needed(glob.text())));
            }
            has_double(name, definition, arguments)
                .then(|| format!("the argument {name} is also given in another spelling"))
        })
    }

    /// False only if an argument plainly has another value. A server may have a default for one that is missing.
    pub fn may_fit(&self, definition: &Definition, arguments: &Map<String, Value>) -> bool {
        let differs = |(name, glob): (&String, &Glob)| {
            arguments.get(name).and_then(scalar).is_some_and(|value| !glob.matches(&value))
                && !has_double(name, definition, arguments)
                && (definition.takes_any_argument() || definition.arguments().any(|known| known == name))
        };
        !self.conditions.iter().any(differs)
    }

    /// Among the rules that a call fits, the greatest is the one on record.
    pub fn rank(&self) -> (usize, usize) {
        let literal = |glob: &Glob| glob.text().chars().filter(|c| *c != '*').count();
        (self.conditions.len(), self.conditions.values().map(literal).sum())
    }

    /// What follows `SERVER/TOOL`.
    pub fn conditions_text(&self) -> String {
        let condition = |(name, glob): (&String, &Glob)| format!("{name}={}", in_quotes_if_needed(glob.text()));
        Vec::from_iter(self.conditions.iter().map(condition)).join(" ")
    }
}

/// The server, the tool and the rest.
pub fn split_tool(text: &str) -> Result<(&str, &str, &str), &'static str> {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    first.split_once('/').map(|(server, tool)| (server, tool, rest.trim())).ok_or(FORM)
}

/// Reads `NAME=VALUE …`, where a value is one word or a JSON string.
pub fn split_arguments(mut rest: &str) -> Result<BTreeMap<String, String>, &'static str> {
    let mut found = BTreeMap::new();
    while !rest.is_empty() {
        if rest.starts_with("--") {
            return Err("a flag such as --read-only goes outside the rule's quotes");
        }
        let (name, after) = rest.split_once('=').ok_or(FORM)?;
        let (value, length) = if after.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(after).into_iter::<String>();
            (strings.next().and_then(Result::ok).ok_or(FORM)?, strings.byte_offset())
        } else {
            let word =
                after.split(char::is_whitespace).next().filter(|word| !word.is_empty() && !word.starts_with('\''));
            word.map(|word| (word.to_owned(), word.len())).ok_or(FORM)?
        };
        if !is_argument_name(name) || after[length..].starts_with(|c: char| !c.is_whitespace()) {
            return Err(FORM);
        }
        if found.insert(name.to_owned(), value).is_some() {
            return Err("it names an argument twice; for each alternative, give a rule of its own");
        }
        rest = after[length..].trim_start();
    }
    Ok(found)
}

/// Whether it can stand on a rule's line.
pub fn is_argument_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.$:[]".contains(c))
}

/// A number or a boolean counts as its JSON text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

pub fn in_quotes_if_needed(value: &str) -> String {
    if !value.is_empty()
        && !value.starts_with(['"', '\''])
        && !value.contains(|c: char| c.is_whitespace() || c.is_control())
    {
        return value.to_owned();
    }
    // On a rule's line, ` --` starts a flag.
    Value::from(value).to_string().replace(" --", r" \u002d-")
}

/// Go reads `PATH` as `path`, and other servers read `repoName` as `repo_name`.
fn has_double(name: &str, definition: &Definition, arguments: &Map<String, Value>) -> bool {
    let plain_name = plain(name);
    let is_double = |other: &&String| *other != name && plain(other) == plain_name;
    arguments.keys().filter(is_double).any(|other| definition.arguments().all(|it| it != other))
}

/// Upper case comes first, since that is how `ſ` becomes an `s`.
fn plain(name: &str) -> String {
    name.to_uppercase().to_lowercase().replace(['_', '-'], "")
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{}/{} {}", self.server, self.tool.text(), self.conditions_text()).trim_end())
    }
}

#[cfg(test)]
mod tests {
    use crate::artifact::Tool;
    use crate::policy::Rule;

    #[test]
    fn a_rule_has_one_spelling_which_reads_back_with_its_flag() {
        for (typed, kept) in [
            ("files/read", "files/read"),
            ("a/b.c/d\t z=1   y=\"x\"", "a/b.c/d y=x z=1"),
            (r#"a/b path="/My Files/**" q="""#, r#"a/b path="/My Files/**" q="""#),
            (r#"a/b args="x --read-only""#, r#"a/b args="x \u002d-read-only""#),
        ] {
            let mut rule = Rule::parse(Tool::Mcp, typed).unwrap();
            assert_eq!(rule.to_string(), kept);
            for read_only in [false, true] {
                rule.terms.read_only = read_only;
                assert_eq!(Rule::parse_with_flags(Tool::Mcp, &rule.to_string()).unwrap(), rule);
            }
        }
        for text in
            ["files", "*/read", "a/", "a/b c", "a/b c=", "a/b c=1 c=2", "a/b c='x y'", "a/b c=\"x\"y", "a/b c=../*"]
        {
            assert!(Rule::parse(Tool::Mcp, text).is_err(), "{text}");
        }
    }
}
