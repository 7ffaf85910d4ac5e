//! Patterns for one value, such as a path, a URL or an address. The host cannot know how a tool will read the value, so a
//! wildcard stops at whatever could lead it somewhere else.

use percent_encoding::percent_decode_str;

const MAX_PATTERN_CHARS: usize = 500;
/// Matching takes time in the product of both lengths.
const MAX_VALUE_BYTES: usize = 64 << 10;
/// What ends a host or an address, or starts another one.
const ADDRESS_SEPARATORS: &str = "@,;:?#<>\"";

#[derive(Clone, Debug, PartialEq)]
pub struct Glob {
    text: String,
    tokens: Vec<Token>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token {
    Literal(char),
    Run(Run),
}

/// What a wildcard matches any number of. Each takes all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Run {
    /// `*` in an address or a URL.
    Word,
    /// Any other `*`.
    Segment,
    /// `**`
    Anything,
}

impl Glob {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Self::parse_with(text, if text.contains('@') || text.contains("://") { Run::Word } else { Run::Segment })
    }

    /// For a name that is looked up whole, so that `*` matches anything.
    pub fn parse_for_name(text: &str) -> Result<Self, &'static str> {
        Self::parse_with(text, Run::Anything)
    }

    fn parse_with(text: &str, star: Run) -> Result<Self, &'static str> {
        if text.chars().count() > MAX_PATTERN_CHARS || text.contains("***") {
            return Err("a pattern has 500 characters at most, and its wildcards are `*` and `**`");
        }
        let mut tokens = Vec::new();
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            tokens.push(match character {
                '*' if characters.next_if_eq(&'*').is_some() => Token::Run(Run::Anything),
                '*' => Token::Run(star),
                literal => Token::Literal(literal),
            });
        }
        let glob = Self { text: text.to_owned(), tokens };
        if glob.has_wildcard() && climbs(text) {
            return Err("a pattern with a wildcard matches no `..`; write the path without it");
        }
        Ok(glob)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn has_wildcard(&self) -> bool {
        self.text.contains('*')
    }

    pub fn matches(&self, value: &str) -> bool {
        if self.is_anything() || !self.has_wildcard() {
            return self.is_anything() || value == self.text;
        }
        value.len() <= MAX_VALUE_BYTES
            && !climbs(value)
            && self.forms().any(|form| spans(form, value.chars().map(Token::Literal)))
    }

    /// Whether it matches all that `inner` does. False where that cannot be proved.
    pub fn covers(&self, inner: &Self) -> bool {
        if self.is_anything() || !inner.has_wildcard() {
            return self.matches(&inner.text);
        }
        !inner.is_anything() && inner.forms().all(|part| self.forms().any(|form| spans(form, part.iter().copied())))
    }

    /// False only where no value can match both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if !self.has_wildcard() || !other.has_wildcard() {
            return self.covers(other) || other.covers(self);
        }
        // A `/**` also matches without its slash.
        let start = |glob: &Self| glob.text.split('*').next().unwrap_or_default().trim_end_matches('/').to_owned();
        let [own, others] = [self, other].map(start);
        own.starts_with(&others) || others.starts_with(&own)
    }

    /// A value that it matches, with `filler` for each wildcard.
    pub fn sample(&self, filler: &str) -> String {
        self.text.replace("**", "*").replace('*', filler)
    }

    fn is_anything(&self) -> bool {
        self.tokens == [Token::Run(Run::Anything)]
    }

    /// `docs/**` also matches `docs`.
    fn forms(&self) -> impl Iterator<Item = &[Token]> {
        let folder = self.tokens.strip_suffix(&[Token::Literal('/'), Token::Run(Run::Anything)]);
        [&self.tokens[..]].into_iter().chain(folder.filter(|folder| !folder.is_empty() && self.text.ends_with("**")))
    }
}

impl Run {
    fn takes(self, token: Token) -> bool {
        let stays_in_segment = |c: char| !c.is_control() && !"/\\".contains(c);
        match (self, token) {
            (_, Token::Run(inner)) => inner <= self,
            (Self::Anything, Token::Literal(c)) => c != '\0',
            (Self::Segment, Token::Literal(c)) => stays_in_segment(c),
            (Self::Word, Token::Literal(c)) => {
                stays_in_segment(c) && !c.is_whitespace() && !ADDRESS_SEPARATORS.contains(c)
            }
        }
    }
}

/// Whether `pattern` takes all of `input`.
fn spans(pattern: &[Token], input: impl Iterator<Item = Token>) -> bool {
    let is_run = |place: usize| matches!(pattern[place], Token::Run(_));
    // Whether the pattern up to each place can take the input so far.
    let mut reached = vec![true; pattern.len() + 1];
    (0..pattern.len()).for_each(|place| reached[place + 1] = reached[place] && is_run(place));
    for token in input {
        let mut before = std::mem::replace(&mut reached[0], false);
        for (place, own) in pattern.iter().enumerate() {
            let was_reached = reached[place + 1];
            reached[place + 1] = match own {
                Token::Literal(_) => before && *own == token,
                Token::Run(run) => reached[place] || was_reached && run.takes(token),
            };
            before = was_reached;
        }
    }
    reached[pattern.len()]
}

/// Whether it has a `..` segment, as a file system or a web server might read it.
pub(super) fn climbs(value: &str) -> bool {
    let once = percent_decode_str(value).decode_utf8_lossy();
    let twice = percent_decode_str(&once).decode_utf8_lossy().replace(char::is_control, "");
    twice
        .split(['/', '\\'])
        .any(|segment| segment.split([';', '?', '#']).next().is_some_and(|name| name.trim() == ".."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_wildcard_stops_at_what_could_lead_elsewhere() {
        for (pattern, matched, unmatched) in [
            (
                "acme/*",
                &["acme/site", "acme/a b, c?"][..],
                &["acme/a/b", "acme/..", "acme/a\\b", "Acme/a", "acme/a\n"][..],
            ),
            (
                "/docs/**",
                &["/docs", "/docs/", "/docs/a/b..c/.d", "/docs/100%"],
                &[
                    "/docs2",
                    "/docs/../a",
                    "/docs/a\\..\\..",
                    "/docs/%2e%2E/a",
                    "/docs/%252e./a",
                    "/docs/.\t./a",
                    "/docs/a\0",
                ],
            ),
            (
                "*@example.com",
                &["ann.lee+x@example.com"],
                &["a@evil.org,b@example.com", "a b@example.com", "a@example.com.evil.org", "<a@evil.org>@example.com"],
            ),
            (
                "https://*.example.com/**",
                &["https://a.example.com/b?c=d@e"],
                &["https://evil.org#.example.com/", "https://evil.org/.example.com/", "https://a.example.com/..;/b"],
            ),
            ("**", &["", "../a", "two\nlines"], &[]),
            ("../a?[b]", &["../a?[b]"], &["../ab[b]", "../a?b"]),
        ] {
            let glob = Glob::parse(pattern).unwrap();
            matched.iter().for_each(|value| assert!(glob.matches(value), "{pattern} {value:?}"));
            unmatched.iter().for_each(|value| assert!(!glob.matches(value), "{pattern} {value:?}"));
        }
        assert!(!Glob::parse("a**").unwrap().matches(&"a".repeat(MAX_VALUE_BYTES + 1)));
    }

    #[test]
    fn narrower_patterns_are_covered_and_wider_ones_are_not() {
        for (outer, inner) in
            [("**", "a/**"), ("a/**", "a/b/*"), ("a/**", "a"), ("a*", "ab*c"), ("*", "*@b"), ("a/*", "a/b")]
        {
            let [outer, inner] = [outer, inner].map(|text| Glob::parse(text).unwrap());
            assert!(outer.covers(&inner) && outer.covers(&outer) && !inner.covers(&outer), "{outer:?} {inner:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4_000, rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_pattern_that_covers_another_matches_whatever_that_does(
            outer in r"(\*|\*\*|[a/@.]){1,3}", inner in r"(\*|\*\*|[a/@.]){1,4}", fillers in prop::collection::vec("[a/@.,]{0,2}", 12),
        ) {
            if let (Ok(outer), Ok(inner)) = (Glob::parse(&outer), Glob::parse(&inner)) && outer.covers(&inner) {
                let bare = inner.text().trim_end_matches("/**").to_owned();
                for value in fillers.iter().map(|filler| inner.sample(filler)).chain([bare]) {
                    prop_assert!(!inner.matches(&value) || outer.matches(&value), "{value:?}");
                }
            }
        }
    }
}
