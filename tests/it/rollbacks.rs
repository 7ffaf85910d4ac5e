//! What one version of a skill keeps of another's rights: nothing that only the other asked for.

use serde_json::{Value, json};

use crate::support::*;

const SHARING: &str = "writ: {expose: true, rules: {kv: [shared]}, limits: {memory: 256MiB}}";

fn version(home: &Home, number: u32, lines: &str) -> String {
    home.pack(PROBE, skill_md("probe", &format!("version: '{number}'\nrequired_tools: [kv, progress]\n{lines}")))
}

fn rights(skill: &Value) -> Value {
    json!([skill["exposure"], skill["rules"], skill["limits"]["memory_bytes"].as_u64().unwrap() >> 20])
}

#[test]
fn going_back_drops_what_only_the_newer_version_asked_for_as_the_preview_says() {
    let home = Home::new();
    let (first, second) = (version(&home, 1, ""), version(&home, 2, SHARING));
    home.ok(&format!("skill add {first} --yes"));
    let (key, (server, alice)) = (home.api_key("admin"), home.serve_alice());
    let bob = server.client("main", &home.token("bob"));
    for back in ["skill rollback probe".to_owned(), format!("skill add {first}"), format!("skill add {first} --yes")] {
        assert_eq!(
            rights(&home.json(&format!("skill add {second} --yes"))),
            json!(["exposed", { "kv": ["shared"] }, 256])
        );
        let preview = server.admin(&key).request("POST", "/agents/main/skill-previews").body(home.read(&first));
        let preview = column(&Response::of(preview).body["differences"], "text");
        assert_eq!(
            preview,
            [
                "no longer the kv rule `shared`",
                "128MiB of memory, down from 256MiB",
                "no longer to be exposed to peers"
            ]
        );
        let went = home.ok(&format!("{back} --json"));
        preview.iter().for_each(|line| assert_has(&went.stderr, line));
        assert_eq!(rights(&went.json()), json!(["hidden", {}, 128]));
        assert_eq!(alice.send("say hi").refusal().1, "FORBIDDEN_SCOPE");
    }
    home.ok("skill expose probe");
    alice.send("set note mine").answer();
    assert_eq!(bob.send("get note").answer(), "none");
}

#[test]
fn going_back_keeps_what_the_operator_gave_and_the_preview_does_not_say_that_it_goes() {
    let home = Home::new();
    home.ok(&format!("skill add {} --yes --expose", version(&home, 1, "")));
    home.ok("grant probe kv shared");
    home.ok("skill limit probe --memory 200MiB");
    for number in [2, 3] {
        home.ok(&format!("skill add {} --yes", version(&home, number, SHARING)));
    }
    let went = home.ok("skill rollback probe@1 --json");
    assert_eq!(rights(&went.json()), json!(["exposed", { "kv": ["shared"] }, 200]));
    assert_lacks(&went.stderr, "no longer");
}

#[test]
fn an_upgrade_moves_a_secret_to_no_path_that_did_not_have_it() {
    let home = Home::new();
    home.set_secret("key", "sk-a-secret");
    let upgrade = |paths: &[&str]| {
        let rules = json!(Vec::from_iter(paths.iter().map(|path| format!("GET https://a.test{path}"))));
        let file =
            home.pack(ECHO, skill_md("api", &format!("required_tools: [http]\nwrit: {{rules: {{http: {rules}}}}}")));
        let mut rules = Vec::from_iter(
            home.json(&format!("skill add {file} --yes"))["rules"]["http"]
                .as_array()
                .unwrap()
                .iter()
                .map(|rule| rule.as_str().unwrap().replace("GET https://a.test", "")),
        );
        rules.sort();
        rules
    };
    upgrade(&["/public/**"]);
    upgrade(&["/public/**", "/**"]);
    home.ok("grant api http GET https://a.test/** --secret key");
    assert_eq!(upgrade(&["/**"]), ["/** --secret key", "/public/**"]);
    assert_eq!(upgrade(&["/v1/*"]), ["/public/**", "/v1/* --secret key"]);
}

#[test]
fn a_task_that_paused_on_a_newer_version_goes_on_after_a_rollback_and_reviewers_see_that() {
    let home = Home::new();
    home.ok(&format!("skill add {} --yes --expose", home.pack(ECHO, skill_md("probe", "required_tools: []"))));
    home.ok(&format!("skill add {} --yes", version(&home, 2, SHARING)));
    let (_server, alice) = home.serve_alice();
    home.token("bob");
    let (paused, digest) = (alice.send("ask one"), home.json("skill show probe")["digest"].take());
    assert_eq!(home.json("skill rollback probe")["granted"], json!([]));

    home.ok("policy export -o policy.toml");
    for source in ["", "--policy policy.toml"] {
        assert_eq!(home.json(&format!("why alice probe kv {source}"))["older_version"], digest);
        home.refused(&format!("why bob probe kv {source}"));
        let chains = home.json(&format!("who-can --tool kv {source}"));
        assert_eq!(
            (column(&chains, "peer"), &chains[0]["older_version"]),
            (vec!["alice".to_owned(), "operator".to_owned()], &digest)
        );
    }
    assert_has(&home.ok("policy apply policy.toml").stderr, "already has");
    assert_eq!(alice.resume(paused.id(), "set k v\nget k").answer(), "v");
    assert_eq!(home.json("who-can --tool kv"), json!([]));
}

#[test]
fn a_task_that_outlives_an_upgrade_gains_nothing_by_it_and_loses_what_is_revoked() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    let (_server, alice) = home.serve_alice();
    let get = |path: &str| json!(["http", "GET", reach.url(path)]);
    home.ok(&format!("grant reach http GET {} --allow-private", reach.url("/gone")));
    let running =
        alice.begin("reach", &json!([["await", "go"], get("/open/a"), get("/new"), get("/gone")]).to_string());
    home.wait_for_running(1);

    let declared =
        format!("version: '2'\nrequired_tools: [{}]\nwrit: {{rules: {{a2a-send: [far]}}}}", REACH_TOOLS.join(", "));
    home.ok(&format!("skill add {} --yes", home.pack(REACH, skill_md("reach", &declared))));
    home.ok(&format!("grant reach http GET {} --allow-private", reach.url("/new")));
    home.ok(&format!("revoke reach http GET {}", reach.url("/gone")));
    assert_eq!(outcomes(&alice.steps(json!([get("/new"), ["set", "go"]]))), ["ok", "ok"]);
    let ended = running.join().unwrap();
    assert_eq!(outcomes(ended.answer_json().as_array().unwrap()), ["ok", "ok", "Denied", "Denied"]);
    let explained = home.ok(&format!("task explain {}", ended.id())).stdout;
    assert_has(&explained, "on an older version");
    assert_lacks(&explained, "writ grant");
}

#[test]
fn granting_again_gives_an_older_version_back_what_it_had_and_no_more() {
    let home = Home::new();
    home.ok(&format!("skill add {} --yes --expose", version(&home, 1, "")));
    let (_server, alice) = home.serve_alice();
    let paused = alice.send("ask one");
    home.ok(&format!("skill add {} --yes", version(&home, 2, "")));
    for (grant, is_answered) in [("kv shared", false), ("kv", true)] {
        home.ok("revoke probe kv");
        home.ok(&format!("grant probe {grant}"));
        assert_eq!(alice.resume(paused.id(), "set k v").status, if is_answered { 200 } else { 403 });
    }
}

#[test]
fn going_back_asks_about_the_default_model_only_if_the_skill_would_move_to_it() {
    let home = Home::new();
    for model in ["usual", "asked", "chosen"] {
        home.ok(&format!("model add {model} --url https://{model}.test"));
    }
    let file = |lines: &str| home.pack(ECHO, skill_md("writer", &format!("required_tools: [llm]\n{lines}")));
    let (first, second) = (file(""), file("writ: {rules: {llm: [asked]}}"));
    home.ok(&format!("skill add {first} --yes"));
    home.ok(&format!("skill add {second} --yes"));
    assert_has(&home.refused("skill rollback writer"), "but the default model");
    home.ok("grant writer llm chosen");
    assert_eq!(home.json("skill rollback writer")["rules"], json!({ "llm": ["chosen"] }));
}

#[test]
fn a_finding_about_an_older_version_is_marked_and_its_fix_works() {
    let home = Home::new();
    let newer = "required_tools: [kv, progress]\nwrit: {rules: {kv: [shared]}}";
    home.ok(&format!("skill add {} --yes --expose", home.pack(ECHO, skill_md("probe", "required_tools: []"))));
    home.ok(&format!("publisher add acme {}", home.json("key new")["fingerprint"].as_str().unwrap()));
    home.ok(&format!("skill add {} --yes", home.pack(PROBE, skill_md("probe", newer))));
    let (_server, alice) = home.serve_alice();
    let (paused, digest) = (alice.send("ask one"), home.json("skill show probe")["digest"].take());
    home.ok(&format!("sign {} -o signed.wasm", home.pack(ECHO, skill_md("probe", "required_tools: []"))));
    home.ok("skill add signed.wasm --yes");

    let unsigned = || {
        Vec::from_iter(
            home.json("report")["findings"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|found| found["kind"] == "unsigned")
                .cloned(),
        )
    };
    assert_eq!(column(&json!(unsigned()), "older_version"), [digest.as_str().unwrap()]);
    assert_has(&home.refused("publisher require signatures"), "strands 1 paused task");
    home.ok("revoke probe kv shared");
    assert_eq!(home.json("who-can --tool kv")[0]["destination"], "each caller's own keys");
    alice.resume(paused.id(), "say hi").answer();
    assert_eq!(unsigned(), [""; 0]);
}
