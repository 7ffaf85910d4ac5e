//! A skill's earlier files: listing them, going back to one, and blocking one.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::install;
use super::install::declaration_of;
use super::lookup::{find_agent, find_skill};
use super::{Consent, Error, Host, Result, SkillView, refuse, skills};
use crate::a2a::Timestamp;
use crate::artifact::{SkillFile, Tool};
use crate::policy::Release;
use crate::review::{self, Comparison};
use crate::trust::{Digest, Fingerprint};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Version")]
pub struct VersionView {
    pub digest: Digest,
    pub version: Option<String>,
    pub added: Timestamp,
    pub signer: Option<Fingerprint>,
    pub declared: Vec<Tool>,
    pub current: bool,
    pub blocked: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Block {
    pub digest: Digest,
    pub blocked: bool,
}

/// Oldest first.
pub async fn list(host: &Host, agent: Option<&str>, name: &str) -> Result<Vec<VersionView>> {
    let policy = host.policy().await?;
    let skill = find_skill(&policy, find_agent(&policy, agent)?, name)?;
    let mut versions = Vec::new();
    for (digest, added) in host.store.skill_versions(skill.id).await? {
        let file = host.stored_file(digest).await?;
        let declaration = file.manifest().declaration.clone().unwrap_or_default();
        let signer = file.manifest().signer;
        let current = digest == skill.digest;
        let blocked = policy.trust.blocked.contains(&digest);
        versions.push(VersionView {
            digest,
            version: declaration.version,
            added,
            signer,
            declared: Vec::from_iter(declaration.tools),
            current,
            blocked,
        });
    }
    Ok(versions)
}

/// `SKILL` is its current file, and `SKILL@WHICH` the one with that version, or whose digest starts so.
pub async fn installed_file(host: &Host, agent: Option<&str>, named: &str) -> Result<Arc<SkillFile>> {
    let (name, which) = named.split_once('@').map_or((named, None), |(name, which)| (name, Some(which)));
    let policy = host.policy().await?;
    let Some(which) = which else {
        return Ok(Arc::new(host.stored_file(find_skill(&policy, find_agent(&policy, agent)?, name)?.digest).await?));
    };
    let is_meant = |view: &&VersionView| {
        view.version.as_deref() == Some(which) || which.len() >= 6 && view.digest.to_string().starts_with(which)
    };
    match Vec::from_iter(list(host, agent, name).await?.iter().filter(is_meant))[..] {
        [only] => Ok(Arc::new(host.stored_file(only.digest).await?)),
        _ => {
            refuse(format!("`{which}` names no one version of {name}; give a digest from `writ skill history {name}`"))
        }
    }
}

/// Each side is as for [`installed_file`].
pub async fn compare(host: &Host, agent: Option<&str>, old: &str, new: &str) -> Result<Comparison> {
    let old = installed_file(host, agent, old).await?;
    let new = installed_file(host, agent, new).await?;
    Ok(review::compare((&release_of(&old)?, Some(&old)), (&release_of(&new)?, Some(&new)), &host.settings.limits))
}

/// The file that a rollback would go to: `SKILL@WHICH`, or else the last one in use before this that is not blocked.
pub async fn earlier_file(host: &Host, agent: Option<&str>, name: &str) -> Result<Arc<SkillFile>> {
    if name.contains('@') {
        return installed_file(host, agent, name).await;
    }
    let policy = host.policy().await?;
    let skill = find_skill(&policy, find_agent(&policy, agent)?, name)?;
    let earlier = skill.earlier.iter().rev().find(|digest| !policy.trust.blocked.contains(digest));
    let none =
        || Error::Refused(format!("{name} has no earlier version to go back to; see `writ skill history {name}`"));
    Ok(Arc::new(host.stored_file(*earlier.ok_or_else(none)?).await?))
}

/// Like an upgrade, except that another rollback goes further back, not to the file that was left.
pub async fn roll_back(host: &Host, agent: Option<&str>, file: &Arc<SkillFile>, consent: Consent) -> Result<SkillView> {
    let name = host
        .change(|policy, change| {
            let agent = find_agent(policy, agent)?;
            let mut skill = install::plan_skill(host, policy, agent, file, consent)?;
            let left = find_skill(policy, agent, &declaration_of(file)?.name)?;
            skill.earlier = left.earlier.iter().copied().take_while(|earlier| *earlier != skill.digest).collect();
            Ok(change.install_as("skill.rollback", agent, file, skill))
        })
        .await?;
    skills::changed(host, agent, &name).await
}

/// For every agent. `named` is a whole digest, or as for [`installed_file`].
pub async fn set_blocked(host: &Host, agent: Option<&str>, named: &str, blocked: bool) -> Result<Block> {
    let digest = match Digest::try_from(named.to_owned()) {
        Ok(digest) => digest,
        Err(_) => installed_file(host, agent, named).await?.manifest().digest,
    };
    host.change(|_, change| {
        change.is_meant_to_stop = blocked;
        let trust = &mut change.draft.trust;
        if !blocked && !trust.blocked.remove(&digest) {
            return refuse(format!("{} is not blocked; see `writ skill history SKILL`", digest.short()));
        }
        trust.blocked.extend(blocked.then_some(digest));
        change.record_of_host(if blocked { "skill.block" } else { "skill.unblock" }, format!("digest={digest}"));
        Ok(Block { digest, blocked })
    })
    .await
}

/// Of a file that could be installed, with no grant.
pub fn release_of(file: &SkillFile) -> Result<Release> {
    declaration_of(file).map(|_| Release::default().on_file(file.manifest()))
}
