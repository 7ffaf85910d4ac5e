//! A task's life: detached sends, cancelling, several turns, and the operator's commands.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_send_that_does_not_block_returns_a_task_that_is_already_durable() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let sent = alice.send_configured("await go\nreply late", json!({ "returnImmediately": true }));
    assert_eq!(sent.state(), "WORKING");
    alice.send("set go 1").answer();
    assert_eq!(alice.wait_for_state(sent.id(), "COMPLETED").status_text(), "late");

    let id = alice.detach("sleep 600000");
    drop(server);
    assert_eq!(home.serve().client("main", &alice.token).wait_for_state(&id, "FAILED").failure(), "HOST_RESTARTED");
}

#[test]
fn cancel_stops_a_spinning_or_sleeping_guest_and_frees_its_instance() {
    let home = Home::with_probe();
    home.configure("[limits]\ninstances = 1\ncall_timeout = '10m'");
    let (_server, alice) = home.serve_alice();
    for step in ["spin", "sleep 600000"] {
        let mut stream = alice.stream(step);
        let id = stream.opening();
        assert_eq!(alice.rpc("CancelTask", json!({ "id": id })).state(), "CANCELED");
        assert_eq!(stream.gists(), ["WORKING", "CANCELED"]);
        assert_eq!(alice.send("say free").answer(), "free");
        assert_eq!(alice.rpc("CancelTask", json!({ "id": id })).code(), -32002);
    }
    let paused = alice.send("ask x").id().to_owned();
    assert_eq!(alice.rpc("tasks/cancel", json!({ "id": paused })).state(), "canceled");
    assert_eq!(alice.resume(&paused, "say late").code(), -32004);
}

#[test]
fn promise_6_every_operation_on_another_peers_running_task_answers_as_for_a_made_up_id() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let (bob, receiver) = (server.client("main", &home.token("bob --allow-private")), Receiver::new());
    home.ok("peer set alice --allow-private");
    let (id, url) = (alice.detach("await go\nsay done"), receiver.url("/"));
    alice.rpc("CreateTaskPushNotificationConfig", json!({ "taskId": id, "id": "c", "url": url })).result();

    let attempts = |id: &str| {
        let (hook, config) = (json!({ "url": url }), json!({ "id": id, "pushNotificationConfigId": "c" }));
        let mut calls = vec![
            ("SendMessage", json!({ "message": message("say mine", json!({ "taskId": id })) })),
            ("SendStreamingMessage", json!({ "message": message("say mine", json!({ "taskId": id })) })),
            ("CreateTaskPushNotificationConfig", json!({ "taskId": id, "url": url })),
            ("tasks/pushNotificationConfig/set", json!({ "taskId": id, "pushNotificationConfig": hook })),
            ("tasks/pushNotification/set", json!({ "id": id, "pushNotificationConfig": hook })),
            ("tasks/get", json!({ "taskId": id })),
            ("tasks/cancel", json!({ "taskId": id })),
        ];
        let by_id = "GetTask SubscribeToTask CancelTask tasks/get tasks/resubscribe tasks/cancel tasks/pushNotification/get \
                     tasks/pushNotificationConfig/get tasks/pushNotificationConfig/list tasks/pushNotificationConfig/delete";
        calls.extend(by_id.split_whitespace().map(|method| (method, config.clone())));
        let by_task = "GetTaskPushNotificationConfig ListTaskPushNotificationConfigs DeleteTaskPushNotificationConfig";
        calls.extend(by_task.split(' ').map(|method| (method, json!({ "taskId": id, "id": "c" }))));
        let routes = [("GET", ""), ("POST", ":cancel"), ("GET", ":subscribe"), ("GET", "/pushNotificationConfigs")];
        let rest = routes.map(|(method, end)| Response::of(bob.request(method, &format!("/rest/tasks/{id}{end}"))));
        let replies = calls.into_iter().map(|(method, params)| bob.rpc(method, params)).chain(rest);
        replies.map(|reply| (reply.status, reply.text)).collect::<Vec<_>>()
    };
    let answers = attempts(&id);
    assert_eq!(answers, attempts("01a2ae8d-2341-7f98-a6e6-0654318aa8eb"));
    answers.iter().for_each(|(_, text)| assert_has(text, "TASK_NOT_FOUND"));
    assert_eq!(bob.rpc("ListTasks", json!({})).result()["totalSize"], 0);
    assert_eq!((alice.get_task(&id).state(), home.count("tasks"), home.count("webhooks")), ("WORKING", 1, 1));
}

#[test]
fn a_follow_up_with_only_a_task_id_keeps_the_context_and_an_unknown_one_makes_no_task() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let id = alice.send_with("ask x", json!({ "contextId": "mine" })).id().to_owned();
    let done = alice.resume(&id, "request");
    assert_eq!((&done.task()["contextId"], &done.answer_json()["context"]), (&json!("mine"), &json!("mine")));
    assert_eq!(column(&done.task()["history"], "contextId"), ["mine"; 3]);
    assert_eq!((alice.resume("made-up", "say hi").code(), home.count("tasks")), (-32001, 1));
}

#[test]
fn a_0_3_send_blocks_unless_it_says_not_to_and_one_that_says_nothing_is_answered_before_it_gives_up() {
    let home = Home::with_probe();
    home.configure("[limits]\nimplicit_wait = '1ms'");
    let (_server, alice) = home.serve_alice();
    let send = |text, configuration: Value| {
        alice.rpc("message/send", json!({ "message": old_message(text), "configuration": configuration }))
    };
    assert_eq!(send("sleep 400\nsay done", json!({ "acceptedOutputModes": ["text"] })).answer(), "done");
    assert_eq!(send("sleep 400\nsay done", json!({ "blocking": true })).answer(), "done");
    assert_eq!(send("await go", json!({ "blocking": false })).state(), "working");
    assert_eq!(send("await go", Value::Null).state(), "working");
    assert_eq!(alice.rpc("tasks/send", json!({ "description": "await go" })).result()["status"], "running");
}

#[test]
fn the_loan_example_asks_for_what_is_missing_and_streams_its_schedule() {
    let home = Home::new();
    home.ok("skill add example:loan --yes --expose");
    let (_server, alice) = home.serve_alice();
    let asked = alice.send("Plan a loan");
    assert_has(asked.status_text(), "How much");
    assert_has(alice.resume(asked.id(), "$12000 at 600%").status_text(), "rate");
    assert_has(alice.resume(asked.id(), "6%").status_text(), "months");
    let gists = alice
        .open("SendStreamingMessage", json!({ "message": message("24", json!({ "taskId": asked.id() })) }))
        .gists();
    assert_eq!((gists.len(), gists[1].as_str()), (5, "WORKING 24 payments of about 531.85"));
    assert!(gists[2].starts_with("artifact month,payment,interest,balance\n1,531.85,60.00,11528.15\n"), "{gists:?}");
    assert!(gists[3].starts_with("artifact+ 13,") && gists[3].ends_with(",0.00"), "{gists:?}");
}

#[test]
fn the_conformance_example_behaves_by_the_prefix_of_the_message_id() {
    let home = Home::new();
    home.ok("skill add example:conformance --yes --expose");
    let (_server, alice) = home.serve_alice();
    let send = |prefix: &str| alice.send_with("hi", json!({ "messageId": format!("{prefix}-1") }));
    let part = |prefix| send(prefix).task()["artifacts"][0]["parts"][0].clone();
    assert_eq!(send("tck-message-response").result()["message"]["parts"][0]["text"], "Direct message response");
    assert_eq!(part("tck-artifact-text"), json!({ "text": "Generated text content" }));
    assert_eq!(part("tck-artifact-data"), json!({ "data": { "key": "value", "count": 42 } }));
    assert!(part("tck-artifact-file")["raw"].is_string() && part("tck-artifact-file-url")["url"].is_string());
    assert_eq!(
        column(&send("tck-stream-artifact-chunked").task()["artifacts"][0]["parts"], "text"),
        ["chunk-1 ", "chunk-2"]
    );
    let states = ["tck-input-required", "tck-reject-task", "other"].map(|prefix| send(prefix).state().to_owned());
    assert_eq!(states, ["INPUT_REQUIRED", "REJECTED", "COMPLETED"]);
}

#[test]
fn the_operator_lists_reads_watches_answers_and_cancels_any_peers_task() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let bob = server.client("main", &home.token("bob"));
    let (paused, spinning) = (alice.send("set k alices\nask \u{1b}[2J").id().to_owned(), bob.detach("spin"));
    assert_eq!(column(&home.json("task list"), "peer"), ["bob", "alice"]);
    assert_eq!(column(&home.json("task list --state input-required"), "id"), [paused.as_str()]);
    assert_eq!(column(&home.json("task list --peer bob"), "id"), [spinning.as_str()]);
    assert_has(&home.ok("task list --limit 1").stderr, "latest 1 of 2");
    let shown = home.ok(&format!("task get {paused}")).stdout;
    assert!(shown.contains("and then?") && shown.contains("ask \\u{1b}[2J"), "{shown}");

    let mut watching = Server::spawn(&mut home.command(&format!("task watch {paused} --json")));
    assert_has(&watching.read_until(|_| true), "INPUT_REQUIRED");
    let subscriber = alice.subscribe(&paused);
    assert_eq!(Ran::of(home.command(&format!("task reply {paused}")).arg("get k")).expect(0).stdout, "alices\n");
    assert_eq!(subscriber.gists(), ["task INPUT_REQUIRED", "WORKING", "artifact alices", "COMPLETED"]);
    assert_has(&watching.read_until(|line| line.contains("COMPLETED")), "artifactUpdate");
    assert_eq!(watching.wait(), Some(0));
    assert_eq!(home.audit("--peer operator").iter().filter(|record| record["event"] == "message/send").count(), 1);

    home.ok(&format!("task cancel {spinning}"));
    assert_eq!(bob.get_task(&spinning).state(), "CANCELED");
    assert_has(&home.refused(&format!("task watch {spinning}")), "canceled");
    assert_has(&home.refused(&format!("task cancel {spinning}")), "already ended");
    home.ok("agent add other");
    assert_has(&home.refused(&format!("task get {paused} --agent other")), "writ task list");
    home.run(&format!("task reply {paused}")).expect(2);
}
