//! The example skills that ship inside the binary. `guest-skills/build` makes their files.

use super::SkillFile;

macro_rules! embed {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../guest-skills/dist/", $name, ".wasm")))),*]
    };
}

const FILES: &[(&str, &[u8])] = embed![
    "echo",
    "health",
    "notes",
    "query",
    "loan",
    "conformance",
    "overreach",
    "search",
    "save-report",
    "summarise",
    "panel"
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FILES.iter().map(|(name, _)| *name)
}

pub fn find(name: &str) -> Option<SkillFile> {
    FILES.iter().find(|(known, _)| *known == name).map(|(_, bytes)| SkillFile::read(*bytes))
}
