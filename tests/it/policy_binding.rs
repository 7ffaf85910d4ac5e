//! A change to the policy that is made in the store, past Writ, is noticed.

use crate::support::*;

const NOTICED: &str = "changed past Writ";

fn home_with_one_of_each() -> Home {
    let home = Home::with_probe();
    home.token("alice --scope other");
    home.api_key("read");
    home.set_secret("key", "sk-a-secret");
    home.ok("model add hosted --url https://a.test");
    home
}

#[test]
fn every_part_of_the_policy_is_bound_and_nothing_runs_on_an_altered_one() {
    let home = home_with_one_of_each();
    for (table, column, from, to) in [
        ("peers", "body", "other", "probe"),
        ("skills", "body", "exposed", "public"),
        ("agents", "body", "\"outbound\":true", "\"outbound\": true"),
        ("api_keys", "body", "\"scope\":\"read\"", "\"scope\":\"admin\""),
        ("models", "body", "a.test", "b.test"),
        ("secrets", "body", "\"name\":", "\"name\": "),
        ("peer_folders", "name", "alice", "bobby"),
        ("host", "trust", "{}", "{ }"),
        ("host", "approval_pins", "{}", "{ }"),
    ] {
        home.execute(&format!("UPDATE {table} SET {column} = replace({column}, '{from}', '{to}')"));
        for command in ["audit verify", "serve --listen 127.0.0.1:0", "peer add bob --token", "audit prune --before 1s"]
        {
            assert_has(&home.refused(command), NOTICED);
        }
        home.execute(&format!("UPDATE {table} SET {column} = replace({column}, '{to}', '{from}')"));
        home.ok("audit verify");
    }
}

#[test]
fn a_row_that_is_moved_out_of_reach_of_a_removal_is_noticed_and_cannot_be_accepted() {
    let home = home_with_one_of_each();
    let renamed = ["name = name || '-x'", "name = replace(name, '-x', '')"];
    for (table, [change, undo]) in
        [("peers", ["id = id + 1", "id = id - 1"]), ("api_keys", renamed), ("secrets", renamed), ("models", renamed)]
    {
        home.execute(&format!("UPDATE {table} SET {change}"));
        assert_has(&home.refused("audit verify"), NOTICED);
        assert_has(&home.refused("policy accept --yes"), &format!("of the table {table} is stored under"));
        home.execute(&format!("UPDATE {table} SET {undo}"));
        home.ok("audit verify");
    }
    home.execute("DELETE FROM skill_versions");
    assert_has(&home.refused("audit verify"), NOTICED);
}

#[test]
fn an_altered_policy_is_neither_backed_up_nor_restored() {
    let home = Home::with_echo();
    home.token("alice --scope other");
    home.ok("backup good.tar");
    let good = home.read("good.tar");
    home.execute("UPDATE peers SET body = replace(body, 'other', 'probe')");
    assert_has(&home.refused("backup good.tar"), NOTICED);
    assert_eq!(home.read("good.tar"), good);

    let (from, to) = (br#"["other"]"#, br#"["probe"]"#);
    let mut altered = good.clone();
    let places = good.windows(from.len()).enumerate().filter(|(_, bytes)| bytes == from);
    places.for_each(|(at, _)| altered[at..at + to.len()].copy_from_slice(to));
    let fresh = Home::unmade();
    assert_has(&fresh.refused(&format!("restore {}", fresh.write("altered.tar", altered))), NOTICED);
    fresh.ok(&format!("restore {}", fresh.write("good.tar", good)));
}

#[test]
fn a_running_server_takes_up_no_such_change_until_the_operator_has_accepted_it() {
    let home = Home::with_echo();
    let (token, server) = (home.token("alice --scope other"), home.serve());
    let alice = server.client("main", &token);
    home.execute("UPDATE peers SET body = replace(body, 'other', 'echo'); UPDATE host SET generation = generation + 1");
    let refused = wait_for("the server to notice", || Some(alice.send("hi")).filter(|reply| reply.status != 403));
    assert_eq!(refused.refusal(), (503, "STORE_UNAVAILABLE"));
    server.wait_for_log(NOTICED);

    let exported = home.ok("policy export");
    assert!(exported.stdout.contains("\"echo\"") && exported.stderr.contains(NOTICED));
    assert_has(&home.refused("policy accept"), "add --yes");
    home.ok("policy accept --yes");
    assert_eq!(alice.send("hi").answer(), "hi");
    home.ok("audit verify");
    assert_eq!(home.audit("--category admin.change").pop().unwrap()["reason"], "POLICY_ALTERED");
}

#[test]
fn neither_an_earlier_policy_nor_a_forged_record_passes_and_pruning_keeps_the_binding() {
    let home = Home::with_echo();
    home.token("alice");
    home.execute("CREATE TABLE earlier AS SELECT body, (SELECT generation FROM host) AS generation FROM peers");
    home.ok("peer disable alice");
    home.ok("audit prune --before 2999-01-01");
    home.ok("audit verify");

    home.execute("UPDATE peers SET body = (SELECT body FROM earlier); UPDATE host SET generation = (SELECT generation FROM earlier)");
    assert_has(&home.refused("peer list"), NOTICED);
    // What Writ would sign for this policy, without its signature.
    home.ok("policy accept --yes");
    home.execute("UPDATE audit SET signature = hash WHERE body LIKE '%policy.accept%'");
    assert_has(&home.refused("peer list"), NOTICED);
}
