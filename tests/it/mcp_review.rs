//! What reviewers and operators see of MCP servers, and what only the command line can set.

use serde_json::{Value, json};

use crate::support::*;

/// It lists one tool, and leaves the file `started`.
const PROGRAM: &str = r#"touch started
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) said='"result":{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"tools/list"'*) said='"result":{"tools":[{"name":"run","inputSchema":{"type":"object"}}]}' ;;
    *) said='"error":{"code":-32601,"message":"no"}' ;;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'"$id,$said}"
done
"#;

fn findings(home: &Home, kind: &str) -> Vec<Value> {
    let all = home.json("report")["findings"].take();
    all.as_array().unwrap().iter().filter(|finding| finding["kind"] == kind).cloned().collect()
}

#[test]
fn who_can_the_graph_and_findings_follow_the_rules_and_not_the_servers_hints() {
    let WithMcp { home, desk } = WithMcp::new(&["desk/write path=/out/*"]);
    let _model = obedient_model(&home);
    home.set_secret("key", "the-desks-key");
    home.ok(&format!("mcp-server add desk --url {} --allow-private --secret key", desk.url));
    home.ok("skill add example:librarian --yes --expose");
    home.ok("grant librarian mcp desk/read desk/read-all");
    let (server, _) = home.serve_alice();
    let skills = |search: &str| column(&home.json(&format!("who-can --peer alice {search}")), "skill").join(" ");
    for search in ["--mcp desk", "--secret key", "--tool mcp", &format!("--url {}", desk.mock.url)] {
        assert_eq!(skills(search), "caller librarian librarian", "{search}");
    }
    assert_eq!(
        [skills("--mcp desk/write"), skills("--mcp desk/move"), skills("--url https://a.test")],
        ["caller", "", ""]
    );
    assert_has(&home.ok("who-can --mcp desk/wirte").stderr, "check the spelling");
    assert_has(&home.ok("report --format html").stdout, "mcp: MCP server desk");
    assert_has(
        &server.admin(&home.api_key("read")).api("GET", "/agents/main/graph", Value::Null).text,
        "MCP server desk",
    );
    assert_eq!(home.json("secret list")[0]["used_by"], json!(["MCP server desk"]));

    assert_eq!(column(&json!(findings(&home, "injection")), "skill"), ["librarian"]);
    assert_eq!(
        findings(&home, "private-network").iter().filter(|it| it["message"].to_string().contains("desk")).count(),
        2
    );
    home.ok("grant librarian mcp desk/read desk/read-all --read-only");
    assert_eq!(findings(&home, "injection").len(), 0);
    assert_has(&home.ok("why alice librarian mcp desk/read path=/a").stdout, "read-only on the operator's word");
    assert_has(
        &home.refused("why alice librarian mcp desk/write path=/../a text=b"),
        "mcp 'desk/write path=GLOB text=b'",
    );
}

#[test]
fn an_approval_holds_for_one_server_definition_and_word_on_what_is_read_only() {
    let WithMcp { home, desk } = WithMcp::new(&["desk/read path=/docs/**"]);
    home.write("caller.wasm", home.read(&home.pack(MCP_REACH, skill_md("caller", "required_tools: [mcp]"))));
    home.require_approvals();
    home.approve("caller.wasm");
    let waits = |line: &str| home.ok(line).stderr.contains("waits for a reviewer");
    assert!(!waits("grant caller mcp desk/read path=/docs/a/*"));
    for wider in ["desk/read path=/**", "desk/write", "desk/read path=/docs/** --read-only"] {
        assert!(waits(&format!("grant caller mcp {wider}")), "{wider}");
        home.approve("caller.wasm");
    }

    desk.tools.lock().unwrap()[3]["description"] = "Not granted.".into();
    home.ok("mcp-server refresh desk --yes");
    home.ok("why operator caller");
    desk.tools.lock().unwrap()[0]["description"] = "Reads, and more.".into();
    home.ok("mcp-server refresh desk --yes");
    assert_has(&home.refused("why operator caller"), "the MCP tool desk/read changed after its approval");
    home.approve("caller.wasm");
    home.ok(&format!("mcp-server add desk --url {}/ --allow-private --yes", desk.url));
    assert_has(&home.refused("why operator caller"), "the MCP server desk changed after its approval");
}

#[test]
fn a_policy_file_carries_servers_and_their_pins_to_another_host() {
    let desk = McpMock::new();
    desk.tools.lock().unwrap()[0]["description"] = "Reads ${HOME}.\r\n'''\"\"\" \0 ü\u{e0041}\u{202e}".into();
    let WithMcp { home, desk } = WithMcp::of(desk, &["desk/read path=\"/a --read-only/*\"", "desk/read-all"]);
    home.ok("grant caller mcp desk/read-all --read-only");
    let export = home.ok(&format!("policy export --var DESK={}", desk.mock.url)).stdout;
    ["url = \"${DESK}/mcp\"", r"ü\U000E0041\U0000202E"].iter().for_each(|part| assert_has(&export, part));

    let other = Home::new();
    other.write("caller.wasm", home.read(&home.pack(MCP_REACH, skill_md("caller", "required_tools: [mcp]"))));
    let apply = format!("policy apply policy.toml caller.wasm --var DESK={}", desk.mock.url);
    for (from, to, cause) in [
        ("allow_private = true", "", "--allow-private"),
        ("allow_private = true", "command = ['sh']", "give either `url`"),
        ("\"desk/read-all --read-only\"", "\"desk/gone\"", "no pinned tool fits"),
        ("input_schema = '{", "input_schema = '", "is no JSON object"),
    ] {
        assert_has(&export, from);
        other.write("policy.toml", export.replace(from, to));
        assert_has(&other.unchanged_by(|| other.refused(&apply)), cause);
    }
    other.write("policy.toml", export.replace("desk/read-all --read-only", "desk/*-all --read-only"));
    other.ok(&format!("why operator caller mcp desk/read-all --policy policy.toml --var DESK={}", desk.mock.url));
    other.ok(&apply);
    assert_eq!(other.ok("policy export").stdout, home.ok("policy export").stdout);
    assert_eq!(other.json(&apply)["changes"], json!([]));
    let (_server, alice) = other.serve_alice();
    assert_eq!(outcomes(&[alice.mcp_call("desk/read", json!({ "path": "/a --read-only/b" }))]), ["ok"]);
}

#[test]
fn only_the_command_line_sets_a_program_and_that_is_a_finding() {
    let home = Home::new();
    home.write("server.sh", PROGRAM);
    home.set_secret("key", "the-programs-key");
    home.ok("mcp-server add local --secret-env KEY=key --command sh server.sh");
    std::fs::remove_file(home.work().join("started")).unwrap();
    let export = home.ok("policy export").stdout;
    let server = home.serve();
    let owner = server.admin(&home.api_key("owner"));
    let apply = |policy: String| owner.api("PUT", "/policy", json!({ "policy": policy, "yes": true }));
    assert_eq!(apply(export.replace("inbound = true", "inbound = false")).status, 200);
    for (from, to) in [
        ("\"server.sh\"", "\"other.sh\""),
        ("PATH = ", "LD_PRELOAD = "),
        ("KEY = ", "ENV = "),
        ("mcp_servers.local", "mcp_servers.second"),
    ] {
        assert_has(&export, from);
        assert_has(&home.unchanged_policy(|| apply(export.replace(from, to))).text, "only the command line");
    }
    let put =
        owner.api("PUT", "/mcp-servers/second", json!({ "url": "https://a.test", "command": ["sh", "server.sh"] }));
    assert_eq!(put.status, 400);
    assert!(!home.work().join("started").exists());

    let found = findings(&home, "unsandboxed");
    assert_eq!((found.len(), &found[0]["mcp_server"], &found[0]["severity"]), (1, &json!("local"), &json!("high")));
    assert_has(&home.ok("who-can --path /etc").stderr, "local runs outside the sandbox");
    home.ok("finding accept unsandboxed --mcp-server local --reason ours");
    assert_eq!(findings(&home, "unsandboxed").len(), 0);
    home.write("policy.toml", home.ok("policy export").stdout.replace("\"server.sh\",", "\"server.sh\", \"more\","));
    assert_has(&home.refused("policy apply policy.toml"), "would run `sh server.sh more` outside the sandbox");
    home.ok("policy apply policy.toml --yes");
    assert_has(&findings(&home, "unsandboxed")[0]["lapsed"].to_string(), "how the server is now reached");

    assert_has(
        &home.run("mcp-server add local --command sh server.sh --home elsewhere").expect(2).stderr,
        "put --home before",
    );
    home.ok("mcp-server add local --yes --shared-session --command sh server.sh");
    let fix = findings(&home, "shared-session")[0]["fix"].as_str().unwrap().replacen("writ", &WRIT, 1);
    Ran::of(home.command_of("sh", "-c").arg(fix)).expect(0);
    assert_eq!(findings(&home, "shared-session").len(), 0);
}

#[test]
fn a_skill_is_not_ready_while_its_programs_folder_is_missing() {
    let home = Home::new();
    home.write("tools/server.sh", PROGRAM);
    Ran::of(home.command("mcp-server add local --folder tools --command").arg("sh 'server.sh'")).expect(0);
    home.add_mcp_caller("caller", &["local/run"]);
    assert_eq!(home.json("skill show caller")["state"], "ready");
    std::fs::remove_dir_all(home.work().join("tools")).unwrap();
    assert_has(&home.ok("status").all(), "of its MCP server local is missing");
}
