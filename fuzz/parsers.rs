//! Fuzzes the parser that `PARSER` names.
#![no_main]

use std::sync::LazyLock;

static PARSE: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let chosen = std::env::var("PARSER").unwrap_or_default();
    writ::unstable::PARSERS.iter().find(|(name, _)| *name == chosen).expect("PARSER names a folder of seeds/").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSE(bytes));
