//! A reviewer's approval of a file with its grant.

use serde_json::json;

use crate::support::*;

/// A host that takes the approvals of `writ.key`, and has `probe` approved and serving.
fn reviewed() -> Home {
    let home = Home::new();
    home.ok(&format!("skill add {} --yes --expose", version(&home, 1)));
    home.ok(&format!("publisher add rita {} --reviewer", home.json("key new")["fingerprint"].as_str().unwrap()));
    assert_has(&home.ok("publisher require approvals").stderr, "probe is blocked");
    assert_has(&home.refused("inspect probe"), "NOT_APPROVED");
    approve(&home, "v1.wasm");
    home
}

fn version(home: &Home, number: u32) -> String {
    let file = home.pack(PROBE, skill_md("probe", &format!("version: '{number}'\nrequired_tools: [kv, progress]")));
    home.write(&format!("v{number}.wasm"), home.read(&file))
}

fn approve(home: &Home, file: &str) {
    home.ok("policy export -o policy.toml");
    home.ok(&format!("approve {file} --policy policy.toml --home nowhere"));
    home.ok("skill approve probe.approval");
}

fn served_version(client: &Client, home: &Home) -> usize {
    let digest = home.json(&format!("task explain {}", client.send("say hi").id()))["digest"].clone();
    1 + usize::from(digest != home.json("inspect v1.wasm")["digest"])
}

#[test]
fn a_new_version_waits_while_the_approved_one_keeps_serving() {
    let home = reviewed();
    let (_server, alice) = home.serve_alice();
    assert_has(&home.ok(&format!("skill add {} --yes", version(&home, 2))).stderr, "waits for a reviewer");
    assert_has(&home.ok("skill approve probe.approval").stderr, "this approval covers no more than");
    assert_eq!(served_version(&alice, &home), 1);
    approve(&home, "v2.wasm");
    assert_eq!((served_version(&alice, &home), &home.json("skill show probe")["approved_by"]), (2, &json!("rita")));
    home.ok("skill rollback probe");
    assert_eq!(served_version(&alice, &home), 1);
    home.ok("publisher remove rita");
    assert_eq!(alice.send("say hi").refusal(), (403, "TOOL_NOT_GRANTED"));
}

#[test]
fn a_wider_grant_waits_whichever_command_makes_it_and_a_narrower_one_does_not() {
    let home = reviewed();
    let (server, alice) = home.serve_alice();
    let bob = server.client("main", &home.token("bob"));
    home.write("wider.toml", home.ok("policy export").stdout.replace("kv = []", "kv = ['shared']"));
    for widen in ["policy apply wider.toml", "grant probe kv shared"] {
        home.ok(widen);
        alice.send("set k v").answer();
        assert_eq!(
            (bob.send("get k").answer(), &home.json("skill show probe")["pending"]["rules"]["kv"]),
            ("none", &json!(["shared"]))
        );
    }
    assert_eq!(home.json("skill limit probe --memory 1GiB")["limits"]["memory_bytes"], 128 << 20);
    assert_eq!(home.json("skill limit probe --memory 64MiB")["limits"]["memory_bytes"], 64 << 20);
    approve(&home, "v1.wasm");
    alice.send("set k v").answer();
    assert_eq!(bob.send("get k").answer(), "v");
    assert!(home.json("revoke probe kv shared")["pending"].is_null());
    assert_eq!(bob.send("get k").answer(), "none");
}

#[test]
fn an_approval_that_is_altered_untrusted_or_for_another_agent_counts_for_nothing() {
    let home = reviewed();
    home.write("altered", home.text("probe.approval").replacen(".ey", ".ez", 1));
    assert_has(&home.refused("skill approve altered"), "altered");
    home.ok(&format!("publisher add acme {}", home.json("key new acme.key")["fingerprint"].as_str().unwrap()));
    home.ok("approve v1.wasm --policy policy.toml --key acme.key -o by-publisher");
    assert_has(&home.refused("skill approve by-publisher"), "no trusted reviewer");
    home.ok("agent add copy --from main");
    assert_eq!(home.json("skill show probe --agent copy")["blocked"], true);
}
