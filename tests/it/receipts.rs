//! What a peer can demand: a digest, a cap on tools, and a receipt.

use serde_json::{Value, json};

use crate::support::*;

fn demanding(demands: Value) -> Value {
    json!({ "metadata": { EXTENSION: demands } })
}

#[test]
fn a_skill_that_misses_a_demand_does_not_run() {
    let home = Home::with_probe();
    let ((_server, alice), digest) = (home.serve_alice(), home.json("skill show probe")["digest"].clone());
    for (demands, reason) in [
        (json!({ "expectDigest": "0".repeat(64) }), "DIGEST_MISMATCH"),
        (json!({ "expectDigest": "abc" }), "INVALID_PARAMS"),
        (json!({ "maxTools": ["progress"] }), "TOO_MANY_TOOLS"),
        (json!({ "maxTool": [] }), "INVALID_PARAMS"),
    ] {
        assert_eq!(alice.send_with("set k v", demanding(demands.clone())).refusal().1, reason);
        let in_request =
            json!({ "message": message("set k v", demanding(json!({}))), "metadata": { EXTENSION: demands } });
        assert_eq!(alice.rpc("SendMessage", in_request).refusal().1, reason);
    }
    assert_eq!(home.count("tasks"), 0);
    assert_eq!(
        alice
            .send_with("say hi", demanding(json!({ "expectDigest": digest, "maxTools": ["kv", "http", "progress"] })))
            .answer(),
        "hi"
    );
}

#[test]
fn a_receipt_verifies_offline_and_not_once_anything_is_changed() {
    let Hosts { a, b, .. } = &Hosts::peered();
    let digest = b.json("skill show probe")["digest"].as_str().unwrap().to_owned();
    assert_has(&a.refused("call b/probe --max-tools none say"), "TOO_MANY_TOOLS");
    assert_has(&a.refused(&format!("call b/probe --expect-digest {} say", "0".repeat(64))), "DIGEST_MISMATCH");
    let verify = format!("receipt verify saved.json --home nowhere --fingerprint {}", b.identity("fingerprint"));
    for how in ["", "--stream"] {
        a.run_with(
            &format!("call b/probe --receipt saved.json {how} --expect-digest {digest}"),
            "set k QUESTION\nsay ANSWER",
        )
        .expect(0);
        let receipt = a.json(&verify)["receipt"].take();
        let facts = ["caller_fingerprint", "digest", "tools_granted", "tools_used"].map(|key| receipt[key].clone());
        assert_eq!(json!(facts), json!([a.identity("fingerprint"), digest, ["kv", "progress"], ["kv"]]));
    }
    assert_has(&a.refused(&format!("receipt verify saved.json --fingerprint {}", a.identity("fingerprint"))), "not by");
    let saved = a.text("saved.json");
    for (from, to, cause) in [
        ("QUESTION", "OTHER", "caller's messages"),
        (r#""text":"ANSWER""#, r#""text":"OTHER""#, "results"),
        ("TASK_STATE_COMPLETED", "TASK_STATE_FAILED", "another task or state"),
        (".ey", ".ez", "altered"),
    ] {
        a.write("saved.json", saved.replace(from, to));
        assert_has(&a.refused(&verify), cause);
    }
    a.write(
        "saved.json",
        serde_json::from_str::<Value>(&saved).unwrap()["status"]["message"]["metadata"][EXTENSION]["receipt"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(a.json(&verify)["content_checked"], false);
}

#[test]
fn a_receipt_covers_every_turn_of_its_task_however_that_ends() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let verify = |reply: &Response| {
        home.json(&format!(
            "receipt verify {} --fingerprint {}",
            home.write("reply.json", &reply.text),
            home.identity("fingerprint")
        ))["receipt"]
            .take()
    };
    let paused = alice.send_with("set k v\nask more", demanding(json!({ "receipt": true })));
    assert_eq!(verify(&paused)["state"], "input-required");
    let failed = alice.resume(paused.id(), "fail now");
    assert_eq!((failed.failure(), &verify(&failed)["tools_used"]), ("SKILL_FAILED", &json!(["kv"])));
    assert_eq!(verify(&alice.send_with("reply hi", demanding(json!({ "receipt": true }))))["tools_used"], json!([]));
}

#[test]
fn nothing_is_sent_to_a_peer_that_would_ignore_a_demand() {
    let reach = Reach::agreeable();
    assert_has(&reach.home.refused("call far hi --max-tools none"), "nothing was sent");
    assert!(reach.requests().is_empty());
}
