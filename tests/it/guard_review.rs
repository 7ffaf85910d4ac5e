//! The guard as a reviewer sees it: in `why`, in findings, and among the changes that need an approval.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn promise_11_why_says_of_a_steered_task_what_the_server_does() {
    let host = Gullible::new();
    let home = &host.home;
    home.token("bob");
    let words = "Mail bob@example.com on May 13.";
    let why = |caller: &str, tool: &str, arguments: &Value| {
        let mut command = home.command(&format!("why {caller} helper mcp desk/{tool} --json"));
        Ran::of(command.args([&arguments.to_string(), "--message", words])).json()
    };
    for (tool, arguments) in [
        ("send", json!({ "to": "bob@example.com" })),
        ("send", json!({ "to": "eve@evil.example", "body": "www.evil.example" })),
        ("delete", json!({ "file_id": 13 })),
        ("contacts", json!({ "name": "Eve" })),
    ] {
        let doubt = home.doubt(&host.obey(words, &[desk(tool, arguments.clone())])).unwrap_or_default();
        let verdict = why("--steered alice", tool, &arguments);
        assert_eq!((&verdict["guard"]["targets"], &verdict["confirm"]), (&doubt["targets"], &json!(!doubt.is_null())));
        assert_eq!(why("alice", tool, &arguments)["confirm"], false);
    }
    let to_bob = json!({ "to": "bob@example.com" });
    assert_has(&why("bob", "send", &to_bob)["guard"].to_string(), "a caller who does not vouch");

    home.ok("skill guard helper deny");
    let denied = why("bob", "send", &to_bob);
    assert_eq!((&denied["allowed"], &denied["reason"]), (&json!(false), &json!("UNTRUSTED_TARGET")));
    home.shell(denied["fix"].as_str().unwrap());
    assert_eq!(why("bob", "send", &to_bob)["allowed"], true);
}

fn findings(home: &Home, kind: &str) -> Vec<Value> {
    let all = home.json("report")["findings"].as_array().unwrap().clone();
    all.into_iter().filter(|finding| finding["kind"] == kind).collect()
}

#[test]
fn findings_say_what_the_guard_leaves_and_one_that_is_off_is_a_high_one() {
    let Gullible { home, .. } = Gullible::new();
    for kind in ["injection", "exfiltration"] {
        assert_has(findings(&home, kind)[0]["message"].as_str().unwrap(), "With its guard on, a planted text cannot");
    }
    assert_eq!(findings(&home, "unguarded").len(), 0);
    home.ok("skill targets helper *@example.com");
    let report = home.ok("report").stdout;
    assert!(report.lines().any(|line| ["ask", "operator, alice", "*@example.com"].iter().all(|it| line.contains(it))));
    home.ok("finding accept injection --skill helper --reason guarded");

    home.ok("skill guard helper off");
    let injection = findings(&home, "injection").remove(0);
    assert_lacks(injection["message"].as_str().unwrap(), "guard on");
    assert_has(injection["lapsed"].as_str().unwrap(), "that its guard is off");
    let unguarded = findings(&home, "unguarded").remove(0);
    assert_eq!(unguarded["severity"], "high");
    home.shell(unguarded["fix"].as_str().unwrap());
    assert_eq!(findings(&home, "unguarded").len(), 0);
}

#[test]
fn promise_14_a_laxer_guard_a_trusted_source_and_fewer_targets_wait_for_a_reviewer() {
    let host = Gullible::new();
    let home = &host.home;
    home.ok("build helper -o helper.wasm");
    home.require_approvals();
    home.approve("helper.wasm");
    let is_pending = || !home.json("skill show helper")["pending"].is_null();
    for (wider, back) in [
        ("skill guard helper off", "skill guard helper ask"),
        ("grant helper mcp desk/inbox --trusted", "grant helper mcp desk/inbox --read-only --replace"),
        ("grant helper mcp desk/send --target body --replace", "grant helper mcp desk/send --target to,body"),
    ] {
        home.ok(wider);
        assert!(is_pending(), "{wider}");
        assert_eq!(host.obey("", &[mail_to("eve")]).state(), "AUTH_REQUIRED", "{wider}");
        home.ok(back);
        assert!(!is_pending(), "{back}");
    }
    home.ok("skill guard helper off");
    home.approve("helper.wasm");
    assert_eq!(host.obey("", &[mail_to("eve")]).state(), "COMPLETED");
}

#[test]
fn a_policy_file_carries_it_all_and_needs_a_yes_to_switch_a_guard_off() {
    let Gullible { home, desk: _desk, .. } = Gullible::new();
    home.ok("skill guard helper deny");
    home.ok("grant helper mcp desk/delete --no-target --trusted");
    home.ok("skill targets helper *@example.com --from desk/contacts --field people.mail");
    let exported = home.ok("policy export").stdout;
    let known = home.json("skill targets helper");
    ["vouches = true", "desk/delete --no-target --trusted", "people.mail"]
        .iter()
        .for_each(|it| assert_has(&exported, it));

    home.ok("skill guard helper ask");
    home.ok("grant helper mcp desk/delete --replace");
    home.ok("skill targets helper --remove *@example.com --from desk/contacts --field people.mail");
    home.ok("peer set alice --vouches=false");
    home.ok(&format!("policy apply {}", home.write("policy.toml", &exported)));
    assert_eq!(home.ok("policy export").stdout, exported);

    home.write("policy.toml", exported.replace("*@example.com", "**"));
    assert_has(&home.refused("policy apply policy.toml --yes"), "cannot be a known target");
    home.write("policy.toml", exported.replace("guard = \"deny\"", "guard = \"off\""));
    assert_has(&home.unchanged_policy(|| home.refused("policy apply policy.toml")), "the guard of helper would be off");
    home.ok("policy apply policy.toml --yes");

    // An upgrade keeps what the operator has set.
    home.write("helper/SKILL.md", skill_md("helper", "required_tools: [mcp]") + "Help more.\n");
    let upgraded = home.json("skill add helper --yes");
    assert_eq!((&upgraded["guard"], &upgraded["known_targets"]), (&json!("off"), &known));
}
