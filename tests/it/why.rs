//! `inspect`, `why` and `who-can`.

use std::collections::BTreeSet;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

/// What a real call comes to: `None` if it is allowed, and otherwise the reason.
fn real_call(home: &Home, client: &Client, step: &Value) -> (Option<String>, Value) {
    let reply = client.send_to("reach", &json!([step]).to_string());
    if reply.status != 200 {
        return (Some(reply.refusal().1.to_owned()), Value::Null);
    }
    let step = home.json(&format!("task explain {}", reply.id()))["turns"][0]["steps"][0].take();
    (step["reason"].as_str().filter(|_| step["denied"] == true).map(str::to_owned), step["rule"].clone())
}

#[test]
fn why_agrees_with_a_real_call_under_random_declarations_grants_and_peers() {
    let (reach, mut random) = (Reach::agreeable(), StdRng::seed_from_u64(7));
    let (home, url) = (&reach.home, &reach.mock.url);
    home.add_open_peer("near", url);
    home.write("more/a", "text");
    let server = home.serve();
    let peers = ["alice", "bob"].map(|name| (name, server.client("main", &home.token(name))));
    let mut seen = BTreeSet::new();
    for round in 0..36 {
        let mut pick = |choices: &[&'static str]| *choices.choose(&mut random).unwrap();
        let mut rule =
            || format!("{} {url}{}", pick(&["GET", "POST", "*"]), pick(&["/**", "/open/*", "/*/a", "/shut/a/**"]));
        let (granted, declared) = (rule(), rule());
        if round % 12 == 11 {
            let lines =
                format!("required_tools: [{}]\nwrit: {{rules: {{http: ['{declared}']}}}}", REACH_TOOLS.join(", "));
            home.ok(&format!("skill add {} --yes", home.pack(REACH, skill_md("reach", &lines))));
        }
        home.ok(&match pick(&["http", "http", "other"]) {
            "http" => format!("grant reach http {granted} {}", pick(&["", "--allow-private"])),
            _ => pick(&[
                "grant reach fs-read more=more",
                "grant reach fs-write out=out/{caller}",
                "grant reach a2a-send near",
                "grant reach kv shared",
            ])
            .to_owned(),
        });
        let (change, undo) = *[
            ("peer disable alice", "peer enable alice"),
            ("peer set bob --scope other", "peer set bob --scope reach"),
            ("skill hide reach", "skill expose reach"),
            ("agent disable --inbound", "agent enable"),
            ("agent disable --outbound", "agent enable"),
            ("peer disable far", "peer enable far"),
            ("revoke reach kv", "grant reach kv"),
            ("status", "status"),
            ("status", "status"),
            ("status", "status"),
        ]
        .choose(&mut random)
        .unwrap();
        home.ok(change);
        home.ok("policy export -o policy.toml");
        for _ in 0..4 {
            let (name, client) = peers.choose(&mut random).unwrap();
            let mut pick = |choices: &[&'static str]| *choices.choose(&mut random).unwrap();
            let (method, target) =
                (pick(&["GET", "POST"]), format!("{url}{}", pick(&["/open/a", "/shut/a", "/shut/a/b", "/open/../x"])));
            let (path, peer) = (pick(&["docs/a", "more/a", "out/a", "out/../a"]), pick(&["far", "near", "nobody"]));
            let (action, step) = match pick(&["http", "http", "read", "write", "send", "send", "kv", "llm"]) {
                "http" => (format!("http {method} {target}"), json!(["http", method, target])),
                "read" => (format!("fs-read {path}"), json!(["entries", path])),
                "write" => (format!("fs-write append {path}"), json!(["append", path, "x"])),
                "send" => (format!("a2a-send {peer}"), json!(["send", [{ "peer": peer, "text": "hi" }]])),
                "kv" => ("kv set".to_owned(), json!(["set", "k", "v"])),
                _ => ("llm".to_owned(), json!(["chat", [["untrusted", "hi"]]])),
            };
            let (line, sent) = (format!("why {name} reach {action} --json"), reach.requests().len());
            let said = home.run(&line);
            assert_eq!(
                (home.run(&format!("{line} --policy policy.toml")).json(), reach.requests().len()),
                (said.json(), sent)
            );
            let (reason, rule) = real_call(home, client, &step);
            let expected = json!([reason.is_none(), i32::from(reason.is_some()), reason, rule]);
            assert_eq!(
                json!([said.json()["allowed"], said.code, said.json()["reason"], said.json()["rule"]]),
                expected,
                "{line} after {change}"
            );
            seen.insert(reason);
        }
        home.ok(undo);
    }
    assert!(seen.len() >= 8, "{seen:?}");
}

#[test]
fn the_fix_of_each_denial_leads_to_an_allowed_call() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.token("alice --scope other");
    ["peer disable alice", "skill hide reach", "agent disable"].iter().for_each(|line| drop(home.ok(line)));
    let (line, mut fixes) = (format!("why alice reach http POST {} --json", reach.url("/new")), 0);
    while let Some(fix) = home.run(&line).json()["fix"].as_str() {
        home.shell(fix);
        fixes += 1;
        assert!(fixes <= 6, "{fix}");
    }
    assert_eq!((fixes, &home.ok(&line).json()["rule"]), (6, &json!(format!("POST {}", reach.url("/new")))));
    assert_has(&home.refused("why alice reach progress"), "not linked");
    assert_has(
        &home.ok(&format!("why operator reach fs-read {}", reach.path("docs/a").display())).stdout,
        "allowed, by `docs=",
    );
    assert_has(&home.refused("why operator reach fs-read /etc/passwd"), "PATH_NOT_ALLOWED");
}

#[test]
fn who_can_lists_every_chain_and_no_other() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.run_fed("secret set key", "the-secret").expect(0);
    home.ok("grant reach http GET https://api.test/v1/* --secret key");
    home.ok("grant reach fs-write out=out/{caller}");
    home.ok("skill add example:echo --yes --expose");
    ["alice", "bob --scope echo"].iter().for_each(|peer| drop(home.token(peer)));
    let chains = |flags: &str| {
        let found = home.json(&format!("who-can {flags}"));
        let words = |chain: &Value| ["peer", "skill", "tool"].map(|key| chain[key].as_str().unwrap_or("-")).join(" ");
        Vec::from_iter(found.as_array().unwrap().iter().map(words)).join(", ")
    };
    assert_has(&home.ok("who-can --path dcos").stderr, "dcos does not exist");
    assert_lacks(&home.ok("who-can --path docs").stderr, "does not exist");
    for flags in ["--url https://api.test/v1/a", "--url https://api.test", "--secret key"] {
        assert_eq!(chains(flags), "alice reach http, operator reach http");
    }
    for flags in [
        "--url https://api.test/v2",
        "--url https://api.test/v1/a/b",
        "--secret other",
        "--path docs --tool http",
        "--path /etc",
    ] {
        assert_eq!(chains(flags), "", "{flags}");
    }
    assert_eq!(home.run_with("who-can --json --url", "POST https://api.test/v1/a").json(), json!([]));
    assert_eq!(chains("--path docs/a/b"), "alice reach fs-read, operator reach fs-read");
    assert_eq!(chains("--path out/alice/x"), "alice reach fs-write");
    assert_eq!(chains("--peer far"), "alice reach a2a-send, operator reach a2a-send");
    assert_eq!(chains("--peer bob"), "bob echo -");
    for (flags, said) in
        [("--peer alic", "no peer alic"), ("--secret other", "no secret other"), ("--path x/y", "/x/y on the host")]
    {
        assert_has(&home.ok(&format!("who-can {flags}")).stderr, said);
    }
    assert_eq!(home.ok("who-can --peer bob --secret key").stderr, "Nobody can.\n");
    assert_eq!(chains(&format!("--url {} --tool llm --peer alice", reach.mock.url)), "alice reach llm");
}

#[test]
fn inspect_shows_functions_and_the_world_of_several_files_and_fails_if_one_would_be_refused() {
    let home = Home::unmade();
    assert!(home.json("inspect example:notes")["functions"]["kv"].as_array().unwrap().contains(&json!("set")));
    assert_has(&home.ok("inspect example:notes --wit").stdout, "import writ:skill/kv@1.0.0");
    home.ok("inspect example:echo example:notes");
    home.run("inspect example:overreach example:echo").expect(1);
    let lines = home.run("inspect missing.wasm example:echo --json").expect(1).stdout;
    assert_has(lines.lines().nth(1).unwrap(), r#""admissible":true"#);
    assert!(!home.path().exists());
}
