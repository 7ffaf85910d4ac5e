//! A durable task goes on on another server.

use rustix::process::Signal;

use super::Cluster;
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn promise_12_a_server_that_was_taken_for_lost_has_no_further_effect_and_a_subscriber_sees_each_event_once() {
    let cluster = Cluster::new("lease = '2s'");
    let receiver = cluster.home.add_resumable();
    cluster.home.ok("peer set alice --default-skill resumable");
    let [frozen, other] = cluster.nodes();
    let task = frozen.alice.detach(&format!("pay {}", receiver.url("/task")));
    let events = other.alice.subscribe(&task);
    let take_until = |last: &str| {
        let mut posts = Vec::new();
        loop {
            let request = receiver.take();
            posts.extend(request.line.starts_with("POST").then(|| request.path().to_owned()));
            if request.path().ends_with(last) {
                return (posts, request);
            }
            request.answer("200 OK", "");
        }
    };
    let (before, held) = take_until("/after1");
    frozen.server.signal(Signal::STOP);
    let (after, last) = take_until("/after3");

    held.answer("200 OK", "");
    frozen.server.signal(Signal::CONT);
    wait_until("it to be back", || frozen.alice.send_to("probe", "say hi").status == 200);
    wait_until("its run to end", || {
        get(&frozen.server.admin_url("/metrics")).text.contains("writ_waiting_instances 0")
    });
    last.answer("200 OK", "");
    let seen = events.gists();
    assert_eq!([before, after].concat(), ["/task/pay1", "/task/pay2", "/task/pay3"]);
    assert!(receiver.has_had_no_more());
    assert_eq!(cluster.home.read("out/task"), b"1\n2\n3\n");
    let paid = Vec::from_iter(seen.iter().filter(|gist| gist.starts_with("WORKING paid")));
    assert_eq!(paid, ["WORKING paid 1", "WORKING paid 2", "WORKING paid 3"]);
    assert_eq!(seen.last().unwrap(), "COMPLETED");
}
