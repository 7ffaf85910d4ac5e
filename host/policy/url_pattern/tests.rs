//! URL tricks, the ranking of rules, and seeded properties of matching.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::artifact::Tool;
use crate::policy::Rule;
use crate::policy::capabilities::http::{Http, Request};
use crate::policy::random::Sample;

fn decide(rules: &[&str], request: &str) -> Result<(String, String), Denied> {
    let (method, url) = request.split_once(' ').unwrap();
    let rules = Vec::from_iter(rules.iter().map(|rule| format!("{rule} --allow-private")));
    let allowed = Sample::with_rules(Tool::Http, &rules).decide::<Http>(&Request::bare(method.into(), url.into()))?;
    Ok((allowed.rule().unwrap().to_owned(), allowed.handle().target.url.to_string()))
}

fn winner(rules: &[&str], request: &str) -> Option<(String, String)> {
    decide(rules, request).ok()
}

#[test]
fn url_tricks_do_not_pass_for_the_granted_url() {
    let sent = |url: &str| winner(&["GET https://api.example.com/v1/*"], &format!("GET {url}")).map(|(_, url)| url);
    for same in [
        "https://api.example.com/v1/a",
        "HTTPS://API.Example.COM:443/v1/a#part",
        "https://api.example.com/v2/../v1/a",
        "https://api%2Eexample.com/v1/b/%2e%2E/a",
    ] {
        assert_eq!(sent(same).unwrap(), "https://api.example.com/v1/a");
    }
    assert!(sent("https://api.example.com/v1/a?next=/../admin").is_some());
    let tricks = r"https://api.example.com@evil.test/v1/a https://user@api.example.com/v1/a https://:pass@api.example.com/v1/a
        https://evil.test\@api.example.com/v1/a https://evil.test#api.example.com/v1/a https://api.example.com.evil.test/v1/a
        https://xapi.example.com/v1/a https://x.api.example.com/v1/a https://api.example.com./v1/a https://аpi.example.com/v1/a
        https://api.example.com:8443/v1/a http://api.example.com/v1/a http://api.example.com:443/v1/a ftp://api.example.com/v1/a
        https://api.example.com/V1/a https://api.example.com/v1 https://api.example.com/v1/ https://api.example.com/v1/a/b
        https://api.example.com/v1/a/ https://api.example.com/v10/a https://api.example.com//v1/a https://api.example.com/v1/../admin
        https://api.example.com/v1/%2e%2e/admin https://api.example.com/v1/.%2E https://api.example.com/v1/..%2fadmin
        https://api.example.com/v1/a%2Fb https://api.example.com/v1/a%5cb https://api.example.com/v1/a\b https://api.example.com/v1%2fa
        https://api.example.com/v1/%252e%252e https://api.example.com/v1/a%252fb https://api.example.com/v1/..; https://api.example.com/v1/a%00
        https://2130706433/v1/a https://0x7f.0.0.1/v1/a https://[::ffff:127.0.0.1]/v1/a https://*.example.com/v1/a";
    tricks.split_whitespace().for_each(|trick| assert_eq!(sent(trick), None, "{trick}"));
    assert_eq!(winner(&["GET https://api.example.com/v1/*"], "POST https://api.example.com/v1/a"), None);
}

#[test]
fn a_wildcard_label_is_one_label_of_a_name_and_never_an_address() {
    let allows =
        |rule: &str, host: &str| winner(&[&format!("* https://{rule}/**")], &format!("PUT https://{host}")).is_some();
    assert_eq!(
        ["a.b.test", "b.test", ".b.test", "a.a.b.test"].map(|host| allows("*.b.test", host)),
        [true, false, false, false]
    );
    assert!(!allows("*.*.*.*", "10.0.0.1") && !allows("*", "[::1]") && !allows("*.*", "localhost."));
    assert!(allows("127.0.0.1", "2130706433") && !allows("127.0.0.1", "[::ffff:127.0.0.1]"));
    assert_eq!(winner(&["* https://a.test/**"], "TRACE https://a.test/"), None);
}

#[test]
fn the_most_specific_rule_wins_in_any_order() {
    let ranked = [
        "GET https://a.test/v1/x",
        "* https://a.test/v1/x",
        "GET https://a.test/v1/x/**",
        "GET https://a.test/v1/*",
        "GET https://a.test/*/x",
        "GET https://a.test/**",
        "GET https://*.test/v1/x",
    ];
    for best in 0..ranked.len() {
        let reversed = Vec::from_iter(ranked[best..].iter().rev().copied());
        for rules in [&ranked[best..], &reversed] {
            assert_eq!(winner(rules, "GET https://a.test/v1/%78").unwrap().0, ranked[best]);
        }
    }
}

#[test]
fn a_pattern_that_would_not_mean_what_it_seems_to_is_refused() {
    for url in [
        "a.test/*",
        "https://a*.test/",
        "https://**/",
        "https://a.test/x*",
        "https://a.test/**/x",
        "https://a.test/?q=1",
        "https://u@a.test/",
        "https://a.test:*/",
    ] {
        assert!(Rule::parse(Tool::Http, &format!("GET {url}")).is_err(), "{url}");
    }
}

fn url() -> impl Strategy<Value = String> {
    const PIECES: [&str; 24] = [
        "/", "/", "/", "v1", "v1/", "a", ".", "..", "%2e", "%2f", "%25", "2e", "2f", "\\", ";", "?", "#", "@", ":",
        "*", "'", "\t", ".test", "é",
    ];
    let start =
        select(&["https://api.test/v1/", "https://api.test/", "https://api.test", "https:", "http://api.test/v1/"][..]);
    (start, prop::collection::vec(select(&PIECES[..]), 0..8))
        .prop_map(|(start, pieces)| start.to_owned() + &pieces.concat())
}

fn shaped(segments: &'static [&str]) -> impl Strategy<Value = String> {
    (
        select(&["GET https://a.test", "* https://a.test", "GET https://*.test"][..]),
        prop::collection::vec(select(segments), 0..3),
    )
        .prop_map(|(start, path)| format!("{start}/{}", path.join("/")))
}

proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7420), failure_persistence: None, ..ProptestConfig::with_cases(5_000) })]

        #[test]
        fn what_is_allowed_stays_below_the_rule_however_often_a_server_decodes_it(url in url()) {
            if let Some((_, sent)) = winner(&["GET https://api.test/v1/**"], &format!("GET {url}")) {
                let mut path = sent.strip_prefix("https://api.test").unwrap().split('?').next().unwrap().to_owned();
                for _ in 0..3 {
                    let resolved = Url::parse(&format!("https://api.test{}", path.replace(';', "?"))).unwrap();
                    prop_assert!(segments(&resolved).next() == Some("v1"), "{sent}");
                    path = percent_decode_str(&path).decode_utf8_lossy().into_owned();
                }
            }
        }

        #[test]
fn a_rule_that_is_called_narrower_allows_nothing_more([outer, inner] in [shaped(&["a", "b", "*", "**", "%2A", "%2F", ""]), shaped(&["a", "b", "*", "**", "%2A", "%2F", ""])], requests in prop::collection::vec(shaped(&["a", "b", "c", "%2A", "%2F", ""]), 30)) {
    if matches!((Pattern::parse(&outer), Pattern::parse(&inner)), (Ok(outer), Ok(inner)) if outer.covers(&inner)) {
        for request in requests.iter().map(|request| request.replace("* ", "PUT ").replace("*.", "c.")) {
            prop_assert!(winner(&[&inner], &request).is_none() || winner(&[&outer], &request).is_some(), "{outer} {inner} {request}");
        }
    }
}

#[test]
        fn the_suggested_rule_allows_the_call_and_has_no_wildcard(url in url()) {
            if let Some(remedy) = decide(&["PUT https://other.test/"], &format!("GET {url}")).unwrap_err().remedy.clone() {
            let line = remedy.exact;
                let rule = line[1..line.len() - 1].replace(r"'\''", "'");
                prop_assert!(!rule.contains('*') && Pattern::parse(&rule).unwrap().matches(&Target::parse("GET", &url).unwrap()), "{line}");
            }
        }
    }
