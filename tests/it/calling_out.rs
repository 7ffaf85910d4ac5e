//! The operator's calls to Writ peers: `call`, `task --peer`, `fanout`, `history`, and the outbound switch.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::*;

/// The caller, and the peer `b` with its server.
fn pair() -> (Home, Home, Server) {
    let (a, b) = (Home::new(), Home::with_probe());
    let server = b.serve();
    a.add_peer("b", &b);
    b.ok(&format!("peer add a --public-key {}", a.identity("public_key")));
    b.ok("peer enable a");
    (a, b, server)
}

#[test]
fn a_streamed_call_prints_chunks_as_they_come() {
    let (a, _b, _server) = pair();
    let mut call = a.spawn_with("call b/probe --stream", "emit a one,\nawait go\nappend a two");
    let (mut output, mut first) = (BufReader::new(call.stdout.take().unwrap()), Vec::new());
    output.read_until(b',', &mut first).unwrap();
    a.run_with("call b/probe", "set go 1").expect(0);
    assert_eq!((&first[..], std::io::read_to_string(output).unwrap().as_str()), (&b"one,"[..], "two\n"));
    Ran::wait(call).expect(0);
}

#[test]
fn a_remote_task_is_listed_read_answered_followed_and_canceled() {
    let (a, b, _server) = pair();
    let asked = a.run_with("call b/probe --json --context talk", "ask saved").expect(0).json()["task"].take();
    let id = asked["id"].as_str().unwrap();
    assert_has(&a.ok(&format!("task get {id} --peer b")).stdout, "and then?");
    assert_has(&a.ok(&format!("task reply {id} request --peer b")).stdout, r#""state":"saved""#);

    let detached = a.run_with("call b/probe --detach", "await go\nsay late").expect(0).stdout;
    assert_eq!(column(&a.json("task --peer b list --state working"), "id"), [detached.trim()]);
    let watch = a.spawn_with("task watch --peer b", detached.trim());
    a.run_with("call b/probe", "set go 1").expect(0);
    assert_eq!(Ran::wait(watch).expect(0).stdout, "late\n");

    let late = a.run_with("call b/probe --stream --timeout 2s", "status on\nsleep 600000").expect(1).stderr;
    assert_has(&late, "Time is up");
    let id = b.json("task list --caller a --state working")[0]["id"].take();
    a.ok(&format!("task cancel {} --peer b", id.as_str().unwrap()));
    a.run_with("call b/probe", "fail oops").expect(1);

    let history = a.json("history b");
    assert_eq!(
        column(&history, "state"),
        ["input-required", "completed", "completed", "completed", "canceled", "failed"]
    );
    assert_eq!(json!([history[2]["sent"], history[2]["answer"]]), json!(["await go\nsay late", "late"]));
    assert_eq!(column(&a.json("history --context talk"), "sent"), ["ask saved", "request"]);
}

#[test]
fn discover_shows_a_stranger_the_public_skills_and_a_peer_its_own() {
    let (a, b, _server) = pair();
    let stranger = Home::unmade().json(&format!("discover {} --allow-private", b.identity("rpc_url")));
    assert_eq!(json!([stranger["fingerprint"], stranger["skills"]]), json!([b.identity("fingerprint"), []]));
    assert_eq!(column(&a.json("discover b")["skills"], "id"), ["probe"]);
}

#[test]
fn promise_9_the_outbound_switch_stops_calls_at_once() {
    let (a, b, _server) = pair();
    let call = a.spawn_with("call b/probe", "sleep 600000");
    b.wait_for_running(1);
    a.ok("agent disable --all --outbound");
    let stopped = Ran::wait(call).expect(1).stderr;
    assert_has(&stopped, "writ agent enable main --outbound");
    assert_has(&stopped, "may have been delivered");
    assert_lacks(&a.refused("call b/probe hi"), "may have been delivered");
    assert_eq!((a.denials().len(), b.count("tasks")), (2, 1));
}

#[test]
fn promise_8_a_call_that_cannot_be_recorded_is_not_made() {
    let (home, mock) = (Home::new(), Mock::agent(drop));
    home.add_open_peer("mock", &mock.url);
    let requests = mock.seen().len();
    home.database()
        .execute_batch("CREATE TRIGGER broken BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'broken'); END")
        .unwrap();
    assert_has(&home.refused("call mock hi"), "STORE_UNAVAILABLE");
    assert_eq!(mock.seen().len(), requests);
}

#[test]
fn a_fanout_goes_to_named_peers_or_to_those_that_offer_a_skill_or_tag() {
    let (a, _b, _server) = pair();
    let quick = Mock::agent(|request| request.result(json!({ "task": remote_task("COMPLETED", &["quick"]) })));
    let failing = Mock::agent(|request| request.result(json!({ "task": remote_task("FAILED", &[]) })));
    let silent = Mock::agent(Received::never_answer);
    a.add_open_peer("quick", &quick.url);
    a.add_open_peer("failing", &failing.url);
    let fan_out = |options: &str, code| a.run_with(&format!("fanout --json {options}"), "say hi").expect(code).json();

    assert_eq!(column(&fan_out("--peers quick,b,quick", 0), "text"), ["quick", "hi"]);
    assert_eq!(column(&fan_out("--skill probe", 0), "peer"), ["b"]);
    assert_eq!(column(&fan_out("--tag status", 1), "state"), ["failed", "completed"]);
    assert_eq!(quick.calls("SendMessage").pop().unwrap().body["params"]["message"]["metadata"]["skillId"], "health");
    assert_eq!(column(&fan_out("--tag status --peers b,quick", 1), "reason"), ["UNSUPPORTED", ""]);
    assert_has(&a.refused("fanout hi --tag nobody"), "no enabled peer offers that");

    a.add_open_peer("silent", &silent.url);
    assert_eq!(column(&fan_out("--peers silent,failing,quick --first", 0), "peer"), ["quick"]);
    assert_eq!(a.audit("--peer silent --category a2a.out").pop().unwrap()["reason"], "ABANDONED");
}
