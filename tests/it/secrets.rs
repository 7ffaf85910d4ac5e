//! `writ secret`, and where a secret must never show.

use serde_json::json;

use crate::support::*;

const SECRET: &str = "sk-planted/\"secret";

#[test]
fn promise_7_a_secret_goes_only_into_its_header_even_when_it_is_typed_or_echoed() {
    let mock = Mock::agent(|request| {
        let heard = request.headers["authorization"].clone();
        if request.text.contains("refuse") {
            let error = request.envelope("error", json!({ "code": -1, "message": heard }));
            return request.json(error);
        }
        request.result(json!({ "task": remote_task("COMPLETED", &[&heard]) }));
    });
    let home = Home::new();
    let token = home.token("alice");
    let mut printed = home.run_fed("secret set key", format!("\u{feff}{SECRET}\r\n")).expect(0).all();
    home.ok(&format!("peer add mock --url {} --secret key --allow-private", mock.url));
    home.ok("peer enable mock");

    let data = json!({ "key": SECRET }).to_string();
    let answer = Ran::of(home.command("call mock --data").args([data, format!("use {SECRET} or {token}")])).expect(0);
    assert_eq!(answer.stdout, "Bearer [redacted]\n");
    let sent = &mock.calls("SendMessage")[0];
    assert_eq!(sent.headers["authorization"], format!("Bearer {SECRET}"));
    assert_eq!(
        sent.body["params"]["message"]["parts"],
        json!([{ "text": "use [redacted] or [redacted]" }, { "data": { "key": "[redacted]" } }])
    );

    printed += &home.refused("call mock refuse");
    printed.extend(
        ["secret list", "secret list --json", "peer show mock", "history", "audit"].map(|line| home.ok(line).all()),
    );
    assert_lacks(&printed, "planted");
    assert!(!home.holds("planted"));
}

#[test]
fn a_bad_value_is_refused_and_a_removed_secret_stops_its_peer() {
    let (home, mock) = (Home::new(), Mock::agent(drop));
    for value in [&b""[..], b"two\nlines", "caf\u{e9}".as_bytes(), b"\xff\xfeu\0", &[b'x'; 9_000]] {
        home.unchanged_by(|| home.run_fed("secret set key", value).expect(1));
    }
    let token = home.token("alice");
    for line in [format!("secret set {token}"), format!("peer add --url {} --secret {token}", mock.url)] {
        assert_lacks(&home.run_fed(&line, SECRET).expect(1).all(), &token);
    }
    let add = format!("peer add mock --url {} --secret key --allow-private", mock.url);
    assert_has(&home.refused(&add), "writ secret set key");
    home.run_fed("secret set key", SECRET).expect(0);
    home.ok(&add);
    home.ok("peer enable mock");
    assert_eq!(home.json("secret list")[0]["used_by"], json!(["peer main/mock"]));

    assert_has(&home.ok("secret remove key").stderr, "main/mock");
    assert_has(&home.refused("call mock hi"), "writ secret set key");
    assert_has(&home.ok("status").stderr, "writ secret set key");
    assert!(mock.calls("SendMessage").is_empty());
}

#[test]
fn promise_7_a_secret_that_comes_back_encoded_or_in_two_chunks_is_scrubbed() {
    use base64::Engine;
    const VALUE: &str = "sk-live/4711+abcdef";
    let reach = Reach::new(|request| match request.path() {
        "/rpc" => {
            let chunk = |text: &str, append| json!({ "artifactUpdate": { "taskId": "t1", "contextId": "c1", "append": append, "artifact": { "artifactId": "a", "parts": [{ "text": text }] } } });
            let halves = [format!("is {}", &VALUE[..10]), format!("{} ok", &VALUE[10..])];
            if request.body["method"] != "SendStreamingMessage" {
                return request.result(json!({ "task": remote_task("COMPLETED", &[&halves[0], &halves[1]]) }));
            }
            let done = json!({ "statusUpdate": { "taskId": "t1", "contextId": "c1", "status": { "state": "TASK_STATE_COMPLETED" } } });
            let events = [chunk(&halves[0], false), chunk(&halves[1], true), done];
            let events =
                String::from_iter(events.map(|event| format!("data: {}\n\n", request.envelope("result", event))));
            request.answer("200 OK\r\nContent-Type: text/event-stream", &events);
        }
        _ => {
            let sent = &request.headers["authorization"];
            let echoes = [
                base64::engine::general_purpose::STANDARD.encode(sent),
                hex::encode(sent),
                sent.replace('/', "%2f").replace('+', "\\u002b"),
            ];
            request.answer("200 OK", &echoes.join(" "));
        }
    });
    let home = &reach.home;
    home.set_secret("key", VALUE);
    home.ok(&format!("grant reach http GET {} --secret key", reach.url("/open/**")));
    let (_server, alice) = home.serve_alice();
    let body = alice.step(json!(["http", "GET", reach.url("/open/a")]))["ok"]["body"].to_string();
    assert_eq!(body.matches("[redacted]").count(), 3, "{body}");

    let heard = alice.step(json!(["send", [{ "peer": "far", "text": "hi" }]])).to_string();
    for text in
        [heard, home.ok("call far hi").stdout, home.ok("call far hi --stream").stdout, home.ok("history").stdout]
    {
        assert_has(&text, "is [redacted] ok");
        assert_lacks(&text, "sk-live");
    }
}
