//! The tool `http`, against a server on loopback, through the contract and through `wasi:http`.

use std::io::Write;

use serde_json::json;

use crate::support::*;

through_both_views!(
    a_call_outside_the_rules_is_denied_audited_and_not_sent_and_its_line_allows_it,
    a_secret_goes_with_its_own_rule_alone_and_cannot_be_overridden_or_redirected,
    a_reply_is_capped_and_scrubbed_after_decompression_and_a_request_has_a_timeout,
    connections_are_pooled_and_the_admin_listener_is_out_of_reach,
);

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn a_call_outside_the_rules_is_denied_audited_and_not_sent_and_its_line_allows_it(view: View) {
    let reach = Reach::agreeable_through(view);
    let (server, alice) = reach.home.serve_alice();
    let post = json!(["http", "POST", reach.url("/it's/hidden?key=private"), { "body": "hello" }]);
    let steps = json!([
        post,
        ["http", "GET", reach.url("/open/../admin")],
        ["http", "GET", reach.url("/open/a").replace("127.0.0.1", "localhost")]
    ]);
    let reply = alice.send_to("reach", &steps.to_string());
    assert_eq!((column(&reply.answer_json(), "err"), reach.requests().len()), (vec!["Denied".to_owned(); 3], 0));

    let denied = reach.home.audit("--denied");
    assert_eq!(
        json!([denied[0]["detail"], denied[0]["reason"], denied[0]["fix"]]),
        json!([reach.mock.url, "NO_RULE", format!("writ grant reach http 'POST {}'", reach.url("/**"))])
    );
    assert!(["hidden", "private"].iter().all(|chosen| !json!(denied).to_string().contains(chosen)));
    server.wait_for_log("was denied http.send");

    // Each denial gives the next line: first for the rule, then for its private address.
    for expected in ["NO_RULE", "ADDRESS_NOT_ALLOWED"] {
        let reply = alice.send_to("reach", &json!([post]).to_string());
        let step = reach.home.json(&format!("task explain {}", reply.id()))["turns"][0]["steps"][0].take();
        assert_eq!(step["reason"], expected);
        reach.home.shell(step["fix"].as_str().unwrap());
    }
    assert_eq!(alice.step(post)["ok"]["body"], "from the web");
    let [sent] = &reach.requests()[..] else { panic!() };
    assert_eq!([&sent.method, &sent.path, &sent.text], ["POST", "/it's/hidden?key=private", "hello"]);
}

fn a_secret_goes_with_its_own_rule_alone_and_cannot_be_overridden_or_redirected(view: View) {
    let reach = Reach::through(view, |request| drop(request.answer("302 Found\r\nLocation: /open/next", "")));
    let (home, url) = (&reach.home, &reach.mock.url);
    assert_has(&home.refused("grant reach http GET https://*.example.com/** --secret key"), "literal host");
    assert_has(&home.refused(&format!("grant reach http GET {url}/** --secret key --header Host")), "cannot carry");
    assert_has(&home.refused("grant reach kv --allow-private"), "a rule for http");
    home.ok(&format!("grant reach http GET {url}/open/bearer/* --secret key --allow-private --yes"));
    assert_has(
        &home.ok(&format!("grant reach http GET {url}/open/header --secret key --header X-Key --allow-private")).stderr,
        "writ secret set key",
    );
    let (_server, alice) = home.serve_alice();
    assert_eq!(alice.send_to("reach", "[]").refusal(), (403, "TOOL_NOT_GRANTED"));

    home.run_fed("secret set key", "the-secret").expect(0);
    let headers = json!({ "Authorization": "mine", "X-Key": "mine", "Host": "other.test", "X-HTTP-Method-Override": "DELETE", "Content-Length": "9" });
    let results = alice.steps(json!(
        ["/open/bearer/a", "/open/header", "/open/plain"]
            .map(|path| json!(["http", "GET", reach.url(path), { "headers": headers }]))
    ));
    assert_eq!(
        json!([results[0]["ok"]["status"], results[0]["ok"]["headers"]["location"]]),
        json!([302, "/open/next"])
    );
    let sent = reach.requests();
    let heard =
        Vec::from_iter(sent.iter().map(|seen| ["authorization", "x-key"].map(|name| seen.headers[name].as_str())));
    assert_eq!(heard, [["Bearer the-secret", "mine"], ["mine", "the-secret"], ["mine", "mine"]]);
    assert!(
        sent.iter()
            .all(|seen| url.ends_with(&seen.headers["host"]) && !seen.headers.contains_key("x-http-method-override"))
    );
}

#[test]
fn an_upgrade_keeps_the_secret_of_a_rule_that_it_also_asks_for() {
    let home = Home::new();
    let declare = |version| {
        home.pack(
            ECHO,
            skill_md(
                "api",
                &format!(
                    "version: {version}\nrequired_tools: [http]\nwrit: {{rules: {{http: ['get https://API.test/*']}}}}"
                ),
            ),
        )
    };
    home.ok(&format!("skill add {} --yes", declare("1.0.0")));
    home.ok("grant api http GET https://api.test/* --secret key --yes");
    for _ in 0..2 {
        assert_eq!(
            home.json(&format!("skill add {} --yes", declare("2.0.0")))["rules"]["http"],
            json!(["GET https://api.test/* --secret key"])
        );
    }
}

fn a_reply_is_capped_and_scrubbed_after_decompression_and_a_request_has_a_timeout(view: View) {
    let reach = Reach::through(view, |request| match request.path() {
        "/open/small" => drop(request.answer("200 OK\r\nContent-Encoding: gzip", &gzip(b"it is the-secret"))),
        "/open/bomb" => drop(request.answer("200 OK\r\nContent-Encoding: gzip", &gzip(&vec![0; 1 << 20]))),
        "/open/unknown" => drop(request.answer("200 OK\r\nContent-Encoding: br", "terces-eht")),
        _ => request.never_answer(),
    });
    reach.home.configure("[limits]\ntool_reply = \"64KiB\"");
    reach.home.run_fed("secret set key", "the-secret").expect(0);
    let (_server, alice) = reach.home.serve_alice();
    let get = |path: &str| json!(["http", "GET", reach.url(path)]);
    let results = alice.steps(json!([get("/open/small"), get("/open/bomb"), get("/open/unknown"), ["http", "GET", reach.url("/open/silent"), { "timeout_ms": 100 }]]));
    assert_eq!(
        (&results[0]["ok"]["body"], outcomes(&results[1..])),
        (&json!("it is [redacted]"), vec!["OverLimit", "Unavailable", "Unavailable"])
    );
}

fn connections_are_pooled_and_the_admin_listener_is_out_of_reach(view: View) {
    let reach = Reach::agreeable_through(view);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (server, alice) = reach.home.serve_alice();
    reach.home.ok(&format!("grant reach http GET {url} GET {} --allow-private", server.admin_url("/**")));
    // It accepts one connection, so a second would get no answer.
    let serving = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        for _ in 0..2 {
            Received::read(stream.try_clone().unwrap());
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        }
    });
    assert_eq!(
        [(); 2].map(|()| alice.step(json!(["http", "GET", url, { "timeout_ms": 20_000 }]))["ok"]["status"].take()),
        [204, 204]
    );
    serving.join().unwrap();
    assert_eq!(alice.step(json!(["http", "GET", server.admin_url("/healthz")]))["err"], "Denied");
    server.wait_for_log("never allowed");
}
