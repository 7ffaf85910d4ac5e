//! The flags that name a policy file, its variables and its skills' files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::output::warn;
use super::{Context, usage_error};
use crate::artifact::{Size, SkillFile};
use crate::config;
use crate::manage::{Error, PolicyFile, Result, read_text, reviewing};
use crate::policy::document::{Variables, parse_variable, parse_variables};
use crate::policy::quoted;
use crate::review::Subject;

#[derive(Args)]
pub struct VariableArgs {
    /// The value of ${NAME} in the policy file
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_variable)]
    given: Vec<(String, String)>,
    /// A TOML file of such values. --var comes before it
    #[arg(long, value_name = "FILE")]
    vars: Option<PathBuf>,
}

#[derive(Args)]
pub struct Source {
    /// Read this file from `writ policy export` in place of the home
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    variables: VariableArgs,
    /// The .wasm file of a digest that was changed by hand in it, or a folder of them
    #[arg(long, value_name = "FILE", requires = "policy")]
    skills: Vec<PathBuf>,
}

impl VariableArgs {
    pub fn read(&self) -> Result<Variables> {
        let of_file = |path: &PathBuf| {
            parse_variables(&read_text(path, Size::mib(1))?)
                .map_err(|fault| Error::Refused(format!("{} cannot be used for variables: {fault}", path.display())))
        };
        let mut variables = self.vars.as_ref().map(of_file).transpose()?.unwrap_or_default();
        variables.extend(self.given.iter().cloned());
        Ok(variables)
    }
}

impl Source {
    /// `None` if the home is meant.
    pub async fn file(&self, context: &Context) -> Result<Option<PolicyFile>> {
        let variables = self.variables.read()?;
        match &self.policy {
            Some(path) => PolicyFile::read(path, variables, read_skills(&self.skills, context).await?).map(Some),
            None if variables.is_empty() => Ok(None),
            None => usage_error("--var and --vars go with --policy FILE"),
        }
    }

    pub async fn exported(&self, context: &Context) -> Result<Option<Subject>> {
        let subject = self.file(context).await?.map(|file| file.subject(warn)).transpose()?;
        Ok(subject.map(|subject| subject.named_by(self.flags())))
    }

    pub async fn subject(&self, context: &Context) -> Result<Subject> {
        match self.exported(context).await? {
            Some(subject) => Ok(subject),
            None => reviewing::subject(&context.open()?).await,
        }
    }

    /// As they can be pasted into a shell, each behind a space.
    fn flags(&self) -> String {
        let paths =
            [("policy", self.policy.as_slice()), ("vars", self.variables.vars.as_slice()), ("skills", &self.skills)];
        let paths = paths
            .into_iter()
            .flat_map(|(flag, paths)| paths.iter().map(move |path| (flag, path.display().to_string())));
        let given = self.variables.given.iter().map(|(name, value)| ("var", format!("{name}={value}")));
        paths.chain(given).map(|(flag, value)| format!(" --{flag} {}", quoted(&value))).collect()
    }
}

pub async fn read_skills(sources: &[PathBuf], context: &Context) -> Result<Vec<Arc<SkillFile>>> {
    let mut files = Vec::new();
    for source in sources {
        for path in skill_files_at(source)? {
            files.push(context.read_skill(&path).await?);
        }
    }
    Ok(files)
}

/// A folder that is no skill's source stands for the .wasm files in it.
fn skill_files_at(source: &Path) -> Result<Vec<PathBuf>> {
    if !source.is_dir() || source.join("SKILL.md").exists() {
        return Ok(vec![source.to_owned()]);
    }
    let paths = source
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut paths = paths.map_err(config::Error::io("read", source))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "wasm"));
    Ok(paths)
}
