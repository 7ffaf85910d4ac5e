//! One audit chain for each writer.

use super::*;

fn with_three_writers() -> (Cluster, [Node; 2]) {
    let cluster = Cluster::new("");
    // So that the servers take the first two chains, and the command below the last.
    wait_until("no chain to be held", || cluster.home.count("pg_locks WHERE locktype = 'advisory'") == 0);
    let nodes: [Node; 2] = cluster.nodes();
    (0..6).for_each(|call| drop(nodes[call % 2].alice.send("say hi")));
    cluster.home.token("bob");
    (cluster, nodes)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_chain_is_listed_in_order_of_time_exported_and_pruned() {
    let (cluster, nodes) = with_three_writers();
    let home = &cluster.home;
    let (key, verified) = (home.api_key("read"), home.json("audit verify"));
    let all = home.audit("");
    assert!(verified["chains"].as_array().unwrap().len() >= 4 && verified["records"] == all.len());
    let times = column(&home.audit("--category a2a.task").into(), "time");
    assert!(times.len() == 6 && times.is_sorted());

    let (mut paged, mut query) = (0, Some(String::new()));
    while let Some(before) = query {
        let page = nodes[0].server.admin(&key).api("GET", &format!("/audit?limit=4{before}"), ().into()).body;
        paged += page["records"].as_array().unwrap().len();
        query = page["next"].as_str().map(|next| format!("&before={next}"));
    }
    assert_eq!(paged, all.len());

    let verify = format!("audit verify trail --fingerprint {}", verified["chains"][0]["fingerprint"].as_str().unwrap());
    let export = home.ok("audit export").stdout;
    for chain in column(&verified["chains"], "chain") {
        let others = export.lines().filter(|line| !line.contains(&format!("\"{chain}\"")));
        home.write("trail", Vec::from_iter(others).join("\n"));
        assert_has(&home.refused(&verify), &format!("the chain {chain} is missing"));
    }
    assert!(home.json("audit prune --before 1ms")["pruned"].as_u64() > Some(12));
    nodes.iter().for_each(|node| drop(node.alice.send("say hi")));
    home.ok("audit export -o trail");
    assert_eq!(home.json(&verify)["chains"], home.json("audit verify")["chains"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_missing_chain_shows_even_when_a_writer_takes_its_place() {
    let (cluster, _nodes) = with_three_writers();
    let (home, postgres) = (&cluster.home, &cluster.postgres);
    let last = postgres.sql("SELECT max(number) FROM chains");
    let remove = || postgres.sql(&format!("DELETE FROM audit WHERE seq >> 48 = {last}"));
    remove();
    assert_has(&home.refused("audit verify"), &format!(".{last}, record 1 is missing"));
    // The lost chain had the record that binds the policy, so accepting the policy is the only write that is possible.
    assert_has(&home.refused("peer list"), "changed past Writ");
    home.ok("policy accept --yes");
    assert_has(&home.refused("audit verify"), &format!(".{last} is missing"));
    remove();
    postgres.sql(&format!("DELETE FROM chains WHERE number = {last}"));
    assert_has(&home.refused("audit verify"), &format!(".{last} is missing"));
    home.ok("policy accept --yes");
    assert_has(&home.refused("audit verify"), "registered anew");
}
