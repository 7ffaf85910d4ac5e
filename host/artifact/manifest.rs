//! Everything that can be known of a skill file without running it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use super::imports::Outline;
use super::pack::{self, SECTION, named};
use super::{Class, Declaration, FILESYSTEM, Fault, Files, Import, Problem, Tool};
use super::{files, front_matter, imports, prompt, signature};
use crate::a2a::text::excerpt;
use crate::trust::{Digest, Fingerprint};

/// A file's bytes, read once, with what they say. What was checked is therefore what runs.
pub struct SkillFile {
    bytes: Cow<'static, [u8]>,
    manifest: Arc<Manifest>,
}

/// Only [`SkillFile::read`] makes one.
#[derive(Debug)]
pub struct Manifest {
    pub digest: Digest,
    /// As much of it as could be read. `None` if the file has none, or its YAML is broken.
    pub declaration: Option<Declaration>,
    pub imports: Vec<Import>,
    pub files: Files,
    /// As it is packed. Kept only for a skill with files, which finds it among them.
    pub skill_md: Option<Bytes>,
    /// Whose signature it carries. Whether they are trusted is for `policy` to say.
    pub signer: Option<Fingerprint>,
    /// What is wrong with the file in itself. `policy` adds what is wrong with its imports.
    problems: Vec<Problem>,
}

impl SkillFile {
    /// Never fails: what is wrong with the file is listed in its manifest.
    pub fn read(bytes: impl Into<Cow<'static, [u8]>>) -> Self {
        let bytes = bytes.into();
        let mut manifest = Manifest {
            digest: Digest::of(&bytes),
            declaration: None,
            imports: Vec::new(),
            files: Files::default(),
            skill_md: None,
            signer: None,
            problems: Vec::new(),
        };
        match signature::verify(&bytes) {
            Ok(key) => manifest.signer = key.map(|key| key.fingerprint()),
            Err(problem) => manifest.problems.push(problem),
        }
        match check_header(&bytes).and_then(|()| imports::read(&bytes).map_err(|error| invalid(&error))) {
            Ok(Outline { imports, exports, problems }) => {
                manifest.imports = imports;
                manifest.declaration = read_declaration(&bytes, &mut manifest.problems);
                manifest.problems.extend(problems);
                if let Some(declaration) = manifest.declaration.as_mut().filter(|_| !exports.is_empty()) {
                    manifest.problems.extend(exports.declare(declaration).err());
                }
                match read_files(&bytes) {
                    Ok(None) => {}
                    Ok(Some(files)) => {
                        manifest.files = files;
                        manifest.skill_md = named(&bytes, SECTION).pop().map(Bytes::copy_from_slice);
                    }
                    Err(problem) => manifest.problems.push(problem),
                }
            }
            Err(problem) => manifest.problems.push(problem),
        }
        Self { bytes, manifest: Arc::new(manifest) }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The component alone. Files that differ only in their declaration, own files or signature have the same.
    pub fn code(&self) -> Vec<u8> {
        pack::code(&self.bytes)
    }

    /// The component's world and the interfaces in it, as WIT.
    pub fn wit(&self) -> Result<String, String> {
        let decoded = wit_component::decode(&self.bytes).map_err(|error| excerpt(&error.to_string(), 200))?;
        let resolve = decoded.resolve();
        let root = decoded.package();
        let others: Vec<_> = resolve.packages.iter().map(|(id, _)| id).filter(|id| *id != root).collect();
        let mut printer = wit_component::WitPrinter::default();
        printer.emit_docs(false).print(resolve, root, &others).map_err(|error| error.to_string())?;
        Ok(printer.output.to_string())
    }

    /// The Markdown of its `SKILL.md`, below the front matter.
    pub fn markdown(&self) -> Option<String> {
        front_matter::body(self.skill_md()?).ok().filter(|text| !text.is_empty())
    }

    /// Whether its code is exactly what this release builds from its `SKILL.md` alone. Only then is the Markdown known to
    /// be the prompt, since anyone can pack other code under it.
    pub fn is_prompt_skill(&self) -> bool {
        let built = || prompt::build(self.skill_md()?, &self.manifest.files, None).ok();
        self.manifest.imported_tools().contains(&Tool::Llm)
            && built().is_some_and(|built| pack::code(&built) == self.code())
    }

    pub fn skill_md(&self) -> Option<&[u8]> {
        named(&self.bytes, SECTION).first().copied()
    }

    pub fn manifest(&self) -> &Arc<Manifest> {
        &self.manifest
    }
}

impl Manifest {
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Those that its code can call, through the contract or through WASI.
    pub fn imported_tools(&self) -> BTreeSet<Tool> {
        let tool = |import: &Import| if let Class::Tool(tool) = import.class { Some(tool) } else { None };
        self.imports.iter().filter_map(tool).chain(self.file_tools()).collect()
    }

    /// Those that it can call through `wasi:filesystem`. Nearly every runtime imports that, so it counts only for what
    /// is declared.
    pub fn file_tools(&self) -> impl Iterator<Item = Tool> {
        let declared = self.declaration.as_ref().filter(|_| self.baseline().contains(FILESYSTEM));
        [Tool::FsRead, Tool::FsWrite].into_iter().filter(move |tool| declared.is_some_and(|it| it.tools.contains(tool)))
    }

    /// The baseline interfaces that it imports, without their versions.
    pub fn baseline(&self) -> BTreeSet<&'static str> {
        let baseline = |import: &Import| if let Class::Baseline(name) = import.class { Some(name) } else { None };
        self.imports.iter().filter_map(baseline).collect()
    }
}

fn check_header(bytes: &[u8]) -> Result<(), Problem> {
    if wasmparser::Parser::is_component(bytes) {
        Ok(())
    } else if wasmparser::Parser::is_core_wasm(bytes) {
        Err(Fault::NotAComponent.problem(
            "it is a core WebAssembly module, not a component",
            "if it was built against the skill contract, run `writ pack MODULE SKILL.md -o FILE`",
        ))
    } else {
        Err(Fault::NotAComponent.problem("it is not a WebAssembly file", "give the .wasm file that `writ pack` wrote"))
    }
}

fn invalid(error: &wasmparser::BinaryReaderError) -> Problem {
    Fault::NotAComponent.problem(
        format!("it is not a valid component: {} (at byte {})", excerpt(error.message(), 200), error.offset()),
        "if it is cut short or damaged, copy or build it again; build without threads, exceptions, GC and 64-bit memory",
    )
}

fn read_files(bytes: &[u8]) -> Result<Option<Files>, Problem> {
    match named(bytes, files::SECTION)[..] {
        [] => Ok(None),
        [section] => Files::decode(Bytes::copy_from_slice(section)).map(Some),
        _ => Err(Fault::FilesInvalid.problem("it has more than one section of files", "build the skill again")),
    }
}

fn read_declaration(bytes: &[u8], problems: &mut Vec<Problem>) -> Option<Declaration> {
    const PACK: &str = "run `writ pack COMPONENT SKILL.md -o FILE`";
    let found = named(bytes, SECTION);
    match found[..] {
        [skill_md] => return Declaration::parse(skill_md, problems),
        [] => problems
            .push(Fault::ToolsUndeclared.problem("it has no SKILL.md in it, so it declares no `required_tools`", PACK)),
        _ => problems
            .push(Fault::DeclarationInvalid.problem(format!("it has {} `{SECTION}` sections", found.len()), PACK)),
    }
    None
}
