//! Idempotency keys, and deduplication by `messageId`.

use serde_json::{Value, json};

use crate::support::*;

/// Each run of it leaves a record.
const EFFECT: &str = "set k 1\nawait go\nsay done";

fn keyed(client: &Client, method: &str, key: &str, message: Value) -> reqwest::blocking::RequestBuilder {
    client.rpc_request(method, json!({ "message": message })).header("idempotency-key", key)
}

fn send(client: &Client, key: &str, text: &str) -> Response {
    Response::of(keyed(client, "SendMessage", key, message(text, Value::Null)))
}

#[test]
fn sends_with_one_key_run_once_whether_they_overlap_or_come_after_a_restart() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let answers = std::thread::scope(|scope| {
        let twins = [(); 6].map(|()| scope.spawn(|| send(&alice, "k1", EFFECT)));
        wait_until("the effect", || home.count("kv") == 1);
        let stream =
            Events::of(keyed(&alice, "SendStreamingMessage", "k1", message(EFFECT, json!({ "messageId": "new" }))));
        alice.send("set go 1").answer();
        assert_eq!(stream.gists(), ["task SUBMITTED", "WORKING", "artifact done", "COMPLETED"]);
        twins.map(|twin| twin.join().unwrap())
    });
    assert!(answers.iter().all(|answer| answer.answer() == "done" && answer.text == answers[0].text));
    drop(server);
    let server = home.serve();
    assert_eq!(send(&server.client("main", &alice.token), "\"k1\"", EFFECT).text, answers[0].text);
    assert_eq!(home.audit("--category sandbox.tool").iter().filter(|record| record["event"] == "kv.set").count(), 2);
}

#[test]
fn a_key_belongs_to_one_peer_and_one_message() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let bob = server.client("main", &home.token("bob"));
    assert_eq!([send(&alice, "k", "say a").answer(), send(&bob, "k", "say b").answer()], ["a", "b"]);
    assert_eq!(send(&alice, "k", "say b").refusal(), (200, "IDEMPOTENCY_CONFLICT"));
    assert_eq!(send(&alice, &"k".repeat(257), "say a").code(), -32602);
    assert_eq!(send(&alice, "bare", "reply hi").text, send(&alice, "bare", "reply hi").text);

    let id = alice.send("ask x").id().to_owned();
    let answer = || Response::of(keyed(&alice, "SendMessage", "turn", message("ask y", json!({ "taskId": id }))));
    assert_eq!(answer().text, answer().text);
}

#[test]
fn a_repeated_message_id_runs_again_unless_the_peer_is_set_to_deduplicate() {
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    assert_ne!(alice.send("hi").id(), alice.send("hi").id());
    home.ok("peer set alice --deduplicate");
    assert_eq!(alice.send("hi").id(), alice.send("hi").id());
    assert_eq!(alice.send("other").refusal(), (200, "IDEMPOTENCY_CONFLICT"));
    home.ok("peer set alice --deduplicate=false");
    assert_eq!(alice.send("other").answer(), "other");
}
