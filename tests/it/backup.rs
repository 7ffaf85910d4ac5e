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
