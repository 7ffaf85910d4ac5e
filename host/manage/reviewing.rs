//! What a review is about: this host, or an exported policy in its place.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::audit;
use super::{Error, Host, Result, find_agent, read_text};
use crate::artifact::{Size, SkillFile};
use crate::config::Settings;
use crate::policy::Agent;
use crate::policy::document::{Document, Variables};
use crate::review::{Chain, Inspection, Report, Search, Subject, Usage};
use crate::store;

const MAX_POLICY: Size = Size::mib(256);

/// The text of a policy, with the values of its variables.
#[derive(Clone)]
pub struct PolicyFile {
    /// For messages.
    pub name: String,
    pub text: String,
    pub variables: Variables,
    /// The skills' files that came with it.
    pub skills: Vec<Arc<SkillFile>>,
}

impl PolicyFile {
    pub fn read(path: &Path, variables: Variables, skills: Vec<Arc<SkillFile>>) -> Result<Self> {
        Ok(Self { name: path.display().to_string(), text: read_text(path, MAX_POLICY)?, variables, skills })
    }

    pub fn document(&self, warn: impl Fn(&str)) -> Result<Document> {
        let text = self.text.trim_start_matches('\u{feff}');
        let (document, warnings) = Document::parse(text, &self.variables).map_err(|fault| self.unusable(&fault))?;
        warnings.iter().for_each(|warning| warn(warning));
        Ok(document)
    }

    /// It touches no home.
    pub fn subject(&self, warn: impl Fn(&str)) -> Result<Subject> {
        let mut document = self.document(warn)?;
        for file in &self.skills {
            document.describe(&super::release_of(file)?);
        }
        let (policy, limits, unfinished) =
            document.for_review(Settings::default().limits).map_err(|fault| self.unusable(&fault))?;
        Ok(Subject::new(policy, limits, None, unfinished))
    }

    fn unusable(&self, fault: &str) -> Error {
        Error::Refused(format!("{} cannot be used as a policy: {fault}", self.name))
    }
}

pub async fn subject(host: &Host) -> Result<Subject> {
    let admin = host.running().map(|running| running.admin_listen);
    Ok(Subject::new(host.policy().await?, host.settings.limits.clone(), admin, host.store.unfinished().await?))
}

pub async fn export_policy(host: &Host) -> Result<Document> {
    let policy = match host.store.policy().await {
        // This is how the operator gets to see what was changed.
        Err(altered @ store::Error::PolicyAltered) => {
            host.warn(altered.to_string());
            host.store.unchecked_policy().await?.0
        }
        policy => policy?,
    };
    Ok(Document::of(&policy, &host.settings.limits, &host.store.unfinished().await?))
}

pub async fn inspect_skill(host: &Host, agent: Option<&str>, name: &str) -> Result<Inspection> {
    let subject = subject(host).await?;
    let agent = find_agent(&subject.policy, agent)?;
    let skill = super::find_skill(&subject.policy, agent, name)?;
    Ok(subject.inspect_skill(agent, skill, Some(&host.stored_file(skill.digest).await?)))
}

/// Of one agent, or of all. The audit trail tells what has gone unused for that many days.
pub async fn report(host: &Host, agent: Option<&str>, unused_days: u32) -> Result<Report> {
    let subject = subject(host).await?;
    let agent = only(&subject, agent)?;
    let start = audit::records(host).await?.next().await?.map(|first| first.time);
    let mut usage = Usage::new(unused_days, start);
    audit::grant_records(host).await?.into_iter().for_each(|record| usage.note(record));
    Ok(subject.report(agent, Some(&usage)))
}

/// Of one agent, or of all.
pub fn who_can(subject: &Subject, agent: Option<&str>, search: &Search, warn: impl Fn(&str)) -> Result<Vec<Chain>> {
    subject.unknown_names(search).for_each(|name| warn(&format!("this host has no {name}; check the spelling")));
    for name in subject.unsandboxed_servers(search) {
        warn(&format!(
            "the MCP server {name} runs outside the sandbox, and may reach that too; see `writ who-can --mcp {name}`"
        ));
    }
    Ok(subject.who_can(only(subject, agent)?, search))
}

/// Mounts are kept by their real paths, so a path that is looked for goes through this machine's links first.
pub fn real_path(path: &Path) -> PathBuf {
    super::output_file::resolve(path)
}

/// Reads `[METHOD] URL`.
pub fn parse_request(text: &str) -> std::result::Result<(Option<String>, url::Url), &'static str> {
    let (method, url) =
        text.trim().split_once(' ').map_or((None, text), |(method, url)| (Some(method.to_ascii_uppercase()), url));
    let url = url.trim().parse().ok().filter(url::Url::has_host);
    Ok((method, url.ok_or("expected a URL that starts with https:// or http://")?))
}

/// Without a name, a review is about the whole host.
pub fn only<'a>(subject: &'a Subject, agent: Option<&str>) -> Result<Option<&'a Agent>> {
    agent.map(|name| find_agent(&subject.policy, Some(name))).transpose()
}
