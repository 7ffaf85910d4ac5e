//! How two skill files differ in what they say and do, beside what they ask for.

use serde_json::json;
use similar::TextDiff;

use crate::artifact::Schema;
use crate::policy::{self, Difference, Limits, Release};

/// One side of a comparison. An exported policy has a skill's digest and request, and none of its text.
pub type Side<'a> = (&'a Release, Option<&'a crate::artifact::SkillFile>);

pub fn diff_files((old, old_file): Side, (new, new_file): Side, limits: &Limits) -> Vec<Difference> {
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
    }
    found
}

fn unified(before: Option<String>, after: Option<String>) -> String {
    let [before, after] = [before, after].map(|text| text.map(|text| text + "\n").unwrap_or_default());
    // Past the timeout the result is still right, only longer than it need be.
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&before, &after);
    diff.unified_diff().to_string()
}
