//! `SKILL.md`, as people write and save it.

use serde_json::{Value, json};

use crate::support::*;

const CLEAN: &str = "---\nname: cafe\ndescription: Café ☕\nversion: 1.10\nrequired_tools: [kv, progress]\nwrit:\n  limits: {memory: 64MiB}\n---\nBody\n";

fn inspect(home: &Home, skill_md: impl AsRef<[u8]>) -> Value {
    let mut inspection = home.run(&format!("inspect {} --json", home.pack(PROBE, skill_md))).json();
    inspection["digest"].take();
    inspection["markdown"].take();
    inspection
}

#[test]
fn every_usual_way_of_saving_it_gives_the_same_declaration() {
    let home = Home::unmade();
    let clean = inspect(&home, CLEAN);
    assert_eq!(
        (&clean["admissible"], &clean["declared"], &clean["version"]),
        (&json!(true), &json!(["kv", "progress"]), &json!("1.10"))
    );
    assert_eq!((&clean["description"], &clean["limits"]["memory_bytes"]), (&json!("Café ☕"), &json!(64 << 20)));
    let tools = |spelling: &str| CLEAN.replace("required_tools: [kv, progress]", spelling);
    for variant in [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{CLEAN}"),
        format!("\n \n{CLEAN}"),
        CLEAN.replace('\n', "  \n"),
        CLEAN.replace("\nBody\n", ""),
        CLEAN.replace("Café ☕", ">\n  Café\n  ☕"),
        CLEAN.replace("64MiB", "\"64 MiB\""),
        CLEAN.replace("Body", "---\nrequired_tools: []\n---"),
        tools("required_tools:  # both\n  - kv  # state\n\n  - 'progress'"),
        tools("\"required_tools\": [\"progress\", kv, kv,]"),
        tools("metadata:\n  required_tools: kv progress"),
        tools("metadata: {required_tools: \"kv, progress\"}"),
        tools(
            "allowed-tools: &all [kv, progress]\nrequired_tools: *all\nlicense: MIT\nethos: {requires: {os: [linux]}}",
        ),
    ] {
        assert_eq!(inspect(&home, &variant), clean, "{variant:?}");
    }
}

#[test]
fn a_mistake_gets_a_message_that_names_it() {
    let home = Home::unmade();
    let with = |lines: &str| CLEAN.replace("  limits: {memory: 64MiB}", lines).into_bytes();
    let bomb: String = (1..9).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let cases = [
        (CLEAN.replace("progress]", "progress").into_bytes(), "line "),
        (CLEAN.replace("Café", "Note: café").into_bytes(), "line 3"),
        (CLEAN.replace("version", "required_tools: []\nversion").into_bytes(), "required_tools"),
        (CLEAN.replace("---\nBody", "Body").into_bytes(), "never ends"),
        (CLEAN.replace("[kv, progress]", "kv").into_bytes(), "`required_tools` must be a list"),
        (CLEAN.replace("progress", "progress, web_search").into_bytes(), "there is no tool `web_search`"),
        (CLEAN.replace("cafe", "Café").into_bytes(), "`name` must be"),
        (CLEAN.replace("version", "metadata: {required_tools: kv}\nversion").into_bytes(), "the same tools"),
        (CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect(), "not UTF-8"),
        (with("  limit: {}"), "unknown key `writ.limit`"),
        (with("  limits: {cpu: 1}"), "unknown key `writ.limits.cpu`"),
        (with("  limits: {timeout: 10}"), "`writ.limits.timeout` must be a time with its unit"),
        (with("  limits: {memory: 64GiB}"), "from 64KiB to 4GiB"),
        (with("  rules: {kv: [global]}"), "`global` is not a rule for kv"),
        (with("  input_modes: [text]"), "media types"),
        (with(&format!("a0: &a0 x\n{bomb}metadata: *a8")), "YAML"),
    ];
    for (skill_md, cause) in cases {
        let inspection = inspect(&home, skill_md);
        assert_eq!(inspection["admissible"], false, "{cause}");
        assert_has(&column(&inspection["problems"], "message").join("\n"), cause);
    }
}

#[test]
fn pack_only_warns_and_replaces_the_declaration_that_was_there() {
    let home = Home::unmade();
    home.write("notes.wasm", NOTES);
    home.write("SKILL.md", skill_md("renamed", "required_tools: []"));
    assert_has(&home.ok("pack notes.wasm SKILL.md -o notes.wasm").stderr, "TOOL_NOT_DECLARED");
    let inspection = home.run("inspect notes.wasm --json").expect(1).json();
    assert_eq!(
        (&inspection["name"], column(&inspection["problems"], "reason")),
        (&json!("renamed"), vec!["TOOL_NOT_DECLARED".to_owned()])
    );
    assert!(!home.path().exists());
}

#[test]
fn exposure_rules_and_higher_limits_are_requests_that_only_a_yes_grants() {
    let home = Home::new();
    let lines = "required_tools: [kv]\nethos: {exposeToAgents: true}\nwrit: {rules: {kv: [shared]}, limits: {memory: 1GiB, timeout: 5s}}";
    let file = home.pack(NOTES, skill_md("wants", lines));
    let asked = home.ok(&format!("skill add {file}")).stderr;
    for request in
        ["the tool kv", "the kv rule `shared`", "1GiB of memory", "to be exposed", "writ grant wants kv shared"]
    {
        assert_has(&asked, request);
    }
    let state = |skill: Value| json!([skill["exposure"], skill["granted"], skill["rules"], skill["limits"]]);
    assert_eq!(
        state(home.json("skill show wants")),
        json!(["hidden", [], {}, { "memory_bytes": 128 << 20, "timeout_ms": 5000 }])
    );
    assert_eq!(
        state(home.json(&format!("skill add {file} --yes"))),
        json!(["exposed", ["kv"], { "kv": ["shared"] }, { "memory_bytes": 1 << 30, "timeout_ms": 5000 }])
    );
}
