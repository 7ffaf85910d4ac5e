//! Which values of an MCP call say where it lands.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::glob::Glob;
use super::mcp_rule::ToolPattern;
use super::mcp_server::Definition;
use super::{Target, Terms};
use crate::a2a::text::excerpt;

/// The targets of a call under one rule.
pub fn of_call(
    terms: &Terms,
    pattern: &ToolPattern,
    definition: &Definition,
    arguments: &Map<String, Value>,
) -> Vec<Target> {
    let is_declared = |name: &String| definition.arguments().any(|known| known == name);
    // An argument may have been renamed since the rule named it.
    let named = target_names(terms).filter(|names| names.iter().all(is_declared));
    let keys = declared_keys(definition);
    let why = if terms.targets.is_none() && named.is_none() { ", as the rule has no --target" } else { "" };
    // A call that changes nothing mails nobody, though it may fetch a link.
    let only_looks = terms.read_only && named.is_some_and(BTreeSet::is_empty);
    let mut targets = Vec::new();
    for (name, value) in arguments {
        let found_in = &format!("in the argument {}", excerpt(name, 64));
        let condition = pattern.conditions.get(name);
        if condition.is_some_and(|glob| !glob.has_wildcard()) {
            continue;
        }
        if let Some(rest) = condition.zip(value.as_str()).and_then(|(glob, url)| url.strip_prefix(origin_of(glob)?)) {
            Target::add_those_behind_origin(rest, found_in, &mut targets);
            continue;
        }
        // A server may read an argument that its schema lacks as another spelling of a target.
        let is_target = named.is_none_or(|names| names.contains(name) || !names.is_empty() && !is_declared(name));
        let is_target = is_target || only_looks && takes_url(definition, name);
        each_value(value, &keys, &mut |value| match value.as_str() {
            _ if is_target => Target::add_value(name, why, value, &mut targets),
            Some(text) => Target::add_those_in(text, found_in, &mut targets),
            None => {}
        });
        if !is_declared(name) {
            Target::add_those_in(name, "in the name of an argument", &mut targets);
        }
    }
    targets.retain(|target| !(only_looks && target.is_mentioned_address()));
    targets
}

/// Every string of a call that its schema does not have.
pub fn strings_of(definition: &Definition, arguments: &Map<String, Value>) -> Vec<String> {
    let keys = declared_keys(definition);
    let mut strings = Vec::from_iter(arguments.keys().filter(|name| !keys.contains(name.as_str())).cloned());
    for value in arguments.values() {
        each_value(value, &keys, &mut |value| strings.extend(value.as_str().map(str::to_owned)));
    }
    strings
}

/// Whether each argument that is a target under `old` is one under `new`.
pub fn are_kept(old: &Terms, new: &Terms) -> bool {
    target_names(new).is_none_or(|new| target_names(old).is_some_and(|old| old.is_subset(new)))
}

/// `None` if every argument is a target.
fn target_names(terms: &Terms) -> Option<&BTreeSet<String>> {
    static NONE: BTreeSet<String> = BTreeSet::new();
    terms.targets.as_ref().or(terms.read_only.then_some(&NONE))
}

/// A tool that fetches may make a URL of nearly anything, so all of such an argument is a target.
fn takes_url(definition: &Definition, name: &str) -> bool {
    let format = definition.input_schema.get("properties").map(|all| &all[name]["format"]);
    let name = name.trim_end_matches('s').to_ascii_lowercase();
    name.ends_with("url") || name.ends_with("uri") || format.is_some_and(|format| format == "uri")
}

/// The scheme and host that a pattern such as `https://example.com/**` fixes, with the slash behind them.
fn origin_of(glob: &Glob) -> Option<&str> {
    let start = glob.text().split('*').next()?;
    let (scheme, rest) = start.split_once("://")?;
    Some(&start[..scheme.len() + "://".len() + rest.find('/')? + 1])
}

/// Each string, number and boolean, and each key that is the skill's choice.
fn each_value(value: &Value, keys: &BTreeSet<&str>, visit: &mut impl FnMut(&Value)) {
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter().for_each(|item| each_value(item, keys, visit)),
        Value::Object(entries) => entries.iter().for_each(|(key, item)| {
            if !keys.contains(key.as_str()) {
                visit(&key.as_str().into());
            }
            each_value(item, keys, visit);
        }),
        Value::String(_) | Value::Number(_) | Value::Bool(_) => visit(value),
    }
}

/// The names of properties, at any depth of the schema.
fn declared_keys(definition: &Definition) -> BTreeSet<&str> {
    let mut keys = BTreeSet::new();
    let mut schemas = vec![&definition.input_schema];
    while let Some(schema) = schemas.pop() {
        let properties = schema.get("properties").and_then(Value::as_object);
        keys.extend(properties.into_iter().flat_map(Map::keys).map(String::as_str));
        let inner =
            schema.values().flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        schemas.extend(inner.filter_map(Value::as_object));
    }
    keys
}
