//! Published Agent Skills, as far as they go without Python. The interop tests run their scripts.

use std::io::Write;
use std::process::Command;

use serde_json::json;

use crate::support::*;

const SKILL_MD: &str =
    "---\nname: guide\ndescription: Guides.\nlicense: MIT\nmetadata:\n  version: 1.10\n---\nSee references/forms.md.\n";

fn publish(home: &Home, folder: &str) {
    home.write(&format!("{folder}/SKILL.md"), SKILL_MD);
    home.write(&format!("{folder}/references/forms.md"), "Fill in every field.");
}

fn zip(home: &Home, files: &[(&str, &[u8])]) -> String {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, contents) in files {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(contents).unwrap();
    }
    home.write("skill.zip", archive.finish().unwrap().into_inner())
}

#[test]
fn promise_1_it_is_refused_until_the_operator_declares_its_tools_and_its_folder_is_left_alone() {
    let home = Home::new();
    publish(&home, "guide");
    assert_has(&home.unchanged_by(|| home.refused("skill add guide --yes")), "--tools none");
    let added = home.json("skill add guide --tools kv,progress --yes");
    assert_eq!(
        json!([added["declared"], added["version"], added["cannot_run"]]),
        json!([["kv", "llm", "progress"], "1.10", {}])
    );
    assert_eq!(
        (home.read("guide/SKILL.md"), home.work().join("guide").read_dir().unwrap().count()),
        (SKILL_MD.into(), 2)
    );

    home.ok("build guide --tools none -o guide.wasm");
    let inspection = home.json("inspect guide.wasm");
    assert_eq!(json!([inspection["imported"], inspection["markdown_is_prompt"]]), json!([["llm"], true]));
    assert_has(&home.refused("skill add guide.wasm --tools kv"), "packed already");
    home.write("guide/Cargo.toml", "");
    assert_has(&home.refused("skill add guide --tools none --yes"), "would run its code");
}

#[test]
fn the_model_reads_a_reference_when_it_asks_and_nothing_outside_the_folder() {
    let home = Home::new();
    let model = obedient_model(&home);
    publish(&home, "guide");
    home.write("guide/long.md", format!("{}é end", "x".repeat(17_999)));
    home.ok("skill add guide --tools none --yes --expose");
    let (_server, alice) = home.serve_alice();
    let read = |path: &str, offset: u32| json!(["read_skill_file", { "path": path, "offset": offset }]);
    let calls = json!([read("references/forms.md", 0), read("references", 0), read("long.md", 17_999), read("../home/master.key", 0), ["run_python", { "code": "" }]]);
    assert_eq!(
        alice.send(&calls.to_string()).answer(),
        "Fill in every field.|forms.md|é end|error: there is no such file or folder|error: there is no such function; use only those that are offered"
    );
    assert_lacks(&model.seen()[0].text, "every field");
    alice.send(&json!([read("long.md", 0)]).to_string());
    assert_has(&model.seen()[3].text, "x\\n[it goes on at offset 17999]");
}

#[test]
fn one_that_needs_a_shell_is_never_shown_as_whole() {
    let home = Home::new();
    obedient_model(&home);
    publish(&home, "guide");
    home.write("guide/SKILL.md", format!("{SKILL_MD}```bash\ncd here\npandoc a.md\n```\nRead `./.rules`.\n"));
    home.write("guide/.rules", "");
    home.write("guide/scripts/setup.sh", "echo");
    home.write("guide/scripts/render.js", "");
    home.write("guide/assets/template.js", "");
    home.ok("build guide --tools none -o guide.wasm");
    assert_has(&home.ok("skill add guide.wasm --yes").stderr, "scripts/setup.sh: it needs a shell");
    let cannot_run = home.json("skill show guide")["cannot_run"].take();
    assert_eq!(
        Vec::from_iter(cannot_run.as_object().unwrap().keys()),
        [".rules", "SKILL.md", "scripts/render.js", "scripts/setup.sh"]
    );
    assert_has(&cannot_run["SKILL.md"].to_string(), "(pandoc)");
    assert_has(&home.ok("skill list").stdout, "ready in part");
}

#[test]
fn it_installs_from_a_zip_and_from_a_git_url_as_from_its_folder() {
    let home = Home::new();
    publish(&home, "repo/skills/guide");
    home.write("repo/skills/other/SKILL.md", skill_md("other", "") + "Words.");
    // What a repository tracks is part of the skill, whatever its ignore rules say.
    home.write("repo/.gitignore", "references/");
    publish(&home, "guide");
    for line in
        ["init -q -b main", "add --force .", "-c user.name=test -c user.email=test@example.test commit -q -m skills"]
    {
        Ran::of(Command::new("git").args(line.split(' ')).current_dir(home.work().join("repo"))).expect(0);
    }
    let url = format!("file://{}/repo", home.work().display());
    let zipped =
        zip(&home, &[("guide/SKILL.md", SKILL_MD.as_bytes()), ("guide/references/forms.md", b"Fill in every field.")]);
    let digest = |source: &str| home.json(&format!("skill add {source} --tools none --yes"))["digest"].take();
    let expected = digest("guide");
    for source in [format!("{zipped}#./guide"), zipped, format!("{url}#guide"), format!("{url}#main:skills/guide")] {
        assert_eq!(digest(&source), expected, "{source}");
    }
    assert_has(&home.refused(&format!("skill add {url} --tools none")), "skills/guide, skills/other");
}

#[test]
fn a_zip_cannot_write_outside_unpack_past_the_limit_or_have_its_code_built() {
    let home = Home::new();
    home.configure("[limits]\nskill_file = \"1MiB\"");
    for (name, contents, cause) in
        [("../escaped", &b""[..], "leads out of it"), ("zeros", &[0; 2 << 20], "more than 1MiB")]
    {
        let zipped = zip(&home, &[("SKILL.md", SKILL_MD.as_bytes()), (name, contents)]);
        assert_has(&home.unchanged_by(|| home.refused(&format!("skill add {zipped} --tools none --yes"))), cause);
    }
    let declared = skill_md("guide", "required_tools: []");
    let zipped = zip(&home, &[("SKILL.md", declared.as_bytes()), ("Cargo.toml", b"")]);
    assert_has(&home.refused(&format!("skill add {zipped} --yes")), "would run its code");
}

#[test]
fn writs_keys_mean_the_same_under_metadata_and_at_the_top_level() {
    let home = Home::unmade();
    let read = |lines: &str| {
        let mut inspection = home.run(&format!("inspect {} --json", home.pack(NOTES, skill_md("notes", lines)))).json();
        inspection["digest"].take();
        inspection
    };
    let top_level = read("version: 1.10\nrequired_tools: [kv]\nwrit: {rules: {kv: [shared]}, limits: {timeout: 5s}}");
    let metadata = "metadata:\n  version: 1.10\n  required_tools: kv\n  writ: |\n    rules: {kv: [shared]}\n    limits: {timeout: 5s}";
    assert_eq!(read(metadata), top_level);
    assert_eq!(json!([top_level["version"], top_level["declared_rules"]]), json!(["1.10", { "kv": ["shared"] }]));
    assert_has(&read(&format!("{metadata}\nwrit: {{expose: true}}"))["problems"].to_string(), "keep one of them");
}
