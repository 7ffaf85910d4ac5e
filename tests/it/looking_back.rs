//! What a peer's calls did: the shared filters, `writ activity`, and each action of a task.

use serde_json::{Value, json};

use crate::support::*;

fn now(home: &Home) -> String {
    home.json("audit checkpoint")["time"].as_str().unwrap().to_owned()
}

fn exported(home: &Home, filter: &str) -> Value {
    home.ok(&format!("audit export {filter}")).stdout.lines().map(|line| line.parse::<Value>().unwrap()).collect()
}

#[test]
fn the_trail_its_export_the_tasks_and_the_activity_take_the_same_filters() {
    let home = Home::with_probe();
    home.add_probe("other", "");
    let token = home.token("bob");
    let (server, alice) = home.serve_alice();
    let bob = server.client("main", &token);
    let send = |peer: &Client, skill| peer.send_to(skill, "say hi").id().to_owned();
    send(&alice, "probe");
    let since = now(&home);
    let [wanted, _, _] = [send(&alice, "probe"), send(&alice, "other"), send(&bob, "probe")];
    let until = now(&home);
    send(&alice, "probe");

    let filter = format!("--since {since} --until {until} --peer alice --skill probe");
    assert_eq!(column(&json!(home.audit(&filter)), "task"), [&*wanted; 2]);
    assert_eq!(column(&exported(&home, &filter), "task"), [&*wanted; 2]);
    assert_eq!(column(&home.json(&format!("task list {filter}")), "id"), [&*wanted]);
    assert_eq!(home.json(&format!("activity {filter}"))["tasks"], 1);
    assert_eq!(home.json("activity --since yesterday")["tasks"], 5);
    assert_eq!(home.json("activity --until yesterday")["tasks"], 0);

    let fingerprint =
        home.json(&format!("audit export {filter} -o part.jsonl"))["fingerprint"].as_str().unwrap().to_owned();
    assert_has(&home.refused(&format!("audit verify part.jsonl --fingerprint {fingerprint}")), "made with a filter");

    home.ok("peer remove bob");
    for command in ["audit", "audit export", "task list", "activity"] {
        for (filter, cause) in [
            ("--peer alicia", "no peer `alicia`"),
            ("--skill prob", "no skill `prob`"),
            ("--agent mian", "no agent `mian`"),
            ("--since 2026-01-31 --until 2026-01-31", "give the next day"),
        ] {
            assert_has(&home.refused(&format!("{command} {filter}")), cause);
        }
    }
    assert_eq!(home.json("activity --peer bob")["tasks"], 1);
    assert_has(&home.refused("task list --peer bob"), "For one that was removed");
}

#[test]
fn a_search_by_time_skips_old_records_and_no_others() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    for _ in 0..4 {
        alice.send(&"set a b\n".repeat(900)).answer();
    }
    let all = home.audit("");
    let recent = 1_500;
    let age = r#"UPDATE audit SET body = replace(body, '"time":"2', '"time":"1') WHERE body NOT LIKE '%"policy":%'"#;
    home.execute(&format!("{age} AND seq <= (SELECT max(seq) FROM audit) - {recent}"));
    let unaged = home.audit("").into_iter().filter(|record| record["time"].as_str().unwrap().starts_with('2'));
    let calls = |records: Vec<Value>| Vec::from_iter(records.into_iter().filter(|record| record["tool"] == "kv"));
    let expected = calls(unaged.collect());
    assert!(expected.len() > recent - 10 && all.len() > 2 * recent);
    assert_eq!(calls(home.audit("--since 1h")), expected);
}

#[test]
fn the_activity_counts_tasks_destinations_denials_and_tokens_and_fits_a_screen() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    let (server, alice) = home.serve_alice();
    let chat = json!(["chat", [["untrusted", "hi"]]]);
    let send = json!(["send", [{ "peer": "far", "text": "hi" }]]);
    alice.steps(json!([["entries", "docs"], ["http", "GET", reach.url("/open/a")], chat, send]));
    let paused = alice.send_to("reach", &json!([chat, ["ask"]]).to_string());
    alice.resume(paused.id(), &json!([chat, ["read", "etc/passwd"]]).to_string()).answer();
    alice.send_to("reach", &json!([["ask"]]).to_string());
    alice.send_to("reach", "no steps").failure();
    server.client("main", "wrong").send("hi");

    let activity = home.json("activity");
    let outcomes = json!({ "completed": 2, "failed": 1, "input-required": 1 });
    assert_eq!(
        activity["skills"],
        json!([{ "agent": "main", "skill": "reach", "tasks": 4, "outcomes": outcomes, "tokens": 30 }])
    );
    let docs = format!("docs={}", reach.path("docs").display());
    assert_eq!(column(&activity["reached"], "destination"), ["small", "far", &docs, &reach.mock.url]);
    assert_eq!(column(&activity["denials"], "reason"), ["UNAUTHENTICATED", "NO_RULE"]);
    assert_eq!(column(&home.json("activity --peer alice")["denials"], "target"), ["etc"]);
    home.ok("call far hi");
    for filter in ["", "--peer far"] {
        let to_far = json!({ "tool": "a2a-send", "destination": "far", "calls": 2 });
        assert!(home.json(&format!("activity {filter}"))["reached"].as_array().unwrap().contains(&to_far), "{filter}");
    }

    alice.steps((0..60).map(|n| json!(["entries", format!("m{n}")])).collect());
    let text = home.ok("activity").stdout;
    ["3 completed, 1 failed, 1 input-required", "30 model tokens", "more; narrow the filters"]
        .iter()
        .for_each(|part| assert_has(&text, part));
    assert!(text.lines().count() <= 24, "{text}");
}

#[test]
fn a_tasks_actions_are_told_in_order_and_are_deleted_with_it() {
    let reach = Reach::new(|request| match request.path() {
        "/v1/chat/completions" => request.json(completion("from the model", 10)),
        "/open/gone" => drop(request.answer("404 No", "")),
        _ => drop(request.answer("200 OK", "")),
    });
    let home = &reach.home;
    home.set_secret("key", "sk-a-secret");
    home.write("docs/plan-of-acme.md", "");
    let (mut server, alice) = home.serve_alice();
    let (chat, read) = (json!(["chat", [["untrusted", "hi"]]]), json!(["read", "docs/plan-of-acme.md"]));
    let get = |path: &str| json!(["http", "GET", reach.url(path)]);
    let task = alice.send_to(
        "reach",
        &json!([read, get("/open/a?q=acme&k=sk-a-secret"), chat, chat, get("/open/gone"), read]).to_string(),
    );

    let explain = format!("task explain {}", task.id());
    let steps = home.json(&explain)["turns"][0]["steps"].take();
    let told = Vec::from_iter(
        steps.as_array().unwrap().iter().map(|step| json!([step["subject"], step["status"], step["tokens"]])),
    );
    let file = json!(["docs/plan-of-acme.md", null, 0]);
    let asked = json!([null, 200, 10]);
    let found = json!([format!("GET {}", reach.url("/open/a?q=acme&k=[redacted]")), 200, 0]);
    assert_eq!(
        json!(told),
        json!([file, found, asked, asked, [format!("GET {}", reach.url("/open/gone")), 404, 0], file])
    );
    assert_has(&home.ok(&explain).stdout, "/open/gone, HTTP 404");
    assert_lacks(&home.ok("audit --json").stdout, "acme");

    server.stop();
    home.configure("[limits]\ntask_retention = '10ms'");
    let _server = home.serve();
    wait_until("the task to be deleted", || home.run(&explain).code == 1);
    assert_eq!(home.json("activity")["tokens"], 20);
}
