//! What a review is about: this host, or an exported policy in its place.

use std::path::Path;

use super::audit;
use super::{Error, Host, Result, read_text};
use crate::artifact::Size;
use crate::config::Settings;
use crate::policy::document::Document;
use crate::review::{Inspection, Subject, Usage};
use crate::store;

const MAX_POLICY: Size = Size::mib(256);

pub fn read_policy(path: &Path) -> Result<Document> {
    Document::parse(&read_text(path, MAX_POLICY)?).map_err(unusable(path))
}

/// It touches no home.
pub fn subject_of(path: &Path) -> Result<Subject> {
    let (policy, limits, unfinished) =
        read_policy(path)?.for_review(Settings::default().limits).map_err(unusable(path))?;
    Ok(Subject::new(policy, limits, None, unfinished))
}

pub async fn subject(host: &Host) -> Result<Subject> {
    let admin = host.running().map(|running| running.admin_listen);
    Ok(Subject::new(host.policy().await?, host.settings.limits.clone(), admin, host.store.unfinished().await?))
}

pub async fn export_policy(host: &Host) -> Result<Document> {
    let policy = match host.store.policy().await {
        // This is how the operator gets to see what was changed.
        Err(altered @ store::Error::PolicyAltered) => {
            (host.warn)(&altered.to_string());
            host.store.unchecked_policy().await?.0
        }
        policy => policy?,
    };
    Ok(Document::of(&policy, &host.settings.limits, &host.store.unfinished().await?))
}

pub async fn inspect_skill(host: &Host, agent: Option<&str>, name: &str) -> Result<Inspection> {
    let subject = subject(host).await?;
    let agent = super::find_agent(&subject.policy, agent)?;
    let skill = super::find_skill(&subject.policy, agent, name)?;
    Ok(subject.inspect_skill(agent, skill, Some(&host.stored_file(skill.digest).await?)))
}

/// Reads the whole audit trail.
pub async fn usage(host: &Host, days: u32) -> Result<Usage> {
    let mut usage = Usage::new(days);
    let mut records = audit::records(host).await?;
    while let Some(record) = records.next().await? {
        usage.note(record);
    }
    Ok(usage)
}

fn unusable(path: &Path) -> impl FnOnce(String) -> Error {
    move |fault| Error::Refused(format!("{} cannot be used as a policy: {fault}", path.display()))
}
