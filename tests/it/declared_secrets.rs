//! Rules that cannot work as a yes grants them: one that needs a secret, and one for a private address.

use serde_json::json;

use crate::support::*;

fn declare(home: &Home, rule: &str) -> String {
    home.pack(
        WASI_REACH,
        skill_md("reach", &format!("required_tools: [http, kv]\nwrit: {{rules: {{http: ['{rule}']}}}}")),
    )
}

#[test]
fn a_skill_waits_for_the_secret_that_it_declares_and_a_yes_attaches_none() {
    let (home, web) = (Home::new(), Mock::start(|request, _| drop(request.answer("200 OK", ""))));
    home.run_fed("secret set key", "the-secret").expect(0);
    let rule = format!("GET {}/**", web.url);
    let file = declare(&home, &format!("{rule} --secret key --header X-Api-Key"));
    let added = home.json(&format!("skill add {file} --yes --expose"));
    let need = format!("writ grant reach http '{rule}' --secret key --header X-Api-Key");
    assert_eq!(json!([added["blocked"], added["rules"]["http"], added["needs"]]), json!([true, [rule], [need]]));
    let (_server, alice) = home.serve_alice();
    assert_eq!(alice.send_to("reach", "[]").refusal(), (403, "TOOL_NOT_GRANTED"));
    let tried = Ran::of(home.command(&format!("run {file} [] --grant kv")).args(["--grant", &format!("http={rule}")]));
    assert_has(&tried.expect(1).stderr, "add --secret key --header X-Api-Key");

    // The operator may choose another secret, and need not repeat the header.
    home.run_fed("secret set other", "another-secret").expect(0);
    assert_eq!(home.json(&format!("grant reach http {rule} --secret other --allow-private"))["blocked"], false);
    alice.step(json!(["http", "GET", format!("{}/a", web.url)]));
    assert_eq!(web.seen()[0].headers["x-api-key"], "another-secret");
}

#[test]
fn a_declaration_cannot_ask_for_a_private_network_or_a_secret_that_no_rule_could_carry() {
    let home = Home::new();
    for (rule, cause) in [
        ("GET https://a.test/ --allow-private", "the operator's to give"),
        ("GET https://*.a.test/ --secret key", "literal host"),
        ("GET https://a.test/ --secret key --header Host", "cannot carry a secret"),
    ] {
        assert_has(&home.refused(&format!("skill add {} --yes", declare(&home, rule))), cause);
    }
}

#[test]
fn a_yes_says_of_a_rule_that_cannot_work_how_to_mend_it() {
    for rule in ["GET http://127.0.0.1:9/**", "GET https://localhost:9/a", "* http://example.test/*"] {
        let home = Home::new();
        let said = home.ok(&format!("skill add {} --yes", declare(&home, rule))).stderr;
        assert_has(&said, &format!("warning: the http rule `{rule}` cannot work"));
        home.shell(said.split("to allow it: ").nth(1).unwrap().lines().next().unwrap());
        assert_eq!(home.json("skill show reach")["unusable_rules"], json!([]));
    }
    let home = Home::new();
    assert_lacks(
        &home.ok(&format!("skill add {} --yes", declare(&home, "GET https://*.example.test/**"))).stderr,
        "cannot work",
    );
}

#[test]
fn run_reports_a_missing_grant_before_it_builds() {
    let home = Home::unmade();
    home.ok("new slow --lang python --tools kv");
    assert_has(&Ran::of(home.command("run slow hello").env("PATH", "")).expect(1).stderr, "add --grant kv");
}
