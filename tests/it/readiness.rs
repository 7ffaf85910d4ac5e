//! One idea of "ready": of a skill, in every command, and of a server.

use serde_json::json;

use crate::support::*;

fn with_search_and_summarise() -> Home {
    let home = Home::new();
    home.write("docs/a", "");
    home.set_secret("key", "a-secret");
    home.ok("model add small --url https://model.test --secret key");
    home.ok("skill add example:echo --yes");
    home.ok("skill add example:search --yes");
    home.ok("grant search fs-read docs=docs");
    home.ok("skill add example:summarise --yes");
    home.ok("grant summarise http GET https://a.test/**");
    home
}

#[test]
fn every_command_names_every_skill_that_cannot_run_and_why() {
    let (home, restored) = (with_search_and_summarise(), Home::unmade());
    assert_eq!(home.json("status")["not_ready"], json!([]));
    home.ok("policy export -o policy.toml");
    home.ok("secret remove key --yes");
    std::fs::rename(home.work().join("docs"), home.work().join("moved")).unwrap();
    home.ok("backup host.tar");
    restored.write("host.tar", home.read("host.tar"));
    home.write("changed.toml", home.text("policy.toml").replace("outbound = true", "outbound = false"));

    let lines = [
        "status",
        "skill list",
        "policy apply policy.toml",
        "policy apply changed.toml --dry-run",
        "policy apply changed.toml",
    ];
    for ran in lines.map(|line| home.ok(line)).into_iter().chain([restored.ok("restore host.tar")]) {
        let folder = home.work().join("docs");
        assert_has(
            &ran.stderr,
            &format!("the skill main/search cannot run: its folder {} is missing", folder.display()),
        );
        assert_has(&ran.stderr, "main/summarise cannot run: the secret key is missing (run `writ secret set key`)");
        assert_lacks(&ran.stderr, "main/echo");
    }
    assert_eq!(column(&home.json("skill list"), "state"), ["ready", "not ready", "blocked"]);
    assert_has(&home.unchanged_by(|| home.refused("policy apply policy.toml --require-ready")), "main/search");

    // A link in its place leads to a folder that nobody granted.
    std::os::unix::fs::symlink("moved", home.work().join("docs")).unwrap();
    assert_eq!(home.json("skill show search")["state"], "not ready");
}

#[test]
fn a_new_mount_of_a_missing_folder_is_refused_with_all_else_that_is_missing() {
    let (home, other) = (with_search_and_summarise(), Home::new());
    other.write("policy.toml", home.ok("policy export").stdout.replace("/docs\"", "/nowhere\""));
    for flags in ["--dry-run", "--yes"] {
        let said = other.unchanged_by(|| other.refused(&format!("policy apply policy.toml {flags}")));
        ["nowhere cannot be mounted", "main/search cannot run", "the secret key is missing"]
            .iter()
            .for_each(|part| assert_has(&said, part));
    }
}

#[test]
fn a_server_is_ready_only_once_what_its_cache_holds_has_loaded_or_been_compiled_again() {
    let home = Home::with_probe();
    for entry in home.path().join("cache").read_dir().unwrap() {
        // Its header stays, so only loading it shows that it is of no use.
        let path = entry.unwrap().path();
        let mut bytes = std::fs::read(&path).unwrap();
        let section = bytes.windows(16).rposition(|name| name == b".wasmtime.engine").unwrap();
        bytes[section] = b'x';
        std::fs::write(path, bytes).unwrap();
    }
    let (server, alice) = home.serve_alice();
    wait_until("readiness", || get(&server.admin_url("/readyz")).status == 200);
    assert_eq!(alice.send("say hi").answer(), "hi");
}

#[test]
fn a_skill_whose_peer_lacks_its_secret_is_not_ready() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    let export = home.ok("policy export").stdout;
    home.write("policy.toml", export.replace("kind = \"outbound\"", "kind = 'outbound'\nsecret = 'token'"));
    assert_has(
        &home.refused("policy apply policy.toml --require-ready"),
        "the secret token of its peer far is missing",
    );
    home.ok("policy apply policy.toml");
    assert_eq!(home.json("skill show reach")["state"], "not ready");
    home.set_secret("token", "a-secret");
    assert_eq!(home.json("skill show reach")["state"], "ready");
}
