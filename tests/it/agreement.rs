//! Promise 11: over seeded random policies and actions, `why`, `who-can` and the running broker agree.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

/// An action as `reach` takes it, as `why` does, and as `who-can` looks for it.
struct Action {
    step: Value,
    tool: &'static str,
    words: String,
    search: Vec<String>,
}

fn pick<'a>(random: &mut StdRng, choices: &[&'a str]) -> &'a str {
    choices.choose(random).unwrap()
}

/// Changes the grant, the peers and the switches. Requests can only ever go to the mock.
fn shuffle(Reach { home, mock }: &Reach, random: &mut StdRng) {
    let mut policy: toml::Table = home.ok("policy export").stdout.parse().unwrap();
    let agent = &mut policy["agents"]["main"];
    let mut paths = ["/**", "/a/**", "/a/*", "/*/b", "/a/b", "/b/**", "/*"];
    paths.shuffle(random);
    let http = Vec::from_iter(paths[..random.random_range(1..5)].iter().map(|path| {
        let terms = pick(random, &[" --allow-private", " --allow-private", " --secret key --allow-private", ""]);
        format!("{} {}{path}{terms}", pick(random, &["GET", "POST", "*"]), mock.url)
    }));
    let mount = |random: &mut StdRng| {
        vec![format!(
            "{}={}/docs{}",
            pick(random, &["docs", "docs", "more"]),
            home.work().display(),
            pick(random, &["", "/{caller}"])
        )]
    };
    let grants = &mut agent["skills"]["reach"]["grants"];
    grants["http"] = http.into();
    grants["fs-read"] = mount(random).into();
    grants["fs-write"] = mount(random).into();
    grants["a2a-send"] = ["far", "near"][..random.random_range(1..3)].to_vec().into();
    grants["kv"] = ["shared"][..random.random_range(0..2)].to_vec().into();
    grants["llm"] = ["other"][..random.random_range(0..2)].to_vec().into();
    agent["outbound"] = random.random_bool(0.8).into();
    agent["peers"]["near"]["enabled"] = random.random_bool(0.6).into();
    agent["peers"]["bob"]["enabled"] = random.random_bool(0.8).into();
    agent["peers"]["bob"]["scope"] = vec![pick(random, &["*", "reach", "other"])].into();
    home.ok(&format!("policy apply {} --yes", home.write("random.toml", policy.to_string())));
}

fn actions(reach: &Reach, random: &mut StdRng) -> Vec<Action> {
    let action = |step, tool, words: &str, search: &[&str]| Action {
        step,
        tool,
        words: words.to_owned(),
        search: search.iter().map(|word| (*word).to_owned()).collect(),
    };
    let mut found = vec![
        action(json!(["set", "k"]), "kv", "", &[]),
        action(json!(["chat", [["untrusted", "hi"]]]), "llm", "", &[]),
    ];
    for _ in 0..7 {
        let path = pick(random, &["/", "/a", "/a/b", "/a/c", "/a/b/c", "/b", "/c/b", "/a/..%2fb", "/b/../a/b"]);
        let (method, url) = (pick(random, &["GET", "POST", "PUT"]), reach.url(path));
        let words = format!("{method} {url}");
        found.push(action(json!(["http", method, url]), "http", &words, &["--url", &words]));
    }
    for (function, tool) in [("write", "fs-write"), ("read", "fs-read")] {
        let path = pick(random, &["docs/x", "docs/x", "more/x", "docs/../x"]);
        found.push(action(json!([function, path, "text"]), tool, path, &[]));
    }
    for peer in ["far", "near"] {
        found.push(action(json!(["send", [{ "peer": peer, "text": "hi" }]]), "a2a-send", peer, &[]));
    }
    found
}

#[test]
fn promise_11_why_who_can_and_the_broker_agree() {
    let (reach, mut random) = (Reach::agreeable(), StdRng::seed_from_u64(11));
    let home = &reach.home;
    home.set_secret("key", "sk-a-secret");
    home.add_open_peer("near", &reach.mock.url);
    home.ok(&format!("model add other --url {} --allow-private", reach.mock.url));
    let (key, bob, (server, alice)) = (home.api_key("read"), home.token("bob"), home.serve_alice());
    let (admin, callers) = (server.admin(&key), [("alice", alice), ("bob", server.client("main", &bob))]);
    let (mut allowed, mut denied, mut refused) = (0, 0, 0);

    for _ in 0..12 {
        shuffle(&reach, &mut random);
        for Action { step, tool, words, search } in actions(&reach, &mut random) {
            let (peer, client) = callers.choose(&mut random).unwrap();
            let reply = client.send_to("reach", &json!([step]).to_string());
            let broker = if reply.status == 200 {
                let told = admin.api("GET", &format!("/agents/main/tasks/{}/timeline", reply.id()), Value::Null).body;
                let step = &told["turns"][0]["steps"][0];
                json!([if step["denied"] == true { &step["reason"] } else { &Value::Null }, step["rule"]])
            } else {
                json!([reply.refusal().1, null])
            };
            let question = [("peer", *peer), ("skill", "reach"), ("tool", tool), ("action", &words)];
            let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(question).finish();
            let why = admin.api("GET", &format!("/agents/main/why?{query}"), Value::Null).body;
            let context = format!("{peer} {tool} {words} under\n{}", home.text("random.toml"));
            assert_eq!(json!([why["reason"], why["rule"]]), broker, "{context}");

            let chains =
                Ran::of(home.command(&format!("who-can --json --peer {peer} --tool {tool}")).args(search)).json();
            let rules = Vec::from_iter(chains.as_array().unwrap().iter().map(|chain| &chain["rule"]));
            if broker[0].is_null() {
                allowed += 1;
                assert!(rules.iter().any(|rule| rule.is_null() || **rule == broker[1]), "{chains} for {context}");
            } else if reply.status != 200 {
                refused += 1;
                assert_eq!(chains, json!([]), "{context}");
            } else {
                denied += 1;
                assert!(broker[1].is_null() || !rules.contains(&&broker[1]), "{chains} for {context}");
            }
        }
    }
    assert!(allowed > 30 && denied > 30 && refused > 10, "{allowed} allowed, {denied} denied, {refused} refused");
}
