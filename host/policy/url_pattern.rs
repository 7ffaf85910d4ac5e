//! The rules of `http`: `METHOD URL`, where `*` is one label of the host or one segment of the path, and `**` the rest
//! of the path. They are matched on the parsed URL, which is also the one that is sent.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

use super::{Breadth, Denied};

const MAX_URL_BYTES: usize = 8_192;
/// Bounds the search for a request that only `**` matches, which doubles with each segment.
const MAX_SAMPLED_SEGMENTS: usize = 10;
const ANY: &str = "*";
const REST: &str = "**";

pub struct Pattern {
    method: String,
    url: Url,
    rank: Rank,
}

/// A request that a skill asks for, normalised.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub method: String,
    pub url: Url,
}

/// How specific a pattern is. Hosts count first, from the right, then paths, from the left, then methods. The text
/// breaks a tie between two spellings of one URL, so that the order of the rules never matters.
pub(super) type Rank = (Vec<u8>, Vec<u8>, bool, String);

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
            let host = labels(&url).map(|label| if label == ANY { 1 } else { 2 }).collect();
            let weight = |segment: &&str| match *segment {
                REST => 0,
                ANY => 1,
                _ => 2,
            };
            let path = segments.iter().map(weight).chain((segments.last() != Some(&REST)).then_some(3)).collect();
            Ok(Self { rank: (host, path, method != ANY, url.to_string()), method, url })
        }
    }

    pub(super) fn rank(&self) -> &Rank {
        &self.rank
    }

    pub(super) fn has_literal_host(&self) -> bool {
        !labels(&self.url).any(|label| label == ANY)
    }

    /// The widest of its wildcards.
    pub(super) fn breadth(&self) -> Option<Breadth> {
        let wildcards = [
            (!self.has_literal_host(), Breadth::Hosts),
            (self.method == ANY, Breadth::Methods),
            (self.only_url().is_none(), Breadth::Paths),
        ];
        wildcards.into_iter().find_map(|(has, breadth)| has.then_some(breadth))
    }

    /// Its URL, if that has no wildcard.
    pub(super) fn only_url(&self) -> Option<&Url> {
        Some(&self.url).filter(|url| !url.as_str().contains('*'))
    }

    pub(super) fn depth(&self) -> usize {
        segments(&self.url).count()
    }

    /// A `*` of `inner`'s is read as a plain name, which only a wildcard of this pattern matches.
    pub fn covers(&self, inner: &Self) -> bool {
        let ends_open = |pattern: &Self| segments(&pattern.url).last() == Some(REST);
        let is_literal_star = |segment: &str| segment.contains('%') && percent_decode_str(segment).any(|c| c == b'*');
        if self.url == inner.url {
            return self.method == ANY || self.method == inner.method;
        }
        !segments(&self.url).any(is_literal_star)
            && (!ends_open(inner) || ends_open(self) && segments(&self.url).count() <= segments(&inner.url).count())
            && self.matches(&Target { method: inner.method.clone(), url: inner.url.clone() })
    }

    pub fn origin(&self) -> &str {
        &self.url[..Position::BeforePath]
    }

    pub fn only_reads(&self) -> bool {
        is_safe(&self.method)
    }

    /// False only if no request can match both.
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        let agree =
            |one: &str, two: &str| one == ANY || two == ANY || percent_decode_str(one).eq(percent_decode_str(two));
        if frame(&self.url) != frame(&other.url)
            || !agree(&self.method, &other.method)
            || !labels(&self.url).zip(labels(&other.url)).all(|(one, two)| agree(one, two))
        {
            return false;
        }
        let mut ours = segments(&self.url);
        let mut theirs = segments(&other.url);
        loop {
            match (ours.next(), theirs.next()) {
                (Some(REST), _) | (_, Some(REST)) | (None, None) => return true,
                (Some(one), Some(two)) if agree(one, two) => {}
                _ => return false,
            }
        }
    }

    /// Methods and URLs to try, at or below `url` if that is given. Each wildcard is filled with a word that no other
    /// rule has, so a more specific rule takes all of these only if it takes every such request. `**` is also filled
    /// with empty segments, which `*` does not match, and up to one segment beyond the `deepest` rule.
    pub(super) fn samples(
        &self,
        method: Option<&str>,
        url: Option<&Url>,
        deepest: usize,
    ) -> impl Iterator<Item = (String, String)> {
        let fresh = String::from_iter((0..16).map(|_| rand::random_range('a'..='z')));
        let method = method.unwrap_or(&self.method).replace(ANY, &fresh);
        let origin = url.map_or(self.origin(), |url| &url[..Position::BeforePath]).replace(ANY, &fresh);
        let given = Vec::from_iter(url.into_iter().flat_map(segments));
        let given = given.strip_suffix(&[""]).unwrap_or(&given);
        let own = segments(&self.url).skip(given.len()).filter(|segment| *segment != REST);
        let start = Vec::from_iter(
            given
                .iter()
                .map(|segment| format!("/{segment}"))
                .chain(own.map(|segment| format!("/{}", segment.replace(ANY, &fresh)))),
        );
        let is_open = segments(&self.url).last() == Some(REST);
        let longest = if is_open { (deepest.saturating_sub(start.len()) + 1).min(MAX_SAMPLED_SEGMENTS) } else { 0 };
        let below = (0..=longest).flat_map(|length| (0..1_u32 << length).map(move |empty| (length, empty))).map(
            move |(length, empty)| {
                let rest =
                    (0..length).map(|place| if empty >> place & 1 == 1 { "/".to_owned() } else { format!("/{fresh}") });
                format!("{origin}{}{}", start.concat(), String::from_iter(rest))
            },
        );
        url.map(Url::to_string).into_iter().chain(below).map(move |url| (method.clone(), url))
    }

    /// The labels and segments of `url` that only a wildcard matches, decoded.
    pub(super) fn chosen_parts<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = Cow<'a, str>> {
        let is_own = |part: &&str| labels(&self.url).chain(segments(&self.url)).any(|own| own == *part);
        let chosen = labels(url).chain(segments(url)).filter(move |part| !is_own(part));
        chosen.map(|part| percent_decode_str(part).decode_utf8_lossy())
    }

    pub fn matches(&self, Target { method, url }: &Target) -> bool {
        (self.method == ANY || self.method == *method) && self.matches_url(url)
    }

    pub(super) fn matches_url(&self, url: &Url) -> bool {
        let is_label = |(wanted, label): (&str, &str)| wanted == label || wanted == ANY && !label.is_empty();
        if frame(&self.url) != frame(url) || !labels(&self.url).zip(labels(url)).all(is_label) {
            return false;
        }
        let mut given = segments(url);
        for wanted in segments(&self.url) {
            if wanted == REST {
                return given.all(is_inert);
            }
            let fits = |segment: &str| match wanted {
                ANY => !segment.is_empty() && is_inert(segment),
                _ => percent_decode_str(wanted).eq(percent_decode_str(segment)),
            };
            if !given.next().is_some_and(fits) {
                return false;
            }
        }
        given.next().is_none()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url)
    }
}

impl Target {
    pub fn only_reads(&self) -> bool {
        is_safe(&self.method)
    }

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
}

/// Headers, in lower case, that frame a request, or could have a server take it for another than the one that a rule
/// allowed. Neither a skill nor a secret sets them.
pub fn is_hosts_header(name: &str) -> bool {
    const NAMES: &str = "accept-encoding connection content-length expect forwarded host http2-settings keep-alive te trailer \
        transfer-encoding upgrade x-host x-http-method x-http-method-override x-method-override x-original-url x-real-ip x-rewrite-url";
    let name = name.replace('_', "-");
    NAMES.split(' ').any(|known| known == name) || name.starts_with("proxy-") || name.starts_with("x-forwarded-")
}

pub fn can_carry_a_secret(header: &str) -> bool {
    http::HeaderName::try_from(header).is_ok_and(|name| !is_hosts_header(name.as_str()))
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

/// What two URLs must share before their labels are compared.
fn frame(url: &Url) -> (bool, Option<u16>, bool, usize) {
    let is_name = matches!(url.host(), Some(Host::Domain(_)));
    (url.scheme() == "https", url.port_or_known_default(), is_name, labels(url).count())
}

fn labels(url: &Url) -> impl Iterator<Item = &str> {
    url.host_str().unwrap_or_default().rsplit('.')
}

fn segments(url: &Url) -> impl Iterator<Item = &str> {
    url.path_segments().into_iter().flatten()
}

/// A safe method asks for no change (RFC 9110, section 9.2.1).
fn is_safe(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS")
}

#[cfg(test)]
mod tests;
