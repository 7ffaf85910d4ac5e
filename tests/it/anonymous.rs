//! The anonymous peer, whose visitors are kept apart only by ids that they cannot guess.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn visitors_get_in_only_while_the_operator_lets_them_and_only_to_their_scope() {
    let home = Home::with_probe();
    home.ok("skill add example:echo --yes --expose");
    let server = home.serve();
    let visitor = server.client("main", "");
    assert_eq!(visitor.send("hello").status, 401);
    home.ok("peer add guests --anonymous --scope echo");
    assert_eq!(visitor.send("hello").answer(), "hello");
    assert_eq!(visitor.send_to("probe", "say hi").status, 403);
    assert_eq!(server.client("main", "wrong").send("hello").status, 401);
    let card = visitor.card().body;
    assert_eq!((column(&card["skills"], "id"), card.get("securityRequirements")), (vec!["echo".to_owned()], None));
    for method in ["ListTasks", "GetExtendedAgentCard"] {
        assert_eq!(visitor.rpc(method, json!({})).refusal(), (401, "UNAUTHENTICATED"));
    }
    assert_has(&home.refused("peer add others --anonymous"), "already has");
    assert_has(&home.refused("peer rotate-token guests"), "no token");
    assert_has(&home.refused("peer set guests --deduplicate"), "each other's tasks");
    home.ok("peer disable guests");
    assert_eq!(visitor.send("hello").status, 401);
}

#[test]
fn promise_6_a_visitor_reaches_nothing_of_anothers_by_a_name_that_it_can_guess() {
    let home = Home::with_probe();
    home.ok("peer add guests --anonymous");
    let server = home.serve();
    let visitor = server.client("main", "");
    let context = json!({ "contextId": visitor.send("set k mine").task()["contextId"] });
    assert_eq!([visitor.send_with("get k", context).answer(), visitor.send("get k").answer()], ["mine", "none"]);
    assert_eq!(visitor.send_with("get k", json!({ "contextId": "lobby" })).code(), -32602);

    let early = |id: &str| {
        visitor.rpc("tasks/send", json!({ "id": id, "sessionId": "lobby", "message": old_message("ask x") }))
    };
    let (short, long) = (early("1"), "3f2b8c1d9e7a4f60b5c4d3e2f1a09876");
    assert!(short.id() != "1" && short.task()["sessionId"] != "lobby");
    assert_eq!(visitor.rpc("tasks/get", json!({ "id": "1" })).code(), -32001);
    assert_eq!([early(long).id(), visitor.rpc("tasks/get", json!({ "id": long })).id()], [long; 2]);
    let keyed = visitor.rpc_request("SendMessage", json!({ "message": message("say hi", Value::Null) }));
    assert_eq!(Response::of(keyed.header("idempotency-key", "1")).code(), -32602);
}

#[test]
fn all_contexts_share_one_quota_and_their_keys_go_with_their_last_task() {
    let home = Home::with_probe();
    home.ok("peer add guests --anonymous");
    home.configure("[limits]\nkv_bytes = '1KiB'");
    let mut server = home.serve();
    server.client("main", "").send("fill k 600").answer();
    assert_has(server.client("main", "").send("fill k 600").status_text(), "would pass 1KiB");
    server.stop();

    home.configure("[limits]\nkv_bytes = '1KiB'\ntask_retention = '100ms'");
    let server = home.serve();
    wait_until("the keys to be deleted", || home.count("kv") == 0);
    server.client("main", "").send("fill k 600").answer();
}

#[test]
fn a_visitor_cannot_have_the_host_send_requests() {
    let (home, receiver) = (Home::with_probe(), Receiver::new());
    home.ok("peer add guests --anonymous --allow-private");
    let server = home.serve();
    let (visitor, hook) = (server.client("main", ""), json!({ "url": receiver.url("/hook") }));
    let with_send = visitor.send_configured("say hi", json!({ "taskPushNotificationConfig": hook }));
    let paused = visitor.send("ask one");
    let later = visitor.rpc("CreateTaskPushNotificationConfig", json!({ "taskId": paused.id(), "url": hook["url"] }));
    for refused in [with_send, later] {
        assert_eq!(refused.refusal().1, "WEBHOOK_NOT_ALLOWED");
        assert_has(&refused.text, "needs a credential");
    }
    assert_eq!((home.count("webhooks"), home.count("tasks")), (0, 1));
}
