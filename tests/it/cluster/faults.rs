//! Servers that die or freeze, and a database that goes away.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, RwLock};

use rustix::process::Signal;
use serde_json::json;

use super::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dead_servers_tasks_end_and_its_pushes_are_taken_over_while_a_live_ones_go_on() {
    let (cluster, receiver) = (Cluster::new("lease = '5s'\npush_timeout = '2s'"), Receiver::new());
    let dying = cluster.node();
    let hook = json!({ "returnImmediately": true, "taskPushNotificationConfig": { "url": receiver.url("/") } });
    let lost = dying.alice.send_configured("sleep 600000", hook);
    let _unanswered = receiver.take();
    dying.server.signal(Signal::KILL);

    let living = cluster.node();
    let running = living.alice.detach("await go\nsay finished");
    // A notification arrives at least once.
    assert_eq!(gist(&receiver.accept().body), "WORKING");
    wait_until("the last notification", || gist(&receiver.accept().body).starts_with("FAILED"));
    let _newcomer = cluster.node();
    assert_eq!(living.alice.get_task(lost.id()).failure(), "HOST_RESTARTED");
    living.alice.send("set go 1").answer();
    assert_eq!(living.alice.wait_for_state(&running, "COMPLETED").answer(), "finished");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_was_frozen_overwrites_nothing_and_has_no_more_effects() {
    let (cluster, model) = (Cluster::new("lease = '5s'"), Receiver::new());
    let home = &cluster.home;
    home.ok(&format!("model add small --url {} --allow-private", model.url("")));
    home.ok(&format!(
        "skill add {} --yes --expose",
        home.pack(REACH, skill_md("reach", &format!("required_tools: [{}]", REACH_TOOLS.join(", "))))
    ));
    home.add_open_peer("far", &Mock::agent(drop).url);
    for grant in [
        "a2a-send far",
        "fs-read docs=docs",
        "fs-write out=docs",
        &format!("http GET {} --allow-private", model.url("/")),
    ] {
        home.write("docs/file", "");
        home.ok(&format!("grant reach {grant}"));
    }
    let [frozen, other] = cluster.nodes();
    let writing = frozen.alice.begin("probe", "await go\nset late 1");
    let asking = frozen
        .alice
        .begin("reach", &json!([["chat", [["untrusted", "hello"]]], ["http", "GET", model.url("/")]]).to_string());
    let request = model.take();
    home.wait_for_running(2);
    frozen.server.signal(Signal::STOP);
    home.wait_for_running(0);
    // Awake, it would now try again at once.
    request.answer("503 Busy\r\nRetry-After: 0", "");
    other.alice.send("set go 1").answer();
    frozen.server.signal(Signal::CONT);

    // One that froze in the middle of a query first takes the database for away.
    for reply in [writing, asking].map(|call| call.join().unwrap()) {
        assert!(reply.status == 503 || reply.failure() == "HOST_RESTARTED");
    }
    let late =
        wait_for("it to serve again", || Some(frozen.alice.send("get late")).filter(|reply| reply.status != 503));
    assert_eq!((late.answer(), home.count("tasks WHERE state = 'failed'")), ("none", 2));
    assert!(model.has_had_no_more());
    home.ok("audit verify");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_database_is_away_calls_get_503_and_then_the_server_recovers() {
    let cluster = Cluster::new("call_timeout = '1h'");
    let Node { server, alice, home: _home } = cluster.node();
    let is_refused = || {
        assert_eq!(alice.send("set k v").refusal(), (503, "STORE_UNAVAILABLE"));
        wait_until("it to be unready", || get(&server.admin_url("/readyz")).status == 503);
        assert_eq!(get(&server.admin_url("/healthz")).status, 200);
    };
    let recovers = || wait_until("it to recover", || alice.send("say back").status == 200);

    let running = alice.begin("probe", "sleep 600000");
    cluster.home.wait_for_running(1);
    cluster.postgres.stop();
    is_refused();
    assert_has(&cluster.home.refused("peer list"), "check that PostgreSQL is running");
    assert_eq!(running.join().unwrap().status, 503);
    cluster.postgres.start();
    recovers();
    cluster.home.wait_for_running(0);
    assert_eq!(alice.send("get k").answer(), "none");

    cluster.postgres.frozen(is_refused);
    recovers();
    cluster.home.ok("audit verify");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn under_load_nothing_is_lost_or_run_twice_when_servers_die_freeze_and_roll_and_the_database_restarts() {
    let cluster = Cluster::new("lease = '2s'");
    let mut nodes: [Node; 3] = cluster.nodes();
    let balancer = RwLock::new(nodes.each_ref().map(|node| node.alice.clone()));
    let (told, is_over) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let call_on = |worker: usize| {
        for call in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let key = format!("{worker}-{call}");
            let text = if worker.is_multiple_of(2) {
                format!("say {key}")
            } else {
                format!("set {key} 1\nsleep 20\nsay {key}")
            };
            let send = || {
                let alice = balancer.read().unwrap()[rand::random_range(0..3)].clone();
                Some(if worker.is_multiple_of(4) { alice.send(&text) } else { keyed(&alice, &key, &text) })
            };
            let reply = wait_for("an answer", || send().filter(|reply| ![0, 503].contains(&reply.status)));
            told.lock().unwrap().push((reply.task().clone(), key, worker % 2 == 1));
        }
    };
    let progress = || {
        let before = told.lock().unwrap().len();
        wait_until("more calls", || told.lock().unwrap().len() > before + 60);
    };
    let replace = |nodes: &mut [Node; 3], which: usize| {
        nodes[which].server = nodes[which].home.serve();
        balancer.write().unwrap()[which] = nodes[which].server.client("main", &cluster.token);
        progress();
    };
    std::thread::scope(|scope| {
        (0..12).for_each(|worker| drop(scope.spawn(move || call_on(worker))));
        let faults = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            progress();
            nodes[0].server.signal(Signal::KILL);
            progress();
            replace(&mut nodes, 0);

            let held = nodes[1].alice.detach("sleep 600000");
            nodes[1].server.signal(Signal::STOP);
            nodes[2].alice.wait_for_state(&held, "FAILED");
            nodes[1].server.signal(Signal::CONT);
            progress();

            cluster.postgres.stop();
            cluster.postgres.start();
            progress();
            for which in 0..3 {
                nodes[which].server.stop();
                replace(&mut nodes, which);
            }
        }));
        is_over.store(true, Ordering::Relaxed);
        faults.unwrap();
    });

    cluster.home.wait_for_running(0);
    let (alice, told) = (balancer.read().unwrap()[0].clone(), told.into_inner().unwrap());
    let records = cluster.home.audit("--peer alice");
    let tasks_with = |event: &str| {
        Vec::from_iter(records.iter().filter(|record| record["event"] == event).map(|record| &record["task"]))
    };
    let (ended, writes) = (HashSet::<_>::from_iter(tasks_with("task-state")), tasks_with("kv.set"));
    for (task, key, writes_key) in &told {
        let stored = alice.get_task(task["id"].as_str().unwrap());
        assert!(stored.task() == task && ended.contains(&task["id"]), "{task}");
        match stored.state() {
            "COMPLETED" => assert!(stored.answer() == key && (!writes_key || writes.contains(&&task["id"]))),
            _ => assert_eq!(stored.failure(), "HOST_RESTARTED"),
        }
    }
    // Each send that writes has a key of its own, so a second run would leave more writes than keys.
    let accepted = records.iter().filter(|record| record["event"] == "kv.set" && record["count"].is_null());
    assert_eq!(accepted.count() as i64, cluster.home.count("kv"));
    assert!(cluster.home.json("audit verify")["chains"].as_array().unwrap().len() >= 4);
}
