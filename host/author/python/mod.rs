//! Python in a skill. Its source is packed as files and loaded in each call, by an interpreter that many skills can share.

mod interpreter;
mod pip;
mod requirements;
mod site_packages;
mod source;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

pub use interpreter::Interpreter;
use interpreter::{Plan, Role};
use requirements::Requirements;
use site_packages::SitePackages;
pub use source::{Source, code_blocks};

use super::program::{nearest, output};
use super::scaffold::{helper, write};
use super::{Error, Reporter, Result};
use crate::artifact::files::OWN_FOLDER;
use crate::artifact::{Files, Tool};

const ENTRY: &str = "skill.py";

/// Whether a prompt skill with these files gets an interpreter.
pub fn is_needed(files: &Files) -> bool {
    files.below(OWN_FOLDER).any(|(path, _)| path.ends_with(".py") || path == "requirements.txt")
}

/// For a prompt skill. It may be a stranger's, so no program or package is taken from its folder.
pub fn for_scripts(
    files: &Files,
    markdown: &str,
    tools: &BTreeSet<Tool>,
    with: &[String],
    reporter: Reporter,
) -> Result<Interpreter> {
    let mut requirements = stated(files, with)?;
    let sources = Source::all_in(files);
    let in_instructions = Source::of_markdown(markdown);
    let imports = sources.values().chain([&in_instructions]).flat_map(|source| &source.imports);
    imports.filter(|import| !import.is_among(&sources)).for_each(|import| requirements.add_for_module(import.top()));
    let plan = Plan {
        role: Role::Scripts,
        tools: tools.clone(),
        requirements,
        environment: SitePackages::default(),
        from_environment: BTreeSet::new(),
        program: "componentize-py".into(),
    };
    plan.interpreter(reporter)
}

/// For the `skill.py` in `folder`. A package that the author's environment has is taken from there.
pub fn for_handler(
    folder: &Path,
    files: &Files,
    tools: &BTreeSet<Tool>,
    with: &[String],
    reporter: Reporter,
) -> Result<Interpreter> {
    let sources = Source::all_in(files);
    if !sources.contains_key(ENTRY) {
        return Err(Error::Refused(format!(
            "{ENTRY} would not be packed; take it out of .gitignore, or make it a regular file"
        )));
    }
    let reached = Source::reached_from(ENTRY, &sources);
    let mut check = Command::new("python3");
    check.args(["-I", "-S", "-c", helper!("python/check_syntax.py")]).args(reached.iter().map(|(path, _)| path));
    output(folder, &mut check, "a Python skill needs Python 3 with pip to be built")?;
    let imports = reached
        .iter()
        .flat_map(|&(path, is_certain)| sources[path].imports.iter().map(move |it| (path, is_certain, it)));
    let imports = Vec::from_iter(imports.filter(|(_, _, import)| !import.is_among(&sources)));
    let modules = BTreeSet::from_iter(imports.iter().map(|(_, _, import)| import.top().to_owned()));

    let environment = SitePackages::of_environment(folder);
    let mut requirements = stated(files, with)?;
    let mut from_environment = BTreeSet::new();
    let mut unprovided = modules.clone();
    for name in environment.names() {
        let provided = &environment.modules(name) & &modules;
        unprovided.retain(|module| !provided.contains(module));
        from_environment.extend((!provided.is_empty()).then(|| name.clone()));
    }
    unprovided.iter().for_each(|module| requirements.add_for_module(module));
    // Authors list their build tool beside what the skill needs.
    requirements.0.remove("componentize-py");
    from_environment
        .extend(requirements.0.extract_if(.., |name, _| environment.release(name).is_some()).map(|(name, _)| name));
    let program = nearest(folder, ".venv/bin", "componentize-py");
    let plan = Plan { role: Role::Handler, tools: tools.clone(), requirements, environment, from_environment, program };
    let interpreter = plan.interpreter(reporter)?;

    for (path, _, import) in imports.iter().filter(|(_, is_certain, import)| *is_certain && import.is_at_top_level) {
        if let Some(cause) = interpreter.lacks(import.top()) {
            let module = import.top();
            return Err(Error::Refused(format!(
                "{path} imports {module}, which it cannot have: {cause}; list its package in requirements.txt, or do without it"
            )));
        }
    }
    interpreter
        .missing()
        .iter()
        .for_each(|(name, cause)| (reporter.say)(&format!("warning: {name} is not packed: {cause}")));
    // One left over would offer a tool that is no longer declared.
    let _ = std::fs::remove_dir_all(folder.join(".writ/types"));
    interpreter.types().try_for_each(|(path, text)| write(&folder.join(".writ/types"), path, text))?;
    Ok(interpreter)
}

/// `python` among `with` asks for the interpreter alone.
fn stated(files: &Files, with: &[String]) -> Result<Requirements> {
    let mut requirements = Requirements::stated_in(files)?;
    with.iter().filter(|line| *line != "python").for_each(|line| requirements.add(line));
    Ok(requirements)
}
