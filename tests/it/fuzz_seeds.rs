//! The fuzzer's seeds, among which is every input that has made a parser fail.

#[test]
fn every_seed_passes_its_parsers_checks() {
    for (name, parse) in writ::unstable::PARSERS {
        let seeds = std::fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(seeds.map(|seed| parse(&std::fs::read(seed.unwrap().path()).unwrap())).count() > 0);
    }
}
