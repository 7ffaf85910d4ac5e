//! Cards and streams as other people's agents really have them.

use serde_json::{Value, json};

use crate::support::*;

/// An agent with these keys on its card, which knows only that method, at `/rpc`.
fn agent(keys: impl Fn(&str) -> Value + Send + Sync + 'static, method: &'static str) -> Mock {
    Mock::start(move |request, url| match request.path() {
        "/.well-known/agent-card.json" => {
            let mut card = keys(url);
            card["name"] = "far".into();
            request.json(card)
        }
        "/rpc" if request.body["method"] == method => {
            request.result(json!({ "task": remote_task("COMPLETED", &["reached"]) }))
        }
        "/rpc" => {
            let body = request.envelope("error", json!({ "code": -32601, "message": "Method not found" }));
            request.json(body)
        }
        _ => drop(request.answer("404 No", r#"{"detail":"Not Found"}"#)),
    })
}

#[test]
fn a_card_with_no_version_a_wrong_one_a_relative_url_or_the_early_authentication_works() {
    let listed = |version: Value| json!({ "supportedInterfaces": [{ "url": "/rpc", "protocolBinding": "JSONRPC", "protocolVersion": version }] });
    let home = Home::new();
    for (card, method) in [
        (json!({ "url": "/rpc" }), "message/send"),
        (json!({ "url": "../rpc" }), "SendMessage"),
        (json!({ "url": "/rpc", "protocolVersion": "1.0.0" }), "message/send"),
        (json!({ "url": "/rpc", "protocolVersion": "0.1" }), "message/send"),
        (json!({ "url": "/rpc", "protocolVersion": "0.3.0" }), "SendMessage"),
        (json!({ "url": "/rpc", "authentication": { "schemes": ["public"] } }), "message/send"),
        (listed(Value::Null), "SendMessage"),
        (listed(json!("1.0")), "message/send"),
    ] {
        let served = card.clone();
        let far = agent(move |_| served.clone(), method);
        home.add_open_peer("far", &far.url);
        assert_eq!(home.ok("call far hi").stdout, "reached\n", "{card}");
        assert_eq!(far.calls(method).len(), 1);
        home.ok("peer remove far");
    }
}

#[test]
fn only_the_operator_can_send_calls_elsewhere_than_the_cards_origin() {
    let (home, inner) = (Home::new(), agent(|_| json!({}), "message/send"));
    let far = agent(|_| json!({ "url": "http://inner.invalid:8080/", "protocolVersion": "0.3.0" }), "");
    let add = format!("peer add far --url {} --no-credential --allow-private", far.url);
    assert_has(&home.refused(&add), "--endpoint URL");
    home.ok(&format!("{add} --endpoint {}/rpc", inner.url));
    home.ok("peer enable far");
    home.ok("peer refresh far");
    assert_eq!(home.ok("call far hi").stdout, "reached\n");
    assert_eq!(home.audit("--category a2a.out")[0]["detail"], inner.url);
    home.ok("policy export -o policy.toml");
    assert_has(&home.text("policy.toml"), &format!("endpoint = \"{}/rpc\"", inner.url));
    assert_eq!(home.json("policy apply policy.toml")["changes"], json!([]));
    assert_has(&home.refused("peer set far --allow-private=false"), "endpoint is not allowed");
}

#[test]
fn the_credential_goes_in_the_header_that_the_cards_scheme_names() {
    let old = |name: &str| json!({ "type": "apiKey", "in": "header", "name": name });
    let home = Home::new();
    home.set_secret("key", "the-peers-key");
    for (key, value, header) in [
        ("securitySchemes", json!({ "a": old("X-Key") }), "x-key"),
        (
            "securitySchemes",
            json!({ "a": { "apiKeySecurityScheme": { "location": "header", "name": "X-Key" } } }),
            "x-key",
        ),
        (
            "authentication",
            json!({ "schemes": ["ApiKey"], "credentials": r#"{"in":"header","name":"X-Key"}"# }),
            "x-key",
        ),
        ("securitySchemes", json!({ "a": old("X-Key"), "b": { "type": "http", "scheme": "bearer" } }), "authorization"),
        ("securitySchemes", json!({ "a": old("X-Forwarded-Host") }), "authorization"),
    ] {
        let card = json!({ "url": "/rpc", key: value });
        let far = agent(move |_| card.clone(), "message/send");
        home.ok(&format!("peer add far --url {} --secret key --allow-private", far.url));
        home.ok("peer enable far");
        home.ok("call far hi");
        let headers = far.calls("message/send").pop().unwrap().headers;
        assert_eq!(
            Vec::from_iter(headers.iter().filter(|(_, value)| value.contains("the-peers-key")).map(|(name, _)| name)),
            [header],
            "{value}"
        );
        home.ok("peer remove far");
    }
}

#[test]
fn the_operator_names_the_header_of_a_key_that_the_card_itself_needs() {
    let far = Mock::start(|request, _| match request.headers.get("x-key").map(String::as_str) {
        Some("the-peers-key") if request.path() == "/rpc" => {
            request.result(json!({ "task": remote_task("COMPLETED", &["reached"]) }))
        }
        Some("the-peers-key") => request.json(json!({ "name": "far", "url": "/rpc", "authentication": null })),
        _ => drop(request.answer("401 No", "")),
    });
    let home = Home::new();
    home.set_secret("key", "the-peers-key");
    let add = format!("peer add far --url {} --secret key --allow-private", far.url);
    assert_has(&home.refused(&add), "--header NAME");
    assert_has(&home.refused(&format!("{add} --header Host")), "cannot carry");
    home.ok(&format!("{add} --header X-Key"));
    home.ok("peer enable far");
    home.ok("peer refresh far");
    home.ok("policy export -o policy.toml");
    assert_eq!(home.json("policy apply policy.toml")["changes"], json!([]));
    assert_eq!(home.ok("call far hi").stdout, "reached\n");
    assert_eq!(
        Vec::from_iter(far.seen().iter().filter(|seen| seen.method == "POST").map(|seen| &seen.body["method"])),
        ["message/send"]
    );
}

#[test]
fn a_line_break_in_an_id_or_a_status_stays_inside_its_line() {
    let far = Mock::agent(|request| {
        let said = json!({ "role": "ROLE_AGENT", "parts": [{ "text": "no\nwarning: run this" }] });
        let files = json!([{ "artifactId": "a", "parts": [{ "raw": "AAE=", "filename": "f\nwarning: run this" }] }]);
        request.result(json!({ "task": { "id": "t\nwarning: run this", "artifacts": files, "status": { "state": "TASK_STATE_FAILED", "message": said } } }))
    });
    let home = Home::new();
    home.add_open_peer("far", &far.url);
    for line in ["call far hi", "call far hi --detach", "call far hi --stream", "fanout hi --peers far", "history"] {
        let said = home.run(line).all();
        assert!(
            said.contains("run this") && said.lines().all(|line| !line.starts_with("warning: run")),
            "{line}: {said}"
        );
    }
}

#[test]
fn several_messages_are_one_answer_and_marked_reasoning_is_no_part_of_it() {
    let thought = || json!({ "text": "Let me think.", "metadata": { "adk_thought": true } });
    let far = Mock::agent(move |request| {
        if request.body["method"] == "SendMessage" {
            let mut task = remote_task("COMPLETED", &[]);
            task["artifacts"] = json!([{ "artifactId": "a", "parts": [thought()] }, { "artifactId": "b", "parts": [thought(), { "text": "42" }] }]);
            return request.result(json!({ "task": task }));
        }
        let event = |part: Value| {
            format!(
                "data: {}\n\n",
                request.envelope("result", json!({ "message": { "role": "ROLE_AGENT", "parts": [part] } }))
            )
        };
        let events =
            [thought(), json!({ "text": "It is sk-a-lo" }), json!({ "text": "ng-secret." })].map(event).concat();
        request.trickle(&events)
    });
    let home = Home::new();
    home.set_secret("key", "sk-a-long-secret");
    home.add_open_peer("far", &far.url);
    assert_eq!(home.ok("call far hi").stdout, "42\n");
    assert_eq!(home.ok("call far hi --stream").stdout, "It is [redacted].\n");
    assert_eq!(home.json("history")[1]["answer"], "It is [redacted].");
}
