//! Builds an interpreter: CPython as a component, for one set of tools and of packages. It holds none of a skill's own
//! code, so it is built once and kept in the user's cache.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use bytes::Bytes;
use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::pip;
use super::requirements::{Requirements, normalised, package_of};
use super::site_packages::SitePackages;
use crate::artifact::files::{PACKAGES_FOLDER, PYTHON_FOLDER};
use crate::artifact::{Files, Tool};
use crate::author::program::output;
use crate::author::scaffold::{WORLD, helper, wit_files, write};
use crate::author::{Error, Reporter, Result};
use crate::config::{self, UserCache};
use crate::trust::Digest;

/// The helpers rely on its Python, 3.14, and on where it puts files during a build.
const VERSION: &str = "0.25.1";
const PROGRAM: &str = "componentize-py";
const RUNTIME: [(&str, &str); 7] = [
    ("writ_runtime/__init__.py", helper!("python/writ_runtime/__init__.py")),
    ("writ_runtime/concurrency.py", helper!("python/writ_runtime/concurrency.py")),
    ("writ_runtime/network.py", helper!("python/writ_runtime/network.py")),
    ("writ_runtime/precompiled.py", helper!("python/writ_runtime/precompiled.py")),
    ("writ_runtime/snapshot.py", helper!("python/writ_runtime/snapshot.py")),
    ("writ_runtime/tls.py", helper!("python/writ_runtime/tls.py")),
    ("writ_runtime/wasi_http.py", helper!("python/writ_runtime/wasi_http.py")),
];
/// Modules for the WASI interfaces, under names that leave the contract's as they are.
const WASI_NAMES: [&str; 7] = [
    "wasi:clocks/monotonic-clock@0.2.0=wasi_clock",
    "wasi:http/outgoing-handler@0.2.0=wasi_outgoing",
    "wasi:http/types@0.2.0=wasi_http",
    "wasi:io/error@0.2.0=wasi_error",
    "wasi:io/poll@0.2.0=wasi_poll",
    "wasi:io/streams@0.2.0=wasi_streams",
    "writ:skill/types@1.0.0=types",
];
// A cache entry is a set of files, with these beside the packages.
const CODE: &str = "python/interpreter.wasm";
const REPORT: &str = "python/report.json";
const TYPES: &str = "python/types";

/// All that an interpreter depends on.
pub(super) struct Plan {
    pub role: Role,
    pub tools: BTreeSet<Tool>,
    /// For pip to get.
    pub requirements: Requirements,
    /// The author's environment, and the packages to take from it with their dependencies.
    pub environment: SitePackages,
    pub from_environment: BTreeSet<String>,
    /// Where componentize-py may be installed.
    pub program: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It exports the contract's handler, and calls the `run` of `skill.py`.
    Handler,
    /// It runs scripts for a prompt skill's runner, which has the contract's tools.
    Scripts,
}

pub struct Interpreter {
    pub code: Bytes,
    /// As a skill packs them.
    pub packages: Files,
    report: Report,
    entry: Files,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Report {
    /// All that can be found.
    modules: BTreeSet<String>,
    /// Those that fail when they are imported, with the error.
    broken: BTreeMap<String, String>,
    /// The packages that could not be had, with the reason.
    missing: BTreeMap<String, String>,
}

impl Plan {
    pub fn interpreter(&self, reporter: Reporter) -> Result<Interpreter> {
        let cache = UserCache::open()?;
        let sources = self.sources();
        let lines = Vec::from_iter(self.requirements.0.values().map(|requirement| &requirement.line));
        let taken = self.environment.with_dependencies(&self.from_environment);
        let releases = Vec::from_iter(taken.iter().map(|name| self.environment.release(name)));
        // Where pip looks decides what it finds, as when an index of WASI wheels is added.
        let index = ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"].map(|name| std::env::var(name).ok());
        let index = (!lines.is_empty()).then_some(index);
        let key = json!([VERSION, sources, lines, self.from_environment, releases, index]);
        let path = cache.interpreters().join(Digest::of(key.to_string().as_bytes()).to_string());
        if let Some(kept) = fs::read(&path).ok().and_then(|bytes| Interpreter::of(Files::decode(bytes.into()).ok()?)) {
            return Ok(kept);
        }
        let entry = self.build(&cache, &sources, &taken, reporter)?;
        cache.keep(&path, &entry.encode())?;
        Interpreter::of(entry).ok_or_else(|| Error::Refused(format!("{PROGRAM} left no interpreter; report this")))
    }

    /// By their paths in the build's folder.
    fn sources(&self) -> BTreeMap<String, String> {
        let has_http = self.tools.contains(&Tool::Http);
        let http = if has_http {
            "    import wasi:http/outgoing-handler@0.2.0;\n    import wasi:clocks/monotonic-clock@0.2.0;\n"
        } else {
            ""
        };
        let (wit, own): (_, &[_]) = match self.role {
            Role::Handler => (
                wit_files(&self.tools, &format!("{http}    export writ:skill/handler@1.0.0;\n")),
                &[
                    ("writ_entry.py", helper!("python/writ_entry.py")),
                    ("writ_skill.py", helper!("python/writ_skill.py")),
                ],
            ),
            Role::Scripts => (
                wit_files(&BTreeSet::new(), &format!("{http}    export writ:scripts/python@1.0.0;\n")),
                &[("writ_entry.py", helper!("python/writ_scripts.py"))],
            ),
        };
        let mcp = self.has_mcp_helper().then_some(&("writ_mcp.py", helper!("python/writ_mcp.py")));
        let python =
            RUNTIME.iter().chain(own).chain(mcp).map(|(path, text)| (format!("app/{path}"), (*text).to_owned()));
        python.chain(wit).collect()
    }

    fn has_mcp_helper(&self) -> bool {
        self.role == Role::Handler && self.tools.contains(&Tool::Mcp)
    }

    fn build(
        &self,
        cache: &UserCache,
        sources: &BTreeMap<String, String>,
        taken: &BTreeSet<String>,
        reporter: Reporter,
    ) -> Result<Files> {
        let temporary = tempfile::tempdir().map_err(config::Error::io("write to", &std::env::temp_dir()))?;
        let work = temporary.path();
        let program = self.find_program(cache, work, reporter)?;
        if !self.requirements.0.is_empty() {
            (reporter.step)("Getting its Python packages");
        }
        let (installed, missing) = pip::install(work, &self.requirements)?;
        let installed = SitePackages::at(&installed);
        let mut entry = Files::default();
        taken.iter().try_for_each(|name| self.environment.copy(name, &mut entry))?;
        installed
            .names()
            .filter(|name| !taken.contains(*name))
            .try_for_each(|name| installed.copy(name, &mut entry))?;
        let preload = self.from_environment.iter().flat_map(|name| self.environment.modules(name));
        let preload = preload.chain(self.requirements.0.keys().flat_map(|name| installed.modules(name)));
        let preload = BTreeSet::from_iter(preload.chain(self.has_mcp_helper().then(|| "writ_mcp".to_owned())));

        sources.iter().try_for_each(|(path, text)| write(work, path, text))?;
        write(work, "app/plan.json", json!({ "preload": preload }).to_string())?;
        write(work, "packages/.keep", "")?;
        // Without an environment, componentize-py lets the packages that it imports write to this machine's own.
        write(work, "venv/lib/python3.14/site-packages/.keep", "")?;
        entry.below(PYTHON_FOLDER).try_for_each(|(path, contents)| write(work, path, contents))?;
        let run = |arguments: &[&str]| {
            let mut command = Command::new(&program.0);
            command
                .envs(program.1.iter().map(|folder| ("PYTHONPATH", folder)))
                .env("VIRTUAL_ENV", work.join("venv"))
                .env("RUST_BACKTRACE", "0");
            command
                .args(["--wit-path", "wit", "--world", WORLD])
                .args(WASI_NAMES.map(|name| format!("--import-interface-name={name}")));
            output(work, command.args(arguments), "it was there a moment ago")
        };
        (reporter.step)("Building a Python interpreter, once for these tools and packages");
        run(&["bindings", "types"])?;
        run(&["componentize", "writ_entry", "-p", "app", "-p", "packages", "-o", "interpreter.wasm"])?;

        let read = |path: &Path| fs::read(path).map_err(config::Error::io("read", path));
        let report: Report = serde_json::from_slice(&read(&work.join("app/report.json"))?).map_err(|_| {
            Error::Refused("a package got in the way of the interpreter's build; leave it out".to_owned())
        })?;
        entry.add(REPORT.to_owned(), json!(Report { missing, ..report }).to_string())?;
        entry.add(CODE.to_owned(), read(&work.join("interpreter.wasm"))?)?;
        for file in WalkBuilder::new(work.join("types"))
            .standard_filters(false)
            .build()
            .flatten()
            .filter(|file| file.path().is_file())
        {
            let path = file.path().strip_prefix(work).unwrap_or(file.path());
            entry.add(format!("{PYTHON_FOLDER}/{}", path.display()), read(file.path())?)?;
        }
        Ok(entry)
    }

    /// The one that is installed, if it is of the right version, or else one of Writ's own with the folder of its module.
    fn find_program(&self, cache: &UserCache, work: &Path, reporter: Reporter) -> Result<(PathBuf, Option<PathBuf>)> {
        if output(work, Command::new(&self.program).arg("--version"), "")
            .is_ok_and(|said| said.trim().ends_with(VERSION))
        {
            return Ok((self.program.clone(), None));
        }
        let folder = cache.programs().join(format!("{PROGRAM}-{VERSION}"));
        if !folder.exists() {
            (reporter.step)(&format!("Getting {PROGRAM} {VERSION} with pip"));
            let partial =
                tempfile::tempdir_in(cache.programs()).map_err(config::Error::io("write to", &cache.programs()))?;
            pip::install_program(work, &format!("{PROGRAM}=={VERSION}"), partial.path())?;
            // Another build may have got there first.
            let _ = fs::rename(partial.path(), &folder);
        }
        Ok((folder.join("bin").join(PROGRAM), Some(folder)))
    }
}

impl Interpreter {
    fn of(entry: Files) -> Option<Self> {
        let mut packages = Files::default();
        // Native code is linked into the interpreter.
        for (path, contents) in entry.below(PACKAGES_FOLDER).filter(|(path, _)| !path.ends_with(".so")) {
            packages.add(format!("{PACKAGES_FOLDER}/{path}"), contents.clone()).ok()?;
        }
        Some(Self {
            code: entry.get(CODE)?.clone(),
            packages,
            report: serde_json::from_slice(entry.get(REPORT)?).ok()?,
            entry,
        })
    }

    /// Why a top-level module cannot be imported, if it cannot.
    pub fn lacks(&self, module: &str) -> Option<String> {
        let Report { modules, broken, missing } = &self.report;
        if let Some(error) = broken.get(module) {
            return Some(format!("it does not load in the sandbox ({error})"));
        }
        let package = package_of(module).unwrap_or_else(|| normalised(module));
        let unknown =
            || "no package that could be packed has it; if one on the index does, name that with --with".to_owned();
        (!modules.contains(module)).then(|| missing.get(&package).cloned().unwrap_or_else(unknown))
    }

    /// The packages that were asked for and could not be had, with the reason.
    pub(super) fn missing(&self) -> &BTreeMap<String, String> {
        &self.report.missing
    }

    /// The bindings of its world, for editors and type checkers.
    pub(super) fn types(&self) -> impl Iterator<Item = (&str, &Bytes)> {
        self.entry.below(TYPES)
    }
}
