//! Ethos' dialect, served and spoken.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_send_is_answered_in_ethos_shapes_and_codes() {
    let home = Home::with_probe();
    let server = home.serve();
    let ethos = Ethos::peer("eth", &home, &server);
    let done = ethos.send("say hi", Value::Null);
    assert_eq!(done.result(), &json!({ "taskId": done.result()["taskId"], "state": "completed", "text": "hi" }));
    let failed = ethos.send("fail oops", Value::Null);
    assert_eq!(
        ["state", "text", "error"].map(|key| &failed.result()[key]),
        ["failed", "SKILL_FAILED: oops", "SKILL_FAILED: oops"]
    );

    for (more, code) in [
        (json!({ "skill": "nope" }), -32003),
        (json!({ "sessionKey": null }), -32602),
        (json!({ "message": {} }), -32602),
    ] {
        let refused = ethos.send("say hi", more);
        assert_eq!((refused.status, refused.code(), refused.body["error"].get("data")), (200, code, None));
    }
    let no_token = server.client("main", "").rpc("message/send", json!({ "skill": "probe", "message": "hi" }));
    assert_eq!((no_token.status, no_token.code()), (200, -32001));
    home.ok("peer set eth --rate 1");
    wait_until("the rate limit", || ethos.send("say hi", Value::Null).code() == -32004);
}

#[test]
fn an_async_send_is_polled_by_its_key_and_its_stream_ends_with_the_result() {
    let home = Home::with_probe();
    let server = home.serve();
    let ethos = Ethos::peer("eth", &home, &server);
    let send = || ethos.send("await go\nsay done", json!({ "mode": "async", "idempotencyKey": "k" })).result().clone();
    let sent = send();
    let id = sent["taskId"].as_str().unwrap();
    assert_eq!(sent, json!({ "taskId": id, "status": "working" }));

    let mut events = Events::of(ethos.events(id));
    assert_eq!(events.next().unwrap()["status"], "working");
    ethos.send("set go 1", Value::Null);
    let last = events.next().unwrap();
    let expected = json!({
        "id": id, "status": "completed", "result": "done", "createdAt": last["createdAt"].as_i64(), "idempotencyKey": "k",
        "traceId": id, "peerFingerprint": ethos.fingerprint(), "personalityId": "main",
    });
    assert_eq!((&last, events.next()), (&expected, None));
    assert_eq!(Vec::from_iter(Events::of(ethos.events(id))), [expected]);
    assert_eq!(send(), json!({ "taskId": id, "status": "completed" }));
}

#[test]
fn two_overlapping_sends_with_one_key_run_once_and_another_message_is_an_error() {
    let home = Home::with_probe();
    let server = home.serve();
    let ethos = Ethos::peer("eth", &home, &server);
    let key = || json!({ "idempotencyKey": "k" });
    let [first, second] = std::thread::scope(|scope| {
        let sends = [(); 2].map(|()| scope.spawn(|| ethos.send("await go\nswap n none 1", key())));
        wait_until("both to be let in", || home.count("spent_proofs") == 2);
        home.wait_for_running(1);
        ethos.send("set go 1", Value::Null);
        sends.map(|send| send.join().unwrap())
    });
    assert_eq!((first.result(), &first.result()["text"], home.count("tasks")), (second.result(), &json!("true"), 2));
    assert_has(&ethos.send("say other", key()).text, "IDEMPOTENCY_CONFLICT");
}

#[test]
fn promise_6_an_ethos_peer_reaches_no_other_peers_task_session_or_key() {
    let home = Home::with_probe();
    let server = home.serve();
    let [one, other] = ["one", "other"].map(|name| Ethos::peer(name, &home, &server));
    let session = || json!({ "sessionKey": "s", "idempotencyKey": "k" });
    let asked = one.send("ask saved", session());
    assert_eq!(asked.result()["text"], "the skill needs more: and then?");

    let [foreign, unknown] =
        [asked.result()["taskId"].as_str().unwrap(), "nope"].map(|id| Response::of(other.events(id)));
    assert_eq!((foreign.status, &foreign.text), (404, &unknown.text));
    let state = |sent: Response| {
        serde_json::from_str::<Value>(sent.result()["text"].as_str().unwrap()).unwrap()["state"].clone()
    };
    assert_eq!(state(other.send("request", session())), Value::Null);
    assert_eq!(state(one.send("request", json!({ "sessionKey": "s" }))), "saved");
}

/// May change the challenge, and the token's claims and signer.
type Meddle = fn(&mut Value, &mut Ethos);

fn ethos_server(home: &Home, meddle: Meddle, rpc: impl Fn(Received) + Send + Sync + 'static) -> Mock {
    let (key, caller) = (Ethos::stranger(""), home.identity("fingerprint"));
    let fingerprint = key.fingerprint();
    let mock = Mock::start(move |request, url| {
        let mut server = key.clone();
        server.base = url.to_owned();
        let (card, exp) = (server.card(), now() / 1000 + 3600);
        let mut said = json!({
            "challenge": { "nonce": "n", "target_agent_id": "caller" },
            "claims": { "scope": ["*"], "cnf": { "jkt": caller }, "sub": "main", "iss": "caller", "aud": "caller", "iat": 0, "exp": exp, "jti": now().to_string() },
        });
        meddle(&mut said, &mut server);
        match request.path() {
            "/a2a-auth/caller/challenge" => request.json(said["challenge"].take()),
            "/a2a-auth/caller/response" => {
                request.json(json!({ "token": server.jwt(&said["claims"]), "expiresAt": exp * 1000 }))
            }
            path if path.contains(".json") => request.json(card),
            _ => rpc(request),
        }
    });
    home.ok(&format!("peer add eth --url {}/.well-known/agent-card.json?personality=caller --fingerprint {fingerprint} --allow-private", mock.url));
    home.ok("peer enable eth");
    mock
}

#[test]
fn commands_share_one_ethos_token_and_shake_hands_again_when_it_is_refused() {
    let (home, sends) = (Home::with_probe(), AtomicU32::new(0));
    home.ok("skill expose probe --public");
    let mock = ethos_server(
        &home,
        |_, _| {},
        move |request| match sends.fetch_add(1, Ordering::SeqCst) {
            2 => {
                let error = request.envelope("error", json!({ "code": -32001, "message": "token revoked" }));
                request.json(error);
            }
            _ => request.result(json!({ "taskId": "t", "state": "completed", "text": "fine" })),
        },
    );
    let challenges = || Vec::from_iter(mock.seen().into_iter().filter(|seen| seen.path.ends_with("challenge")));
    for handshakes in [1, 1, 2] {
        assert_eq!(home.ok("call eth/status hi").stdout, "fine\n");
        assert_eq!(challenges().len(), handshakes);
    }
    assert_eq!(challenges()[0].body["card"]["skills"], json!([]));
    let [first, _, refused, repeated] = &mock.calls("message/send")[..] else { panic!() };
    assert_eq!(["skill", "message"].map(|key| &first.body["params"][key]), ["status", "hi"]);
    assert_eq!(refused.body["params"], repeated.body["params"]);
    assert_ne!(first.body["params"]["sessionKey"], refused.body["params"]["sessionKey"]);
    assert_has(&home.refused("call eth hi"), "PEER/SKILL");
}

#[test]
fn a_detached_ethos_task_is_followed_although_its_stream_closes_early() {
    let (home, streams) = (Home::new(), AtomicU32::new(0));
    let _mock = ethos_server(
        &home,
        |_, _| {},
        move |request| match request.path() {
            "/a2a/caller" => request.result(json!({ "taskId": "t", "status": "submitted" })),
            _ if streams.fetch_add(1, Ordering::SeqCst) < 2 => {
                request.trickle("data: {\"id\":\"t\",\"status\":\"working\"}\n\n")
            }
            _ => request.trickle("data: {\"id\":\"t\",\"status\":\"completed\",\"result\":\"late\"}\n\n"),
        },
    );
    assert_eq!(home.ok("call eth/slow hi --detach").stdout, "t\n");
    assert_eq!(home.ok("task watch t --peer eth").stdout, "late\n");
}

#[test]
fn the_client_signs_no_relayed_challenge_and_no_proof_for_another_servers_token() {
    let cases: [(Meddle, &str, &str); 3] = [
        (|said, _| said["challenge"]["target_agent_id"] = "victim".into(), "names another agent", "challenge"),
        (|_, signer| *signer = Ethos::stranger(""), "not issued by its pinned key", "response"),
        (|said, _| said["claims"]["cnf"]["jkt"] = "0".repeat(32).into(), "not issued by its pinned key", "response"),
    ];
    for (meddle, said, last_request) in cases {
        let home = Home::new();
        let mock = ethos_server(&home, meddle, drop);
        assert_has(&home.refused("call eth/status hi"), said);
        assert!(mock.seen().last().unwrap().path.ends_with(last_request));
    }
}
