//! `writ diff`, and how `writ skill history` is laid out.

use std::path::Path;
use std::sync::Arc;

use clap::{Args, ValueEnum};

use super::Context;
use super::output::{block, list, table, table_under};
use super::policy_file::Source;
use crate::artifact::{SkillFile, is_skill_name};
use crate::manage::{self, Result, VersionView, find_agent, find_skill, release_of};
use crate::policy::{Difference, Release};
use crate::review::{Comparison, Subject, compare};

#[derive(Args)]
pub struct Diff {
    /// Each is a file, a prompt skill's folder, example:NAME, oci://…, or an installed SKILL or SKILL@VERSION
    old: String,
    new: String,
    /// Exit 1 if the new one asks for more, or if it differs at all
    #[arg(long, value_name = "widen|change")]
    fail_on: Option<FailOn>,
    #[command(flatten)]
    host: Source,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Widen,
    Change,
}

pub async fn diff(Diff { old, new, fail_on, host }: Diff, context: &Context) -> Result<bool> {
    let exported = host.exported(context).await?;
    let (old, old_file) = read(&old, exported.as_ref(), context).await?;
    let (new, new_file) = read(&new, exported.as_ref(), context).await?;
    let limits = exported.map_or_else(|| context.locate().map(|place| place.1.limits), |subject| Ok(subject.limits))?;
    let comparison = compare((&old, old_file.as_deref()), (&new, new_file.as_deref()), &limits);
    let Comparison { widens, differences, .. } = &comparison;
    context.show(&comparison, |_| {
        let texts =
            differences.iter().filter_map(|each| Some(format!("\n\n{}", block(&each.text, each.lines.as_ref()?))));
        match differences.is_empty() {
            true => "They are the same file.".to_owned(),
            false => lay_out(differences) + &String::from_iter(texts),
        }
    });
    Ok(match fail_on {
        Some(FailOn::Widen) => !widens,
        Some(FailOn::Change) => differences.is_empty(),
        None => true,
    })
}

/// A bare name is a skill even beside a file of that name, so that no stray file can answer for it.
async fn read(
    source: &str,
    exported: Option<&Subject>,
    context: &Context,
) -> Result<(Release, Option<Arc<SkillFile>>)> {
    let file =
        match (is_skill_name(source.split('@').next().unwrap_or_default()) && !source.ends_with(".wasm"), exported) {
            (true, Some(Subject { policy, .. })) => {
                return Ok((find_skill(policy, find_agent(policy, context.agent())?, source)?.release(), None));
            }
            (true, None) => manage::versions::installed_file(&context.open()?, context.agent(), source).await?,
            (false, _) => context.read_skill(Path::new(source)).await?,
        };
    Ok((release_of(&file)?, Some(file)))
}

pub fn lay_out(differences: &[Difference]) -> String {
    table(differences.iter().map(|each| [each.direction().to_owned(), each.text.clone()]))
}

pub fn history(versions: &[VersionView]) -> String {
    let row = |view: &VersionView| {
        let state = [view.current.then_some("current"), view.blocked.then_some("blocked")];
        let signer = view.signer.map_or("-".to_owned(), String::from);
        [
            view.digest.short(),
            view.version.clone().unwrap_or_default(),
            view.added.to_string(),
            list(&view.declared),
            signer,
            Vec::from_iter(state.into_iter().flatten()).join(", "),
        ]
    };
    table_under(["DIGEST", "VERSION", "ADDED", "TOOLS", "SIGNER", "STATE"], versions.iter().map(row))
}
