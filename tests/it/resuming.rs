//! Durable tasks through a crash, a deploy and a long sleep. `tests/interop/test_resuming.py` kills the server at every
//! step of a guest in each language.

use serde_json::{Value, json};

use crate::support::*;

through_both_views!(promise_12_a_request_that_was_under_way_is_sent_again_only_if_it_changes_nothing);

/// With a durable `reach` that may send anything to the receiver.
fn durable(view: View) -> (Reach, Receiver) {
    let (reach, receiver) = (Reach::agreeable_through(view), Receiver::new());
    reach.home.ok("skill durable reach");
    for method in ["GET", "POST"] {
        reach.home.ok(&format!("grant reach http {method} {} --allow-private", receiver.url("/**")));
    }
    (reach, receiver)
}

/// Kills the server, and starts another.
fn crash(home: &Home, server: Server, alice: &Client) -> (Server, Client) {
    drop(server);
    let server = home.serve();
    let alice = server.client("main", &alice.token);
    (server, alice)
}

fn results(client: &Client, task: &str) -> Vec<Value> {
    serde_json::from_value(client.wait_for_state(task, "COMPLETED").answer_json()).unwrap()
}

fn events(home: &Home, task: &str, event: &str) -> usize {
    home.audit(&format!("--task {task}")).iter().filter(|record| record["event"] == event).count()
}

fn promise_12_a_request_that_was_under_way_is_sent_again_only_if_it_changes_nothing(view: View) {
    let (Reach { home, .. }, receiver) = durable(view);
    let (server, alice) = home.serve_alice();
    let step = |method: &str, path: &str| json!(["http", method, receiver.url(path)]);
    let steps = json!([
        step("POST", "/1"),
        ["append", "out/a", "x"],
        step("GET", "/2"),
        step("POST", "/3"),
        step("POST", "/4")
    ]);
    let task = alice.detach(&steps.to_string());
    receiver.take().answer("200 OK", "first");
    let _held = receiver.take();
    let (server, alice) = crash(&home, server, &alice);
    assert_eq!(receiver.take().answer("200 OK", "second").path(), "/2");
    let held = receiver.take();
    let (_server, alice) = crash(&home, server, &alice);
    assert_eq!([held.path(), receiver.accept().path()], ["/3", "/4"]);

    let results = results(&alice, &task);
    assert_eq!(outcomes(&results), ["ok", "ok", "ok", "Unavailable", "ok"]);
    assert_eq!([&results[0]["ok"]["body"], &results[2]["ok"]["body"]], ["first", "second"]);
    assert!(receiver.has_had_no_more());
    assert_eq!(home.read("out/a"), b"x");
    assert_eq!(events(&home, &task, "task-resume"), 2);
    let story = home.ok(&format!("task explain {task}")).stdout;
    [&format!("POST {}", receiver.url("/3")), "may have happened", "lost"].iter().for_each(|it| assert_has(&story, it));
    home.ok("audit verify");
}

#[test]
fn promise_13_a_confirmed_request_is_not_sent_again_though_it_changes_nothing() {
    let (Reach { home, .. }, receiver) = durable(View::Contract);
    home.ok(&format!("grant reach http GET {} --allow-private --confirm", receiver.url("/**")));
    let (server, alice) = home.serve_alice();
    let task = alice.detach(&json!([["http", "GET", receiver.url("/unsubscribe")]]).to_string());
    home.ok(&format!("confirm allow {}", home.waiting()));
    let _held = receiver.take();
    let (_server, alice) = crash(&home, server, &alice);
    assert_eq!(outcomes(&results(&alice, &task)), ["Unavailable"]);
    assert!(receiver.has_had_no_more());
}

#[test]
fn promise_12_a_labelled_send_that_was_under_way_is_not_sent_again_by_a_retry() {
    let Reach { home, mock } = Reach::new(Received::never_answer);
    home.ok("skill durable reach");
    let (server, alice) = home.serve_alice();
    let send = json!(["send", [{ "peer": "far", "text": "pay", "label": "once", "timeout_ms": 20_000 }]]);
    let task = alice.detach(&json!([send, send]).to_string());
    let sends = || mock.seen().iter().filter(|seen| seen.text.contains("pay")).count();
    wait_until("the first send", || sends() == 1);
    let (_server, alice) = crash(&home, server, &alice);
    assert_has(&results(&alice, &task)[1].to_string(), "may have been delivered");
    assert_eq!(sends(), 1);
}

#[test]
fn promise_12_writes_to_an_open_file_are_not_made_again() {
    let (Reach { home, .. }, receiver) = durable(View::Wasi);
    let (server, alice) = home.serve_alice();
    let more = json!(["go on", "a"]);
    let task = alice
        .detach(&json!([["open to write", "out/a"], more, more, more, ["http", "GET", receiver.url("/")]]).to_string());
    let _held = receiver.take();
    drop(server);
    // As if it had been killed behind the writes, and before any of their answers was saved.
    let event =
        if home.postgres.is_some() { "position('.edit'::bytea IN bytes)" } else { "instr(bytes, x'2e65646974')" };
    home.execute(&format!(
        "DELETE FROM log_chunks WHERE start > (SELECT min(start) FROM log_chunks WHERE {event} > 0);
         UPDATE logs SET length = (SELECT sum(length(bytes)) FROM log_chunks)"
    ));
    let server = home.serve();
    receiver.accept();
    let results = results(&server.client("main", &alice.token), &task);
    assert_eq!(outcomes(&results)[..2], ["ok", "Unavailable"]);
    assert_eq!(home.read("out/a"), b"aaa");
}

#[test]
fn the_operator_is_told_of_a_task_that_cannot_be_resumed_and_it_is_kept() {
    let (Reach { home, .. }, receiver) = durable(View::Contract);
    home.write("docs/large", "x".repeat(3_000_000));
    let (server, alice) = home.serve_alice();
    let read = json!(["read", "docs/large"]);
    let task = alice.detach(&json!([read, read, read, ["http", "GET", receiver.url("/")], ["spin"]]).to_string());
    let _held = receiver.take();
    home.configure("[limits]\nmemory_budget = '24MiB'");
    let (server, alice) = crash(&home, server, &alice);
    server.wait_for_log(&format!("the task {task} is due"));
    home.configure("");
    let _server = crash(&home, server, &alice);
    receiver.accept();
}

#[test]
fn a_prompt_skill_pays_once_for_a_finished_model_call_and_stores_a_key_once() {
    let (home, model) = (Home::new(), Receiver::new());
    home.add_prose(&model.url(""));
    let (server, alice) = home.serve_alice();
    let task = alice.detach("hi");
    let mut calls = function_calls(&[("kv_set", json!({ "key": "k", "value": "v" }))]);
    calls["usage"] = json!({ "total_tokens": 100 });
    model.take().json(calls);
    let held = model.take();
    home.execute("DELETE FROM kv");
    let (_server, alice) = crash(&home, server, &alice);
    let again = model.take();
    assert_eq!(column(&again.body["messages"], "role"), column(&held.body["messages"], "role"));
    again.json(completion("done", 7));

    assert_eq!(alice.wait_for_state(&task, "COMPLETED").answer(), "done");
    assert_eq!(home.count("kv"), 0, "the key was written again");
    let trail = home.audit(&format!("--task {task}"));
    let of_the_task = trail.iter().filter(|record| record["category"] == "a2a.task");
    assert_eq!(of_the_task.filter_map(|record| record["tokens"].as_u64()).sum::<u64>(), 107, "{trail:#?}");
    assert_eq!(events(&home, &task, "kv.set"), 1);
    assert!(model.has_had_no_more());
}

#[test]
fn on_sigterm_a_task_is_suspended_at_its_next_action_and_nothing_is_in_doubt() {
    let (Reach { home, .. }, receiver) = durable(View::Contract);
    let (mut server, alice) = home.serve_alice();
    let waiting =
        alice.begin("reach", &json!(["/1", "/2"].map(|path| json!(["http", "POST", receiver.url(path)]))).to_string());
    let first = receiver.take();
    server.terminate();
    wait_until("it to be unready", || get(&server.admin_url("/readyz")).status == 503);
    first.answer("200 OK", "");
    assert_eq!(server.wait(), Some(0));
    let told = waiting.join().unwrap();
    assert_eq!(told.state(), "WORKING");
    assert!(receiver.has_had_no_more());

    let (_server, alice) = crash(&home, server, &alice);
    assert_eq!(receiver.accept().path(), "/2");
    assert_eq!(outcomes(&results(&alice, told.id())), ["ok", "ok"]);
}

#[test]
fn a_skill_that_is_not_durable_fails_with_its_server_and_keeps_no_log() {
    let (Reach { home, .. }, receiver) = durable(View::Contract);
    home.ok("skill durable reach --off");
    let (server, alice) = home.serve_alice();
    let task = alice.detach(&json!([["http", "POST", receiver.url("/")]]).to_string());
    let _held = receiver.take();
    let (_server, alice) = crash(&home, server, &alice);
    assert_eq!((alice.wait_for_state(&task, "FAILED").failure(), home.count("logs")), ("HOST_RESTARTED", 0));
    assert_has(&home.refused(&format!("task replay {task}")), "writ skill durable");
}

#[test]
fn a_long_sleep_holds_no_instance_and_no_time_limit_and_outlives_its_server() {
    let home = Home::new();
    home.configure("[limits]\nlong_sleep = '1s'\nwaiting_instances = 1");
    home.add_resumable();
    home.ok("skill limit resumable --timeout 3s");
    let (server, alice) = home.serve_alice();
    let for_days = alice.detach("sleep 259200");
    home.wait_for_suspended(1);
    let events = alice.stream("sleep 4").gists();
    assert_eq!(events[1..], ["WORKING", "WORKING asleep", "WORKING awake", "artifact 4", "COMPLETED"]);
    assert_has(&home.ok(&format!("task explain {for_days}")).stdout, "asleep until");

    let task = alice.detach("sleep 2");
    home.wait_for_suspended(2);
    let (_server, alice) = crash(&home, server, &alice);
    assert!(alice.wait_for_state(&task, "COMPLETED").answer().parse::<u32>().unwrap() >= 2);
    let printed = home.ok(&format!("task logs {task}")).stdout;
    assert_eq!(["falling asleep", "woken"].map(|line| printed.matches(line).count()), [1, 1]);

    assert_eq!(alice.rpc("CancelTask", json!({ "id": for_days })).state(), "CANCELED");
    home.wait_for_suspended(0);
    let too_long = alice.send(&format!("sleep {}", 31 * 86_400));
    assert_eq!(too_long.failure(), "TIME_LIMIT");
    assert_has(too_long.status_text(), "sleep for longer than");
}

#[test]
fn a_task_that_loses_its_server_again_and_again_fails_with_that_cause() {
    let (Reach { home, .. }, receiver) = durable(View::Contract);
    home.configure("[limits]\ntask_crashes = 2");
    let (mut server, mut alice) = home.serve_alice();
    let task = alice.detach(&json!([["http", "GET", receiver.url("/")]]).to_string());
    for _ in 0..2 {
        let _held = receiver.take();
        (server, alice) = crash(&home, server, &alice);
    }
    let failed = alice.wait_for_state(&task, "FAILED");
    assert_eq!(failed.failure(), "CRASH_LOOP");
    assert_has(&home.ok(&format!("task explain {task}")).stdout, "CRASH_LOOP: the task has lost its server 2 times");
    assert!(receiver.has_had_no_more());
}

#[test]
fn promise_12_a_guest_that_leaves_its_log_is_stopped_before_it_does_anything() {
    let home = Home::on(None);
    ["init", "agent enable"].iter().for_each(|command| drop(home.ok(command)));
    let receiver = home.add_resumable();
    let (server, alice) = home.serve_alice();
    let task = alice.detach(&format!("read 1 {}", receiver.url("/paid")));
    let _held = receiver.take();
    drop(server);
    // Given another message than it had, the guest acts as one would that is not deterministic.
    let database = home.database();
    let mut log: Vec<u8> =
        database.query_row("SELECT bytes FROM log_chunks WHERE start = 0", [], |row| row.get(0)).unwrap();
    let place = log.windows(5).position(|bytes| bytes == b"/paid").unwrap();
    log[place..place + 5].copy_from_slice(b"/else");
    database.execute("UPDATE log_chunks SET bytes = ?1 WHERE start = 0", [log]).unwrap();

    let server = home.serve();
    let failed = server.client("main", &alice.token).wait_for_state(&task, "FAILED");
    assert_eq!(failed.failure(), "REPLAY_DIVERGED");
    assert!(receiver.has_had_no_more());
}

#[test]
fn a_task_that_outgrows_its_log_goes_on_but_is_not_resumed() {
    let (Reach { home, .. }, receiver) = durable(View::Contract);
    home.configure("[limits]\ntask_log = '64KiB'");
    home.write("docs/large", "x".repeat(100_000));
    let (server, alice) = home.serve_alice();
    let task = alice.detach(&json!([["read", "docs/large"], ["http", "POST", receiver.url("/")]]).to_string());
    let _held = receiver.take();
    assert_eq!(home.count("logs WHERE length < 70000"), 1);
    let (_server, alice) = crash(&home, server, &alice);
    assert_eq!(alice.wait_for_state(&task, "FAILED").failure(), "HOST_RESTARTED");
    assert!(receiver.has_had_no_more());
}

#[test]
fn a_log_holds_no_secret_counts_in_its_callers_quota_and_goes_with_its_task() {
    let home = Home::new();
    let receiver = home.add_resumable();
    home.configure("[limits]\npeer_storage = '64KiB'");
    home.set_secret("bank", "s3cr3t-of-the-bank");
    home.ok(&format!("grant resumable http POST {} --allow-private --secret bank", receiver.url("/**")));
    let (mut server, alice) = home.serve_alice();
    let text = format!("read 0 {}", receiver.url("/"));
    let task = alice.detach(&text);
    let request = receiver.take();
    let echoed = format!("{} {}", request.headers["authorization"], "x".repeat(100_000));
    request.answer("200 OK", &echoed);
    assert_eq!(alice.wait_for_state(&task, "COMPLETED").answer(), "ok");
    assert_eq!(alice.send(&text).refusal(), (429, "STORAGE_FULL"));
    server.stop();
    assert!(echoed.contains("s3cr3t") && !home.holds("s3cr3t"));

    home.configure("[limits]\ntask_retention = '100ms'");
    let server = home.serve();
    let alice = server.client("main", &alice.token);
    let asleep = alice.detach("sleep 1000");
    home.wait_for_suspended(1);
    let later = alice.send("sleep 0");
    wait_until("the finished tasks to be pruned", || alice.get_task(later.id()).code() == -32001);
    assert_eq!(alice.rpc("CancelTask", json!({ "id": asleep })).state(), "CANCELED");
    let rows = ["logs", "log_chunks", "task_usage WHERE bytes != 0"];
    wait_until("nothing to be left", || rows.iter().all(|rows| home.count(rows) == 0));
}

#[test]
fn promise_12_a_task_from_a_backup_is_resumed_only_if_the_operator_says_that_no_server_has_run_since() {
    let reach = crate::confirming::paying(View::Contract);
    let (mut server, alice) = reach.home.serve_alice();
    let task = crate::confirming::until_asked(&alice, json!([crate::confirming::pay(&reach, "a")]));
    server.stop();
    reach.home.ok("backup host.tar");
    for (flag, state, requests) in [("", "FAILED", 0), ("--resume", "COMPLETED", 1)] {
        let other = Home::unmade();
        let said = other.ok(&format!("restore {} {flag}", other.write("host.tar", reach.home.read("host.tar")))).stderr;
        assert_eq!(said.contains("will fail"), flag.is_empty(), "{said}");
        for id in column(&other.json("confirm list"), "id") {
            if other.run(&format!("confirm allow {id}")).code != 0 {
                assert_has(&other.ok(&format!("confirm show {id}")).stdout, "without --resume");
                other.ok(&format!("confirm deny {id}"));
            }
        }
        let server = other.serve();
        server.client("main", &alice.token).wait_for_state(&task, state);
        assert_eq!(reach.requests().len(), requests);
    }
}
