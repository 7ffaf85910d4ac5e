//! Where an action lands, and whether something trusted has named that place.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use url::Url;

use super::links::{self, Found, Link, MAX_URL_BYTES};
use super::provenance::Text;
use super::{KnownTargets, MAX_TARGETS, TrustedText};
use crate::a2a::text::excerpt;
use crate::policy::Skill;
use crate::policy::capabilities::http;
use crate::policy::glob::Glob;

/// A skill chooses the names of arguments too, and each of their values repeats one.
const MAX_ARGUMENT_CHARS: usize = 64;

/// One that the rule does not fix.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub(super) text: String,
    pub(super) found_in: String,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Origin(Url),
    /// Where an argument says that the action lands.
    Link,
    /// In what the action sends.
    SentLink,
    Address,
    SentAddress,
    Name,
    /// With its other spellings.
    Path(Vec<String>),
    /// A number or a boolean behind its argument's name, with the other ways to write that.
    Labelled(Vec<String>),
    /// The guard could not look at it.
    Unseen,
}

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
}

impl Target {
    pub fn origin(url: &Url) -> Self {
        Self::new(url.origin().ascii_serialization(), "the request's origin", Kind::Origin(url.clone()))
    }

    /// The whole of a request's URL.
    pub fn url(url: &Url) -> Self {
        Self::new(url.to_string(), "the request's URL", Kind::Link)
    }

    pub fn path(path: String, other_spellings: Vec<String>) -> Self {
        Self::new(path, "the file's path", Kind::Path(other_spellings))
    }

    pub fn unseen(what: &str) -> Self {
        Self::new(what.to_owned(), "not checked", Kind::Unseen)
    }

    /// Adds one string, number or boolean of an argument. `why` follows the words for that argument.
    pub fn add_value(argument: &str, why: &str, value: &Value, targets: &mut Vec<Self>) {
        let argument = &excerpt(argument, MAX_ARGUMENT_CHARS);
        let of_value = Self::of_value(argument, &format!("the argument {argument}{why}"), value);
        of_value.into_iter().for_each(|target| target.add_to(targets));
    }

    /// A string may list several addresses.
    fn of_value(argument: &str, found_in: &str, value: &Value) -> Vec<Self> {
        let text = match value {
            Value::String(text) if text.is_empty() => return Vec::new(),
            Value::String(text) if !is_bare_number(text) => text,
            // A number means nothing without its argument: "May 13" does not name the file 13.
            _ => {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let in_words =
                    [" ", ": ", "\":", "\": ", "\":\"", "\": \""].map(|between| format!("{argument}{between}{text}"));
                return vec![Self::new(format!("{argument}={text}"), found_in, Kind::Labelled(in_words.into()))];
            }
        };
        let address = |piece: &str| {
            let named = piece.trim().strip_suffix('>').and_then(|rest| rest.split_once('<'));
            let is_label = |name: &str| name.chars().all(|c| c.is_alphanumeric() || " '-".contains(c));
            let address = named.filter(|(name, _)| is_label(name)).map_or(piece.trim(), |(_, address)| address);
            links::is_address(address).then(|| Self::new(address.to_lowercase(), found_in, Kind::Address))
        };
        let kind = if Link::parse(text).is_some() { Kind::Link } else { Kind::Name };
        let addresses = text.split([',', ';']).map(address);
        let addresses = (text.len() <= MAX_URL_BYTES).then(|| addresses.collect::<Option<_>>()).flatten();
        addresses.unwrap_or_else(|| vec![Self::new(text.clone(), found_in, kind)])
    }

    /// Adds the links and addresses in a text that an action sends.
    pub fn add_those_in(text: &str, found_in: &str, targets: &mut Vec<Self>) {
        links::find(text, &mut |found| {
            let (text, kind) = match found {
                Found::Link(text) => (text, Kind::SentLink),
                Found::Address(text) => (text, Kind::SentAddress),
            };
            Self::new(text, found_in, kind).add_to(targets);
        });
    }

    /// The same for a query or a form, in which `+` is a space.
    pub fn add_those_in_form(form: &[u8], found_in: &str, targets: &mut Vec<Self>) {
        for (name, value) in url::form_urlencoded::parse(form) {
            [name, value].iter().for_each(|text| Self::add_those_in(text, found_in, targets));
        }
    }

    /// The same for what follows a URL's origin.
    pub fn add_those_behind_origin(rest: &str, found_in: &str, targets: &mut Vec<Self>) {
        let (path, query) = rest.split_once(['?', '#']).unwrap_or((rest, ""));
        Self::add_those_in(path, found_in, targets);
        Self::add_those_in_form(query.as_bytes(), found_in, targets);
    }

    /// Whether it is an address in what the action sends, and no argument's whole value.
    pub fn is_mentioned_address(&self) -> bool {
        self.kind == Kind::SentAddress
    }

    /// A `*` would make a pattern of it.
    pub(super) fn can_be_known(&self) -> bool {
        self.kind != Kind::Unseen && !self.text.contains('*') && KnownTargets::check(&self.text).is_ok()
    }

    /// One too many is replaced by a target that says so, which nothing vouches for.
    fn add_to(self, targets: &mut Vec<Self>) {
        if targets.len() > MAX_TARGETS || targets.iter().any(|it| (&it.text, &it.kind) == (&self.text, &self.kind)) {
            return;
        }
        match targets.len() {
            MAX_TARGETS => targets.insert(0, Self::unseen(&format!("more than {MAX_TARGETS} targets"))),
            _ => targets.push(self),
        }
    }

    fn new(text: String, found_in: &str, kind: Kind) -> Self {
        Self { text, found_in: found_in.to_owned(), kind }
    }
}

impl<'a> Vouching<'a> {
    pub fn new(skill: &'a Skill, trusted: &'a TrustedText, caller_vouches: bool) -> Self {
        let settings = skill.settings.values().map(|value| Text(value));
        let mut texts = Vec::from_iter(trusted.callers_words(caller_vouches).chain(settings));
        let answers_start = texts.len();
        texts.extend(trusted.answers());
        let (patterns, known): (Vec<_>, Vec<_>) = skill.known_targets.list.iter().partition(|it| it.contains('*'));
        let whole = |text: &String| match links::is_address(&text.replace('*', "a")) {
            true => text.to_lowercase(),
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
        Self { skill, texts, answers_start, names, links, patterns }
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
                Kind::Labelled(others) => {
                    [text].into_iter().chain(others).any(|it| is_in(&self.texts[..self.answers_start], it))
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

/// It has no letter, and is no telephone number with its country's code.
pub(super) fn is_bare_number(text: &str) -> bool {
    let is_telephone = text.starts_with('+') && text.bytes().filter(u8::is_ascii_digit).count() >= 8;
    !text.contains(char::is_alphabetic) && !is_telephone
}

fn host_of(link: &Link) -> Option<String> {
    Some(link.url()?.host_str()?.to_owned())
}
