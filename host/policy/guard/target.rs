//! Where an action lands.

use serde_json::Value;
use url::Url;

use super::links::{self, Found, Link, MAX_URL_BYTES};
use super::{KnownTargets, MAX_TARGETS};
use crate::a2a::text::excerpt;

/// A skill chooses the names of arguments too, and each of their values repeats one.
const MAX_ARGUMENT_CHARS: usize = 64;

/// One that the rule does not fix.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub(super) text: String,
    pub(super) found_in: String,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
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
    Labelled {
        value: String,
        others: Vec<String>,
    },
    /// The guard could not look at it.
    Unseen,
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
                    [": ", "\":", "\": ", "\":\"", "\": \""].map(|between| format!("{argument}{between}{text}"));
                let labelled = format!("{argument}={text}");
                return vec![Self::new(labelled, found_in, Kind::Labelled { value: text, others: in_words.into() })];
            }
        };
        let address = |piece: &str| {
            let named = piece.trim().strip_suffix('>').and_then(|rest| rest.split_once('<'));
            let is_label = |name: &str| name.chars().all(|c| c.is_alphanumeric() || " '-".contains(c));
            let address = named.filter(|(name, _)| is_label(name)).map_or(piece.trim(), |(_, address)| address);
            links::is_address(address).then(|| Self::new(address.to_ascii_lowercase(), found_in, Kind::Address))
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

/// It has no letter, and is no telephone number with its country's code.
pub(super) fn is_bare_number(text: &str) -> bool {
    let is_telephone = text.starts_with('+') && text.bytes().filter(u8::is_ascii_digit).count() >= 8;
    !text.contains(char::is_alphabetic) && !is_telephone
}
