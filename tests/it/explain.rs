//! `writ task explain`

use serde_json::json;

use crate::support::*;

#[test]
fn a_timeline_has_each_turns_admission_calls_denials_limit_and_times() {
    let reach = Reach::agreeable();
    reach.home.ok("skill limit reach --timeout 3s");
    let (_server, alice) = reach.home.serve_alice();
    let list = json!(["entries", "docs"]);
    let first = alice
        .send_to("reach", &json!([list, list, ["read", "docs/none"], ["read", "etc/passwd"], ["ask"]]).to_string());
    alice.resume(first.id(), &json!([["chat", [["untrusted", "hi"]]], ["spin"]]).to_string());

    let told = reach.home.json(&format!("task explain {}", first.id()));
    let [paused, failed] = &told["turns"].as_array().unwrap()[..] else { panic!("{told}") };
    assert_eq!(
        json!([told["peer"], paused["state"], failed["reason"]]),
        json!(["alice", "input-required", "TIME_LIMIT"])
    );
    assert_eq!(
        (column(&paused["steps"], "reason"), &paused["steps"][0]["count"]),
        (["", "NOT_FOUND", "NO_RULE"].map(String::from).into(), &json!(2))
    );
    assert_eq!(failed["tools_us"], failed["steps"][0]["took_us"]);
    let text = reach.home.ok(&format!("task explain {}", first.id())).stdout;
    for expected in [
        "admitted",
        "fs-read.entries ×2",
        "denied: NO_RULE",
        "writ grant reach fs-read etc=FOLDER",
        "10 tokens",
        "longer than 3s",
        "in tools",
    ] {
        assert_has(&text, expected);
    }
    assert_has(&reach.home.refused("task explain nope"), "no such task");
}

#[test]
fn a_running_task_says_so_and_a_canceled_one_shows_the_call_that_it_was_in() {
    let reach = Reach::new(Received::never_answer);
    let (_server, alice) = reach.home.serve_alice();
    let id = alice.detach(&json!([["http", "GET", reach.url("/open/a")]]).to_string());
    wait_until("the request", || reach.requests().len() == 1);
    assert_has(&reach.home.ok(&format!("task explain {id}")).stdout, "is running");
    assert_eq!(column(&json!(reach.home.audit(&format!("--task {id}"))), "event"), ["message/send", "http.send"]);

    alice.rpc("CancelTask", json!({ "id": id }));
    let turn = wait_for("the turn's end", || reach.home.json(&format!("task explain {id}"))["turns"].get(0).cloned());
    assert_eq!([&turn["state"], &turn["steps"][0]["reason"]], ["canceled", "UNFINISHED"]);
}

#[test]
fn a_flood_of_denials_fills_neither_the_trail_nor_the_timeline_nor_the_log() {
    let reach = Reach::agreeable();
    let (mut server, alice) = reach.home.serve_alice();
    let reply = alice
        .send_to("reach", &json!(Vec::from_iter((0..900).map(|n| json!(["entries", format!("m{n}")])))).to_string());
    let denied = reach.home.audit("--denied");
    assert_eq!((denied.len(), denied.iter().map(|record| record["count"].as_u64().unwrap()).sum::<u64>()), (65, 900));
    assert_eq!(reach.home.json(&format!("task explain {}", reply.id()))["turns"][0]["more_calls"], 700);
    server.stop();
    assert_eq!(server.log().matches("was denied").count(), 8);
}

#[test]
fn what_a_model_said_and_a_skill_printed_is_kept_for_the_operator_alone() {
    let reach = Reach::new(|request| match request.text.contains("gateway") {
        true => drop(request.answer("403 No", &format!("<html>blocked by policy\u{1b}[2J {}", "x".repeat(5_000)))),
        false => {
            drop(request.answer("401 No", r#"{"error":{"message":"the key sk-a-secret is wrong for account 4711"}}"#))
        }
    });
    let home = &reach.home;
    home.set_secret("key", "sk-a-secret");
    home.add_probe("probe", "");
    let (_server, alice) = home.serve_alice();
    let chat = |text: &str| json!(["chat", [["untrusted", text]]]);
    let reply = alice.send_to("reach", &json!([chat("hi"), chat("gateway")]).to_string());
    assert_lacks(&alice.get_task(reply.id()).text, "account 4711");
    for command in ["task logs", "task explain"] {
        let told = home.ok(&format!("{command} {}", reply.id())).stdout;
        assert_has(&told, "HTTP 401: the key [redacted] is wrong for account 4711");
        assert_has(&told, "HTTP 403: <html>blocked by policy");
        assert_lacks(&told, &"x".repeat(1_001));
        assert_inert(&told);
    }

    let paused = alice.send_to("probe", "log first:sk-a-secret\nask one");
    alice.resume(paused.id(), "log second");
    assert_eq!(column(&home.json(&format!("task logs {}", paused.id())), "printed"), ["first:[redacted]", "second"]);
    assert_lacks(&home.ok("audit --json").stdout, "account 4711");
}
