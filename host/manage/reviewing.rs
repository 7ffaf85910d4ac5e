//! What a review is about: this host, or an exported policy in its place.

use std::path::Path;

use super::{Error, Host, Result, read_text};
use crate::artifact::Size;
use crate::config::Settings;
use crate::policy::document::Document;
use crate::review::{Inspection, Subject, Usage};

const MAX_POLICY: Size = Size::mib(256);

pub fn read_policy(path: &Path) -> Result<Document> {
    Document::parse(&read_text(path, MAX_POLICY)?).map_err(unusable(path))
}

/// It touches no home.
pub fn subject_of(path: &Path) -> Result<Subject> {
    let (policy, limits) = read_policy(path)?.for_review(Settings::default().limits).map_err(unusable(path))?;
    Ok(Subject { policy, limits, admin: None })
}

impl Host {
    pub async fn subject(&self) -> Result<Subject> {
        let admin = self.running().map(|running| running.admin_listen);
        Ok(Subject { policy: self.policy().await?, limits: self.settings.limits.clone(), admin })
    }

    pub async fn export_policy(&self) -> Result<Document> {
        Ok(Document::of(&self.policy().await?, &self.settings.limits))
    }

    pub async fn inspect_skill(&self, agent: Option<&str>, name: &str) -> Result<Inspection> {
        let subject = self.subject().await?;
        let agent = super::find_agent(&subject.policy, agent)?;
        let skill = super::find_skill(&subject.policy, agent, name)?;
        Ok(subject.inspect_skill(agent, skill, Some(self.stored_file(skill.digest).await?.manifest())))
    }

    /// Reads the whole audit trail.
    pub async fn usage(&self, days: u32) -> Result<Usage> {
        let (mut usage, mut records) = (Usage::new(days), self.records().await?);
        while let Some(record) = records.next().await? {
            usage.note(record);
        }
        Ok(usage)
    }
}

fn unusable(path: &Path) -> impl FnOnce(String) -> Error {
    move |fault| Error::Refused(format!("{} cannot be used as a policy: {fault}", path.display()))
}
