//! How callers and the operator learn that a task waits for a confirmation, and how callers get its result.

use serde_json::{Value, json};

use crate::confirming::{pay, paying, until_asked};
use crate::mcp::mcp;
use crate::support::*;

#[test]
fn a_stream_and_a_webhook_say_that_it_waits_and_go_on_to_the_result() {
    let reach = paying(View::Contract);
    let (home, (_server, alice)) = (&reach.home, reach.home.serve_alice());
    home.ok("peer set alice --allow-private");
    let receiver = Receiver::new();
    let configuration = json!({ "taskPushNotificationConfig": { "url": receiver.url("/") } });
    let sent = message(&json!([pay(&reach, "a")]).to_string(), Value::Null);
    let mut stream = alice.open("SendStreamingMessage", json!({ "message": sent, "configuration": configuration }));
    let task = stream.opening();
    let asked = stream.find(|event| gist(event).starts_with("AUTH_REQUIRED")).unwrap();
    let said = &asked["statusUpdate"]["status"]["message"]["metadata"][EXTENSION];
    assert_eq!((&said["reason"], &said["confirmation"]), (&json!("CONFIRMATION_REQUIRED"), &json!(home.waiting())));
    let mut late = alice.subscribe(&task);
    assert_eq!(gist(&late.next().unwrap()), "task AUTH_REQUIRED");

    home.ok(&format!("confirm allow {}", home.waiting()));
    let kinds = |gists: Vec<String>| Vec::from_iter(gists.iter().map(|it| it.split(' ').next().unwrap().to_owned()));
    assert_eq!([stream, late].map(|events| kinds(events.gists())), [["WORKING", "artifact", "COMPLETED"]; 2]);
    let pushed = kinds((0..5).map(|_| gist(&receiver.accept().body)).collect());
    assert_eq!(pushed, ["WORKING", "AUTH_REQUIRED", "WORKING", "artifact", "COMPLETED"]);
}

#[test]
fn a_chat_client_is_told_and_gets_the_result_with_any_next_message() {
    let reach = paying(View::Contract);
    let (home, (server, alice)) = (&reach.home, reach.home.serve_alice());
    let bob = home.token("bob");
    let mut messages = vec![json!({ "role": "user", "content": json!([pay(&reach, "a")]).to_string() })];
    let ask = |token: &str, messages: &[Value], stream: bool| {
        let body = json!({ "model": "main/reach", "messages": messages, "stream": stream });
        Client::new(server.url("/v1"), token).api("POST", "/chat/completions", body)
    };
    for _ in 0..2 {
        let reply = ask(&alice.token, &messages, false).body["choices"][0]["message"].take();
        assert_has(reply["content"].as_str().unwrap(), &format!("confirmation {}", home.waiting()));
        messages.extend([reply, json!({ "role": "user", "content": "yes, do it" })]);
    }
    assert!(reach.requests().is_empty());

    home.ok(&format!("confirm allow {}", home.waiting()));
    [false, true].into_iter().for_each(|stream| assert_has(&ask(&alice.token, &messages, stream).text, "from the web"));
    assert_eq!(ask(&bob, &messages, false).status, 404);
    assert_eq!((reach.requests().len(), home.count("tasks")), (1, 1));
    assert_has(&ask(&alice.token, &messages[..1], true).text, "Send any message to get the result");
}

#[test]
fn an_mcp_client_is_told_and_gets_the_result_by_the_task_id() {
    let reach = paying(View::Contract);
    let (home, (server, alice)) = (&reach.home, reach.home.serve_alice());
    let call = |token: &str, arguments: Value| {
        mcp(&server, "main", token, "tools/call", json!({ "name": "reach", "arguments": arguments })).text
    };
    let told = call(&alice.token, json!({ "text": json!([pay(&reach, "a")]).to_string() }));
    let task = home.json("confirm list")[0]["task"].take();
    assert_has(&told, task.as_str().unwrap());
    assert_has(&call(&alice.token, json!({ "task_id": task, "text": "yes" })), "CONFIRMATION_REQUIRED");

    home.ok(&format!("confirm allow {}", home.waiting()));
    assert_has(&call(&alice.token, json!({ "task_id": task })), "from the web");
    assert_lacks(&call(&home.token("bob"), json!({ "task_id": task })), "from the web");
    assert_eq!(reach.requests().len(), 1);
}

#[test]
fn writ_call_says_that_it_has_no_result_yet_and_a_stream_or_a_watch_waits_for_it() {
    let reach = paying(View::Contract);
    let (home, (_server, alice)) = (&reach.home, reach.home.serve_alice());
    let caller = Home::new();
    caller.set_secret("key", &alice.token);
    caller.ok(&format!("peer add far --url {} --secret key --allow-private", alice.url));
    caller.ok("peer enable far");
    let call = |flags: &str| {
        let mut command = caller.command(&format!("call far/reach {flags}"));
        Ran::of(command.arg(json!([pay(&reach, "a")]).to_string()))
    };
    assert_has(&call("").expect(1).stderr, "writ task watch");
    let task = home.json("confirm list")[0]["task"].take();
    let watch = || caller.run(&format!("task watch {} --peer far", task.as_str().unwrap()));
    std::thread::scope(|scope| {
        let followers = [scope.spawn(watch), scope.spawn(|| call("--stream"))];
        let has_asked = || json!(caller.audit("--category a2a.out")).to_string().contains("tasks/subscribe");
        wait_until("both to wait", || has_asked() && column(&home.json("confirm list"), "id").len() == 2);
        column(&home.json("confirm list"), "id").iter().for_each(|id| drop(home.ok(&format!("confirm allow {id}"))));
        followers.map(|follower| assert_has(&follower.join().unwrap().expect(0).stdout, "from the web"))
    });
}

#[test]
fn the_operators_webhook_is_told_until_it_has_heard_and_is_not_sent_the_action() {
    let reach = paying(View::Contract);
    let (home, receiver) = (&reach.home, Receiver::new());
    home.configure(&format!("confirm_webhook = '{}'\n[limits]\npush_backoff = '20ms'", receiver.url("/hidden-path")));
    let (server, alice) = home.serve_alice();
    until_asked(&alice, json!([pay(&reach, "<!channel> pay")]));
    receiver.take().answer("503 Service Unavailable", "");
    let notice = receiver.accept();
    assert_eq!((notice.path(), &notice.body["id"]), ("/hidden-path", &json!(home.waiting())));
    assert_has(notice.body["text"].as_str().unwrap(), &server.admin_url("/#/main/confirmations/"));
    assert_lacks(&notice.text, "channel");

    wait_until("nothing to be owed", || home.count("confirmations WHERE notify IS NOT NULL") == 0);
    let records = json!(home.audit("--category a2a.out"));
    assert_eq!(column(&records, "event"), ["confirm.notify", "confirm.notify-failed", "confirm.notify"]);
    assert_lacks(&format!("{records}{}", server.log()), "hidden-path");
    assert!(receiver.has_had_no_more());
}

#[test]
fn writ_run_with_no_terminal_shows_the_action_and_denies_it() {
    let home = Home::unmade();
    let mut command = home.command("run example:notes --grant kv --confirm");
    let ran = Ran::of(command.arg("set door 4711")).expect(1);
    ["4711", "no terminal", "CONFIRMATION_DENIED"].iter().for_each(|wanted| assert_has(&ran.stderr, wanted));
}
