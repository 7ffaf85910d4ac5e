//! From a folder to a packed and checked skill.

use std::collections::BTreeSet;
use std::path::Path;

use regex::bytes::RegexBuilder;

use super::scaffold::{generate, snake};
use super::{Error, Language, Result, toolchain};
use crate::artifact::{self, Declaration, Fault, SkillFile, Tool, prompt};
use crate::config;
use crate::policy::judge;

pub struct Built {
    pub file: SkillFile,
    /// It is a prompt skill that did not list `llm` itself.
    pub added_llm: bool,
}

/// `skill_md` is the folder's declaration. `step` is told what is about to take long.
pub fn build(folder: &Path, skill_md: &[u8], language: Language, step: &dyn Fn(&str)) -> Result<Built> {
    let tools = Declaration::read(skill_md).map_err(Error::Inadmissible)?.tools;
    let bytes = if language == Language::Prompt {
        prompt::build(skill_md).map_err(Error::Inadmissible)?
    } else {
        let folder = &folder.canonicalize().map_err(config::Error::io("find", folder))?;
        check_sources(folder, language, &tools)?;
        generate(folder, language, &tools)?;
        let output = toolchain::run(folder, language, step)?;
        let code = std::fs::read(&output).map_err(config::Error::io("read", &output))?;
        artifact::pack(&code, skill_md).map_err(|problem| Error::Inadmissible(vec![problem]))?
    };
    let file = SkillFile::read(bytes);
    match judge(file.manifest()) {
        problems if problems.is_empty() => {
            Ok(Built { file, added_llm: language == Language::Prompt && !tools.contains(&Tool::Llm) })
        }
        problems => Err(Error::Inadmissible(problems)),
    }
}

/// Python and JavaScript import what their world has, used or not, so an undeclared tool shows only in the source.
/// This is for the author's sake: the world lacks the tool, whatever is missed here.
fn check_sources(folder: &Path, language: Language, declared: &BTreeSet<Tool>) -> Result<()> {
    let (extension, pattern): (_, fn(Tool) -> String) = match language {
        Language::Python => ("py", |tool| {
            format!(r"^[ \t]*(from|import) +wit_world\.imports(\.| +import +(\([^)]*|[^#\n(]*))\b{}\b", snake(tool))
        }),
        Language::Js => ("js", |tool| format!(r#"^[^/\n]*["']writ:skill/{tool}@"#)),
        Language::Rust | Language::Prompt => return Ok(()),
    };
    let files = folder.read_dir().map_err(config::Error::io("read", folder))?.flatten().map(|entry| entry.path());
    let mut problems = Vec::new();
    for path in files.filter(|path| path.extension().is_some_and(|found| found == extension)) {
        let source = std::fs::read(&path).map_err(config::Error::io("read", &path))?;
        let is_used = |tool: &Tool| {
            RegexBuilder::new(&pattern(*tool))
                .multi_line(true)
                .unicode(false)
                .build()
                .is_ok_and(|pattern| pattern.is_match(&source))
        };
        problems.extend(Tool::ALL.iter().filter(|tool| !declared.contains(tool) && is_used(tool)).map(|tool| {
            let message = format!(
                "{} uses the tool {tool}, which `required_tools` does not list",
                path.file_name().unwrap_or_default().display()
            );
            Fault::ToolNotDeclared
                .problem(message, format!("add {tool} to `required_tools` in SKILL.md, or stop using it"))
        }));
    }
    if problems.is_empty() { Ok(()) } else { Err(Error::Inadmissible(problems)) }
}
