//! The dialects before 1.0, and what particular clients send and need.

use serde_json::{Value, json};

use crate::support::*;

/// The server, and a client at its root for a peer whose default skill is `echo`.
fn serve_root() -> (Home, Server, Client) {
    let home = Home::with_probe();
    for example in ["echo", "health"] {
        home.ok(&format!("skill add example:{example} --yes --expose"));
    }
    let server = home.serve();
    let root = Client::new(server.url(""), &home.token("caller --default-skill echo"));
    (home, server, root)
}

#[test]
fn a_0_3_stream_has_bare_events_marks_the_last_as_final_and_carries_its_own_errors() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let shape =
        |event: Value| format!("{} {} {}", event["kind"], event["status"]["state"], event["final"]).replace('"', "");
    let mut stream = alice.open("message/stream", json!({ "message": old_message("emit a one\nask x") }));
    let id = stream.next().unwrap()["id"].as_str().unwrap().to_owned();
    let shapes = Vec::from_iter(stream.map(shape));
    assert_eq!(
        shapes,
        ["status-update working false", "artifact-update null null", "status-update input-required true"]
    );

    let resubscribed = alice.open("tasks/resubscribe", json!({ "id": id }));
    alice.resume(&id, "reject no").result();
    let shapes = Vec::from_iter(resubscribed.map(shape));
    assert_eq!(shapes, ["task input-required null", "status-update working false", "status-update rejected true"]);
    assert_eq!(alice.open("tasks/resubscribe", json!({ "id": "none" })).gists(), ["error TASK_NOT_FOUND"]);
}

#[test]
fn in_the_early_dialect_the_caller_names_its_tasks_and_the_name_is_its_alone() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let bob = server.client("main", &home.token("bob"));
    let params = |id: &str, text: &str| json!({ "id": id, "sessionId": "s", "message": { "role": "user", "parts": [{ "type": "text", "text": text }] } });
    let asked = alice.rpc("tasks/send", params("t1", "auth"));
    assert_eq!((asked.id(), asked.state(), &asked.task()["sessionId"]), ("t1", "input-required", &json!("s")));
    assert_eq!(alice.rpc("tasks/get", json!({ "id": "t1" })).result(), asked.result());
    assert_eq!(bob.rpc("tasks/get", json!({ "id": "t1" })).code(), -32001);
    assert_eq!(bob.rpc("tasks/send", params("t1", "reply bobs")).status_text(), "bobs");
    assert_eq!(alice.rpc("tasks/send", params("t2", "reject no")).state(), "failed");

    let subscriber = alice.open("tasks/resubscribe", json!({ "id": "t1" }));
    let events: Vec<Value> =
        alice.open("tasks/sendSubscribe", params("t1", "emit a 1\nemit b 2\nappend a 3")).collect();
    let chunk = json!({ "index": 0, "parts": [{ "type": "text", "text": "3" }], "append": true, "lastChunk": false });
    assert_eq!((&events[2]["artifact"]["index"], &events[3]), (&json!(1), &json!({ "id": "t1", "artifact": chunk })));
    assert_eq!((&events[4]["status"]["state"], &events[4]["final"]), (&json!("completed"), &json!(true)));
    assert_eq!(Vec::from_iter(subscriber.skip(1)), events);
    assert_eq!(alice.rpc("tasks/send", params("t1", "say again")).code(), -32004);
}

#[test]
fn pi_finds_the_interface_invents_a_context_and_continues_by_it() {
    let (_home, _server, root) = serve_root();
    let card = root.card().body;
    let interfaces = card["supportedInterfaces"].as_array().unwrap();
    let url = &interfaces.iter().find(|interface| interface["protocolBinding"] == "JSONRPC").unwrap()["url"];
    let pi = Client::new(url.as_str().unwrap().to_owned(), &root.token);
    let send = |pi: &Client, text: &str| {
        let more =
            json!({ "contextId": "ctx-0123456789abcdef", "parts": [{ "text": text, "mediaType": "text/plain" }] });
        let body = json!({ "jsonrpc": "2.0", "id": "task-0123456789abcdef", "method": "SendMessage", "params": { "message": message("", more) } });
        Response::of(pi.request("POST", "").header("a2a-version", "1.0").json(&body))
    };
    let reply = send(&pi, "hello");
    assert_eq!((reply.answer(), &reply.body["id"]), ("hello", &json!("task-0123456789abcdef")));
    let probe = pi.below("/skills/probe");
    assert_eq!(send(&probe, "ask x").id(), send(&probe, "say done").id());
}

#[test]
fn eyas_gets_flat_tasks_at_its_fixed_path() {
    let (_home, _server, root) = serve_root();
    let eyas = root.below("/api/v1/a2a");
    let send = |text: &str, skill: Value| {
        eyas.rpc("tasks/send", json!({ "description": text, "skill": skill })).result().clone()
    };
    let task = send("hi", json!("health"));
    assert_eq!([&task["status"], &task["description"], &task["result"]], ["completed", "hi", "ok"]);
    assert!(task.as_object().unwrap().values().all(Value::is_string));
    assert!(task["createdAt"].as_str() <= task["completedAt"].as_str());
    assert_eq!(eyas.rpc("tasks/get", json!({ "taskId": task["id"] })).result(), &task);

    let federated =
        |agent| format!("<untrusted source=\"federation:a/b\">hi</untrusted>\n[federated-to: writ/{agent}]");
    assert_eq!(send(&federated("health"), Value::Null)["result"], "ok");
    assert_eq!(send(&federated("someone"), Value::Null)["result"], federated("someone"));
    assert_eq!(send("emit a x\nappend a y", json!("probe"))["result"], "xy");
    let stuck = send("ask x", json!("probe"));
    assert_eq!([&stuck["status"], &stuck["error"]], ["failed", "the skill needs more: and then?"]);
    assert_eq!(eyas.rpc("tasks/cancel", json!({ "taskId": stuck["id"] })).result()["status"], "cancelled");
    assert!(eyas.rpc("tasks/get", json!({ "taskId": "t" })).body["error"]["message"].is_string());
}

#[test]
fn trinity_reads_the_root_card_without_a_token_and_gets_the_answer_once() {
    let (_home, server, root) = serve_root();
    let card = get(&server.url("/.well-known/agent-card.json")).body;
    assert_eq!([&card["protocolVersion"], &card["url"]], ["0.3.0", server.url("/a2a/main").as_str()]);
    let trinity = server.client("main", &root.token);
    let message = json!({ "role": "user", "parts": [{ "kind": "text", "text": "hello" }], "messageId": "0123abcd" });
    let reply = Response::of(
        trinity.rpc_request("message/send", json!({ "message": message })).header("accept-encoding", "identity"),
    );
    let task = reply.result();
    assert_eq!(
        (reply.state(), task["status"].get("message"), reply.header("content-encoding")),
        ("completed", None, "")
    );
    assert_eq!(task["artifacts"], json!([{ "artifactId": "result", "parts": [{ "kind": "text", "text": "hello" }] }]));
    assert!(task["contextId"].is_string());
    assert_eq!(trinity.rpc("tasks/get", json!({ "id": task["id"] })).result(), task);
    assert_eq!(trinity.rpc("tasks/get", json!({ "id": "none" })).refusal(), (200, "TASK_NOT_FOUND"));
}

#[test]
fn agenthealth_accepts_the_card_and_both_of_its_probes_in_both_modes() {
    let (_home, server, root) = serve_root();
    let card = root.card().body;
    assert!(
        ["name", "version", "description"].iter().all(|key| card[key].as_str().is_some_and(|text| !text.is_empty()))
    );
    assert!(
        ["defaultInputModes", "defaultOutputModes"]
            .iter()
            .all(|key| card[key].as_array().unwrap().contains(&json!("text/plain")))
    );
    assert_eq!(column(&card["skills"], "id"), ["echo", "health", "probe"]);
    assert!(
        card["skills"]
            .as_array()
            .unwrap()
            .iter()
            .all(|skill| skill["tags"].is_array() && skill["description"].is_string())
    );
    assert!(
        ["streaming", "pushNotifications", "extendedAgentCard"].iter().all(|key| card["capabilities"][key] == true)
    );
    assert_eq!((card["capabilities"]["extensions"][0].get("required"), card.get("security")), (None, None));
    assert_eq!(card["securitySchemes"], json!({ "bearer": { "httpAuthSecurityScheme": { "scheme": "bearer" } } }));
    let interface = json!({ "url": server.url("/a2a/main"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
    assert_eq!((&card["supportedInterfaces"][0], &card["preferredTransport"]), (&interface, &json!("JSONRPC")));

    let checker = server.client("main", &root.token);
    for method in ["GetTask", "tasks/get"] {
        let probe = json!({ "jsonrpc": "2.0", "id": "p", "method": method, "params": { "id": "0123456789abcdef0123456789abcdef" } });
        let reply = checker.post(probe.to_string());
        assert_eq!(
            (reply.status, reply.code(), &reply.body["id"], reply.body.get("result")),
            (200, -32001, &json!("p"), None)
        );
    }
    let configuration = json!({ "acceptedOutputModes": ["text/plain"], "historyLength": 0, "blocking": true, "returnImmediately": false });
    let new = checker.send_configured("ping", configuration.clone());
    assert_eq!((new.state(), new.task().get("history")), ("COMPLETED", None));
    let old = checker.rpc("message/send", json!({ "message": old_message("ping"), "configuration": configuration }));
    assert!(old.task()["kind"] == "task" && old.task()["contextId"].is_string() && old.state() == "completed");
}
