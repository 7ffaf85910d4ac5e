//! `writ pack` and `writ inspect`, which need no home to work on a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::Args;

use super::Context;
use super::output::{fields, list, problems, say, table_under, warn};
use crate::artifact::{self, SkillFile, Tool, is_skill_name};
use crate::manage::{Error, Result, read_file, write_whole};
use crate::review::Inspection;

#[derive(Args)]
pub struct Pack {
    /// A component, or a core module built with wit-bindgen
    component: PathBuf,
    /// The declaration. It replaces any that the component has
    skill_md: PathBuf,
    /// Where to write the skill
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

#[derive(Args)]
pub struct Inspect {
    /// A .wasm file, example:NAME, or the name of an installed skill
    #[arg(value_name = "FILE|SKILL")]
    source: PathBuf,
}

pub fn pack(Pack { component, skill_md, output }: &Pack, context: &Context) -> Result<()> {
    context.reject_agent("pack");
    let limits = context.locate()?.1.limits;
    let packed = artifact::pack(&read_file(component, limits.skill_file)?, &read_file(skill_md, limits.skill_file)?);
    let file = SkillFile::read(packed.map_err(|problem| Error::Inadmissible(vec![problem]))?);
    write_whole(output, file.bytes())?;

    let inspection = Inspection::of_file(file.manifest(), &limits);
    context.done(&inspection, &format!("Wrote {} ({}).", output.display(), inspection.digest.short()));
    inspection.warnings.iter().for_each(|warning| warn(warning));
    if !inspection.admissible {
        say(&format!("warning: a host will refuse it\n{}", problems(&inspection.problems)));
    }
    Ok(())
}

pub async fn inspect(Inspect { source }: Inspect, context: &Context) -> Result<bool> {
    // A bare name is a skill even beside a file of that name, so that no stray file can answer for it.
    let inspection = match source.to_str().filter(|name| is_skill_name(name)) {
        Some(name) => context.open()?.inspect_skill(context.agent(), name).await?,
        None => {
            let limits = context.locate()?.1.limits;
            Inspection::of_file(context.read_skill(&source, false).await?.manifest(), &limits)
        }
    };
    context.show(&inspection, describe);
    Ok(inspection.admissible)
}

/// What the skill says that it is.
pub fn heading(inspection: &Inspection) -> String {
    let Inspection { name, version, description, digest, .. } = inspection;
    let title = name.as_ref().map(|name| ("skill", format!("{name} {}", version.as_deref().unwrap_or_default())));
    fields(
        [
            title,
            description.clone().map(|text| ("description", text)),
            Some(("digest", digest.to_string())),
            Some(("signer", inspection.signer.map_or("nobody".to_owned(), String::from))),
        ]
        .into_iter()
        .flatten(),
    )
}

pub fn with_rules(label: &str, rules: Option<&Vec<String>>) -> String {
    rules.filter(|rules| !rules.is_empty()).map_or(label.to_owned(), |rules| format!("{label} ({})", rules.join("; ")))
}

fn describe(inspection: &Inspection) -> String {
    let Inspection { declared, imported, granted, limits, .. } = inspection;
    let cell = |tools: &BTreeSet<Tool>, rules: &BTreeMap<Tool, Vec<String>>, tool: &Tool| {
        with_rules(if tools.contains(tool) { "yes" } else { "no" }, rules.get(tool))
    };
    let row = |tool: &Tool| {
        let granted =
            if inspection.installed { cell(granted, &inspection.granted_rules, tool) } else { "-".to_owned() };
        [
            tool.to_string(),
            cell(declared, &inspection.declared_rules, tool),
            cell(imported, &BTreeMap::new(), tool),
            granted,
        ]
    };
    let mut rows: Vec<_> = declared.union(imported).map(row).collect();
    if rows.is_empty() {
        rows.push(["(none)", "-", "-", "-"].map(str::to_owned));
    }
    let packages: BTreeSet<&str> = inspection.baseline.iter().filter_map(|name| name.split('/').next()).collect();
    let baseline = format!("{} interfaces that give no access ({})", inspection.baseline.len(), list(packages));
    let notes = [("baseline", baseline), ("limits", format!("{} of memory, {} a call", limits.memory, limits.timeout))];
    let notes = fields(notes.into_iter().chain(inspection.warnings.iter().map(|warning| ("warning", warning.clone()))));
    let verdict = match (inspection.admissible, inspection.installed) {
        (true, true) => "Admissible: imported ⊆ declared ⊆ granted.".to_owned(),
        (true, false) => "Admissible: imported ⊆ declared. A file has no grant until it is installed.".to_owned(),
        (false, _) => format!("Refused:\n{}", problems(&inspection.problems)),
    };
    format!(
        "{}\n\n{}\n\n{notes}\n\n{verdict}",
        heading(inspection),
        table_under(["TOOL", "DECLARED", "IMPORTED", "GRANTED"], rows)
    )
}
