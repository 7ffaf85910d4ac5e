//! A JSON Schema from a declaration. Its author is not trusted, so it can reach nothing outside itself, and the
//! work of checking data against it is bounded.

use std::sync::Arc;

use jsonschema::{PatternOptions, Validator};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::a2a::Json;
use crate::a2a::text::excerpt;

/// A schema's weight is its number of JSON values, with every reference written out.
const MAX_WEIGHT: usize = 10_000;
const MAX_DEPTH: usize = 64;
const PATTERN_WEIGHT: usize = 100;
const PATTERN_BYTES: usize = 1 << 20;

/// Checking takes at most about the schema's weight times the data's length.
const MAX_WORK: usize = 1 << 30;

/// Saying what is wrong can take far more memory than finding that something is.
const MAX_EXPLAINED_WORK: usize = 1 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Schema(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: Value,
    validator: Validator,
    weight: usize,
}

impl Schema {
    /// `Err` says what is wrong and where, without repeating the data. It may compute for seconds.
    pub fn check(&self, data: &Json) -> Result<(), String> {
        let Compiled { validator, weight, .. } = &*self.0;
        let work = weight.saturating_mul(data.as_str().len());
        if work > MAX_WORK {
            return Err(format!("it is longer than the {} bytes that this schema can check", MAX_WORK / weight));
        }
        let value: Value = data.decode().map_err(|error| error.to_string())?;
        if validator.is_valid(&value) {
            return Ok(());
        }
        Err(match (work <= MAX_EXPLAINED_WORK).then(|| validator.validate(&value)) {
            Some(Err(error)) => excerpt(&format!("at `{}`: {}", place(&error), error.masked()), 300),
            _ => "send a smaller sample to learn where".to_owned(),
        })
    }
}

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(source: Value) -> Result<Self, String> {
        // Its `id` keyword would change what a reference means.
        if source["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04")) {
            return Err("draft 4 is not supported; use draft 6 or later".to_owned());
        }
        let weight = weigh(&source, &source, 0)?;
        let patterns = PatternOptions::regex().size_limit(PATTERN_BYTES).dfa_size_limit(PATTERN_BYTES);
        let validator = jsonschema::options().offline().with_pattern_options(patterns).build(&source);
        let validator = validator.map_err(|error| excerpt(&format!("at `{}`: {error}", place(&error)), 300))?;
        Ok(Self(Arc::new(Compiled { source, validator, weight })))
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.source.serialize(serializer)
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.0.source == other.0.source
    }
}

fn place(error: &jsonschema::ValidationError) -> String {
    format!("/{}", error.instance_path().as_str().trim_start_matches('/'))
}

/// Every value is taken for a schema, wherever it stands, since a reference can point anywhere.
fn weigh(root: &Value, value: &Value, depth: usize) -> Result<usize, String> {
    if depth > MAX_DEPTH {
        return Err("it refers to itself, or is nested too deeply".to_owned());
    }
    let mut weight = 1;
    let mut passes = 1;
    let items = value.as_array().into_iter().flatten().map(|item| ("", item));
    for (key, inner) in items.chain(value.as_object().into_iter().flatten().map(|(key, inner)| (key.as_str(), inner))) {
        weight += match (key, inner) {
            ("$ref", Value::String(reference)) => weigh(root, follow(root, reference)?, depth + 1)?,
            ("$id" | "$schema", Value::String(_)) if depth == 0 => 1,
            ("$id" | "$schema" | "$dynamicRef" | "$recursiveRef", Value::String(_)) => {
                return Err(format!("`{key}` is not supported there"));
            }
            ("pattern", Value::String(_)) => PATTERN_WEIGHT,
            ("patternProperties", Value::Object(patterns)) => {
                patterns.len() * PATTERN_WEIGHT + weigh(root, inner, depth + 1)?
            }
            _ => weigh(root, inner, depth + 1)?,
        };
        // These make the validator go through the schemas beside them again.
        if key.starts_with("unevaluated") {
            passes = 3;
        }
        if weight * passes > MAX_WEIGHT {
            return Err(format!("with its references written out, it has more than {MAX_WEIGHT} values"));
        }
    }
    Ok(weight * passes)
}

fn follow<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, String> {
    let pointer = reference.strip_prefix('#').filter(|pointer| !pointer.contains('%'));
    pointer
        .and_then(|pointer| root.pointer(pointer))
        .ok_or_else(|| format!("`{}` must point into the same schema, as `#/$defs/name` does", excerpt(reference, 64)))
}
