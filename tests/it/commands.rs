//! The operator's commands.

use base64::Engine;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn status_warns_until_an_enabled_agent_exposes_something() {
    let home = Home::new();
    assert_has(&home.ok("status").stderr, "main is enabled but exposes no skills");
    home.ok("skill add example:notes --expose");
    assert_has(&home.ok("status").stderr, "the tool kv, which is not granted (run `writ grant notes kv`)");
    home.ok("grant notes kv");
    assert_eq!((home.ok("status").stderr, &home.json("status")["warnings"]), (String::new(), &json!([])));
    assert_eq!(home.unchanged_by(|| home.json("init"))["created"], false);
}

#[test]
fn identity_gives_the_key_its_fingerprint_and_the_addresses() {
    let home = Home::with_echo();
    home.ok("skill add example:health");
    let identity = home.json("identity");
    let key = base64::engine::general_purpose::STANDARD.decode(identity["public_key"].as_str().unwrap()).unwrap();
    assert_eq!(identity["fingerprint"], hex::encode(&Sha256::digest(key)[..16]));
    assert_eq!(identity["card_url"], "http://127.0.0.1:7420/a2a/main/.well-known/agent-card.json");
    assert_eq!(identity["skills"], json!(["echo"]));
    assert_ne!(home.json("agent rotate-key")["fingerprint"], identity["fingerprint"]);
    home.ok("audit verify");
}

#[test]
fn agents_have_their_own_keys_skills_and_peers() {
    let home = Home::new();
    home.ok("skill add example:notes --yes --expose");
    let (server, alice) = home.serve_alice();
    alice.send("set a b").answer();
    let copy = home.json("agent add copy --from main --description Second");
    assert_eq!((&copy["inbound"], &copy["skills"], &copy["peers"]), (&json!(false), &json!(1), &json!(0)));
    assert_ne!(copy["fingerprint"], home.json("identity")["fingerprint"]);
    assert_eq!(home.json("skill show notes --agent copy")["exposure"], "hidden");

    for command in ["agent enable copy --inbound", "agent default copy", "skill expose notes"] {
        home.ok(command);
    }
    assert_eq!(get(&server.url("/.well-known/agent-card.json")).body["description"], "Second");
    let other = server.client("copy", &home.token("alice"));
    assert_has(other.send("get a").status_text(), "no note called a");
    assert_has(&home.refused("agent remove copy"), "is the default agent");
    home.ok("agent remove main");
    assert_eq!((alice.send("list").status, other.send("list").status), (404, 200));
}

#[test]
fn a_mistake_names_the_command_that_mends_it_and_changes_nothing() {
    let home = Home::with_echo();
    home.ok("skill add example:notes --yes");
    home.token("alice");
    for (line, fix) in [
        ("skill list --agent nobody", "writ agent list"),
        ("skill expose nothing", "writ skill list"),
        ("peer disable nobody", "writ peer list"),
        ("peer add alice --token", "writ peer rotate-token alice"),
        ("peer add operator --token", "choose another name"),
        ("peer add ../x --token", "lower-case"),
        ("peer set alice --scope echo --default-skill notes", "outside the scope"),
        ("agent add main", "already an agent"),
        ("grant notes shell", "there is no tool `shell`"),
        ("grant notes kv everything", "its rules are `shared` and `private`"),
        ("revoke notes kv shared", "has no kv rule"),
        ("revoke echo kv", "has no grant"),
        ("skill limit echo --memory 1KiB", "from 64KiB"),
    ] {
        assert_has(&home.unchanged_by(|| home.refused(line)), fix);
    }
    assert_has(home.run("skill show nothing --json").expect(1).json()["error"].as_str().unwrap(), "no skill `nothing`");
}

#[test]
fn run_needs_no_home_and_exits_by_how_the_task_ended() {
    let home = Home::unmade();
    assert_eq!(home.ok(r#"run example:echo hello --data {"n":1}"#).stdout, "hello\n{\"n\":1}\n");
    assert_eq!(home.json("run example:health")["task"]["artifacts"][0]["parts"][0]["text"], "ok");
    assert_has(&home.refused("run example:notes nonsense --grant kv=shared"), "rejected: say `set NAME TEXT`");
    home.run("run example:echo --data {").expect(2);
    assert!(!home.path().exists());
}

#[test]
fn a_new_peers_curl_line_works_as_pasted() {
    let home = Home::with_echo();
    let _server = home.serve();
    let printed = home.ok("peer add alice --token").stdout;
    assert_has(&printed, "skills  echo");
    let curl = printed.lines().find(|line| line.starts_with("curl ")).unwrap();
    let reply = Ran::of(home.command_of("sh", "-c").arg(curl).env("no_proxy", "*")).expect(0).json();
    assert_eq!(reply["result"]["task"]["artifacts"][0]["parts"][0]["text"], "hello");
}
