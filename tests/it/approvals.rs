//! A reviewer's approval of a file with its grant.

use serde_json::json;

use crate::support::*;

/// A host that takes the approvals of `writ.key`, and has `probe` approved and serving.
fn reviewed() -> Home {
    let home = Home::new();
    home.ok(&format!("skill add {} --yes --expose", version(&home, 1)));
    home.require_approvals();
    assert_has(&home.refused("inspect probe"), "NOT_APPROVED");
    home.approve("v1.wasm");
    home
}

fn version(home: &Home, number: u32) -> String {
    let file = home.pack(PROBE, skill_md("probe", &format!("version: '{number}'\nrequired_tools: [kv, progress]")));
    home.write(&format!("v{number}.wasm"), home.read(&file))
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
    assert_has(&home.ok("skill approve last.approval").stderr, "this approval covers no more than");
    assert_eq!(served_version(&alice, &home), 1);
    home.approve("v2.wasm");
    assert_eq!((served_version(&alice, &home), &home.json("skill show probe")["approved_by"]), (2, &json!("rita")));
    assert!(column(&json!(home.audit("--skill probe")), "event").contains(&"skill.approve".to_owned()));
    home.ok("skill rollback probe");
    assert_eq!(served_version(&alice, &home), 1);
    home.ok("publisher remove rita --yes");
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
    home.approve("v1.wasm");
    alice.send("set k v").answer();
    assert_eq!(bob.send("get k").answer(), "v");
    assert!(home.json("revoke probe kv shared")["pending"].is_null());
    assert_eq!(bob.send("get k").answer(), "none");
}

#[test]
fn an_approval_that_is_altered_untrusted_or_for_another_agent_counts_for_nothing() {
    let home = reviewed();
    home.write("altered", home.text("last.approval").replacen(".ey", ".ez", 1));
    assert_has(&home.refused("skill approve altered"), "altered");
    home.ok(&format!("publisher add acme {}", home.json("key new acme.key")["fingerprint"].as_str().unwrap()));
    home.ok("approve v1.wasm --policy policy.toml --key acme.key -o by-publisher");
    assert_has(&home.refused("skill approve by-publisher"), "no trusted reviewer");
    home.ok("agent add copy --from main");
    assert_eq!(home.json("skill show probe --agent copy")["blocked"], true);
}

#[test]
fn applying_a_file_from_before_an_approval_keeps_that_approval() {
    let home = reviewed();
    let (_server, alice) = home.serve_alice();
    home.ok(&format!("skill add {}", version(&home, 2)));
    home.write("older.toml", home.ok("policy export").stdout);
    home.approve("v2.wasm");
    home.ok("policy apply older.toml");
    home.ok("policy apply policy.toml");
    assert_eq!(alice.send("say hi").answer(), "hi");

    // This one has no approval at all, and names the installed file.
    let unapproved =
        home.ok("policy export").stdout.lines().filter(|line| !line.contains("\"ey")).collect::<Vec<_>>().join("\n");
    assert_has(&home.ok(&format!("policy apply {}", home.write("bare.toml", unapproved))).stderr, "already has");
    assert_eq!(served_version(&alice, &home), 2);
}

#[test]
fn taking_away_a_rule_that_kept_a_secret_from_a_path_waits_for_approval() {
    let home = Home::new();
    home.set_secret("key", "sk-a-secret");
    let file = home.pack(PROBE, skill_md("probe", "required_tools: [kv, progress, http]"));
    home.ok(&format!("skill add {file} --yes"));
    home.ok("grant probe http GET https://a.test/** --secret key");
    home.ok("grant probe http GET https://a.test/public/**");
    home.require_approvals();
    home.approve(&file);
    let skill = home.json("revoke probe http GET https://a.test/public/**");
    assert_eq!([&skill, &skill["pending"]].map(|view| view["rules"]["http"].as_array().unwrap().len()), [2, 1]);
}

#[test]
fn pointing_a_name_elsewhere_takes_a_new_approval() {
    let (reach, elsewhere) = (Reach::agreeable(), Mock::agent(drop));
    let (home, file) = (&reach.home, reach.file());
    home.set_secret("key", "sk-first-value");
    home.ok("grant reach http GET https://a.test/** --secret key");
    home.ok(&format!("model add other --url {} --allow-private", elsewhere.url));
    home.require_approvals();
    home.approve(&file);
    home.set_secret("key", "sk-first-value");
    let (_server, alice) = home.serve_alice();

    for (name, repoint) in [
        ("default model", format!("model add small --url {} --allow-private", elsewhere.url)),
        ("default model", format!("model add small --url {} --allow-private --id larger", elsewhere.url)),
        ("default model", "model default other".to_owned()),
        ("peer far", format!("peer refresh far --url {}", elsewhere.url)),
        ("secret key", "secret set key".to_owned()),
    ] {
        let run = |flag: &str| home.run_fed(&format!("{repoint} {flag}"), "sk-second-value");
        assert_has(&home.unchanged_by(|| run("").expect(1)).stderr, "blocks the skill main/reach");
        run("--yes").expect(0);
        assert_has(&home.ok("skill approve last.approval").stderr, &format!("the {name} changed after its approval"));
        assert_eq!(alice.send_to("reach", "[]").refusal(), (403, "TOOL_NOT_GRANTED"), "{repoint}");
        home.ok("policy export -o policy.toml");
        assert_eq!(home.json("who-can --tool llm --policy policy.toml")[0]["waiting"], true, "{repoint}");
        home.approve(&file);
        assert_eq!(alice.send_to("reach", "[]").answer(), "[]");
    }
}

#[test]
fn what_waits_is_shown_to_its_reviewer_and_marked_and_gives_the_serving_version_nothing() {
    let home = Home::new();
    let version =
        |lines: &str| home.pack(PROBE, skill_md("probe", &format!("required_tools: [kv, progress]\n{lines}")));
    let (first, second) = (version(""), version("writ: {expose: true, rules: {kv: [shared]}}"));
    home.token("alice");
    home.require_approvals();
    let marks = |flags: &str| {
        home.ok("policy export -o policy.toml");
        let chains = home.json(&format!("who-can --tool kv {flags}"));
        json!(Vec::from_iter(chains.as_array().unwrap().iter().map(|chain| json!([
            chain["peer"],
            chain["rule"],
            chain["waiting"]
        ]))))
    };
    home.ok(&format!("skill add {first} --yes"));
    assert_eq!(marks("--policy policy.toml"), json!([["operator", null, true]]));
    home.approve(&first);

    assert_eq!(home.json(&format!("skill add {second} --yes"))["exposure"], "hidden");
    for flags in ["", "--policy policy.toml"] {
        assert_eq!(
            marks(flags),
            json!([["alice", "shared", true], ["operator", null, false], ["operator", "shared", true]])
        );
        assert_has(&home.ok(&format!("who-can --peer alice {flags}")).stdout, "main/probe (waiting for approval)");
        assert_eq!(home.run(&format!("why alice probe kv --json {flags}")).expect(1).json()["waiting"], true);
    }
    home.approve(&second);
    assert_eq!(marks(""), json!([["alice", "shared", false], ["operator", "shared", false]]));
}

#[test]
fn promise_9_removing_the_reviewer_or_the_publisher_cancels_a_running_task() {
    let home = reviewed();
    let (_server, alice) = home.serve_alice();
    let running = alice.detach("spin");
    assert_has(&home.refused("publisher remove rita"), "add --yes");
    home.ok("publisher remove rita --yes");
    alice.wait_for_state(&running, "CANCELED");

    home.ok("publisher require approvals --off");
    home.ok(&format!("publisher add acme {}", home.json("key new acme.key")["fingerprint"].as_str().unwrap()));
    home.ok("sign v1.wasm --key acme.key");
    home.ok("skill add v1.wasm --yes");
    home.ok("publisher require signatures");
    let running = alice.detach("await never");
    home.ok("publisher remove acme --yes");
    alice.wait_for_state(&running, "CANCELED");
}
