//! Exports, checkpoints and pruning.

use crate::support::*;

fn fingerprint(home: &Home) -> String {
    home.json("audit verify")["chains"][0]["fingerprint"].as_str().unwrap().to_owned()
}

#[test]
fn an_export_verifies_elsewhere_in_both_formats_and_shows_tampering() {
    let (home, elsewhere) = (Home::with_echo(), Home::unmade());
    home.token("alice");
    home.token("bob");
    let verify = format!("audit verify trail --fingerprint {}", fingerprint(&home));
    for format in ["jsonl", "csv"] {
        let export = home.ok(&format!("audit export --format {format}")).stdout;
        elsewhere.write("trail", format!("\u{feff}{}\r\n", export.replace('\n', "\r\n")));
        assert_eq!(elsewhere.json(&verify)["records"], 5);
        assert_has(
            &elsewhere.refused(&format!("audit verify trail --fingerprint {}", "0".repeat(32))),
            "not the fingerprint given",
        );
        let without = |word: &str| {
            String::from_iter(export.lines().filter(|line| !line.contains(word)).map(|line| format!("{line}\n")))
        };
        for (changed, cause) in [
            (export.replace("alice", "carol"), "record 4 was altered"),
            (without("alice"), "record 4 is missing"),
            (without("agent.add"), "not the first line"),
            (export.replace("detail", "note"), "`note`"),
        ] {
            elsewhere.write("trail", changed);
            assert_has(&elsewhere.refused(&verify), cause);
        }
    }
}

#[test]
fn hostile_text_stays_text_in_an_export_and_still_verifies() {
    let home = Home::new();
    let peer = Mock::agent(|request| {
        let mut task = remote_task("COMPLETED", &["hi"]);
        task["id"] = format!("{HOSTILE}\\u0041,\"").into();
        request.result(serde_json::json!({ "task": task }))
    });
    home.add_open_peer("far", &peer.url);
    home.ok("call far hi");
    for file in ["trail.csv", "trail.jsonl"] {
        home.ok(&format!("audit export -o {file}"));
        assert_inert(&home.text(file));
        home.ok(&format!("audit verify {file} --fingerprint {}", fingerprint(&home)));
    }
    assert_has(&home.text("trail.csv"), ",\"'=1+1 ");
}

#[test]
fn a_checkpoint_shows_a_trail_that_was_cut_short_or_rewritten() {
    let home = Home::with_echo();
    home.ok("audit checkpoint -o saved");
    home.token("alice");
    home.ok("audit verify --checkpoint saved");
    home.database().execute_batch("DELETE FROM audit WHERE seq > 2").unwrap();
    assert_has(&home.refused("audit verify"), "changed past Writ");
    assert_has(&home.refused("audit verify --checkpoint saved"), "cut short");
    home.ok("policy accept --yes");
    home.ok("audit verify");
    home.token("bob");
    home.ok("audit export -o trail");
    for what in [String::new(), format!("trail --fingerprint {}", fingerprint(&home))] {
        assert_has(&home.refused(&format!("audit verify {what} --checkpoint saved")), "rewritten");
    }
    let other = Home::new();
    assert_has(
        &other.refused(&format!("audit verify --checkpoint {}", other.write("saved", home.read("saved")))),
        "replaced",
    );
}

#[test]
fn pruning_keeps_the_rest_verifiable_and_cannot_be_faked() {
    let home = Home::with_echo();
    home.ok("audit checkpoint -o saved");
    home.token("alice");
    assert_eq!(home.json("audit prune --before 1d")["pruned"], 0);
    assert_eq!(
        home.json(&format!("audit prune --before {}", home.audit("")[3]["time"].as_str().unwrap()))["pruned"],
        3
    );
    home.ok("audit export -o trail.csv");
    for what in [String::new(), format!("trail.csv --fingerprint {}", fingerprint(&home))] {
        assert_eq!(home.json(&format!("audit verify {what} --checkpoint saved"))["records"], 2);
    }
    let fake = "UPDATE chains SET pruned = 4, pruned_hash = (SELECT hash FROM audit WHERE seq = 4); DELETE FROM audit WHERE seq = 4";
    home.database().execute_batch(fake).unwrap();
    assert_has(&home.refused("audit verify"), "no record says that they were pruned");
    assert_has(&home.refused("audit verify --checkpoint saved"), "is gone");
    assert_has(&home.unchanged_by(|| home.refused("audit prune --before 1ms")), "nothing was pruned");
}
