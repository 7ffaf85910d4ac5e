//! The admin API's description, in OpenAPI 3.1.

use axum::http::Method;
use serde_json::{Map, Value, json};

use crate::server::operations::Operation;

pub(super) fn describe(operations: &[Operation]) -> Value {
    let mut paths = json!({});
    for operation in operations {
        paths[format!("{}{}", super::api::BASE, operation.path)][operation.method.as_str().to_lowercase()] =
            entry(operation);
    }
    let problem = json!({ "type": "object", "required": ["reason", "message", "fix"] });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Writ admin API", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "key": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "key": { "type": "http", "scheme": "bearer", "description": "An admin key or, for a GET, a read key." } },
            "schemas": { "Error": {
                "type": "object",
                "required": ["error", "problems"],
                "properties": {
                    "error": { "type": "string" },
                    "problems": { "type": "array", "items": problem },
                    "consequences": { "type": "array", "items": { "type": "string" } },
                },
            } },
        },
    })
}

fn entry(operation: &Operation) -> Value {
    let is_required =
        |key: &str| operation.input_schema["required"].as_array().is_some_and(|keys| keys.contains(&key.into()));
    let has_json = !operation.takes_file() && ![Method::GET, Method::DELETE].contains(&operation.method);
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
    let reply = |description: &str, schema: Value| json!({ "description": description, "content": { "application/json": { "schema": schema } } });
    let mut entry = json!({
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": parameters,
        "responses": {
            "200": reply("The result. Agents, skills, peers, tasks and records have the keys that `writ --json` prints.", json!({})),
            "default": reply("The cause, and the fix.", json!({ "$ref": "#/components/schemas/Error" })),
        },
    });
    if operation.takes_file() {
        entry["requestBody"] = json!({ "required": true, "content": { "application/wasm": {} } });
    } else if !properties.is_empty() {
        let required = Vec::from_iter(properties.keys().filter(|key| is_required(key)));
        let schema =
            json!({ "type": "object", "required": required, "properties": properties, "additionalProperties": false });
        entry["requestBody"] =
            json!({ "required": !required.is_empty(), "content": { "application/json": { "schema": schema } } });
    }
    entry
}
