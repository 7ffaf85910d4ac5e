//! The rules of `http`: `METHOD URL`, where `*` is one label of the host or one segment of the path, and `**` the rest
//! of the path. They are matched on the parsed URL, which is also the one that is sent.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

use super::{Denied, Remedy, quoted};
use crate::policy::Rule;

const MAX_URL_BYTES: usize = 8_192;
const ANY: &str = "*";
const REST: &str = "**";

pub struct Pattern {
    method: String,
    url: Url,
}

/// A request that a skill asks for, normalised.
pub struct Target {
    pub method: String,
    pub url: Url,
}

/// How closely a pattern fits. Hosts count first, from the right, then paths, from the left, then methods.
type Fit = (Vec<u8>, Vec<u8>, bool);

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (method, url) = text
            .split_once(char::is_whitespace)
            .ok_or("expected a method and a URL, such as 'GET https://api.example.com/v1/*'")?;
        let method = method.to_ascii_uppercase();
        let url = Url::parse(url.trim()).ok().filter(|url| is_plain(url, true));
        let url = url.ok_or("the URL must be http or https, with no user name, and `*` for whole labels only")?;
        let segments: Vec<&str> = segments(&url).collect();
        let is_misplaced = |(place, segment): (usize, &&str)| {
            segment.contains('*') && *segment != ANY && (*segment != REST || place + 1 < segments.len())
        };
        if method != ANY && !is_method(&method) {
            Err("the method must be `*`, or a word such as GET other than CONNECT and TRACE")
        } else if url.query().or(url.fragment()).is_some() {
            Err("it takes no query or fragment: any query is allowed")
        } else if segments.iter().enumerate().any(is_misplaced) {
            Err("`*` stands for a whole segment, and `**` comes only last")
        } else {
            Ok(Self { method, url })
        }
    }

    /// Only then is it known whom a secret would go to.
    pub fn has_literal_host(rule: &Rule) -> bool {
        Self::parse(&rule.text).is_ok_and(|pattern| !labels(&pattern.url).any(|label| label == ANY))
    }

    /// A `*` of `inner`'s is read as a plain name, which only a wildcard of this pattern matches.
    pub(super) fn covers(&self, inner: &Self) -> bool {
        let ends_open = |pattern: &Self| segments(&pattern.url).last() == Some(REST);
        let is_literal_star = |segment: &str| segment.contains('%') && percent_decode_str(segment).any(|c| c == b'*');
        if self.url == inner.url {
            return self.method == ANY || self.method == inner.method;
        }
        !segments(&self.url).any(is_literal_star)
            && (!ends_open(inner) || ends_open(self) && segments(&self.url).count() <= segments(&inner.url).count())
            && self.fit(&Target { method: inner.method.clone(), url: inner.url.clone() }).is_some()
    }

    pub fn origin(&self) -> &str {
        &self.url[..Position::BeforePath]
    }

    pub fn only_reads(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD" | "OPTIONS")
    }

    /// Whether it allows a request to `url`, or to something below it, with that method or with any.
    pub fn reaches(&self, method: Option<&str>, url: &Url) -> bool {
        let given: Vec<&str> = segments(url).filter(|segment| !segment.is_empty()).collect();
        let own: Vec<&str> = segments(&self.url).collect();
        let mut below = url.clone();
        below.set_path(&[&given[..], own.get(given.len()..).unwrap_or_default()].concat().join("/"));
        let method = method.unwrap_or(&self.method);
        [url.clone(), below].into_iter().any(|url| self.fit(&Target { method: method.to_owned(), url }).is_some())
    }

    fn fit(&self, Target { method, url }: &Target) -> Option<Fit> {
        let is_name = |url: &Url| matches!(url.host(), Some(Host::Domain(_)));
        let frame =
            |url: &Url| (url.scheme() == "https", url.port_or_known_default(), is_name(url), labels(url).count());
        if frame(&self.url) != frame(url) || self.method != ANY && self.method != *method {
            return None;
        }
        let rank = |(wanted, label): (&str, &str)| {
            if wanted == ANY && !label.is_empty() { Some(1) } else { (wanted == label).then_some(2) }
        };
        let host = labels(&self.url).zip(labels(url)).map(rank).collect::<Option<_>>()?;

        let (mut path, mut given) = (Vec::new(), segments(url));
        for wanted in segments(&self.url) {
            if wanted == REST {
                return given.all(is_inert).then(|| (host, [path, vec![0]].concat(), self.method != ANY));
            }
            path.push(match given.next()? {
                segment if wanted == ANY && !segment.is_empty() && is_inert(segment) => 1,
                segment if wanted != ANY && percent_decode_str(wanted).eq(percent_decode_str(segment)) => 2,
                _ => return None,
            });
        }
        given.next().is_none().then(|| (host, [path, vec![3]].concat(), self.method != ANY))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url)
    }
}

impl Target {
    pub fn parse(method: &str, url: &str) -> Result<Self, Denied> {
        let method = method.to_ascii_uppercase();
        let url =
            (url.len() <= MAX_URL_BYTES).then(|| Url::parse(url).ok()).flatten().filter(|url| is_plain(url, false));
        let Some(mut url) = url.filter(|_| is_method(&method)) else {
            let message = format!(
                "the URL must be http or https, with no user name, of {MAX_URL_BYTES} bytes at most, and the method no CONNECT or TRACE"
            );
            return Err(Denied::new("URL_NOT_ALLOWED", message));
        };
        url.set_fragment(None);
        Ok(Self { method, url })
    }

    pub fn origin(&self) -> &str {
        &self.url[..Position::BeforePath]
    }

    /// The most specific rule that allows it.
    pub fn rule<'a>(&self, rules: &'a [Rule]) -> Result<&'a Rule, Denied> {
        let fits = rules.iter().filter_map(|rule| Some((Pattern::parse(&rule.text).ok()?.fit(self)?, rule)));
        fits.max_by(|(one, _), (other, _)| one.cmp(other)).map(|(_, rule)| rule).ok_or_else(|| {
            let line = |path: &str| quoted(&format!("{} {}{path}", self.method, self.origin()));
            let remedy = Remedy { exact: line(&self.url.path().replace('*', "%2A")), general: line("/**") };
            let denied = Denied::new("NO_RULE", format!("no rule allows this {} at {}", self.method, self.origin()));
            Denied { remedy: Some(remedy), ..denied.at(self.origin()) }
        })
    }
}

/// Headers, in lower case, that frame a request, or could have a server take it for another than the one that a rule
/// allowed. Neither a skill nor a secret sets them.
pub fn is_hosts_header(name: &str) -> bool {
    const NAMES: &str = "accept-encoding connection content-length expect forwarded host http2-settings keep-alive te trailer \
        transfer-encoding upgrade x-host x-http-method x-http-method-override x-method-override x-original-url x-real-ip x-rewrite-url";
    let name = name.replace('_', "-");
    NAMES.split(' ').any(|known| known == name) || name.starts_with("proxy-") || name.starts_with("x-forwarded-")
}

/// TRACE would echo a secret, and CONNECT lead anywhere.
fn is_method(method: &str) -> bool {
    (1..=16).contains(&method.len())
        && method.bytes().all(|c| c.is_ascii_uppercase())
        && !matches!(method, "CONNECT" | "TRACE" | "TRACK")
}

fn is_plain(url: &Url, is_pattern: bool) -> bool {
    let is_label = |label: &str| {
        is_pattern && label == ANY || label.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
    };
    let has_host = url.domain().map_or(url.has_host(), |name| name.len() <= 254 && name.split('.').all(is_label));
    matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none() && has_host
}

/// Whether no server could take the segment for a step to somewhere else: some decode a slash, some decode twice,
/// and some drop what follows a `;`.
fn is_inert(segment: &str) -> bool {
    let once = percent_decode_str(segment).decode_utf8_lossy();
    let twice = percent_decode_str(&once).decode_utf8_lossy();
    let name = twice.split([';', '?', '#']).next().unwrap_or_default().trim_end();
    !twice.contains(|c: char| c == '/' || c == '\\' || c.is_control()) && !matches!(name, "." | "..")
}

fn labels(url: &Url) -> impl Iterator<Item = &str> {
    url.host_str().unwrap_or_default().rsplit('.')
}

fn segments(url: &Url) -> impl Iterator<Item = &str> {
    url.path_segments().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::artifact::Tool;
    use crate::policy::rules::parse;

    fn winner(rules: &[&str], request: &str) -> Option<(String, String)> {
        let rules: Vec<Rule> = rules.iter().map(|text| parse(Tool::Http, text).unwrap()).collect();
        let (method, url) = request.split_once(' ').unwrap();
        let target = Target::parse(method, url).ok()?;
        Some((target.rule(&rules).ok()?.text.clone(), target.url.into()))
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
        let allows = |rule: &str, host: &str| {
            winner(&[&format!("* https://{rule}/**")], &format!("PUT https://{host}")).is_some()
        };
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
            assert!(parse(Tool::Http, &format!("GET {url}")).is_err(), "{url}");
        }
    }

    fn url() -> impl Strategy<Value = String> {
        const PIECES: [&str; 24] = [
            "/", "/", "/", "v1", "v1/", "a", ".", "..", "%2e", "%2f", "%25", "2e", "2f", "\\", ";", "?", "#", "@", ":",
            "*", "'", "\t", ".test", "é",
        ];
        let start = select(
            &["https://api.test/v1/", "https://api.test/", "https://api.test", "https:", "http://api.test/v1/"][..],
        );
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
        if crate::policy::rules::covers(Tool::Http, &outer, &inner) && parse(Tool::Http, &inner).is_ok() {
            for request in requests.iter().map(|request| request.replace("* ", "PUT ").replace("*.", "c.")) {
                prop_assert!(winner(&[&inner], &request).is_none() || winner(&[&outer], &request).is_some(), "{outer} {inner} {request}");
            }
        }
    }

    #[test]
            fn the_suggested_rule_allows_the_call_and_has_no_wildcard(url in url()) {
                if let Ok(target) = Target::parse("GET", &url) {
                    let line = target.rule(&[]).unwrap_err().remedy.unwrap().exact;
                    let rule = line[1..line.len() - 1].replace(r"'\''", "'");
                    prop_assert!(!rule.contains('*') && winner(&[&rule], &format!("GET {url}")).is_some(), "{line}");
                }
            }
        }
}
