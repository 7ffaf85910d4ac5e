//! The `kv` tool.

use crate::support::*;

#[test]
fn it_gets_sets_swaps_deletes_and_lists_in_byte_order() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    assert_eq!(alice.send("get a\nset a 1\nget a\ndelete a\ndelete a\nget a").answer(), "none\n1\nnone");
    assert_eq!(
        alice.send("swap s 0 1\nswap s none 1\nswap s none 2\nswap s 1 2\nget s").answer(),
        "false\ntrue\nfalse\ntrue\n2"
    );
    alice.send("set pé 1\nset p% 1\nset p\0x 1\nset pb 1\nset p 1\nset q 1").answer();
    assert_eq!(
        alice.send("keys p  9\nkeys p p 2\nkeys p% a 9\nkeys  pé 9").answer(),
        "p,p\0x,p%,pb,pé\np\0x,p%\np%\nq,s"
    );
    assert_has(alice.send(&format!("set {} 1", "k".repeat(1025))).status_text(), "1 to 1024 bytes");
}

#[test]
fn of_many_swaps_at_once_exactly_one_wins() {
    let home = Home::with_probe();
    let (_server, alice) = home.serve_alice();
    let calls: Vec<_> = (0..16).map(|n| alice.begin("probe", &format!("swap lock none {n}"))).collect();
    assert_eq!(calls.into_iter().map(|call| call.join().unwrap()).filter(|reply| reply.answer() == "true").count(), 1);
}

#[test]
fn promise_6_keys_are_private_to_a_skill_and_caller_unless_granted_as_shared() {
    let home = Home::with_probe();
    home.add_probe("twin", "");
    let (server, alice) = home.serve_alice();
    let bob = server.client("main", &home.token("bob"));
    alice.send_to("probe", "set secret 42").answer();
    assert_eq!(bob.send_to("probe", "get secret\nkeys s  9").answer(), "none\n");
    assert_eq!(alice.send_to("twin", "get secret").answer(), "none");

    home.ok("grant probe kv shared");
    assert_eq!(bob.send_to("probe", "get secret\nset board hello").answer(), "none");
    assert_eq!(alice.send_to("probe", "get board").answer(), "hello");
    home.ok("revoke probe kv shared");
    assert_eq!(alice.send_to("probe", "get board\nget secret").answer(), "none\n42");
}

#[test]
fn a_name_that_is_removed_and_added_again_inherits_nothing() {
    let home = Home::with_probe();
    let (server, alice) = home.serve_alice();
    let task = alice.send("set secret 42");
    home.ok("peer remove alice");
    let alice = server.client("main", &home.token("alice --scope probe"));
    assert_eq!(alice.get_task(task.id()).refusal(), (200, "TASK_NOT_FOUND"));
    assert_eq!(alice.send("get secret\nset secret 43").answer(), "none");

    home.ok("skill remove probe");
    assert_eq!((home.count("kv"), home.count("files")), (0, 0));
    home.add_probe("probe", "");
    assert_eq!(alice.send_to("probe", "get secret").refusal(), (403, "FORBIDDEN_SCOPE"));
}

#[test]
fn a_write_past_the_quota_is_an_error_to_the_skill_and_deleting_makes_room() {
    let home = Home::with_probe();
    home.configure("[limits]\nkv_bytes = '10KiB'\ntool_reply = '8KiB'");
    let (_server, alice) = home.serve_alice();
    alice.send("fill a 6000\nfill a 6001").answer();
    assert_has(alice.send("fill b 6000").status_text(), "would pass 10KiB");
    assert_has(alice.send("delete a\nfill b 9000").status_text(), "8KiB at most");
    assert_eq!(alice.send("get b\nfill b 6000").answer(), "none");
    assert_eq!(home.audit("--category sandbox.tool --denied").len(), 2);
}
