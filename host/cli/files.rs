//! `writ pack` and `writ inspect`, which need no home to work on a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::Context;
use super::output::{block, fields, list, print, problems, say, table_under, warn};
use super::policy_file::Source;
use crate::a2a::text::{escape_line, excerpt};
use crate::artifact::{self, SkillFile, Tool, is_skill_name};
use crate::author;
use crate::manage::{self, Error, Result, find_agent, find_skill, read_file};
use crate::review::{Inspection, Subject};

#[derive(Args)]
pub struct Pack {
    /// A component, or a core module built with wit-bindgen. If it exports no handler, its functions become the skill
    component: PathBuf,
    /// The declaration. It replaces any that the component has
    skill_md: PathBuf,
    /// Where to write the skill
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also pack this folder's files, which the skill finds in /skill
    #[arg(long, value_name = "FOLDER")]
    files: Option<PathBuf>,
    /// The WIT whose comments describe its functions [default: `wit` beside SKILL_MD]
    #[arg(long, value_name = "PATH")]
    wit: Option<PathBuf>,
}

#[derive(Args)]
pub struct Inspect {
    /// Each is a .wasm file, example:NAME, oci://…, or the name of an installed skill
    #[arg(value_name = "FILE|SKILL", required = true)]
    sources: Vec<PathBuf>,
    /// Print the component's world, as WIT
    #[arg(long)]
    wit: bool,
    #[command(flatten)]
    host: Source,
}

pub fn pack(Pack { component, skill_md, output, files, wit }: &Pack, context: &Context) -> Result<()> {
    context.refuse_agent_flag("pack");
    let limits = context.locate()?.1.limits;
    let code = read_file(component, limits.skill_file)?;
    let declaration = read_file(skill_md, limits.skill_file)?;
    let mut file = SkillFile::read(match files {
        Some(folder) => author::pack_with_folder(&code, &declaration, folder, limits.skill_file)?,
        None => artifact::pack(&code, &declaration).map_err(|problem| Error::Inadmissible(vec![problem]))?,
    });
    let has_functions = file.manifest().declaration.as_ref().is_some_and(|it| !it.functions.is_empty());
    let beside = Some(skill_md.with_file_name("wit")).filter(|folder| has_functions && folder.is_dir());
    if let Some(wit) = wit.as_ref().or(beside.as_ref()) {
        file = SkillFile::read(author::with_docs_of(file.bytes(), wit)?);
    }
    context.output(output)?.write(file.bytes())?;

    let inspection = Inspection::of_file(&file, &limits);
    context.done(&inspection, &format!("Wrote {} ({}).", output.display(), inspection.digest.short()));
    inspection.warnings.iter().for_each(|warning| warn(warning));
    say_what_cannot_run(&inspection.cannot_run);
    if !inspection.admissible {
        say(&format!("warning: a host will refuse it\n{}", problems(&inspection.problems)));
    }
    Ok(())
}

pub async fn inspect(Inspect { sources, wit, host }: Inspect, context: &Context) -> Result<bool> {
    let exported = host.exported(context).await?;
    let mut are_admissible = true;
    for (source, place) in sources.iter().zip(0..) {
        if sources.len() > 1 && !context.json {
            print(&format!("{}== {}", if place > 0 { "\n" } else { "" }, escape_line(&source.to_string_lossy())));
        }
        let shown = look_at(source, exported.as_ref(), context).await.and_then(|(inspection, file)| {
            let world = || file.ok_or("an exported policy has no code; give the skill's file".to_owned())?.wit();
            let world = wit
                .then(world)
                .transpose()
                .map_err(|cause| Error::Refused(format!("its world cannot be shown: {cause}")))?;
            let mut value = json!(inspection);
            value["wit"] = world.clone().into();
            if sources.len() > 1 {
                value["source"] = source.to_string_lossy().into();
            }
            context.show(&value, |_| {
                world.clone().map_or_else(|| describe(&inspection), |world| world.trim_end().to_owned())
            });
            if wit && !context.json && !inspection.admissible {
                say(&format!("Refused:\n{}", problems(&inspection.problems)));
            }
            Ok(inspection.admissible)
        });
        are_admissible &= shown.inspect_err(|error| context.report(error)).unwrap_or(false);
    }
    Ok(are_admissible)
}

async fn look_at(
    source: &Path,
    exported: Option<&Subject>,
    context: &Context,
) -> Result<(Inspection, Option<Arc<SkillFile>>)> {
    // A bare name is a skill even beside a file of that name, so that no stray file can answer for it.
    match (source.to_str().filter(|name| is_skill_name(name)), exported) {
        (Some(name), None) => {
            let host = context.open()?;
            Ok((
                manage::reviewing::inspect_skill(&host, context.agent(), name).await?,
                Some(manage::versions::installed_file(&host, context.agent(), name).await?),
            ))
        }
        (Some(name), Some(subject)) => {
            let agent = find_agent(&subject.policy, context.agent())?;
            Ok((subject.inspect_skill(agent, find_skill(&subject.policy, agent, name)?, None), None))
        }
        (None, _) => {
            let file = context.read_skill(source).await?;
            let inspection = match exported {
                Some(subject) => subject.inspect_file(find_agent(&subject.policy, context.agent())?, &file),
                None => Inspection::of_file(&file, &context.locate()?.1.limits),
            };
            Ok((inspection, Some(file)))
        }
    }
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
            inspection.publisher.clone().map(|name| ("publisher", name)),
            inspection.approved_by.clone().map(|name| ("approved by", name)),
        ]
        .into_iter()
        .flatten(),
    )
}

/// The skill's Markdown as a block of text behind an empty line, under a heading that says how far it can be relied on.
pub fn markdown(Inspection { markdown, markdown_is_prompt, .. }: &Inspection) -> String {
    let title = match markdown_is_prompt {
        true => "Its prompt, which is all that its code gives the model",
        false => "Its Markdown, in its author's words; its code may do otherwise",
    };
    markdown.as_ref().map(|text| format!("\n\n{}", block(title, text))).unwrap_or_default()
}

/// A model, or whoever can steer it, may read all of these, so the operator should know of them.
pub fn say_what_it_carries(Inspection { files, packages, .. }: &Inspection) {
    let tops = BTreeSet::from_iter(files.keys().filter_map(|path| path.split_inclusive('/').next()));
    let own = (!files.is_empty()).then(|| ("files", format!("{}: {}", files.len(), excerpt(&list(tops), 300))));
    let lines = fields(own.into_iter().chain((!packages.is_empty()).then(|| ("packages", list(packages)))));
    if !lines.is_empty() {
        say(&lines);
    }
}

pub fn say_what_cannot_run(cannot_run: &BTreeMap<String, String>) {
    if !cannot_run.is_empty() {
        let lines = cannot_run.iter().map(|(path, cause)| escape_line(&format!("{path}: {cause}")));
        say(&block("It is not whole. These cannot run here", &Vec::from_iter(lines).join("\n")));
    }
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
            cell(imported, &inspection.functions, tool),
            granted,
        ]
    };
    let mut rows: Vec<_> = declared.union(imported).map(row).collect();
    if rows.is_empty() {
        rows.push(["(none)", "-", "-", "-"].map(str::to_owned));
    }
    let baseline = inspection.baseline.as_ref().map_or("not known without its file".to_owned(), |interfaces| {
        let packages: BTreeSet<&str> = interfaces.iter().filter_map(|name| name.split('/').next()).collect();
        format!("{} interfaces that give no access of their own ({})", interfaces.len(), list(packages))
    });
    let notes = [("baseline", baseline), ("limits", format!("{} of memory, {} a call", limits.memory, limits.timeout))];
    let Inspection { files, packages, exports, cannot_run, .. } = inspection;
    let contents = (exports.iter().map(|name| ("function", name.clone())))
        .chain(files.iter().map(|(path, file)| ("file", format!("{path} ({} bytes)", file.bytes))))
        .chain(packages.iter().map(|name| ("package", name.clone())))
        .chain(cannot_run.iter().map(|(path, cause)| ("cannot run", format!("{path}: {cause}"))));
    let notes = fields(
        notes.into_iter().chain(contents).chain(inspection.warnings.iter().map(|warning| ("warning", warning.clone()))),
    );
    let verdict = match (inspection.admissible, inspection.installed) {
        (true, true) => "Admissible: imported ⊆ declared ⊆ granted.".to_owned(),
        (true, false) => "Admissible: imported ⊆ declared. A file has no grant until it is installed.".to_owned(),
        (false, _) => format!("Refused:\n{}", problems(&inspection.problems)),
    };
    format!(
        "{}{}\n\n{}\n\n{notes}\n\n{verdict}",
        heading(inspection),
        markdown(inspection),
        table_under(["TOOL", "DECLARED", "IMPORTED", "GRANTED"], rows)
    )
}
