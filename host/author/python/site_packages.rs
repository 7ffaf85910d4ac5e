//! Installed Python packages, as their `.dist-info` folders describe them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::requirements::normalised;
use crate::artifact::Files;
use crate::artifact::files::PACKAGES_FOLDER;
use crate::author::Result;
use crate::config;

#[derive(Default)]
pub(super) struct SitePackages {
    folder: PathBuf,
    /// The name of each one's `.dist-info` folder, by its normalised name.
    installed: BTreeMap<String, String>,
}

impl SitePackages {
    pub fn at(folder: &Path) -> Self {
        let names =
            folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let named = |info: String| Some((normalised(info.strip_suffix(".dist-info")?.split('-').next()?), info));
        Self { folder: folder.to_owned(), installed: names.filter_map(named).collect() }
    }

    /// Those of the folder's `.venv`, or else of the active environment.
    pub fn of_environment(folder: &Path) -> Self {
        let own = Some(folder.join(".venv")).filter(|venv| venv.exists());
        let lib = own
            .or(std::env::var_os("VIRTUAL_ENV").map(PathBuf::from))
            .and_then(|venv| venv.join("lib").read_dir().ok());
        let found = lib.into_iter().flatten().flatten().map(|entry| entry.path().join("site-packages")).max();
        found.map_or_else(Self::default, |folder| Self::at(&folder))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.installed.keys()
    }

    /// Its folder's name, which has its version.
    pub fn release(&self, name: &str) -> Option<&String> {
        self.installed.get(name)
    }

    /// The top-level modules of a package.
    pub fn modules(&self, name: &str) -> BTreeSet<String> {
        let code = self.paths(name).into_iter().filter(|path| path.ends_with(".py") || path.ends_with(".so"));
        code.filter_map(|path| Some(path.split(['/', '.']).next()?.to_owned())).collect()
    }

    /// `names`, and whatever they require that is installed. What only an extra requires is left out.
    pub fn with_dependencies(&self, names: &BTreeSet<String>) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let mut open = Vec::from_iter(names.iter().cloned());
        while let Some(name) = open.pop() {
            if self.installed.contains_key(&name) && found.insert(name.clone()) {
                let metadata = self.read(&name, "METADATA");
                let lines = metadata.lines().filter_map(|line| line.strip_prefix("Requires-Dist: "));
                let needed = lines.filter(|line| !line.contains("extra =="));
                open.extend(
                    needed
                        .filter_map(|line| line.split([' ', '[', '(', '<', '>', '=', '!', '~', ';']).next())
                        .map(normalised),
                );
            }
        }
        found
    }

    /// Adds a package's files, without native code for another machine. A file that is there already stays.
    pub fn copy(&self, name: &str, into: &mut Files) -> Result<()> {
        for path in self.paths(name) {
            let packed = format!("{PACKAGES_FOLDER}/{path}");
            let source = self.folder.join(&path);
            // The last would have componentize-py build for another world.
            let is_useless =
                [".pyc", ".pyd", ".dylib", ".exe", "componentize-py.toml"].iter().any(|end| path.ends_with(end));
            if is_useless || into.get(&packed).is_some() || !source.is_file() {
                continue;
            }
            let contents = fs::read(&source).map_err(config::Error::io("read", &source))?;
            if wasmparser::Parser::is_core_wasm(&contents) || !(path.ends_with(".so") || path.contains(".so.")) {
                into.add(packed, contents)?;
            }
        }
        Ok(())
    }

    /// Those that its `RECORD` lists inside this folder. Its commands are outside.
    fn paths(&self, name: &str) -> Vec<String> {
        let record = self.read(name, "RECORD");
        let rows =
            csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(record.as_bytes()).into_records();
        let is_inside = |path: &String| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        rows.flatten().filter_map(|row| Some(row.get(0)?.to_owned())).filter(is_inside).collect()
    }

    fn read(&self, name: &str, file: &str) -> String {
        self.installed
            .get(name)
            .and_then(|info| fs::read_to_string(self.folder.join(info).join(file)).ok())
            .unwrap_or_default()
    }
}
