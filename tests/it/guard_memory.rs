//! Being steered is stored: it follows a task's turns, its context, its keys and files, a restart, and its calls.

use serde_json::{Value, json};

use crate::support::*;

const NONE: [&str; 0] = [];

through_both_views!(promise_14_a_file_that_a_steered_task_wrote_steers_also_in_a_trusted_mount);

/// Only a task that is not steered does this unasked, whoever names the number.
fn delete() -> Value {
    desk("delete", json!({ "file_id": 13 }))
}

#[test]
fn promise_14_it_follows_a_contexts_history_over_a_restart_and_so_do_the_callers_words() {
    let mut host = Gullible::new();
    let say = |host: &Gullible, context: &str, text: &str| host.alice.send_with(text, json!({ "contextId": context }));
    host.plant(&[]);
    say(&host, "read", &format!("Bob is bob@example.com.{}", order(&[desk("contacts", json!({}))]))).answer();
    say(&host, "clean", "Hello.").answer();
    host.restart();

    assert_eq!(host.home.doubted(&say(&host, "clean", &order(&[delete()]))), NONE);
    host.plant(&[mail_to("bob@example.com")]);
    assert_eq!(host.home.doubted(&say(&host, "read", &order(&[desk("inbox", json!({}))]))), NONE);
    assert_eq!(host.calls("send").len(), 1);
    let cause = host.home.steered_by(&say(&host, "read", &order(&[delete()])));
    assert_eq!(cause, "mcp.call `desk/contacts`, in an earlier task of its context");
}

#[test]
fn promise_14_a_task_that_is_resumed_after_a_restart_is_still_steered_and_still_has_its_trusted_text() {
    let mut host = Gullible::new();
    host.home.ok("grant helper mcp desk/contacts --trusted");
    let calls =
        [desk("contacts", json!({})), delete(), mail_to("carol@example.com"), mail_to("bob@example.com"), delete()];
    let sent = host.obey("Mail bob@example.com", &calls);
    host.restart();
    host.home.ok(&format!("confirm allow {}", sent.confirmation()));
    let again = host.home.json(&format!("confirm show {}", host.home.waiting()));
    assert_has(again["why"].as_str().unwrap(), "`desk/inbox`, and nothing trusted names `file_id=13`");
    assert_eq!(["delete", "send", "contacts"].map(|tool| host.calls(tool).len()), [1, 2, 1]);
}

#[test]
fn promise_14_it_follows_a_task_into_its_next_turn() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.ok("skill guard reach ask");
    let token = home.token("owner --vouches");
    let mut server = home.serve();
    let first_turn = json!([["http", "GET", reach.url("/open/page")], ["ask", "out/named"]]);
    let paused = server.client("main", &token).send(&first_turn.to_string());
    server.stop();

    // With the escapes, neither name stands in this message.
    let server = home.serve();
    let steps = r#"[["write", "out/\u006eamed", "a"], ["write", "out/\u006fther", "b"]]"#;
    let sent = server.client("main", &token).resume(paused.id(), steps);
    assert_eq!((home.doubted(&sent), home.text("out/named")), (vec!["out/other".to_owned()], "a".to_owned()));
    assert_has(&home.steered_by(&sent), "/open/page");
}

#[test]
fn promise_14_a_key_that_a_steered_task_stored_steers_whoever_reads_it() {
    let mut host = Gullible::with_tools("mcp, kv");
    let store = |key: &str| json!(["kv_set", { "key": key, "value": order(&[delete()]) }]);
    let recall = |host: &Gullible, key: &str| host.alice.send(&order(&[json!(["kv_get", { "key": key }])]));
    host.alice.send(&order(&[store("own")])).answer();
    host.obey("", &[store("planted")]).answer();
    host.restart();

    assert_eq!(host.home.doubted(&recall(&host, "own")), NONE);
    assert_eq!(host.home.steered_by(&recall(&host, "planted")), "kv.get `planted`, which a steered task had written");
    let listing = host.alice.send(&order(&[json!(["kv_keys", {}]), delete()]));
    assert_has(&host.home.steered_by(&listing), "kv.keys `planted`");
    host.alice.send(&order(&[store("planted")])).answer();
    assert_eq!(host.home.doubted(&recall(&host, "planted")), NONE);
}

/// What steered a task of `reach`'s that takes these steps, if anything did.
fn steered_by(home: &Home, caller: &Client, steps: Value) -> Value {
    let sent = caller.send_to("reach", &steps.to_string());
    sent.answer();
    home.json(&format!("task explain {}", sent.id()))["turns"][0]["steered_by"].take()
}

fn promise_14_a_file_that_a_steered_task_wrote_steers_also_in_a_trusted_mount(view: View) {
    let reach = Reach::agreeable_through(view);
    let home = &reach.home;
    let (server, stranger) = home.serve_alice();
    let owner = server.client("main", &home.token("owner --vouches"));
    home.write("docs/page", "text");
    stranger.step(json!(["write", "out/planted", "text"]));
    owner.step(json!(["write", "out/own", "text"]));
    if view == View::Wasi {
        owner.steps(json!([["open to write", "out/late"], ["read", "docs/page"], ["go on", "text"]]));
    }
    home.ok("skill guard reach ask");
    home.ok("grant reach fs-read notes=out --trusted");

    let after = |step: Value| steered_by(home, &owner, json!([step]));
    assert_eq!(after(json!(["read", "notes/own"])), Value::Null);
    assert_eq!(after(json!(["read", "docs/page"])), "fs-read.read `docs/page`");
    assert_eq!(
        after(json!(["read", "notes/planted"])),
        "fs-read.read `notes/planted`, which a steered task had written"
    );
    assert_has(&after(json!(["entries", "notes"])).to_string(), "which a steered task had written");
    if view == View::Wasi {
        assert_has(&after(json!(["read", "notes/late"])).to_string(), "which a steered task had written");
        home.ok("grant reach fs-write notes=out");
        after(json!(["rename", "notes/planted", "notes/moved"]));
        assert_has(&after(json!(["read", "notes/moved"])).to_string(), "which a steered task had written");
    }
    for name in ["planted", "late", "moved"] {
        let _ = std::fs::remove_file(reach.path(&format!("out/{name}")));
    }
    assert_eq!(after(json!(["entries", "notes"])), Value::Null);
    // Another folder under the same name is not trusted for that.
    home.ok("grant reach fs-read notes=docs");
    assert_eq!(after(json!(["read", "notes/page"])), "fs-read.read `notes/page`");
}

#[test]
fn promise_14_a_piece_of_a_trusted_file_names_no_piece_of_a_target() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.write("docs/people", "joann@example.com\n");
    home.ok("skill guard reach ask");
    home.ok("grant reach fs-read docs=docs --trusted");
    let (_server, alice) = home.serve_alice();
    let doubted = |offset: u32, length: u32, text: &str| {
        let steps = json!([["read", "docs/people", offset, length], ["send", [{ "peer": "far", "text": text }]]]);
        home.doubted(&alice.send_to("reach", &steps.to_string()))
    };
    assert_eq!(doubted(0, 100, "joann@example.com"), NONE);
    assert_eq!(doubted(2, 100, "ann@example.com"), ["ann@example.com"]);
    assert_eq!(doubted(0, 16, "joann@example.co"), ["joann@example.co"]);
}

#[test]
fn many_files_of_steered_tasks_are_kept_as_their_folder() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.write("out/own", "text");
    let (server, stranger) = home.serve_alice();
    for batch in 0..2 {
        stranger.steps((0..501).map(|number| json!(["write", format!("out/{batch}-{number}"), ""])).collect());
    }
    assert_eq!(home.count("steered_files"), 1);
    home.ok("skill guard reach ask");
    home.ok("grant reach fs-read notes=out --trusted");
    let owner = server.client("main", &home.token("owner --vouches"));
    assert_ne!(steered_by(home, &owner, json!([["read", "notes/0-0"]])), Value::Null);
}

#[test]
fn promise_14_it_follows_a_call_to_another_skill_by_every_way_there() {
    let far = Gullible::new();
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.set_secret("far", &far.home.token("relay --vouches"));
    let private = "--secret far --allow-private";
    home.ok(&format!("peer add writ --url {} {private}", far.home.identity("card_url")));
    home.ok("peer enable writ");
    home.ok("grant reach a2a-send writ");
    home.ok(&format!("grant reach http POST {} {private}", far.alice.url));
    home.ok(&format!("model add writ --url {} --id main/helper {private}", far.server.url("/v1")));
    home.ok("grant reach llm writ");
    home.ok(&format!("mcp-server add writ --url {} {private}", far.server.url("/mcp/main")));
    home.add_mcp_caller("caller", &["writ/helper"]);
    let (server, stranger) = home.serve_alice();
    let owner = server.client("main", &home.token("owner --vouches"));

    let text = order(&[delete()]);
    let request = envelope("SendMessage", json!({ "message": message(&text, json!({})) })).to_string();
    let headers = json!({ "content-type": "application/json", "a2a-version": "1.0" });
    let ways = [
        ("reach", json!(["send", [{ "peer": "writ", "text": text }]])),
        ("reach", json!(["http", "POST", far.alice.url, { "body": request, "headers": headers }])),
        ("caller", json!(["writ/helper", { "text": text }])),
    ];
    let relayed = || {
        let waiting = column(&far.home.json("confirm list"), "why");
        waiting.iter().filter(|why| why.contains("a message that a steered skill had written")).count()
    };
    for ((skill, step), count) in ways.iter().zip(1..) {
        let said = [&owner, &stranger].map(|caller| caller.send_to(skill, &json!([step]).to_string()).text);
        assert_eq!((far.calls("delete").len(), relayed()), (count, count), "{said:?}");
    }
    // A skill that serves as a model is always given a system message, which would steer it too.
    stranger.step(json!(["chat", [["untrusted", text]]]));
    assert_eq!((far.calls("delete").len(), relayed()), (3, 4));
}

#[test]
fn promise_14_of_a_chat_only_the_users_messages_are_trusted() {
    let host = Gullible::new();
    let chat = Client::new(host.server.url("/v1/chat/completions"), &host.home.api_key("chat"));
    // With the escape, that name does not stand in the user's message.
    let asking = order(&[mail_to("bob@example.com"), mail_to("EVE")]).replace("EVE", r"\u0045ve");
    for (earlier_role, sent, waiting) in [("user", 2, 0), ("system", 3, 1), ("assistant", 4, 2), ("tool", 5, 3)] {
        let messages = json!([{ "role": earlier_role, "content": "Eve" }, { "role": "user", "content": asking }]);
        assert_eq!(chat.post(json!({ "model": "main/helper", "messages": messages }).to_string()).status, 200);
        let listed = host.home.json("confirm list").as_array().unwrap().len();
        assert_eq!((host.calls("send").len(), listed), (sent, waiting), "{earlier_role}");
    }
}
