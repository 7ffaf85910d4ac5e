//! The files that a skill carries in its `.wasm`.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const DECLARED: &str = "required_tools: [http, kv]\nwrit: {rules: {http: ['GET https://example.test/']}}";

/// The tests' guest, packed with the files in `own`.
fn pack(home: &Home, name: &str) -> String {
    home.write("own/SKILL.md", skill_md("reach", DECLARED));
    home.ok(&format!("pack {} own/SKILL.md --files own -o {name}", home.write("code.wasm", WASI_REACH)));
    name.to_owned()
}

fn listed(home: &Home, file: &str) -> Vec<String> {
    home.json(&format!("inspect {file}"))["files"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn they_can_be_read_and_never_changed() {
    let home = Home::new();
    home.write("own/data/table.csv", "a,b");
    home.ok(&format!("skill add {} --yes --expose", pack(&home, "reach.wasm")));
    let (_server, alice) = home.serve_alice();
    let read = alice.steps(json!([
        ["read", "skill/data/table.csv"],
        ["read", "skill/data/../SKILL.md"],
        ["entries", "skill/data"]
    ]));
    let expected = json!(["a,b", skill_md("reach", DECLARED), [["table.csv", false, 3]]]);
    assert_eq!(Value::from_iter(read.iter().map(|result| result["ok"].clone())), expected);

    let changes =
        ["write", "append", "remove", "resize", "rename"].map(|step| json!([step, "skill/data/table.csv", "tmp/x"]));
    let steps = [&changes[..], &[json!(["write", "skill/new", "x"]), json!(["folder", "skill/new"])]].concat();
    assert_eq!(outcomes(&alice.steps(json!(steps))), ["Denied"; 7]);
}

#[test]
fn dot_files_what_git_ignores_builds_homes_and_keys_stay_out() {
    let home = Home::unmade();
    for path in [
        "kept.md",
        "a/kept.log",
        ".env",
        "a/.hidden/b",
        "secret.log",
        "a/dropped/c",
        "old.wasm",
        "Icon\r",
        "node_modules/a",
        "__pycache__/a",
        "env/pyvenv.cfg",
    ] {
        home.write(&format!("own/{path}"), "x");
    }
    home.write("own/.gitignore", "\u{feff}*.log\r\n# a comment\r\n!kept.log\r\n!.env\r\ndropped/\r\n");
    home.ok("key new own/signing.txt");
    Ran::of(home.command("init --home own/state").env_remove("WRIT_STORE")).expect(0);
    Ran::of(home.command("backup own/saved --home own/state").env_remove("WRIT_STORE")).expect(0);
    symlink("kept.md", home.work().join("own/alias.md")).unwrap();
    assert_eq!(listed(&home, &pack(&home, "one.wasm")), ["a/kept.log", "alias.md", "kept.md"]);

    for target in [".env", "../code.wasm"] {
        symlink(target, home.work().join("own/link")).unwrap();
        assert_has(&home.refused("pack code.wasm own/SKILL.md --files own -o two.wasm"), "link cannot be packed");
        std::fs::remove_file(home.work().join("own/link")).unwrap();
    }
    home.write("own/id", "-----BEGIN OPENSSH PRIVATE KEY-----\r\n");
    assert_has(&home.refused("pack code.wasm own/SKILL.md --files own -o two.wasm"), "it is a private key");

    home.write("private-list", "/own/id");
    for line in ["init -q", "config core.excludesFile private-list"] {
        Ran::of(Command::new("git").args(line.split(' ')).current_dir(home.work())).expect(0);
    }
    assert_eq!(listed(&home, &pack(&home, "two.wasm")), ["a/kept.log", "alias.md", "kept.md"]);
}

#[test]
fn the_digest_and_the_signature_cover_them_and_diff_shows_their_changes() {
    let home = Home::new();
    home.write("own/notes.md", "one\nto be altered\n");
    home.write("own/gone.bin", [0, 255]);
    let old = pack(&home, "old.wasm");
    home.write("own/notes.md", "one\nthree\n");
    home.write("own/added.txt", "new");
    std::fs::remove_file(home.work().join("own/gone.bin")).unwrap();
    let new = pack(&home, "new.wasm");
    let differences = &home.json(&format!("diff {old} {new}"))["differences"];
    assert_eq!(
        column(differences, "text")[1..],
        ["a new file, added.txt", "no longer the file gone.bin", "the file notes.md"]
    );
    assert_has(&column(differences, "lines")[3], "-to be altered\n+three");
    assert_has(&home.ok(&format!("inspect {new}")).stdout, "notes.md (10 bytes)");

    home.ok("key new");
    home.ok(&format!("sign {old}"));
    let mut altered = home.read(&old);
    let place = altered.windows(13).position(|bytes| bytes == b"to be altered").unwrap();
    altered[place] = b'T';
    assert_has(&home.refused(&format!("skill add {} --yes", home.write("altered.wasm", altered))), "SIGNATURE_INVALID");
}

#[test]
fn skills_that_differ_only_in_their_files_are_compiled_once_and_keep_their_own() {
    let home = Home::new();
    let (_server, alice) = home.serve_alice();
    for text in ["one", "two"] {
        home.write("own/which", text);
        home.ok(&format!("skill add {} --yes --expose", pack(&home, &format!("{text}.wasm"))));
        assert_eq!(alice.step(json!(["read", "skill/which"]))["ok"], text);
    }
    let entries = home.path().join("cache").read_dir().unwrap();
    assert_eq!(entries.filter(|entry| entry.as_ref().unwrap().file_type().unwrap().is_file()).count(), 1);
}

#[test]
fn a_packed_path_cannot_leave_its_folder_or_stand_for_a_mount_or_the_declaration() {
    let home = Home::new();
    for path in [
        "docs/a",
        "tmp/a",
        "skill/../docs/a",
        "skill//a",
        "skill/SKILL.md",
        "skill/SKILL.md/a",
        "skill",
        "skill/\u{1b}",
    ] {
        let section = [b"\x0awrit:files", &[path.len() as u8][..], path.as_bytes(), b"\x01x"].concat();
        let file =
            home.pack(&[ECHO, &[0, section.len() as u8], &section].concat(), skill_md("odd", "required_tools: []"));
        let refusal = home.refused(&format!("skill add {file} --yes"));
        assert_has(&refusal, "FILES_INVALID");
        assert_inert(&refusal);
    }
}
