//! Two Writ hosts: peering by fingerprint, and what stands between them.

use std::path::Path;

use serde_json::json;

use crate::support::*;

#[test]
fn the_commands_of_the_peering_page_lead_to_a_reply_and_two_audit_trails() {
    let page = include_str!("../../docs/how-to/peering.md").split("\n## Troubleshooting").next().unwrap();
    let script: String = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let place = Home::unmade();
    let path = format!("{}:{}", Path::new(&*WRIT).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let bash = |script: &str| Ran::of(place.command_of("bash", "-euc").arg(script).env("PATH", &path)).expect(0);

    // The servers are started here, on free ports, and the rest of the page is given their addresses.
    let (before, rest) = script.split_at(script.find("writ --home a serve").unwrap());
    let (servers, mut after) = rest.rsplit_once(" &\n").map(|(servers, after)| (servers, after.to_owned())).unwrap();
    bash(before);
    let _servers = Vec::from_iter(servers.split(" &\n").map(|line| {
        let (command, address) = line.strip_prefix("writ ").unwrap().rsplit_once(' ').unwrap();
        let server = Server::start(&mut place.command(&format!("{command} 127.0.0.1:0 --json")));
        after = after.replace(address, server.address());
        server
    }));
    let printed = bash(&after).stdout;
    for expected in ["\nHello from A\n", "\nHello from B\n", "a2a.out", "a2a.auth", "a2a.rpc", "a2a.task"] {
        assert_has(&printed, expected);
    }
    assert_eq!(printed.matches("The audit trail verifies").count(), 2);
}

#[test]
fn a_preview_writes_nothing_and_only_the_right_fingerprint_adds_a_disabled_peer() {
    let Hosts { a, b, server: _server, relay: _relay, .. } = Hosts::unpeered();
    let (url, fingerprint) = (b.identity("ethos_card_url"), b.identity("fingerprint"));
    let add = format!("peer add --url {url} --allow-private");
    assert_has(&a.unchanged_by(|| a.ok(&add)).stdout, &fingerprint);
    assert_has(&a.refused(&format!("peer add --url {url} --fingerprint {fingerprint}")), "--allow-private");
    assert_has(&a.refused(&format!("{add} --fingerprint {}", "0".repeat(32))), "fingerprint mismatch");
    a.run(&format!("{add} --fingerprint {}", &fingerprint[..16])).expect(2);
    assert_eq!((a.json("peer list"), a.denials()), (json!([]), vec!["KEY_CHANGED".to_owned()]));

    let pasted = format!(" {}:{} {}", &fingerprint[..2], &fingerprint[2..8], &fingerprint[8..]).to_uppercase();
    let peer = a.run_with(&format!("{add} --json --fingerprint"), &pasted).expect(0).json();
    assert_eq!(
        json!([peer["name"], peer["enabled"], peer["bound"], peer["protocol"]]),
        json!(["main", false, true, "1.0"])
    );
    assert_has(&a.refused("call main/probe hi"), "writ peer enable main");
    assert_has(&a.refused(&format!("{add} again --fingerprint {fingerprint}")), "the peer main has that key");
    assert_has(&a.refused(&format!("peer add me --public-key {}", a.identity("public_key"))), "itself");
    assert_eq!(a.run_with("peer enable --json", &pasted).expect(0).json()["enabled"], true);
}

#[test]
fn peering_in_one_direction_only_is_refused_and_audited_on_both_sides() {
    let hosts = Hosts::unpeered();
    hosts.a.add_peer("b", &hosts.b);
    let said = hosts.a.refused("call b/probe hi");
    assert_has(&said, &hosts.a.identity("fingerprint"));
    assert_lacks(&said, "may have been delivered");
    assert_eq!(hosts.b.denials(), ["PEER_NOT_ALLOWED"]);
    assert_eq!(column(&json!(hosts.a.audit("--category a2a.out")), "reason"), ["", "HANDSHAKE_FAILED"]);
    assert_has(&hosts.a.ok("peer list").stdout, "HANDSHAKE_FAILED");

    hosts.b.ok(&format!("peer add a --public-key {}", hosts.a.identity("public_key")));
    hosts.b.ok("peer enable a");
    hosts.a.ok("peer disable b");
    let requests = hosts.relay.seen().len();
    hosts.a.refused("call b/probe hi");
    assert_eq!(
        (hosts.a.denials(), hosts.relay.seen().len()),
        (["HANDSHAKE_FAILED", "CALL_NOT_ALLOWED"].map(str::to_owned).into(), requests)
    );
}

#[test]
fn both_sides_hold_one_trace_of_an_exchange_and_none_of_its_words() {
    let hosts = Hosts::peered();
    let task = hosts.a.run_with("call b/probe --json", "say zebra").expect(0).json()["task"].take();
    assert_eq!(task["artifacts"][0]["parts"][0]["text"], "zebra");
    let ([sent, answered], [ended]) =
        (&hosts.a.audit("--category a2a.out")[..], &hosts.b.audit("--category a2a.task")[..])
    else {
        panic!()
    };
    assert!(sent["trace"].is_string() && sent["trace"] == ended["trace"] && answered["trace"] == ended["trace"]);
    assert_eq!(
        json!([sent["skill"], answered["remote_task"], answered["state"]]),
        json!(["probe", task["id"], "completed"])
    );
    for home in [&hosts.a, &hosts.b] {
        assert_lacks(&home.ok("audit --json").stdout, "zebra");
        assert!(home.json("peer list")[0]["last_seen"].is_string());
    }
}

#[test]
fn a_request_that_is_altered_or_replayed_on_the_way_is_refused_and_audited() {
    let mut hosts = Hosts::peered();
    let alterations: [fn(&mut Seen); 6] = [
        |seen| seen.text = seen.text.replace("say hi", "say no"),
        |seen| seen.path += "/skills/probe",
        |seen| seen.path += "?A2A-Version=1.0",
        |seen| drop(seen.headers.remove("idempotency-key")),
        |seen| seen.headers.retain(|name, _| !name.starts_with("x-a2a-")),
        |seen| drop(seen.headers.remove("writ-proof")),
    ];
    for alter in alterations {
        hosts.meddle(move |mut seen, to| {
            if seen.body["method"] == "SendMessage" {
                alter(&mut seen);
            }
            Some(seen.send_to(to))
        });
        assert_has(&hosts.a.run_with("call b/probe", "say hi").expect(1).stderr, "PROOF_INVALID");
    }
    assert_eq!((hosts.b.count("tasks"), &hosts.b.denials()[0]), (0, &"PROOF_INVALID".to_owned()));

    hosts.meddle(|seen, to| Some(seen.send_to(to)));
    hosts.a.run_with("call b/probe", "say hi").expect(0);
    let captured = Seen { path: "/a2a/main".to_owned(), ..hosts.relay.calls("SendMessage").pop().unwrap() };
    hosts.restart_b();
    assert_eq!(captured.send_to(&hosts.server.url("")).refusal(), (401, "PROOF_REPLAYED"));
}

#[test]
fn nobody_in_between_can_alter_a_card_or_downgrade_the_handshake() {
    let hosts = Hosts::peered();
    let edit = |from: &'static str, to: &'static str| {
        hosts.meddle(move |seen, server| {
            Some(seen.send_to(server)).map(|reply| Response { text: reply.text.replace(from, to), ..reply })
        })
    };
    edit("\"streaming\":true", "\"streaming\":false");
    assert_has(&hosts.a.refused("call b/probe hi"), "altered");
    assert_has(&hosts.a.refused(&format!("discover {} --allow-private", hosts.b.identity("card_url"))), "altered");
    edit("\"signatures\"", "\"other\"");
    assert_has(&hosts.a.refused("call b/probe hi"), "no longer signed");
    assert_eq!(hosts.a.denials(), ["CARD_INVALID", "CARD_INVALID"]);

    // The genuine Ethos card, in place of the A2A card, still gets only a bound challenge.
    hosts.meddle(|mut seen, to| {
        if seen.method == "GET" {
            seen.path = "/.well-known/agent-card.json?personality=main".to_owned();
        }
        Some(seen.send_to(to))
    });
    hosts.a.run_with("call b/probe", "say hi").expect(0);
    assert!(hosts.relay.seen().iter().all(|seen| !seen.headers.contains_key("x-a2a-pop")));
    assert_has(&hosts.b.ok("audit --category a2a.auth").stdout, "bound=true");
}

#[test]
fn a_peer_that_is_known_to_bind_cannot_shake_hands_the_weaker_way() {
    let home = Home::with_probe();
    let server = home.serve();
    let ethos = Ethos::peer("eth", &home, &server);
    let mut card = ethos.card();
    card.as_object_mut().unwrap().remove("signature");
    card["writ"] = json!({});
    card["signature"] = ethos.sign(&card).into();
    let challenge = ethos.step("challenge", &json!({ "card": card })).body;
    assert_eq!(ethos.step("response", &ethos.answer(&challenge, now())).status, 401);

    home.database().execute("UPDATE peers SET body = json_set(body, '$.key.bound', json('true'))", []).unwrap();
    home.ok("policy accept --yes");
    home.ok("peer enable eth");
    assert_eq!(ethos.step("response", &ethos.response(now())).status, 401);
    assert_eq!(ethos.send("say hi", json!({})).code(), -32001);
}

#[test]
fn a_changed_key_is_taken_only_with_its_fingerprint() {
    let hosts = Hosts::peered();
    let call = || hosts.a.run_with("call b/probe", "say hi");
    call().expect(0);
    hosts.b.ok("agent rotate-key");
    assert_has(&call().expect(1).stderr, "KEY_CHANGED");
    assert_has(&hosts.a.refused("peer refresh b"), "writ peer refresh b --fingerprint");
    hosts.a.ok(&format!("peer refresh b --fingerprint {}", hosts.b.identity("fingerprint")));
    assert_eq!(call().expect(0).stdout, "hi\n");
    hosts.b.ok("audit verify");

    hosts.a.ok("agent rotate-key");
    assert_has(&call().expect(1).stderr, &hosts.a.identity("fingerprint"));
}

#[test]
fn a_send_whose_answer_is_lost_is_repeated_to_a_writ_host_and_runs_once() {
    let hosts = Hosts::peered();
    let lost = std::sync::atomic::AtomicBool::new(false);
    hosts.meddle(move |seen, to| {
        Some(seen.send_to(to))
            .filter(|_| seen.body["method"] != "SendMessage" || lost.swap(true, std::sync::atomic::Ordering::SeqCst))
    });
    assert_eq!(hosts.a.run_with("call b/probe", "swap n none 1").expect(0).stdout, "true\n");
    assert_eq!((hosts.relay.calls("SendMessage").len(), hosts.b.count("tasks")), (2, 1));
}
