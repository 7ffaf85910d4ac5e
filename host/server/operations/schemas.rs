//! The JSON Schemas of operations' inputs and answers, in the form that client generators take.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

pub(in crate::server) fn schema_settings() -> SchemaSettings {
    SchemaSettings::draft2020_12()
        .with_transform(RecursiveTransform(join_constants))
        .with_transform(RecursiveTransform(say_null))
}

pub(super) fn of_input<T: JsonSchema>() -> Value {
    let settings = schema_settings().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.into()
}

/// An enum whose variants have doc comments comes as a `oneOf` of constants, which generators misread.
fn join_constants(schema: &mut Schema) {
    let Some(Value::Array(choices)) = schema.get("oneOf") else { return };
    let mut words = Vec::new();
    let mut meanings = Vec::from_iter(schema.get("description").and_then(Value::as_str).map(str::to_owned));
    for choice in choices {
        match (choice["const"].as_str(), choice["enum"].as_array()) {
            (Some(word), _) => {
                words.push(Value::from(word));
                meanings.extend(choice["description"].as_str().map(|meaning| format!("`{word}`: {meaning}")));
            }
            (None, Some(undocumented)) => words.extend_from_slice(undocumented),
            (None, None) => return,
        }
    }
    schema.remove("oneOf");
    schema.insert("type".to_owned(), "string".into());
    schema.insert("enum".to_owned(), words.into());
    schema.insert("description".to_owned(), meanings.join(" ").into());
}

/// Descriptions are the doc comments of Rust types.
fn say_null(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace("`None`", "`null`");
    }
}
