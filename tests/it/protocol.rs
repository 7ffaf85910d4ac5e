//! JSON-RPC in A2A 1.0 and 0.3: shapes, errors and bad input.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn all_four_kinds_of_part_come_back_in_either_dialect() {
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    let v1 = json!([
        { "text": "a\0é", "metadata": { "k": 1 } },
        { "data": { "n": 9007199254740993_u64 } },
        { "data": [null] },
        { "raw": "+/8=", "filename": "f.bin", "mediaType": "application/octet-stream" },
        { "url": "https://example.com/f", "mediaType": "text/plain" },
    ]);
    let v03 = json!([
        { "kind": "text", "text": "a\0é", "metadata": { "k": 1 } },
        { "kind": "data", "data": { "n": 9007199254740993_u64 } },
        { "kind": "data", "data": { "value": [null] }, "metadata": { "data_part_compat": true } },
        { "kind": "file", "file": { "bytes": "+/8=", "name": "f.bin", "mimeType": "application/octet-stream" } },
        { "kind": "file", "file": { "uri": "https://example.com/f", "mimeType": "text/plain" } },
    ]);
    let sent_new = alice.send_with("", json!({ "parts": v1 }));
    let sent_old = alice.rpc("message/send", json!({ "message": { "messageId": "m", "role": "user", "parts": v03 } }));
    assert_eq!((&sent_old.result()["kind"], sent_old.state()), (&json!("task"), "completed"));
    assert_eq!(sent_old.result()["history"][0]["kind"], "message");
    for sent in [&sent_new, &sent_old] {
        assert_eq!(alice.get_task(sent.id()).result()["artifacts"][0]["parts"], v1);
        assert_eq!(alice.rpc("tasks/get", json!({ "id": sent.id() })).result()["artifacts"][0]["parts"], v03);
    }
    assert_eq!(&sent_new.result()["task"], alice.get_task(sent_new.id()).result());
    assert!(sent_new.task()["status"]["timestamp"].as_str().unwrap().ends_with('Z'));
}

#[test]
fn it_reads_what_protojson_allows() {
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    let message = json!({
        "message_id": "m", "role": 1, "context_id": "c\0é", "task_id": "", "extensions": null, "future": 1,
        "parts": [{ "raw": "-_8", "media_type": "a/b" }, { "data": null }, { "text": "", "url": null }],
    });
    let sent = alice
        .rpc("SendMessage", json!({ "message": message, "configuration": { "history_length": "0" }, "tenant": "" }));
    assert_eq!(
        sent.task()["artifacts"][0]["parts"],
        json!([{ "raw": "+/8=", "mediaType": "a/b" }, { "data": null }, { "text": "" }])
    );
    assert_eq!(sent.task().get("history"), None);
    let got = alice.rpc("GetTask", json!({ "id": sent.id(), "historyLength": 1.0 }));
    assert_eq!((&got.task()["contextId"], &got.task()["history"][0]["messageId"]), (&json!("c\0é"), &json!("m")));
}

#[test]
fn a_request_that_is_malformed_gets_its_own_error_and_makes_no_task() {
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    let send = |more: Value| envelope("SendMessage", json!({ "message": message("hello", more) })).to_string();
    let nested = "[".repeat(200_000) + &"]".repeat(200_000);
    let cases = [
        (String::new(), -32700, "not JSON"),
        ("{\"jsonrpc\":".to_owned(), -32700, "not JSON"),
        ("[".repeat(200_000), -32700, "not JSON"),
        (format!("[{}]", send(json!({}))), -32600, "batches"),
        (r#"{"id":1,"method":"GetTask"}"#.to_owned(), -32600, "jsonrpc"),
        (r#"{"jsonrpc":"2.0","id":1,"method":7}"#.to_owned(), -32600, "method"),
        (r#"{"jsonrpc":"2.0","id":{},"method":"GetTask"}"#.to_owned(), -32600, "`id`"),
        (send(json!({ "parts": [{ "data": "HERE" }] })).replace("\"HERE\"", &nested), -32600, "nested more than 64"),
        (envelope("Explode", json!({})).to_string(), -32601, "Explode"),
        (envelope("SendMessage", json!([])).to_string(), -32602, "must be an object"),
        (envelope("SendMessage", json!({})).to_string(), -32602, "missing field `message`"),
        (envelope("GetTask", json!({ "id": "t", "historyLength": -1 })).to_string(), -32602, "whole number"),
        (send(json!({ "parts": [] })), -32602, "1 to 1000 parts"),
        (send(json!({ "parts": [{ "text": "a", "url": "b" }] })), -32602, "exactly one"),
        (send(json!({ "parts": [{ "raw": "!" }] })), -32602, "base64"),
        (send(json!({ "role": "ROLE_AGENT" })), -32602, "user role"),
        (send(json!({ "messageId": "" })), -32602, "messageId"),
        (send(json!({ "metadata": 1 })), -32602, "JSON object"),
        (send(json!({ "contextId": "c".repeat(257) })), -32602, "256 bytes"),
        (send(json!({ "taskId": "unknown" })), -32001, "no such task"),
    ];
    for (body, code, cause) in cases {
        let response = alice.post(body);
        assert_eq!((response.status, response.code()), (200, code), "{}", response.text);
        assert_has(response.body["error"]["message"].as_str().unwrap(), cause);
        assert_eq!(response.body["error"]["data"][0]["@type"], "type.googleapis.com/google.rpc.ErrorInfo");
    }
    assert_eq!(alice.post(&b"{\"a\":\"\xff\"}"[..]).code(), -32700);
    assert_eq!(home.count("tasks"), 0);
}

#[test]
fn the_envelope_follows_json_rpc_and_the_headers_follow_a2a() {
    let home = Home::new();
    home.ok("skill add example:notes --yes --expose");
    let (_server, alice) = home.serve_alice();
    let mut request = envelope("SendMessage", json!({ "message": message("list", json!({})) }));
    for id in [json!("7"), json!(1798215383163_u64), json!(null)] {
        request["id"] = id.clone();
        assert_eq!(alice.post(format!("\u{feff}{request:#}\r\n")).body["id"], id);
    }
    let post = |path: &str, name: &str, value: &str| {
        Response::of(alice.request("POST", path).header(name, value).json(&request))
    };
    assert_eq!(post("/", "a2a-version", "1.0.1").state(), "COMPLETED");
    assert_eq!(post("", "a2a-version", "2.0").code(), -32009);
    assert_eq!(post("?A2A-Version=9.9", "accept", "*/*").code(), -32009);
    assert_eq!(post("", "content-type", "application/a2a+json; charset=utf-8").state(), "COMPLETED");
    assert_eq!(post("", "content-type", "text/plain").code(), -32005);

    let typed = |media_type| alice.send_with("", json!({ "parts": [{ "text": "list", "mediaType": media_type }] }));
    assert_eq!(typed("Text/Plain; charset=utf-8").state(), "COMPLETED");
    assert_eq!(typed("image/png").refusal(), (200, "CONTENT_TYPE_NOT_SUPPORTED"));
}

#[test]
fn a_body_that_is_too_large_or_too_slow_is_refused_without_waiting_for_it() {
    let home = Home::with_echo();
    home.configure("[limits]\nrequest_body = '64KiB'\nbody_timeout = '1s'\nheader_timeout = '1s'");
    let (server, alice) = home.serve_alice();
    assert_eq!(alice.send(&"x".repeat(2 << 20)).refusal(), (413, "BODY_TOO_LARGE"));

    let exchange = |rest: &str| {
        let (mut stream, mut reply) = (server.connect(), String::new());
        let start = format!("POST /a2a/main HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {}\r\n", alice.token);
        stream.write_all((start + rest).as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    };
    assert_has(&exchange("Content-Length: 999999999999\r\n\r\n"), "BODY_TOO_LARGE");
    assert_has(
        &exchange(&format!("Transfer-Encoding: chunked\r\n\r\nfffff\r\n{}", "x".repeat(70_000))),
        "BODY_TOO_LARGE",
    );
    assert_has(&exchange("Content-Length: 10\r\n\r\n{"), "BODY_TOO_SLOW");
    assert_eq!(exchange("X-Never: ends"), "");
    assert_eq!(server.client("main", &alice.token).send("hello").answer(), "hello");
}

#[test]
fn a_paused_task_resumes_with_its_state_and_a_finished_one_never_reopens() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let asked = alice.send("emit a 1\nask first");
    assert_eq!((asked.state(), asked.status_text()), ("INPUT_REQUIRED", "and then?"));
    let (id, context) = (asked.id(), &asked.task()["contextId"]);
    assert_eq!(alice.send_with("ask x", json!({ "taskId": id, "contextId": "other" })).code(), -32602);

    let again = alice.send_with("append a 2\nask second", json!({ "taskId": id }));
    assert_eq!((again.id(), &again.task()["contextId"]), (id, context));
    let done = alice.send_with("request", json!({ "contextId": context }));
    assert_eq!((done.id(), done.state()), (id, "COMPLETED"));
    assert_eq!(done.task()["artifacts"][0]["parts"], json!([{ "text": "1" }, { "text": "2" }]));
    assert_has(done.task()["artifacts"][1]["parts"][0]["text"].as_str().unwrap(), r#""state":"second""#);
    assert_eq!(
        column(&done.task()["history"], "role"),
        ["ROLE_USER", "ROLE_AGENT", "ROLE_USER", "ROLE_AGENT", "ROLE_USER"]
    );
    assert_eq!(alice.send_with("say more", json!({ "taskId": id })).code(), -32004);
}

#[test]
fn a_skill_may_reply_with_a_bare_message_reject_or_ask_for_authorisation() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let bare = alice.send_with("set k v\nreply hi", json!({ "contextId": "c" }));
    let message = &bare.result()["message"];
    assert_eq!(
        (&message["parts"], &message["contextId"], message.get("taskId")),
        (&json!([{ "text": "hi" }]), &json!("c"), None)
    );
    let after_output = alice.send("emit a 1\nreply hi");
    assert_eq!((after_output.answer(), after_output.status_text()), ("1", "hi"));
    assert_eq!(alice.send("reject no").state(), "REJECTED");
    assert_eq!(alice.send("auth").state(), "AUTH_REQUIRED");
}
