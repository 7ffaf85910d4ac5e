//! Adding a new version of an installed skill.

use serde_json::json;

use crate::support::*;

#[test]
fn an_upgrade_keeps_the_operators_choices_and_needs_a_yes_to_get_more() {
    let home = Home::new();
    let version = |code, lines: &str| format!("skill add {}", home.pack(code, skill_md("tool", lines)));
    home.ok(&(version(NOTES, "required_tools: [kv]\nwrit: {expose: true, rules: {kv: [shared]}}") + " --yes"));
    for command in
        ["revoke tool kv shared", "skill limit tool --memory 32MiB", "skill set tool a=b", "skill expose tool --public"]
    {
        home.ok(command);
    }
    let (_server, alice) = home.serve_alice();
    alice.send("set a kept").answer();

    let more = version(PROBE, "required_tools: [kv, progress]\nwrit: {expose: true, rules: {kv: [shared]}}");
    assert_has(&home.unchanged_by(|| home.refused(&more)), "(the tool progress); add --yes");
    let skill = home.json(&(more + " --yes"));
    assert_eq!(
        json!([skill["granted"], skill["rules"], skill["exposure"], skill["settings"]]),
        json!([["kv", "progress"], {}, "public", { "a": "b" }])
    );
    assert_eq!(alice.send("get a\ncalls").answer(), "kept\n1");

    let skill = home.json(&version(ECHO, "required_tools: []\nwrit: {limits: {memory: 64MiB}}"));
    assert_eq!((&skill["granted"], &skill["limits"]["memory_bytes"]), (&json!([]), &json!(32 << 20)));
    assert_eq!(alice.send("get a").answer(), "get a");
}

#[test]
fn a_paused_task_resumes_after_a_restart_on_the_file_that_paused_it_under_todays_grant() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let (first, second) = (alice.send("ask one"), alice.send("ask two"));
    let upgrade = |tools: &str| {
        home.ok(&format!("skill add {}", home.pack(ECHO, skill_md("probe", &format!("required_tools: {tools}")))))
    };
    upgrade("[kv, progress]");
    drop(server);
    std::fs::remove_dir_all(home.path().join("cache")).unwrap();

    let server = home.serve();
    let alice = server.client("main", &alice.token);
    assert_eq!(alice.send("request").answer(), "request");
    assert_eq!(alice.send_with("request", json!({ "taskId": first.id() })).answer_json()["state"], "one");
    upgrade("[]");
    assert_eq!(alice.send_with("request", json!({ "taskId": second.id() })).refusal(), (403, "TOOL_NOT_GRANTED"));
}
