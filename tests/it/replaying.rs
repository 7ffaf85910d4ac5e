//! `writ task replay`.

use serde_json::json;

use crate::support::*;

#[test]
fn a_replay_has_no_effect_and_goes_as_the_task_did() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    home.ok("skill durable reach");
    let (_server, alice) = home.serve_alice();
    let first = json!([["append", "out/a", "x"], ["chat", [["user", "hi"]]], ["read", "nowhere/a"], ["ask"]]);
    let task = alice.send(&first.to_string()).id().to_owned();
    alice.resume(&task, &json!([["http", "GET", reach.url("/open/a")], ["set", "k"]]).to_string()).answer();
    home.execute("DELETE FROM kv");

    let replay = home.unchanged_by(|| home.json(&format!("task replay {task}")));
    assert_eq!(column(&replay["turns"], "course"), ["same", "same"]);
    assert_eq!([0, 1].map(|turn| replay["turns"][turn]["same_actions"].clone()), [3, 2]);
    assert_eq!((home.read("out/a"), reach.requests().len(), home.count("kv")), (b"x".to_vec(), 2, 0));
}

#[test]
fn it_says_where_a_new_build_first_acts_differently() {
    let Prompted { home, alice, model, server: _server } = Prompted::new(|request| request.json(completion("Hi.", 1)));
    let task = alice.send("hello").id().to_owned();
    let build = |front: &str, prompt: &str| {
        home.write("next/SKILL.md", skill_md("prose", &format!("required_tools: [kv]\n{front}")) + prompt);
        home.run(&format!("task replay {task} --against next"))
    };
    assert_has(&build("version: 2.0.0", "Be brief.\n").expect(0).stdout, "same");

    let differs = build("", &format!("Be long. {HOSTILE}\n")).expect(1).stdout;
    ["llm.", "Be long."].iter().for_each(|wanted| assert_has(&differs, wanted));
    assert_inert(&differs);
    assert_eq!(model.seen().len(), 1);
    assert_has(&home.ok(&format!("task replay {task}")).stdout, "same");
}

/// The log holds hashes of actions, encoded answers and a seed for random numbers. Tasks outlive an upgrade, so each must
/// mean the same in every release.
#[test]
fn a_log_that_an_earlier_build_stored_replays_as_it_ran() {
    let home = Home::new();
    home.add_resumable();
    let task = home.serve_alice().1.send("sleep 0").id().to_owned();
    let log = include_bytes!("../fixtures/pay.log");
    let bytes = if home.postgres.is_some() { "'\\x" } else { "x'" }.to_owned() + &hex::encode(log) + "'";
    home.execute(&format!(
        "DELETE FROM log_chunks WHERE start > 0; UPDATE log_chunks SET bytes = {bytes}; UPDATE logs SET length = {}",
        log.len()
    ));
    let turn = home.json(&format!("task replay {task}"))["turns"][0].take();
    assert_eq!((&turn["course"], &turn["same_actions"]), (&json!("same"), &json!(16)));
}
