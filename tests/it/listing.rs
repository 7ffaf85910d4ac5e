//! `ListTasks`.

use serde_json::{Value, json};

use crate::support::*;

fn ids(page: &Value) -> Vec<String> {
    column(&page["tasks"], "id")
}

#[test]
fn pages_go_newest_first_and_a_cursor_holds_its_place_while_tasks_are_added() {
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    let sent = (0..7)
        .map(|_| alice.send("hi"))
        .map(|sent| (sent.task()["status"]["timestamp"].to_string(), sent.id().to_owned()));
    let newest_first: Vec<String> =
        std::collections::BTreeSet::from_iter(sent).into_iter().rev().map(|(_, id)| id).collect();

    let (mut listed, mut token) = (Vec::new(), json!(""));
    for total in 7..10 {
        let page = alice.rpc("ListTasks", json!({ "page_size": 3, "pageToken": token })).result().clone();
        assert_eq!((&page["totalSize"], &page["pageSize"]), (&json!(total), &json!(3)));
        listed.extend(ids(&page));
        token = page["nextPageToken"].clone();
        alice.send("newer").answer();
    }
    assert_eq!((listed, token), (newest_first, json!("")));
}

#[test]
fn filters_select_and_artifacts_come_only_when_asked_for() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let list = |params| alice.rpc("ListTasks", params).result().clone();
    assert_eq!(list(json!({})), json!({ "tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0 }));
    let done = alice.send_with("say hi", json!({ "contextId": "c" }));
    let paused = alice.send("sleep 5\nask x");
    alice.send("reply bare").result();

    assert_eq!(ids(&list(json!({ "status": "TASK_STATE_UNSPECIFIED" }))), [paused.id(), done.id()]);
    assert_eq!(ids(&list(json!({ "status": "TASK_STATE_INPUT_REQUIRED" }))), [paused.id()]);
    assert_eq!(ids(&list(json!({ "status": 3 }))), [done.id()]);
    assert_eq!(ids(&list(json!({ "statusTimestampAfter": paused.task()["status"]["timestamp"] }))), [paused.id()]);
    let bare = list(json!({ "contextId": "c", "historyLength": 0 }));
    assert_eq!(Vec::from_iter(bare["tasks"][0].as_object().unwrap().keys()), ["contextId", "id", "status"]);
    assert_eq!(&list(json!({ "contextId": "c", "includeArtifacts": true }))["tasks"][0], done.task());
    for bad in
        [json!({ "pageSize": 0 }), json!({ "pageSize": 101 }), json!({ "pageToken": "x" }), json!({ "status": "DONE" })]
    {
        assert_eq!(alice.rpc("ListTasks", bad).code(), -32602);
    }
}

#[test]
fn a_page_of_large_tasks_is_cut_short_and_goes_on() {
    let home = Home::with_probe();
    home.configure("[limits]\ntask_output = '16KiB'");
    let (_server, alice) = home.serve_alice();
    (0..3).for_each(|_| drop(alice.send("output 10000")));
    let first = alice.rpc("ListTasks", json!({})).result().clone();
    let second = alice.rpc("ListTasks", json!({ "pageToken": first["nextPageToken"] })).result().clone();
    assert_eq!((ids(&first).len(), ids(&second).len(), &second["nextPageToken"]), (2, 1, &json!("")));
}

#[test]
fn the_operator_sees_the_latest_tasks_of_all_of_one_agents_callers() {
    let home = Home::with_probe();
    home.ok("agent add other --from main");
    home.ok("agent enable other");
    home.ok("skill expose probe --agent other");
    let tokens = ["a", "b", "c", "d"].map(|name| home.token(name));
    let (stranger, server) = (home.token("a --agent other"), home.serve());
    let mut sent = Vec::from_iter([3, 0, 1, 1, 0, 2, 1, 1, 1, 0].map(|peer| {
        let task = server.client("main", &tokens[peer]).send("say hi");
        (task.task()["status"]["timestamp"].to_string(), task.id().to_owned())
    }));
    server.client("main", &tokens[3]).send("reply bare").result();
    server.client("other", &stranger).send("say hi").answer();

    home.ok("agent add idle");
    home.ok("agent default idle");
    assert_has(&home.ok("task list").stderr, "That is the agent idle.");
    home.ok("agent default main");

    sent.sort();
    for limit in [1, 3, 6, 9] {
        let listed = home.ok(&format!("task list --limit {limit} --json"));
        assert_eq!(
            column(&listed.json(), "id"),
            Vec::from_iter(sent.iter().rev().take(limit).map(|(_, id)| id.clone()))
        );
        assert_has(&listed.stderr, &format!("latest {limit} of 10."));
    }
}

/// Compares lists and their totals, under many filters, with the rows of the store.
fn assert_lists_agree_with_the_store(home: &Home, alice: &Client) {
    let list = |params: Value| alice.rpc("ListTasks", params).result().clone();
    let all = home.json("task list --caller alice --limit 100");
    let times = Vec::from_iter(all.as_array().unwrap().iter().map(|task| task["updated"].clone()));
    let millis = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let of_alice = "tasks WHERE bare = 0 AND owner = (SELECT id FROM peers WHERE body LIKE '%\"alice\"%')";
    assert_eq!(times.len() as i64, home.count(of_alice));

    let states = [("UNSPECIFIED", "%"), ("COMPLETED", "completed"), ("INPUT_REQUIRED", "input-required")];
    for (time, (state, stored)) in times.iter().zip(states.iter().cycle()) {
        let mut params =
            json!({ "status": format!("TASK_STATE_{state}"), "statusTimestampAfter": time, "pageSize": 4 });
        let expected = home.count(&format!("{of_alice} AND state LIKE '{stored}' AND updated >= {}", millis(time)));
        let mut listed = Vec::new();
        while params["pageToken"] != "" {
            let mut page = list(params.clone());
            assert_eq!(page["totalSize"], expected, "{params}");
            listed.extend(ids(&page));
            params["pageToken"] = page["nextPageToken"].take();
        }
        assert_eq!(listed.len() as i64, expected, "{params}");
        assert_eq!(listed, Vec::from_iter(column(&all, "id").into_iter().filter(|id| listed.contains(id))));
    }
    for (since, until) in [(times.len() - 1, 0), (times.len() - 2, 3), (8, 6)].map(|(a, b)| (&times[a], &times[b])) {
        let flags = format!("--since {} --until {}", since.as_str().unwrap(), until.as_str().unwrap());
        let rows = format!("tasks WHERE bare = 0 AND updated >= {} AND updated < {}", millis(since), millis(until));
        let count = |more: &str| home.json(&format!("task list --limit 100 {flags} {more}")).as_array().unwrap().len();
        assert_eq!(count("") as i64, home.count(&rows), "{flags}");
        let of_second = format!("{rows} AND skill = (SELECT id FROM skills WHERE body LIKE '%\"second\"%')");
        assert_eq!(count("--skill second") as i64, home.count(&of_second), "{flags}");
    }
}

#[test]
fn every_filter_counts_and_lists_what_the_store_holds_within_a_second_and_over_days() {
    let home = Home::with_probe();
    home.add_probe("second", "");
    let (token, (server, alice)) = (home.token("bob"), home.serve_alice());
    let bob = server.client("main", &token);
    for round in 0..4 {
        for skill in ["probe", "second"] {
            let asked = alice.send_to(skill, "ask x").id().to_owned();
            alice.send_to(skill, "sleep 120\nsay hi").answer();
            bob.send_to(skill, "say hi").answer();
            alice.send_to(skill, "reply bare").result();
            match round {
                0 => drop(alice.resume(&asked, "fail no").result()),
                1 => drop(alice.rpc("CancelTask", json!({ "id": asked })).result()),
                _ => {}
            }
        }
    }
    assert_lists_agree_with_the_store(&home, &alice);

    // The tasks are moved apart, and counted again by the statement that counts a migrated store's.
    let migration = include_str!("../../host/store/sqlite/migrations/0007_summaries.sql");
    let count_again = migration.split(';').find(|statement| statement.contains("INSERT INTO task_counts")).unwrap();
    home.execute(&format!(
        r#"UPDATE tasks SET updated = updated - "row" * "row" * 345678; DELETE FROM task_counts; {count_again}"#
    ));
    assert_lists_agree_with_the_store(&home, &alice);
}

#[test]
fn pruned_tasks_are_no_longer_counted() {
    let home = Home::with_probe();
    home.configure("[limits]\ntask_retention = '1s'");
    let (_server, alice) = home.serve_alice();
    for text in ["say hi", "ask x", "fail no", "reply bare"] {
        alice.send(text).result();
    }
    wait_until("the tasks to be pruned", || home.count("tasks") == 0);
    assert_eq!(alice.rpc("ListTasks", json!({})).result()["totalSize"], 0);
    let sums = "SELECT sum(tasks) AS tasks FROM task_counts GROUP BY scope, id, bits, period, skill, state";
    assert_eq!(home.count(&format!("({sums}) AS sums WHERE tasks != 0")), 0);
}
