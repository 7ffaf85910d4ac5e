//! The spellings in which a secret is found.

use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::*;

const SECRET: &str = "sk/live+\"9f3 >>>???%41x";

fn spelled() -> Vec<String> {
    let percent = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let json = |text: &str| serde_json::to_string(text).unwrap().replace('/', "\\/").trim_matches('"').to_owned();
    let mut all = vec![
        SECRET.to_owned(),
        hex::encode(SECRET),
        hex::encode_upper(SECRET),
        percent(SECRET),
        percent(&percent(SECRET)),
        url::form_urlencoded::byte_serialize(SECRET.as_bytes()).collect(),
        SECRET.bytes().map(|byte| format!("%{byte:02x}")).collect(),
        json(SECRET),
        json(&json(SECRET)),
        STANDARD.encode(SECRET.replace('"', "\\\"")),
        SECRET.bytes().map(|byte| format!("\\u{byte:04X}")).collect(),
    ];
    for before in ["", "a", "ab"] {
        let plain = STANDARD.encode(format!("{before}{SECRET}"));
        let wrapped = format!("{}\r\n{}", &plain[..12], &plain[12..]);
        all.extend([URL_SAFE.encode(format!("{before}{SECRET}")), percent(&plain), json(&wrapped), wrapped, plain]);
    }
    all
}

/// A few digits of base64 belong to the secret's neighbours too, and stay.
fn assert_is_gone(spelling: &str, scrubbed: &str, may_stay: usize) {
    let left = scrubbed.strip_prefix("é[").and_then(|text| text.strip_suffix("]é")).unwrap().replacen(REDACTED, "", 1);
    assert!(scrubbed.contains(REDACTED) && left.replace("%3D", "=").len() <= may_stay, "{spelling} became {scrubbed}");
}

#[test]
fn a_secret_is_found_in_every_encoding() {
    let scrubber = Scrubber::new([SECRET]);
    for spelling in spelled() {
        assert_is_gone(&spelling, &scrubber.text(&format!("é[{spelling}]é")), 6);
    }
}

#[test]
fn a_secret_is_found_wherever_parts_or_chunks_split_it() {
    let scrubber = Scrubber::new([SECRET]);
    let token = Token::generate();
    for spelling in spelled().into_iter().chain([token.expose().to_owned()]) {
        for cut in 1..spelling.len() {
            let halves = [format!("é[{}", &spelling[..cut]), format!("{}]é", &spelling[cut..])];
            let mut parts = halves.clone().map(Part::text);
            scrubber.parts(&mut parts);
            assert_is_gone(&spelling, &Part::join(&parts), 6);

            let mut stream = ChunkScrubber::default();
            let shown = stream.push(&scrubber, &halves[0], false) + &stream.push(&scrubber, &halves[1], true);
            // Three bytes of the secret may be shown, each as an escape of six, and then half of the fourth.
            assert_is_gone(&spelling, &shown, 23);
            assert!(!shown.contains("live"), "{shown}");
        }
    }
}

#[test]
fn other_text_is_left_as_it_is_and_a_longer_secret_goes_whole() {
    let scrubber = Scrubber::new(["secret", "secret-and-more", "ab"]);
    assert_eq!(scrubber.text("secret-and-more, ab, 100% \\n %73ecret\n"), "[redacted], ab, 100% \\n [redacted]\n");
    let mut stream = ChunkScrubber::default();
    let shown = [("a secr", false), ("ion, é", false), (" secre", true)]
        .map(|(chunk, last)| stream.push(&scrubber, chunk, last));
    assert_eq!(shown, ["a ", "secrion, é", " secre"]);
}

#[test]
fn promise_7_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one() {
    for secret in ["sk-proj-0123456789", "pass phrase, with (more)"] {
        let scrubber = Scrubber::new([secret]);
        let shown = |guess: String| ChunkScrubber::default().push(&scrubber, &guess, false).len();
        for known in SHORTEST_HELD..secret.len() - 1 {
            assert_eq!(shown(secret[..=known].to_owned()), shown(secret[..known].to_owned() + "X"), "{known}");
        }
    }
}
