//! Starting and stopping `writ serve`.

use std::net::TcpListener;

use crate::support::*;

#[test]
fn a_second_server_on_one_home_is_refused_until_the_first_is_gone() {
    let home = Home::with_echo();
    let (first, alice) = home.serve_alice();
    let refusal = home.unchanged_by(|| home.refused("serve --examples --listen 127.0.0.1:0"));
    assert_has(&refusal, &format!("already running on {} (process {}", home.path().display(), first.started["pid"]));
    assert_eq!(alice.send("hello").answer(), "hello");
    assert_eq!(home.json("identity")["rpc_url"], alice.url);
    drop(first);
    assert!(home.json("status")["server"].is_null());
    home.serve().stop();
}

#[test]
fn a_port_in_use_gets_a_clear_error_and_makes_no_home() {
    let home = Home::unmade();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    for (line, flag) in [
        (format!("--listen {address} --admin-listen 127.0.0.1:0"), "--listen"),
        (format!("--listen 127.0.0.1:0 --admin-listen {address}"), "--admin-listen"),
    ] {
        let refusal = home.refused(&format!("serve --examples {line}"));
        assert_has(&refusal, &format!("cannot listen on {address}"));
        assert_has(&refusal, &format!("with {flag} ADDR"));
    }
    assert_has(&home.refused("serve --listen 127.0.0.1:0"), "run `writ init`");
    assert!(!home.path().exists());
}

#[test]
fn off_loopback_it_needs_the_operators_word_that_a_proxy_ends_tls() {
    let home = Home::new();
    // The address is reserved for documentation, so no machine has it and nothing is ever listened on.
    let serve = "serve --listen 192.0.2.1:7420";
    assert_has(&home.refused(serve), "behind_tls_proxy = true");
    assert_has(&home.refused("serve --listen 127.0.0.1:0 --admin-listen 192.0.2.1:8420"), "behind_tls_proxy = true");
    home.configure("behind_tls_proxy = true");
    assert_has(&home.refused(serve), "cannot listen on 192.0.2.1:7420");
}

#[test]
fn health_is_on_the_admin_listener_alone_and_cards_carry_the_public_url() {
    let home = Home::unmade();
    home.ok("init --public-url https://agents.example.com/team/");
    home.ok("agent enable");
    let server = home.serve();
    for path in ["/healthz", "/readyz"] {
        assert_eq!((get(&server.admin_url(path)).status, get(&server.url(path)).status), (200, 404));
    }
    assert_eq!(get(&server.admin_url("/.well-known/agent-card.json")).status, 404);
    assert_eq!(server.client("main", "").card().body["url"], "https://agents.example.com/team/a2a/main");
    assert_has(&server.log(), "main is enabled but exposes no skills");
}

#[test]
fn on_sigterm_it_turns_unready_takes_no_more_and_lets_running_calls_finish() {
    let home = Home::with_probe();
    let (mut server, alice) = home.serve_alice();
    let running = alice.begin("probe", "set started 1\nawait go\nsay finished");
    wait_until("the call to start", || home.count("kv") == 1);
    server.terminate();
    wait_until("it to be unready", || get(&server.admin_url("/readyz")).status == 503);
    assert_ne!(server.client("main", &alice.token).send("say late").status, 200);

    home.database().execute("UPDATE kv SET key = CAST('go' AS BLOB)", []).unwrap();
    assert_eq!(running.join().unwrap().answer(), "finished");
    assert_eq!(server.wait(), Some(0));
}

#[test]
fn a_call_that_outlasts_the_drain_is_told_that_the_host_stopped() {
    let home = Home::with_probe();
    home.configure("[limits]\ndrain_timeout = '100ms'");
    let (mut server, alice) = home.serve_alice();
    let running = alice.begin("probe", "spin");
    home.wait_for_running(1);
    server.stop();
    assert_eq!(running.join().unwrap().failure(), "HOST_RESTARTED");
}
