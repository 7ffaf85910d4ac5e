//! A change that stops something, drops a term or sends data elsewhere says so, and waits for a yes.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn what_would_block_a_skill_or_strand_a_task_needs_a_yes_whichever_way_it_comes() {
    let home = Home::with_probe();
    let (key, (server, alice)) = (home.api_key("admin"), home.serve_alice());
    let paused = alice.send("ask one");
    let policy = home.ok("policy export").stdout;
    home.write("ungranted.toml", policy.replace("kv = []\n", ""));
    home.write("unscoped.toml", policy.replace("\"*\"", "\"other\""));
    let (blocks, strands) = ("blocks the skill main/probe", "strands 1 paused task(s) of the skill main/probe");
    for (change, consequence) in [
        ("policy apply ungranted.toml", blocks),
        ("policy apply unscoped.toml", strands),
        ("publisher require approvals", blocks),
        ("publisher require signatures", blocks),
        ("skill remove probe", strands),
        ("peer remove alice", strands),
    ] {
        let refusal = home.unchanged_by(|| home.refused(change));
        [consequence, "add --yes"].iter().for_each(|words| assert_has(&refusal, words));
    }
    assert_has(&home.ok("policy apply ungranted.toml --dry-run").stderr, blocks);

    // What exists to stop something, and can be undone, says so and does not wait.
    for (stop, undo) in [
        ("revoke probe kv", "grant probe kv"),
        ("peer disable alice", "peer enable alice"),
        ("skill hide probe", "skill expose probe"),
    ] {
        assert_has(&home.ok(stop).stderr, strands);
        home.ok(undo);
    }
    assert_eq!(alice.get_task(paused.id()).state(), "INPUT_REQUIRED");

    let remove =
        |query: &str| server.admin(&key).api("DELETE", &format!("/agents/main/skills/probe{query}"), Value::Null);
    let (refused, done) = (remove(""), remove("?yes=true"));
    assert_eq!((refused.status, done.status), (409, 200));
    assert_has(refused.body["error"].as_str().unwrap(), "add `yes=true`");
    assert_has(refused.body["consequences"][0].as_str().unwrap(), strands);
    assert_eq!(done.body["warnings"], refused.body["consequences"]);
}

#[test]
fn a_rule_or_a_model_keeps_its_terms_until_the_operator_drops_them() {
    let home = &Reach::agreeable().home;
    home.set_secret("key", "sk-a-secret");
    let grant =
        |flags: &str| home.json(&format!("grant reach http GET https://a.test/ {flags}"))["rules"]["http"][1].take();
    grant("--secret key --header X-Key");
    for flags in ["--allow-private", "", "--secret key"] {
        assert_eq!(grant(flags), "GET https://a.test/ --secret key --header X-Key --allow-private");
    }
    assert_eq!(grant("--secret key --replace"), "GET https://a.test/ --secret key");
    assert_eq!(grant("--replace"), "GET https://a.test/");

    home.ok("model add hosted --url https://a.test --secret key");
    assert_has(&home.refused("model add hosted --url https://a.test --id larger"), "drops --secret key");
    assert_eq!(home.json("model add hosted --url https://a.test --yes")["secret"], Value::Null);
}

#[test]
fn taking_a_rule_away_sends_nothing_to_a_new_destination_unasked() {
    let (reach, chosen) = (Reach::agreeable(), Mock::start(|request, _| request.json(completion("chosen", 1))));
    let home = &reach.home;
    home.ok(&format!("model add chosen --url {} --allow-private", chosen.url));
    home.ok("grant reach llm chosen");
    let (_server, alice) = home.serve_alice();
    home.write("default.toml", home.ok("policy export").stdout.replace("\"chosen\"]", "]"));
    assert_has(&home.refused("policy apply default.toml"), "falls to: model small");
    assert_has(&home.ok("revoke reach llm chosen").stderr, "blocks the skill main/reach");
    let chat = json!([["chat", [["untrusted", "private"]]]]).to_string();
    assert_eq!((alice.send_to("reach", &chat).refusal().1, reach.requests().len()), ("TOOL_NOT_GRANTED", 0));

    home.set_secret("key", "sk-a-secret");
    home.ok("grant reach http GET https://a.test/** --secret key");
    home.ok("grant reach http GET https://a.test/public/**");
    assert_has(&home.refused("revoke reach http GET https://a.test/public/**"), "with the secret key");
    home.ok("revoke reach http GET https://a.test/public/** --yes");
}

#[test]
fn pointing_a_model_elsewhere_names_the_skills_that_follow_it() {
    let home = &Reach::agreeable().home;
    assert_lacks(&home.ok("model add hosted --url https://a.test").stderr, "main/reach");
    for (change, host) in [("model default hosted", "a.test"), ("model add hosted --url https://b.test", "b.test")] {
        assert_has(&home.ok(change).stderr, &format!("the default model of the skill main/reach to https://{host}/"));
    }
}
