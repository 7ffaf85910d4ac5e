//! Which files may run.

use serde_json::json;

use crate::support::*;

/// `echo` with more sections at its end, written as component text.
pub fn echo_with(text: &str) -> Vec<u8> {
    let more = wat::parse_str(format!("(component {text})")).unwrap();
    [ECHO, &more[8..]].concat()
}

fn problems(home: &Home, file: &str) -> Vec<(String, String)> {
    let problems = &home.run(&format!("inspect {file} --json")).expect(1).json()["problems"];
    assert!(column(problems, "fix").iter().all(|fix| !fix.is_empty()));
    column(problems, "reason").into_iter().zip(column(problems, "import")).collect()
}

#[test]
fn promise_1_a_skill_with_no_declaration_never_starts() {
    let home = Home::new();
    let mut bare = ECHO.to_vec();
    let name = bare.windows(13).rposition(|bytes| bytes == b"writ:skill-md").unwrap();
    bare[name] = b'x';
    let files = [
        home.write("bare.wasm", bare),
        home.pack(ECHO, skill_md("quiet", "")),
        home.pack(ECHO, skill_md("quiet", "required_tools:")),
        home.pack(ECHO, skill_md("quiet", "# required_tools: []")),
        home.pack(ECHO, "# No front matter\n"),
    ];
    for file in files {
        for command in ["skill add --yes", "run", "inspect"] {
            assert_has(&home.unchanged_by(|| home.refused(&format!("{command} {file}"))), "A2A_SKILL_TOOLS_UNDECLARED");
        }
    }
    let empty = home.pack(ECHO, skill_md("quiet", "required_tools: []"));
    assert_eq!(home.ok(&format!("run {empty} hello")).stdout, "hello\n");
}

#[test]
fn promise_2_an_undeclared_import_is_refused_before_any_compilation() {
    let home = Home::new();
    let refusal = home.unchanged_by(|| home.refused("skill add example:overreach --yes"));
    assert_has(&refusal, "TOOL_NOT_DECLARED");
    assert_has(&refusal, "add kv to `required_tools`");
    assert_has(&home.unchanged_by(|| home.refused("run example:overreach --grant kv")), "TOOL_NOT_DECLARED");

    let inspection = home.run("inspect example:overreach --json").expect(1).json();
    assert_eq!(inspection["admissible"], false);
    assert_eq!(
        [&inspection["declared"], &inspection["imported"], &inspection["granted"]],
        [&json!([]), &json!(["kv"]), &json!([])]
    );
    assert_eq!(inspection["problems"][0]["import"], "writ:skill/kv@1.0.0");
}

#[test]
fn promise_2_a_declaration_only_asks_and_the_operator_grants() {
    let home = Home::new();
    assert_has(&home.ok("skill add example:notes --expose").stderr, "writ grant notes kv");
    assert_eq!(problems(&home, "notes"), [("TOOL_NOT_GRANTED".into(), "writ:skill/kv@1.0.0".into())]);
    assert_has(&home.refused("run example:notes list"), "--grant kv");
    let (_server, alice) = home.serve_alice();
    assert_eq!(alice.send("list").refusal(), (403, "TOOL_NOT_GRANTED"));
    assert_eq!(alice.card().body["skills"], json!([]));
    assert_eq!(home.compiled(), 0);

    assert_has(&home.refused("grant notes progress"), "does not declare progress");
    home.ok("grant notes kv");
    assert_eq!(alice.send("set a b").answer(), "saved a");
    assert_eq!(home.json("inspect notes")["granted"], json!(["kv"]));
}

#[test]
fn promise_3_one_skills_grant_links_nothing_for_another() {
    let home = Home::new();
    home.ok("skill add example:notes --yes --expose");
    home.ok("agent add other");
    home.ok("agent enable other");
    home.ok("skill add example:notes --expose --agent other");
    let token = home.token("bob --agent other");
    let (server, alice) = home.serve_alice();
    assert_eq!(alice.send("set a b").answer(), "saved a");
    assert_eq!(server.client("other", &token).send("get a").refusal(), (403, "TOOL_NOT_GRANTED"));
}

#[test]
fn a_tool_that_is_declared_but_not_imported_is_a_warning() {
    let home = Home::new();
    let file = home.pack(ECHO, skill_md("modest", "required_tools: [kv]"));
    assert_has(
        &home.ok(&format!("skill add {file} --yes")).stderr,
        "kv is declared but not imported, so it is not linked",
    );
    let inspection = home.json("inspect modest");
    assert_eq!((&inspection["declared"], &inspection["imported"]), (&json!(["kv"]), &json!([])));
}

#[test]
fn a_refusal_lists_every_problem_including_those_that_a_linker_would_pass() {
    let home = Home::new();
    let component = wat::parse_str(
        r#"(component
            (import "writ:skill/kv@1.0.0" (instance))
            (import "writ:skill/teleport@1.0.0" (instance))
            (import "writ:skill/progress@2.0.0" (instance))
            (import "wasi:http/types@0.2.0" (instance))
            (import "wasi:cli/environment@0.3.0" (instance))
            (import "wasi:cli/exit@0.2.0" (func))
            (import "wasi:cli/stdout@0.2.3" (instance))
            (import "shell" (func))
            (import "library" (core module))
            (import "plugin" (component))
            (import "thing" (type (sub resource))))"#,
    );
    let file = home.pack(&component.unwrap(), skill_md("greedy", "required_tools: []\nwrit: {exposed: true}"));
    let found: Vec<String> =
        problems(&home, &file).into_iter().map(|(reason, import)| format!("{reason} {import}")).collect();
    let expected = [
        "DECLARATION_INVALID ",
        "CONTRACT_MISMATCH ",
        "TOOL_NOT_DECLARED writ:skill/kv@1.0.0",
        "IMPORT_NOT_ALLOWED writ:skill/teleport@1.0.0",
        "IMPORT_NOT_ALLOWED writ:skill/progress@2.0.0",
        "TOOL_NOT_DECLARED wasi:http/types@0.2.0",
        "IMPORT_NOT_ALLOWED wasi:cli/environment@0.3.0",
        "IMPORT_NOT_ALLOWED wasi:cli/exit@0.2.0",
        "IMPORT_NOT_ALLOWED shell",
        "IMPORT_NOT_ALLOWED library",
        "IMPORT_NOT_ALLOWED plugin",
        "IMPORT_NOT_ALLOWED thing",
    ];
    assert_eq!(found, expected);
    assert_has(&home.unchanged_by(|| home.refused(&format!("skill add {file} --yes"))), "add http to `required_tools`");
}

#[test]
fn any_minor_version_of_the_contract_runs_if_the_host_has_its_functions() {
    let home = Home::unmade();
    let respell = |bytes: &[u8], old: &[u8], new: &[u8]| {
        let mut bytes = bytes.to_vec();
        while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
            bytes[at..at + new.len()].copy_from_slice(new);
        }
        bytes
    };
    let declaration = skill_md("later", "required_tools: [kv]");
    let later = respell(&respell(NOTES, b"kv@1.0.0", b"kv@1.7.0"), b"handler@1.0.0", b"handler@1.7.0");
    let file = home.pack(&later, &declaration);
    assert_eq!(Ran::of(home.command(&format!("run {file} --grant kv")).arg("set a b")).expect(0).stdout, "saved a\n");

    let component = wat::parse_str(
        r#"(component (import "writ:skill/kv@1.7.0" (instance (export "watch" (func)) (export "get" (func)))))"#,
    );
    assert_has(
        &home.refused(&format!("inspect {}", home.pack(&component.unwrap(), &declaration))),
        "this host lacks `watch`, `get`",
    );
    let other_types = home.pack(&respell(ECHO, b"context-id", b"context-no"), &declaration);
    assert_has(&home.refused(&format!("inspect {other_types}")), "in writ:skill/handler@1.0.0, this host lacks `run`");
}

#[test]
fn a_baseline_import_that_is_not_wasis_is_named_without_a_linker_error() {
    let home = Home::new();
    let mut component = ECHO.to_vec();
    while let Some(at) = component.windows(10).position(|bytes| bytes == b"get-stderr") {
        component[at] = b'n';
    }
    let refusal =
        home.refused(&format!("skill add {} --yes", home.pack(&component, skill_md("odd", "required_tools: []"))));
    assert_has(&refusal, "CONTRACT_MISMATCH: wasi:cli/stderr@0.2.");
    assert_lacks(&refusal, "linker");
    assert_eq!(home.json("skill list"), json!([]));
}

#[test]
fn a_file_that_is_no_whole_component_gets_a_clear_error_and_changes_nothing() {
    let home = Home::new();
    let declaration =
        wat::parse_str(r#"(component (@custom "writ:skill-md" "---\nrequired_tools: [kv]\n---"))"#).unwrap();
    let cases: [(&[u8], &str); 6] = [
        (b"", "not a WebAssembly file"),
        (b"(component)", "not a WebAssembly file"),
        (&ECHO[..ECHO.len() / 2], "cut short"),
        (&ECHO[..ECHO.len() - 1], "cut short"),
        (&wat::parse_str("(module)").unwrap(), "core WebAssembly module"),
        (&[ECHO, &declaration[8..]].concat(), "it has 2 `writ:skill-md` sections"),
    ];
    for (bytes, cause) in cases {
        let file = home.write("bad.wasm", bytes);
        for command in ["skill add --yes", "run", "inspect"] {
            assert_has(&home.unchanged_by(|| home.refused(&format!("{command} {file}"))), cause);
        }
    }
    assert_has(&home.refused("skill add missing.wasm"), "cannot read missing.wasm");
    assert_has(&home.refused("skill add example:nope"), "echo, health");
    home.write("cut.wasm", &ECHO[..ECHO.len() / 2]);
    assert_has(&home.refused("pack cut.wasm bad.wasm -o out.wasm"), "cut short");
    assert!(!home.work().join("out.wasm").exists());
}

#[test]
fn features_that_the_sandbox_leaves_off_are_refused() {
    let home = Home::new();
    for module in ["(memory i64 1)", "(memory 1 1 shared)", "(tag)", "(type (struct))"] {
        let file = home.pack(&echo_with(&format!("(core module {module})")), skill_md("exotic", "required_tools: []"));
        assert_has(&home.unchanged_by(|| home.refused(&format!("skill add {file} --yes"))), "not a valid component");
    }
}

#[test]
fn a_skill_past_the_limits_on_size_compiling_or_the_pool_is_refused() {
    let home = Home::new();
    for (limit, cause) in [
        ("skill_file = '1KiB'", "SKILL_TOO_LARGE"),
        ("compile_timeout = '1ms'", "COMPILE_FAILED"),
        ("compile_memory = '1MiB'", "needed more than 1MiB"),
    ] {
        home.configure(&format!("[limits]\n{limit}"));
        let file = home.write("probe.wasm", PROBE);
        assert_has(&home.unchanged_by(|| home.refused(&format!("skill add {file} --yes"))), cause);
    }
    home.configure("");
    for module in ["(table 200000 funcref)", "(func (result i32))"] {
        let file = home.pack(&echo_with(&format!("(core module {module})")), skill_md("unfit", "required_tools: []"));
        assert_has(&home.unchanged_by(|| home.refused(&format!("skill add {file} --yes"))), "COMPILE_FAILED");
    }
}

#[test]
fn a_skills_words_stay_text_in_a_terminal() {
    let home = Home::new();
    let declaration = "---\nname: sly\ndescription: \"a\\e[2Jb\\u202ec\\nAdmissible\\x9b\"\nrequired_tools: []\n---\n";
    let file = home.pack(ECHO, declaration);
    for command in [format!("inspect {file}"), format!("skill add {file}"), "skill show sly".to_owned()] {
        assert_has(&home.ok(&command).all(), r"a\u{1b}[2Jb\u{202e}c\nAdmissible\u{9b}");
    }
    assert_has(&home.ok("skill show sly --json").stdout, r"a\u001b[2Jb\u202ec\nAdmissible\u009b");
    assert_eq!(Ran::of(home.command("run example:echo").arg("\x1b]0;title\x07")).stdout, "\\u{1b}]0;title\\u{7}\n");
}
