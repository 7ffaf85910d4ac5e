//! `writ backup` and `writ restore`.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn a_backup_taken_under_load_restores_to_a_whole_host() {
    let (home, other, is_over) = (Home::with_probe(), Home::unmade(), AtomicBool::new(false));
    home.configure("[limits]\ncall_memory = \"64MiB\"");
    let (_server, alice) = home.serve_alice();
    let task = alice.send("set kept yes");
    let backup = std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    alice.send("set k v").answer();
                }
            });
        }
        wait_until("load", || home.count("tasks") > 20);
        let backup = home.run("backup host.tar");
        is_over.store(true, Ordering::Relaxed);
        backup
    });
    backup.expect(0);
    assert_eq!(home.work().join("host.tar").metadata().unwrap().permissions().mode() & 0o077, 0);

    other.ok(&format!("restore {}", other.write("host.tar", home.read("host.tar"))));
    other.ok("audit verify");
    assert_eq!(other.ok("policy export").stdout, home.ok("policy export").stdout);
    assert_eq!(other.identity("fingerprint"), home.identity("fingerprint"));
    let server = other.serve();
    let alice = server.client("main", &alice.token);
    assert_eq!((alice.get_task(task.id()).state(), alice.send("get kept").answer()), ("COMPLETED", "yes"));
}

#[test]
fn nothing_is_restored_over_a_store_or_from_a_backup_that_is_not_whole() {
    let (home, other) = (Home::with_echo(), Home::unmade());
    home.ok("backup whole.tar");
    assert_has(&home.unchanged_by(|| home.refused("restore whole.tar")), "already has a store");
    home.ok("backup keyless.tar --without-key");
    // The first backup's record, which the policy's binding does not rest on.
    home.database().execute_batch("DELETE FROM audit WHERE seq = 4").unwrap();
    home.ok("backup tampered.tar");
    let whole = home.read("whole.tar");
    for (file, cause) in [
        (&whole[..whole.len() / 2], "cut short"),
        (ECHO, "no whole backup"),
        (&home.read("tampered.tar"), "record 4 is missing"),
        (&home.read("keyless.tar"), "WRIT_MASTER_KEY"),
    ] {
        assert_has(&other.refused(&format!("restore {}", other.write("given.tar", file))), cause);
        assert_eq!(std::fs::read_dir(other.path()).unwrap().count(), 0);
    }
    Ran::of(other.command("restore given.tar").env("WRIT_MASTER_KEY", home.text("home/master.key"))).expect(0);
}

#[test]
fn a_checkpoint_tells_a_restore_from_tampering() {
    let (home, other) = (Home::with_probe(), Home::unmade());
    home.ok("audit checkpoint -o early.json");
    home.ok("backup host.tar");
    let (_server, alice) = home.serve_alice();
    alice.send("set a b").answer();
    home.ok("audit checkpoint -o late.json");
    ["host.tar", "early.json", "late.json"].iter().for_each(|file| drop(other.write(file, home.read(file))));
    other.ok("restore host.tar");
    let verdict =
        |checkpoint: &str| other.run(&format!("audit verify --checkpoint {checkpoint} --json")).expect(1).json();
    other.ok("audit verify --checkpoint early.json");
    assert_has(&other.refused("audit verify --checkpoint late.json"), "was restored from a backup at");

    // It stays explained once the trail has grown past the checkpoint.
    let (mut server, alice) = other.serve_alice();
    (0..3).for_each(|_| drop(alice.send("set a b")));
    server.stop();
    assert_eq!(verdict("late.json")["restore"]["actor"], other.audit("--category admin.change")[0]["actor"]);

    // It excuses no policy that was changed past Writ.
    other.execute(r#"UPDATE agents SET body = replace(body, '"inbound":true', '"inbound":false')"#);
    assert_has(&other.refused("audit verify --checkpoint late.json"), "the policy in the store is not");
    other.execute(r#"UPDATE agents SET body = replace(body, '"inbound":false', '"inbound":true')"#);

    // Nor anything that is cut off after a later checkpoint.
    other.ok("audit checkpoint -o after.json");
    other.execute("DELETE FROM audit WHERE seq = (SELECT max(seq) FROM audit)");
    let cut = verdict("after.json");
    assert_has(cut["message"].as_str().unwrap(), "cut short");
    assert!(cut["restore"].is_null());
}
