//! From a folder to a packed and checked skill.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::bytes::RegexBuilder;

use super::own_files::{self, OwnFiles};
use super::scaffold::{generate, snake};
use super::{Error, Language, Result, python, scripts, toolchain};
use crate::artifact::{self, Declaration, FILESYSTEM, Fault, Size, SkillFile, SkillMd, Tool, prompt};
use crate::config;
use crate::policy::{judge, judge_declaration};

/// What the operator, or the author, adds to a folder's own word.
#[derive(Clone, Default)]
pub struct Choices {
    /// In place of its `required_tools`.
    pub tools: Option<BTreeSet<Tool>>,
    /// Python requirements, beside those that it states.
    pub packages: Vec<String>,
}

/// A skill's source, whose declaration has been read and found sound. Nothing of it has been run or built.
pub struct Folder {
    path: PathBuf,
    language: Language,
    skill_md: Vec<u8>,
    /// As the skill will have it.
    declaration: Declaration,
    /// It is a prompt skill that did not list `llm` itself.
    pub added_llm: bool,
    /// It is a fresh clone, so git tracks all in it, whatever its ignore rules say.
    pub is_clone: bool,
    /// The warning, if its author's description lost its end to a comment.
    pub cut_description: Option<String>,
    choices: Choices,
}

/// How a build tells of itself.
#[derive(Clone, Copy)]
pub struct Reporter<'a> {
    /// Is told what is about to take long.
    pub step: &'a dyn Fn(&str),
    pub say: fn(&str),
}

impl Folder {
    pub fn open(path: &Path, mut skill_md: Vec<u8>, choices: Choices) -> Result<Self> {
        if let Some(tools) = &choices.tools {
            let mut rewritten = SkillMd::parse(&skill_md)?;
            rewritten.set_tools(tools);
            skill_md = rewritten.to_bytes()?;
        }
        let mut declaration = Declaration::read(&skill_md).map_err(Error::Inadmissible)?;
        let problems = judge_declaration(&declaration);
        if !problems.is_empty() {
            return Err(Error::Inadmissible(problems));
        }
        let language = Language::of(path);
        let added_llm = language == Language::Prompt && declaration.tools.insert(Tool::Llm);
        let path = path.canonicalize().map_err(config::Error::io("find", path))?;
        Ok(Self { path, language, skill_md, declaration, added_llm, is_clone: false, cut_description: None, choices })
    }

    pub fn declaration(&self) -> &Declaration {
        &self.declaration
    }

    pub fn language(&self) -> Language {
        self.language
    }

    /// Its own files may have `limit` in all. Without `may_run_toolchain`, `None` if the build needs another program.
    pub fn build(&self, limit: Size, may_run_toolchain: bool, reporter: Reporter) -> Result<Option<SkillFile>> {
        let bytes = match self.language {
            Language::Prompt => {
                let own = own_files::collect(&self.path, limit, !self.is_clone)?;
                let has_python = python::is_needed(&own.files) || !self.choices.packages.is_empty();
                if has_python && !may_run_toolchain {
                    return Ok(None);
                }
                self.build_prompt(own, has_python, reporter)?
            }
            Language::Rust | Language::Js | Language::Python if !may_run_toolchain => return Ok(None),
            Language::Rust | Language::Js | Language::Python => self.build_code(limit, reporter)?,
        };
        if bytes.len() > limit.bytes() {
            let fix = "leave out files or packages, or raise `skill_file` under [limits] in writ.toml";
            return Err(Fault::TooLarge
                .problem(
                    format!("the packed skill has {} MiB, and is larger than {limit}", bytes.len().div_ceil(1 << 20)),
                    fix,
                )
                .into());
        }
        let file = SkillFile::read(bytes);
        let problems = judge(file.manifest());
        if problems.is_empty() { Ok(Some(file)) } else { Err(Error::Inadmissible(problems)) }
    }

    fn build_prompt(
        &self,
        OwnFiles { mut files, left_out }: OwnFiles,
        has_python: bool,
        reporter: Reporter,
    ) -> Result<Vec<u8>> {
        let tools = &self.declaration.tools;
        let markdown = SkillMd::parse(&self.skill_md)?.markdown;
        let build = || python::for_scripts(&files, &markdown, tools, &self.choices.packages, reporter);
        let interpreter = has_python.then(build).transpose()?;
        let mut cannot_run = scripts::cannot_run(&files, interpreter.as_ref(), tools);
        // Only instructions that were written for another product count on a shell.
        if self.choices.tools.is_some() {
            let lacks = scripts::what_instructions_lack(&markdown, &files, interpreter.as_ref());
            cannot_run.extend(lacks.map(|cause| ("SKILL.md".to_owned(), cause)));
        }
        cannot_run.extend(own_files::named_but_left_out(&self.path, &markdown, &files));
        cannot_run.extend(left_out);
        if let Some(interpreter) = &interpreter {
            files.extend(interpreter.packages.clone())?;
        }
        let python = interpreter.as_ref().map(|interpreter| &interpreter.code[..]);
        prompt::build(&self.skill_md_with(&cannot_run)?, &files, python).map_err(Error::Inadmissible)
    }

    fn build_code(&self, limit: Size, reporter: Reporter) -> Result<Vec<u8>> {
        let Self { path, language, declaration, .. } = self;
        let tools = &declaration.tools;
        check_sources(path, *language, tools)?;
        generate(path, *language, tools)?;
        if *language == Language::Python {
            let OwnFiles { mut files, left_out } = own_files::collect(path, limit, true)?;
            let interpreter = python::for_handler(path, &files, tools, &self.choices.packages, reporter)?;
            files.extend(interpreter.packages)?;
            return Ok(artifact::pack_with_files(&interpreter.code, &self.skill_md_with(&left_out)?, &files)?);
        }
        let output = toolchain::run(path, *language, tools, reporter)?;
        let code = std::fs::read(&output).map_err(config::Error::io("read", &output))?;
        let plain = SkillFile::read(artifact::pack(&code, &self.skill_md)?);
        // Code that cannot open a file carries none.
        if !plain.manifest().baseline().contains(FILESYSTEM) {
            return Ok(plain.bytes().to_vec());
        }
        let OwnFiles { files, left_out } = own_files::collect(path, limit, true)?;
        Ok(artifact::pack_with_files(plain.bytes(), &self.skill_md_with(&left_out)?, &files)?)
    }

    fn skill_md_with(&self, cannot_run: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        if cannot_run.is_empty() {
            return Ok(self.skill_md.clone());
        }
        let mut rewritten = SkillMd::parse(&self.skill_md)?;
        rewritten.add_cannot_run(cannot_run);
        Ok(rewritten.to_bytes()?)
    }
}

/// `component`, packed with the files in `folder`.
pub fn pack_with_folder(component: &[u8], skill_md: &[u8], folder: &Path, limit: Size) -> Result<Vec<u8>> {
    let folder = folder.canonicalize().map_err(config::Error::io("find", folder))?;
    let OwnFiles { files, left_out } = own_files::collect(&folder, limit, true)?;
    if let Some((name, cause)) = left_out.first_key_value() {
        return Err(Error::Refused(format!("{name} cannot be packed: {cause}; remove it, or list it in .gitignore")));
    }
    Ok(artifact::pack_with_files(component, skill_md, &files)?)
}

/// `component`, with the comments of the WIT at `path`, which is a file or a folder.
pub fn with_docs_of(component: &[u8], path: &Path) -> Result<Vec<u8>> {
    let mut resolve = wit_parser::Resolve::default();
    let (package, _) = resolve.push_path(path).map_err(|error| {
        Error::Refused(format!(
            "the WIT in {} cannot be read: {error:#}; mend it, or give another with --wit",
            path.display()
        ))
    })?;
    Ok(artifact::with_wit_docs(component, &resolve, package)?)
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
