//! Push notifications, and `egress` behind them. Every webhook here is on loopback, or is refused unresolved.

use serde_json::{Value, json};

use crate::support::*;

/// With a peer `alice` whose webhooks may be on loopback.
fn serve(limits: &str) -> (Home, Server, Client, Receiver) {
    let home = Home::with_probe();
    home.configure(&format!("[limits]\npush_backoff = '20ms'\n{limits}"));
    let (server, alice) = home.serve_alice();
    home.ok("peer set alice --allow-private");
    (home, server, alice, Receiver::new())
}

fn send_with_hook(client: &Client, text: &str, url: &str) -> Response {
    client.send_configured(text, json!({ "taskPushNotificationConfig": { "id": "c", "url": url } }))
}

fn wait_until_idle(home: &Home) {
    wait_until("nothing to be owed", || home.count("webhooks WHERE due IS NOT NULL") == 0);
}

fn misses(home: &Home) -> Vec<String> {
    let records = home.audit("--category a2a.out").into_iter().filter(|record| record["event"] != "push");
    records.map(|record| format!("{} {}", record["event"], record["reason"]).replace('"', "")).collect()
}

#[test]
fn promise_7_a_webhook_gets_every_event_in_order_with_credentials_that_are_sealed_at_rest() {
    let (home, mut server, alice, receiver) = serve("");
    let authentication = json!({ "scheme": "Bearer", "credentials": "secret-credentials" });
    let config =
        json!({ "url": receiver.url("/secret-path"), "token": "secret-token", "authentication": authentication });
    let sent = alice.send_configured("emit a one\nreply done", json!({ "taskPushNotificationConfig": config }));

    let first = receiver.take();
    assert_eq!(home.audit("--category a2a.out")[0]["detail"], receiver.url(""), "it is recorded before it is sent");
    let first = first.answer("204 No Content", "");
    assert_eq!(first.line, "POST /secret-path HTTP/1.1");
    let headers =
        ["authorization", "x-a2a-notification-token", "content-type"].map(|name| first.headers[name].as_str());
    assert_eq!(headers, ["Bearer secret-credentials", "secret-token", "application/a2a+json"]);
    assert_eq!(first.body["statusUpdate"]["taskId"], sent.id());
    assert_eq!([receiver.accept(), receiver.accept()].map(|next| gist(&next.body)), ["artifact one", "COMPLETED done"]);

    let shown = alice.rpc("ListTaskPushNotificationConfigs", json!({ "taskId": sent.id() }));
    assert_eq!(shown.result()["configs"][0]["authentication"], json!({ "scheme": "Bearer" }));
    wait_until_idle(&home);
    server.stop();
    assert!(receiver.has_had_no_more() && !home.holds("secret-") && !server.log().contains("secret-"));
}

#[test]
fn older_dialects_get_the_whole_task_in_their_own_shape() {
    let (_home, _server, alice, receiver) = serve("");
    let hook = json!({ "url": receiver.url("/"), "authentication": { "schemes": ["Basic"], "credentials": "c" } });
    let id = alice.send("ask x").id().to_owned();
    let config = alice.rpc("tasks/pushNotificationConfig/set", json!({ "taskId": id, "pushNotificationConfig": hook }));
    assert_eq!(alice.rpc("tasks/pushNotificationConfig/get", json!({ "id": id })).result(), config.result());
    assert_eq!(alice.rpc("tasks/pushNotificationConfig/list", json!({ "id": id })).result(), &json!([config.result()]));
    alice.resume(&id, "say done").answer();
    let completed =
        || wait_for("the end", || Some(receiver.accept()).filter(|got| got.body["status"]["state"] == "completed"));
    let got = completed();
    assert_eq!(
        (&got.body, got.headers["authorization"].as_str()),
        (alice.rpc("tasks/get", json!({ "id": id })).result(), "Basic c")
    );
    let deleted = alice.rpc("tasks/pushNotificationConfig/delete", json!({ "id": id, "pushNotificationConfigId": id }));
    assert_eq!(deleted.result(), &Value::Null);

    let early =
        alice.rpc("tasks/send", json!({ "id": "mine", "message": old_message("say hi"), "pushNotification": hook }));
    assert_eq!(&completed().body, early.result());
    let config = alice.rpc("tasks/pushNotification/get", json!({ "id": "mine" })).result().clone();
    assert_eq!((&config["id"], &config["pushNotificationConfig"]["url"]), (&json!("mine"), &hook["url"]));
}

#[test]
fn a_notification_is_tried_again_also_after_a_crash() {
    let (home, server, alice, receiver) = serve("push_timeout = '2s'");
    send_with_hook(&alice, "say done", &receiver.url("/")).answer();
    assert_eq!(gist(&receiver.take().answer("500 Oops", "").body), "WORKING");
    drop(receiver.take());
    let _silent = receiver.take();
    assert_eq!(gist(&receiver.accept().body), "WORKING");
    let _unanswered = receiver.take();
    drop(server);

    let _server = home.serve();
    assert_eq!([receiver.accept(), receiver.accept()].map(|next| gist(&next.body)), ["artifact done", "COMPLETED"]);
    assert_eq!(
        misses(&home),
        ["push-failed WEBHOOK_REFUSED", "push-failed WEBHOOK_UNREACHABLE", "push-failed WEBHOOK_TIMED_OUT"]
    );
}

#[test]
fn no_redirect_or_proxy_is_followed_and_giving_up_still_tries_the_last_event() {
    let (home, server, alice, receiver) = serve("push_attempts = 2");
    let elsewhere = Receiver::new();
    drop(server);
    let proxies = ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, elsewhere.url("")));
    let mut command = home.command("serve --json --listen 127.0.0.1:0");
    let server = Server::start(command.envs(proxies).env_remove("no_proxy").env_remove("NO_PROXY"));
    send_with_hook(&server.client("main", &alice.token), "say done", &receiver.url("/")).answer();
    let redirect = format!("307 Moved\r\nLocation: {}", elsewhere.url("/"));
    assert_eq!([(); 2].map(|()| gist(&receiver.take().answer(&redirect, "").body)), ["WORKING"; 2]);
    assert_eq!(gist(&receiver.accept().body), "COMPLETED");
    assert_eq!(misses(&home), ["push-failed WEBHOOK_REFUSED", "push-dropped WEBHOOK_REFUSED"]);
    assert!(elsewhere.has_had_no_more());
}

#[test]
fn promise_9_nothing_more_is_sent_once_the_config_or_the_permission_is_gone() {
    let (home, _server, alice, receiver) = serve("");
    for change in ["", "peer set alice --allow-private=false", "peer disable alice"] {
        home.ok("peer set alice --allow-private");
        let id = send_with_hook(&alice, "say done", &receiver.url("/")).id().to_owned();
        let under_way = receiver.take();
        match change {
            "" => drop(alice.rpc("DeleteTaskPushNotificationConfig", json!({ "taskId": id, "id": "c" }))),
            command => drop(home.ok(command)),
        }
        under_way.answer("200 OK", "");
        wait_until_idle(&home);
        assert!(receiver.has_had_no_more(), "{change}");
    }
    let mut reasons = misses(&home);
    reasons.dedup();
    assert_eq!(reasons, ["push-dropped WEBHOOK_NOT_ALLOWED", "push-dropped PEER_SHUT_OUT"]);
}

#[test]
fn a_webhook_that_the_policy_forbids_is_refused_and_makes_no_task() {
    let (home, server, alice, receiver) = serve("");
    let bob = server.client("main", &home.token("bob"));
    for (peer, url, cause) in [
        (&bob, receiver.url("/"), "--allow-private"),
        (&bob, receiver.url("/").replace("127.0.0.1", "localhost"), "--allow-private"),
        (&alice, server.admin_url("/healthz"), "never allowed"),
        (&alice, receiver.url("/").replace("//", "//user:password@"), "no user name"),
        (&alice, "not a URL".to_owned(), "http or https"),
    ] {
        let refused = send_with_hook(peer, "say hi", &url);
        assert_eq!(refused.refusal(), (200, "WEBHOOK_NOT_ALLOWED"));
        assert_has(&refused.text, cause);
    }
    let injected = json!({ "url": receiver.url("/"), "token": "a\r\nX-Evil: 1" });
    assert_has(
        &alice.send_configured("say hi", json!({ "taskPushNotificationConfig": injected })).text,
        "printable ASCII",
    );
    assert_eq!(home.count("tasks"), 0);
}

#[test]
fn one_peers_silent_receivers_do_not_hold_up_anothers() {
    let (home, server, alice, silent) = serve("push_timeout = '10m'");
    (0..20).for_each(|_| drop(send_with_hook(&alice, "say hi", &silent.url("/"))));
    let _held = [(); 8].map(|()| silent.take());
    let (bob, receiver) = (server.client("main", &home.token("bob --allow-private")), Receiver::new());
    send_with_hook(&bob, "say hi", &receiver.url("/")).answer();
    assert_eq!([(); 3].map(|()| gist(&receiver.accept().body)), ["WORKING", "artifact hi", "COMPLETED"]);
    assert!(silent.has_had_no_more());
}

#[test]
fn a_task_has_only_so_many_webhooks_and_they_are_pruned_with_it() {
    let (home, mut server, alice, receiver) = serve("task_webhooks = 1");
    let keyed = alice.rpc_request("SendMessage", json!({ "message": message("ask x", Value::Null) }));
    let task = Response::of(keyed.header("idempotency-key", "k")).id().to_owned();
    let config = |id| json!({ "taskId": task, "id": id, "url": receiver.url("/") });
    let [first, replaced, second] = ["a", "a", "b"].map(|id| alice.rpc("CreateTaskPushNotificationConfig", config(id)));
    assert_eq!((first.result(), second.refusal()), (replaced.result(), (200, "TOO_MANY_WEBHOOKS")));
    let resume = json!({ "message": message("say hi", json!({ "taskId": task })), "configuration": { "taskPushNotificationConfig": config("b") } });
    assert_eq!(alice.rpc("SendMessage", resume).refusal(), (200, "TOO_MANY_WEBHOOKS"));
    assert_eq!(alice.get_task(&task).state(), "INPUT_REQUIRED");
    server.stop();

    home.configure("[limits]\ntask_retention = '100ms'");
    let _server = home.serve();
    let left = || ["tasks", "webhooks", "send_keys", "task_usage WHERE bytes != 0"].map(|rows| home.count(rows));
    wait_until("nothing to be left", || left() == [0; 4]);
}
