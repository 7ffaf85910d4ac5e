//! How the tools that an MCP server offers differ from those that are pinned.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::diff::unified;
use crate::a2a::text::escape_invisible;
use crate::policy::mcp_server::{Definition, Definitions};

#[derive(Serialize, JsonSchema)]
pub struct ToolChange {
    pub tool: String,
    /// `new`, `changed` or `gone`; or `hints`, which blocks nothing.
    pub change: &'static str,
    /// A unified diff of its description, schema and hints, with characters that cannot be seen spelled out.
    pub lines: String,
}

pub fn compare_tools(pinned: &Definitions, offered: &Definitions) -> Vec<ToolChange> {
    let change = |tool: &String| {
        let [before, after] = [pinned, offered].map(|tools| tools.get(tool));
        let change = match (before, after) {
            _ if before == after => return None,
            (Some(before), Some(after)) if before.reads_as(after) => "hints",
            (Some(_), Some(_)) => "changed",
            (Some(_), None) => "gone",
            (None, _) => "new",
        };
        Some(ToolChange {
            tool: tool.clone(),
            change,
            lines: unified(before.map(definition_in_words), after.map(definition_in_words)),
        })
    };
    BTreeSet::from_iter(pinned.keys().chain(offered.keys())).into_iter().filter_map(change).collect()
}

/// All that a model is told of a tool, and what the server hints. A model also reads what a person cannot see.
pub fn definition_in_words(Definition { description, input_schema, hints }: &Definition) -> String {
    let schema = serde_json::to_string_pretty(input_schema).unwrap_or_default();
    let hints = String::from_iter(hints.iter().map(|(name, value)| format!("\n{name}: {value}")));
    escape_invisible(&format!("{description}\n{schema}{hints}"))
}
