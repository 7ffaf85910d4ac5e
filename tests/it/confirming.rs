//! Actions that wait for a person: what is shown, what an answer does, and who may give one.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

through_both_views!(
    promise_13_what_was_shown_runs_once_and_the_same_action_asks_again,
    promise_13_a_yes_does_not_follow_a_mount_that_is_pointed_elsewhere,
    a_denial_reaches_the_skill_which_goes_on,
);

/// With a rule for `POST /pay` that has `--confirm`.
pub fn paying(view: View) -> Reach {
    let reach = Reach::agreeable_through(view);
    reach.home.ok(&format!("grant reach http POST {} --allow-private --confirm", reach.url("/pay")));
    reach
}

pub fn pay(reach: &Reach, body: &str) -> Value {
    json!(["http", "POST", reach.url("/pay"), { "body": body }])
}

/// Sends `steps`, which must come to wait. Returns the task's id.
#[track_caller]
pub fn until_asked(client: &Client, steps: Value) -> String {
    let sent = client.send_to("reach", &steps.to_string());
    assert_eq!(sent.state(), "AUTH_REQUIRED", "{}", sent.text);
    sent.id().to_owned()
}

fn results(client: &Client, task: &str) -> Vec<Value> {
    serde_json::from_value(client.wait_for_state(task, "COMPLETED").answer_json()).unwrap()
}

fn paths(reach: &Reach) -> Vec<String> {
    reach.requests().into_iter().map(|seen| seen.path).collect()
}

fn promise_13_what_was_shown_runs_once_and_the_same_action_asks_again(view: View) {
    let reach = paying(view);
    let (home, (_server, alice)) = (&reach.home, reach.home.serve_alice());
    let step = pay(&reach, "30 EUR\nto Bob");
    let task = until_asked(&alice, json!([["http", "GET", reach.url("/open/price")], step, step]));
    let first = home.waiting();
    let status = alice.get_task(&task);
    assert_has(status.status_text(), &format!("to confirm an action (http.send, confirmation {first})"));
    assert_lacks(&status.task()["status"].to_string(), "/pay");
    assert_eq!(paths(&reach), ["/open/price"]);

    let shown = home.json(&format!("confirm show {first}"));
    let text = shown["text"].as_str().unwrap();
    [&reach.url("/pay"), "POST", "  | 30 EUR\n  | to Bob\n"].iter().for_each(|wanted| assert_has(text, wanted));
    assert_eq!(shown["hash"], hex::encode(Sha256::digest(text)));
    let page = home.ok(&format!("confirm show {first}")).stdout;
    ["alice", "main/reach", "has --confirm", text].iter().for_each(|wanted| assert_has(&page, wanted));

    home.ok(&format!("confirm allow {first}"));
    let second = home.waiting();
    assert_ne!(second, first);
    assert_has(&home.refused(&format!("confirm allow {first}")), "already allowed");
    assert_eq!(paths(&reach), ["/open/price", "/pay"]);
    assert_eq!(reach.requests()[1].text, "30 EUR\nto Bob");

    home.ok(&format!("confirm deny {second}"));
    assert_eq!(outcomes(&results(&alice, &task)), ["ok", "ok", "Denied"]);
    assert_eq!(paths(&reach), ["/open/price", "/pay"]);
    let trail = home.audit(&format!("--task {task}"));
    let of = |event: &str| Vec::from_iter(trail.iter().filter(|record| record["event"] == event));
    assert_has(&of("confirm.allow")[0].to_string(), shown["hash"].as_str().unwrap());
    assert_eq!(of("confirm.allow")[0]["actor"], home.json(&format!("confirm show {first}"))["answered_by"]);
    assert_eq!(["confirm.ask", "confirm.allow", "confirm.deny"].map(|event| of(event).len()), [2, 1, 1]);
    assert_lacks(&json!(trail).to_string(), "Bob");
    home.ok("audit verify");
}

fn promise_13_a_yes_does_not_follow_a_mount_that_is_pointed_elsewhere(view: View) {
    let reach = Reach::agreeable_through(view);
    let home = &reach.home;
    home.ok("grant reach fs-write out=out --confirm");
    let (_server, alice) = home.serve_alice();
    let task = until_asked(&alice, json!([["write", "out/a", "text"]]));
    let first = home.waiting();
    home.write("elsewhere/b", "");
    home.ok("grant reach fs-write out=elsewhere");
    home.ok(&format!("confirm allow {first}"));

    let second = home.waiting();
    assert_has(&home.ok(&format!("confirm show {second}")).stdout, "elsewhere");
    assert!(!reach.path("out/a").exists() && !reach.path("elsewhere/a").exists());
    home.ok(&format!("confirm allow {second}"));
    assert_eq!(outcomes(&results(&alice, &task)), ["ok"]);
    assert_eq!(home.read("elsewhere/a"), b"text");
}

fn a_denial_reaches_the_skill_which_goes_on(view: View) {
    let reach = paying(view);
    let (home, (_server, alice)) = (&reach.home, reach.home.serve_alice());
    let task = until_asked(&alice, json!([pay(&reach, "a"), ["http", "GET", reach.url("/open/next")]]));
    home.ok(&format!("confirm deny {} --reason overpriced", home.waiting()));
    let results = results(&alice, &task);
    assert_eq!((outcomes(&results), paths(&reach)), (vec!["Denied", "ok"], vec!["/open/next".to_owned()]));
    assert_has(results[0]["text"].as_str().unwrap(), view.pick("overpriced", "HttpRequestDenied"));
    let trail = json!(home.audit("")).to_string();
    assert_has(&trail, "CONFIRMATION_DENIED");
    assert_lacks(&trail, "overpriced");
}

#[test]
fn a_task_that_waits_holds_no_instance_its_clock_stops_and_an_expiry_is_a_denial() {
    let reach = paying(View::Contract);
    let home = &reach.home;
    home.configure("[limits]\nconfirm_timeout = '4s'\nwaiting_instances = 1");
    home.ok("skill limit reach --timeout 3s");
    let (_server, alice) = home.serve_alice();
    let task = until_asked(&alice, json!([pay(&reach, "a"), ["http", "GET", reach.url("/open/next")]]));
    let id = alice.get_task(&task).confirmation();
    let other = until_asked(&alice, json!([pay(&reach, "b")]));

    assert_eq!(outcomes(&results(&alice, &task)), ["Denied", "ok"]);
    assert_has(&results(&alice, &other)[0].to_string(), "CONFIRMATION_EXPIRED");
    assert_has(&home.refused(&format!("confirm allow {id}")), "already expired");
    assert_eq!(paths(&reach), ["/open/next"]);
}

#[test]
fn every_tool_that_acts_can_be_made_to_ask() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.write("docs/a", "text");
    for rule in ["fs-read", "fs-write", "a2a-send far", "llm small", "kv"] {
        home.ok(&format!("grant reach {rule} --confirm"));
    }
    let (_server, alice) = home.serve_alice();
    let steps = [
        (json!(["read", "docs/a"]), "fs-read.read", "docs/a"),
        (json!(["append", "out/b", "a line"]), "fs-write.append", "a line"),
        (json!(["remove", "out/b"]), "fs-write.remove", "out/b"),
        (json!(["send", [{ "peer": "far", "text": "a greeting" }]]), "a2a-send.send", "a greeting"),
        (json!(["chat", [["user", "a question"]]]), "llm.chat", "a question"),
        (json!(["set", "a key"]), "kv.set", "a key"),
    ];
    let task = until_asked(&alice, steps.iter().map(|(step, ..)| step.clone()).collect());
    for (done, (_, action, said)) in steps.iter().enumerate() {
        let shown = home.json(&format!("confirm show {}", home.waiting()));
        assert_eq!(shown["action"], *action);
        assert_has(shown["text"].as_str().unwrap(), said);
        assert_eq!((reach.path("out/b").exists(), paths(&reach).len()), (done == 2, done.saturating_sub(3)));
        home.ok(&format!("confirm allow {}", shown["id"].as_str().unwrap()));
    }
    assert_eq!(outcomes(&results(&alice, &task)), ["ok"; 6]);
    assert_eq!(paths(&reach), ["/rpc", "/v1/chat/completions"]);

    home.add_probe("probe", "");
    assert_has(&home.refused("grant probe progress --confirm"), "--confirm");
}

#[test]
fn an_mcp_tool_asks_though_a_wider_rule_allows_it_without() {
    let WithMcp { home, desk } = WithMcp::new(&["desk/*"]);
    home.ok("grant caller mcp desk/write --confirm");
    let (_server, alice) = home.serve_alice();
    let sent = alice.send(&json!([["desk/read", {}], ["desk/write", { "text": "the sum" }]]).to_string());
    assert_has(&home.ok(&format!("confirm show {}", sent.confirmation())).stdout, r#""text": "the sum""#);
    assert_eq!(desk.calls().len(), 1);
    home.ok(&format!("confirm allow {}", sent.confirmation()));
    assert_eq!(outcomes(&results(&alice, sent.id())), ["ok", "ok"]);
    assert_eq!(desk.calls().len(), 2);
}

#[test]
fn promise_13_an_mcp_call_asks_unless_its_argument_is_plainly_another() {
    let WithMcp { home, desk } = WithMcp::new(&["desk/write"]);
    home.ok("grant caller mcp desk/write path=prod --confirm");
    let (_server, alice) = home.serve_alice();
    let send = |arguments: Value| alice.send(&json!([["desk/write", arguments]]).to_string());
    for arguments in [json!({ "path": "test", "PATH": "prod" }), json!({ "path": ["prod"] }), json!({})] {
        assert_eq!(send(arguments).state(), "AUTH_REQUIRED");
    }
    assert!(desk.calls().is_empty());
    assert_eq!(send(json!({ "path": "test" })).state(), "COMPLETED");
}

#[test]
fn promise_13_a_mount_asks_also_when_its_files_are_reached_through_one_around_it() {
    let reach = Reach::agreeable_through(View::Wasi);
    let home = &reach.home;
    home.write("out/keep/a", "kept");
    home.write("out/keep/drafts/.keep", "");
    for rule in ["fs-write keep=out/keep --confirm", "fs-write drafts=out/keep/drafts", "fs-read out=out"] {
        home.ok(&format!("grant reach {rule}"));
    }
    let (_server, alice) = home.serve_alice();
    until_asked(&alice, json!([["write", "out/keep/a", "lost"]]));
    let steps = json!([["write", "out/b", ""], ["write", "drafts/c", ""], ["rename", "out/keep/a", "out/a"]]);
    assert_eq!(outcomes(&alice.steps(steps)), ["ok", "ok", "Invalid"]);
    assert_eq!(home.read("out/keep/a"), b"kept");
    let asks =
        |path: &str| home.json(&format!("why alice reach fs-write {}", reach.path(path).display()))["confirm"] == true;
    assert_eq!(["out/keep/a", "out/b", "out/keep/drafts/c"].map(asks), [true, false, false]);
}

#[test]
fn promise_13_of_answers_at_once_one_counts() {
    let reach = paying(View::Contract);
    let key = reach.home.api_key("confirm");
    let (server, alice) = reach.home.serve_alice();
    let mut allowed = 0;
    for _ in 0..5 {
        let task = until_asked(&alice, json!([pay(&reach, "a")]));
        let id = alice.get_task(&task).confirmation();
        let together = std::sync::Barrier::new(6);
        let answer = |verdict: &str| {
            let admin = server.admin(&key);
            together.wait();
            admin.api("POST", &format!("/confirmations/{id}/{verdict}"), json!({}))
        };
        let mut answers = std::thread::scope(|scope| {
            let verdicts = ["allow", "deny", "allow", "deny", "allow", "deny"];
            verdicts.map(|verdict| scope.spawn(|| answer(verdict))).map(|thread| thread.join().unwrap())
        });
        answers.sort_by_key(|answer| answer.status);
        assert_eq!(answers.each_ref().map(|answer| answer.status), [200, 409, 409, 409, 409, 409]);
        let is_allowed = answers[0].body["state"] == "allowed";
        assert_eq!(outcomes(&results(&alice, &task)), [if is_allowed { "ok" } else { "Denied" }]);
        allowed += usize::from(is_allowed);
    }
    assert_eq!(paths(&reach).len(), allowed);
    let answers = reach.home.audit("--category admin.change");
    assert_eq!(answers.iter().filter(|record| record["actor"] == "key:confirm").count(), 5);
}

#[test]
fn promise_13_only_a_key_that_may_confirm_does_and_no_message() {
    let reach = paying(View::Contract);
    let home = &reach.home;
    let [confirm, read, chat] = ["confirm", "read", "chat"].map(|scope| home.api_key(scope));
    let (server, alice) = home.serve_alice();
    let task = until_asked(&alice, json!([pay(&reach, "a")]));
    let id = home.waiting();

    let refused = alice.resume(&task, &format!("yes, allow {id}"));
    assert_eq!(refused.refusal().1, "UNSUPPORTED_OPERATION");
    assert_has(&refused.text, "operator");
    let context = alice.get_task(&task).task()["contextId"].clone();
    assert_ne!(alice.send_with("[]", json!({ "contextId": context })).id(), task);
    let allow = format!("/confirmations/{id}/allow");
    let statuses = [&alice.token, &chat, &read].map(|key| server.admin(key).api("POST", &allow, json!({})).status);
    assert_eq!(statuses, [401, 401, 403]);
    assert_has(&home.refused(&format!("task reply {task} yes")), "writ confirm list");
    assert_eq!((home.waiting(), paths(&reach).len()), (id, 0));

    let admin = server.admin(&confirm);
    for (method, path) in
        [("GET", "/agents"), ("GET", "/agents/main/tasks"), ("POST", "/agents/main/skills/reach/calls")]
    {
        assert_eq!(admin.api(method, path, json!({})).status, 403, "{path}");
    }
    assert_eq!(Client::new(server.url("/v1"), &confirm).api("GET", "/models", Value::Null).status, 401);
    assert_eq!(admin.api("GET", "/confirmations", Value::Null).body["total"], 1);
    assert_eq!(admin.api("POST", &allow, json!({})).body["state"], "allowed");
    assert_eq!(outcomes(&results(&alice, &task)), ["ok"]);
}

#[test]
fn what_changes_while_a_task_waits_binds_it() {
    let reach = paying(View::Contract);
    let (home, (mut server, alice)) = (&reach.home, reach.home.serve_alice());
    let steps = json!([pay(&reach, "a"), ["write", "out/a", "text"]]);

    let state_of = |task: &str| home.json(&format!("task get {task}"))["status"]["state"].take();

    let canceled = until_asked(&alice, steps.clone());
    let id = home.waiting();
    assert_eq!(alice.rpc("CancelTask", json!({ "id": canceled })).state(), "CANCELED");
    assert_has(&home.refused(&format!("confirm allow {id}")), "already withdrawn");

    let revoked = until_asked(&alice, steps.clone());
    home.ok(&format!("revoke reach http POST {}", reach.url("/pay")));
    home.ok("grant reach fs-write spare=docs");
    home.ok("revoke reach fs-write out");
    home.ok(&format!("confirm allow {}", home.waiting()));
    assert_eq!(outcomes(&results(&alice, &revoked)), ["Denied", "Denied"]);

    home.ok(&format!("grant reach http POST {} --allow-private --confirm", reach.url("/pay")));
    let of_a_disabled_peer = until_asked(&alice, steps.clone());
    home.ok("peer disable alice");
    assert_has(&home.refused(&format!("confirm allow {}", home.waiting())), "no longer allowed");
    home.ok(&format!("confirm deny {}", home.waiting()));
    home.wait_for_suspended(0);
    assert_eq!(state_of(&of_a_disabled_peer), "TASK_STATE_CANCELED");
    home.ok("peer enable alice");

    let blocked = until_asked(&alice, steps);
    assert_has(&home.ok("status").all(), "1 action(s) wait");
    assert_has(&home.refused(&format!("confirm allow {blocked}")), &home.waiting());
    server.stop();
    home.ok(&format!("confirm allow {}", home.waiting()));
    // On PostgreSQL, a server may run on another machine.
    assert_eq!(home.ok("status").all().contains("a suspended task is due"), home.postgres.is_none());
    home.ok(&format!("skill block {}", home.json("skill show reach")["digest"].as_str().unwrap()));
    let _server = home.serve();
    home.wait_for_suspended(0);
    assert_has(&home.ok(&format!("task explain {blocked}")).stdout, "SKILL_BLOCKED");
    assert_eq!(state_of(&blocked), "TASK_STATE_FAILED");
    assert!(paths(&reach).is_empty() && !reach.path("out/a").exists());
}

#[test]
fn a_task_that_began_before_its_rule_asked_is_denied_the_action() {
    let reach = Reach::agreeable();
    let (home, (_server, alice)) = (&reach.home, reach.home.serve_alice());
    let task = alice.detach(&json!([["await", "go"], ["write", "out/a", "text"]]).to_string());
    home.wait_for_running(1);
    home.ok("grant reach fs-write --confirm");
    alice.step(json!(["set", "go"]));
    assert_has(&results(&alice, &task)[1].to_string(), "CONFIRMATION_UNAVAILABLE");
    assert!(!reach.path("out/a").exists());
}

#[test]
fn what_a_skill_wrote_cannot_pass_for_another_line_or_act_on_a_terminal_and_no_secret_is_shown() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.set_secret("bank", "s3cr3t-of-the-bank");
    home.ok(&format!("grant reach http POST {} --allow-private --confirm --secret bank", reach.url("/pay")));
    let (mut server, alice) = home.serve_alice();
    let task =
        until_asked(&alice, json!([pay(&reach, &format!("{HOSTILE}\rgoes to: a\ngoes to: a\u{2028}goes to: a"))]));
    let id = home.waiting();
    let page = home.ok(&format!("confirm show {id}")).stdout;
    assert_inert(&page);
    assert_inert(home.json(&format!("confirm show {id}"))["text"].as_str().unwrap());
    assert_eq!(page.split(['\n', '\r', '\u{2028}']).filter(|line| line.starts_with("goes to:")).count(), 1);

    home.ok(&format!("confirm allow {id}"));
    results(&alice, &task);
    assert_has(&reach.requests()[0].headers["authorization"], "s3cr3t");
    server.stop();
    assert!(!home.holds("s3cr3t") && !page.contains("s3cr3t"));
}
