//! Writes what a build has settled into the copy of `SKILL.md` that it packs. The author's own file stays as it is.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::declaration::{Identity, writ_table};
use super::{Fault, Problem, Tool, front_matter};

/// The front matter's keys, with all of Writ's at the top level, and the Markdown.
pub struct SkillMd {
    keys: Value,
    pub markdown: String,
}

impl SkillMd {
    pub fn parse(skill_md: &[u8]) -> Result<Self, Problem> {
        let mut keys = Value::from(front_matter::parse::<Map<String, Value>>(skill_md)?);
        // As text, since YAML would read `1.10` as a number.
        let Identity { name, description, version } = Identity::read(skill_md)?;
        keys["name"] = json!(name);
        keys["description"] = json!(description);
        if let Some(version) = version {
            if let Some(kept) = keys["metadata"].get_mut("version") {
                *kept = json!(version);
            }
            keys["version"] = json!(version);
        }
        let table = writ_table(&keys["writ"], &keys["metadata"])?;
        keys["writ"] = if table.is_null() { json!({}) } else { table };
        keys["metadata"].as_object_mut().map(|metadata| metadata.remove("writ"));
        keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        Ok(Self { keys, markdown: front_matter::body(skill_md)? })
    }

    /// In place of those that it declared. The rules of any other tool go.
    pub fn set_tools(&mut self, tools: &BTreeSet<Tool>) {
        self.keys["required_tools"] = json!(tools);
        self.keys.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("required_tools"));
        if let Some(rules) = self.keys["writ"].get_mut("rules").and_then(Value::as_object_mut) {
            rules.retain(|name, _| name.parse().map_or(true, |tool| tools.contains(&tool)));
        }
    }

    /// Beside what it says of that already.
    pub fn add_cannot_run(&mut self, found: &BTreeMap<String, String>) {
        for (path, cause) in found {
            self.keys["writ"]["cannot_run"][path] = json!(cause);
        }
    }

    /// Sets a key under `writ`, unless the author has.
    pub(super) fn set_default(&mut self, key: &str, value: impl Into<Value>) {
        if self.keys["writ"].get(key).is_none() {
            self.keys["writ"][key] = value.into();
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Problem> {
        let front = serde_saphyr::to_string(&self.keys).map_err(|error| {
            Fault::DeclarationInvalid
                .problem(format!("the front matter cannot be written again: {error}"), "simplify it")
        })?;
        Ok(format!("---\n{front}---\n\n{}\n", self.markdown).into_bytes())
    }
}
