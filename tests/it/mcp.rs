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
