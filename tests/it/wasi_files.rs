//! What `wasi:filesystem` has beyond the contract: open files, renaming, the scratch folder and variables.
//! `files.rs` has the cases that both share.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn wasi() -> Reach {
    Reach::agreeable_through(View::Wasi)
}

/// Runs `before`, lets `change` happen while the same instance waits, and then runs `after`. Returns what `after` gave.
pub fn around(alice: &Client, before: Value, change: impl FnOnce(), after: Value) -> Vec<Value> {
    let key = format!("{:x}", rand::random::<u64>());
    let (before, after) = (before.as_array().unwrap(), after.as_array().unwrap());
    let steps = [&before[..], &[json!(["set", format!("began {key}")]), json!(["await", key])], after].concat();
    let running = alice.begin("reach", &json!(steps).to_string());
    alice.step(json!(["await", format!("began {key}")]));
    change();
    alice.step(json!(["set", key]));
    let mut results: Vec<Value> = serde_json::from_value(running.join().unwrap().answer_json()).unwrap();
    let later = results.split_off(before.len() + 2);
    assert!(outcomes(&results).iter().all(|outcome| *outcome == "ok"), "{results:?}");
    later
}

#[test]
fn promise_9_revoking_a_mount_binds_a_file_that_is_already_open() {
    let reach = wasi();
    let home = &reach.home;
    home.write("docs/file", "0123456789");
    // With a second mount, the skill keeps its tools and goes on running.
    for tool in ["fs-read", "fs-write"] {
        home.ok(&format!("grant reach {tool} spare=docs"));
    }
    let (_server, alice) = home.serve_alice();
    let go_on = || json!([["go on", "xx"]]);
    let reading = || json!([["open to read", "docs/file"], ["go on", "xx"]]);
    let unrelated = || drop(home.ok("skill set reach a=b"));
    assert_eq!(around(&alice, reading(), unrelated, go_on())[0]["ok"], "23");

    let revoke = |line: &'static str| move || drop(home.ok(line));
    assert_eq!(around(&alice, reading(), revoke("revoke reach fs-read docs"), go_on())[0]["err"], "Denied");
    let writing = json!([["open to write", "out/log"], ["go on", "kept"]]);
    assert_eq!(around(&alice, writing, revoke("revoke reach fs-write out"), go_on())[0]["err"], "Denied");
    assert_eq!(home.read("out/log"), b"kept");
    assert_eq!(column(&json!(home.audit("--denied")), "reason"), ["RULE_REVOKED"; 2]);
}

#[test]
fn an_open_file_never_goes_on_in_another_that_took_its_place() {
    let reach = wasi();
    let (_server, alice) = reach.home.serve_alice();
    let replace = || fs::rename(reach.path(&reach.home.write("docs/new", "new new")), reach.path("docs/file")).unwrap();
    // On ext4, the new file gets the inode of the old.
    let make_anew = || {
        fs::remove_file(reach.path("docs/file")).unwrap();
        reach.home.write("docs/file", "new new");
    };
    for change in [&replace as &dyn Fn(), &make_anew] {
        reach.home.write("docs/file", "old old");
        let later =
            around(&alice, json!([["open to read", "docs/file"], ["go on", "xxx"]]), change, json!([["go on", "xxx"]]));
        assert_eq!(later[0]["err"], "Unavailable");
    }
}

#[test]
fn an_open_file_follows_its_renaming_unless_another_has_added_to_it() {
    let reach = wasi();
    let home = &reach.home;
    let (_server, alice) = home.serve_alice();
    let steps = json!([["open to write", "out/a"], ["go on", "1"], ["rename", "out/a", "out/b"], ["go on", "2"]]);
    assert_eq!(outcomes(&alice.steps(steps)), ["ok"; 4]);
    assert_eq!(home.read("out/b"), b"12");

    for last in [json!(["size", "out/log"]), json!(["resize", "out/log", 7]), json!(["go on", "x"])] {
        home.write("out/log", "");
        let add = || drop(home.write("out/log", "private"));
        let later =
            around(&alice, json!([["open to write", "out/log"]]), add, json!([last, ["rename", "out/log", "out/c"]]));
        assert_eq!(outcomes(&later), ["ok", "Invalid"]);
    }
}

#[test]
fn a_long_file_is_one_call_and_one_record_in_each_direction() {
    let reach = wasi();
    reach.home.configure("[limits]\ntool_calls = 2\ntool_reply = \"1KiB\"");
    reach.home.write("docs/long", "x".repeat(50_000));
    let (_server, alice) = reach.home.serve_alice();
    let results = alice.steps(json!([["read", "docs/long"], ["write", "out/long", "y", 50_000]]));
    assert_eq!((results[0]["ok"].as_str().unwrap().len(), reach.home.read("out/long").len()), (50_000, 50_000));
    let records = Value::from_iter(
        reach.home.audit("").into_iter().filter(|record| record["tool"].is_string() && record["task"].is_string()),
    );
    assert_eq!(column(&records, "event"), ["fs-read.read", "fs-write.write"]);
    assert_eq!(alice.send(&json!(vec![["size", "docs/long"]; 3]).to_string()).failure(), "TOOL_CALL_LIMIT");
}

#[test]
fn no_link_is_made_and_a_mount_that_is_only_written_shows_nothing_of_what_others_wrote() {
    let reach = wasi();
    let home = &reach.home;
    home.write("out/private", "of another caller");
    fs::create_dir(reach.path("out/public")).unwrap();
    home.ok("grant reach fs-read public=out/public");
    let (_server, alice) = home.serve_alice();
    let table = [
        (json!(["symlink", "../docs", "out/link"]), "Denied"),
        (json!(["link", "out/private", "out/public/link"]), "Denied"),
        (json!(["read", "out/private"]), "Denied"),
        (json!(["entries", "out"]), "Denied"),
        (json!(["rename", "out/private", "out/public/moved"]), "Invalid"),
        (json!(["append", "out/private", ""]), "ok"),
        (json!(["rename", "out/private", "out/public/moved"]), "Invalid"),
        (json!(["create", "out/private"]), "Invalid"),
        (json!(["resize", "out/sparse", u64::MAX]), "OverLimit"),
        (json!(["folder", "docs/new"]), "Denied"),
        (json!(["write", "out/draft", "mine"]), "ok"),
        (json!(["rename", "out/draft", "docs/draft"]), "Invalid"),
        (json!(["rename", "out/draft", "out/public/final"]), "ok"),
    ];
    let (steps, expected): (Vec<_>, Vec<_>) = table.into_iter().unzip();
    assert_eq!(outcomes(&alice.steps(json!(steps))), expected);
    let seen = alice.steps(json!([["entries", "public"], ["size", "out/private"]]));
    assert_eq!(json!([seen[0]["ok"], seen[1]["ok"]]), json!([[["final", false, 4]], 0]));
    assert_eq!(home.read("out/private"), b"of another caller");
}

#[test]
fn the_scratch_folder_needs_no_grant_has_a_quota_and_is_gone_after_the_call() {
    let home = Home::new();
    home.configure("[limits]\nscratch_bytes = \"16KiB\"");
    let declared =
        skill_md("reach", "required_tools: [http, kv]\nwrit: {rules: {http: ['GET https://example.test/']}}");
    home.ok(&format!("skill add {} --yes --expose", home.pack(WASI_REACH, declared)));
    let (_server, alice) = home.serve_alice();
    let table = [
        (json!(["write", "tmp/a/b", "x"]), "NotFound"),
        (json!(["folder", "tmp/a"]), "ok"),
        (json!(["write", "tmp/a/b", "x", 12_289]), "OverLimit"),
        (json!(["resize", "tmp/a/b", u64::MAX]), "OverLimit"),
        (json!(["create", "tmp/empty"]), "OverLimit"),
        (json!(["rename", "tmp/a", "tmp/a/inside"]), "Invalid"),
        (json!(["rename", "tmp/a", "tmp/c"]), "ok"),
        (json!(["remove", "tmp/c"]), "Invalid"),
        // A file that is open counts, also once it has no name.
        (json!(["open to read", "tmp/c/b"]), "ok"),
        (json!(["remove", "tmp/c/b"]), "ok"),
        (json!(["create", "tmp/empty"]), "OverLimit"),
        (json!(["open to read", "tmp/../tmp/none"]), "NotFound"),
        (json!(["read", "etc/passwd"]), "NotFound"),
        (json!(["write", "elsewhere/file", "x"]), "Denied"),
    ];
    let (steps, expected): (Vec<_>, Vec<_>) = table.into_iter().unzip();
    assert_eq!(outcomes(&alice.steps(json!(steps))), expected);
    let next = alice.steps(json!([["entries", "tmp"], ["write", "tmp/a", "hi"], ["read", "tmp/a"]]));
    assert_eq!(json!([next[0]["ok"], next[2]["ok"]]), json!([[], "hi"]));
    assert!(home.audit("").iter().all(|record| record["tool"].is_null()));
}

#[test]
fn a_guests_variables_are_its_settings_and_run_and_call_send_files() {
    let reach = wasi();
    let home = &reach.home;
    home.ok("skill set reach MODE=fast");
    let (_server, alice) = home.serve_alice();
    assert_eq!(alice.step(json!(["variables"]))["ok"], json!({ "MODE": "fast" }));

    let file = home.pack(WASI_REACH, skill_md("tried", "required_tools: [http, kv]"));
    let table = home.write("in/table.csv", "a,b");
    let mut run =
        home.command(&format!(r#"run {file} [["variables"],["files"]] --set A=b=c --file {table} --grant kv"#));
    let ran = Ran::of(run.args(["--grant", "http=GET https://example.test/"])).expect(0);
    assert_eq!(ran.json(), json!([{ "ok": { "A": "b=c" } }, { "ok": [["table.csv", "text/csv", "a,b"]] }]));

    home.ok(&format!("call far --file {table}"));
    let sent = &reach.mock.calls("SendMessage")[0].body["params"]["message"]["parts"];
    assert_eq!(sent, &json!([{ "raw": "YSxi", "filename": "table.csv", "mediaType": "text/csv" }]));
    assert_has(&home.run("call far --file missing.csv").expect(2).stderr, "missing.csv");
}

#[test]
fn promise_11_the_review_tools_say_the_same_of_both_views() {
    let reviews = [View::Contract, View::Wasi].map(|view| {
        let home = Home::new();
        let declared =
            format!("required_tools: [{}]", view.pick(REACH_TOOLS.join(", "), "fs-read, fs-write, http, kv".into()));
        home.ok(&format!(
            "skill add {} --yes --expose",
            home.pack(view.pick(REACH, WASI_REACH), skill_md("reach", &declared))
        ));
        home.token("alice");
        home.write("docs/file", "");
        for rule in ["fs-read docs=docs", "fs-write out=docs", "http POST https://*.example.test/**"] {
            home.ok(&format!("grant reach {rule}"));
        }
        if view == View::Contract {
            home.ok("model add small --url https://example.test/v1");
            let far = Mock::agent(drop);
            home.add_open_peer("far", &far.url);
            home.ok("grant reach a2a-send far");
        }
        let imported = home.json("inspect reach")["imported"].to_string();
        assert!(["fs-read", "fs-write", "http"].iter().all(|tool| imported.contains(tool)), "{imported}");
        let actions =
            ["fs-read docs/a", "fs-write docs/a", "http POST https://a.example.test/", "http GET https://a.test/"];
        let verdicts = actions.map(|action| home.run(&format!("why alice reach {action}")).code);
        assert_eq!(verdicts, [0, 1, 0, 1]);
        std::collections::BTreeSet::from_iter(column(&home.json("report")["findings"], "kind"))
    });
    assert!(reviews[1].contains("exfiltration") && reviews[1].is_subset(&reviews[0]), "{reviews:?}");
}

#[test]
fn a_mount_cannot_have_the_name_of_a_folder_that_every_skill_has() {
    let reach = wasi();
    for name in ["tmp", "skill", "python"] {
        assert_has(&reach.home.refused(&format!("grant reach fs-read {name}=docs")), "give the mount another name");
    }
}
