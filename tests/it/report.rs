//! `writ report`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

fn findings(home: &Home, flags: &str) -> Vec<Value> {
    home.json(&format!("report {flags}"))["findings"].as_array().unwrap().clone()
}

fn kinds(findings: &[Value]) -> Vec<String> {
    BTreeSet::from_iter(column(&json!(findings), "kind")).into_iter().collect()
}

#[test]
fn every_kind_of_finding_is_reported_and_its_command_ends_it_and_leaves_the_skill_ready() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.ok("grant reach fs-write out=docs");
    home.ok("peer add anyone --anonymous");
    let all = [
        "anonymous",
        "exfiltration",
        "injection",
        "private-network",
        "shared-mount",
        "unguarded",
        "unsigned",
        "unused",
        "wildcard",
    ];
    assert_eq!(kinds(&findings(home, "--unused-days 0")), all);
    assert_eq!(home.json("report")["agents"][0]["audiences"][1], json!({ "peers": ["anyone"], "skills": ["reach"] }));
    home.run("report --fail-on high").expect(1);

    home.ok("policy export -o policy.toml");
    let of_file = json!(findings(home, "--policy policy.toml --home nowhere")).to_string();
    assert_eq!(of_file.replace(" --policy policy.toml", ""), json!(findings(home, "")).to_string());
    // A signature is the publisher's to give, so that finding stays.
    for finding in findings(home, "--unused-days 0").iter().filter(|finding| finding["kind"] != "unsigned") {
        home.shell(&finding["fix"].as_str().unwrap().replace("WHY", "reviewed"));
        let is_it = |other: &Value| ["kind", "skill", "peer", "message"].iter().all(|key| other[key] == finding[key]);
        assert!(!findings(home, "--unused-days 0").iter().any(is_it), "{finding}");
        assert_eq!(home.json("skill show reach")["state"], "ready", "{finding}");
        home.ok("policy apply policy.toml --yes");
    }
}

#[test]
fn a_tight_host_has_no_findings_and_only_an_old_idle_grant_is_unused() {
    let home = Home::new();
    home.ok(&format!("publisher add acme {}", home.json("key new")["fingerprint"].as_str().unwrap()));
    home.ok("sign example:notes -o notes.wasm");
    home.ok("skill add notes.wasm --yes --expose");
    let token = home.token("alice --scope notes");
    home.ok("report --fail-on low");
    home.database()
        .execute_batch("UPDATE audit SET body = json_set(body, '$.time', '2020-01-01T00:00:00.000Z')")
        .unwrap();
    home.ok("policy accept --yes");
    assert_eq!(kinds(&findings(&home, "")), ["unused"]);
    home.serve().client("main", &token).send("set a b").answer();
    home.ok("report --fail-on low");
}

#[test]
fn a_hostile_description_stays_text_in_every_format() {
    let home = Home::new();
    let front = format!("---\nname: evil\ndescription: {0}\nversion: {0}\nrequired_tools: []\n---\n", json!(HOSTILE));
    home.ok(&format!("skill add {} --yes --expose", home.pack(ECHO, front)));
    home.ok("policy export -o policy.toml");
    for line in ["report", "report --json", "report --policy policy.toml", "inspect evil", "policy export"] {
        let printed = home.ok(line).all();
        assert_has(&printed, "=1+1 <script>");
        assert_inert(&printed);
    }
    for file in ["report.html", "report.md"] {
        home.ok(&format!("report -o {file}"));
        let page = home.text(file);
        assert_has(&page, "&lt;script&gt;");
        assert_lacks(&page, "<script");
        assert_inert(&page);
    }
    assert_has(&home.text("report.html"), "<svg");
    assert_has(&home.text("report.md"), r"\[x\](https\://evil.test) \| \`a\`");
}

#[test]
fn reading_private_data_and_writing_elsewhere_on_the_same_origin_is_exfiltration() {
    let home = Home::new();
    home.set_secret("key", "sk-a-secret");
    let file = home.pack(REACH, skill_md("reach", &format!("required_tools: [{}]", REACH_TOOLS.join(", "))));
    for (rules, leaks) in [
        (&["GET /private/**", "GET /other"][..], false),
        (&["GET /note", "PUT /note"], false),
        (&["GET /private/**", "POST /gists"], true),
        (&["* /**"], true),
    ] {
        home.ok(&format!("skill add {file} --yes"));
        rules.iter().for_each(|rule| {
            drop(home.ok(&format!("grant reach http {} --secret key", rule.replace(" /", " https://a.test/"))))
        });
        assert_eq!(kinds(&findings(&home, "")).contains(&"exfiltration".to_owned()), leaks, "{rules:?}");
        home.ok("skill remove reach");
    }
}
