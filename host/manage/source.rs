//! Where a skill's file, and a person's key, come from.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::{Error, Result, refuse};
use crate::artifact::{Fault, Size, SkillFile, examples};
use crate::author::{self, Built, Language, oci};
use crate::config;
use crate::policy::Limits;
use crate::trust::PrivateKey;

/// How far reading a source may go.
#[derive(Clone, Copy)]
pub struct Fetch<'a> {
    pub limits: &'a Limits,
    /// A toolchain runs the folder's own code, which a reviewer has not asked for.
    pub may_run_toolchain: bool,
    /// Is told what is about to take long.
    pub step: &'a dyn Fn(&str),
    pub say: fn(&str),
}

/// Reads a file, `example:NAME` or `oci://…`, or builds a folder.
pub async fn read_skill(
    source: &Path,
    Fetch { limits, may_run_toolchain, step, say }: Fetch<'_>,
) -> Result<Arc<SkillFile>> {
    let text = source.to_str().unwrap_or_default();
    let file = if let Some(name) = text.strip_prefix("example:") {
        let unknown = || {
            Error::Refused(format!(
                "there is no example `{name}`; they are {}",
                Vec::from_iter(examples::names()).join(", ")
            ))
        };
        examples::find(name).ok_or_else(unknown)?
    } else if text.starts_with(oci::SCHEME) {
        step("Pulling");
        SkillFile::read(oci::pull(text, limits.skill_file).await?)
    } else if source.is_dir() || source.ends_with("SKILL.md") {
        let folder = if source.is_dir() {
            source
        } else {
            source.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
        };
        let skill_md = folder.join("SKILL.md");
        let language = Language::of(folder);
        if !skill_md.exists() {
            return refuse(format!(
                "{} has no SKILL.md; to start a skill, run `writ new NAME --lang LANGUAGE`",
                folder.display()
            ));
        }
        if language != Language::Prompt && !may_run_toolchain {
            return refuse(format!(
                "building {0} would run its code; run `writ build {0}`, and give the .wasm file",
                folder.display()
            ));
        }
        let Built { file, added_llm } =
            author::build(folder, &read_file(&skill_md, limits.skill_file)?, language, step)?;
        if added_llm {
            say("This is a prompt skill, so llm was added to the tools that it declares.");
        }
        file
    } else {
        SkillFile::read(read_file(source, limits.skill_file)?)
    };
    Ok(Arc::new(file))
}

/// A file's bytes, unless there are more than `limit`.
pub fn read_file(path: &Path, limit: Size) -> Result<Vec<u8>> {
    if path.is_dir() {
        return refuse(format!("{} is a folder; give a file", path.display()));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.0 + 1).read_to_end(&mut bytes))
        .map_err(config::Error::io("read", path))?;
    if bytes.len() > limit.bytes() {
        let fix = "make it smaller, or raise `skill_file` under [limits] in writ.toml";
        return Err(Error::Inadmissible(vec![
            Fault::TooLarge.problem(format!("{} is larger than {limit}", path.display()), fix),
        ]));
    }
    Ok(bytes)
}

/// A file's text, without a byte-order mark.
pub fn read_text(path: &Path, limit: Size) -> Result<String> {
    let bytes = read_file(path, limit).map_err(|error| match error {
        Error::Inadmissible(_) => {
            Error::Refused(format!("{} is larger than {limit}; check that it is the right file", path.display()))
        }
        error => error,
    })?;
    let text = str::from_utf8(&bytes)
        .map_err(|_| Error::Refused(format!("{} is not UTF-8 text; save it as UTF-8", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn read_key(path: &Path) -> Result<PrivateKey> {
    let key = std::fs::read_to_string(path).ok().and_then(|text| PrivateKey::parse(&text));
    key.ok_or_else(|| {
        Error::Refused(format!(
            "cannot read a key from {}; make one with `writ key new`, or give --key FILE",
            path.display()
        ))
    })
}
