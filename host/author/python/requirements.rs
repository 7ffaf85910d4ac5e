//! The packages that a skill asks for. A published skill chooses these words, so only a name and versions ever reach pip:
//! a URL, a path or an option could have it run a stranger's code outside the sandbox.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::artifact::Files;
use crate::artifact::files::OWN_FOLDER;
use crate::author::{Error, Result};

/// Well-known modules that skills import without saying so, and the packages that have them where the names differ.
/// Any other name is never looked up, since whoever registered it would be chosen.
const WELL_KNOWN: &str = "anthropic bs4=beautifulsoup4 chardet click dateutil=python-dateutil defusedxml docx=python-docx \
    dotenv=python-dotenv fpdf=fpdf2 httpx imageio jinja2 jsonschema lxml markdown matplotlib networkx numpy openai openpyxl \
    packaging pandas pdf2image pdfplumber PIL=pillow pptx=python-pptx pydantic pygments pypdf PyPDF2 pytz reportlab requests \
    rich scipy six sympy tabulate toml tqdm typing_extensions urllib3 xlsxwriter yaml=pyyaml zoneinfo=tzdata";

/// By their normalised names.
#[derive(Default)]
pub(super) struct Requirements(pub BTreeMap<String, Requirement>);

pub(super) struct Requirement {
    pub line: String,
    /// It is no more than a name, extras, versions and a marker.
    pub is_plain: bool,
}

/// As both `pyproject.toml` and a script's own header have it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Project {
    dependencies: Vec<String>,
    project: Option<Box<Project>>,
}

impl Requirements {
    /// Those of every `requirements.txt`, `pyproject.toml` and script header (PEP 723) among the skill's files.
    pub fn stated_in(files: &Files) -> Result<Self> {
        let mut found = Self::default();
        for (path, contents) in files.below(OWN_FOLDER) {
            let refuse = |cause: &str, fix: &str| Error::Refused(format!("{path} {cause}; {fix}"));
            let text = || {
                let text = str::from_utf8(contents).ok().filter(|text| !text.contains('\0'));
                Ok(text.ok_or_else(|| refuse("is not UTF-8 text", "save it as UTF-8"))?.trim_start_matches('\u{feff}'))
            };
            let of_toml = |toml: &str| {
                let read = toml::from_str::<Project>(toml);
                let Project { dependencies, project } = read.map_err(|error| {
                    refuse(&format!("has TOML that cannot be read: {}", error.message()), "mend it")
                })?;
                Ok::<_, Error>(project.map_or(dependencies, |project| project.dependencies))
            };
            let lines = match path.rsplit('/').next() {
                Some("requirements.txt") => {
                    let text: Result<&str> = text();
                    text?.replace("\r\n", "\n").replace("\\\n", " ").split(['\n', '\r']).map(str::to_owned).collect()
                }
                Some("pyproject.toml") => of_toml(text()?)?,
                _ if path.ends_with(".py") => of_toml(&script_header(&String::from_utf8_lossy(contents)))?,
                _ => continue,
            };
            lines.iter().for_each(|line| found.add(line));
        }
        Ok(found)
    }

    /// A later line for the same package replaces an earlier one.
    pub fn add(&mut self, line: &str) {
        let line = line.split('#').next().unwrap_or_default().trim();
        let name = line.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default();
        let rest = line[name.len()..].trim_start();
        // pip takes a word for a file if it ends like an archive.
        let is_archive = [".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".lz", ".tlz", ".lzma"]
            .iter()
            .any(|end| name.to_lowercase().ends_with(end));
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !is_archive
            && (rest.is_empty() || rest.starts_with(['[', '(', '<', '>', '=', '!', '~', ';']))
            && !rest.contains("--")
            && rest.chars().all(|c| c.is_ascii_alphanumeric() || " \t[](),<>=!~;.*+-_'\"".contains(c));
        if !line.is_empty() {
            self.0.insert(normalised(name), Requirement { line: line.to_owned(), is_plain });
        }
    }

    /// The package of a well-known module, unless it is asked for already.
    pub fn add_for_module(&mut self, module: &str) {
        if let Some(package) = package_of(module).filter(|package| !self.0.contains_key(package)) {
            self.add(&package);
        }
    }
}

/// The normalised name of the package that has this well-known module.
pub(super) fn package_of(module: &str) -> Option<String> {
    let mut pairs = WELL_KNOWN.split(' ').map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
    pairs.find(|(known, _)| *known == module).map(|(_, package)| normalised(package))
}

/// As in PEP 503.
pub(super) fn normalised(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

/// The TOML in the comment between `# /// script` and `# ///`.
fn script_header(source: &str) -> String {
    let lines =
        source.trim_start_matches('\u{feff}').lines().skip_while(|line| line.trim_end() != "# /// script").skip(1);
    let inside = lines.take_while(|line| line.trim_end() != "# ///").map_while(|line| line.strip_prefix('#'));
    inside.map(|line| format!("{line}\n")).collect()
}
