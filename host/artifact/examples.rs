//! The example skills that ship inside the binary. `guest-skills/build` makes their files.

use super::SkillFile;

macro_rules! embed {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../guest-skills/dist/", $name, ".wasm")))),*]
    };
}

/// Those that need nothing of the operator's but a yes.
const READY: &[(&str, &[u8])] = embed!["echo", "health", "notes", "query", "loan", "conformance", "overreach"];
const WITH_RULES: &[(&str, &[u8])] = embed!["search", "save-report", "summarise", "panel"];
const PROMPTS: &[(&str, &[u8])] = &[
    ("assistant", include_bytes!("../../guest-skills/prompt/assistant/SKILL.md")),
    ("research", include_bytes!("../../guest-skills/prompt/research/SKILL.md")),
    ("librarian", include_bytes!("../../guest-skills/prompt/librarian/SKILL.md")),
    ("code-review", include_bytes!("../../guest-skills/prompt/code-review/SKILL.md")),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    READY.iter().chain(WITH_RULES).chain(PROMPTS).map(|(name, _)| *name)
}

pub fn ready() -> impl Iterator<Item = (&'static str, SkillFile)> {
    READY.iter().map(|(name, bytes)| (*name, SkillFile::read(*bytes)))
}

pub fn find(name: &str) -> Option<SkillFile> {
    let among =
        |files: &[(&str, &'static [u8])]| files.iter().find(|(known, _)| *known == name).map(|(_, bytes)| *bytes);
    among(READY)
        .or(among(WITH_RULES))
        .map(SkillFile::read)
        .or_else(|| super::prompt::build(among(PROMPTS)?, &Default::default(), None).ok().map(SkillFile::read))
}
