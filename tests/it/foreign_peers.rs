//! Calls to servers that are not Writ: their dialects, their streams, and the ways in which they fail.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::support::*;

fn calling(mock: &Mock) -> Home {
    let home = Home::new();
    home.add_open_peer("mock", &mock.url);
    home
}

fn events(request: &Received, results: &[Value], end: &str) -> String {
    let event =
        |result: &Value| format!(": comment{end}data: {}{end}{end}", request.envelope("result", result.clone()));
    results.iter().map(event).collect()
}

fn chunk(text: &str, append: bool) -> Value {
    json!({ "artifactUpdate": { "taskId": "t1", "append": append, "artifact": { "artifactId": "a", "parts": [{ "text": text }] } } })
}

#[test]
fn events_are_read_whatever_ends_their_lines_and_a_byte_at_a_time() {
    let mock = Mock::agent(|request| {
        let end = request.body["params"]["message"]["parts"][0]["text"]
            .as_str()
            .unwrap()
            .replace("CR", "\r")
            .replace("LF", "\n");
        let done = json!({ "statusUpdate": { "taskId": "t1", "status": { "state": "TASK_STATE_COMPLETED" } } });
        let text = events(
            &request,
            &[json!({ "task": remote_task("WORKING", &[]) }), chunk("café ", false), chunk("✓", true), done],
            &end,
        );
        request.trickle(&text.replace(r#","result":"#, &format!(",{end}data: \"result\":")));
    });
    let home = calling(&mock);
    for end in ["LF", "CRLF", "CR"] {
        assert_eq!(home.ok(&format!("call mock {end} --stream")).stdout, "café ✓\n");
    }
    assert!(mock.calls("GetTask").is_empty());
}

#[test]
fn a_stream_that_ends_early_is_followed_up_and_never_taken_for_success() {
    let looks = AtomicU32::new(0);
    let mock = Mock::agent(move |request| match request.body["method"].as_str().unwrap() {
        "SendStreamingMessage" => {
            let text = events(&request, &[json!({ "task": remote_task("WORKING", &[]) }), chunk("one ", false)], "\n");
            request.trickle(&(text + "data: {\"cut"));
        }
        "GetTask" if looks.fetch_add(1, Ordering::SeqCst) == 0 => {
            request.result(remote_task("COMPLETED", &["one ", "two"]))
        }
        _ => request.result(json!({ "id": "another", "status": { "state": "TASK_STATE_COMPLETED" } })),
    });
    let home = calling(&mock);
    assert_eq!(home.ok("call mock hi --stream").stdout, "one two\n");
    assert_has(&home.refused("call mock hi --stream"), "its task t1 had not ended");
    assert_eq!(mock.calls("SendStreamingMessage").len(), 2);
}

#[test]
fn a_send_is_repeated_only_where_that_is_safe_and_doubt_is_said() {
    let limited = AtomicU32::new(0);
    let mock =
        Mock::agent(move |request| match request.body["params"]["message"]["parts"][0]["text"].as_str().unwrap() {
            "broken" => drop(request),
            "silent" => request.never_answer(),
            "proxy" => drop(request.answer("503 Unavailable", "<html>")),
            "garbage" => drop(request.answer("200 OK", "<html>")),
            "another" => request
                .json(json!({ "jsonrpc": "2.0", "id": "other", "result": { "task": remote_task("COMPLETED", &[]) } })),
            "denied" => drop(request.answer("403 Forbidden", "")),
            "moved" => drop(request.answer("307 Moved\r\nLocation: /elsewhere", "")),
            _ if limited.fetch_add(1, Ordering::SeqCst) < 2 => drop(request.answer("429 Slow\r\nRetry-After: 0", "")),
            _ => request.result(
                json!({ "message": { "messageId": "m", "role": "ROLE_AGENT", "parts": [{ "text": "at last" }] } }),
            ),
        });
    let home = calling(&mock);
    for (text, reason, doubt) in [
        ("broken", "CONNECTION_BROKEN", true),
        ("silent --timeout 3s", "TIMED_OUT", true),
        ("proxy", "INVALID_REPLY", true),
        ("garbage", "INVALID_REPLY", true),
        ("another", "INVALID_REPLY", true),
        ("denied", "PEER_REFUSED", false),
        ("moved", "PEER_REFUSED", false),
    ] {
        let (before, ran) = (mock.calls("SendMessage").len(), home.run(&format!("call mock --json {text}")).expect(1));
        assert_eq!(
            json!([ran.json()["reason"], ran.stderr.contains("may have been delivered")]),
            json!([reason, doubt]),
            "{text}"
        );
        assert_eq!(mock.calls("SendMessage").len(), before + 1, "{text}");
    }
    assert_eq!(home.ok("call mock limited").stdout, "at last\n");
    drop(mock);
    let said = home.refused("call mock hi");
    assert_has(&said, "UNREACHABLE");
    assert_lacks(&said, "may have been delivered");
}

#[test]
fn a_card_cannot_send_calls_to_another_origin_and_a_reply_is_capped() {
    let elsewhere = Receiver::new();
    let url = elsewhere.url("");
    let misleading = Mock::start(move |request, _| request.json(card(&url)));
    let home = Home::new();
    assert_has(
        &home.refused(&format!("peer add --url {} --no-credential --allow-private", misleading.url)),
        "sends calls to",
    );
    assert!(elsewhere.has_had_no_more());

    let large =
        Mock::agent(|request| request.result(json!({ "task": remote_task("COMPLETED", &[&"x".repeat(5_000)]) })));
    home.add_open_peer("large", &large.url);
    home.configure("[limits]\noutbound_reply = \"4KiB\"");
    assert_has(&home.refused("call large hi"), "REPLY_TOO_LARGE");
}

#[test]
fn pi_is_understood_with_its_bare_tasks_and_its_own_events() {
    let mock = Mock::agent(|request| {
        let task = remote_task("COMPLETED", &["pong\u{1b}[2J"]);
        let text = events(
            &request,
            &[json!({ "statusUpdate": task }), json!({ "artifactUpdate": task["artifacts"][0] })],
            "\n",
        );
        if request.body["method"] == "SendMessage" { request.result(task) } else { request.trickle(&text) }
    });
    let home = calling(&mock);
    for line in ["call mock ping", "call mock ping --stream"] {
        assert_eq!(home.ok(line).stdout, "pong\\u{1b}[2J\n");
    }
    assert_lacks(&home.ok("history").stdout, "\u{1b}");
}

#[test]
fn eyas_is_told_from_its_card_and_polled() {
    let polls = AtomicU32::new(0);
    let mock = Mock::start(move |request, url| {
        match request.path() {
        "/api/v1/a2a" if polls.fetch_add(1, Ordering::SeqCst) < 2 => request.result(json!({ "id": "t", "status": "running" })),
        "/api/v1/a2a" => request.result(json!({ "id": "t", "status": "completed", "result": "found" })),
        "/" => drop(request.answer("404 No", "")),
        _ => request.json(json!({ "name": "EYAS", "url": url, "capabilities": { "streaming": true }, "authentication": { "schemes": ["bearer"] } })),
    }
    });
    let home = calling(&mock);
    assert_eq!(home.ok("call mock/research this --stream").stdout, "found\n");
    assert_eq!(mock.calls("tasks/send")[0].body["params"], json!({ "description": "this", "skill": "research" }));
    assert_eq!(mock.calls("tasks/get")[1].body["params"], json!({ "taskId": "t" }));
    assert_has(&home.refused("call mock more --context c"), "cannot continue");
}

#[test]
fn a_0_3_agent_and_one_with_only_http_json_are_called_as_their_cards_say() {
    let b = Home::with_probe();
    let (server, alice) = b.serve_alice();
    let to = server.url("");
    let rest_only = Mock::start(move |request, url| {
        let interface = json!({ "url": format!("{url}/a2a/main"), "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0", "tenant": "rest" });
        if request.path().ends_with(".json") {
            return request.json(json!({ "supportedInterfaces": [interface], "capabilities": { "streaming": true } }));
        }
        let reply = Seen::of(&request).send_to(&to);
        request.answer(&format!("{} OK\r\nContent-Type: {}", reply.status, reply.header("content-type")), &reply.text);
    });
    let home = Home::new();
    home.run_fed("secret set token", &alice.token).expect(0);
    for (name, url, protocol) in
        [("old", server.url("/a2a/main/v0.3"), "0.3"), ("rest", rest_only.url.clone(), "1.0-rest")]
    {
        assert_eq!(
            home.json(&format!("peer add {name} --url {url} --secret token --allow-private"))["protocol"],
            protocol
        );
        home.ok(&format!("peer enable {name}"));
        assert_eq!(home.run_with(&format!("call {name}"), "data [1]").expect(0).stdout, "[1]\n");
        assert_eq!(home.run_with(&format!("call {name} --stream"), "stream 3 1").expect(0).stdout, "xxx\n");
        let id = home.run_with(&format!("call {name} --detach"), "sleep 600000").expect(0).stdout;
        home.ok(&format!("task cancel {id} --peer {name}"));
        assert_has(&home.ok(&format!("task get {id} --peer {name}")).stdout, "canceled");
    }
    assert_eq!(home.json("task list --peer rest --state canceled").as_array().unwrap().len(), 2);
    assert_has(&home.refused("task list --peer old"), "writ history");
}
