//! Takes known secrets out of what goes to, or comes from, someone else. It finds a secret as it stands, and as JSON
//! and URLs escape it, but not one that was split up or encoded on purpose.

use std::borrow::Cow;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::{Regex, RegexBuilder};

use super::Token;
use crate::a2a::{Content, Json, Object, Part};

const REDACTED: &str = "[redacted]";

#[derive(Clone)]
pub struct Scrubber(Regex);

impl Scrubber {
    /// A shorter secret would be found in ordinary words.
    pub const SHORTEST: usize = 6;

    /// It also finds every bearer token of a Writ host. Secrets are printable ASCII.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let spellings = |secret: &str| {
            let escaped = secret.replace('\\', "\\\\").replace('"', "\\\"");
            let unreserved = const { &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~') };
            [
                escaped.replace('/', "\\/"),
                escaped,
                utf8_percent_encode(secret, unreserved).to_string(),
                secret.to_owned(),
            ]
        };
        let mut known: Vec<String> =
            secrets.into_iter().filter(|secret| secret.len() >= Self::SHORTEST).flat_map(spellings).collect();
        // The first alternative that matches wins, and one secret may begin with another.
        known.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        known.dedup();
        let pattern = known.iter().map(|secret| regex::escape(secret) + "|").collect::<String>() + Token::PATTERN;
        Self(
            RegexBuilder::new(&pattern)
                .unicode(false)
                .size_limit(usize::MAX)
                .build()
                .expect("escaped text is a pattern"),
        )
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.0.replace_all(bytes, REDACTED.as_bytes())
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    pub fn part(&self, part: &mut Part) {
        let scrub = |text: &mut String| *text = self.text(text).into_owned();
        match &mut part.content {
            Content::Text(text) | Content::Url(text) => scrub(text),
            Content::Raw(bytes) => *bytes = self.bytes(bytes).into_owned(),
            // A secret that stood outside a string leaves no JSON behind, and then all of it goes.
            Content::Data(json) => {
                *json = Json::parse(&self.text(json.as_str())).unwrap_or_else(|_| Json::of(&REDACTED))
            }
        }
        [&mut part.filename, &mut part.media_type].into_iter().flatten().for_each(scrub);
        self.metadata(&mut part.metadata);
    }

    pub fn metadata(&self, metadata: &mut Option<Object>) {
        *metadata = metadata.take().and_then(|json| Object::parse(&self.text(json.as_str())).ok());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_plain_and_escaped_and_a_longer_one_goes_whole() {
        let scrubber = Scrubber::new(["a/b\"c d", "secret", "secret-and-more", "ab"]);
        let text = r#"a/b"c d, a/b\"c d, a\/b\"c d, a%2Fb%22c%20d, secret-and-more, ab"#;
        assert_eq!(scrubber.text(text), "[redacted], [redacted], [redacted], [redacted], [redacted], ab");
    }
}
