//! `http`: requests to the URLs that its rules match. The most specific rule wins, and its terms apply.

use std::collections::BTreeSet;

use bytes::Bytes;
use url::{Position, Url};

use super::{Capability, Context, Facts, Name, ParsedRule, Rules, Sought, TAKES_NO_TARGETS, declared_or, source_under};
use crate::artifact::Tool;
use crate::policy::network::{Denial, Reach};
use crate::policy::url_pattern::{Pattern, Target, is_hosts_header};
use crate::policy::{
    self, Allowed, Decider, Denied, Effects, Flow, Grant, Granting, Policy, Rule, Skill, Source, Term, quoted,
};

/// They describe the program and the formats, and often have a link or a dotted name in them.
const DESCRIPTIVE_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];

pub struct Http;

/// As the skill wrote them.
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// `None` if it is streamed.
    pub body: Option<Bytes>,
}

#[derive(Clone, PartialEq)]
pub struct RequestAccess {
    /// What is sent, since it is what was matched.
    pub target: Target,
    pub rule: Rule,
}

impl Capability for Http {
    const TOOL: Tool = Tool::Http;
    const FACTS: Facts = Facts {
        is_slow: false,
        waits: true,
        spends_tokens: false,
        calls_peers: false,
        has_targets: true,
        terms: &[Term::Secret, Term::AllowPrivate, Term::Trusted, Term::Confirm],
        unconfirmed: &[],
        implied_rule: None,
        has_many_rules: true,
        continues_rule: |start, _| !start.contains([' ', ':']),
        example: Some(("\"GET https://example.com/**\"", "GET https://example.com/**")),
    };
    type Rule = Pattern;
    type Action = Request;
    type Handle = RequestAccess;

    fn parse_rule(text: &str) -> Result<ParsedRule<Self>, &'static str> {
        let pattern = Pattern::parse(text)?;
        Ok(ParsedRule { text: pattern.to_string(), slot: pattern.to_string(), meaning: pattern })
    }

    fn declared_rule(text: &str) -> Result<Option<&str>, &'static str> {
        Ok(Some(text))
    }

    fn resolve_rule(_: &Granting, text: &str) -> Result<String, String> {
        Ok(text.to_owned())
    }

    fn expand(_: &Policy, _: &Self::Rule) -> Option<Vec<String>> {
        None
    }

    fn check_targets(_: &Policy, _: &Self::Rule, _: &BTreeSet<String>) -> Result<(), String> {
        TAKES_NO_TARGETS
    }

    /// Only with a literal host is it known whom the secret would go to.
    fn check_secret(pattern: &Pattern) -> Result<(), &'static str> {
        if pattern.has_literal_host() {
            Ok(())
        } else {
            Err("a secret needs a rule with a literal host, with no `*` in it")
        }
    }

    /// A URL, or a method, a URL and perhaps the body.
    fn parse_action(_: &Context, _: Rules<Self>, words: &str) -> Result<Option<Request>, Denied> {
        let (method, rest) = words.split_once(' ').unwrap_or(("GET", words));
        let (url, body) = rest.trim().split_once(' ').unwrap_or((rest.trim(), ""));
        let request =
            Request { body: Some(body.to_owned().into()), ..Request::bare(method.to_owned(), url.to_owned()) };
        Ok((!words.is_empty()).then_some(request))
    }

    fn decide(context: &Context, rules: Rules<Self>, request: &Request) -> Result<Allowed<RequestAccess>, Denied> {
        let target = Target::parse(&request.method, &request.url)?;
        let matching = rules.iter().filter(|(_, pattern)| pattern.matches(&target));
        let (rule, _) = matching.max_by_key(|(_, pattern)| pattern.rank()).ok_or_else(|| no_rule(&target))?;
        let access = RequestAccess { target, rule: rule.clone() };
        context
            .decider
            .check_address(&access.target.url, rule.terms.allow_private)
            .map_err(|denial| access.denied(denial))?;
        Ok(Allowed::new(Some(rule.text()), access))
    }

    fn subject(Request { method, url, .. }: &Request) -> Option<String> {
        Some(format!("{method} {url}"))
    }

    fn explain(RequestAccess { target, rule }: &RequestAccess) -> Vec<String> {
        let secret = rule.terms.secret.as_ref().map(|secret| format!("the host adds the secret {}", secret.name));
        let resolved =
            target.url.domain().map(|_| "the addresses behind the name are checked when a real call connects");
        let closest = format!("the closest rule is `{}`", rule.text());
        [Some(closest), secret, resolved.map(str::to_owned)].into_iter().flatten().collect()
    }

    fn destination(RequestAccess { target, rule }: &RequestAccess) -> String {
        let secret = rule.terms.secret.as_ref().map(|secret| format!(", with the secret {}", secret.name));
        format!("{}{}", target.url, secret.unwrap_or_default())
    }

    /// A GET sends too: its URL can carry whatever the task has read.
    fn targets(_: Rules<Self>, request: &Request, access: &RequestAccess, _: &str) -> Vec<Vec<policy::Target>> {
        let url = &access.target.url;
        let is_fixed = access.pattern().is_some_and(Pattern::has_literal_host);
        let mut targets = Vec::from_iter((!is_fixed).then(|| policy::Target::origin(url)));
        for (name, value) in &request.headers {
            let name = name.to_ascii_lowercase();
            if !DESCRIPTIVE_HEADERS.contains(&&*name) && !is_hosts_header(&name) {
                policy::Target::add_those_in(value, "in a header", &mut targets);
            }
        }
        let has = |wanted, fits: fn(&str) -> bool| {
            request
                .headers
                .iter()
                .any(|(name, value)| name.eq_ignore_ascii_case(wanted) && fits(&value.to_ascii_lowercase()))
        };
        match &request.body {
            None => targets.push(policy::Target::unseen("a body that is streamed")),
            Some(_) if has("content-encoding", |name| name != "identity") => {
                targets.push(policy::Target::unseen("a body that is compressed"))
            }
            Some(form) if has("content-type", |name| name.starts_with("application/x-www-form-urlencoded")) => {
                policy::Target::add_those_in_form(form, "in the body", &mut targets)
            }
            Some(body) => policy::Target::add_those_in(&String::from_utf8_lossy(body), "in the body", &mut targets),
        }
        // Whoever has named the whole URL has named the links in it.
        let as_a_whole = targets.iter().cloned().chain([policy::Target::url(url)]).collect();
        policy::Target::add_those_behind_origin(&url[Position::BeforePath..], "in the URL", &mut targets);
        vec![targets, as_a_whole]
    }

    fn source(_: Rules<Self>, _: &Request, access: &RequestAccess, _: &str) -> Source {
        source_under(Some(&access.rule))
    }

    fn chosen_values(request: &Request, access: &RequestAccess) -> Vec<String> {
        let url = &access.target.url;
        let in_wildcards = access.pattern().into_iter().flat_map(|pattern| pattern.chosen_parts(url));
        let is_plain = |name: &str| name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
        let in_query = url.query_pairs().flat_map(|(name, value)| [(!is_plain(&name)).then_some(name), Some(value)]);
        let body = request.body.iter().map(|body| String::from_utf8_lossy(body));
        in_wildcards.chain(in_query.flatten()).chain(body).map(String::from).collect()
    }

    /// Taking a rule away can widen a grant: its requests fall to a broader rule, which may have a secret, or ask no one.
    fn covers(old: Rules<Self>, new: Rules<Self>) -> bool {
        new.iter().all(|(rule, pattern)| {
            let wanted = &rule.terms;
            let gave_as_much = |Rule { terms: held, .. }: &Rule| {
                (wanted.secret.is_none() || wanted.secret == held.secret)
                    && (held.allow_private || !wanted.allow_private)
                    && wanted.keeps_confirmation_of(held)
                    && wanted.trusts_no_more_than(held)
            };
            let enclosing = old.iter().filter(|(_, held)| held.covers(pattern));
            // An old rule that gave less is harmless if it lost every request of `rule`'s to one that gave as much, or
            // if `rule` loses every request of that old rule's to another new one.
            let is_harmless = |lesser: &Pattern| {
                enclosing.clone().any(|(held, winner)| gave_as_much(held) && winner.rank() > lesser.rank())
                    || new.iter().any(|(_, winner)| winner.covers(lesser) && winner.rank() > pattern.rank())
            };
            let mut lesser = old.iter().filter(|(held, other)| !gave_as_much(held) && other.may_overlap(pattern));
            enclosing.clone().next().is_some() && lesser.all(|(_, lesser)| is_harmless(lesser))
        })
    }

    fn flows(_: &Policy, _: &Skill, rules: Rules<Self>) -> Vec<Flow> {
        Vec::from_iter(rules.iter().map(|(rule, pattern)| {
            let effects = Effects {
                reads_private: rule.terms.secret.is_some() || rule.terms.allow_private,
                reads_untrusted: true,
                sends: true,
                changes: !pattern.only_reads(),
            };
            Flow {
                breadth: pattern.breadth(),
                only_url: pattern.only_url().cloned(),
                ..Flow::new(Self::TOOL, pattern.origin(), Some(rule), effects)
            }
        }))
    }

    fn witnesses(
        _: &Context,
        rules: Rules<Self>,
        pattern: Option<&Pattern>,
        Sought { url, path }: &Sought,
    ) -> impl Iterator<Item = Request> {
        let deepest = rules.iter().map(|(_, pattern)| pattern.depth()).max().unwrap_or(0);
        let method = url.as_ref().and_then(|(method, _)| method.as_deref());
        let samples = move |pattern| Pattern::samples(pattern, method, url.as_ref().map(|(_, url)| url), deepest);
        pattern.filter(|_| path.is_none()).into_iter().flat_map(samples).map(|(method, url)| Request::bare(method, url))
    }

    fn lacking_rules(declared: &[String], granted: Option<Rules<Self>>) -> Vec<String> {
        let without_secret =
            Vec::from_iter(declared.iter().filter_map(|text| text.split(" --").next()).map(str::to_owned));
        if granted.is_none_or(Rules::is_empty) {
            declared_or(&without_secret, "GET https://HOST/**")
        } else {
            Vec::new()
        }
    }

    /// All of a rule's URLs have one scheme and port, and one host or a public name.
    fn check_usable(decider: Decider, rule: &Rule, pattern: &Pattern) -> Result<(), Denied> {
        let Some((method, url)) = pattern.samples(None, None, 0).next() else { return Ok(()) };
        let access = RequestAccess { target: Target::parse(&method, &url)?, rule: rule.clone() };
        decider.check_address(&access.target.url, rule.terms.allow_private).map_err(|denial| access.denied(denial))
    }

    fn names(_: Rules<Self>) -> Vec<Name> {
        Vec::new()
    }
}

impl Request {
    /// With no headers and no body.
    pub fn bare(method: String, url: String) -> Self {
        Self { method, url, headers: Vec::new(), body: Some(Bytes::new()) }
    }
}

impl RequestAccess {
    fn pattern(&self) -> Option<&Pattern> {
        self.rule.meaning::<Http>()
    }

    pub fn reach(&self) -> Reach {
        Reach::of(self.rule.terms.allow_private)
    }

    /// For the URL itself, and for an address that its host turns out to have.
    pub fn denied(&self, denial: Denial) -> Denied {
        let Self { target, rule } = self;
        let denied = Denied::address(denial).at(target.origin()).by(rule.text());
        if rule.terms.allow_private || !matches!(denial, Denial::Private | Denial::Plain) {
            return denied;
        }
        denied.mended_by(format!("{}{} --allow-private", quoted(rule.text()), rule.terms))
    }
}

/// Whether one of the grant's rules names the origin of `url`, and allows a request to it.
pub(in crate::policy) fn is_fixed_by(grant: &Grant, url: &Url) -> bool {
    let rules = Rules::<Http>::new(grant.rules(Tool::Http).unwrap_or_default());
    rules.iter().any(|(_, pattern)| pattern.has_literal_host() && pattern.matches_url(url))
}

fn no_rule(target: &Target) -> Denied {
    let line = |path: &str| quoted(&format!("{} {}{path}", target.method, target.origin()));
    Denied::new("NO_RULE", format!("no rule allows this {} at {}", target.method, target.origin()))
        .at(target.origin())
        .mended_by_either(line(&target.url.path().replace('*', "%2A")), line("/**"))
}
