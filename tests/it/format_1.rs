//! A home that the release of store format 1 made opens whole. `tests/fixtures/format-1/make` says what is in it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

fn stored_home() -> (Home, Value) {
    let (home, fixture) = (Home::unmade(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"));
    let copy = |name: &str, to: &str| home.write(&format!("{to}{name}"), std::fs::read(fixture.join(name)).unwrap());
    match &home.postgres {
        Some(postgres) => postgres.load(&fixture.join("postgres.sql")),
        None => drop(copy("writ.db", "home/")),
    }
    std::fs::set_permissions(home.work().join(copy("master.key", "home/")), PermissionsExt::from_mode(0o600)).unwrap();
    for (name, to) in [("writ.toml", "home/"), ("policy.toml", ""), ("checkpoint.json", ""), ("facts.json", "")] {
        copy(name, to);
    }
    let facts = serde_json::from_slice(&home.read("facts.json")).unwrap();
    (home, facts)
}

fn assert_is_whole(home: &Home, facts: &Value) {
    let fact = |key: &str| facts[key].as_str().unwrap();
    let server = home.serve();
    let alice = server.client("main", fact("token"));
    assert_eq!((alice.get_task(fact("finished")).answer(), alice.send("get note").answer()), ("done", "kept"));
    assert_eq!(alice.rpc("ListTasks", json!({})).result()["totalSize"], 3);
    assert_eq!(
        column(&server.admin(fact("key")).api("GET", "/agents/main/peers", Value::Null).body, "kind"),
        ["token", "key"]
    );
    assert_eq!(column(&home.json("skill history probe"), "version"), ["1", "2"]);
    assert_eq!(alice.resume(fact("paused"), "request").answer_json()["state"], "saved");
    home.ok("audit verify --checkpoint checkpoint.json");
    // What was stored before is filtered like the rest.
    home.ok("peer set alice --scope other");
    assert_eq!(alice.rpc("ListTasks", json!({})).result()["totalSize"], 0);
}

#[test]
fn its_skills_peers_tasks_keys_and_trail_are_all_there() {
    let (home, facts) = stored_home();
    assert_has(&home.ok("policy apply policy.toml").stderr, "already has this policy");
    // Nothing says what they had read.
    assert_eq!(
        ["kv WHERE steered = 0", "tasks WHERE steered_by IS NULL OR vouched = 1"].map(|rows| home.count(rows)),
        [0, 0]
    );
    assert_is_whole(&home, &facts);
}

#[test]
fn its_trail_still_tells_which_grants_were_used() {
    let (home, _) = stored_home();
    let findings = home.json("report --unused-days 0")["findings"].take();
    let unused = Vec::from_iter(findings.as_array().unwrap().iter().filter(|finding| finding["kind"] == "unused"));
    let said = column(&json!(unused), "message").join("\n");
    assert_has(&said, "http");
    assert_lacks(&said, "kv");
}

#[test]
fn its_approvals_hold_for_the_destinations_that_it_had() {
    let (home, _) = stored_home();
    assert_has(&home.refused("model add hosted --url https://other.example/v1 --secret key"), "blocks the skill");
    assert_has(&home.run_fed("secret set key", "sk-another-value").expect(1).stderr, "blocks the skill");
    home.set_secret("key", "sk-stored-secret");
    assert_eq!(home.json("skill show probe")["approved_by"], "rita");
}

#[test]
fn a_backup_of_it_is_restored_whole() {
    let ((stored, facts), home) = (stored_home(), Home::unmade());
    stored.write("home/writ.db", include_bytes!("../fixtures/format-1/writ.db"));
    stored.shell("tar -cf host.tar -C home writ.db writ.toml master.key");
    home.write("checkpoint.json", stored.read("checkpoint.json"));
    home.ok(&format!("restore {}", home.write("host.tar", stored.read("host.tar"))));
    assert_is_whole(&home, &facts);
}
