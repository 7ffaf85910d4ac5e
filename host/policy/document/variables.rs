//! `${NAME}` in a policy file's strings, for what differs between environments.
//!
//! A value replaces text inside one string that has already been parsed, so it cannot add a key or a rule.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::a2a::text::excerpt;

pub type Variables = BTreeMap<String, String>;

/// The top-level key that lists a file's variables.
const KEY: &str = "variables";
const OPEN: &str = "${";
const ESCAPED: &str = "$${";
/// The keys whose whole value a variable may give although it is no string.
const SWITCHES: [&str; 4] = ["inbound", "outbound", "enabled", "allow_private"];

/// Reads `NAME=VALUE`.
pub fn parse_variable(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| is_variable_name(name));
    let pair = pair.ok_or("expected NAME=VALUE, with a name of letters, digits and `_`")?;
    Ok((pair.0.to_owned(), pair.1.to_owned()))
}

/// Reads a TOML file of `NAME = "value"`.
pub fn parse_variables(text: &str) -> Result<Variables, String> {
    let table: toml::Table = text.parse().map_err(|error| super::read::in_line(text, &error))?;
    let variable = |(name, value): (String, toml::Value)| match value {
        toml::Value::String(text) => Ok((name, text)),
        toml::Value::Integer(_) | toml::Value::Boolean(_) => Ok((name, value.to_string())),
        _ => Err(format!("`{}` must be one value in quotes, as in API = \"https://example.com\"", excerpt(&name, 64))),
    };
    table.into_iter().map(variable).collect()
}

/// Puts the values into the file's strings. Returns warnings.
///
/// In a file that neither lists variables nor is given any, settings and descriptions stay as they are, since a
/// skill's own templates may look the same.
pub(super) fn fill(root: &mut DeTable, variables: &Variables) -> Result<Vec<String>, String> {
    let listed = root.remove(KEY);
    if listed.as_ref().is_some_and(|listed| !listed.get_ref().is_array()) {
        return Err(format!("`{KEY}` only lists names, as in {KEY} = [\"API\"]; give values with --var NAME=VALUE"));
    }
    let takes_variables = listed.is_some() || !variables.is_empty();
    let mut used = BTreeSet::new();
    let mut warnings = Vec::new();
    for (path, value) in strings(root) {
        let text = value.get_ref().as_str().unwrap_or_default().to_owned();
        let place = path.join(".");
        let is_free_text =
            matches!(words(&path)[..], ["agents", _, "description"] | ["agents", _, "skills", _, "settings", _]);
        if !text.contains(OPEN) {
            continue;
        }
        if is_free_text && !takes_variables {
            warnings.push(format!("{place} keeps its `{OPEN}` as text, since no --var was given"));
            continue;
        }
        let mut named = BTreeSet::new();
        let filled = fill_text(&text, variables, &mut named).map_err(|cause| format!("{place}: {cause}"))?;
        // A shell gives an empty value for a variable that is not set, and `${DOCS}/a` would then be another folder.
        if let Some(name) =
            named.iter().find(|name| !is_free_text && variables.get(*name).is_some_and(String::is_empty))
        {
            return Err(format!("{place}: the variable {name} is empty, as only a setting's may be; give it a value"));
        }
        used.append(&mut named);
        let is_switch = !is_free_text && path.last().is_some_and(|key| SWITCHES.contains(&key.as_str()));
        *value.get_mut() = match filled.parse() {
            Ok(switch) if is_switch => DeValue::Boolean(switch),
            _ => DeValue::String(filled.into()),
        };
    }
    let missing = Vec::from_iter(used.iter().filter(|name| !variables.contains_key(*name)).map(String::as_str));
    if !missing.is_empty() {
        return Err(format!(
            "it has no value for {}; give each with --var NAME=VALUE, or --vars FILE",
            missing.join(", ")
        ));
    }
    let unused = variables.keys().filter(|name| !used.contains(*name));
    warnings.extend(unused.map(|name| format!("the policy does not use the variable {}", excerpt(name, 64))));
    Ok(warnings)
}

/// The text of an exported policy, with each variable's name where its value stood. Filling it in gives the same policy.
pub(super) fn extract(text: &str, variables: &Variables) -> Result<String, String> {
    if let Some((name, _)) = variables.iter().find(|(name, value)| !is_variable_name(name) || value.is_empty()) {
        return Err(format!("`{}` needs a name of letters, digits and `_`, and a value", excerpt(name, 64)));
    }
    let mut by_value = BTreeMap::new();
    if let Some((one, other)) = variables.iter().find_map(|(name, value)| Some((by_value.insert(value, name)?, name))) {
        return Err(format!("{one} and {other} have the same value, so they cannot be told apart; give only one"));
    }
    let mut root = DeTable::parse(text).map_err(|error| error.to_string())?.into_inner();
    let mut used = BTreeSet::new();
    let mut edits = Vec::<(Range<usize>, String)>::new();
    for (path, value) in strings(&mut root) {
        let old = value.get_ref().as_str().unwrap_or_default();
        let new = extract_text(old, if may_differ(&path) { variables } else { const { &Variables::new() } }, &mut used);
        edits.extend((new != old).then(|| (value.span(), toml::Value::String(new).to_string())));
    }
    if let Some(name) = variables.keys().find(|name| !used.contains(*name)) {
        return Err(format!(
            "no rule, setting, URL, model or secret's name has the value of {name} as a whole; see `writ policy export`"
        ));
    }
    let Some(format) = root.get("format").filter(|_| !edits.is_empty()) else { return Ok(text.to_owned()) };
    let names = toml::Value::from(Vec::from_iter(used));
    edits.push((format.span().end..format.span().end, format!("\n{KEY} = {names}")));
    Ok(with_edits(text, edits))
}

/// `text` with each span replaced. The spans come in any order, and do not overlap.
pub(super) fn with_edits(text: &str, mut edits: Vec<(std::ops::Range<usize>, String)>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    let mut text = text.to_owned();
    edits.into_iter().rev().for_each(|(span, new)| text.replace_range(span, &new));
    text
}

/// So that filling it in changes nothing.
pub(super) fn escape(text: &str) -> String {
    text.replace(OPEN, ESCAPED)
}

/// Adds each name that it meets to `used`, also one that has no value.
fn fill_text(mut rest: &str, variables: &Variables, used: &mut BTreeSet<String>) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, after)) = rest.split_once(OPEN) {
        if let Some(before) = before.strip_suffix('$') {
            filled.extend([before, OPEN]);
            rest = after;
            continue;
        }
        let named = after.split_once('}').filter(|(name, _)| is_variable_name(name));
        let (name, after) =
            named.ok_or(format!("`{OPEN}` starts no `{OPEN}NAME}}`; to mean the text, write `{ESCAPED}`"))?;
        filled.extend([before, variables.get(name).map_or("", String::as_str)]);
        used.insert(name.to_owned());
        rest = after;
    }
    Ok(filled + rest)
}

/// The longest value wins. One that is only part of a word or of a host's name is left alone.
fn extract_text(text: &str, variables: &Variables, used: &mut BTreeSet<String>) -> String {
    let is_word = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    let mut extracted = String::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let before = &text[..text.len() - rest.len()];
        let stands_here = |value: &str| {
            let runs_on = |after: &str| value.ends_with(is_word) && after.starts_with(is_word);
            rest.strip_prefix(value).is_some_and(|after| !runs_on(after))
                && !before.ends_with(|c| is_word(c) || c == '$')
        };
        match variables.iter().filter(|(_, value)| stands_here(value)).max_by_key(|(_, value)| value.len()) {
            Some((name, value)) => {
                extracted += &format!("{OPEN}{name}}}");
                used.insert(name.clone());
                rest = &rest[value.len()..];
            }
            None if rest.starts_with(OPEN) => {
                extracted += ESCAPED;
                rest = &rest[OPEN.len()..];
            }
            None => {
                extracted.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
    }
    extracted
}

/// Whether an export puts variables there. An accepted finding is left out: it holds for what its reviewer saw.
fn may_differ(path: &[String]) -> bool {
    matches!(
        words(path)[..],
        ["agents", _, "skills", _, "grants" | "settings", _]
            | ["agents", _, "skills", _, "pending", "grants", _]
            | ["agents", _, "peers", _, "url" | "endpoint" | "secret" | "public_key"]
            | ["models", _, "url" | "id" | "secret"]
            | ["mcp_servers", _, "url" | "secret" | "command" | "folder"]
            | ["mcp_servers", _, "oauth" | "env" | "secret_env", _]
            | ["host", "secrets"]
    )
}

/// Every string with the keys that lead to it, but for those that a skill's author wrote.
pub(super) fn strings<'a, 'i>(root: &'a mut DeTable<'i>) -> Vec<(Vec<String>, &'a mut Spanned<DeValue<'i>>)> {
    let mut open = Vec::from_iter(root.iter_mut().map(|(key, value)| (vec![key.get_ref().to_string()], value)));
    let mut found = Vec::new();
    while let Some((path, value)) = open.pop() {
        if value.get_ref().is_str() {
            found.push((path, value));
            continue;
        }
        match value.get_mut() {
            DeValue::Array(items) => open.extend(items.iter_mut().map(|item| (path.clone(), item))),
            DeValue::Table(table) => {
                let is_a_version = table.get("digest").is_some_and(|digest| digest.get_ref().is_str());
                let inner = table
                    .iter_mut()
                    .filter(|(key, value)| !(is_a_version && key.get_ref() == "file" && value.get_ref().is_table()));
                open.extend(inner.map(|(key, value)| ([&path[..], &[key.get_ref().to_string()]].concat(), value)));
            }
            _ => {}
        }
    }
    found
}

fn words(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn filling_in_what_was_extracted_gives_the_same_text(text in "[$${}aA/ ]{0,12}", value in "[${}a/]{1,3}") {
            let variables = Variables::from([("A".to_owned(), value)]);
            let extracted = extract_text(&text, &variables, &mut BTreeSet::new());
            prop_assert_eq!(fill_text(&extracted, &variables, &mut BTreeSet::new()), Ok(text));
        }
    }
}
