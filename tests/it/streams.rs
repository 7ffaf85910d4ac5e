//! Streaming sends and subscriptions.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_stream_opens_with_the_task_and_tells_of_progress_while_the_skill_still_runs() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let mut stream = alice.stream("status thinking\nemit a one\nawait go\nappend a two");
    let early: Vec<Value> = stream.by_ref().take(4).collect();
    assert_eq!(
        Vec::from_iter(early.iter().map(gist)),
        ["task SUBMITTED", "WORKING", "WORKING thinking", "artifact one"]
    );
    let (task, chunk) = (&early[0]["task"], &early[3]["artifactUpdate"]);
    assert_eq!((&chunk["taskId"], &chunk["contextId"]), (&task["id"], &task["contextId"]));
    assert_eq!(alice.get_task(task["id"].as_str().unwrap()).state(), "WORKING");
    alice.send("set go 1").answer();
    assert_eq!(stream.gists(), ["artifact+ two", "COMPLETED"]);
}

#[test]
fn a_send_stream_closes_with_its_turn_and_a_bare_reply_is_its_only_event() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    assert_eq!(alice.stream("say hi").gists(), ["task SUBMITTED", "WORKING", "artifact hi", "COMPLETED"]);
    // On a busy machine the skill may take long enough for the caller to be told of the task.
    wait_until("a bare reply", || alice.stream("reply hi").gists() == ["message hi"]);
    assert_eq!(alice.stream("status a\nreply hi").gists(), ["task SUBMITTED", "WORKING", "WORKING a", "COMPLETED hi"]);

    let mut asking = alice.stream("ask x");
    let id = asking.opening();
    assert_eq!(asking.gists(), ["WORKING", "INPUT_REQUIRED and then?"]);
    let resumed = alice.open("SendStreamingMessage", json!({ "message": message("fail no", json!({ "taskId": id })) }));
    assert_eq!(resumed.gists(), ["task WORKING", "FAILED SKILL_FAILED: no"]);
}

#[test]
fn subscribers_stay_through_pauses_and_all_see_the_same_events() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let id = alice.send("emit a one\nask x").id().to_owned();
    let [mut first, second, dropped] = [(); 3].map(|()| alice.subscribe(&id));
    drop(dropped);
    assert_eq!(first.next().unwrap()["task"]["artifacts"][0]["parts"][0]["text"], "one");
    alice.resume(&id, "ask y").result();
    alice.resume(&id, "append a two").answer();
    let events: Vec<Value> = first.collect();
    let gists = Vec::from_iter(events.iter().map(gist));
    assert_eq!(gists, ["WORKING", "INPUT_REQUIRED and then?", "WORKING", "artifact+ two", "COMPLETED"]);
    assert_eq!(Vec::from_iter(second.skip(1)), events);
    assert_eq!(alice.rpc("SubscribeToTask", json!({ "id": id })).code(), -32004);
}

#[test]
fn hanging_up_stops_nothing() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let id = alice.stream("await go\nsay done").opening();
    let blocking = alice.rpc_request("SendMessage", json!({ "message": message("await go\nset gone 1", Value::Null) }));
    let hung_up = blocking.timeout(std::time::Duration::from_millis(500)).send();
    assert!(hung_up.unwrap_err().is_timeout());
    home.wait_for_running(2);
    alice.send("set go 1\nawait gone").answer();
    assert_eq!(alice.wait_for_state(&id, "COMPLETED").answer(), "done");
}

#[test]
fn a_slow_reader_holds_up_nobody_holds_little_memory_and_misses_nothing() {
    let home = Home::with_probe();
    // Room for the output once, and not for the readers to hold it too.
    home.configure("[limits]\nmemory_budget = '64MiB'");
    let (_server, alice) = home.serve_alice();
    let id = alice.send("ask x").id().to_owned();
    let readers = [(); 6].map(|()| alice.subscribe(&id));
    let resume = json!({ "message": message("stream 500 30000", json!({ "taskId": id })) });
    assert_eq!(alice.open("SendStreamingMessage", resume).count(), 502);
    alice.send("grow 40").answer();
    for reader in readers {
        let gists = reader.gists();
        assert_eq!((gists.len(), gists.last().unwrap().as_str()), (503, "COMPLETED"));
    }
}

#[test]
fn a_peer_has_only_so_many_streams_and_one_that_reads_nothing_is_closed() {
    let home = Home::with_probe();
    home.configure("[limits]\npeer_streams = 1\nwrite_timeout = '1s'");
    let (server, alice) = home.serve_alice();
    let id = alice.send("ask x").id().to_owned();
    let (mut stalled, body) = (server.connect(), envelope("SubscribeToTask", json!({ "id": id })).to_string());
    let headers = format!("Authorization: Bearer {}\r\nContent-Type: application/json", alice.token);
    write!(stalled, "POST /a2a/main HTTP/1.1\r\nHost: h\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    stalled.read_exact(&mut [0]).unwrap();
    let another = || alice.rpc("SendStreamingMessage", json!({ "message": message("say hi", Value::Null) }));
    assert_eq!(another().refusal(), (429, "TOO_MANY_STREAMS"));
    alice.resume(&id, "stream 500 30000\nask y").result();
    wait_until("the stalled stream to be closed", || another().status == 200);
}

/// Counted in bytes, since a test cannot count on time. `benches/tasks.rs` has the time.
#[test]
fn ten_times_as_many_chunks_cost_about_ten_times_as_much() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    // A task that is quick enough to end in its first commit has its events in its own row.
    let sql = "SELECT total(length(events)) FROM (SELECT events FROM tasks UNION ALL SELECT events FROM task_events)";
    let stored = || -> f64 { home.database().query_row(sql, [], |row| row.get(0)).unwrap() };
    let [few, many] = [90, 900].map(|chunks| {
        let before = stored();
        let sent: usize = alice.stream(&format!("stream {chunks} 100")).map(|event| event.to_string().len()).sum();
        [sent as f64, stored() - before]
    });
    for ratio in [many[0] / few[0], many[1] / few[1]] {
        assert!((9.0..=10.5).contains(&ratio), "{few:?} {many:?}");
    }
}

#[test]
fn promise_9_a_change_binds_an_open_stream() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let id = alice.send("ask x").id().to_owned();
    let mut stream = alice.subscribe(&id);
    stream.opening();
    home.ok("peer disable alice");
    home.ok(&format!("task reply {id} calls"));
    assert_eq!(stream.gists(), ["error UNAUTHENTICATED"]);
}

#[test]
fn at_shutdown_a_running_stream_finishes_and_an_idle_one_is_told() {
    let home = Home::with_probe();
    let (mut server, alice) = home.serve_alice();
    let (idle, mut running) = (alice.subscribe(alice.send("ask x").id()), alice.stream("sleep 500\nsay done"));
    running.opening();
    server.stop();
    assert_eq!(running.gists(), ["WORKING", "artifact done", "COMPLETED"]);
    assert_eq!(idle.gists(), ["task INPUT_REQUIRED", "error SHUTTING_DOWN"]);
}
