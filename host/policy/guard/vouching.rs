//! Whether something trusted has named a target.

use std::collections::{BTreeSet, HashMap};

use super::TrustedText;
use super::links::{self, Found, Link, MAX_URL_BYTES};
use super::provenance::Text;
use super::target::{Kind, Target};
use crate::policy::Skill;
use crate::policy::capabilities::http;
use crate::policy::glob::Glob;

/// A lookup's field may list accounts by their numbers. A shorter number could as well be the id of anything else.
const LEAST_ACCOUNT_DIGITS: usize = 8;

/// All that has named targets for one task.
pub(super) struct Vouching<'a> {
    skill: &'a Skill,
    /// The caller's words and the operator's settings, and then the trusted answers.
    texts: Vec<Text<'a>>,
    answers_start: usize,
    /// Whole values: known targets, and the links and addresses of the texts.
    names: BTreeSet<String>,
    /// Those of them that are links, by their host in lower case.
    links: HashMap<String, Vec<String>>,
    patterns: Vec<Glob>,
    /// What the fields of lookups have.
    listed: &'a [String],
}

impl<'a> Vouching<'a> {
    pub fn new(skill: &'a Skill, trusted: &'a TrustedText, caller_vouches: bool) -> Self {
        let settings = skill.settings.values().map(|value| Text(value));
        let mut texts = Vec::from_iter(trusted.callers_words(caller_vouches).chain(settings));
        let answers_start = texts.len();
        texts.extend(trusted.answers());
        let (patterns, known): (Vec<_>, Vec<_>) = skill.known_targets.list.iter().partition(|it| it.contains('*'));
        let whole = |text: &String| match links::is_address(&text.replace('*', "a")) {
            true => text.to_ascii_lowercase(),
            false => text.clone(),
        };
        let patterns = patterns.into_iter().filter_map(|text| Glob::parse(&whole(text)).ok()).collect();
        let mut names = BTreeSet::from_iter(known.into_iter().chain(&trusted.listed).map(whole));
        for Text(text) in &texts {
            links::find(text, &mut |(Found::Link(text) | Found::Address(text))| _ = names.insert(text));
        }
        let mut links = HashMap::<_, Vec<_>>::new();
        for name in &names {
            if let Some(host) = Link::parse(name).and_then(|link| host_of(&link)) {
                links.entry(host).or_default().push(name.clone());
            }
        }
        Self { skill, texts, answers_start, names, links, patterns, listed: &trusted.listed }
    }

    pub fn vouches_for(&self, target: &Target) -> bool {
        self.names(target) || matches!(target.kind, Kind::Link | Kind::SentLink) && self.covers_link(target)
    }

    /// Whether it is named as it is.
    fn names(&self, Target { text, kind, .. }: &Target) -> bool {
        let fits_pattern = |text: &str| self.patterns.iter().any(|pattern| pattern.matches(text));
        let is_in =
            |texts: &[Text], name: &String| self.names.contains(name) || texts.iter().any(|text| text.has(name));
        let is_one_name = || !text.contains("://") && !text.contains(|c: char| "@,;<".contains(c) || c.is_control());
        let links_at = |host: Option<&str>| {
            host.and_then(|host| self.links.get(host)).into_iter().flatten().filter_map(|text| Link::parse(text))
        };
        text.len() <= MAX_URL_BYTES
            && match kind {
                Kind::Unseen => false,
                Kind::Origin(url) => {
                    links_at(url.host_str()).any(|named| named.names_origin_of(url)) || fits_pattern(url.as_str())
                }
                Kind::Address | Kind::SentAddress => self.names.contains(text) || fits_pattern(text),
                Kind::Link | Kind::SentLink => {
                    let is_named = |link: Link| links_at(host_of(&link).as_deref()).any(|named| named.names(&link));
                    self.names.contains(text) || Link::parse(text).is_some_and(is_named)
                }
                // A list of addresses, or a malformed link, may fit a pattern and lead elsewhere.
                Kind::Name => is_in(&self.texts, text) || is_one_name() && fits_pattern(text),
                Kind::Path(others) => {
                    [text].into_iter().chain(others).any(|it| is_in(&self.texts, it) || fits_pattern(it))
                }
                // Any number may be put to a trusted source, which may repeat it with its label.
                Kind::Labelled { value, others } => {
                    [text].into_iter().chain(others).any(|it| is_in(&self.texts[..self.answers_start], it))
                        || value.len() >= LEAST_ACCOUNT_DIGITS && self.listed.contains(value)
                }
            }
    }

    /// Whether a known pattern or an `http` rule covers the link. It may lead on, so what it holds must be named too.
    fn covers_link(&self, Target { text, kind, .. }: &Target) -> bool {
        let Some(link) = Link::parse(text).filter(|_| text.len() <= MAX_URL_BYTES) else { return false };
        let is_covered = link.url().is_some_and(|url| {
            self.patterns.iter().any(|pattern| pattern.matches(url.as_str()))
                || *kind == Kind::SentLink && http::is_fixed_by(&self.skill.grant, &url)
        });
        let mut inner = Vec::new();
        Target::add_those_behind_origin(link.rest, "", &mut inner);
        is_covered && inner.iter().all(|target| self.names(target))
    }
}

fn host_of(link: &Link) -> Option<String> {
    Some(link.url()?.host_str()?.to_owned())
}
