//! The admin API's description, in OpenAPI 3.1. The console reads it too, with the keys that start with `x-`.

use axum::http::Method;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use crate::artifact::Problem;
use crate::server::operations::{Mark, Operation, Returns, schema_settings};

const SCHEMAS: &str = "/components/schemas/";

pub(super) fn describe(operations: &[Operation]) -> Value {
    let settings = schema_settings().for_serialize().with(|it| it.definitions_path = SCHEMAS.into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    let mut answers = Vec::new();
    for operation in operations {
        let entry = entry(operation, &mut generator);
        let answer = entry["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].as_str();
        answers.extend(answer.and_then(|name| name.rsplit('/').next()).map(str::to_owned));
        paths[format!("{}{}", super::api::BASE, operation.path)][operation.method.as_str().to_lowercase()] = entry;
    }
    let texts =
        |description: &str| json!({ "type": "array", "items": { "type": "string" }, "description": description });
    let problem = generator.subschema_for::<Problem>();
    let mut schemas = Value::from(generator.take_definitions(true));
    for name in &answers {
        if schemas[name]["properties"]["warnings"].is_null() {
            schemas[name]["properties"]["warnings"] =
                texts("What the command line prints as warnings, if there are any.");
        }
    }
    schemas["Error"] = json!({
        "type": "object",
        "required": ["error", "problems"],
        "properties": {
            "error": { "type": "string" },
            "problems": { "type": "array", "items": problem },
            "consequences": texts("With a 409, what the change would do with `yes`."),
        },
    });
    let key = json!({ "type": "http", "scheme": "bearer", "description": "An admin or owner key or, for a GET, a read key." });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Writ admin API", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "key": [] }],
        "paths": paths,
        "components": { "securitySchemes": { "key": key }, "schemas": schemas },
    })
}

fn entry(operation: &Operation, generator: &mut SchemaGenerator) -> Value {
    let is_required =
        |key: &str| operation.input_schema["required"].as_array().is_some_and(|keys| keys.contains(&key.into()));
    let has_json = !operation.is(Mark::TakesFile) && ![Method::GET, Method::DELETE].contains(&operation.method);
    let mut parameters = Vec::new();
    let mut properties = Map::new();
    for (key, schema) in operation.keys() {
        let is_in_path = operation.path.contains(&format!("{{{key}}}"));
        if has_json && !is_in_path {
            properties.insert(key.clone(), schema.clone());
        } else {
            let place = if is_in_path { "path" } else { "query" };
            parameters.push(json!({ "name": key, "in": place, "required": is_required(key), "schema": schema }));
        }
    }
    let file = json!({ "application/octet-stream": { "schema": { "type": "string", "format": "binary" } } });
    let as_json = |schema: Value| json!({ "application/json": { "schema": schema } });
    let content = match (operation.returns)(generator) {
        Returns::Json(schema) => as_json(schema.into()),
        Returns::File => file.clone(),
    };
    let error = as_json(json!({ "$ref": format!("#{SCHEMAS}Error") }));
    let mut entry = json!({
        "operationId": operation.name,
        "summary": operation.summary,
        "tags": [operation.group],
        "parameters": parameters,
        "responses": {
            "200": { "description": "The result.", "content": content },
            "default": { "description": "The cause, and the fix.", "content": error },
        },
        "x-asks": operation.is(Mark::Asks),
        "x-order": operation.order,
    });
    if operation.is(Mark::TakesFile) {
        entry["requestBody"] = json!({ "required": true, "description": "The .wasm file.", "content": file });
    } else if !properties.is_empty() {
        let required = Vec::from_iter(properties.keys().filter(|key| is_required(key)));
        let schema =
            json!({ "type": "object", "required": required, "properties": properties, "additionalProperties": false });
        entry["requestBody"] = json!({ "required": !required.is_empty(), "content": as_json(schema) });
    }
    entry
}
