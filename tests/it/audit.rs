//! The audit trail: what it holds, and what tampering shows.

use serde_json::{Value, json};

use crate::support::*;

fn events(records: &[Value]) -> Vec<String> {
    records
        .iter()
        .map(|record| format!("{} {}", record["category"].as_str().unwrap(), record["event"].as_str().unwrap()))
        .collect()
}

#[test]
fn promise_8_a_call_is_recorded_with_its_effects_and_without_its_content() {
    let home = Home::with_probe();
    home.ok("skill set probe greeting=CONTENT");
    let (_server, alice) = home.serve_alice();
    let text = "get CONTENT\nget CONTENT\nset CONTENT CONTENT\nfail CONTENT";
    let task = alice.send_with(text, json!({ "contextId": "CONTENT", "messageId": "CONTENT" }));
    alice.send_to("CONTENT", "hello");

    let records = home.audit("--peer alice --skill probe");
    assert_eq!(
        events(&records),
        ["a2a.rpc message/send", "sandbox.tool kv.get", "sandbox.tool kv.set", "a2a.task task-state"]
    );
    let digest = &home.json("skill show probe")["digest"];
    assert!(
        records
            .iter()
            .all(|record| record["task"] == task.id() && record["agent"] == "main" && record["digest"] == *digest)
    );
    assert_eq!((&records[1]["rule"], &records[1]["count"]), (&json!("private"), &json!(2)));
    assert_eq!((&records[3]["state"], &records[3]["severity"]), (&json!("failed"), &json!("warn")));
    assert_eq!(home.audit("--denied")[0]["reason"], "FORBIDDEN_SCOPE");
    assert_lacks(&home.ok("audit --json").stdout, "CONTENT");
}

#[test]
fn promise_8_a_call_with_no_effects_is_one_commit() {
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    // A call that the machine holds up for 100 ms is put on record half-way. Every other call must be one commit.
    let mut quick = 0;
    wait_until("ten quick calls", || {
        let task = alice.send("hello");
        if home.json(&format!("task explain {}", task.id()))["turns"][0]["run_us"].as_u64().unwrap() < 100_000 {
            assert_eq!(
                home.count(&format!("audit WHERE signature IS NOT NULL AND body ->> 'task' = '{}'", task.id())),
                1
            );
            quick += 1;
        }
        quick == 10
    });
}

#[test]
fn promise_8_if_the_record_cannot_be_written_the_call_is_refused_and_has_no_effect() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let refuse_records = |when: &str| {
        let trigger =
            format!("CREATE TRIGGER fault BEFORE INSERT ON audit WHEN {when} BEGIN SELECT RAISE(ABORT, 'disk'); END");
        home.database().execute_batch(&format!("DROP TRIGGER IF EXISTS fault; {trigger}")).unwrap();
    };
    refuse_records("true");
    for text in ["say hello", "set k v"] {
        assert_eq!(alice.send(text).refusal(), (503, "STORE_UNAVAILABLE"));
    }
    assert_has(&home.refused("peer disable alice"), "the store cannot be used");
    assert_eq!(home.count("tasks"), 0);

    refuse_records("new.body ->> 'event' = 'kv.set' AND new.body ->> 'reason' IS NULL");
    assert_has(alice.send("set k v").status_text(), "cannot use its store");
    assert_eq!(alice.send("get k").answer(), "none");
    home.ok("audit verify");
}

#[test]
fn every_change_is_recorded_and_the_filters_select() {
    let home = Home::with_echo();
    for command in [
        "skill add example:notes",
        "grant notes kv shared",
        "revoke notes kv",
        "peer add bob --token",
        "agent add other",
    ] {
        home.ok(command);
    }
    let changes = ["agent.add", "agent.enable", "skill.add", "skill.add", "grant", "revoke", "peer.add", "agent.add"];
    assert_eq!(column(&json!(home.audit("--category admin.change")), "event"), changes);
    let grant = &home.audit("--skill notes")[1];
    assert_eq!((&grant["tool"], &grant["rule"]), (&json!("kv"), &json!("shared")));
    let counts = ["--agent other", "--peer bob", "--denied", "--since 1h", "--since 2999-01-01"]
        .map(|filter| home.audit(filter).len());
    assert_eq!(counts, [1, 1, 0, 8, 0]);

    let mut follower = Server::spawn(&mut home.command("audit --follow --peer bob"));
    follower.read_until(|line| line.contains("peer.add"));
    home.ok("peer remove bob");
    assert_has(&follower.read_until(|_| true), "peer.remove");
}

#[test]
fn repeated_refusals_and_reads_are_counted_rather_than_written_one_by_one() {
    let home = Home::with_echo();
    let (mut server, alice) = home.serve_alice();
    let (task, stranger) = (alice.send("hello"), server.client("main", "writ_wrong"));
    for _ in 0..100 {
        stranger.send("hello");
        alice.get_task(task.id());
    }
    server.stop();
    for event in ["a2a-auth", "tasks/get"] {
        let records: Vec<Value> = home.audit("").into_iter().filter(|record| record["event"] == event).collect();
        assert!(records.len() < 20, "{records:?}");
        assert_eq!(records.iter().map(|record| record["count"].as_u64().unwrap_or(1)).sum::<u64>(), 100);
    }
}

#[test]
fn editing_removing_reordering_or_rehashing_a_record_fails_verification_and_names_it() {
    use sha2::{Digest, Sha256};
    let home = Home::with_echo();
    let (mut server, alice) = home.serve_alice();
    (0..3).for_each(|_| drop(alice.send("hello")));
    server.stop();
    assert_eq!(home.json("audit verify")["records"], 10);

    let database = home.database();
    database.execute_batch("CREATE TEMP TABLE original AS SELECT * FROM audit").unwrap();
    let verdict = |tamper: &dyn Fn()| {
        database.execute_batch("DELETE FROM audit; INSERT INTO audit SELECT * FROM original").unwrap();
        tamper();
        home.refused("audit verify")
    };
    let edit = "UPDATE audit SET body = replace(body, 'alice', 'carol') WHERE seq = 7";
    for (sql, named) in [
        (edit, "record 7 was altered"),
        ("DELETE FROM audit WHERE seq = 7", "record 7 is missing"),
        ("DELETE FROM audit WHERE seq = 1", "record 1 is missing"),
        ("DELETE FROM audit", "record 1 is missing"),
        (
            "DELETE FROM audit WHERE seq = 7; UPDATE audit SET seq = seq - 1 WHERE seq > 7",
            "record 7 is out of order or missing",
        ),
        (
            "UPDATE audit SET seq = -seq WHERE seq IN (6, 7); UPDATE audit SET seq = 13 + seq WHERE seq < 0",
            "record 6 is out of order",
        ),
        ("UPDATE audit SET signature = NULL WHERE seq > 4", "records 5 to 10: no signature"),
        ("UPDATE audit SET signature = zeroblob(64) WHERE seq = 2", "record 2: the signature does not hold"),
    ] {
        assert_has(&verdict(&|| database.execute_batch(sql).unwrap()), named);
    }

    let edit_and_rehash = || {
        database.execute_batch(edit).unwrap();
        let mut hash = vec![0; 32];
        for seq in 1..=10 {
            let body: String =
                database.query_row("SELECT body FROM audit WHERE seq = ?", [seq], |row| row.get(0)).unwrap();
            hash = Sha256::new().chain_update(&hash).chain_update(body).finalize().to_vec();
            database.execute("UPDATE audit SET hash = ? WHERE seq = ?", (&hash, seq)).unwrap();
        }
    };
    assert_has(&verdict(&edit_and_rehash), "the signature does not hold");
    assert_eq!(home.run("audit verify --json").json()["seq"], 7);
}

#[test]
fn a_later_commit_does_not_vouch_for_a_record_that_someone_else_has_appended() {
    use sha2::{Digest, Sha256};
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    alice.send("hello").answer();
    let database = home.database();
    let last = "SELECT seq, body, hash FROM audit ORDER BY seq DESC LIMIT 1";
    let (seq, body, hash): (i64, String, Vec<u8>) = database.query_row(last, [], |row| row.try_into()).unwrap();
    let forged = body.replace("alice", "carol").replace(&format!("\"seq\":{seq}"), &format!("\"seq\":{}", seq + 1));
    let hash = Sha256::new().chain_update(hash).chain_update(&forged).finalize().to_vec();
    database.execute("INSERT INTO audit VALUES (?, ?, ?, NULL)", (seq + 1, forged, hash)).unwrap();
    assert_has(&home.refused("audit verify"), "no signature");

    alice.send("hello").answer();
    assert_has(&home.refused("audit verify"), &format!("record {} had no signature", seq + 1));
    assert!(column(&json!(home.audit("")), "reason").contains(&"TRAIL_ALTERED".to_owned()));
}

#[test]
fn a_read_is_listed_before_the_request_that_followed_it() {
    let reach = Reach::agreeable();
    reach.home.write("docs/plan", "secret plan");
    let (_server, alice) = reach.home.serve_alice();
    let (read, send) = (json!(["read", "docs/plan"]), json!(["http", "GET", reach.url("/open/a")]));
    alice.steps(json!([read, read, ["read", "other/x"], send, read]));
    let records = reach.home.audit("--category sandbox.tool");
    let told =
        Vec::from_iter(records.iter().map(|record| json!([record["event"], record["count"], record["decision"]])));
    assert_eq!(
        json!(told),
        json!([
            ["fs-read.read", 2, "accepted"],
            ["fs-read.read", 1, "denied"],
            ["http.send", null, "accepted"],
            ["fs-read.read", 1, "accepted"]
        ])
    );
    assert!(column(&json!(records), "time").is_sorted());
}

#[test]
fn a_call_with_an_api_key_is_recorded_with_its_name() {
    let home = Home::with_probe();
    let (chat, admin, server) = (home.api_key("chat"), home.api_key("admin"), home.serve());
    let request = json!({ "model": "main/probe", "messages": [{ "role": "user", "content": "set k v" }] });
    assert_eq!(Client::new(server.url("/v1"), &chat).api("POST", "/chat/completions", request).status, 200);
    home.ok("agent disable");
    let called = server.admin(&admin).api("POST", "/agents/main/skills/probe/calls", json!({ "text": "set k v" }));
    assert_eq!(called.body["state"], "completed");
    assert_eq!(column(&json!(home.audit("--peer operator")), "actor"), [["key:chat"; 3], ["key:admin"; 3]].concat());
    assert_eq!(server.admin(&chat).api("GET", "/agents", Value::Null).status, 401);
    assert_eq!(home.audit("--denied")[0]["actor"], "key:chat");
}

#[test]
fn a_disabled_peers_refusals_are_found_under_its_name_on_every_route() {
    let home = Home::with_echo();
    let (mut server, alice) = home.serve_alice();
    home.ok("peer disable alice");
    assert_eq!(alice.send("hello").status, 401);
    assert_eq!(Client::new(server.url("/v1"), &alice.token).api("GET", "/models", Value::Null).status, 401);
    assert_eq!(server.client("main", "writ_wrong").send("hello").status, 401);
    server.stop();
    let count = |filter| home.audit(filter).iter().map(|record| record["count"].as_u64().unwrap_or(1)).sum::<u64>();
    assert_eq!((count("--denied --peer alice --agent main"), count("--denied")), (2, 3));
}
