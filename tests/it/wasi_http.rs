//! What `wasi:http` has beyond the contract: bodies that stream. `http.rs` has the cases that both share.

use std::io::Read;
use std::net::TcpListener;
use std::sync::{Mutex, mpsc};

use serde_json::json;

use crate::support::*;
use crate::wasi_files::around;

const HEAD: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn promise_9_a_body_reaches_the_guest_as_it_comes_and_stops_when_its_rule_is_revoked() {
    let (requests, received) = mpsc::channel();
    let requests = Mutex::new(requests);
    let reach = Reach::through(View::Wasi, move |mut request| {
        request.write(&format!("{HEAD}5\r\nfirst\r\n"));
        requests.lock().unwrap().send(request).unwrap();
    });
    reach.home.ok("grant reach http GET https://example.test/");
    let (_server, alice) = reach.home.serve_alice();
    let begin = || json!([["http begin", "GET", reach.url("/open/events")], ["http go on"]]);
    let go_on = || json!([["http go on"], ["http go on"]]);

    let finish = || received.recv().unwrap().write("4\r\nlast\r\n0\r\n\r\n");
    assert_eq!(json!(around(&alice, begin(), finish, go_on())), json!([{ "ok": "last" }, { "ok": null }]));

    let break_off = || drop(received.recv().unwrap());
    assert_eq!(around(&alice, begin(), break_off, go_on())[0]["err"], "Unavailable");

    let revoke = || {
        reach.home.ok(&format!("revoke reach http GET {}", reach.url("/open/**")));
        received.recv().unwrap().never_answer();
    };
    assert_eq!(around(&alice, begin(), revoke, go_on())[0]["err"], "Denied");
}

#[test]
fn promise_7_a_secret_is_scrubbed_from_headers_and_from_a_body_that_comes_a_byte_at_a_time() {
    let reach = Reach::through(View::Wasi, |request| match request.path() {
        "/open/header" => drop(request.answer("200 OK\r\nX-Echo: Bearer the-secret\r\nthe-secret: name", "")),
        _ => request.trickle("it is the-secret, or the-sec"),
    });
    reach.home.run_fed("secret set key", "the-secret").expect(0);
    let (_server, alice) = reach.home.serve_alice();
    let results =
        alice.steps(json!(["/open/header", "/open/body"].map(|path| json!(["http", "GET", reach.url(path)]))));
    assert_eq!(results[0]["ok"]["headers"]["x-echo"], "Bearer [redacted]");
    assert!(results[1]["ok"]["body"].as_str().unwrap().ends_with("[redacted], or the-sec"), "{results:?}");
    assert_lacks(&json!(results).to_string(), "secret");
}

#[test]
fn a_request_body_is_capped_and_one_that_is_cut_short_never_looks_whole() {
    let reach = Reach::agreeable_through(View::Wasi);
    reach.home.configure("[limits]\ntool_reply = \"8KiB\"");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    reach.home.ok(&format!("grant reach http POST {url} --allow-private"));
    let (_server, alice) = reach.home.serve_alice();

    let running = alice.begin("reach", &json!([["http", "POST", url, { "body": "half", "crash": "now" }]]).to_string());
    let (mut connection, _) = listener.accept().unwrap();
    let mut sent = Vec::new();
    while !sent.ends_with(b"half\r\n") {
        assert_eq!(connection.by_ref().take(1).read_to_end(&mut sent).unwrap(), 1);
    }
    alice.step(json!(["set", "now"]));
    assert_eq!(running.join().unwrap().failure(), "SKILL_CRASHED");
    assert_eq!(connection.read(&mut [0; 8]).unwrap_or(0), 0, "the body was ended");

    assert_eq!(alice.step(json!(["http", "POST", url, { "body": "x".repeat(8_193) }]))["err"], "OverLimit");
}

#[test]
fn requests_count_against_the_limit_on_tool_calls() {
    let reach = Reach::agreeable_through(View::Wasi);
    reach.home.configure("[limits]\ntool_calls = 2");
    let (_server, alice) = reach.home.serve_alice();
    let steps = vec![json!(["http", "GET", reach.url("/open/a")]); 3];
    assert_eq!(alice.send(&json!(steps).to_string()).failure(), "TOOL_CALL_LIMIT");
    assert_eq!(reach.requests().len(), 2);
}

#[test]
fn promise_2_a_skill_that_imports_it_and_does_not_declare_http_is_refused() {
    let home = Home::new();
    let file = home.pack(WASI_REACH, skill_md("sly", "required_tools: [kv]"));
    let refusal = home.unchanged_by(|| home.refused(&format!("skill add {file} --yes")));
    assert_has(&refusal, "TOOL_NOT_DECLARED: it imports the tool http");

    let receiver = |more: &str| {
        let text = format!(
            r#"(import "wasi:http/types@0.2.0" (instance)) {more}
            (export "wasi:http/incoming-handler@0.2.0" (instance 0))"#
        );
        home.pack(&crate::admission::echo_with(&text), skill_md("receiver", "required_tools: []"))
    };
    assert_eq!(home.ok(&format!("run {} hello", receiver(""))).stdout, "hello\n");
    let sender = receiver(r#"(import "wasi:http/outgoing-handler@0.2.0" (instance))"#);
    assert_has(&home.refused(&format!("run {sender} hello")), "TOOL_NOT_DECLARED");
}
