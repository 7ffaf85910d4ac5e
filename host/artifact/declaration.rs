//! What a skill asks for, read from the front matter of its `SKILL.md`. All of it is a request.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Fault, Function, Problem, Schema, Size, Span, Tool, front_matter};
use crate::a2a::text::excerpt;

const WRIT_KEYS: &str = "expose, rules, limits, history, durable, input_modes, output_modes, input_schema, output_schema, examples, cannot_run";
const MAX_HISTORY: usize = 200;

/// Its serde form is what the store keeps of an installed skill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Declaration {
    pub name: String,
    pub description: String,
    pub version: Option<String>,
    pub tags: Vec<String>,
    pub tools: BTreeSet<Tool>,
    pub expose: bool,
    pub rules: BTreeMap<Tool, Vec<String>>,
    pub limits: LimitRequest,
    /// How many earlier messages of the context it wants.
    pub history: usize,
    /// Its tasks are to outlive their server.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub durable: bool,
    /// Media types. None listed means any.
    pub input_modes: Vec<String>,
    pub output_modes: Vec<String>,
    /// What every data part that it is sent, or that it produces, must match.
    pub input_schema: Option<Schema>,
    pub output_schema: Option<Schema>,
    pub examples: Vec<String>,
    /// The scripts, files or functions of it that do not work in the sandbox, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cannot_run: BTreeMap<String, String>,
    /// What it exports in place of a handler. These come from its code, not from its front matter.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<Function>,
}

/// Limits for one skill. What is unset is left to the host's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LimitRequest {
    pub memory: Option<Size>,
    pub timeout: Option<Span>,
}

/// Other products share this file, so keys that are not listed here pass.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FrontMatter {
    tags: Value,
    required_tools: Value,
    metadata: Value,
    ethos: Value,
    writ: Value,
}

/// The keys that are text, however they are written.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Identity {
    pub name: Option<String>,
    pub description: Option<String>,
    pub version: Option<String>,
}

impl Identity {
    pub fn read(skill_md: &[u8]) -> Result<Self, Problem> {
        #[derive(Default, Deserialize)]
        struct Outer {
            metadata: Metadata,
        }
        #[derive(Default, Deserialize)]
        struct Metadata {
            version: Option<String>,
        }
        let own: Self = front_matter::parse(skill_md)?;
        // Other products keep what they like under `metadata`.
        let in_metadata = || front_matter::parse::<Outer>(skill_md).ok()?.metadata.version;
        Ok(Self { version: own.version.or_else(in_metadata), ..own })
    }
}

/// The table `writ`, from the top level or from under `metadata`, where Agent Skills allow only text.
pub(super) fn writ_table(top_level: &Value, metadata: &Value) -> Result<Value, Problem> {
    match (top_level, &metadata["writ"]) {
        (table, Value::Null) => Ok(table.clone()),
        (Value::Null, Value::String(yaml)) => front_matter::parse_yaml(yaml).map_err(|problem| Problem {
            message: format!("in the text of `metadata.writ`, {}", problem.message),
            ..problem
        }),
        (Value::Null, table) => Ok(table.clone()),
        _ => Err(Fault::DeclarationInvalid.problem("SKILL.md has both `writ` and `metadata.writ`", "keep one of them")),
    }
}

/// Lower-case letters and digits, with hyphens between them.
pub fn is_skill_name(name: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    name.len() <= 64 && name.split('-').all(is_word)
}

impl Declaration {
    /// Of a `SKILL.md` that has no fault.
    pub fn read(skill_md: &[u8]) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        Self::parse(skill_md, &mut problems).filter(|_| problems.is_empty()).ok_or(problems)
    }

    /// Reads as much as it can, and adds every fault to `problems`. `None` if nothing can be read.
    pub(super) fn parse(skill_md: &[u8], problems: &mut Vec<Problem>) -> Option<Self> {
        let read = Identity::read(skill_md).and_then(|identity| Ok((identity, front_matter::parse(skill_md)?)));
        let (identity, front): (_, FrontMatter) = read.map_err(|problem| problems.push(problem)).ok()?;
        let table = writ_table(&front.writ, &front.metadata).map_err(|problem| problems.push(problem));
        let tags_in_metadata = Some(&front.metadata["tags"]).filter(|tags| front.tags.is_null() && tags.is_string());
        let mut reader = Reader { problems };
        let mut declaration = Self {
            name: identity.name.unwrap_or_default().trim().to_owned(),
            description: identity.description.unwrap_or_default().trim().to_owned(),
            version: identity.version,
            tags: reader.tags(tags_in_metadata.unwrap_or(&front.tags)),
            tools: reader.tools(&front.required_tools, &front.metadata["required_tools"]),
            expose: front.ethos["exposeToAgents"] == true || front.ethos["exposeToAgents"] == "true",
            ..Self::default()
        };
        if !is_skill_name(&declaration.name) {
            reader.invalid("name", "up to 64 lower-case letters, digits and hyphens, such as `repo-facts`");
        }
        if declaration.description.is_empty() {
            reader.invalid("description", "a sentence that tells peers what the skill does");
        }
        for (key, value) in reader.table("writ", &table.unwrap_or_default()) {
            reader.writ_key(&key, &value, &mut declaration);
        }
        Some(declaration)
    }
}

struct Reader<'a> {
    problems: &'a mut Vec<Problem>,
}

impl Reader<'_> {
    fn tools(&mut self, listed: &Value, in_metadata: &Value) -> BTreeSet<Tool> {
        let listed = (!listed.is_null()).then(|| {
            let names: Vec<String> = self.typed("required_tools", listed, "a list, such as `[kv]` or `[]`");
            names.iter().filter_map(|name| self.tool(name)).collect()
        });
        let in_metadata = (!in_metadata.is_null()).then(|| {
            let names: String = self.typed("metadata.required_tools", in_metadata, "a string, such as \"kv progress\"");
            names
                .split([' ', '\n', ',', '[', ']'])
                .filter(|name| !matches!(*name, "" | "none"))
                .filter_map(|name| self.tool(name))
                .collect()
        });
        if listed.is_some() && in_metadata.is_some() && listed != in_metadata {
            self.invalid("metadata.required_tools", "the same tools as `required_tools`, or left out");
        }
        listed.or(in_metadata).unwrap_or_else(|| {
            self.problems.push(Fault::ToolsUndeclared.problem(
                "SKILL.md has no `required_tools` list",
                "add `required_tools: []` to its front matter, or list the tools that it needs. To declare them for a \
                 folder that is not yours: `writ skill add FOLDER --tools none`, or `--tools http,fs-read`",
            ));
            BTreeSet::new()
        })
    }

    fn tool(&mut self, name: &str) -> Option<Tool> {
        let unknown =
            |cause: String| Fault::ToolUnknown.problem(cause, "correct or remove it in SKILL.md, or upgrade writ");
        name.parse().map_err(|cause| self.problems.push(unknown(cause))).ok()
    }

    fn tags(&mut self, value: &Value) -> Vec<String> {
        match value {
            Value::String(tags) => {
                tags.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(str::to_owned).collect()
            }
            _ => self.typed::<Vec<Value>>("tags", value, "a list of words").iter().map(scalar).collect(),
        }
    }

    fn writ_key(&mut self, key: &str, value: &Value, declaration: &mut Declaration) {
        let path = format!("writ.{key}");
        match key {
            "expose" => declaration.expose = self.scalar(&path, value, "true or false").unwrap_or_default(),
            "durable" => declaration.durable = self.scalar(&path, value, "true or false").unwrap_or_default(),
            "examples" => declaration.examples = self.typed(&path, value, "a list of strings"),
            "cannot_run" => declaration.cannot_run = self.typed(&path, value, "a mapping of paths to reasons"),
            "input_modes" => declaration.input_modes = self.media_types(&path, value),
            "output_modes" => declaration.output_modes = self.media_types(&path, value),
            "input_schema" => declaration.input_schema = self.schema(&path, value),
            "output_schema" => declaration.output_schema = self.schema(&path, value),
            "history" => {
                let expected = format!("a number from 0 to {MAX_HISTORY}");
                declaration.history = self.scalar(&path, value, &expected).unwrap_or_default();
                if declaration.history > MAX_HISTORY {
                    self.invalid(&path, &expected);
                }
            }
            "limits" => {
                for (key, value) in self.table(&path, value) {
                    let path = format!("{path}.{key}");
                    match key.as_str() {
                        "memory" => declaration.limits.memory = self.scalar(&path, &value, "a size, such as 64MiB"),
                        "timeout" => {
                            declaration.limits.timeout = self.scalar(&path, &value, "a time with its unit, such as 10s")
                        }
                        _ => self.unknown(&path, "memory, timeout"),
                    }
                }
            }
            "rules" => {
                for (name, value) in self.table(&path, value) {
                    let path = format!("{path}.{name}");
                    let Some(tool) = self.tool(&name) else { continue };
                    if !declaration.tools.contains(&tool) {
                        self.invalid(&path, "for a tool that `required_tools` lists");
                    }
                    declaration.rules.insert(tool, self.typed(&path, &value, "a list of strings"));
                }
            }
            _ => self.unknown(&path, WRIT_KEYS),
        }
    }

    fn media_types(&mut self, path: &str, value: &Value) -> Vec<String> {
        const EXPECTED: &str = "a list of media types, such as `[text/plain, \"image/*\"]`";
        let types: Vec<String> = self.typed(path, value, EXPECTED);
        let is_token =
            |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"*+-._".contains(&c));
        if !types
            .iter()
            .all(|name| name.split_once('/').is_some_and(|(kind, subtype)| is_token(kind) && is_token(subtype)))
        {
            self.invalid(path, EXPECTED);
        }
        types
    }

    fn schema(&mut self, path: &str, value: &Value) -> Option<Schema> {
        Schema::try_from(value.clone()).map_err(|cause| self.invalid(path, &format!("a JSON Schema, but {cause}"))).ok()
    }

    fn table(&mut self, path: &str, value: &Value) -> Map<String, Value> {
        self.typed(path, value, "a mapping of keys to values")
    }

    fn typed<T: DeserializeOwned + Default>(&mut self, path: &str, value: &Value, expected: &str) -> T {
        Option::deserialize(value).map_err(|_| self.invalid(path, expected)).ok().flatten().unwrap_or_default()
    }

    /// A single value, quoted or not.
    fn scalar<T: FromStr>(&mut self, path: &str, value: &Value, expected: &str) -> Option<T> {
        scalar(value).parse().map_err(|_| self.invalid(path, expected)).ok()
    }

    fn invalid(&mut self, path: &str, expected: &str) {
        let message = format!("in SKILL.md, `{}` must be {expected}", excerpt(path, 64));
        self.problems.push(Fault::DeclarationInvalid.problem(message, "mend it, and build or pack it again"));
    }

    fn unknown(&mut self, path: &str, known: &str) {
        let message = format!("SKILL.md has the unknown key `{}`", excerpt(path, 64));
        self.problems.push(Fault::DeclarationInvalid.problem(message, format!("remove it, or use one of: {known}")));
    }
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
