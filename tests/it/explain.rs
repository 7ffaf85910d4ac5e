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
