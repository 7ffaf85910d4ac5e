//! Accepting a finding, and the fix that a finding offers.

use serde_json::{Value, json};

use crate::support::*;

const ACCEPT: &str = "finding accept exfiltration --skill reach --reason reviewed --by rita";

fn finding(home: &Home, kind: &str) -> Value {
    let report = home.json("report --unused-days 0");
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == kind && it["skill"].is_string())
        .cloned()
        .unwrap_or_default()
}

/// With `summarise`, which asks to read Wikipedia, and a model.
fn with_summarise() -> Home {
    let home = Home::new();
    home.set_secret("key", "a-secret");
    home.ok("model add small --url https://model.test");
    home.ok("skill add example:summarise --yes");
    home
}

#[test]
fn a_finding_that_is_accepted_in_the_file_passes_the_gate_until_its_grant_widens() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.ok("skill guard reach ask");
    let original = format!("# Ours.\n{}", home.ok("policy export").stdout).replace('\n', "\r\n");
    home.write("policy.toml", &original);
    let gate = "report --policy policy.toml --fail-on high --home nowhere";
    home.run(gate).expect(1);
    home.unchanged_by(|| {
        home.ok(&format!("{ACCEPT} --policy policy.toml"));
        home.ok("finding accept injection --skill reach --reason reviewed --policy policy.toml")
    });
    let accepted = home.text("policy.toml");
    assert!(accepted.starts_with(original.trim_end()), "{accepted}");
    assert_has(&home.ok(gate).stdout, "Accepted by rita: reviewed");

    home.write("policy.toml", accepted.replacen("/open/**", "/open/one", 1));
    home.ok(gate);
    home.write("policy.toml", accepted.replacen("/open/**", "/**", 1));
    assert_has(&home.refused(gate), &format!("Its acceptance does not cover the http rule `GET {}/**", reach.mock.url));

    home.write("policy.toml", &accepted);
    home.ok("policy apply policy.toml");
    for widening in
        ["grant reach kv shared", "skill expose reach --public", "model add small --url https://elsewhere.test --yes"]
    {
        home.ok("report --fail-on high");
        home.ok(widening);
        assert_has(&home.refused("report --fail-on high"), "Its acceptance does not cover");
        home.ok("policy apply policy.toml --yes");
    }
    for (from, to, cause) in [
        ("reason = \"reviewed\"", "reason = ' '", "`reason` is empty"),
        ("skill = \"reach\"", "skill = 'raech'", "none of that name"),
    ] {
        home.write("policy.toml", accepted.replace(from, to));
        assert_has(&home.refused(gate), cause);
    }
}

#[test]
fn an_acceptance_on_the_host_is_recorded_can_be_withdrawn_and_ends_with_its_skill() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    let accepted = || column(&home.json("report")["accepted"], "kind");
    assert_has(&home.refused("finding accept anonymous --skill reach --reason none"), "no open finding");
    home.ok(ACCEPT);
    assert_eq!(accepted(), ["exfiltration"]);
    assert_eq!(home.audit("").pop().unwrap()["detail"], "finding=exfiltration reason=reviewed");
    home.ok("finding withdraw exfiltration --skill reach");
    assert_eq!(accepted(), [""; 0]);
    home.ok(ACCEPT);
    home.ok("skill remove reach");
    assert_lacks(&home.ok("policy export").stdout, "accepted");
}

#[test]
fn an_accepted_anonymous_peer_comes_back_with_one_more_skill_or_rule() {
    let home = Home::with_probe();
    home.ok("peer add anyone --anonymous");
    for widening in ["grant probe kv shared", "skill add example:echo --yes --expose"] {
        home.ok("finding accept anonymous --peer anyone --reason public");
        home.ok("report --fail-on high");
        home.ok(widening);
        home.run("report --fail-on high").expect(1);
    }
}

#[test]
fn a_fix_takes_away_one_rule_that_the_skill_can_do_without_and_never_its_last() {
    let home = with_summarise();
    home.ok("grant summarise http GET https://news.test/today");
    home.ok("grant summarise http POST https://paste.test/new");
    assert_eq!(finding(&home, "injection")["fix"], "writ revoke summarise http 'POST https://paste.test/new'");
    home.ok("revoke summarise http GET https://news.test/today");
    home.ok("revoke summarise http GET https://*.wikipedia.org/**");
    let fix = "writ grant summarise http 'POST https://paste.test/new' --confirm";
    assert_eq!(finding(&home, "injection")["fix"], fix);
    home.ok(&fix.replace('\'', "")["writ ".len()..]);
    assert!(!column(&home.json("report")["findings"], "kind").contains(&"injection".to_owned()));
}

#[test]
fn a_wide_rule_is_narrowed_to_what_the_skill_asked_for_or_has_reached() {
    let site = Mock::start(|request, _| drop(request.answer("200 OK", "")));
    let home = with_summarise();
    let declared =
        format!("required_tools: [{}]\nwrit: {{rules: {{http: ['GET https://a.test/feed']}}}}", REACH_TOOLS.join(", "));
    home.ok(&format!("skill add {} --yes", home.pack(REACH, skill_md("asker", &declared))));
    home.run_with("grant asker http --secret key", "* https://a.test/**").expect(0);
    home.ok("revoke asker http GET https://a.test/feed --yes");
    home.shell(finding(&home, "wildcard")["fix"].as_str().unwrap());
    assert_eq!(home.json("skill show asker")["rules"]["http"], json!(["GET https://a.test/feed --secret key"]));

    // Every name below `localhost` is loopback.
    let reach = Reach::agreeable();
    let at = |host: &str| site.url.replace("127.0.0.1", &format!("{host}.localhost"));
    reach.home.ok(&format!("grant reach http GET {}/feed --allow-private", at("*")));
    let (_server, alice) = reach.home.serve_alice();
    alice.step(json!(["http", "GET", format!("{}/feed", at("news"))]));
    reach.home.shell(finding(&reach.home, "wildcard")["fix"].as_str().unwrap());
    let rules = reach.home.json("skill show reach")["rules"]["http"].to_string();
    assert_has(&rules, &format!("GET {}/feed --allow-private", at("news")));
    assert_lacks(&rules, "*.localhost");
}

#[test]
fn the_fix_in_a_files_report_accepts_the_finding_in_that_file_with_the_reason_as_typed() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    let source = format!("--policy policy.toml --var API={}", reach.mock.url);
    home.ok(&format!("policy export -o policy.toml --var API={}", reach.mock.url));
    let fixes = column(&home.json(&format!("report {source}"))["findings"], "fix");
    let fix = fixes.iter().find(|fix| fix.starts_with("writ finding accept")).unwrap();
    assert_has(&home.refused(&format!("finding accept exfiltration --skill reach --reason WHY {source}")), "say why");
    home.unchanged_by(|| home.shell(&fix.replace("WHY", "'see ${API}'")));
    assert_eq!(home.json(&format!("report {source}"))["accepted"][0]["acceptance"]["reason"], "see ${API}");
}
