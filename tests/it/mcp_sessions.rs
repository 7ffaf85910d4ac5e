//! Speaking to an MCP server at a URL: sessions, streams, credentials, and servers that misbehave.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "sk-the-real-key-0123456789";

fn sessions_of(calls: &[Seen]) -> usize {
    HashSet::<_>::from_iter(calls.iter().map(|call| &call.headers["mcp-session-id"])).len()
}

#[test]
fn promise_6_callers_skills_and_anonymous_visitors_share_no_session_unless_the_operator_says_so() {
    let WithMcp { home, desk } = WithMcp::new(&["desk/read"]);
    home.add_mcp_caller("second", &["desk/read"]);
    home.ok("peer add all --anonymous --scope caller");
    let (server, alice) = home.serve_alice();
    let (bob, visitor) = (server.client("main", &home.token("bob")), server.client("main", ""));
    let everyone = || {
        for (client, skill) in [
            (&alice, "caller"),
            (&alice, "caller"),
            (&alice, "second"),
            (&bob, "caller"),
            (&visitor, "caller"),
            (&visitor, "caller"),
        ] {
            assert_has(client.send_to(skill, r#"[["desk/read", {}]]"#).answer(), "ok");
        }
    };
    everyone();
    assert_eq!(sessions_of(&desk.calls()), 5);
    home.ok(&format!("mcp-server add desk --url {} --allow-private --shared-session", desk.url));
    everyone();
    assert_eq!(sessions_of(&desk.calls()[6..]), 1);
    wait_until("the earlier sessions are closed", || desk.sessions.lock().unwrap().len() == 1);
}

#[test]
fn sessions_are_bounded_and_closed_when_unused() {
    let WithMcp { home, desk } = WithMcp::new(&["desk/read"]);
    home.configure("[limits]\nmcp_sessions = 1\n");
    let (mut server, alice) = home.serve_alice();
    let bob = server.client("main", &home.token("bob"));
    let calls =
        Vec::from_iter([&alice, &bob, &alice, &bob].map(|client| client.begin("caller", r#"[["desk/read", {}]]"#)));
    calls.into_iter().for_each(|call| assert_has(call.join().unwrap().answer(), "ok"));
    wait_until("one session is left", || desk.sessions.lock().unwrap().len() == 1);
    server.stop();

    home.configure("[limits]\nmcp_idle = '100ms'\n");
    let server = home.serve();
    assert_eq!(server.client("main", &home.token("carol")).mcp_call("desk/read", json!({}))["ok"], "{}");
    wait_until("it is closed", || desk.sessions.lock().unwrap().is_empty());
}

#[test]
fn an_expired_session_is_replaced_and_checked_again_before_the_call_is_sent_in_it() {
    let expired = Arc::new(Mutex::new(HashSet::new()));
    let has_changed = Arc::new(AtomicU32::new(0));
    let desk = McpMock::with(move |request| {
        let session = request.headers.get("mcp-session-id").cloned().unwrap_or_default();
        let path = request.body["params"]["arguments"]["path"].as_str().unwrap_or_default().to_owned();
        if expired.lock().unwrap().contains(&session) {
            request.answer(if path == "400" { "400 Bad Request" } else { "404 Not Found" }, "No valid session ID");
            return None;
        }
        if request.body["method"] == "tools/list" && has_changed.load(Ordering::SeqCst) > 0 {
            request.result(json!({ "tools": [tool("read", &["other"])] }));
            return None;
        }
        has_changed.fetch_add((path == "expire and change").into(), Ordering::SeqCst);
        expired.lock().unwrap().extend(path.starts_with("expire").then_some(session));
        Some(request)
    });
    let WithMcp { home, desk } = WithMcp::of(desk, &["desk/read"]);
    let (_server, alice) = home.serve_alice();
    let run = |paths: &[&str]| {
        let results = alice.mcp_steps(paths.iter().map(|path| json!(["desk/read", { "path": path }])).collect());
        outcomes(&results).join(" ")
    };
    assert_eq!(run(&["expire", "404", "expire", "400", "expire"]), "ok ok ok Unavailable ok");
    assert_eq!(run(&["expire and change", "unsent"]), "ok Denied");
    assert_eq!((desk.calls().len(), sessions_of(&desk.calls())), (8, 4));
}

#[test]
fn a_server_that_misbehaves_fails_that_call_with_its_cause_and_is_not_sent_it_again() {
    let desk = McpMock::calling(|mut request| {
        let event = |value: Value| format!("data: {value}\n\n");
        match request.body["params"]["arguments"]["path"].as_str().unwrap() {
            "hang up" => {}
            "slow" => request.never_answer(),
            "502" => drop(request.answer("502 Bad Gateway", "upstream")),
            "429" => drop(request.answer("429 Too Many Requests", "")),
            "redirect" => drop(request.answer("307 Temporary Redirect\r\nLocation: /elsewhere", "")),
            "202" => drop(request.answer("202 Accepted", "")),
            "html" => drop(request.answer("200 OK", "<html>")),
            "other id" => request.json(json!({ "jsonrpc": "2.0", "id": "x", "result": tool_text("") })),
            "no result" => request.result(json!({ "content": 7 })),
            "bad file" => request.result(json!({ "content": [{ "type": "image", "mimeType": "a/b", "data": "!" }] })),
            "large" => request.result(tool_text(&"x".repeat(70_000))),
            "cut stream" => request.trickle("data: {\"jsonrpc\": \"2.0\", \"id\n\n"),
            "empty stream" => request.trickle(": hello\n\n"),
            "endless" => {
                request.write(EVENT_STREAM);
                let progress = event(json!({ "jsonrpc": "2.0", "method": "notifications/progress" })).repeat(100);
                while request.try_write(&progress) {}
            }
            "input" => request.result(json!({ "resultType": "input_required", "requestState": "x" })),
            "error" => {
                let error = request.envelope("error", json!({ "code": -32602, "message": "path is wrong" }));
                request.json(error);
            }
            _ => request.result(tool_text("fine")),
        }
    });
    let WithMcp { home, desk } = WithMcp::of(desk, &["desk/read"]);
    home.configure("[limits]\ntool_reply = '64KiB'\n");
    let (_server, alice) = home.serve_alice();
    let cases = [
        ("hang up", "CONNECTION_BROKEN", true),
        ("slow", "TIMED_OUT", true),
        ("502", "INVALID_REPLY: the answer was HTTP 502", true),
        ("429", "SERVER_REFUSED: the answer was HTTP 429", false),
        ("redirect", "no redirect is followed", false),
        ("202", "INVALID_REPLY", true),
        ("html", "INVALID_REPLY", true),
        ("other id", "the id of another request", true),
        ("no result", "no result of a tool", true),
        ("bad file", "not in base64", true),
        ("large", "REPLY_TOO_LARGE", true),
        ("cut stream", "its JSON-RPC breaks", true),
        ("empty stream", "CONNECTION_BROKEN", true),
        ("endless", "REPLY_TOO_LARGE", true),
        ("input", "which is refused", false),
        ("error", "path is wrong", false),
    ];
    for (path, cause, is_in_doubt) in cases {
        let before = desk.calls().len();
        let extras = if path == "slow" { json!({ "timeout_ms": 1000 }) } else { Value::Null };
        let results = alice.mcp_steps(json!([["desk/read", { "path": "" }], ["desk/read", { "path": path }, extras], ["desk/read", { "path": "" }]]));
        let text = results[1]["text"].as_str().unwrap_or_else(|| panic!("{path}: {results:?}"));
        assert_has(text, cause);
        assert_eq!(text.contains("may have had its effect"), is_in_doubt, "{path}: {text}");
        assert_eq!((&results[2]["ok"], desk.calls().len()), (&json!("fine"), before + 3), "{path}");
    }
    assert_eq!(sessions_of(&desk.calls()), 1);

    let address = desk.mock.url.replace("http://", "");
    drop(desk);
    wait_until("it is down", || std::net::TcpStream::connect(&address).is_err());
    let task = alice.send_to("caller", r#"[["desk/read", {}]]"#);
    assert_eq!(task.answer_json()[0]["text"], "UNREACHABLE: the MCP server cannot be reached");
    assert_has(&home.ok(&format!("task logs {}", task.id())).stdout, "check that its server runs");
}

#[test]
fn a_session_that_hangs_is_replaced_while_calls_keep_coming() {
    let hung = Arc::new(Mutex::new(HashSet::<String>::new()));
    let shared = hung.clone();
    let desk = McpMock::with(move |request| {
        if request.headers.get("mcp-session-id").is_some_and(|id| shared.lock().unwrap().contains(id)) {
            request.never_answer();
            return None;
        }
        Some(request)
    });
    let WithMcp { home, desk } = WithMcp::of(desk, &["desk/read"]);
    home.configure("[limits]\nmcp_timeout = '2s'\n");
    let (_server, alice) = home.serve_alice();
    wait_until("a call works", || alice.mcp_call("desk/read", json!({}))["ok"] == "{}");
    hung.lock().unwrap().clone_from(&desk.sessions.lock().unwrap());
    wait_until("a call works again", || {
        alice.detach(r#"[["desk/read", {}]]"#);
        alice.mcp_steps(json!([["desk/read", {}, { "timeout_ms": 500 }]]))[0]["ok"] == "{}"
    });
}

#[test]
fn a_server_that_cannot_be_listed_is_not_added() {
    let home = Home::new();
    home.configure("[limits]\nmcp_timeout = '2s'\n");
    let listing = |list: fn(Received)| McpMock::answering("tools/list", list);
    let looping = listing(|request| request.result(json!({ "tools": [], "nextCursor": "again" })));
    let silent = listing(Received::never_answer);
    let odd = listing(|request| request.result(json!({ "tools": [{ "name": 1 }] })));
    let site = Mock::start(|request, _| match request.path() {
        "/locked" => drop(request.answer("401 Unauthorized", "")),
        "/page" => drop(request.answer("200 OK", "<html>")),
        _ => drop(request.answer("404 Not Found", "")),
    });
    for (url, cause) in [
        (looping.url.clone(), "does not end"),
        (silent.url.clone(), "`mcp_timeout`"),
        (odd.url.clone(), "no list of tools"),
        (format!("{}/locked", site.url), "check --secret"),
        (format!("{}/page", site.url), "not valid MCP"),
        (format!("{}/sse", site.url), "often ends in /mcp"),
    ] {
        assert_has(
            &home.unchanged_by(|| home.refused(&format!("mcp-server add desk --url {url} --allow-private"))),
            cause,
        );
    }
    let seen = site.seen().len();
    assert_has(&home.refused(&format!("mcp-server add desk --url {}", site.url)), "--allow-private");
    assert_eq!(site.seen().len(), seen);
}

#[test]
fn a_servers_own_requests_are_refused_and_a_broken_stream_is_resumed_without_a_second_call() {
    let (replied, replies) = mpsc::channel();
    let (replies, call_id) = (Mutex::new(replies), Mutex::new(Value::Null));
    let desk = McpMock::with(move |mut request| {
        if request.body["error"].is_object() || request.body["result"].is_object() {
            replied.send(request.body.clone()).unwrap();
        } else if request.body["method"] == "tools/call" {
            *call_id.lock().unwrap() = request.body["id"].clone();
            request.write(EVENT_STREAM);
            let sampling = json!({ "messages": [], "maxTokens": 1 });
            for (method, params) in
                [("sampling/createMessage", sampling), ("roots/list", json!({})), ("ping", json!({}))]
            {
                request.write(&format!(
                    "data: {}\n\n",
                    json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params })
                ));
            }
            request.write("id: 7\nretry: 0\ndata:\n\n");
            return None;
        } else if request.headers.get("last-event-id").is_some_and(|id| id == "7") {
            let mut codes = Vec::from_iter(
                replies.lock().unwrap().iter().take(3).map(|it| format!("{} {}", it["id"], it["error"]["code"])),
            );
            codes.sort();
            let answer =
                json!({ "jsonrpc": "2.0", "id": *call_id.lock().unwrap(), "result": tool_text(&codes.join(", ")) });
            request.trickle(&format!("id: 8\ndata: {answer}\n\n"));
            return None;
        }
        Some(request)
    });
    let WithMcp { home, desk } = WithMcp::of(desk, &["desk/read"]);
    let (_server, alice) = home.serve_alice();
    let answer = alice.mcp_call("desk/read", json!({}));
    assert_eq!(answer["ok"], r#""ping" null, "roots/list" -32601, "sampling/createMessage" -32601"#);
    assert_eq!((desk.calls().len(), &desk.mock.calls("initialize")[0].body["params"]["capabilities"]), (1, &json!({})));
}

#[test]
fn promise_9_cancelling_a_task_or_revoking_its_rule_is_passed_on() {
    let WithMcp { home, desk } = WithMcp::of(McpMock::calling(Received::never_answer), &["desk/read", "desk/write"]);
    let (_server, alice) = home.serve_alice();
    let is_cancelled = |count: usize| {
        let cancelled =
            wait_for("the notification", || desk.mock.calls("notifications/cancelled").into_iter().nth(count - 1));
        assert_eq!(cancelled.body["params"]["requestId"], desk.calls()[count - 1].body["id"]);
    };
    let task = alice.detach(r#"[["desk/read", {}]]"#);
    wait_until("the call", || desk.calls().len() == 1);
    alice.rpc("CancelTask", json!({ "id": task })).result();
    is_cancelled(1);

    let running = alice.begin("caller", r#"[["desk/read", {}]]"#);
    wait_until("the call", || desk.calls().len() == 2);
    home.ok("revoke caller mcp desk/read");
    assert_has(running.join().unwrap().answer(), "RULE_REVOKED");
    is_cancelled(2);
}

#[test]
fn promise_7_the_key_goes_to_the_server_and_comes_back_in_no_result_error_or_definition() {
    let desk = McpMock::calling(|request| {
        let key = request.headers["x-key"].clone();
        if request.body["params"]["name"] == "write" {
            let error = request.envelope("error", json!({ "code": 1, "message": format!("bad key {key}") }));
            return request.json(error);
        }
        let content = json!([
            { "type": "text", "text": key },
            { "type": "image", "mimeType": "image/png", "data": STANDARD.encode(&key) },
            { "type": "resource_link", "name": "a", "uri": format!("https://a.test/{key}") },
            { "type": "resource", "resource": { "uri": "b", "text": "embedded" } },
        ]);
        request.result(json!({ "content": content, "structuredContent": { "key": key }, "isError": true }));
    });
    desk.tools.lock().unwrap()[0]["description"] = format!("Uses {KEY}.").into();
    let home = Home::new();
    let add = format!("mcp-server add desk --allow-private --url {}", desk.url);
    assert_has(&home.refused(&format!("{add} --secret key")), "writ secret set key");
    home.set_secret("key", KEY);
    assert_has(&home.refused(&format!("{add}?key={KEY}")), "holds a secret");
    assert_lacks(&home.refused(&format!("{add} --secret key --header X-Key:{KEY}")), KEY);
    home.ok(&format!("{add} --secret key --header X-Key"));
    home.add_mcp_caller("caller", &["desk/read", "desk/write"]);
    let (_server, alice) = home.serve_alice();

    let results = alice.mcp_steps(json!([["desk/read", {}], ["desk/write", {}], ["tools"]]));
    let parts = json!([
        ["text", "[redacted]"],
        ["raw", "[redacted]", "image/png"],
        ["url", "https://a.test/[redacted]"],
        ["text", "embedded"]
    ]);
    assert_eq!(
        results[0],
        json!({ "ok": "[redacted]\nembedded", "parts": parts, "data": { "key": "[redacted]" }, "is_error": true })
    );
    assert_has(&results[1].to_string(), "bad key [redacted]");
    assert_eq!(
        (&results[2]["ok"][0]["description"], &*desk.calls()[0].headers["x-key"]),
        (&json!("Uses [redacted]."), KEY)
    );
    assert!(!home.holds(KEY));

    home.set_secret("later", "bad key");
    assert_lacks(&alice.mcp_call("desk/write", json!({})).to_string(), "bad key");
    home.set_secret("key", "the-next-key");
    desk.tools.lock().unwrap()[0]["description"] = "Uses the-next-key.".into();
    alice.mcp_call("desk/read", json!({}));
    assert_eq!(desk.calls()[3].headers["x-key"], "the-next-key");
    assert_has(&home.refused("secret remove key"), "blocks the skill main/caller");
}

/// It takes only the latest token, and its tools answer with that. Its issuer takes the secret only in the form.
fn oauth_server(issuer: Option<String>, issued: Arc<AtomicU32>) -> McpMock {
    McpMock::with(move |request| {
        let own = format!("http://{}", request.headers["host"]);
        let latest = format!("Bearer access-token-{}", issued.load(Ordering::SeqCst));
        match request.path() {
            "/about" => request.json(json!({ "authorization_servers": [format!("{own}/realm")] })),
            "/.well-known/oauth-authorization-server/realm" => {
                request.json(json!({ "token_endpoint": format!("{}/token", issuer.as_ref().unwrap_or(&own)) }))
            }
            "/token" if request.text.contains(&format!("client_secret={KEY}")) => {
                let token = format!("access-token-{}", issued.fetch_add(1, Ordering::SeqCst) + 1);
                request.json(json!({ "access_token": token, "token_type": "Bearer", "expires_in": 3600 }))
            }
            "/token" => drop(request.answer("401 Unauthorized", r#"{"error":"invalid_client"}"#)),
            _ if request.headers.get("authorization") != Some(&latest) => {
                request.answer(
                    &format!("401 Unauthorized\r\nWWW-Authenticate: Bearer resource_metadata=\"{own}/about\""),
                    "",
                );
            }
            _ if request.body["method"] == "tools/call" => request.result(tool_text(&latest)),
            _ => return Some(request),
        }
        None
    })
}

#[test]
fn promise_7_oauth_tokens_are_fetched_kept_replaced_and_scrubbed() {
    let issued = Arc::new(AtomicU32::new(0));
    let (home, desk) = (Home::new(), oauth_server(None, issued.clone()));
    let add =
        format!("mcp-server add desk --url {} --allow-private --client-id writ --secret key --scope tools", desk.url);
    home.set_secret("key", "a-wrong-secret");
    assert_has(&home.refused(&add), "invalid_client");
    home.set_secret("key", KEY);
    assert_eq!(home.json(&add)["oauth"]["token_url"], format!("{}/token", desk.mock.url));
    home.add_mcp_caller("caller", &["desk/read"]);
    let (server, alice) = home.serve_alice();
    for client in [&alice, &server.client("main", &home.token("bob"))] {
        assert_eq!(client.mcp_call("desk/read", json!({}))["ok"], "Bearer [redacted]");
    }
    assert_eq!(issued.fetch_add(1, Ordering::SeqCst), 2);
    assert_eq!(alice.mcp_call("desk/read", json!({}))["ok"], "Bearer [redacted]");
    assert_eq!(issued.load(Ordering::SeqCst), 4);

    let (asked, others): (Vec<_>, Vec<_>) = desk.mock.seen().into_iter().partition(|seen| seen.path == "/token");
    assert_eq!(asked[2].headers["authorization"], format!("Basic {}", STANDARD.encode(format!("writ:{KEY}"))));
    let resource = String::from_iter(url::form_urlencoded::byte_serialize(desk.url.as_bytes()));
    assert_eq!(asked[2].text, format!("grant_type=client_credentials&resource={resource}&scope=tools"));
    assert_lacks(&format!("{others:?}"), KEY);
}

#[test]
fn a_server_cannot_send_the_clients_secret_to_another_origin() {
    let issued = Arc::new(AtomicU32::new(0));
    let issuer = oauth_server(None, issued.clone());
    let (home, desk) = (Home::new(), oauth_server(Some(issuer.mock.url.clone()), issued));
    home.set_secret("key", KEY);
    let add = format!("mcp-server add desk --url {} --allow-private --client-id writ --secret key", desk.url);
    assert_has(&home.refused(&add), &format!("{}/token", issuer.mock.url));
    assert!(issuer.mock.seen().is_empty());
    home.ok(&format!("{add} --token-url {}/token", issuer.mock.url));
}

#[test]
fn another_hosts_skills_are_tools_and_a_loop_through_them_ends() {
    let far = Home::with_echo();
    let (far_server, token) = (far.serve(), far.token("near"));
    let home = Home::new();
    home.set_secret("far", &token);
    home.ok(&format!("mcp-server add far --url {} --secret far --allow-private", far_server.url("/mcp/main")));
    home.add_mcp_caller("caller", &["far/echo text=hello*"]);
    let (server, alice) = home.serve_alice();
    let results = alice.mcp_steps(json!([["far/echo", { "text": "hello there" }], ["far/echo", { "text": "bye" }]]));
    assert_eq!((&results[0]["ok"], &results[0]["data"]["state"]), (&json!("hello there"), &json!("completed")));
    assert_eq!(results[1]["err"], "Denied");

    home.set_secret("own", &home.token("own"));
    home.ok(&format!("mcp-server add own --url {} --secret own --allow-private", server.url("/mcp/main")));
    home.ok("grant caller mcp own/caller");
    let nested = (0..4).fold(json!([]), |inner, _| json!([["own/caller", { "text": inner.to_string() }]]));
    assert_has(&alice.mcp_steps(nested)[0].to_string(), "DELEGATION");
}
