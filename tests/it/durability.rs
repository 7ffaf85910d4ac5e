//! What survives a crash, and several writers.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::support::*;

#[test]
fn after_kill_9_under_load_every_task_that_a_caller_was_told_of_is_there_and_the_chain_verifies() {
    let home = Home::with_probe();
    let token = home.token("alice --rate unlimited");
    let told = Mutex::new(Vec::new());
    for round in 1..=sized(3, 50) {
        let server = home.serve();
        std::thread::scope(|scope| {
            for worker in 0..8 {
                let (alice, told) = (server.client("main", &token), &told);
                scope.spawn(move || {
                    for call in 0.. {
                        let key = format!("{round}-{worker}-{call}");
                        let response = alice.send(&if worker % 2 == 0 {
                            format!("say {key}")
                        } else {
                            format!("set {key} 1\nsay {key}")
                        });
                        if response.status == 0 {
                            return;
                        }
                        told.lock().unwrap().push((response.id().to_owned(), key, worker % 2 == 1));
                    }
                });
            }
            // A second process writes to the same chain meanwhile.
            home.token(&format!("peer-{round}"));
            let enough = told.lock().unwrap().len() + rand::random_range(50..150);
            wait_until("load", || told.lock().unwrap().len() >= enough);
            drop(server);
        });
    }

    let server = home.serve();
    let alice = server.client("main", &token);
    let audit: HashSet<String> = column(&home.audit("--category a2a.task").into(), "task").into_iter().collect();
    for (id, key, was_stored) in told.into_inner().unwrap() {
        assert_eq!(alice.get_task(&id).answer(), key);
        assert!(audit.contains(&id));
        assert!(!was_stored || alice.send(&format!("get {key}")).answer() == "1");
    }
    assert_eq!(home.count("tasks WHERE state = 'working'"), 0);
    home.ok("audit verify");
}

#[test]
fn a_task_that_was_running_ends_as_host_restarted_and_is_not_run_again() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let _running = alice.begin("probe", "swap runs 1 2\nswap runs none 1\nemit partial 1\nsleep 600000");
    wait_until("the partial output", || home.count("task_events WHERE CAST(events AS TEXT) LIKE '%artifactId%'") == 1);
    drop(server);

    let server = home.serve();
    let (alice, record) = (server.client("main", &alice.token), &home.audit("--category a2a.task")[0]);
    assert_eq!((record["reason"].as_str(), record["peer"].as_str()), (Some("HOST_RESTARTED"), Some("alice")));
    let task = alice.get_task(record["task"].as_str().unwrap());
    assert_eq!(
        (task.failure(), task.task()["artifacts"][0]["artifactId"].as_str()),
        ("HOST_RESTARTED", Some("partial"))
    );
    assert_eq!(alice.send("get runs").answer(), "1");
}

#[test]
fn commands_that_run_at_once_lose_no_change() {
    let home = Home::new();
    std::thread::scope(|scope| {
        for n in 0..8 {
            let home = &home;
            scope.spawn(move || home.token(&format!("peer-{n}")));
        }
    });
    let twins: Vec<_> = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| home.run("peer add twin --token").code)).map(|twin| twin.join().unwrap()).into()
    });
    assert_eq!(twins.iter().filter(|code| **code == 0).count(), 1);
    assert_eq!(home.json("peer list").as_array().unwrap().len(), 9);
    home.ok("audit verify");
}
