//! A model's text reaches the caller as it comes.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::*;

fn with_model() -> (Home, Receiver) {
    let (home, model) = (Home::new(), Receiver::new());
    home.add_prose(&model.url(""));
    (home, model)
}

fn begin(model: &Receiver) -> Received {
    let mut request = model.take();
    assert_eq!(request.body["stream"], true);
    request.write(EVENT_STREAM);
    request
}

#[test]
fn each_piece_is_passed_on_before_the_next_and_the_task_has_the_answer_whole() {
    let (home, model) = with_model();
    home.configure("[limits]\ntool_calls = 3");
    let (_server, alice) = home.serve_alice();
    let mut events = alice.stream("hi");
    let id = events.opening();
    let mut next = move || events.by_ref().map(|event| gist(&event)).find(|gist| gist != "WORKING").unwrap();
    let mut reply = begin(&model);
    reply.write(&piece("Looking."));
    assert_eq!(next(), "artifact Looking.");
    let call = json!({ "index": 0, "id": "c1", "function": { "name": "kv_keys", "arguments": "{}" } });
    reply.write(&(delta(json!({ "tool_calls": [call] })) + &finish("tool_calls")));

    let mut reply = begin(&model);
    reply.write(&piece("0,"));
    assert_eq!(next(), "artifact 0,");
    let mut late = alice.subscribe(&id).map(|event| gist(&event));
    assert_eq!([late.next(), late.next()].map(Option::unwrap), ["task WORKING", "artifact 0,"]);
    for number in 1..300 {
        reply.write(&piece(&format!("{number},")));
        assert_eq!(next(), format!("artifact+ {number},"));
    }
    reply.write(&finish("length"));
    assert_eq!([next(), next()], ["artifact+ \n[cut short: the model ran out of tokens]", "COMPLETED"]);

    let whole =
        String::from_iter((0..300).map(|number| format!("{number},"))) + "\n[cut short: the model ran out of tokens]";
    assert_eq!(
        String::from_iter(late.filter_map(|gist| Some(gist.strip_prefix("artifact+ ")?.to_owned()))),
        whole[2..]
    );
    assert_eq!(alice.get_task(&id).task()["artifacts"][0]["parts"], json!([{ "text": whole }]));
    let writes = home.count("task_events");
    assert!(writes < 100, "{writes} writes for 300 pieces");
}

#[test]
fn promise_7_a_secret_is_scrubbed_across_pieces() {
    let (home, model) = with_model();
    home.set_secret("key", "sk-a-long-secret");
    let (_server, alice) = home.serve_alice();
    let events = alice.stream("hi");
    model.take().trickle(
        &(String::from_iter("It is sk-a-long-secret, or sk-a".chars().map(|c| piece(&c.to_string())))
            + &finish("stop")),
    );
    let text = |event: Value| event["artifactUpdate"]["artifact"]["parts"][0]["text"].as_str().map(str::to_owned);
    // Its first three characters were out before they could be told from other text.
    assert_eq!(String::from_iter(events.filter_map(text)), "It is sk-[redacted], or sk-a");
}

#[test]
fn cancelling_or_revoking_closes_the_models_connection_and_leaves_no_half_answer() {
    let (home, model) = with_model();
    let (_server, alice) = home.serve_alice();
    for revokes in [false, true] {
        let mut events = alice.stream("hi");
        let id = events.opening();
        let mut reply = begin(&model);
        reply.write(&piece("half"));
        events.find(|event| gist(event) == "artifact half").unwrap();
        match revokes {
            false => drop(alice.rpc("CancelTask", json!({ "id": id })).result()),
            true => drop(home.ok("revoke prose llm")),
        }
        reply.wait_for_hang_up();
        let task = wait_for("its end", || {
            Some(home.json(&format!("task get {id}"))).filter(|task| task["status"]["state"] != "TASK_STATE_WORKING")
        });
        assert_eq!(task["artifacts"][0], Value::Null);
    }
}

#[test]
fn a_chat_client_gets_the_pieces_once_and_the_usage() {
    let (home, model) = with_model();
    let (server, alice) = home.serve_alice();
    let body = json!({ "model": "main/prose", "messages": [{ "role": "user", "content": "hi" }], "stream": true, "stream_options": { "include_usage": true } });
    let response =
        Client::new(server.url("/v1"), &alice.token).request("POST", "/chat/completions").json(&body).send().unwrap();
    let mut chunks =
        BufReader::new(response).lines().filter_map(|line| line.unwrap().strip_prefix("data: ")?.parse::<Value>().ok());
    let mut reply = begin(&model);
    let content = |chunk: &Value| chunk["choices"][0]["delta"]["content"].as_str().unwrap_or_default().to_owned();
    for text in ["one ", "two"] {
        reply.write(&piece(text));
        assert_eq!(chunks.by_ref().map(|chunk| content(&chunk)).find(|said| !said.is_empty()).unwrap(), text);
    }
    reply.write(&finish("stop"));
    let rest = Vec::from_iter(chunks);
    assert_eq!(String::from_iter(rest.iter().map(content)), "");
    assert_eq!(
        rest.last().unwrap()["usage"],
        json!({ "prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42 })
    );
}

#[test]
fn another_process_sees_the_draft_and_then_only_what_is_new() {
    let (home, model) = with_model();
    let (_server, alice) = home.serve_alice();
    let id = alice.detach("hi");
    let mut reply = begin(&model);
    reply.write(&piece("one\n"));
    wait_until("the draft to be saved", || home.holds("one\\n"));
    let mut watch = home.command(&format!("task watch {id}")).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "one");
    reply.write(&(piece("two\n") + &finish("stop")));
    assert_eq!(Vec::from_iter(lines), ["two"]);
    assert!(watch.wait().unwrap().success());
}

#[test]
fn a_skill_pulls_pieces_itself_and_can_give_a_reply_up() {
    let reach = Reach::agreeable();
    let (home, model) = (&reach.home, Receiver::new());
    home.ok(&format!("model add small --url {} --allow-private", model.url("")));
    let (_server, alice) = home.serve_alice();
    let running = alice.begin("reach", &json!([["stream", "first", 1], ["stream", "second"]]).to_string());
    let mut first = begin(&model);
    first.write(&piece("enough"));
    first.wait_for_hang_up();
    model.take().trickle(&(piece("a") + &piece("b") + &finish("stop")));
    let results = running.join().unwrap().answer_json();
    let pulled = String::from_iter(results[1]["ok"]["pieces"].as_array().unwrap().iter().filter_map(Value::as_str));
    assert_eq!(json!([results[0]["ok"]["pieces"], pulled, results[1]["ok"]["text"]]), json!([["enough"], "ab", "ab"]));
}

#[test]
fn a_chat_client_that_closes_its_stream_stops_the_model() {
    let (home, model) = with_model();
    let (server, alice) = home.serve_alice();
    let body = json!({ "model": "main/prose", "messages": [{ "role": "user", "content": "hi" }], "stream": true });
    let stream = Client::new(server.url("/v1"), &alice.token).request("POST", "/chat/completions").json(&body).send();
    let reply = begin(&model);
    drop(stream);
    reply.wait_for_hang_up();
    wait_until("it to be canceled", || home.count("tasks WHERE state = 'canceled'") == 1);
}
