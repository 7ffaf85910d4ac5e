//! Promise 11 over many more rules than a server could be asked about. `tests/it/agreement.rs` asks the real broker.

use std::collections::BTreeSet;

use rand::prelude::*;

use super::{Question, Search, Subject};
use crate::artifact::Tool;
use crate::policy::OPERATOR;
use crate::policy::capabilities::Sought;
use crate::policy::capabilities::http::Http;
use crate::policy::random::{Sample, http_requests, http_rule};

#[test]
fn promise_11_who_can_lists_exactly_the_rules_by_which_some_request_is_allowed() {
    let mut random = StdRng::seed_from_u64(11);
    let requests = http_requests();
    let mut shadowed = 0;
    for _ in 0..80 {
        let rules = Vec::from_iter((0..random.random_range(1..7)).map(|_| http_rule(&mut random, true)));
        let host = Sample::with_rules(Tool::Http, &rules);
        let winners =
            Vec::from_iter(requests.iter().map(|request| Some(host.decide::<Http>(request).ok()?.rule()?.to_owned())));
        let subject = Subject::new(host.policy, host.limits, None, Vec::new());
        let listed = |url| {
            let chains = subject.who_can(
                None,
                &Search { sought: Sought { url, path: None }, tool: Some(Tool::Http), ..Search::default() },
            );
            BTreeSet::from_iter(chains.into_iter().filter_map(|chain| chain.to?.rule))
        };
        let used = BTreeSet::from_iter(winners.iter().flatten().cloned());
        assert_eq!(listed(None), used, "{rules:?}");
        shadowed += usize::from(used.len() < BTreeSet::from_iter(&rules).len());

        let agent = subject.policy.agents().next().unwrap();
        for (request, winner) in requests.iter().zip(&winners).sample(&mut random, 25) {
            let action = format!("{} {}", request.method, request.url);
            let verdict = subject.why(
                agent,
                &Question {
                    peer: OPERATOR,
                    skill: "skill",
                    tool: Some(Tool::Http),
                    action: &action,
                    steered: false,
                    message: None,
                },
            );
            assert_eq!(&verdict.rule.filter(|_| verdict.allowed), winner, "{action} under {rules:?}");
            for above in
                [&request.url, &request.url[..request.url[8..].find('/').map_or(request.url.len(), |at| at + 8)]]
            {
                let found = listed(Some((Some(request.method.clone()), above.parse().unwrap())));
                assert!(
                    winner.iter().all(|rule| found.contains(rule)) && found.is_subset(&used),
                    "{action} under {rules:?}"
                );
            }
        }
    }
    assert!(shadowed > 10, "only {shadowed} hosts had a rule that allows nothing");
}
