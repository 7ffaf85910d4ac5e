//! The limits on how much one peer, one skill and the whole server take on.

use serde_json::json;

use crate::support::*;

#[test]
fn a_peer_past_its_rate_gets_429_and_others_do_not() {
    let home = Home::with_echo();
    let (server, alice) = home.serve_alice();
    let hasty = server.client("main", &home.token("hasty --rate 1"));
    assert_eq!([hasty.send("1").answer(), hasty.send("2").answer()], ["1", "2"]);
    let refused = wait_for("a refusal", || Some(hasty.send("3")).filter(|response| response.status != 200));
    assert_eq!((refused.refusal(), refused.header("retry-after")), ((429, "RATE_LIMITED"), "1"));
    assert_eq!(alice.send("hello").answer(), "hello");
    home.ok("peer set hasty --rate unlimited");
    assert!((0..10).all(|_| hasty.send("4").status == 200));
}

#[test]
fn a_peer_may_have_only_so_many_calls_under_way() {
    let home = Home::with_probe();
    home.ok("grant probe kv shared");
    let (server, alice) = home.serve_alice();
    let bob = server.client("main", &home.token("bob --concurrency 1"));
    let running = bob.begin("probe", "await go");
    home.wait_for_running(1);
    assert_eq!(bob.send("say hello").refusal(), (429, "TOO_MANY_CALLS"));
    alice.send("set go 1").answer();
    running.join().unwrap().answer();
    assert_eq!(bob.send("say hello").answer(), "hello");
}

#[test]
fn one_skill_gets_half_the_instances_and_a_call_queues_only_so_long() {
    let home = Home::with_probe();
    home.ok("skill add example:echo --yes --expose");
    home.configure("[limits]\ninstances = 4\nqueue_timeout = '100ms'");
    let (_server, alice) = home.serve_alice();
    let _holders = [alice.begin("probe", "sleep 600000"), alice.begin("probe", "sleep 600000")];
    home.wait_for_running(2);
    assert_eq!(alice.send_to("probe", "say hello").refusal(), (503, "OVERLOADED"));
    assert_eq!(alice.send_to("echo", "hello").answer(), "hello");
}

#[test]
fn bodies_guest_memory_and_output_share_one_budget_which_is_given_back() {
    let home = Home::with_probe();
    home.configure("[limits]\nmemory_budget = '16MiB'");
    let (_server, alice) = home.serve_alice();
    assert_eq!(alice.send(&"x".repeat(5 << 20)).refusal(), (503, "OVERLOADED"));
    assert_eq!(alice.send("grow 16").failure(), "OVERLOADED");
    assert_eq!(alice.send("stream 100 100000").failure(), "OVERLOADED");
    for _ in 0..5 {
        alice.send("grow 8\noutput 1000000").answer();
    }
}

#[test]
fn a_peer_whose_stored_tasks_are_at_their_limit_is_refused_until_they_are_pruned() {
    let home = Home::with_echo();
    home.configure("[limits]\npeer_storage = '30KiB'");
    let (mut server, alice) = home.serve_alice();
    let text = "x".repeat(10_000);
    let kept = alice.send(&text);
    assert_eq!(alice.send(&text).refusal(), (429, "STORAGE_FULL"));
    assert_eq!(server.client("main", &home.token("bob")).send(&text).answer(), text);
    server.stop();

    home.configure("[limits]\npeer_storage = '30KiB'\ntask_retention = '100ms'");
    let server = home.serve();
    let alice = server.client("main", &alice.token);
    wait_until("the task to be pruned", || alice.get_task(kept.id()).code() == -32001);
    assert_eq!(alice.send(&text).answer(), text);
    wait_until("nothing to be left", || home.count("task_events") + home.count("task_usage WHERE bytes != 0") == 0);
}

#[test]
fn a_context_has_only_so_many_turns() {
    let home = Home::with_probe();
    home.configure("[limits]\ncontext_turns = 3");
    let (_server, alice) = home.serve_alice();
    let send = |text, context| alice.send_with(text, json!({ "contextId": context }));
    for text in ["ask x", "say resumed", "reply bare"] {
        send(text, "c").result();
    }
    assert_eq!(send("say more", "c").refusal(), (200, "CONTEXT_FULL"));
    assert_eq!(send("say more", "d").answer(), "more");
}

#[test]
fn with_too_little_free_disk_no_call_is_admitted_and_the_server_is_unready() {
    let home = Home::with_echo();
    home.configure("[limits]\nfree_disk = '1000PiB'");
    let (server, alice) = home.serve_alice();
    assert_eq!(alice.send("hello").refusal(), (503, "DISK_FULL"));
    assert_eq!((get(&server.admin_url("/readyz")).status, get(&server.admin_url("/healthz")).status), (503, 200));
}
