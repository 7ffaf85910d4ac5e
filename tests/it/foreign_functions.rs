//! Components that were built for something else, and export functions of their own in place of a handler.

use serde_json::{Value, json};

use crate::mcp::mcp;
use crate::support::*;

const FOREIGN: &[u8] = include_bytes!("../fixtures/foreign.wasm");

fn with_shapes() -> Home {
    let home = Home::new();
    home.ok(&format!("skill add {} --yes --expose", home.write("shapes.wasm", FOREIGN)));
    home
}

fn call(alice: &Client, data: &Value) -> Response {
    alice.send_with("", json!({ "parts": [{ "data": data }] }))
}

fn result(reply: &Response) -> &Value {
    assert_eq!(reply.state(), "COMPLETED", "{}", reply.text);
    &reply.task()["artifacts"][0]["parts"][0]["data"]["result"]
}

fn sample() -> Value {
    json!({
        "small": 255, "large": u64::MAX, "signed": i64::MIN, "letter": "é", "colour": "green", "marks": ["faint"],
        "shapes": [{ "dot": null }, { "circle": 0.1 }], "pair": [true, "b"], "note": null, "outcome": { "err": "no" },
    })
}

#[test]
fn its_functions_are_called_by_name_with_every_kind_of_value_and_an_err_fails_the_task() {
    let home = with_shapes();
    let (_server, alice) = home.serve_alice();
    assert_eq!(result(&call(&alice, &json!({ "function": "mirror", "sample": sample() }))), &sample());
    assert_eq!(result(&call(&alice, &json!({ "function": "divide", "dividend": 7.0, "divisor": 2 }))), 3);

    let failed = call(&alice, &json!({ "function": "divide", "dividend": 7, "divisor": 0 }));
    assert_eq!(failed.failure(), "SKILL_FAILED");
    assert_has(failed.status_text(), "cannot divide by 0");
    assert_eq!(call(&alice, &json!({ "function": "ratio", "of": 1, "to": 0 })).failure(), "INVALID_OUTPUT");
}

#[test]
fn an_argument_that_does_not_fit_its_type_is_invalid_params_and_starts_no_task() {
    let home = with_shapes();
    let (_server, alice) = home.serve_alice();
    let unfit = [
        ("small", json!(256)),
        ("small", json!(-1)),
        ("small", json!(1.5)),
        ("small", json!("1")),
        ("large", json!(18_446_744_073_709_551_616.0)),
        ("signed", json!(9_223_372_036_854_775_808_u64)),
        ("letter", json!("ab")),
        ("colour", json!("blue")),
        ("marks", json!(["loud"])),
        ("shapes", json!([{ "circle": 1e39 }])),
        ("shapes", json!([{ "dot": null, "circle": 1 }])),
        ("pair", json!([true])),
        ("outcome", json!({})),
        ("unknown", json!(1)),
    ];
    let with = |(key, value): (&str, Value)| {
        let mut sample = sample();
        sample[key] = value;
        json!({ "function": "mirror", "sample": sample })
    };
    let others =
        [json!({ "function": "divide", "dividend": 1 }), json!({ "function": "other" }), json!({ "of": 1, "to": 2 })];
    for data in unfit.into_iter().map(with).chain(others) {
        assert_eq!(call(&alice, &data).code(), -32602, "{data}");
    }
    assert_eq!((alice.send("words alone").code(), home.count("tasks")), (-32602, 0));
}

#[test]
fn the_card_and_mcp_have_its_schemas_and_the_comments_of_its_wit() {
    let home = with_shapes();
    let token = home.token("bob");
    let (server, alice) = home.serve_alice();
    assert_has(&alice.card().text, "Divides one whole number by another.");

    let tools = &mcp(&server, "main", &token, "tools/list", json!({})).result()["tools"].clone();
    let mut names = column(tools, "name");
    names.sort();
    assert_eq!(names, ["shapes_divide", "shapes_mirror", "shapes_ratio"]);
    let named = |name: &str| tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
    assert_eq!(named("shapes_mirror")["description"], "Returns what it is given.");
    assert_eq!(named("shapes_divide")["inputSchema"]["required"], json!(["dividend", "divisor"]));
    let params = json!({ "name": "shapes_divide", "arguments": { "dividend": 8, "divisor": 2 } });
    assert_eq!(mcp(&server, "main", &token, "tools/call", params).result()["content"][0]["text"], r#"{"result":4}"#);
}

#[test]
fn it_still_needs_a_declaration_and_what_json_cannot_call_is_named() {
    let home = with_shapes();
    assert_has(&home.json("skill show shapes")["cannot_run"]["[constructor]counter"].to_string(), "resource");
    let refusal =
        |lines: &str| home.refused(&format!("skill add {} --yes", home.pack(FOREIGN, skill_md("other", lines))));
    assert_has(&refusal(""), "A2A_SKILL_TOOLS_UNDECLARED");
    assert_has(
        &refusal("required_tools: []\nwrit: {input_schema: {type: object}}"),
        "its schemas come from the functions",
    );
}

#[test]
fn a_lone_function_need_not_be_named_and_reads_its_settings_through_wasi_config() {
    let component = wat::parse_str(
        r#"(component
            (import "wasi:config/store@0.2.0-draft" (instance $store
                (type $error (variant (case "upstream" string) (case "io" string)))
                (export "error" (type $named (eq $error)))
                (export "get" (func (param "key" string) (result (result (option string) (error $named)))))))
            (core module $heap
                (memory (export "memory") 1)
                (global $next (mut i32) (i32.const 64))
                (func (export "realloc") (param i32 i32 i32 i32) (result i32)
                    (global.get $next)
                    (global.set $next (i32.add (global.get $next) (local.get 3)))))
            (core instance $heap (instantiate $heap))
            (core func $get (canon lower (func $store "get") (memory (core memory $heap "memory")) (realloc (core func $heap "realloc"))))
            (core module $main
                (import "host" "get" (func $get (param i32 i32 i32)))
                (func (export "look-up") (param i32 i32) (result i32)
                    (call $get (local.get 0) (local.get 1) (i32.const 0))
                    (i32.const 4)))
            (core instance $main (instantiate $main (with "host" (instance (export "get" (func $get))))))
            (func (export "look-up") (param "key" string) (result (option string))
                (canon lift (core func $main "look-up") (memory (core memory $heap "memory")) (realloc (core func $heap "realloc")))))"#,
    );
    let home = Home::unmade();
    let file = home.pack(&component.unwrap(), skill_md("settings", "required_tools: []"));
    let look_up = |key: &str| home.ok(&format!(r#"run {file} --set colour=red --data {{"key":"{key}"}}"#)).json();
    assert_eq!([look_up("colour"), look_up("HOME")], [json!({ "result": "red" }), json!({ "result": null })]);
}
