//! What another host needs to take on this one's policy: its text, and the skills' files.

use std::collections::BTreeMap;

use serde::Serialize;

use super::lookup::find_agent;
use super::{Error, Host, Result, reviewing, versions};
use crate::policy::document::Variables;
use crate::trust::Digest;

#[derive(Serialize)]
pub struct ExportedFile {
    /// Two versions of a skill never get the same.
    pub name: String,
    pub digest: Digest,
}

/// Where the value of one of `variables` stands, the text has its name.
pub async fn policy_text(host: &Host, variables: &Variables) -> Result<String> {
    reviewing::export_policy(host).await?.to_toml(variables).map_err(Error::Refused)
}

/// Gives `take` each `SKILL` or `SKILL@VERSION`. With none named, it gets every file that is installed or waits, for one
/// agent or for all.
pub async fn skill_files(
    host: &Host,
    agent: Option<&str>,
    named: &[String],
    mut take: impl FnMut(&str, &[u8]) -> Result<()>,
) -> Result<Vec<ExportedFile>> {
    let mut wanted = BTreeMap::new();
    let mut want = |name: &str, digest: Digest| wanted.insert(format!("{name}-{}.wasm", digest.short()), digest);
    for skill in named {
        let file = versions::installed_file(host, agent, skill).await?;
        want(skill.split('@').next().unwrap_or_default(), file.manifest().digest);
    }
    if named.is_empty() {
        let policy = host.policy().await?;
        let only = agent.map(|name| find_agent(&policy, Some(name))).transpose()?;
        for skill in policy.all_skills().filter(|skill| only.is_none_or(|agent| agent.id == skill.agent)) {
            want(skill.name(), skill.digest);
            want(skill.name(), skill.proposed().digest);
        }
    }
    for (name, digest) in &wanted {
        take(name, host.stored_file(*digest).await?.bytes())?;
    }
    Ok(wanted.into_iter().map(|(name, digest)| ExportedFile { name, digest }).collect())
}
