//! `http`: requests to the URLs that its rules match. The most specific rule wins, and its terms apply.

use super::{Capability, Context, Facts, Name, ParsedRule, Rules, Sought, declared_or};
use crate::artifact::Tool;
use crate::policy::network::{Denial, Reach};
use crate::policy::url_pattern::{Pattern, Target};
use crate::policy::{Allowed, Decider, Denied, Effects, Flow, Granting, Policy, Rule, Skill, Term, quoted};

pub struct Http;

/// As the skill wrote them.
pub struct Request {
    pub method: String,
    pub url: String,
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
        terms: &[Term::Secret, Term::AllowPrivate, Term::Confirm],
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

    /// Only with a literal host is it known whom the secret would go to.
    fn check_secret(pattern: &Pattern) -> Result<(), &'static str> {
        if pattern.has_literal_host() {
            Ok(())
        } else {
            Err("a secret needs a rule with a literal host, with no `*` in it")
        }
    }

    fn parse_action(_: &Context, _: Rules<Self>, words: &str) -> Result<Option<Request>, Denied> {
        let (method, url) = words.split_once(' ').unwrap_or(("GET", words));
        Ok((!words.is_empty()).then(|| Request { method: method.to_owned(), url: url.trim().to_owned() }))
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

    fn subject(Request { method, url }: &Request) -> Option<String> {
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

    /// Taking a rule away can widen a grant: its requests fall to a broader rule, which may have a secret, or ask no one.
    fn covers(old: Rules<Self>, new: Rules<Self>) -> bool {
        new.iter().all(|(rule, pattern)| {
            let wanted = &rule.terms;
            let gave_as_much = |Rule { terms: held, .. }: &Rule| {
                (wanted.secret.is_none() || wanted.secret == held.secret)
                    && (held.allow_private || !wanted.allow_private)
                    && wanted.keeps_confirmation_of(held)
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
        pattern.filter(|_| path.is_none()).into_iter().flat_map(samples).map(|(method, url)| Request { method, url })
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

impl RequestAccess {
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

fn no_rule(target: &Target) -> Denied {
    let line = |path: &str| quoted(&format!("{} {}{path}", target.method, target.origin()));
    Denied::new("NO_RULE", format!("no rule allows this {} at {}", target.method, target.origin()))
        .at(target.origin())
        .mended_by_either(line(&target.url.path().replace('*', "%2A")), line("/**"))
}
