//! Signing skills, and trusting who signed them.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Signs `echo` with a new key, as `NAME.wasm`, and returns the key's fingerprint.
fn signed_by(home: &Home, name: &str) -> String {
    let fingerprint = home.json(&format!("key new {name}.key"))["fingerprint"].as_str().unwrap().to_owned();
    home.ok(&format!("sign example:echo --key {name}.key -o {name}.wasm"));
    fingerprint
}

#[test]
fn one_changed_byte_of_code_declaration_or_signature_is_refused() {
    let home = Home::new();
    let (fingerprint, file) = (signed_by(&home, "acme"), home.read("acme.wasm"));
    assert_eq!(home.json("inspect acme.wasm")["signer"], fingerprint);

    let declaration = file.windows(11).rposition(|bytes| bytes == b"description").unwrap() + 15;
    for place in [file.len() / 2, declaration, file.len() - 30, file.len() - 1] {
        let mut changed = file.clone();
        changed[place] ^= 1;
        home.write("changed.wasm", changed);
        assert_has(&home.unchanged_by(|| home.refused("skill add changed.wasm --yes")), "SIGNATURE_INVALID");
    }
    assert!(
        home.json(&format!("inspect {}", home.pack(&file, skill_md("echo", "required_tools: []"))))["signer"].is_null()
    );
}

#[test]
fn promise_9_where_signatures_are_required_only_a_trusted_publishers_file_installs_or_runs() {
    let home = Home::with_echo();
    let (_server, alice) = home.serve_alice();
    let (acme, _) = (signed_by(&home, "acme"), signed_by(&home, "other"));
    home.ok(&format!("publisher add acme {acme}"));

    assert_has(&home.ok("publisher require signatures --yes").stderr, "blocks the skill main/echo");
    assert_eq!(alice.send("hi").refusal().0, 403);
    for file in ["example:notes", "other.wasm"] {
        assert_has(&home.unchanged_by(|| home.refused(&format!("skill add {file} --yes"))), "PUBLISHER_NOT_TRUSTED");
    }
    assert_has(&home.refused("skill add acme.wasm"), "another signer");
    home.ok("skill add acme.wasm --yes");
    assert_eq!(alice.send("hi").answer(), "hi");
    assert_eq!(home.json("publisher list")[0]["skills"][0], "main/echo");

    home.ok("publisher remove acme --yes");
    assert_eq!(alice.send("hi").refusal().0, 403);
    home.ok("publisher require signatures --off");
    assert_eq!(alice.send("hi").answer(), "hi");
}

#[test]
fn a_key_is_private_and_is_never_replaced_or_printed() {
    let home = Home::unmade();
    let (printed, key) = (home.ok("key new").all(), String::from_utf8(home.read("writ.key")).unwrap());
    assert_lacks(&printed, key.trim());
    assert_eq!(home.work().join("writ.key").metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_has(&home.refused("key new"), "writ.key");
    assert_eq!(home.read("writ.key"), key.as_bytes());

    home.write("writ.key", format!("\u{feff}{}\r\n", key.trim()));
    home.ok("sign example:echo -o echo.wasm");
    assert_has(&home.refused("sign example:overreach -o bad.wasm"), "TOOL_NOT_DECLARED");
}
