//! Runs the tools of Rust or JavaScript in a skill's folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use ignore::WalkBuilder;
use regex::bytes::RegexBuilder;
use serde_json::Value;

use super::program::{nearest, output};
use super::scaffold::WORLD;
use super::{Error, Language, Reporter, Result};
use crate::artifact::Tool;

const OUTPUT: &str = ".writ/code.wasm";
/// It makes a smaller and faster skill, whose standard library has no files, variables or clock.
const BARE_TARGET: &str = "wasm32-unknown-unknown";
const WASI_TARGET: &str = "wasm32-wasip2";
pub(super) const TARGETS: [&str; 2] = [BARE_TARGET, WASI_TARGET];
/// What in Rust source shows that it needs WASI.
const USES_WASI: &str =
    r"\b(fs|env)::(\{|[A-Za-z_]+[(:;])|\bstd::(fs|env)\b|\bFile::|\b(SystemTime|Instant)::now|\b(wstd|waki)::";

/// Returns the path of the module or component.
pub(super) fn run(folder: &Path, language: Language, tools: &BTreeSet<Tool>, reporter: Reporter) -> Result<PathBuf> {
    if language == Language::Rust { rust(folder, reporter) } else { js(folder, tools, reporter) }
}

/// Whether one of the folder's source files with that extension matches `pattern`.
pub(super) fn mentions(folder: &Path, extension: &str, pattern: &str) -> bool {
    let Ok(pattern) = RegexBuilder::new(pattern).unicode(false).build() else { return false };
    let is_source = |entry: &ignore::DirEntry| {
        !["target", "node_modules", "build.rs"].iter().any(|name| entry.file_name() == *name)
    };
    let walk = WalkBuilder::new(folder).standard_filters(false).hidden(true).filter_entry(is_source).build().flatten();
    let mut sources = walk.filter(|entry| entry.path().extension().is_some_and(|found| found == extension));
    sources.any(|entry| std::fs::read(entry.path()).is_ok_and(|source| pattern.is_match(&source)))
}

/// Those of [`TARGETS`] that the Rust of this folder has.
pub(super) fn installed_targets(folder: &Path, install: &str) -> Result<Vec<&'static str>> {
    let sysroot = output(folder, Command::new("rustc").args(["--print", "sysroot"]), install)?;
    Ok(TARGETS
        .into_iter()
        .filter(|target| Path::new(sysroot.trim()).join("lib/rustlib").join(target).exists())
        .collect())
}

fn rust(folder: &Path, reporter: Reporter) -> Result<PathBuf> {
    let targets =
        if mentions(folder, "rs", USES_WASI) { [WASI_TARGET, BARE_TARGET] } else { [BARE_TARGET, WASI_TARGET] };
    let add = format!("run `rustup target add {}`", targets[0]);
    let install = format!("install Rust from https://rustup.rs, and {add}");
    let installed = installed_targets(folder, &install)?;
    let target = targets.into_iter().find(|target| installed.contains(target));
    let target = target.ok_or_else(|| Error::Refused(format!("this Rust has no WebAssembly target; {add}")))?;
    if targets[0] == WASI_TARGET && target != WASI_TARGET {
        (reporter.say)(&format!(
            "warning: its source uses files, variables or the clock, which fail on {target}; {add}"
        ));
    }
    (reporter.step)("Compiling with cargo");
    let arguments = ["build", "--release", "--lib", "--message-format=json-render-diagnostics", "--target", target];
    let messages = output(folder, Command::new("cargo").args(arguments), &install)?;
    let made = messages.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok()).find_map(|message| {
        message["filenames"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str)
            .find(|name| name.ends_with(".wasm"))
            .map(PathBuf::from)
    });
    made.ok_or_else(|| {
        Error::Refused("cargo made no .wasm file; set `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml".to_owned())
    })
}

fn js(folder: &Path, tools: &BTreeSet<Tool>, reporter: Reporter) -> Result<PathBuf> {
    let install = format!("with Node.js 20 or later, run `npm install` in {}", folder.display());
    let jco = nearest(folder, "node_modules/.bin", "jco");
    (reporter.step)("Writing the bindings, for editors and type checkers");
    let _ = std::fs::remove_dir_all(folder.join(".writ/types"));
    output(folder, Command::new(&jco).args(["guest-types", ".writ/wit", "-n", WORLD, "-o", ".writ/types"]), &install)?;
    (reporter.step)("Building with jco");
    let mut command = Command::new(&jco);
    command.args(["componentize", ".writ/entry.js", "--bundle", "--wit", ".writ/wit", "-n", WORLD, "-o", OUTPUT]);
    // `fetch` imports `wasi:http`, which only a skill that declares the tool may.
    command.args(["--disable", "fetch-event"]).args((!tools.contains(&Tool::Http)).then_some("http"));
    output(folder, &mut command, &install).map(|_| folder.join(OUTPUT))
}
