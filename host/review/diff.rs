//! How two skill files differ in what they say and do, beside what they ask for.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use similar::TextDiff;

use crate::artifact::files::{OWN_FOLDER, PYTHON_FOLDER};
use crate::artifact::{Files, Schema};
use crate::policy::{self, Difference, Limits, Release};
use crate::trust::Digest;

const MAX_COMPARED_BYTES: usize = 1 << 20;

/// One side of a comparison. An exported policy has a skill's digest and request, and none of its text.
pub type Side<'a> = (&'a Release, Option<&'a crate::artifact::SkillFile>);

#[derive(Serialize, JsonSchema)]
pub struct Comparison {
    pub old: Digest,
    pub new: Digest,
    pub widens: bool,
    pub differences: Vec<Difference>,
}

pub fn compare(old: Side, new: Side, limits: &Limits) -> Comparison {
    let differences = diff_files(old, new, limits);
    let widens = differences.iter().any(|difference| difference.wider);
    Comparison { old: old.0.digest, new: new.0.digest, widens, differences }
}

fn diff_files((old, old_file): Side, (new, new_file): Side, limits: &Limits) -> Vec<Difference> {
    let mut found = policy::diff(Some((&old.declaration, old.signer)), (&new.declaration, new.signer), limits);
    let mut changed = |kind, text: String, lines| found.push(Difference { kind, wider: false, text, lines });
    if old.digest != new.digest {
        changed("digest", format!("another file: {}, in place of {}", new.digest.short(), old.digest.short()), None);
    }
    if let Some((old_file, new_file)) = old_file.zip(new_file) {
        let pretty = |schema: &Option<Schema>| schema.as_ref().map(|schema| format!("{:#}", json!(schema)));
        let was = &old.declaration;
        let is = &new.declaration;
        for (kind, what, before, after) in [
            ("prompt", "the Markdown", old_file.markdown(), new_file.markdown()),
            ("schema", "the input schema", pretty(&was.input_schema), pretty(&is.input_schema)),
            ("schema", "the output schema", pretty(&was.output_schema), pretty(&is.output_schema)),
        ] {
            if before != after {
                changed(kind, what.to_owned(), Some(unified(before, after)));
            }
        }
        let [before, after] = [old_file, new_file].map(|file| &file.manifest().files);
        // Python's source is among its files, so a reviewer needs to know whether anything else has changed.
        if !(before.is_empty() && after.is_empty()) && old_file.code() != new_file.code() {
            changed("code", "the compiled code, or the interpreter".to_owned(), None);
        }
        for (text, lines) in changed_files(before, after) {
            changed("file", text, lines);
        }
    }
    found
}

/// A line for each, and a diff if it is text. A package's files go by their full paths.
fn changed_files(before: &Files, after: &Files) -> Vec<(String, Option<String>)> {
    let mut found = Vec::new();
    let has_same_packages = before.packages() == after.packages();
    if !has_same_packages {
        let names = |files: &Files| Some(Vec::from_iter(files.packages()).join("\n")).filter(|names| !names.is_empty());
        found.push(("the Python packages".to_owned(), Some(unified(names(before), names(after)))));
    }
    // Under the same versions, no file of a package should differ, so each one that does is shown.
    for folder in [Some(OWN_FOLDER), has_same_packages.then_some(PYTHON_FOLDER)].into_iter().flatten() {
        let [old, new] = [before, after].map(|files| BTreeMap::from_iter(files.below(folder)));
        for path in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let sides = [old.get(path), new.get(path)];
            let how = match sides {
                [Some(old), Some(new)] if old == new => continue,
                [Some(_), Some(_)] => "the file",
                [None, _] => "a new file,",
                [_, None] => "no longer the file",
            };
            let place = if folder == OWN_FOLDER { String::new() } else { format!("/{folder}/") };
            let [old, new] = sides.map(|side| side.map(|bytes| as_text(bytes).ok_or(())).transpose());
            let lines = old.and_then(|old| Ok(unified(old, new?))).ok().filter(|lines| !lines.is_empty());
            found.push((format!("{how} {place}{path}"), lines));
        }
    }
    found
}

fn as_text(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_COMPARED_BYTES && !text.contains('\0'))?;
    Some(text.strip_suffix('\n').unwrap_or(text).to_owned())
}

pub(super) fn unified(before: Option<String>, after: Option<String>) -> String {
    let [before, after] = [before, after].map(|text| text.map(|text| text + "\n").unwrap_or_default());
    // Past the timeout the result is still right, only longer than it need be.
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&before, &after);
    diff.unified_diff().to_string()
}
