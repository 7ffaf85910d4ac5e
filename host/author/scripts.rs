//! Which of a published skill's scripts cannot run in the sandbox, and why. It reads their text, and errs toward saying so.

use std::collections::{BTreeMap, BTreeSet};

use super::python::{Interpreter, Source, code_blocks};
use crate::a2a::text::excerpt;
use crate::artifact::files::OWN_FOLDER;
use crate::artifact::{Files, Tool};

const SHELLS: [&str; 8] = ["bash", "bat", "cmd", "console", "ps1", "sh", "shell", "zsh"];
const LANGUAGES: [&str; 12] = ["cjs", "go", "js", "lua", "mjs", "php", "pl", "r", "rb", "rs", "swift", "ts"];
const HTTP_LIBRARIES: [&str; 5] = ["http.client", "httpx", "requests", "urllib.request", "urllib3"];
/// The model has functions in place of these, or no need of them.
const REPLACED_COMMANDS: [&str; 8] = ["cat", "cd", "ls", "mkdir", "pip", "pip3", "python", "python3"];
/// They are all kept in the declaration, whose size is limited.
const MAX_NAMED: usize = 150;
const MAX_REASON_CHARACTERS: usize = 200;

/// By their paths in the skill's folder.
pub(super) fn cannot_run(
    files: &Files,
    interpreter: Option<&Interpreter>,
    tools: &BTreeSet<Tool>,
) -> BTreeMap<String, String> {
    let sources = Source::all_in(files);
    let mut found = Vec::new();
    for (path, contents) in files.below(OWN_FOLDER) {
        let extension = path.rsplit_once('.').unwrap_or_default().1.to_lowercase();
        let first_line = contents.split(|byte| *byte == b'\n').next().filter(|line| line.starts_with(b"#!"));
        let is_among_scripts = path.split('/').any(|folder| ["bin", "scripts"].contains(&folder));
        let cause = match interpreter.filter(|_| sources.contains_key(path)) {
            Some(interpreter) => of_python(path, &sources, interpreter, tools),
            None if SHELLS.contains(&extension.as_str()) => Some("it needs a shell".to_owned()),
            None if first_line.is_some() || is_among_scripts && LANGUAGES.contains(&extension.as_str()) => {
                Some("it is no .py file, and only Python runs here".to_owned())
            }
            None => None,
        };
        found.extend(cause.map(|cause| (path.to_owned(), excerpt(&cause, MAX_REASON_CHARACTERS))));
    }
    if found.len() > MAX_NAMED {
        let more = found.split_off(MAX_NAMED).len();
        found.push((format!("{more} more scripts"), "there is no room to name them".to_owned()));
    }
    found.into_iter().collect()
}

/// What the code blocks of a skill's instructions have the model use, and it cannot.
pub(super) fn what_instructions_lack(
    markdown: &str,
    files: &Files,
    interpreter: Option<&Interpreter>,
) -> Option<String> {
    let mut commands = BTreeSet::new();
    for block in code_blocks(markdown, &SHELLS) {
        let joined = block.replace("\\\n", " ");
        let words = joined.lines().filter_map(|line| line.trim_start_matches(['$', ' ']).split(' ').next());
        let is_command = |word: &&str| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        commands.extend(words.filter(is_command).filter(|word| !REPLACED_COMMANDS.contains(word)).map(str::to_owned));
    }
    let mut causes = Vec::new();
    if !commands.is_empty() {
        let names = excerpt(&Vec::from_iter(commands).join(", "), 80);
        causes.push(format!("its instructions use a shell ({names})"));
    }
    let python = Source::of_markdown(markdown);
    let sources = Source::all_in(files);
    let imported = python.imports.iter().filter(|import| !import.is_among(&sources)).map(|import| import.top());
    match interpreter {
        Some(interpreter) => {
            let lacking = BTreeSet::from_iter(imported.filter(|name| interpreter.lacks(name).is_some()));
            let names = excerpt(&Vec::from_iter(lacking).join(", "), 80);
            causes.extend((!names.is_empty()).then(|| format!("the Python in its instructions needs {names}")));
        }
        None if python.imports.is_empty() => {}
        None => causes.push("its instructions show Python, and a skill without scripts has no interpreter unless it is built with --with python".to_owned()),
    }
    (!causes.is_empty()).then(|| causes.join("; "))
}

/// The first reason that the script, or a module of the skill's that it imports, gives. One that stops it from starting
/// comes before one that stops a part of it.
fn of_python(
    path: &str,
    sources: &BTreeMap<&str, Source>,
    interpreter: &Interpreter,
    tools: &BTreeSet<Tool>,
) -> Option<String> {
    let mut causes = Vec::new();
    for (own, is_certain) in Source::reached_from(path, sources) {
        let source = &sources[own];
        let subject = if own == path { "it".to_owned() } else { format!("it imports {own}, which") };
        for import in source.imports.iter().filter(|import| !import.is_among(sources)) {
            if let Some(cause) = interpreter.lacks(import.top()) {
                let is_certain = is_certain && import.is_at_top_level;
                let when = if is_certain { "" } else { " for part of its work" };
                causes.push((!is_certain, format!("{subject} needs {}{when}: {cause}", import.top())));
            } else if !tools.contains(&Tool::Http) && HTTP_LIBRARIES.iter().any(|name| import.names(name)) {
                causes.push((true, format!("{subject} makes requests, and http is not among the skill's tools")));
            }
        }
        causes.extend(source.impossible.map(|what| (true, format!("{subject} {what}"))));
    }
    causes.into_iter().min_by_key(|(is_partial, _)| *is_partial).map(|(_, cause)| cause)
}
