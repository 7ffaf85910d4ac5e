//! The tool `a2a-send`: whom a skill may call, for whom, and how often.

use std::sync::Barrier;

use serde_json::{Value, json};

use crate::support::*;

fn send(calls: Value) -> Value {
    json!(["send", calls])
}

fn results(step: &Value) -> &[Value] {
    step["ok"].as_array().unwrap()
}

#[test]
fn only_a_granted_and_enabled_peer_is_called_and_its_url_is_read_as_its_name() {
    let reach = Reach::agreeable();
    let (home, other) = (&reach.home, Mock::agent(drop));
    home.add_open_peer("other", &other.url);
    let (server, alice) = home.serve_alice();
    let to = |peer: &str| json!({ "peer": peer, "skill": "health", "text": "hi" });
    let [peers, sent] = &alice.steps(json!([
        ["peers"],
        send(json!([
            to("far"),
            to(&reach.url("/.well-known/agent-card.json")),
            to("other"),
            to(&other.url),
            to("nobody")
        ]))
    ]))[..] else {
        panic!()
    };
    assert_eq!(
        (&peers["ok"], outcomes(results(sent))),
        (&json!([["far", ["health"]]]), vec!["ok", "ok", "Denied", "Denied", "Denied"])
    );
    assert_eq!((&sent["ok"][0]["ok"]["text"], &sent["ok"][2]), (&json!("from far"), &sent["ok"][4]));
    server.wait_for_log("to allow it: writ grant reach a2a-send other");

    for (off, on) in [("agent disable --outbound", "agent enable"), ("peer disable far", "peer enable far")] {
        home.ok(off);
        assert_eq!(outcomes(results(&alice.step(send(json!([to("far")]))))), ["Denied"]);
        home.ok(on);
    }
    assert_eq!((reach.requests().len(), other.calls("SendMessage").len()), (2, 0));

    home.ok("peer remove far --yes");
    home.add_open_peer("far", &other.url);
    assert_eq!(home.json("skill show reach")["needs"], json!(["writ grant reach a2a-send far"]));
}

#[test]
fn calls_go_side_by_side_and_their_answers_keep_their_order() {
    let all_there = Barrier::new(3);
    let reach = Reach::new(move |request| {
        all_there.wait();
        let text = request.body["params"]["message"]["parts"][0]["text"].as_str().unwrap().to_owned();
        request.result(json!({ "task": remote_task("COMPLETED", &[&text]) }));
    });
    let (_server, alice) = reach.home.serve_alice();
    let sent = alice.step(send(json!(["a", "b", "c"].map(|text| json!({ "peer": "far", "text": text })))));
    assert_eq!(Vec::from_iter(results(&sent).iter().map(|result| &result["ok"]["text"])), ["a", "b", "c"]);
}

#[test]
fn a_label_sends_once_within_a_task_also_across_turns_and_when_the_answer_was_lost() {
    let reach = Reach::new(|request| {
        if !request.text.contains("lost") {
            request.result(json!({ "task": remote_task("COMPLETED", &["once"]) }))
        }
    });
    let (_server, alice) = reach.home.serve_alice();
    let call = |label: &str, text: &str| json!({ "peer": "far", "label": label, "text": text });
    let calls = send(json!([call("a", "hi"), call("a", "hi"), call("a", "other"), call("b", "lost")]));
    let first = alice.send_to("reach", &json!([calls, ["ask"]]).to_string());
    let second = alice.resume(first.id(), &json!([calls]).to_string()).answer_json();
    assert_eq!(serde_json::from_str::<Value>(first.status_text()).unwrap(), second);
    assert_eq!(
        (outcomes(results(&second[0])), reach.requests().len()),
        (vec!["ok", "ok", "Invalid", "Unavailable"], 2)
    );
    assert_has(&second.to_string(), "may have been delivered");
    alice.step(calls);
    assert_eq!(reach.requests().len(), 4);
}

#[test]
fn promise_6_through_one_skill_a_peer_cannot_continue_or_poll_anothers_remote_task() {
    let (reach, b) = (Reach::agreeable(), Home::with_probe());
    let (home, _far_server) = (&reach.home, b.serve());
    home.add_peer("b", &b);
    b.ok(&format!("peer add a --public-key {}", home.identity("public_key")));
    b.ok("peer enable a");
    home.ok("grant reach a2a-send b");
    home.ok("peer add visitors --anonymous");
    let (server, alice) = home.serve_alice();
    let (bob, visitor) = (server.client("main", &home.token("bob")), server.client("main", ""));
    let tries = |asked: &Value| {
        let by = |key: &str| json!({ "peer": "b", "text": "request", key: asked[key] });
        json!([send(json!([by("task"), by("context")])), ["poll", "b", asked["task"]]])
    };
    let start =
        |client: &Client| client.step(send(json!([{ "peer": "b", "text": "ask private" }])))["ok"][0]["ok"].take();
    let (asked, made_up) = (start(&alice), bob.steps(tries(&json!({ "task": "t", "context": "c" }))));
    assert_eq!((&asked["state"], outcomes(results(&made_up[0]))), (&json!("InputRequired"), vec!["NotFound"; 2]));
    assert_eq!(bob.steps(tries(&asked)), made_up);
    assert_eq!(visitor.steps(tries(&start(&visitor))), made_up);

    let own = alice.steps(json!([
        ["poll", "b", asked["task"]],
        send(json!([{ "peer": "b", "text": "request", "task": asked["task"] }]))
    ]));
    assert_eq!(own[0]["ok"]["text"], "and then?");
    assert_has(own[1]["ok"][0]["ok"]["text"].as_str().unwrap(), r#""state":"private""#);

    let detached =
        alice.step(send(json!([{ "peer": "b", "text": "await go\nsay late", "wait": false }])))["ok"][0]["ok"].take();
    assert_eq!(detached["state"], "Working");
    alice.step(send(json!([{ "peer": "b", "text": "set go 1" }])));
    wait_until("the remote task", || alice.step(json!(["poll", "b", detached["task"]]))["ok"]["text"] == "late");
}

#[test]
fn a_trace_is_carried_onward_and_has_one_budget_over_all_its_tasks() {
    let reach = Reach::agreeable();
    let (_server, alice) = reach.home.serve_alice();
    let five = json!([send(json!(vec![json!({ "peer": "far", "text": "hi" }); 5]))]).to_string();
    let in_trace = |depth: u32| {
        let request = alice.rpc_request("SendMessage", json!({ "message": message(&five, Value::Null) }));
        let answer =
            Response::of(request.header("x-a2a-trace-id", "t-1").header("x-a2a-delegation-depth", depth)).answer_json();
        outcomes(results(&answer[0])).into_iter().filter(|outcome| *outcome == "ok").count()
    };
    assert_eq!([in_trace(2), in_trace(1), in_trace(0), in_trace(0)], [0, 5, 3, 0]);
    let sent = &reach.requests()[0].headers;
    assert_eq!([&sent["x-a2a-trace-id"], &sent["x-a2a-delegation-depth"]], ["t-1", "2"]);
    assert_eq!(reach.home.denials(), ["DELEGATION_TOO_DEEP", "TRACE_BUDGET", "TRACE_BUDGET"]);
}

#[test]
fn two_agents_that_call_each_other_stop_by_themselves() {
    let (one, other) = (Reach::agreeable(), Reach::agreeable());
    let ((_server, alice), _other_server) = (one.home.serve_alice(), other.home.serve());
    for (here, there) in [(&one.home, &other.home), (&other.home, &one.home)] {
        here.add_peer("twin", there);
        here.ok("grant reach a2a-send twin");
    }
    let reply = alice.send_to("reach", &json!([send(json!([{ "peer": "twin" }]))]).to_string());
    assert_has(reply.answer(), "passed on 3 times");
    assert_eq!([one.home.count("tasks"), other.home.count("tasks")], [2, 1]);
    assert_eq!(other.home.audit("--category a2a.task")[0]["trace"], reply.id());
}
