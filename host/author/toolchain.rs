//! Runs a language's own tools in a skill's folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::scaffold::WORLD;
use super::{Error, Language, Result};

const OUTPUT: &str = ".writ/code.wasm";
/// The first is smaller, and imports less.
const RUST_TARGETS: [&str; 2] = ["wasm32-unknown-unknown", "wasm32-wasip2"];

/// Returns the path of the module or component.
pub(super) fn run(folder: &Path, language: Language, step: &dyn Fn(&str)) -> Result<PathBuf> {
    match language {
        Language::Rust => return rust(folder, step),
        Language::Python => python(folder, step)?,
        Language::Js | Language::Prompt => js(folder, step)?,
    }
    Ok(folder.join(OUTPUT))
}

fn rust(folder: &Path, step: &dyn Fn(&str)) -> Result<PathBuf> {
    let install = || format!("install Rust from https://rustup.rs, and run `rustup target add {}`", RUST_TARGETS[0]);
    let sysroot = output(folder, Command::new("rustc").args(["--print", "sysroot"]), &install())?;
    let target =
        RUST_TARGETS.into_iter().find(|target| Path::new(sysroot.trim()).join("lib/rustlib").join(target).exists());
    let target = target.ok_or_else(|| {
        Error::Refused(format!("this Rust has no WebAssembly target; run `rustup target add {}`", RUST_TARGETS[0]))
    })?;
    step("Compiling with cargo");
    let arguments = ["build", "--release", "--lib", "--message-format=json-render-diagnostics", "--target", target];
    let messages = output(folder, Command::new("cargo").args(arguments), &install())?;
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

fn python(folder: &Path, step: &dyn Fn(&str)) -> Result<()> {
    let install = format!(
        "in {}, run `python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1`",
        folder.display()
    );
    let command = || {
        let mut command = Command::new(nearest(folder, ".venv/bin", "componentize-py"));
        command.args(["--wit-path", ".writ/wit", "--world", WORLD]);
        // Its packages are then the skill's to import.
        command.envs(Some(folder.join(".venv")).filter(|venv| venv.exists()).map(|venv| ("VIRTUAL_ENV", venv)));
        command
    };
    step("Writing the bindings, for editors and type checkers");
    // It refuses to replace a file, and one left over would offer a tool that is no longer declared.
    let _ = std::fs::remove_dir_all(folder.join(".writ/types"));
    output(folder, command().args(["bindings", ".writ/types"]), &install)?;
    step("Building with componentize-py");
    output(
        folder,
        command().args(["componentize", "writ_entry", "-p", ".", "-p", ".writ/python", "-o", OUTPUT]),
        &install,
    )
    .map(drop)
}

fn js(folder: &Path, step: &dyn Fn(&str)) -> Result<()> {
    let install = format!("with Node.js 20 or later, run `npm install` in {}", folder.display());
    let jco = nearest(folder, "node_modules/.bin", "jco");
    step("Writing the bindings, for editors and type checkers");
    let _ = std::fs::remove_dir_all(folder.join(".writ/types"));
    output(folder, Command::new(&jco).args(["guest-types", ".writ/wit", "-n", WORLD, "-o", ".writ/types"]), &install)?;
    step("Building with jco");
    let arguments = [
        "componentize",
        ".writ/entry.js",
        "--bundle",
        "--wit",
        ".writ/wit",
        "-n",
        WORLD,
        "-o",
        OUTPUT,
        "--disable",
        "http",
        "fetch-event",
    ];
    output(folder, Command::new(&jco).args(arguments), &install).map(drop)
}

/// The program in the folder's own tools, or in those of a folder above it, or else the one on the path.
fn nearest(folder: &Path, tools: &str, program: &str) -> PathBuf {
    folder
        .ancestors()
        .map(|folder| folder.join(tools).join(program))
        .find(|path| path.exists())
        .unwrap_or_else(|| program.into())
}

/// Its stdout. The skill's code runs during a build, so it is given none of the host's keys.
fn output(folder: &Path, command: &mut Command, install: &str) -> Result<String> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"WRIT_")) {
        command.env_remove(name);
    }
    let ended =
        command.current_dir(folder).env("NO_COLOR", "1").stdin(Stdio::null()).output().map_err(|error| match error
            .kind()
        {
            ErrorKind::NotFound => Error::Refused(format!("{program} is not installed; {install}")),
            _ => Error::Refused(format!("cannot run {program}: {error}")),
        })?;
    match ended.status.success() {
        true => Ok(String::from_utf8_lossy(&ended.stdout).into_owned()),
        false => Err(Error::Toolchain(program, String::from_utf8_lossy(&ended.stderr).into_owned())),
    }
}
