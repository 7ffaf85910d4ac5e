//! Two new hosts, up to a chat request that makes one ask the other.

use serde_json::json;

use crate::support::*;

const STATUS: &str = "---\nname: echo-status\ndescription: Says how this agent is.\nrequired_tools: []\n\nethos:\n  exposeToAgents: true\n---\n\nGive your status.\n";

/// As the assistant, it asks the peer at the URL that ends the user's message, and repeats what came back.
fn model() -> Mock {
    Mock::start(|request, _| {
        let (roles, contents) =
            (column(&request.body["messages"], "role"), column(&request.body["messages"], "content"));
        let last = contents.last().unwrap().lines().nth(1).unwrap();
        request.json(match roles.last().unwrap().as_str() {
            _ if contents[0].contains("Give your status.") => completion("all is well", 1),
            "user" => function_calls(&[(
                "a2a_send",
                json!({ "peer_url": last.rsplit(' ').next(), "skill": "echo-status", "message": "SECRET-WORDS" }),
            )]),
            _ => completion(&format!("The peer reports: {last}"), 1),
        })
    })
}

#[test]
fn a_chat_request_makes_a_hidden_assistant_ask_the_other_hosts_skill() {
    let (a, b, model) = (Home::new(), Home::new(), model());
    assert_has(&b.ok("status").stderr, "exposes no skills");

    for (home, agent) in [(&a, "caller"), (&b, "echo-bot")] {
        home.ok(&format!("model add small --url {} --allow-private", model.url));
        for command in ["add", "enable"] {
            home.ok(&format!("agent {command} {agent}"));
        }
    }
    b.write("echo-status/SKILL.md", STATUS);
    b.ok("skill add echo-status --yes --agent echo-bot");
    assert_eq!(b.json("status --agent echo-bot")["warnings"], json!([]));

    let (server, _other) = (a.serve(), b.serve());
    let (caller, bot) = (a.json("identity --agent caller"), b.json("identity --agent echo-bot"));
    assert_eq!((&caller["skills"], &bot["skills"]), (&json!([]), &json!(["echo-status"])));
    for (home, agent, other) in [(&a, "caller", &bot), (&b, "echo-bot", &caller)] {
        let [url, fingerprint] = ["ethos_card_url", "fingerprint"].map(|key| other[key].as_str().unwrap());
        let add = format!("peer add --agent {agent} --url {url} --allow-private");
        assert_has(&home.unchanged_by(|| home.ok(&add)).stdout, fingerprint);
        home.ok(&format!("{add} --fingerprint {fingerprint}"));
        home.ok(&format!("peer enable {fingerprint} --agent {agent}"));
    }
    assert_has(&a.ok("skill add example:assistant --yes --agent caller").stderr, "writ grant assistant a2a-send PEER");
    a.ok("grant assistant a2a-send echo-bot --agent caller");

    let content = format!("Ask for the status of {}", bot["ethos_card_url"].as_str().unwrap());
    let request = Client::new(server.url("/v1"), &a.api_key("chat")).request("POST", "/chat/completions");
    let reply =
        Response::of(request.json(&json!({ "model": "caller", "messages": [{ "role": "user", "content": content }] })));
    let answer = reply.body["choices"][0]["message"]["content"].as_str().unwrap_or_else(|| panic!("{}", reply.text));
    assert_has(answer, r#""the_peer_said":"all is well""#);
    assert!(column(&model.seen()[2].body["messages"], "content")[3].starts_with("<untrusted-"));
    assert_eq!(a.json("identity --agent caller")["skills"], json!([]));

    let records = json!(b.audit("--peer caller"));
    // The caller also subscribes, if the task has not ended when it first looks.
    let events = Vec::from_iter(column(&records, "event").into_iter().filter(|event| event != "tasks/subscribe"));
    assert_eq!(events[2..], ["a2a-auth", "message/send", "llm.chat", "task-state"]);
    assert_eq!((&records[3]["skill"], &records[3]["decision"]), (&json!("echo-status"), &json!("accepted")));
    assert_eq!(a.audit("--category a2a.out").pop().unwrap()["trace"], records[3]["trace"]);
    for home in [&a, &b] {
        assert_lacks(&home.ok("audit --json").stdout, "SECRET-WORDS");
        home.ok("audit verify");
    }
}
