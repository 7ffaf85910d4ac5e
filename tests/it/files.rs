//! `fs-read` and `fs-write`, on real folders, through the contract and through `wasi:filesystem`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::*;

through_both_views!(
    files_are_listed_read_replaced_appended_to_and_removed,
    no_path_link_or_special_file_leads_outside_a_mount_or_blocks,
    a_mount_is_held_to_its_quota_and_a_read_to_the_size_of_a_reply,
    promise_6_a_callers_folder_is_its_own_and_a_later_peer_of_its_name_inherits_nothing,
);

fn files_are_listed_read_replaced_appended_to_and_removed(view: View) {
    let reach = Reach::agreeable_through(view);
    fs::create_dir(reach.path("docs/inner")).unwrap();
    fs::write(reach.path("docs/é b.txt"), "0123456789").unwrap();
    fs::write(reach.path("out/old"), "old").unwrap();
    fs::set_permissions(reach.path("out/old"), PermissionsExt::from_mode(0o700)).unwrap();
    let mut opened_before = fs::File::open(reach.path("out/old")).unwrap();
    let (_server, alice) = reach.home.serve_alice();

    let read = alice.steps(json!([
        ["entries", ""],
        ["entries", "docs/"],
        ["read", "docs/é b.txt", 2, 3],
        ["read", "docs/é b.txt", 8],
        ["read", "docs/é b.txt", u64::MAX]
    ]));
    let top = view.pick(&["docs"][..], &["docs", "out", "tmp"]).iter().map(|name| json!([name, true, 0]));
    let expected = json!([Value::from_iter(top), [["inner", true, 0], ["é b.txt", false, 10]], "234", "89", ""]);
    assert_eq!(Value::from_iter(read.iter().map(|result| result["ok"].clone())), expected);

    let steps = json!([
        ["write", "out/old", "new"],
        ["append", "out/a/b/log", "1"],
        ["append", "out/a/b/log", "2"],
        ["write", "out/c/d", ""],
        ["remove", "out/c"],
        ["remove", "out/c/d"],
        ["remove", "out/c"],
        ["remove", "out/c"],
        ["write", "out/a", "x"],
        ["write", "out", "x"],
        ["read", "docs/none"],
        ["read", "docs/inner"],
    ]);
    let expected =
        ["ok", "ok", "ok", "ok", "Invalid", "ok", "ok", "NotFound", "Invalid", "Invalid", "NotFound", "Invalid"];
    assert_eq!(outcomes(&alice.steps(steps)), expected);
    assert_eq!(["out/old", "out/a/b/log"].map(|path| fs::read_to_string(reach.path(path)).unwrap()), ["new", "12"]);
    assert_eq!(std::io::read_to_string(&mut opened_before).unwrap(), "old");
    assert_eq!(
        (
            fs::metadata(reach.path("out/old")).unwrap().permissions().mode() & 0o777,
            fs::read_dir(reach.path("out")).unwrap().count()
        ),
        (0o600, 2)
    );
}

fn no_path_link_or_special_file_leads_outside_a_mount_or_blocks(view: View) {
    let reach = Reach::agreeable_through(view);
    let outside = reach.path("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("file"), "private").unwrap();
    for mount in ["docs", "out"] {
        symlink("../outside/file", reach.path(mount).join("link")).unwrap();
        symlink(&outside, reach.path(mount).join("folder")).unwrap();
        symlink("../outside/new", reach.path(mount).join("dangling")).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(reach.path(mount).join("fifo")).status().unwrap().success());
    }
    fs::hard_link(outside.join("file"), reach.path("out/hard")).unwrap();
    let (server, alice) = reach.home.serve_alice();

    let mut steps = vec![
        json!(["append", "out/hard", "x"]),
        json!(["entries", "docs/folder"]),
        json!(["read", "out/hard"]),
        json!(["write", "docs/new", "x"]),
    ];
    for (function, mount) in [("read", "docs"), ("write", "out"), ("append", "out"), ("remove", "out")] {
        let below = [
            "../outside/file",
            "a/../../outside/file",
            "link",
            "link/",
            "folder/file",
            "dangling",
            "fifo",
            "/link",
            "..\\outside\\file",
            "a\0",
        ];
        let paths = below
            .map(|path| format!("{mount}/{path}"))
            .into_iter()
            .chain([outside.join("file").display().to_string(), "../outside/file".to_owned()]);
        steps.extend(paths.map(|path| json!([function, path, "x"])));
    }
    let results = alice.steps(json!(steps));
    // WASI itself turns down a path from the root, and writing to one that ends in a slash, before they are actions.
    let is_no_action = |step: &&Value| {
        let path = step[1].as_str().unwrap();
        view == View::Wasi
            && (path.starts_with('/')
                || path.ends_with('/') && ["write", "append"].contains(&step[0].as_str().unwrap()))
    };
    for (step, outcome) in steps.iter().zip(outcomes(&results)) {
        assert!(outcome == "Denied" || outcome == "Invalid" && is_no_action(&step), "{step}: {outcome}");
    }
    let actions = steps.iter().filter(|step| !is_no_action(step)).count();
    assert_lacks(&json!(results).to_string(), reach.home.work().to_str().unwrap());
    assert_eq!(alice.step(json!(["entries", "docs"]))["ok"], json!([]));
    assert_eq!(
        (fs::read_to_string(outside.join("file")).unwrap(), fs::read_dir(&outside).unwrap().count()),
        ("private".to_owned(), 1)
    );

    let denied = reach.home.audit("--denied");
    assert_eq!(denied.iter().map(|record| record["count"].as_u64().unwrap()).sum::<u64>(), actions as u64);
    // A path that climbs out of its mount names another one in WASI, and a denial names the mount.
    assert_lacks(&json!(denied).to_string(), view.pick("outside", "outside/"));
    server.wait_for_log("to allow it: writ grant reach fs-read out=FOLDER");

    fs::rename(reach.path("docs"), reach.path("former")).unwrap();
    symlink(&outside, reach.path("docs")).unwrap();
    assert_eq!(alice.step(json!(["read", "docs/file"]))["err"], "Denied");
    assert_eq!(reach.home.audit("--denied").last().unwrap()["reason"], "MOUNT_MOVED");
}

#[test]
fn a_mount_cannot_hold_or_lie_in_the_home_the_program_or_the_kernels_trees() {
    let Reach { home, mock: _mock } = Reach::agreeable();
    symlink(home.path(), home.work().join("link")).unwrap();
    let beside_program = std::path::Path::new(&*WRIT).parent().unwrap().to_str().unwrap();
    for folder in
        [".", "home", "home/cache", "link", "docs/../home", "./{caller}", "/", "/proc/self", "/dev", beside_program]
    {
        assert_has(
            &home.unchanged_by(|| home.refused(&format!("grant reach fs-read m={folder}"))),
            "no skill may reach",
        );
    }
    assert_has(&home.refused("grant reach fs-read m=missing"), "cannot be mounted");
    let asks_for_a_folder =
        home.pack(ECHO, skill_md("greedy", "required_tools: [fs-read]\nwrit: {rules: {fs-read: [m=/etc]}}"));
    assert_has(&home.refused(&format!("skill add {asks_for_a_folder} --yes")), "names only the mount");
    assert_eq!(home.json("revoke reach fs-read docs")["blocked"], true);
}

fn a_mount_is_held_to_its_quota_and_a_read_to_the_size_of_a_reply(view: View) {
    let reach = Reach::agreeable_through(view);
    reach.home.configure("[limits]\nmount_bytes = \"40KiB\"\ntool_reply = \"1KiB\"");
    fs::write(reach.path("out/there"), [0; 10_240]).unwrap();
    fs::write(reach.path("docs/large"), [b'x'; 2_000]).unwrap();
    let (_server, alice) = reach.home.serve_alice();
    let table = [
        (json!(["write", "out/a", "x", 20_480]), "ok"),
        (json!(["write", "out/1/2/empty", ""]), "OverLimit"),
        (json!(["append", "out/a", "x", 10_241]), "OverLimit"),
        (json!(["write", "out/a", "y", 30_721]), "OverLimit"),
        (json!(["write", "out/a", "y", 30_720]), "ok"),
        (json!(["write", "out/empty", ""]), "OverLimit"),
        (json!(["remove", "out/there"]), "ok"),
        (json!(["write", "out/b", "x", 10_241]), "OverLimit"),
        (json!(["write", "out/b", "x", 10_240]), "ok"),
        // A stream takes as many reads as it needs.
        (json!(["read", "docs/large"]), view.pick("OverLimit", "ok")),
        (json!(["read", "docs/large", 1_000]), "ok"),
    ];
    let (steps, expected): (Vec<_>, Vec<_>) = table.into_iter().unzip();
    assert_eq!(outcomes(&alice.steps(json!(steps))), expected);
    assert!(!reach.path("out/1").exists());
}

fn promise_6_a_callers_folder_is_its_own_and_a_later_peer_of_its_name_inherits_nothing(view: View) {
    let reach = Reach::agreeable_through(view);
    let home = &reach.home;
    for tool in ["fs-read", "fs-write"] {
        home.ok(&format!("grant reach {tool} mine=out/{{caller}}/files"));
    }
    home.ok("peer add visitors --anonymous");
    let (server, alice) = home.serve_alice();
    let (bob, visitor) = (server.client("main", &home.token("bob")), server.client("main", ""));
    let steps = json!([["write", "mine/note", "private"], ["read", "mine/note"]]);
    assert_eq!([&alice, &visitor].map(|client| client.steps(steps.clone())[1]["ok"].clone()), ["private", "private"]);
    assert_eq!(fs::read_to_string(reach.path("out/alice/files/note")).unwrap(), "private");

    home.ok("peer remove alice");
    let new_alice = server.client("main", &home.token("alice"));
    for other in [&bob, &new_alice, &visitor] {
        let results =
            other.steps(json!([["entries", "mine"], ["read", "mine/note"], ["read", "mine/../../alice/files/note"]]));
        assert_eq!((&results[0]["ok"], outcomes(&results[1..])), (&json!([]), vec!["NotFound", "Denied"]));
    }
}
