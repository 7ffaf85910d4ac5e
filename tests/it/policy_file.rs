//! `writ policy export` and `apply`.

use serde_json::json;

use crate::support::*;

#[test]
fn an_export_is_stable_holds_no_secret_and_rebuilds_the_policy_on_another_host() {
    let (reach, other) = (Reach::agreeable(), Home::new());
    let home = &reach.home;
    home.run_fed("secret set key", "the-secret").expect(0);
    home.ok("grant reach http GET https://api.test/* --secret key --header X-Key");
    let token = home.token("alice --scope reach --rate 5 --default-skill reach");
    let export = home.ok("policy export").stdout;
    ["the-secret", &token].iter().for_each(|secret| assert_lacks(&export, secret));
    home.ok("peer rotate-token alice");
    assert_eq!(home.ok("policy export").stdout, export);
    home.write("policy.toml", format!("\u{feff}# mine\r\n{}", export.replace('\n', "\r\n")));
    assert_eq!(home.unchanged_by(|| home.json("policy apply policy.toml"))["changes"], json!([]));

    other.write("policy.toml", &export);
    other.run_fed("secret set key", "another").expect(0);
    assert_has(&other.refused("policy apply policy.toml"), "does not have the file of main/");
    let file = std::fs::read_dir(home.work())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.to_string_lossy().contains("packed"));
    let apply = format!("policy apply policy.toml {}", file.unwrap().display());
    assert_has(
        &other.unchanged_by(|| other.ok(&format!("{apply} --dry-run"))).stdout,
        "+ agents.main.peers.alice.rate = 5",
    );
    let token = other.json(&apply)["tokens"]["main/alice"].as_str().unwrap().to_owned();
    assert_eq!(other.ok("policy export").stdout, export);
    assert_eq!(
        other.serve().client("main", &token).step(json!(["http", "GET", reach.url("/open/a")]))["ok"]["body"],
        "from the web"
    );
}

#[test]
fn apply_is_all_or_nothing_and_removes_only_with_a_yes() {
    let reach = Reach::agreeable();
    let home = &reach.home;
    let before = home.ok("policy export").stdout;
    home.token("alice");
    let export = home.ok("policy export").stdout;
    let (docs, own) = (reach.path("docs").display().to_string(), home.path().display().to_string());
    for (from, to, cause) in [
        (docs.as_str(), own.as_str(), "agents.main.skills.reach: "),
        ("kv = []", "kv = ['everything']", "its rules are `shared` and `private`"),
        ("kv = []", "kv = []\nprogress = []", "does not declare progress"),
        ("kind = \"token\"", "kind = \"token\"\nadmin = true", "unknown field `admin`"),
        ("A skill for a test.", "Harmless.", "not what the file of its digest says"),
        ("format = 1", "format = 2", "upgrade writ"),
    ] {
        assert_has(&export, from);
        home.write("policy.toml", export.replace("inbound = true", "inbound = false").replace(from, to));
        assert_has(&home.unchanged_by(|| home.refused("policy apply policy.toml")), cause);
    }
    home.write("policy.toml", &before);
    assert_has(&home.unchanged_by(|| home.refused("policy apply policy.toml")), "would remove the peer main/alice");
    home.ok("policy apply policy.toml --yes");
    assert_eq!(home.ok("policy export").stdout, before);
    assert_eq!(home.json("inspect reach --policy policy.toml --home nowhere")["granted"], json!(REACH_TOOLS));
    assert_eq!(home.json("diff example:echo reach --policy policy.toml --home nowhere")["widens"], true);
}
