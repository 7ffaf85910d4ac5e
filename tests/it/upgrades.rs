//! Adding a new version of an installed skill.

use std::sync::atomic::{AtomicBool, Ordering};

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
fn a_paused_task_resumes_after_a_restart_on_the_file_that_paused_it_until_its_tools_are_revoked() {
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
    assert_has(&home.ok("revoke probe kv").stderr, "strands 1 paused task");
    assert_eq!(alice.send_with("request", json!({ "taskId": second.id() })).refusal(), (403, "TOOL_NOT_GRANTED"));
}

/// A version of the skill `probe`, whose code may be another's.
fn version(home: &Home, code: &[u8], number: u32) -> String {
    home.pack(code, skill_md("probe", &format!("version: \"{number}\"\nrequired_tools: [kv, progress]")))
}

#[test]
fn upgrading_under_load_fails_no_call_and_a_running_task_ends_on_the_old_file() {
    let home = Home::with_probe();
    home.configure("[limits]\ntool_calls = 100000\ncall_timeout = '5m'");
    let (_server, alice) = home.serve_alice();
    let (running, is_done) = (alice.detach("await gate\nsay old"), AtomicBool::new(false));

    std::thread::scope(|scope| {
        let load = || {
            let mut answers = std::collections::BTreeSet::new();
            while !is_done.load(Ordering::SeqCst) {
                answers.insert(alice.send("say hi").answer().to_owned());
            }
            answers
        };
        let callers = [(); 4].map(|()| scope.spawn(load));
        let upgrades = scope.spawn(|| {
            for (code, number) in [ECHO, PROBE, ECHO, PROBE].into_iter().zip(2..) {
                home.ok(&format!("skill add {}", version(&home, code, number)));
                assert_eq!(alice.send("say hi").answer(), if code == ECHO { "say hi" } else { "hi" });
            }
        });
        let upgraded = upgrades.join();
        is_done.store(true, Ordering::SeqCst);
        upgraded.unwrap();
        assert_eq!(
            callers
                .into_iter()
                .flat_map(|caller| caller.join().unwrap())
                .collect::<std::collections::BTreeSet<_>>()
                .len(),
            2
        );
    });
    alice.send("set gate open").answer();
    assert_eq!(alice.wait_for_state(&running, "COMPLETED").answer(), "old");
    assert_eq!(
        home.audit(&format!("--task {running}")).pop().unwrap()["digest"],
        home.json("skill history probe")[0]["digest"]
    );
}

#[test]
fn rollbacks_go_back_one_version_at_a_time_and_history_keeps_them_all() {
    let home = Home::new();
    for number in 1..=3 {
        home.ok(&format!("skill add {} --yes", version(&home, PROBE, number)));
    }
    assert_eq!(["", ""].map(|_| home.json("skill rollback probe")["version"].take()), ["2", "1"]);
    assert_has(&home.refused("skill rollback probe"), "no earlier version");
    assert_eq!(home.json("skill rollback probe@3")["version"], "3");
    assert_eq!(column(&home.json("skill history probe"), "version"), ["1", "2", "3"]);

    home.ok(&format!("skill add {}", home.pack(ECHO, skill_md("probe", "required_tools: []"))));
    assert_has(&home.refused("skill rollback probe"), "the tool kv");
    assert_eq!(home.json("skill rollback probe --yes")["granted"], json!(["kv", "progress"]));
}

#[test]
fn promise_9_blocking_a_file_stops_its_running_and_paused_tasks_and_keeps_it_out() {
    let home = Home::new();
    let first = version(&home, PROBE, 1);
    home.ok(&format!("skill add {first} --yes --expose"));
    let (_server, alice) = home.serve_alice();
    let (spinning, paused) = (alice.detach("spin"), alice.send("ask one"));
    home.ok(&format!("skill add {}", version(&home, PROBE, 2)));

    home.ok("skill block probe@1");
    assert_eq!(alice.wait_for_state(&spinning, "FAILED").failure(), "SKILL_BLOCKED");
    assert_eq!(alice.resume(paused.id(), "say hi").refusal().0, 403);
    assert_has(&home.refused(&format!("skill add {first} --yes")), "SKILL_BLOCKED");
    assert_eq!(alice.send("say hi").answer(), "hi");

    home.ok("skill block probe");
    assert_eq!(alice.send("say hi").refusal().0, 403);
    for version in ["probe", "probe@1"] {
        home.ok(&format!("skill unblock {version}"));
    }
    assert_eq!(alice.resume(paused.id(), "say hi").answer(), "hi");
}

#[test]
fn diff_calls_wider_whatever_it_cannot_prove_narrower() {
    let home = Home::unmade();
    let file = |tools: &str, rule: &str, more: &str| {
        home.pack(
            ECHO,
            skill_md("tool", &format!("required_tools: [{tools}]\nwrit: {{rules: {{http: ['{rule}']}}, {more}}}")),
        )
    };
    let old = file("http, kv", "GET https://a.test/v1/*", "");
    for (new, widens, text) in [
        (file("http", "GET https://a.test/v1/*", ""), false, "no longer the tool kv"),
        (file("http, kv", "get https://A.test/v1/x", ""), false, "within `GET https://a.test/v1/*`"),
        (file("http, kv", "GET https://a.test/v1/*", "limits: {timeout: 1s}"), false, "down from 30s"),
        (file("http, kv, progress", "GET https://a.test/v1/*", ""), true, "the tool progress"),
        (file("http, kv", "GET https://a.test/v1/**", ""), true, "v1/**"),
        (file("http, kv", "GET https://a.test/*/x", ""), true, "*/x"),
        (file("http, kv", "GET https://a.test/v1/*", "limits: {memory: 1GiB}"), true, "up from 128MiB"),
        (file("http, kv", "GET https://a.test/v1/*", "expose: true"), true, "exposed"),
    ] {
        assert_has(&home.ok(&format!("diff {old} {new}")).stdout, text);
        assert_eq!(home.run(&format!("diff {old} {new} --fail-on widen")).code, i32::from(widens), "{text}");
        home.refused(&format!("diff {old} {new} --fail-on change"));
    }
    home.ok(&format!("diff {old} {old} --fail-on change"));
}
