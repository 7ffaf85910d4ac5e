//! Finds the links and mail addresses in a text, in time that is linear in its length.
//!
//! A library that turns links into markup passes over what is malformed. Here a malformed link must be found too, since some
//! reader may follow it, so each link runs to the end of its word.

use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use url::Url;

use crate::policy::glob::climbs;

pub(super) const MAX_URL_BYTES: usize = 8_192;
const MAX_LABEL_BYTES: usize = 63;
/// JSON inside JSON, or a form inside a query, is escaped twice.
const MAX_LAYERS: usize = 3;
/// Top-level domains that are far more often the ending of a file's name.
const FILE_ENDINGS: [&str; 12] = ["cc", "java", "md", "mk", "mov", "pl", "py", "rs", "sh", "so", "tf", "zip"];
/// Reserved by RFC 6761, 6762 and 7686 and by ICANN, and so not in IANA's list.
const RESERVED_DOMAINS: [&str; 6] = ["example", "internal", "local", "localhost", "onion", "test"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Found {
    Link(String),
    /// In lower case.
    Address(String),
}

/// A link that every URL parser takes to the same host.
#[derive(PartialEq)]
pub(super) struct Link<'a> {
    /// `None` if it has no scheme.
    is_https: Option<bool>,
    /// In lower case, and without its scheme's default port.
    authority: String,
    /// As it is written, without a last slash.
    pub rest: &'a str,
}

/// Calls `found` with each, in the order of the text.
pub(super) fn find(text: &str, found: &mut impl FnMut(Found)) {
    // A URL parser reads more than a person would: it drops tabs, and needs no slashes behind the scheme.
    let as_a_whole = (text.len() <= MAX_URL_BYTES).then(|| Url::parse(text).ok()).flatten();
    let mut unfound = as_a_whole.filter(Url::is_special).and_then(|url| Some(url.host()?.to_owned()));
    find_below(MAX_LAYERS, text, &mut |each| {
        if let Found::Link(link) = &each {
            unfound.take_if(|host| {
                Url::parse(link).is_ok_and(|url| url.host().is_some_and(|own| own.to_owned() == *host))
            });
        }
        found(each);
    });
    if unfound.is_some() {
        found(Found::Link(text.to_owned()));
    }
}

/// With each backslash escape of JSON's read.
pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]"#)
            .expect("the pattern is valid")
    });
    ESCAPES.replace_all(text, |escape: &Captures| {
        serde_json::from_str(&format!("\"{}\"", &escape[0])).unwrap_or_else(|_| "\u{fffd}".to_owned())
    })
}

/// Whether all of `text` is one mail address.
pub(super) fn is_address(text: &str) -> bool {
    let Some((local, domain)) = text.rsplit_once('@') else { return false };
    let has_name_at_end = domain.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(char::is_alphabetic));
    !local.is_empty() && has_name_at_end && text.chars().all(is_in_address)
}

fn find_below(layers: usize, text: &str, found: &mut impl FnMut(Found)) {
    // Without its zeros, UTF-16 reads as the ASCII that it has.
    let mut text = if text.contains('\0') { text.replace('\0', "").into() } else { Cow::Borrowed(text) };
    for _ in 0..MAX_LAYERS {
        let Cow::Owned(unescaped) = unescape(&text) else { break };
        text = unescaped.into();
    }
    let text = html_escape::decode_html_entities(&text);
    let ends_word = |c: char| c.is_whitespace() || c.is_control() || "\"<>`|“”«»".contains(c);
    // Markdown puts a link's text and its address into one word.
    for word in text.split(ends_word).flat_map(|word| word.split("](")) {
        let is_in_scheme = |c: char| c.is_ascii_alphabetic();
        let scheme = word.find("://").map(|end| word[..end].trim_end_matches(is_in_scheme).len());
        let (before, link) = word.split_at(scheme.unwrap_or(word.len()));
        match percent_decode_str(before).decode_utf8_lossy() {
            Cow::Owned(decoded) if layers > 0 => find_below(layers - 1, &decoded, found),
            decoded => find_without_scheme(&decoded, found),
        }
        if link.split_once("://").is_some_and(|(_, rest)| !rest.is_empty()) {
            found(Found::Link(without_punctuation(link).to_owned()));
        }
    }
}

fn find_without_scheme(word: &str, found: &mut impl FnMut(Found)) {
    let mut rest = without_punctuation(word);
    let is_mailto = word.contains("mailto:");
    while let Some(start) = rest.find(is_in_address) {
        let end = rest[start..].find(|c| !is_in_address(c)).map_or(rest.len(), |length| start + length);
        let run = rest[start..end].trim_end_matches(|c: char| !c.is_alphanumeric());
        let run = run.strip_suffix("'s").unwrap_or(run).trim_start_matches(['\'', '.']);
        rest = &rest[end..];
        if is_address(run) {
            // With a path, it is a link that has a user name.
            if rest.starts_with(['/', '?', '#']) && !is_mailto {
                return found(Found::Link(format!("{run}{rest}")));
            }
            found(Found::Address(run.to_ascii_lowercase()));
            continue;
        }
        let mut names = run.split(|c: char| !c.is_alphanumeric() && !".-".contains(c)).peekable();
        while let Some(name) = names.next().map(|name| name.trim_matches(['.', '-'])) {
            let goes_on = names.peek().is_none() && rest.starts_with(['/', '?', '#', ':']);
            if !is_host(name, goes_on && rest.starts_with(['/', '?'])) {
                continue;
            }
            if goes_on {
                return found(Found::Link(format!("{name}{rest}")));
            }
            found(Found::Link(name.to_owned()));
        }
    }
}

/// Whether a mail or chat program would make a link of it, although it has no scheme.
fn is_host(name: &str, has_path: bool) -> bool {
    let Some((_, last)) = name.rsplit_once('.') else { return false };
    let last = match last.split(|c: char| !c.is_ascii()).next().unwrap_or_default() {
        // IANA's list has a name of another script in Punycode.
        "" if last.len() <= MAX_LABEL_BYTES => url::Host::parse(last).map(|host| host.to_string()).unwrap_or_default(),
        // Some scripts put no space behind a link.
        in_ascii => in_ascii.to_ascii_lowercase(),
    };
    name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("www."))
        || has_path && name.parse::<std::net::Ipv4Addr>().is_ok()
        || (tld::exist(&last) || RESERVED_DOMAINS.contains(&&*last)) && (has_path || !FILE_ENDINGS.contains(&&*last))
}

fn is_in_address(c: char) -> bool {
    c.is_alphanumeric() || "@._%+-'".contains(c)
}

/// Without what ends the sentence or the bracket that it stands in. A bracket that the link opened is its own.
fn without_punctuation(link: &str) -> &str {
    let trimmed = link.trim_end_matches(|c| ".,;:!?'’*)]}。，、".contains(c));
    let is_open = trimmed.rfind('(') > trimmed.rfind(')') && link[trimmed.len()..].starts_with(')');
    &link[..trimmed.len() + usize::from(is_open)]
}

impl<'a> Link<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (is_https, behind) = match text.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '.'])) {
            Some((scheme, behind)) if scheme.eq_ignore_ascii_case("https") => (Some(true), behind),
            Some((scheme, behind)) if scheme.eq_ignore_ascii_case("http") => (Some(false), behind),
            Some(_) => return None,
            None => (None, text),
        };
        let (authority, rest) = behind.split_at(behind.find(['/', '?', '#']).unwrap_or(behind.len()));
        let host = authority.split(':').next().unwrap_or_default();
        let is_plain = !authority.is_empty()
            && authority.chars().all(|c| c.is_alphanumeric() || ".-_:[]".contains(c))
            && !rest.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control())
            && !climbs(rest)
            && (is_https.is_some() || is_host(host, rest.starts_with(['/', '?'])));
        let default_port = if is_https == Some(false) { ":80" } else { ":443" };
        let authority = authority.strip_suffix(default_port).unwrap_or(authority).to_ascii_lowercase();
        is_plain.then(|| Self { is_https, authority, rest: rest.strip_suffix('/').unwrap_or(rest) })
    }

    /// Whether naming this one names `other`. Naming a page over HTTPS does not name it over plain HTTP.
    pub fn names(&self, other: &Self) -> bool {
        (&self.authority, self.rest) == (&other.authority, other.rest)
            && (self.is_https, other.is_https) != (Some(true), Some(false))
    }

    /// The same, for an origin.
    pub fn names_origin_of(&self, url: &Url) -> bool {
        let is_downgrade = self.is_https == Some(true) && url.scheme() != "https";
        !is_downgrade && self.url().is_some_and(|own| (own.host(), own.port()) == (url.host(), url.port()))
    }

    pub fn url(&self) -> Option<Url> {
        let scheme = if self.is_https == Some(false) { "http" } else { "https" };
        Url::parse(&format!("{scheme}://{}{}", self.authority, self.rest)).ok()
    }
}
