//! `--confirm` in the review tools, the policy file and approvals.

use serde_json::json;

use crate::confirming::{pay, paying, until_asked};
use crate::support::*;

#[test]
fn promise_11_why_says_that_it_asks_where_the_server_does() {
    let reach = paying(View::Contract);
    let (home, (_server, alice)) = (&reach.home, reach.home.serve_alice());
    home.ok(&format!("grant reach http POST {} --allow-private", reach.url("/**")));
    home.ok(&format!("grant reach http PUT {} --allow-private --confirm", reach.url("/**")));
    home.ok(&format!("grant reach http PUT {} --allow-private", reach.url("/drafts/**")));
    for (method, path, asks) in
        [("POST", "/pay", true), ("POST", "/note", false), ("PUT", "/page", true), ("PUT", "/drafts/a", false)]
    {
        let question = format!("why alice reach http {method} {}", reach.url(path));
        assert_eq!(home.json(&question)["confirm"], asks, "{question}");
        let sent = alice.send_to("reach", &json!([["http", method, reach.url(path)]]).to_string());
        assert_eq!(sent.state(), if asks { "AUTH_REQUIRED" } else { "COMPLETED" }, "{question}");
    }
    assert_has(&home.ok(&format!("why alice reach http POST {}", reach.url("/pay"))).stdout, "confirm");
    assert_has(&home.ok("report").stdout, "--confirm");
}

#[test]
fn granting_a_rule_again_keeps_its_confirm_and_taking_that_away_needs_an_approval() {
    let reach = paying(View::Contract);
    let home = &reach.home;
    home.require_approvals();
    home.approve(&reach.file());
    let (_server, alice) = home.serve_alice();
    let rule = format!("grant reach http POST {} --allow-private", reach.url("/pay"));
    home.ok(&rule);
    home.ok("grant reach fs-write --confirm");
    let policy = home.ok("policy export").stdout;
    home.write("lax.toml", policy.replace(" --confirm", ""));
    for widening in [format!("{rule} --replace"), "policy apply lax.toml --yes".to_owned()] {
        assert_has(&home.ok(&widening).all(), "approval");
        until_asked(&alice, json!([pay(&reach, "a")]));
    }
    home.approve(&reach.file());
    assert_eq!(outcomes(&alice.steps(json!([pay(&reach, "a")]))), ["ok"]);
}

#[test]
fn a_policy_file_carries_confirm_and_durable_to_another_host() {
    let home = Home::with_probe();
    home.ok("grant probe kv --confirm");
    home.ok("skill durable probe");
    home.ok("policy export -o policy.toml");
    home.write("lax.toml", home.text("policy.toml").replace(" --confirm", ""));
    assert_has(&home.unchanged_policy(|| home.refused("policy apply lax.toml")), "nobody would be asked");
    assert_has(&home.refused("grant probe kv --replace"), "`private`");
    home.ok("grant probe kv private --replace");
    home.ok("skill durable probe --off");
    assert_eq!(home.json("skill show probe")["durable"], false);

    home.ok("policy apply policy.toml --yes");
    assert_eq!(home.json("skill show probe")["durable"], true);
    assert_eq!(home.serve_alice().1.send("set a b").state(), "AUTH_REQUIRED");
}
