//! What becomes of tasks, here and at peers, when their skill or caller is shut out.

use serde_json::json;

use crate::support::*;

#[test]
fn promise_9_whatever_shuts_a_call_out_cancels_it() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    for (stop, undo) in [
        ("revoke probe kv", "grant probe kv"),
        ("peer disable alice", "peer enable alice"),
        ("peer set alice --scope other", "peer set alice --scope probe"),
        ("skill hide probe", "skill expose probe"),
        ("agent disable", "agent enable"),
    ] {
        // One makes no tool call at all, and the other nothing else.
        let tasks = [alice.detach("spin"), alice.detach("await never")];
        home.ok(stop);
        home.wait_for_running(0);
        home.ok(undo);
        assert_eq!(tasks.map(|id| alice.get_task(&id).state().to_owned()), ["CANCELED"; 2], "{stop}");
    }
    let running = alice.begin("probe", "spin");
    home.wait_for_running(1);
    home.ok("peer disable alice");
    assert_eq!(running.join().unwrap().refusal(), (401, "UNAUTHENTICATED"));
}

#[test]
fn promise_6_a_peer_reads_nothing_of_a_skill_that_left_its_scope() {
    let (home, receiver) = (Home::with_probe(), Receiver::new());
    home.ok("skill add example:echo --yes --expose");
    let (_server, alice) = home.serve_alice();
    home.ok("peer set alice --default-skill probe --allow-private");
    let (kept, paused) = (alice.send_to("echo", "hi"), alice.send("ask one"));
    let retry = || {
        Response::of(
            alice
                .rpc_request("SendMessage", json!({ "message": message("say once", json!({})) }))
                .header("idempotency-key", "k"),
        )
    };
    let finished = retry();
    alice.rpc("CreateTaskPushNotificationConfig", json!({ "taskId": paused.id(), "url": receiver.url("/") })).result();
    let mut stream = alice.subscribe(paused.id());
    stream.next().unwrap();
    let waiting = alice.begin("probe", "emit a private\nspin");
    home.wait_for_running(1);

    home.ok("peer set alice --scope echo --default-skill echo");
    assert_eq!(waiting.join().unwrap().refusal().1, "FORBIDDEN_SCOPE");
    assert_has(&format!("{:?}", stream.next()), "FORBIDDEN_SCOPE");
    for method in ["GetTask", "CancelTask", "SubscribeToTask", "ListTaskPushNotificationConfigs"] {
        assert_eq!(
            alice.rpc(method, json!({ "id": paused.id(), "taskId": paused.id() })).refusal().1,
            "TASK_NOT_FOUND"
        );
    }
    assert_eq!([retry(), alice.resume(finished.id(), "say hi")].map(|reply| reply.status), [403, 403]);
    let listed = alice.rpc("ListTasks", json!({}));
    assert_eq!(
        (column(&listed.result()["tasks"], "id"), &listed.result()["totalSize"]),
        (vec![kept.id().to_owned()], &json!(1))
    );
    home.ok(&format!("task cancel {}", paused.id()));
    wait_until("the push to be dropped", || home.denials().contains(&"PEER_SHUT_OUT".to_owned()));
    assert!(receiver.has_had_no_more());

    home.ok("peer set alice --scope echo,probe");
    assert_eq!(
        (alice.get_task(finished.id()).answer(), &alice.rpc("ListTasks", json!({})).result()["totalSize"]),
        ("once", &json!(4))
    );
}

#[test]
fn cancelling_a_task_cancels_the_remote_tasks_that_it_started() {
    let (reach, far) = (Reach::agreeable(), Home::with_probe());
    let (home, token) = (&reach.home, far.token("near"));
    let far_server = far.serve();
    home.set_secret("far", &token);
    home.ok(&format!("peer add real --url {} --secret far --allow-private", far_server.url("/a2a/main")));
    home.ok("peer enable real");
    home.ok("grant reach a2a-send real");
    let (_server, alice) = home.serve_alice();
    let send = |text: &str, wait: bool| json!(["send", [{ "peer": "real", "text": text, "wait": wait }]]);
    let steps =
        json!([send("say done", true), send("ask one", true), send("sleep 600000", false), send("sleep 600000", true)]);

    let stops: [&dyn Fn(&str); 3] = [
        &|id| drop(alice.rpc("CancelTask", json!({ "id": id })).result().clone()),
        &|id| drop(home.ok(&format!("task cancel {id}"))),
        &|_| drop(home.ok("peer disable alice")),
    ];
    for (stop, round) in stops.into_iter().zip(1..) {
        let id = alice.detach(&steps.to_string());
        far.wait_for_running(2);
        stop(&id);
        wait_until("the remote tasks to be canceled", || far.count("tasks WHERE state = 'canceled'") == 3 * round);
        assert_eq!(far.count("tasks WHERE state = 'completed'"), round);
    }
    let cancels = home.audit("--category a2a.out").into_iter().filter(|record| record["event"] == "tasks/cancel");
    assert_eq!(cancels.count(), 9);
}
