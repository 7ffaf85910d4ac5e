//! A new skill's folder, and the files under its `.writ/` that every build brings up to date.

use std::collections::BTreeSet;
use std::path::Path;

use super::toolchain::mentions;
use super::{Error, Language, Result};
use crate::artifact::{Tool, WIT, is_skill_name};
use crate::config;

pub(super) const WORLD: &str = "writ:guest/skill";

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("templates/", $name, ".tmpl"))
    };
}

macro_rules! helper {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/guest-skills/helpers/", $path))
    };
}
pub(super) use helper;

/// The skill is named after the folder, which must be new or empty.
pub fn scaffold(folder: &Path, language: Language, tools: &BTreeSet<Tool>) -> Result<()> {
    let name = folder.file_name().and_then(|name| name.to_str()).filter(|name| is_skill_name(name));
    let name = name.ok_or_else(|| {
        Error::Refused(
            "a skill's name has up to 64 lower-case letters, digits and hyphens, such as repo-facts".to_owned(),
        )
    })?;
    if folder.exists() && folder.read_dir().map_or(true, |mut entries| entries.next().is_some()) {
        return Err(Error::Refused(format!("{} already exists; choose another name", folder.display())));
    }
    let (sources, comment, import): (&[_], _, fn(Tool) -> String) = match language {
        Language::Rust => {
            (&[("Cargo.toml", template!("Cargo.toml")), ("src/lib.rs", template!("lib.rs"))], "//", |tool| {
                format!("use writ_skill::{};", snake(tool))
            })
        }
        Language::Python => (&[("skill.py", template!("skill.py"))], "#", |tool| {
            format!("from wit_world.imports import {}", snake(tool))
        }),
        Language::Js => (
            &[
                ("skill.js", template!("skill.js")),
                ("package.json", template!("package.json")),
                ("jsconfig.json", template!("jsconfig.json")),
            ],
            "//",
            |tool| format!("import * as {} from \"writ:skill/{tool}@1.0.0\";", snake(tool)),
        ),
        Language::Prompt => (&[], "", |_| String::new()),
    };
    let imports = String::from_iter(tools.iter().map(|tool| format!("{comment} {}\n", import(*tool))));
    let imports = if imports.is_empty() {
        imports
    } else {
        format!("\n{comment} Your tools, whose functions are in .writ/wit/deps/writ/contract.wit:\n{imports}")
    };
    let body = match language {
        Language::Prompt => {
            "You answer briefly and plainly. Replace this with the instructions that the model should follow."
        }
        _ => "What the operator should know before granting this skill goes here.",
    };
    let fill = |text: &str| {
        let values = [
            ("{name}", name),
            ("{tools}", &Tool::list(tools.iter().copied())),
            ("{rules}", &rules(tools)),
            ("{imports}", &imports),
            ("{body}", body),
        ];
        values.iter().fold(text.to_owned(), |text, (key, value)| text.replace(key, value))
    };
    let common = [
        ("SKILL.md", template!("SKILL.md")),
        (".gitignore", "/.writ\n/.venv\n/node_modules\n/target\n__pycache__\n*.wasm\n"),
    ];
    common.iter().chain(sources).try_for_each(|(path, text)| write(folder, path, fill(text)))?;
    generate(folder, language, tools)
}

/// The contract, the world of these tools, and the language's helper.
pub(super) fn generate(folder: &Path, language: Language, tools: &BTreeSet<Tool>) -> Result<()> {
    let rust = helper!("rust/lib.rs").replace("\"../../../wit\"", "\"../wit/deps/writ\"");
    let helpers: &[(&str, &str)] = match language {
        Language::Rust => &[
            ("rust/Cargo.toml", template!("helper.toml")),
            ("rust/lib.rs", &rust),
            ("rust/heap.rs", helper!("rust/heap.rs")),
        ],
        Language::Python => &[("python/writ_skill.py", helper!("python/writ_skill.py"))],
        Language::Js => &[
            ("writ-skill.js", helper!("js/writ-skill.js")),
            ("writ-fetch.js", helper!("js/writ-fetch.js")),
            ("entry.js", helper!("js/entry.js")),
        ],
        Language::Prompt => return Ok(()),
    };
    // JavaScript imports all that its world has, so only a skill that uses files gets them.
    let has_files = language == Language::Js && mentions(folder, "js", "writ-files");
    let files = if has_files { "    import wasi:filesystem/preopens@0.2.0;\n" } else { "" };
    let folder = folder.join(".writ");
    let has_mcp = |meant| language == meant && tools.contains(&Tool::Mcp);
    let optional = [
        ("writ-files.js", helper!("js/writ-files.js"), has_files),
        ("writ-mcp.js", helper!("js/writ-mcp.js"), has_mcp(Language::Js)),
        ("python/writ_mcp.py", helper!("python/writ_mcp.py"), has_mcp(Language::Python)),
    ];
    for (path, text, is_needed) in optional {
        if is_needed {
            write(&folder, path, text)?;
        } else {
            // It would fail a type check without its imports.
            let _ = std::fs::remove_file(folder.join(path));
        }
    }
    let wit = wit_files(tools, &format!("{files}    export writ:skill/handler@1.0.0;\n"));
    wit.iter().try_for_each(|(path, text)| write(&folder, path, text))?;
    [(".gitignore", "*\n")].iter().chain(helpers).try_for_each(|(path, text)| write(&folder, path, text))
}

/// The files of a world that imports these tools, and has `more` lines.
pub(super) fn wit_files(tools: &BTreeSet<Tool>, more: &str) -> Vec<(String, String)> {
    let imports = String::from_iter(tools.iter().map(|tool| format!("    import writ:skill/{tool}@1.0.0;\n")));
    let world = format!("package writ:guest;\n\nworld skill {{\n{imports}{more}}}\n");
    let packages = [
        ("writ/contract", WIT),
        ("scripts", helper!("wit/scripts.wit")),
        ("wasi-clocks", helper!("wit/wasi-clocks.wit")),
        ("wasi-filesystem", helper!("wit/wasi-filesystem.wit")),
        ("wasi-http", helper!("wit/wasi-http.wit")),
        ("wasi-io", helper!("wit/wasi-io.wit")),
    ];
    let deps = packages.map(|(name, text)| (format!("wit/deps/{name}.wit"), text.to_owned()));
    deps.into_iter().chain([("wit/world.wit".to_owned(), world)]).collect()
}

pub(super) fn snake(tool: Tool) -> String {
    tool.name().replace('-', "_")
}

/// A first rule for each tool that can do nothing without one.
fn rules(tools: &BTreeSet<Tool>) -> String {
    let line = |tool: &Tool| tool.facts().example.map(|(rule, _)| format!("      {tool}: [{rule}]\n"));
    let lines = String::from_iter(tools.iter().filter_map(line));
    if lines.is_empty() { lines } else { format!("  writ: |\n    rules:\n{lines}") }
}

/// A file that has not changed is left alone, so that the toolchain need not build it again.
pub(super) fn write(folder: &Path, path: &str, text: impl AsRef<[u8]>) -> Result<()> {
    let path = folder.join(path);
    if std::fs::read(&path).is_ok_and(|old| old == text.as_ref()) {
        return Ok(());
    }
    let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text));
    Ok(written.map_err(config::Error::io("write", &path))?)
}
