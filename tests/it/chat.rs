//! The routes for OpenAI's clients, and API keys.

use serde_json::{Value, json};

use crate::support::*;

fn asking(model: &str, text: &str) -> Value {
    json!({ "model": model, "messages": [{ "role": "user", "content": text }] })
}

fn complete(client: &Client, body: &Value) -> Response {
    Response::of(client.request("POST", "/chat/completions").json(body))
}

fn error(response: &Response) -> (u16, &str) {
    (response.status, response.body["error"]["code"].as_str().unwrap_or_default())
}

fn models(client: &Client) -> Vec<String> {
    column(&Response::of(client.request("GET", "/models")).body["data"], "id")
}

#[test]
fn promise_4_a_key_reaches_hidden_skills_of_enabled_agents_and_a_peer_only_its_scope() {
    let home = Home::with_probe();
    for command in ["skill add example:echo", "agent add off --from main"] {
        home.ok(command);
    }
    let (token, (server, alice)) = (home.api_key("chat"), home.serve_alice());
    let [key, peer, stranger] = [&token, &alice.token, "writ_wrong"].map(|token| Client::new(server.url("/v1"), token));

    assert_eq!(
        (models(&key), models(&peer)),
        (vec!["main/echo".into(), "main/probe".into()], vec!["main".into(), "main/probe".into()])
    );
    assert_eq!(complete(&key, &asking("main/echo", "hi")).body["choices"][0]["message"]["content"], "hi");
    assert_eq!(complete(&peer, &asking("main", "say hi")).body["choices"][0]["message"]["content"], "hi");
    assert_eq!(error(&complete(&peer, &asking("main/echo", "hi"))), (403, "FORBIDDEN_SCOPE"));
    assert_eq!(error(&complete(&key, &asking("off/echo", "hi"))), (404, "NOT_FOUND"));
    assert_eq!(error(&complete(&stranger, &asking("main", "hi"))), (401, "UNAUTHENTICATED"));
    assert_eq!(server.client("main", &token).send("hi").refusal(), (401, "UNAUTHENTICATED"));
    assert!(!home.holds(&token));

    home.ok("api-key remove chat");
    assert_eq!(error(&complete(&key, &asking("main/echo", "hi"))), (401, "UNAUTHENTICATED"));
}

#[test]
fn a_stream_adds_up_to_the_answer_and_a_failure_is_an_error_in_both_forms() {
    let home = Home::with_probe();
    home.ok("skill add example:loan --yes");
    let (token, server) = (home.api_key("chat"), home.serve());
    let key = Client::new(server.url("/v1"), &token);
    let streamed = |mut body: Value| {
        body["stream"] = true.into();
        let text = complete(&key, &body).text;
        Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("data: ")).map(str::to_owned))
    };

    let request = asking("main/loan", "3600 at 0% over 36 months");
    let mut events = streamed(request.clone());
    assert!(events.pop().unwrap() == "[DONE]" && events.len() > 4, "{events:?}");
    let delta = |event: &String| {
        serde_json::from_str::<Value>(event).unwrap()["choices"][0]["delta"]["content"].as_str().map(str::to_owned)
    };
    assert_eq!(
        complete(&key, &request).body["choices"][0]["message"]["content"],
        String::from_iter(events.iter().filter_map(delta))
    );

    assert_eq!(error(&complete(&key, &asking("main/probe", "fail no"))), (422, "SKILL_FAILED"));
    assert_has(&streamed(asking("main/probe", "fail no")).pop().unwrap(), "SKILL_FAILED");
    for body in [json!({ "model": "main" }), json!({ "model": "main", "messages": [] })] {
        assert_eq!(error(&complete(&key, &body)), (400, "INVALID_PARAMS"));
    }
}

#[test]
fn a_conversation_that_is_sent_again_with_an_answer_continues_its_own_task() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let client = Client::new(server.url("/v1"), &alice.token);
    let say = |user: &str, texts: &[&str]| {
        let messages = texts
            .iter()
            .zip(["user", "assistant"].iter().cycle())
            .map(|(text, role)| json!({ "role": role, "content": text }));
        complete(&client, &json!({ "model": "main/probe", "user": user, "messages": Vec::from_iter(messages) })).body
    };
    let asked = say("ann", &["hello", "hi", "ask one"]);
    assert_eq!(asked["usage"]["total_tokens"], 0);
    for (user, first, question) in
        [("ben", "hello", "and then?"), ("ann", "other", "and then?"), ("ann", "hello", "edited")]
    {
        assert_ne!(say(user, &[first, "hi", "ask one", question, "say no"])["id"], asked["id"]);
    }
    let conversation = ["hello", "hi", "ask one", "and then?\n", "ask two", "and then?", "say done"];
    assert_eq!([&say("ann", &conversation[..5])["id"], &say("ann", &conversation)["id"]], [&asked["id"]; 2]);
    assert_eq!(home.count("tasks WHERE state = 'input-required'"), 0);
}
