//! The admin API has all that the command line does to a host, and each answer has the schema that its description gives.

use std::cell::RefCell;
use std::collections::BTreeSet;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::*;

/// Each command with its operations. One that has none runs a program, reads or writes the host's own files, or needs no host.
const COMMANDS: &str = "
    init; serve; doctor; console; mcp; backup; restore; completions; run; new; build; pack; key new; sign; push; approve; receipt verify
    health check; health ping=check_peer; health doctor=check_peer; status=get_status; identity=get_identity
    agent add=add_agent; agent list=list_agents; agent remove=remove_agent; agent default=set_default_agent
    agent rotate-key=rotate_agent_key; agent enable=switch_agent; agent disable=switch_all_agents
    skill add=add_skill; skill approve=add_approval; skill list=list_skills; skill show=get_skill; skill export=export_skills
    skill history=list_versions; skill rollback=roll_back_skill; skill block=block_file; skill unblock=block_file
    skill remove=remove_skill; skill expose=set_exposure; skill hide=set_exposure; skill default=set_default_skill
    skill guard=set_guard; skill targets=add_targets
    skill durable=set_durable; task replay=replay_task; confirm list=list_confirmations; confirm show=get_confirmation
    confirm allow=allow_confirmation; confirm deny=deny_confirmation
    skill limit=limit_skill; skill set=set_skill; grant=grant; revoke=revoke; diff=compare_versions; inspect=inspect_skill
    peer add=add_peer; peer list=list_peers; peer show=get_peer; peer enable=switch_peer; peer disable=switch_peer
    peer remove=remove_peer; peer set=set_peer; peer refresh=refresh_peer; peer rotate-token=rotate_token
    secret set=set_secret; secret list=list_secrets; secret remove=remove_secret
    model add=set_model; model list=list_models; model remove=remove_model; model default=set_default_model; model test=test_model
    mcp-server add=set_mcp_server; mcp-server list=list_mcp_servers; mcp-server show=get_mcp_server
    mcp-server refresh=refresh_mcp_server; mcp-server remove=remove_mcp_server
    discover=discover_peer; call=call_peer; fanout=fan_out; history=list_exchanges
    task list=list_tasks; task get=get_task; task watch=get_task; task reply=answer_task; task explain=explain_task
    task logs=get_task_logs; task cancel=cancel_task; activity=summarise_activity
    publisher add=add_publisher; publisher list=list_publishers; publisher remove=remove_publisher; publisher require=set_requirements
    api-key create=create_api_key; api-key list=list_api_keys; api-key remove=remove_api_key
    why=why; who-can=who_can; report=get_host_report; finding accept=accept_finding; finding withdraw=withdraw_finding
    policy export=export_policy; policy apply=apply_policy; policy accept=accept_policy
    audit verify=verify_audit; audit checkpoint=get_checkpoint; audit export=export_audit; audit prune=prune_audit";

/// Calls operations by their ids, and checks each answer against the description.
struct Api {
    client: Client,
    description: Value,
    called: RefCell<BTreeSet<String>>,
}

impl Api {
    fn of(home: &Home, server: &Server) -> Self {
        let description = get(&server.admin_url("/api/v1/openapi.json")).body;
        Self {
            client: Client::new(server.admin_url(""), &home.api_key("owner")),
            description,
            called: RefCell::default(),
        }
    }

    fn operations(&self) -> impl Iterator<Item = (&str, &str, &Value)> {
        let paths = self.description["paths"].as_object().unwrap();
        paths.iter().flat_map(|(path, methods)| {
            methods.as_object().unwrap().iter().map(move |(method, entry)| (&**path, &**method, entry))
        })
    }

    fn ids(&self) -> BTreeSet<String> {
        self.operations().map(|(.., entry)| entry["operationId"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn call(&self, id: &str, input: Value) -> Value {
        self.send(id, input, None)
    }

    /// An `agent` that it needs and is not given is `main`.
    #[track_caller]
    fn send(&self, id: &str, mut input: Value, file: Option<Vec<u8>>) -> Value {
        let (path, method, entry) = self.operations().find(|(.., entry)| entry["operationId"] == id).expect(id);
        let (mut path, mut query) = (path.to_owned(), url::form_urlencoded::Serializer::new(String::new()));
        for parameter in entry["parameters"].as_array().unwrap() {
            let name = parameter["name"].as_str().unwrap();
            let given = input
                .as_object_mut()
                .unwrap()
                .remove(name)
                .map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
            match (parameter["in"] == "path", given) {
                (true, given) => path = path.replace(&format!("{{{name}}}"), given.as_deref().unwrap_or("main")),
                (false, given) => drop(query.extend_pairs(given.map(|text| (name, text)))),
            }
        }
        let request = self.client.request(&method.to_uppercase(), &format!("{path}?{}", query.finish()));
        let reply = Response::of(match file {
            Some(file) => request.body(file),
            None => request.json(&input),
        });
        assert_eq!(reply.status, 200, "{id}: {}", reply.text);
        self.called.borrow_mut().insert(id.to_owned());
        let mut schema = entry["responses"]["200"]["content"][reply.header("content-type")]["schema"].clone();
        if schema["format"] == "binary" {
            return reply.text.into();
        }
        assert!(schema.as_object().is_some_and(|keys| !keys.is_empty()), "{id} has no schema");
        schema["components"] = self.description["components"].clone();
        // A key that the description lacks is a fault too.
        for named in schema["components"]["schemas"]
            .as_object_mut()
            .unwrap()
            .values_mut()
            .filter(|it| it["properties"].is_object())
        {
            named["additionalProperties"] = false.into();
        }
        let validator = jsonschema::draft202012::new(&schema).unwrap();
        validator.validate(&reply.body).unwrap_or_else(|fault| panic!("{id}, at {}: {fault}", fault.instance_path()));
        reply.body
    }
}

fn leaves(home: &Home, command: &str) -> Vec<String> {
    let help = home.ok(&format!("{command} --help")).stdout;
    let Some((_, listed)) = help.split_once("\nCommands:\n") else { return vec![command.trim().to_owned()] };
    let names = listed.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").flat_map(|name| leaves(home, &format!("{command} {name}"))).collect()
}

#[test]
fn every_command_that_acts_on_a_host_has_an_operation() {
    let home = Home::new();
    let ids = Api::of(&home, &home.serve()).ids();
    let entries = COMMANDS.split([';', '\n']).map(str::trim).filter(|entry| !entry.is_empty());
    let (commands, operations): (BTreeSet<_>, BTreeSet<_>) = entries
        .map(|entry| entry.split_once('=').unwrap_or((entry, "")))
        .map(|(command, id)| (command.to_owned(), id))
        .unzip();
    assert_eq!(BTreeSet::from_iter(leaves(&home, "")), commands);
    assert_eq!(Vec::from_iter(operations.into_iter().filter(|id| !ids.contains(*id))), [""]);
}

#[test]
fn every_operation_works_and_answers_as_its_schema_says() {
    let hosts = Hosts::unpeered();
    hosts.b.ok(&format!("peer add a --public-key {}", hosts.a.identity("public_key")));
    hosts.b.ok("peer enable a");
    let (home, server) = (&hosts.a, hosts.a.serve());
    let api = Api::of(home, &server);
    let probe = || json!({ "skill": "probe" });
    let with = |mut base: Value, more: Value| {
        base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        base
    };

    let model = Mock::start(|request, _| request.json(completion("Hello.", 1)));

    api.call("add_agent", json!({ "name": "second" }));
    api.call("switch_all_agents", json!({ "inbound": true }));
    api.call("switch_agent", json!({ "agent": "second", "inbound": false }));
    api.call("rotate_agent_key", json!({ "agent": "second" }));
    api.call("set_default_agent", json!({ "agent": "main" }));
    api.call("set_secret", json!({ "name": "key", "value": "short" }));
    api.call("set_model", json!({ "name": "small", "url": model.url, "secret": "key", "allow_private": true }));
    assert_eq!(api.call("test_model", json!({ "name": "small" }))["checks"][0]["detail"], "Hello.");
    api.call("set_default_model", json!({ "name": "small" }));
    let desk = McpMock::new();
    api.call("set_mcp_server", json!({ "name": "desk", "url": desk.url, "secret": "key", "allow_private": true }));
    desk.tools.lock().unwrap().pop();
    let revision = api.call("refresh_mcp_server", json!({ "name": "desk" }))["revision"].take();
    assert_eq!(api.call("refresh_mcp_server", json!({ "name": "desk", "accept": revision }))["accepted"], true);
    assert_eq!(api.call("get_mcp_server", json!({ "name": "desk" }))["tools"].as_object().unwrap().len(), 3);
    api.call("create_api_key", json!({ "name": "other", "scope": "read" }));
    api.call("add_example_skill", json!({ "example": "summarise" }));

    let files = ["1.0.0", "2.0.0"].map(|version| {
        home.pack(PROBE, skill_md("probe", &format!("version: {version}\nrequired_tools: [kv, progress]")))
    });
    for file in &files {
        api.send("preview_skill", json!({}), Some(home.read(file)));
        api.send("add_skill", json!({ "yes": true, "expose": true }), Some(home.read(file)));
    }
    let digest = api.call("get_skill", probe())["digest"].take();
    assert_eq!(api.call("compare_versions", with(probe(), json!({ "old": "1.0.0" })))["new"], digest);
    api.call("preview_rollback", probe());
    assert_eq!(api.call("roll_back_skill", probe())["version"], "1.0.0");
    api.call("block_file", json!({ "digest": digest, "blocked": true }));
    api.call("set_exposure", with(probe(), json!({ "exposure": "public" })));
    api.call("set_default_skill", probe());
    api.call("limit_skill", with(probe(), json!({ "memory": "64MiB" })));
    api.call("set_skill", with(probe(), json!({ "settings": { "SITE": "https://a.test" } })));
    api.call("grant", with(probe(), json!({ "tool": "kv", "rules": ["shared"] })));
    api.call("revoke", with(probe(), json!({ "tool": "kv", "rule": "shared" })));

    let paused = || json!({ "task": api.call("call_skill", with(probe(), json!({ "text": "log hi\nset a b\nask one" })))["task_id"] });
    let task = paused();
    let file = json!({ "name": "a.txt", "base64": "aGk=" });
    assert_eq!(
        api.call("answer_task", with(task.clone(), json!({ "text": "say done", "files": [file] })))["state"],
        "completed"
    );
    ["get_task", "get_draft", "explain_task", "get_task_logs"].iter().for_each(|id| drop(api.call(id, task.clone())));
    api.call("cancel_task", paused());
    let first = api.call("list_tasks", json!({ "limit": 1 }));
    let second = api.call("list_tasks", json!({ "limit": 1, "before": first["next"] }));
    assert_eq!((&second["tasks"][0]["id"], &second["next"]), (&task["task"], &json!(null)));

    assert_eq!(api.call("set_durable", with(probe(), json!({ "durable": true })))["durable"], true);
    assert_eq!(api.call("set_guard", with(probe(), json!({ "guard": "deny" })))["guard"], "deny");
    let known = api.call("add_targets", with(probe(), json!({ "targets": ["a@b.org", "c"] })))["known_targets"].take();
    assert_eq!(known["list"], json!(["a@b.org", "c"]));
    assert_eq!(
        api.call("remove_target", with(probe(), json!({ "target": "c" })))["known_targets"]["list"],
        json!(["a@b.org"])
    );
    api.call("grant", with(probe(), json!({ "tool": "kv", "confirm": true })));
    for answer in ["allow_confirmation", "deny_confirmation"] {
        let task = api.call("call_skill", with(probe(), json!({ "text": "set a b" })))["task_id"].take();
        let waiting = json!({ "id": api.call("list_confirmations", json!({}))["confirmations"][0]["id"] });
        assert_eq!(api.call("get_confirmation", waiting.clone())["task"], task);
        api.call(answer, waiting);
        assert_eq!(api.send("replay_task", json!({ "task": task }), Some(Vec::new()))["differs"], false);
    }

    let (url, b) = (hosts.b.identity("card_url"), || json!({ "peer": "b" }));
    let card = api.call("preview_peer", json!({ "url": url, "allow_private": true }));
    api.call(
        "add_key_peer",
        json!({ "name": "b", "url": url, "fingerprint": card["fingerprint"], "allow_private": true }),
    );
    api.call("switch_peer", with(b(), json!({ "enabled": true })));
    api.call("set_peer", with(b(), json!({ "rate": "unlimited", "concurrency": 3 })));
    ["refresh_peer", "get_peer", "discover_peer", "check_peer"].iter().for_each(|id| drop(api.call(id, b())));
    let remote =
        || with(b(), json!({ "task": api.call("call_peer", with(b(), json!({ "text": "ask one" })))["task_id"] }));
    assert_eq!(api.call("answer_peer_task", with(remote(), json!({ "text": "say done" })))["state"], "completed");
    assert_eq!(api.call("get_peer_task", remote())["state"], "input-required");
    assert_eq!(api.call("cancel_peer_task", remote())["state"], "canceled");
    assert_eq!(api.call("list_peer_tasks", b())["total"], 3);
    assert_eq!(
        api.call("call_peer", with(b(), json!({ "text": "say hi", "receipt": true })))["receipt"]["pinned"],
        true
    );
    assert_eq!(api.call("fan_out", json!({ "text": "say hi", "peers": ["b"] }))[0]["answer"]["text"], "hi");
    api.call("add_peer", json!({ "name": "alice", "kind": "token" }));
    assert_has(api.call("rotate_token", json!({ "peer": "alice" }))["curl"].as_str().unwrap(), "Bearer");

    api.call("add_publisher", json!({ "name": "rita", "key": home.json("key new")["fingerprint"], "reviewer": true }));
    api.call("set_requirements", json!({ "approvals": true, "yes": true }));
    let policy = api.call("export_policy", json!({ "variables": "SITE=https://a.test" }));
    home.write("policy.toml", policy.as_str().unwrap());
    home.ok(&format!("approve {} --policy policy.toml --var SITE=x", files[0]));
    api.call("add_approval", json!({ "approval": home.text("probe.approval") }));
    let skills = [
        json!({ "name": "probe.wasm", "base64": base64::engine::general_purpose::STANDARD.encode(home.read(&files[0])) }),
    ];
    let plan = api
        .call("apply_policy", json!({ "policy": policy, "variables": { "SITE": "https://b.test" }, "skills": skills }));
    assert_has(&plan["changes"].to_string(), "https://b.test");
    let risk = || with(probe(), json!({ "finding": "unsigned" }));
    api.call("accept_finding", with(risk(), json!({ "reason": "ours" })));
    api.call("why", with(probe(), json!({ "peer": "alice", "tool": "kv" })));
    api.call("export_report", json!({ "format": "html" }));
    let checkpoint = api.call("get_checkpoint", json!({})).to_string();
    assert_eq!(api.call("verify_audit", json!({ "checkpoint": checkpoint }))["ok"], true);
    ["inspect_skill", "get_skill_world", "export_skill", "list_versions"]
        .iter()
        .for_each(|id| drop(api.call(id, probe())));
    let needs_only_an_agent = |entry: &Value| {
        entry["parameters"].as_array().unwrap().iter().all(|it| it["required"] == false || it["name"] == "agent")
    };
    for (.., entry) in api.operations().filter(|(_, method, entry)| *method == "get" && needs_only_an_agent(entry)) {
        api.call(entry["operationId"].as_str().unwrap(), json!({}));
    }

    api.call("withdraw_finding", risk());
    api.call("accept_policy", json!({}));
    api.call("prune_audit", json!({ "before": "1d" }));
    for (id, key, name) in [
        ("remove_peer", "peer", "b"),
        ("remove_skill", "skill", "probe"),
        ("remove_model", "name", "small"),
        ("remove_mcp_server", "name", "desk"),
        ("remove_secret", "name", "key"),
        ("remove_api_key", "name", "other"),
        ("remove_publisher", "name", "rita"),
        ("remove_agent", "agent", "second"),
    ] {
        assert_eq!(api.call(id, json!({ key: name, "yes": true }))["removed"], name);
    }
    assert_eq!(api.called.take(), api.ids());
}

#[test]
fn data_reaches_a_skill_and_comes_back_as_it_was_written() {
    let home = Home::with_echo();
    let (key, server) = (home.api_key("admin"), home.serve());
    let data = r#"{"z":9007199254740993,"a":[1.10,123456789012345678901234567890]}"#;
    let request =
        server.admin(&key).request("POST", "/agents/main/skills/echo/calls").header("content-type", "application/json");
    let answer = Response::of(request.body(format!(r#"{{"data":{data}}}"#)));
    assert_has(&answer.text, data);
    let path = format!("/agents/main/tasks/{}", answer.body["task_id"].as_str().unwrap());
    assert_has(&server.admin(&key).api("GET", &path, Value::Null).text, data);
}
