//! What a skill says that it takes and gives: schemas and media types.

use serde_json::{Value, json};

use crate::support::*;

const POINT: &str =
    r##"{type: object, required: [x], properties: {x: {$ref: "#/$defs/n"}}, $defs: {n: {type: integer}}}"##;

#[test]
fn input_is_checked_before_the_skill_runs() {
    let home = Home::new();
    home.add_probe("probe", &format!("writ:\n  input_schema: {POINT}"));
    let (_server, alice) = home.serve_alice();
    let send = |data: Value| {
        alice.send_with("", json!({ "parts": [{ "text": "ask x" }, { "data": { "x": 1 } }, { "data": data }] }))
    };
    for (refused, cause) in [
        (alice.send("say hi"), "has none"),
        (send(json!({ "x": "private" })), "at `/x`: value is not of type \\\"integer"),
        (send(json!({})), "required"),
    ] {
        assert_eq!(refused.refusal(), (200, "INVALID_INPUT"));
        assert_has(&refused.text, cause);
        assert_lacks(&refused.text, "private");
    }
    assert_eq!(home.count("tasks"), 0);
    assert_eq!(alice.resume(send(json!({ "x": 2.0 })).id(), "say words").answer(), "words");
}

#[test]
fn output_is_checked_before_the_caller_sees_it() {
    let home = Home::new();
    home.add_probe("probe", &format!("writ:\n  output_schema: {POINT}"));
    let (_server, alice) = home.serve_alice();
    for good in [r#"data {"x":1}"#, r#"emit-data a {"x":1}"#] {
        assert_eq!(alice.send(good).state(), "COMPLETED");
    }
    for bad in [r#"data {"x":"1"}"#, "say words", "reply words", "emit-data a {\"x\":1}\nemit a replaced"] {
        assert_eq!(alice.send(bad).failure(), "INVALID_OUTPUT", "{bad}");
    }
    let streamed = alice.stream("emit-data a {}").gists();
    assert_eq!(streamed.len(), 3, "{streamed:?}");
    assert_has(&streamed[2], "does not match `output_schema`");
}

#[test]
fn a_schema_that_reaches_outside_or_could_run_away_is_refused() {
    let (home, receiver) = (Home::new(), Receiver::new());
    let file = home.write("other.json", "{}");
    let doubling =
        (0..20).map(|n| format!("d{n}: {{allOf: [{{$ref: '#/$defs/d{0}'}}, {{$ref: '#/$defs/d{0}'}}]}}, ", n + 1));
    for (schema, cause) in [
        (format!("{{$ref: '{}'}}", receiver.url("/schema.json")), "must point into the same schema"),
        (format!("{{$ref: 'file://{}/{file}'}}", home.work().display()), "must point into the same schema"),
        (format!("{{$schema: '{}'}}", receiver.url("/meta.json")), "JSON Schema"),
        (format!("{{items: {{$id: '{}'}}}}", receiver.url("/")), "`$id` is not supported"),
        ("{allOf: [{$ref: '#'}]}".to_owned(), "refers to itself"),
        (format!("{{$defs: {{{} d20: {{}}}}}}", doubling.collect::<String>()), "more than 10000 values"),
        (r"{pattern: '(a+)+\1'}".to_owned(), "regex"),
        ("{type: whatever}".to_owned(), "JSON Schema"),
    ] {
        let file = home.pack(ECHO, skill_md("strict", &format!("required_tools: []\nwrit:\n  input_schema: {schema}")));
        let said = home.unchanged_by(|| home.refused(&format!("skill add {file} --yes")));
        assert_has(&said, "DECLARATION_INVALID");
        assert_has(&said, cause);
    }
    assert!(receiver.has_had_no_more());
}

#[test]
fn data_too_large_for_its_schema_is_refused_unchecked() {
    let home = Home::new();
    let patterns = "{pattern: '^(a+)+$'}, ".repeat(50);
    home.add_probe("probe", &format!("writ:\n  input_schema: {{anyOf: [{patterns}]}}"));
    let (_server, alice) = home.serve_alice();
    let send = |length| alice.send_with("", json!({ "parts": [{ "data": "a".repeat(length) + "!" }] }));
    assert_has(&send(100).text, "anyOf");
    assert_has(&send(300_000).text, "that this schema can check");
}

#[test]
fn a_caller_that_accepts_none_of_a_skills_output_is_refused_and_the_skill_is_told_what_it_accepts() {
    let home = Home::new();
    home.add_probe("probe", "writ:\n  output_modes: [text/csv]");
    let (_server, alice) = home.serve_alice();
    let send = |modes: Value| alice.send_configured("request", json!({ "acceptedOutputModes": modes }));
    assert_eq!(send(json!(["image/png"])).code(), -32005);
    assert_has(send(json!(["image/png", "text/*"])).answer(), "acceptedOutputModes");
}
