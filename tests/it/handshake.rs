//! The handshake, tokens and proofs, as an Ethos caller meets them.

use serde_json::{Value, json};

use crate::support::*;

fn peered() -> (Home, Server, Ethos) {
    let home = Home::with_probe();
    let server = home.serve();
    let ethos = Ethos::peer("eth", &home, &server);
    (home, server, ethos)
}

fn say(ethos: &Ethos, proof: &(String, i64)) -> Response {
    Response::of(ethos.sending(json!({ "skill": "probe", "message": "say hi" }), proof))
}

#[test]
fn a_handshake_gives_a_token_in_ethos_shape_and_is_on_record() {
    let (home, _server, ethos) = peered();
    let granted = ethos.step("response", &ethos.response(now())).body;
    let claims = claims_of(granted["token"].as_str().unwrap());
    let named = ["sub", "iss", "aud", "scope", "cnf"].map(|key| claims[key].clone());
    assert_eq!(json!(named), json!(["caller", "main", "main", ["*"], { "jkt": ethos.fingerprint() }]));
    assert_eq!(granted["expiresAt"], (claims["iat"].as_i64().unwrap() + 3600) * 1000);

    let records = home.audit("--category a2a.auth --peer eth");
    assert_eq!(column(&json!(records), "decision"), ["accepted", "accepted"]);
    assert!(!home.holds(&ethos.token) && home.json("peer show eth")["last_seen"].is_string());
}

#[test]
fn promise_4_a_key_peer_starts_disabled_and_a_stranger_is_refused_by_fingerprint() {
    let home = Home::with_probe();
    let server = home.serve();
    let (stranger, added) = (Ethos::stranger(&server.url("")), Ethos::stranger(&server.url("")));
    assert_eq!(home.json(&format!("peer add added --public-key {}", added.public_key()))["enabled"], false);
    for ethos in [&stranger, &added] {
        let refused = ethos.step("challenge", &json!({ "card": ethos.card() }));
        assert_eq!((refused.status, &refused.body["error"]), (403, &json!("REJECTED")));
        assert_has(&home.ok("audit --denied").stdout, &ethos.fingerprint());
    }
    assert_eq!(home.denials(), ["PEER_NOT_ALLOWED", "PEER_NOT_ALLOWED"]);
}

#[test]
fn a_proof_works_once_however_it_is_spelled_or_dated_and_across_a_restart() {
    let (home, mut server, mut ethos) = peered();
    let proofs = [ethos.proof("message/send", now()), ethos.proof("message/send", now() + 55_000)];
    for proof in &proofs {
        assert_eq!(say(&ethos, proof).result()["text"], "hi");
        assert_eq!(say(&ethos, proof).code(), -32002);
        assert_eq!(say(&ethos, &(proof.0.trim_end_matches('=').to_owned(), proof.1)).code(), -32002);
        let padded = ethos.request("POST", "", proof).build().unwrap();
        let mut headers = padded.headers().clone();
        headers.insert("x-a2a-pop-timestamp", format!("00{}", proof.1).parse().unwrap());
        let respelled = Client::new(server.url("/a2a/main"), "")
            .rpc_request("message/send", json!({ "skill": "probe", "message": "say hi" }));
        assert_has(&Response::of(respelled.headers(headers)).text, "PROOF_REPLAYED");
    }
    assert_eq!(home.count(&format!("spent_proofs WHERE until = {}", proofs[1].1 + 60_000)), 1);
    assert_eq!(home.denials(), ["PROOF_REPLAYED", "PROOF_INVALID"]);

    server.stop();
    let server = home.serve();
    ethos.base = server.url("");
    proofs.iter().for_each(|proof| assert_has(&say(&ethos, proof).text, "PROOF_REPLAYED"));
    assert_eq!(ethos.send("say again", Value::Null).result()["text"], "again");
    assert_eq!(home.count("tasks"), 3);
}

#[test]
fn a_proof_out_of_date_or_for_another_method_is_refused() {
    let (home, _server, ethos) = peered();
    for (method, offset) in [("message/send", -61_000), ("message/send", 600_000), ("tasks/subscribe", 0)] {
        let refused = say(&ethos, &ethos.proof(method, now() + offset));
        assert_eq!((refused.status, refused.code()), (200, -32002), "{method} {offset}");
    }
    let other_method =
        ethos.request("POST", "", &ethos.proof("message/send", now())).json(&envelope("ListTasks", json!({})));
    assert_eq!(Response::of(other_method).code(), -32601);
    assert_eq!(
        Response::of(ethos.request("GET", "/rest/tasks", &ethos.proof("message/send", now()))).refusal(),
        (401, "PROOF_INVALID")
    );
    assert_eq!(home.count("tasks"), 0);
}

#[test]
fn a_stolen_or_forged_token_is_of_no_use() {
    let (home, server, ethos) = peered();
    let mut thief = Ethos::peer("thief", &home, &server);
    thief.token = ethos.token.clone();
    assert_eq!(thief.send("say hi", Value::Null).code(), -32002);
    let bearer = server.client("main", &ethos.token);
    assert_eq!((bearer.send("say hi").refusal(), bearer.card().status), ((401, "PROOF_INVALID"), 401));

    let mut claims = claims_of(&ethos.token);
    claims["cnf"]["jkt"] = thief.fingerprint().into();
    thief.token = thief.jwt(&claims);
    assert_eq!(thief.send("say hi", Value::Null).code(), -32001);
    assert_eq!(
        (home.denials(), home.count("tasks")),
        (vec!["PROOF_INVALID".to_owned(), "UNAUTHENTICATED".to_owned()], 0)
    );
}

#[test]
fn a_token_ends_with_its_lifetime_and_with_the_agents_key() {
    let (home, mut server, mut ethos) = peered();
    assert_eq!(ethos.send("say hi", Value::Null).result()["text"], "hi");
    home.ok("agent rotate-key");
    assert_eq!(ethos.send("say hi", Value::Null).code(), -32001);

    server.stop();
    home.configure("[limits]\ntoken_lifetime = \"1s\"");
    let server = home.serve();
    ethos.base = server.url("");
    ethos.token = ethos.step("response", &ethos.response(now())).body["token"].as_str().unwrap().to_owned();
    wait_until("the token to expire", || ethos.send("say hi", Value::Null).code() == -32001);
    home.ok("audit verify");
}

#[test]
fn an_altered_card_a_reused_nonce_and_a_stale_or_borrowed_answer_are_refused_and_audited() {
    let (home, server, ethos) = peered();
    let (other, mut card) = (Ethos::peer("other", &home, &server), ethos.card());
    card["unknown"]["is"] = "changed".into();
    assert_eq!(ethos.step("challenge", &json!({ "card": card })).status, 401);
    assert_eq!(ethos.step("challenge", &json!({})).status, 400);

    let answer = ethos.response(now());
    assert_eq!([(); 2].map(|()| ethos.step("response", &answer).status), [200, 401]);
    assert_eq!(ethos.step("response", &ethos.response(0)).status, 401);
    let challenge = ethos.step("challenge", &json!({ "card": ethos.card() })).body;
    assert_eq!(other.step("response", &other.answer(&challenge, now())).status, 401);

    let mut forged = other.answer(&ethos.step("challenge", &json!({ "card": ethos.card() })).body, now());
    forged["fingerprint"] = ethos.fingerprint().into();
    assert_eq!(ethos.step("response", &forged).status, 401);
    forged["fingerprint"] = "../../etc".into();
    assert_eq!(ethos.step("response", &forged).status, 400);
    assert_eq!(home.denials(), ["CARD_INVALID", "INVALID_PARAMS", "NONCE_INVALID", "PROOF_INVALID", "NONCE_INVALID"]);
    // None of that, and no bare challenge, has touched the live token.
    assert_eq!(ethos.send("say hi", Value::Null).result()["text"], "hi");
}

#[test]
fn promise_9_a_peer_disabled_mid_token_or_mid_handshake_is_refused() {
    let (home, _server, ethos) = peered();
    assert_eq!(ethos.send("say hi", Value::Null).result()["text"], "hi");
    let answer = ethos.response(now());
    home.ok(&format!("peer disable {}", ethos.fingerprint()));
    assert_eq!((ethos.send("say hi", Value::Null).code(), ethos.step("response", &answer).status), (-32001, 403));
    assert_eq!(column(&json!(home.audit("--denied --peer eth")), "reason"), ["UNAUTHENTICATED", "PEER_NOT_ALLOWED"]);
}

#[test]
fn delegation_must_be_whole_signed_and_less_than_three_deep() {
    let (home, server, ethos) = peered();
    let send = |depth: u32, signed: Option<u32>| {
        let request =
            ethos.sending(json!({ "skill": "probe", "message": "say hi" }), &ethos.proof("message/send", now()));
        let request = request.header("x-a2a-trace-id", "trace-1").header("x-a2a-delegation-depth", depth);
        let signature = signed
            .map(|depth| ethos.sign(&json!({ "context": "a2a-delegation", "depth": depth, "trace_id": "trace-1" })));
        Response::of(
            signature.into_iter().fold(request, |request, signature| request.header("x-a2a-delegation-sig", signature)),
        )
    };
    assert_eq!(send(2, Some(2)).result()["text"], "hi");
    assert_eq!([send(3, Some(3)).code(), send(0, Some(3)).code(), send(1, None).code()], [-32005; 3]);
    assert_eq!(home.denials(), ["DELEGATION_TOO_DEEP", "DELEGATION_INVALID"]);
    assert_eq!(column(&json!(home.audit("--category a2a.task")), "trace"), ["trace-1"]);

    let alice = server.client("main", &home.token("alice"));
    let deep = alice.rpc_request("SendMessage", json!({ "message": message("say hi", Value::Null) }));
    let deep = deep.header("x-a2a-trace-id", "t").header("x-a2a-delegation-depth", 3);
    assert_eq!(Response::of(deep).refusal(), (403, "DELEGATION_TOO_DEEP"));
}
