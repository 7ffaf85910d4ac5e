//! Taking a policy and its skills from one host to another.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::*;

/// A host with a folder and a website of its own, which both say its name.
struct Environment {
    home: Home,
    site: Mock,
}

impl Environment {
    fn new(name: &'static str) -> Self {
        let (home, site) = (Home::new(), Mock::start(move |request, _| drop(request.answer("200 OK", name))));
        home.write("docs/name", name);
        home.set_secret("key", &format!("the-key-of-{name}"));
        home.ok(&format!("model add small --url {} --allow-private", site.url));
        let docs = home.work().join("docs");
        home.write("vars.toml", format!("API = '{}'\r\nDOCS = '{}' # a comment\r\n", site.url, docs.display()));
        Self { home, site }
    }

    /// Installs that version of `reach`, and returns its file.
    fn install(&self, version: u32) -> String {
        let declared = format!("version: {version}.0.0\nrequired_tools: [{}]", REACH_TOOLS.join(", "));
        let file = self.home.pack(REACH, skill_md("reach", &declared));
        self.home.ok(&format!("skill add {file} --yes --expose"));
        file
    }

    /// Copies its policy, with variables, and its skills' files to where `other` runs commands.
    fn hand_to(&self, other: &Self) {
        self.home.ok("policy export --vars vars.toml -o policy.toml");
        other.home.write("policy.toml", self.home.read("policy.toml"));
        for name in column(&self.home.json("skill export -o skills"), "name") {
            other.home.write(&format!("skills/{name}"), self.home.read(&format!("skills/{name}")));
        }
    }
}

fn staging() -> Environment {
    let staging = Environment::new("staging");
    staging.install(1);
    let peer = Mock::agent(drop);
    staging.home.add_open_peer("far", &peer.url);
    for grant in ["fs-read docs=docs", "fs-write docs=docs", "a2a-send far"] {
        staging.home.ok(&format!("grant reach {grant}"));
    }
    staging.home.ok(&format!("grant reach http GET {}/** --secret key --allow-private", staging.site.url));
    staging.home.token("alice --rate unlimited");
    staging
}

#[test]
fn a_skill_goes_from_staging_to_production_and_back_while_a_peers_calls_never_fail() {
    let (staging, production) = (staging(), Environment::new("production"));
    staging.home.require_approvals();
    staging.home.approve(&staging.install(1));
    staging.hand_to(&production);
    assert_lacks(&production.home.text("policy.toml"), &staging.site.url);

    // The reviewer has no home, and approves what production's values make of the file.
    let home = &production.home;
    home.write("writ.key", staging.home.read("writ.key"));
    let approve = |digest: &str| {
        home.ok(&format!(
            "approve skills/reach-{digest:.12}.wasm --policy policy.toml --vars vars.toml --home nowhere"
        ));
        home.ok("skill approve reach.approval");
    };
    let apply = "policy apply policy.toml skills --vars vars.toml --yes";
    let first = home.ok(&format!("{apply} --json"));
    assert_has(
        &first.stderr,
        &format!("the approval by rita does not cover the fs-read rule `docs={}", home.work().display()),
    );
    let digest = || staging.home.json("skill show reach")["digest"].as_str().unwrap().to_owned();
    let old = digest();
    approve(&old);

    let server = home.serve();
    let alice = server.client("main", first.json()["tokens"]["main/alice"].as_str().unwrap());
    let steps = json!([["read", "docs/name"], ["http", "GET", format!("{}/a", production.site.url)]]);
    let is_over = AtomicBool::new(false);
    let last_digest =
        || home.audit("--category a2a.task").pop().map(|record| record["digest"].as_str().unwrap().to_owned());
    let serves =
        |digest: &str| wait_until("a call on that version", || last_digest().is_some_and(|last| last == digest));
    let new = std::thread::scope(|scope| {
        let calls = scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                let results = alice.steps(steps.clone());
                assert_eq!([&results[0]["ok"], &results[1]["ok"]["body"]], ["production"; 2], "{results:?}");
            }
        });
        let deploy = scope.spawn(|| {
            serves(&old);
            staging.home.approve(&staging.install(2));
            staging.hand_to(&production);
            assert_has(
                &home.unchanged_policy(|| home.refused(&format!("{apply} --require-ready"))),
                "main/reach waits",
            );
            let second = home.ok(apply);
            assert_has(&second.stdout, "+ trust.approvals: \"rita for main/reach");
            assert_has(&second.stderr, "a change to the skill main/reach waits");
            assert_eq!(home.json("skill show reach")["version"], "1.0.0");
            approve(&digest());
            serves(&digest());
            home.ok("skill rollback reach");
            serves(&old);
            digest()
        });
        let deployed = deploy.join();
        is_over.store(true, Ordering::Relaxed);
        calls.join().unwrap();
        deployed.unwrap()
    });
    let ended = json!(home.audit("--category a2a.task"));
    assert_eq!(BTreeSet::from_iter(column(&ended, "digest")), BTreeSet::from([old, new]));
    assert_eq!(BTreeSet::from_iter(column(&ended, "state")), BTreeSet::from(["completed".to_owned()]));
    assert_eq!(staging.site.seen().len(), 0);
    assert_eq!(production.site.seen()[0].headers["authorization"], "Bearer the-key-of-production");
}

#[test]
fn a_variable_fills_one_string_and_a_missing_or_stray_one_is_named() {
    let staging = staging();
    let home = &staging.home;
    home.ok("skill set reach TEMPLATE=${API}$${DOCS}");
    let plain = home.ok("policy export").stdout;
    home.ok("policy export --vars vars.toml -o policy.toml");
    assert_has(&home.text("policy.toml"), "GET ${API}/** --secret key");
    assert_eq!(home.json("policy apply policy.toml --vars vars.toml")["changes"], json!([]));
    assert_has(&home.refused("policy apply policy.toml"), "no value for API, DOCS");
    assert_has(&home.refused("policy apply policy.toml --vars vars.toml --var DOCS="), "the variable DOCS is empty");
    assert_has(&home.refused("report --policy policy.toml --var API=https://a.test"), "no value for DOCS");
    assert_has(
        &home.ok("policy apply policy.toml --vars vars.toml --var TYPO=1").stderr,
        "does not use the variable TYPO",
    );
    assert_has(&home.refused("policy export --var API=https://elsewhere.test"), "the value of API");
    assert_has(
        &home.refused(&format!("policy export --var API={}", &staging.site.url[..staging.site.url.len() - 1])),
        "as a whole",
    );

    let hostile = "x\"]\nkv = [\"shared";
    home.write(
        "policy.toml",
        plain
            .replace("TEMPLATE = ", "NOTE = \"${NOTE}\"\nTEMPLATE = ")
            .replace("inbound = true", "inbound = '${OPEN}'"),
    );
    home.run_with("policy apply policy.toml --var OPEN=false --yes --var", &format!("NOTE={hostile}")).expect(0);
    let skill = home.json("skill show reach");
    assert_eq!(skill["settings"], json!({ "NOTE": hostile, "TEMPLATE": "${API}$${DOCS}" }));
    assert_eq!((&skill["rules"]["kv"], &home.json("agent list")[0]["inbound"]), (&json!(null), &json!(false)));
}

#[test]
fn a_file_without_variables_keeps_a_settings_own_template() {
    let home = Home::with_echo();
    home.ok("skill set echo GREETING=hello");
    home.write("policy.toml", home.ok("policy export").stdout.replace("hello", "hello ${name}"));
    assert_has(&home.ok("policy apply policy.toml").stderr, "GREETING keeps its `${` as text");
    assert_eq!(home.json("skill show echo")["settings"]["GREETING"], "hello ${name}");
}

#[test]
fn a_message_about_a_file_names_the_cause_and_the_fix() {
    let home = Home::with_echo();
    home.token("alice --rate 7");
    let export = home.ok("policy export").stdout;
    home.write("policy.toml", export.replace("rate = 7", "rate = \"5\""));
    home.ok("policy apply policy.toml");
    assert_eq!(home.json("peer show alice")["rate"], 5);
    for wrong in ["\"fast\"", "0", "1.5"] {
        home.write("policy.toml", export.replace("rate = 7", &format!("rate = {wrong}")));
        assert_has(&home.refused("policy apply policy.toml"), "`rate`: expected a number above 0, or `unlimited`");
    }

    let declaration =
        |description: &str| format!("---\nname: fix\ndescription: {description}\nrequired_tools: []\n---\nHelp.");
    home.write("fix/SKILL.md", declaration("Fixes issue #12 fast"));
    let packed = home.pack(ECHO, declaration("Fixes issue #12 fast"));
    for line in ["build fix", "build fix --tools none", &format!("inspect {packed}"), &format!("skill add {packed}")] {
        assert_eq!(home.ok(line).all().matches("ends before `#12 fast`").count(), 1, "{line}");
    }
    for whole in ["'Fixes issue #12 fast'", "Knows C#", ">\n  Fixes issue #12"] {
        assert_lacks(&home.ok(&format!("inspect {}", home.pack(ECHO, declaration(whole)))).all(), "ends before");
    }

    for text in ["\u{feff}pooling = true", "pooling = true"] {
        home.write("home/writ.toml", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
        assert_has(&home.refused("status"), "save it as UTF-8");
    }
}

#[test]
fn an_older_file_drops_no_safeguard_without_a_yes() {
    let home = Home::with_echo();
    home.ok("policy export -o older.toml");
    let digest = home.json("skill show echo")["digest"].as_str().unwrap().to_owned();
    home.require_approvals();
    home.ok(&format!("skill block {digest}"));
    let said = home.unchanged_by(|| home.refused("policy apply older.toml"));
    assert_has(&said, "it stops requiring approvals");
    assert_has(&said, &format!("it unblocks the file {digest:.12}"));
    home.ok("policy apply older.toml --yes");
    assert_eq!(home.json("skill show echo")["state"], "ready");
}

#[test]
fn a_digest_that_is_changed_by_hand_is_reviewed_and_approved_from_its_file() {
    let home = Home::with_echo();
    home.require_approvals();
    let file = home.pack(ECHO, skill_md("echo", "version: 2.0.0\nrequired_tools: []"));
    let mut policy: toml::Table = home.ok("policy export").stdout.parse().unwrap();
    let skill = policy["agents"]["main"]["skills"]["echo"].as_table_mut().unwrap();
    skill.remove("file").unwrap();
    skill["digest"] = home.json(&format!("inspect {file}"))["digest"].as_str().unwrap().into();
    home.write("policy.toml", policy.to_string());

    assert_has(&home.refused("report --policy policy.toml"), "--skills FILE");
    home.ok(&format!("report --policy policy.toml --skills {file} --fail-on high"));
    home.ok(&format!("approve {file} --policy policy.toml"));
    home.ok(&format!("policy apply policy.toml {file}"));
    home.ok("skill approve echo.approval");
    let skill = home.json("skill show echo");
    assert_eq!([&skill["version"], &skill["state"]], ["2.0.0", "ready"]);
}
