//! Tasks that wait for a model, a peer or a URL take nothing from those that compute, nor one peer from another.

use serde_json::json;

use crate::support::*;

fn start(peer: &Client, skill: &str, text: &str) {
    let message = message(text, json!({ "metadata": { "skillId": skill } }));
    peer.rpc("SendMessage", json!({ "message": message, "configuration": { "returnImmediately": true } })).result();
}

#[test]
fn with_default_limits_hundreds_of_one_peers_tasks_wait_at_once_and_all_complete() {
    let (home, model) = (Home::with_echo(), Receiver::new());
    home.add_prose(&model.url(""));
    let token = home.token("bob");
    let (server, alice) = home.serve_alice();
    let detached = |_| {
        start(&alice, "prose", "hi");
        model.take()
    };
    let count = sized(300, 2_000);
    let waiting = Vec::from_iter((0..count).map(detached));
    for peer in [&alice, &server.client("main", &token)] {
        assert_eq!(peer.send_to("echo", "hi").answer(), "hi");
    }
    waiting.into_iter().for_each(|request| request.json(completion("done", 10)));
    home.wait_for_running(0);
    assert_eq!(home.count("tasks WHERE state = 'completed'"), count as i64 + 2);
}

#[test]
fn a_call_that_waits_gives_up_its_turn_and_its_memory_whatever_it_waits_for() {
    let reach = Reach::new(Received::never_answer);
    let home = &reach.home;
    home.ok("skill add example:echo --yes --expose");
    home.configure("[limits]\npeer_computing = 1\ninstances = 2\nmemory_budget = '48MiB'");
    let (_server, alice) = home.serve_alice();
    let steps = [
        json!(["chat", [["untrusted", "hi"]]]),
        json!(["http", "GET", reach.url("/open/a")]),
        json!(["send", [{ "peer": "far", "text": "hi" }]]),
    ];
    for step in steps.iter().cycle().take(21) {
        start(&alice, "reach", &json!([step]).to_string());
    }
    wait_until("every request", || reach.requests().len() == 21);
    assert_eq!(alice.send_to("echo", "hi").answer(), "hi");
}

#[test]
fn a_peer_that_computes_queues_behind_itself_and_leaves_memory_to_others() {
    let home = Home::with_probe();
    home.configure("[limits]\npeer_computing = 2\ninstances = 6\nqueue_timeout = '300ms'\nmemory_budget = '128MiB'");
    let token = home.token("bob");
    let (server, alice) = home.serve_alice();
    let bob = server.client("main", &token);
    assert_eq!(alice.send("grow 100").failure(), "OVERLOADED");
    (0..2).for_each(|_| drop(alice.detach("sleep 600000")));
    assert_eq!(alice.send("say hi").refusal(), (503, "OVERLOADED"));
    assert_eq!(bob.send("say hi").answer(), "hi");
}

#[test]
fn after_sigterm_a_task_that_nobody_waits_for_goes_on_asking_its_model() {
    let (home, model) = (Home::new(), Receiver::new());
    home.add_prose(&model.url(""));
    home.ok("skill durable prose --off");
    let (mut server, alice) = home.serve_alice();
    let id = alice.detach("hi");
    let first = model.take();
    server.terminate();
    wait_until("it to be unready", || get(&server.admin_url("/readyz")).status == 503);
    first.json(function_calls(&[("kv_keys", json!({}))]));
    model.take().json(completion("done", 1));
    assert_eq!(server.wait(), Some(0));
    assert_eq!(home.json(&format!("task get {id}"))["artifacts"][0]["parts"][0]["text"], "done");
}
