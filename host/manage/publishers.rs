//! Whose signatures the host trusts, and whether it runs anything else.

use serde::Serialize;

use super::{Host, Result, check_name, refuse};
use crate::policy::{Publisher, Trust};
use crate::trust::Fingerprint;

#[derive(Serialize)]
pub struct PublisherView {
    pub name: String,
    pub fingerprint: Fingerprint,
    pub reviewer: bool,
    /// Those that it signed or approved, as `agent/skill`.
    pub skills: Vec<String>,
}

pub async fn list(host: &Host) -> Result<Vec<PublisherView>> {
    let policy = host.policy().await?;
    let view = |(name, Publisher { fingerprint, reviewer }): (&String, &Publisher)| {
        let skills = policy.agents().flat_map(|agent| policy.skills_of(agent.id).map(move |skill| (agent, skill)));
        let skills = skills
            .filter(|(_, skill)| skill.signer == Some(*fingerprint) || policy.approver(skill) == Some(name))
            .map(|(agent, skill)| format!("{}/{}", agent.name, skill.name()));
        PublisherView { name: name.clone(), fingerprint: *fingerprint, reviewer: *reviewer, skills: skills.collect() }
    };
    Ok(policy.trust.publishers.iter().map(view).collect())
}

pub async fn add(host: &Host, name: &str, publisher: Publisher) -> Result<()> {
    check_name("a publisher", name)?;
    change_trust(
        host,
        "publisher.add",
        format!("name={name} fingerprint={} reviewer={}", publisher.fingerprint, publisher.reviewer),
        |trust| match trust
            .publishers
            .iter()
            .find(|(known, other)| *known == name || other.fingerprint == publisher.fingerprint)
        {
            Some((known, _)) => {
                refuse(format!("{known} has that name or key already; first run `writ publisher remove {known}`"))
            }
            None => {
                trust.publishers.insert(name.to_owned(), publisher.clone());
                Ok(())
            }
        },
    )
    .await
}

pub async fn remove(host: &Host, name: &str) -> Result<()> {
    change_trust(host, "publisher.remove", format!("name={name}"), |trust| match trust.publishers.remove(name) {
        Some(_) => Ok(()),
        None => refuse(format!("there is no publisher `{name}`; see `writ publisher list`")),
    })
    .await
}

/// Installed skills that no trusted publisher signed are then blocked.
pub async fn require_signatures(host: &Host, required: bool) -> Result<()> {
    change_trust(host, "publisher.require", format!("signatures={required}"), |trust| {
        trust.requires_signature = required;
        Ok(())
    })
    .await
}

/// Installed skills that no trusted reviewer approved are then blocked.
pub async fn require_approvals(host: &Host, required: bool) -> Result<()> {
    change_trust(host, "publisher.require", format!("approvals={required}"), |trust| {
        trust.requires_approval = required;
        Ok(())
    })
    .await
}

pub(super) async fn change_trust(
    host: &Host,
    event: &str,
    detail: String,
    edit: impl Fn(&mut Trust) -> Result<()>,
) -> Result<()> {
    host.change(|_, change| {
        edit(&mut change.draft.trust)?;
        change.record_of_host(event, detail.clone());
        Ok(())
    })
    .await
}
