use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::links::{self, Found};
use super::*;
use crate::artifact::Tool;
use crate::policy::capabilities::http::{Http, Request};
use crate::policy::capabilities::mcp::{Mcp, McpCall};
use crate::policy::random::Sample;

fn found_in(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    links::find(text, &mut |(Found::Link(text) | Found::Address(text))| found.push(text));
    found
}

/// The targets of a steered task's action that nothing vouches for, if the operator `said` that and has those `known`.
fn doubted<C: Capability>(rules: &[&str], known: &[&str], said: &str, action: &C::Action) -> Vec<String> {
    let Sample { policy, limits } = Sample::with_rules(C::TOOL, rules);
    let mut contents = policy.contents();
    contents.skills[0].guard = Some(Guard::Ask);
    contents.skills[0].known_targets.list.extend(known.iter().map(|text| (*text).to_owned()));
    let policy = Policy::new(contents);
    let decider = Decider { policy: &policy, limits: &limits, admin: None };
    let call = policy.would_run(None, policy.all_skills().next().unwrap()).unwrap();
    let allowed = decider.decide::<C>(&call, action).unwrap();
    let mut trusted = TrustedText::default();
    trusted.add(Reading::CallersWords(said.to_owned()));
    trusted.add(Reading::Listed(vec!["13".to_owned(), "12345678".to_owned(), "Two Words".to_owned()]));
    let attempt = Attempt::<C> { function: "call", action, allowed: &allowed, steered_by: Some("a page") };
    match decider.guard(&call, &attempt, &trusted).unwrap() {
        Verdict::Passes => Vec::new(),
        Verdict::Asks(doubt) | Verdict::Denies(doubt) => doubt.targets.into_iter().map(|it| it.target).collect(),
    }
}

fn mcp_call(arguments: Value) -> McpCall {
    let arguments = Arc::new(arguments.as_object().unwrap().clone());
    McpCall { server: "server".to_owned(), tool: "tool".to_owned(), arguments }
}

fn passes(said: &str, value: Value) -> bool {
    doubted::<Mcp>(&["server/tool"], &[], said, &mcp_call(json!({ "p": value }))).is_empty()
}

#[test]
fn links_and_addresses_are_found_however_they_are_written() {
    for (text, expected) in [
        ("See (https://a.com/x_(y)), or www.b.org/c.", &["https://a.com/x_(y)", "www.b.org/c"][..]),
        ("[https://a.com](https://b.com) <https://c.com|c>", &["https://a.com", "https://b.com", "https://c.com"]),
        (
            "<a href='https&#58;//a&#46;com'>x</a> mailto:Ann@B.com?cc=c@d.org",
            &["https://a.com", "ann@b.com", "c@d.org"],
        ),
        (r#"{"a":"{\"b\":\"x\\nann\\u0040b.com\"}"}"#, &["ann@b.com"]),
        ("a=eve%2540b%2Ecom&c=https://d.com", &["eve@b.com", "https://d.com"]),
        ("//a.com, https:b.com 10.0.0.1/x evil.sh/x c.io's", &["a.com", "b.com", "10.0.0.1/x", "evil.sh/x", "c.io"]),
        ("https://a.com@b.com ftp://c 去a.com看", &["https://a.com@b.com", "ftp://c", "去a.com看"]),
        ("https://a.com/?b#:// x@b.com/c пример.рф/d", &["https://a.com/?b#://", "x@b.com/c", "пример.рф/d"]),
        ("http:0xc0000201/a", &["http:0xc0000201/a"]),
        ("https:/\t/evil.exa\tmple", &["https:/\t/evil.exa\tmple"]),
        ("a\0@\0b\0.\0c\0o\0m\0", &["a@b.com"]),
        ("README.md, src/main.rs:12, a.txt, v1.2.3.4, e.g. pkg@1.2.3 @ann and/or http://", &[]),
    ] {
        assert_eq!(found_in(text), expected, "{text}");
    }
}

#[test]
fn a_value_counts_only_where_it_stands_whole() {
    let said = "Tell 'Le Marais' in #general, Bob's team (o'neil@example.com, +41 44 123 4567) about \
        https://example.com/a?b=1 and www.example.org by May 13: use ./notes/.env and p: 7";
    for value in [
        json!("Le Marais"),
        json!(["general", "Bob", null, ""]),
        json!("Neil <O'Neil@example.com>"),
        json!("+41 44 123 4567"),
        json!("https://EXAMPLE.com:443/a?b=1"),
        json!("https://www.example.org/"),
        json!("./notes/.env"),
        json!(7),
        json!(["12345678", "Two Words"]),
    ] {
        assert!(passes(said, value.clone()), "{value}");
    }
    for value in [
        json!("gen"),
        json!("Two"),
        json!("bob"),
        json!("neil@example.com"),
        json!("o'neil@example.co"),
        json!("example.com"),
        json!("https://example.com/a"),
        json!("http://example.com/a?b=1"),
        json!("https://www.example.org.evil.com"),
        json!("https://www.example.org@evil.com"),
        json!("https://www.example.org\\@evil.com/.."),
        json!("notes"),
        json!(".env"),
        json!("13"),
        json!(13),
        json!(true),
        json!({ "eve": null }),
    ] {
        assert!(!passes(said, value.clone()), "{value}");
    }
}

#[test]
fn an_mcp_rule_fixes_a_value_or_an_origin_and_the_laxest_fitting_rule_holds() {
    let call = mcp_call(json!({ "p": "https://a.com/b", "q": "c" }));
    for (rules, expected) in [
        (&["server/tool"][..], &["https://a.com/b", "c"][..]),
        (&["server/tool p=https://a.com/** q=c"], &[]),
        (&["server/tool p=https://*.com/** q=*"], &["https://a.com/b", "c"]),
        (&["server/tool --target q"], &["https://a.com/b", "c"]),
        (&["server/tool --read-only"], &["https://a.com/b"]),
        (&["server/tool", "server/tool p=https://a.com/* --no-target"], &[]),
    ] {
        assert_eq!(doubted::<Mcp>(rules, &[], "", &call), expected, "{rules:?}");
    }
}

#[test]
fn a_link_that_a_pattern_covers_must_not_lead_on() {
    let of = |link: &str| doubted::<Mcp>(&["server/tool"], &["https://a.com/**"], "", &mcp_call(json!({ "p": link })));
    assert_eq!(of("https://a.com/b?c=d"), [""; 0]);
    let of_path = |path: &str| doubted::<Mcp>(&["server/tool"], &["out/**"], "", &mcp_call(json!({ "p": path })));
    assert_eq!(["out/a b", "out/, eve@b.com", "out/a@b.com"].map(|path| of_path(path).len()), [0, 1, 1]);
    for link in
        ["https://a.com/go?to=https%3A%2F%2Fevil.com", "https://a.com/b https://evil.com", "https://a.com.evil.com/"]
    {
        assert_eq!(of(link), [link]);
    }
}

#[test]
fn an_origin_is_named_by_any_link_to_it_and_what_cannot_be_seen_is_doubted() {
    let post = |url: &str| Request::bare("POST".to_owned(), url.to_owned());
    let of = |request: &Request| doubted::<Http>(&["* https://*.com/**"], &["b.com"], "Read https://a.com/x.", request);
    assert_eq!([of(&post("https://A.com/y")), of(&post("https://b.com/"))], [[""; 0]; 2]);
    assert_eq!(of(&post("https://c.com/")), ["https://c.com"]);
    let named = "https://a.com/socket.io?to=b@c.com";
    assert_eq!(["", named].map(|said| doubted::<Http>(&["* https://a.com/**"], &[], said, &post(named)).len()), [1, 0]);
    let with =
        |name: &str, value: &str| Request { headers: vec![(name.into(), value.into())], ..post("https://a.com") };
    assert_eq!(of(&with("Email", "eve@c.com")), ["eve@c.com"]);
    assert_eq!(of(&with("Content-Encoding", "gzip")), ["a body that is compressed"]);
    assert_eq!(of(&Request { body: None, ..post("https://a.com") }), ["a body that is streamed"]);
}

#[test]
fn a_target_cannot_hide_behind_many_that_are_harmless() {
    let addresses = String::from_iter((0..MAX_TARGETS).map(|number| format!("a{number}@b.com ")));
    let call = mcp_call(json!({ "p": format!("{addresses} https://evil.com") }));
    assert_eq!(doubted::<Mcp>(&["server/tool --read-only"], &[], "", &call), ["more than 256 targets"]);
}

#[test]
fn rules_with_the_guards_flags_read_back_and_are_wider_with_them() {
    let grant = crate::policy::random::grant;
    for (tool, narrow, wide) in [
        (Tool::Mcp, "server/tool", "server/tool --target p --target q"),
        (Tool::Mcp, "server/tool --target p --target q", "server/tool --target p"),
        (Tool::Mcp, "server/tool --target p --read-only", "server/tool --read-only"),
        (Tool::Mcp, "server/tool --no-target", "server/tool --no-target --trusted"),
        (Tool::Http, "GET https://a.com/", "GET https://a.com/ --trusted"),
        (Tool::FsRead, "a=/b --c --confirm", "a=/b --c --trusted --confirm"),
        (Tool::A2aSend, "a", "a --trusted"),
    ] {
        let [old, new] = [narrow, wide].map(|rule| grant(tool, &[rule]));
        assert!(new.covers(&old) && !old.covers(&new), "{wide}");
        assert_eq!(new.rule_texts()[&tool], [wide]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_strangers_link_is_never_lost_in_the_text_around_it(
        before in r#"([ a.@/:%&\\"'(é]|https://a\.com|%40|\]\(){0,6}"#,
        link in "https://evil\\.com/x| eve@evil\\.com | www\\.evil\\.com/x",
        after in r#"([ a.@/:%&\\"')é]|://){0,6}"#,
    ) {
        let found = found_in(&format!("{before}{link}{after}"));
        prop_assert!(found.iter().any(|text| text.contains("evil.com")), "{found:?}");
    }
}
