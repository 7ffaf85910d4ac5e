//! What a guest can and cannot do to the host.

use serde_json::json;

use crate::support::*;

#[test]
fn promise_5_every_call_gets_a_fresh_instance() {
    for settings in ["", "pooling = false"] {
        let home = Home::with_probe();
        home.configure(settings);
        let (_server, alice) = home.serve_alice();
        for _ in 0..3 {
            assert_eq!(alice.send("calls\ncalls").answer(), "1\n2");
        }
        assert_eq!(home.compiled(), 1);
    }
}

#[test]
fn promise_5_a_misbehaving_guest_fails_its_own_task_while_other_calls_succeed() {
    let home = Home::with_probe();
    home.ok("skill add example:echo --yes --expose");
    home.add_probe("hasty", "writ: {limits: {timeout: 300ms}}");
    home.ok("skill limit probe --memory 64MiB");
    home.configure("[limits]\ntask_output = '1MiB'\ntool_reply = '1MiB'\ntask_state = '1KiB'\ntool_calls = 50");
    let (_server, alice) = home.serve_alice();
    let chatter = "emit a x\n".repeat(51);
    let deep = format!("data {}{}", "[".repeat(100_000), "]".repeat(100_000));
    let cases = [
        ("hasty", "spin", "TIME_LIMIT"),
        ("hasty", "sleep 600000", "TIME_LIMIT"),
        ("hasty", "log-lines 99999999999", "TIME_LIMIT"),
        ("probe", "grow 65", "MEMORY_LIMIT"),
        ("probe", "recurse", "SKILL_CRASHED"),
        ("probe", "panic boom", "SKILL_CRASHED"),
        ("probe", "handles", "SKILL_CRASHED"),
        ("probe", "exit", "SKILL_CRASHED"),
        ("probe", "output 1100000", "OUTPUT_LIMIT"),
        ("probe", "output 9000000", "OUTPUT_LIMIT"),
        ("probe", "stream 20 100000", "OUTPUT_LIMIT"),
        ("probe", &chatter, "TOOL_CALL_LIMIT"),
        ("probe", "ask-with 1025", "STATE_LIMIT"),
        ("probe", "data {\"open\":", "INVALID_OUTPUT"),
        ("probe", "metadata [1]", "INVALID_OUTPUT"),
        ("probe", &deep, "INVALID_OUTPUT"),
        ("probe", "no-parts", "INVALID_OUTPUT"),
        ("probe", "fail TIME_LIMIT", "SKILL_FAILED"),
    ];
    let running: Vec<_> = cases.iter().map(|(skill, text, _)| alice.begin(skill, text)).collect();
    wait_until("every guest to end", || {
        assert_eq!(alice.send_to("echo", "still here").answer(), "still here");
        running.iter().all(|call| call.is_finished())
    });
    for (call, (_, text, reason)) in running.into_iter().zip(cases) {
        let response = call.join().unwrap();
        assert_eq!(response.failure(), reason, "{text:.40}");
        assert!(response.status_text().starts_with(reason));
        assert_eq!(alice.get_task(response.id()).failure(), reason);
        assert!(
            home.audit("--category a2a.task")
                .iter()
                .any(|record| record["task"] == response.id() && record["reason"] == reason)
        );
    }
    assert_eq!(alice.send_to("probe", "grow 32\nstream 50 1\nask-with 1024").state(), "INPUT_REQUIRED");
}

#[test]
#[cfg(target_os = "linux")]
fn promise_5_a_spinning_guest_moves_to_threads_of_lower_priority() {
    let home = Home::with_probe();
    home.ok("skill add example:echo --yes --expose");
    let (server, alice) = home.serve_alice();
    let _spinning: Vec<_> = (0..8).map(|_| alice.begin("probe", "spin")).collect();
    home.wait_for_running(8);
    assert_eq!(alice.send_to("echo", "hello").answer(), "hello");

    // Of each thread's `stat`: its name, then field 14 (user time) and field 19 (niceness).
    let threads = || {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", server.started["pid"])).unwrap();
        let stats = tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("stat")).ok());
        let field = |stat: &str, number: usize| stat.split(' ').nth(number - 1).unwrap().parse::<i64>().unwrap();
        stats.map(|stat| (stat.contains("(writ-compute)"), field(&stat, 14), field(&stat, 19))).collect::<Vec<_>>()
    };
    wait_until("the compute threads to have done work", || {
        threads().iter().any(|&(compute, time, _)| compute && time >= 3)
    });
    let niceness =
        |of_compute| threads().into_iter().filter(move |thread| thread.0 == of_compute).map(|thread| thread.2);
    assert!(niceness(true).min() > niceness(false).max());
}

#[test]
fn the_memory_limit_is_summed_over_all_memories_and_covers_start_functions() {
    let home = Home::new();
    // Each module is instantiated inside a component of its own, so that it needs none of echo's indexes.
    let beside_echo = |name: &str, module: &str| {
        let inner =
            wat::parse_str(format!("(component (core module $m {module}) (core instance (instantiate $m)))")).unwrap();
        let mut outer = wasm_encoder::Component::new();
        outer.section(&wasm_encoder::RawSection {
            id: wasm_encoder::ComponentSectionId::Component.into(),
            data: &inner,
        });
        let components = wasmparser::Validator::new().validate_all(ECHO).unwrap().component_count() as u32;
        outer.section(
            wasm_encoder::ComponentInstanceSection::new()
                .instantiate(components, [("", wasm_encoder::ComponentExportKind::Func, 0); 0]),
        );
        let declaration = skill_md(name, "required_tools: []\nwrit: {limits: {memory: 8MiB, timeout: 2s}}");
        home.run(&format!("run {} hello", home.pack(&[ECHO, &outer.finish()[8..]].concat(), declaration))).all()
    };
    assert_eq!(beside_echo("one", "(memory 64)"), "hello\n");
    assert_has(&beside_echo("two", "(memory 64) (memory 64)"), "MEMORY_LIMIT");
    assert_has(&beside_echo("stuck", "(func $start (loop (br 0))) (start $start)"), "TIME_LIMIT");
}

#[test]
fn the_wasi_baseline_has_clocks_random_numbers_and_a_root_folder_and_nothing_of_the_hosts() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let (mut seen, other) = (alice.send("wasi").answer_json(), alice.send("wasi").answer_json());
    assert!(seen["seconds"].take().as_u64().unwrap() > 1_700_000_000);
    assert_ne!(seen["random"].take(), other["random"]);
    let nothing = json!({
        "variables": [], "arguments": [], "folders": 1, "stdin": false, "tcp": false, "udp": false, "dns": false,
        "seconds": null, "random": null,
    });
    assert_eq!(seen, nothing);
}

#[test]
fn logs_and_panics_reach_the_operator_capped_and_escaped_and_never_the_peer() {
    let home = Home::with_probe();
    home.configure("[limits]\ncall_log = '2KiB'");
    let (server, alice) = home.serve_alice();
    let crashed = alice.send("log \x1b[31mred\npanic boom");
    assert_eq!(crashed.status_text(), "SKILL_CRASHED: the skill crashed");
    let log = server.wait_for_log("boom");
    assert_has(&log, r"wrote: \u{1b}[31mred\npanicked at probe/lib.rs");
    assert_lacks(&log, "\x1b");

    assert_eq!(alice.send("log-lines 1000\nsay done").answer(), "done");
    assert!(server.wait_for_log("[log cut at 2KiB]").len() < 4096);
    assert_has(
        &home.refused(&format!("run {} exit --grant kv --grant progress", home.write("probe.wasm", PROBE))),
        "log | Exited",
    );
}

#[test]
fn progress_builds_artifacts_and_refuses_an_append_to_nothing() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let done = alice.send("status busy\nemit a 1\nappend a 2\nemit b old\nemit b new");
    let artifacts = json!([
        { "artifactId": "a", "parts": [{ "text": "1" }, { "text": "2" }] },
        { "artifactId": "b", "parts": [{ "text": "new" }] },
    ]);
    assert_eq!(done.task()["artifacts"], artifacts);
    assert_eq!(alice.get_task(done.id()).task(), done.task());

    let lost = alice.send("append never 1");
    assert_eq!(lost.failure(), "SKILL_FAILED");
    assert_has(lost.status_text(), "no artifact with that id");
}

#[test]
fn a_skill_is_told_its_caller_and_settings_and_only_the_history_that_it_asked_for() {
    let home = Home::with_probe();
    home.add_probe("chatty", "writ: {history: 3}");
    home.ok("skill set probe colour=green gone=soon");
    home.ok("skill set probe gone=");
    let (_server, alice) = home.serve_alice();
    let in_context =
        |skill: &str, text: &str| alice.send_with(text, json!({ "contextId": "c", "metadata": { "skill": skill } }));
    for (skill, text) in [("chatty", "say one"), ("probe", "say other"), ("chatty", "reply two")] {
        in_context(skill, text).result();
    }
    assert_eq!(
        in_context("chatty", "request").answer_json()["history"],
        json!(["Role::Agent: one", "Role::User: reply two", "Role::Agent: two"])
    );

    let response = in_context("probe", "request");
    let extras = r#"{"settings":{"colour":"green"}}"#;
    let told = json!({ "caller": "alice", "task": response.id(), "context": "c", "message": "m", "state": null, "extras": extras, "history": [] });
    assert_eq!(response.answer_json(), told);
}

#[test]
#[cfg(target_os = "linux")]
fn where_the_pool_cannot_be_reserved_calls_still_run() {
    let home = Home::with_echo();
    let token = home.token("alice");
    let serve = format!("ulimit -v 100000000; exec {} serve --json --listen 127.0.0.1:0", *WRIT);
    let server = Server::start(home.command_of("sh", "-c").arg(serve));
    server.wait_for_log("cannot reserve the instance pool");
    assert_eq!(server.client("main", &token).send("hello").answer(), "hello");
}

#[test]
fn skills_are_compiled_at_install_or_start_and_never_on_a_request() {
    let home = Home::with_echo();
    let entry = std::fs::read_dir(home.path().join("cache")).unwrap().next().unwrap().unwrap().path();
    let (installed, token) = (entry.metadata().unwrap().modified().unwrap(), home.token("alice"));
    assert_eq!(home.serve().client("main", &token).send("hello").answer(), "hello");
    assert_eq!(entry.metadata().unwrap().modified().unwrap(), installed);

    std::fs::write(&entry, "damaged").unwrap();
    assert_eq!(home.serve().client("main", &token).send("hello").answer(), "hello");

    // With a compile at start that fails, a request finds nothing to load, and must not try for itself.
    std::fs::remove_file(&entry).unwrap();
    home.configure("[limits]\ncompile_memory = '1MiB'");
    let server = home.serve();
    server.wait_for_log("the skill echo");
    assert_eq!(server.client("main", &token).send("hello").refusal(), (503, "SKILL_NOT_READY"));
}

#[test]
fn neither_an_altered_file_nor_a_cache_that_others_can_write_is_run() {
    use std::os::unix::fs::PermissionsExt;
    let home = Home::with_echo();
    let token = home.token("alice");
    home.database().execute("UPDATE files SET bytes = ?", [NOTES]).unwrap();
    let server = home.serve();
    server.wait_for_log("missing or altered");
    assert_eq!(server.client("main", &token).send("hello").status, 403);

    std::fs::set_permissions(home.path().join("cache"), PermissionsExt::from_mode(0o777)).unwrap();
    assert_has(&home.refused("run example:echo hello"), "another user can write to");
}
