//! `writ health`: each status, with its exit code.

use serde_json::{Value, json};

use crate::support::*;

fn not_found(request: Received) {
    let error = request.envelope("error", json!({ "code": -32001, "message": "no such task" }));
    request.json(error);
}

fn target(endpoint: &str, lines: &str) -> String {
    format!(
        "version: v1\ntargets:\n  - name: peer\n    type: a2a\n    endpoint: {endpoint}\n    {}\n",
        lines.replace('\n', "\n    ")
    )
}

#[test]
fn a_check_is_passive_unless_a_probe_is_asked_for() {
    let home = Home::new();
    home.ok("skill add example:health --yes --expose");
    let (server, alice) = home.serve_alice();
    let elsewhere = Home::unmade();
    let run = |line: &str| {
        Ran::of(elsewhere.command(&format!("health {line}")).env("TOKEN", &alice.token).env("WRONG", "wrong"))
    };
    for version in ["1.0", "0.3.0"] {
        let options = format!(
            "--bearer-env TOKEN --protocol-version {version} --require-skill health --require-capability streaming"
        );
        assert_has(&run(&format!("ping a2a {} {options}", server.url(""))).expect(0).stdout, "HEALTHY");
    }
    assert_eq!(home.count("tasks"), 0);
    let probed = run(&format!("doctor {} --bearer-env TOKEN --probe hello --json", alice.url)).expect(0).json();
    assert_eq!((&probed["checks"]["functional"]["status"], home.count("tasks")), (&json!("HEALTHY"), 1));

    assert_has(
        &run(&format!("ping {} --bearer-env TOKEN --require-skill other", alice.url)).expect(1).stdout,
        "lacks the skill other",
    );
    for options in ["", "--protocol-version 0.3.0", "--bearer-env WRONG", "--bearer-env UNSET"] {
        assert_has(&run(&format!("ping {} {options}", alice.url)).expect(4).stdout, "MISCONFIGURED");
    }
    assert!(!elsewhere.path().exists());
}

#[test]
fn each_fault_has_its_status() {
    let home = Home::unmade();
    let with_card = |change: fn(&mut Value)| {
        Mock::start(move |request, url| {
            let mut card = card(url);
            change(&mut card);
            if request.path().ends_with(".json") { request.json(card) } else { not_found(request) }
        })
    };
    let probed = |state: &'static str| {
        Mock::agent(move |request| match request.body["method"] == "GetTask" {
            true => not_found(request),
            false => request.result(json!({ "task": remote_task(state, &[]) })),
        })
    };
    let slow = Mock::start(|request, url| {
        // The delay is what is measured here.
        std::thread::sleep(std::time::Duration::from_millis(20));
        if request.path().ends_with(".json") { request.json(card(url)) } else { not_found(request) }
    });
    for (code, mock, options) in [
        (0, with_card(|_| {}), ""),
        (1, with_card(|_| {}), "--require-capability pushNotifications"),
        (1, slow, "--latency-ms 5"),
        (2, with_card(|_| {}), "--protocol-version 0.3.0"),
        (2, with_card(|card| card["version"] = "".into()), ""),
        (2, with_card(|card| *card = "text".into()), ""),
        (2, Mock::start(|request, _| drop(request.answer("404 No", ""))), ""),
        (2, Mock::agent(|request| drop(request.answer("500 Oops", ""))), ""),
        (
            2,
            Mock::agent(|request| request.json(json!({ "id": "other", "error": { "code": -32001, "message": "" } }))),
            "",
        ),
        (2, probed("FAILED"), "--probe hi"),
        (3, Mock::start(|request, _| request.never_answer()), "--timeout 200ms"),
        (4, with_card(|card| card["supportedInterfaces"][0]["url"] = "http://localhost:9/".into()), ""),
        (4, Mock::agent(|request| drop(request.answer("403 No", ""))), ""),
        (4, probed("AUTH_REQUIRED"), "--probe hi"),
        (5, probed("WORKING"), "--probe hi"),
        (5, with_card(|card| card["description"] = "x".repeat(2 << 20).into()), ""),
    ] {
        let ran = home.run(&format!("health doctor {} {options}", mock.url)).expect(code);
        assert_has(
            &ran.stdout,
            ["HEALTHY", "DEGRADED", "UNHEALTHY", "UNREACHABLE", "MISCONFIGURED", "UNKNOWN"][code as usize],
        );
        assert!(mock.calls("SendMessage").len() <= 1);
    }
    let closed = Mock::agent(drop).url.clone();
    wait_until("the port to close", || home.run(&format!("health ping {closed}")).code == 3);
}

#[test]
fn a_file_gives_json_or_yaml_and_one_that_is_not_understood_is_a_tool_error() {
    let (home, mock) = (Home::unmade(), Mock::agent(not_found));
    let clean = target(&mock.url, "a2a:\n  required_skills: [health]");
    home.write("saved.yaml", format!("\u{feff}# mine\n{clean}").replace('\n', "\r\n"));
    let report = home.ok("health check saved.yaml --format json").json();
    assert_eq!(
        json!([report["spec_version"], report["status"], report["target"]]),
        json!(["v1", "HEALTHY", { "name": "peer", "type": "a2a" }])
    );
    let yaml: Value = serde_saphyr::from_str(&home.ok("health doctor saved.yaml --format yaml").stdout).unwrap();
    assert_eq!(yaml["checks"], report["checks"]);

    home.write("two.yaml", clean.clone() + &clean.split_once("targets:\n").unwrap().1.replace("[health]", "[other]"));
    assert_eq!(
        column(&home.run("health check two.yaml --json").expect(1).json()["results"], "status"),
        ["HEALTHY", "DEGRADED"]
    );

    let requests = mock.seen().len();
    for (lines, said) in [
        ("thresholds: {latency: 1}", "latency"),
        ("checks: [functional]", "safe: true"),
        ("checks: [functional]\na2a: {functional: {safe: false, text: hi}}", "safe: true"),
        ("checks: [latency]\na2a: {required_skills: [health]}", "capability"),
        ("a2a: {protocol_version: '2.0'}", "protocol version"),
    ] {
        assert_has(
            &home.run(&format!("health check {}", home.write("bad.yaml", target(&mock.url, lines)))).expect(6).stderr,
            said,
        );
    }
    for line in ["health check missing.yaml", "health ping", "health ping a b c", "--json health ping --nope"] {
        home.run(line).expect(6);
    }
    assert_eq!(mock.seen().len(), requests);
}

#[test]
fn a_key_peer_is_checked_through_its_handshake() {
    let hosts = Hosts::peered();
    hosts.a.ok("health ping b --require-skill probe");
    hosts.b.ok("peer disable a");
    assert_has(&hosts.a.run("health doctor b").expect(4).stdout, "add and enable");
    assert_eq!(hosts.b.count("tasks"), 0);
}
