//! Who gets what on `/mcp/{agent}`. The official client is in `tests/interop`.

use serde_json::{Value, json};

use crate::support::*;

pub fn mcp(server: &Server, agent: &str, token: &str, method: &str, params: Value) -> Response {
    let request = Client::new(server.url(&format!("/mcp/{agent}")), token).rpc_request(method, params);
    Response::of(request.header("accept", "application/json, text/event-stream"))
}

#[test]
fn a_token_reaches_its_own_scope_through_the_same_admission_and_audit() {
    let home = Home::with_echo();
    let schema = "required_tools: []\nwrit: {input_schema: {type: object, required: [n]}}";
    for line in [
        "skill add example:notes --yes --expose",
        "skill add example:health",
        "agent add other",
        "agent enable other",
        "peer add all --anonymous",
    ] {
        home.ok(line);
    }
    home.ok(&format!("skill add {} --expose", home.pack(ECHO, skill_md("typed", schema))));
    let (token, key, server) = (home.token("alice --scope echo,health,typed"), home.api_key("chat"), home.serve());
    let tools = |token: &str| mcp(&server, "main", token, "tools/list", json!({})).result()["tools"].clone();
    assert_eq!(
        (column(&tools(&token), "name").join(" "), column(&tools(&key), "name").len()),
        ("echo typed".into(), 4)
    );
    assert_eq!(tools(&token)[1]["inputSchema"]["required"], json!(["n"]));
    assert_eq!(
        [("main", ""), ("other", &token), ("nobody", &token)].map(|(agent, token)| mcp(
            &server,
            agent,
            token,
            "tools/list",
            json!({})
        )
        .status),
        [401, 401, 404]
    );

    let call = |name: &str, arguments: Value| {
        mcp(&server, "main", &token, "tools/call", json!({ "name": name, "arguments": arguments })).result().clone()
    };
    assert_eq!(call("typed", json!({ "n": 1 }))["content"][0]["text"], r#"{"n":1}"#);
    assert_has(&call("typed", json!({})).to_string(), "INVALID_INPUT");
    for name in ["notes", "health"] {
        assert_eq!(
            (call(name, json!({}))["isError"].clone(), call(name, json!({}))),
            (json!(true), call("unknown", json!({})))
        );
    }
    assert_eq!(home.audit("--peer alice --category a2a.task")[0]["skill"], "typed");
    assert!(home.denials().contains(&"FORBIDDEN_SCOPE".to_owned()));
}

#[test]
fn a_wrong_key_does_not_start_the_local_server() {
    let home = Home::new();
    assert_has(
        &Ran::of(home.command("mcp").env("WRIT_API_KEY", home.token("alice"))).expect(1).stderr,
        "UNAUTHENTICATED",
    );
}

fn call(server: &Server, token: &str, name: &str, arguments: Value) -> Value {
    mcp(server, "main/", token, "tools/call", json!({ "name": name, "arguments": arguments })).result().clone()
}

#[test]
fn blank_and_added_arguments_are_no_errors_and_a_misspelled_one_still_is() {
    let home = Home::with_echo();
    let schema =
        "{type: object, additionalProperties: false, properties: {city: {type: string}, days: {type: integer}}}";
    home.ok(&format!(
        "skill add {} --expose",
        home.pack(ECHO, skill_md("typed", &format!("required_tools: []\nwrit: {{input_schema: {schema}}}")))
    ));
    let (server, alice) = home.serve_alice();
    let call = |name: &str, arguments: Value| call(&server, &alice.token, name, arguments);
    let blank =
        || call("echo", json!({ "text": "hi", "data": "", "context_id": "", "task_id": "", "toolCallId": "1" }));
    let (first, second) = (blank(), blank());
    assert_eq!(first["content"], json!([{ "type": "text", "text": "hi" }]));
    assert_ne!(first["structuredContent"]["context_id"], second["structuredContent"]["context_id"]);
    assert_eq!(
        call("typed", json!({ "city": "Oslo", "days": "", "toolCallId": "1" }))["content"][0]["text"],
        r#"{"city":"Oslo"}"#
    );
    for (name, arguments) in [
        ("typed", json!({ "city": "Oslo", "dyas": 2 })),
        ("echo", json!({ "text": "hi", "taskId": "t" })),
        ("echo", json!({ "query": "hi" })),
    ] {
        assert_eq!(call(name, arguments.clone())["isError"], true, "{arguments}");
    }
}

#[test]
fn a_question_names_its_task_in_the_text_and_any_skill_can_be_answered() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    home.add_probe("typed", "writ: {input_schema: {type: object}}");
    let paused = alice
        .send_with("", json!({ "parts": [{ "text": "ask one" }, { "data": {} }], "metadata": { "skillId": "typed" } }));
    let answered = call(&server, &alice.token, "typed", json!({ "task_id": paused.id(), "text": "ask again" }));
    assert_has(answered["content"][0]["text"].as_str().unwrap(), &format!("task_id \"{}\"", paused.id()));
    let tools = mcp(&server, "main", &alice.token, "tools/list", json!({})).result()["tools"].clone();
    assert_eq!(tools[1]["inputSchema"]["properties"]["task_id"]["type"], "string");
}

#[test]
fn a_progress_token_gets_notifications_and_a_cancel_notification_cancels_that_clients_task() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let post = |session: &str, body: Value| {
        let request = Client::new(server.url("/mcp/main"), &alice.token).request("POST", "");
        request.header("accept", "application/json, text/event-stream").header("mcp-session-id", session).json(&body)
    };
    let begin = |session: &str| {
        let params = json!({ "name": "probe", "arguments": { "text": "status begun\nawait go\nsay done" }, "_meta": { "progressToken": "p" } });
        let mut events =
            Events::of(post(session, json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params })));
        events.find(|event| event["params"]["message"] == "begun" && event["params"]["progressToken"] == "p").unwrap();
        events
    };
    let (mine, theirs) = (begin("mine"), begin("theirs"));
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 7 } });
    assert_eq!(post("mine", cancel).send().unwrap().status(), 202);
    assert_eq!(mine.last().unwrap()["structuredContent"]["state"], "canceled");
    alice.send("set go now");
    assert_eq!(theirs.last().unwrap()["content"][0]["text"], "done");
}

#[test]
fn files_come_back_as_images_and_resources() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let content =
        |name: &str| call(&server, &alice.token, "probe", json!({ "text": format!("file {name}") }))["content"].take();
    assert_eq!(content("a.png"), json!([{ "type": "image", "data": "AAE=", "mimeType": "image/png" }]));
    assert_eq!(
        content("a.pdf")[0]["resource"],
        json!({ "uri": "writ:///a.pdf", "mimeType": "application/pdf", "blob": "AAE=" })
    );
}
