//! Whose signatures the host trusts, and whether it runs anything else.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Error, Host, Removed, Result, check_name, refuse};
use crate::policy::{Publisher, Trust};
use crate::trust::{Fingerprint, PublicKey};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TrustedKey")]
pub struct PublisherView {
    pub name: String,
    pub fingerprint: Fingerprint,
    pub reviewer: bool,
    /// Those that it signed or approved, as `agent/skill`.
    pub skills: Vec<String>,
}

/// What a file needs before it may run.
#[derive(Serialize, JsonSchema)]
pub struct Requirements {
    /// A trusted publisher's signature.
    pub signatures: bool,
    /// A trusted reviewer's approval of it with its grant.
    pub approvals: bool,
}

/// A fingerprint, or a public key in base64.
pub fn parse_key(text: &str) -> std::result::Result<Fingerprint, &'static str> {
    let of_key = |_| PublicKey::try_from(text.trim().to_owned()).map(|key| key.fingerprint());
    text.parse().or_else(of_key).map_err(|_| "expected a fingerprint of 32 hex digits, or a public key in base64")
}

pub async fn list(host: &Host) -> Result<Vec<PublisherView>> {
    let policy = host.policy().await?;
    let view = |(name, Publisher { fingerprint, reviewer }): (&String, &Publisher)| {
        let skills = policy
            .skills_with_agents()
            .filter(|(_, skill)| skill.signer == Some(*fingerprint) || policy.approver(skill) == Some(name))
            .map(|(agent, skill)| format!("{}/{}", agent.name, skill.name()));
        PublisherView { name: name.clone(), fingerprint: *fingerprint, reviewer: *reviewer, skills: skills.collect() }
    };
    Ok(policy.trust.publishers.iter().map(view).collect())
}

pub async fn add(host: &Host, name: &str, publisher: Publisher) -> Result<PublisherView> {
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
    .await?;
    let added = list(host).await?.into_iter().find(|view| view.name == name);
    added.ok_or_else(|| Error::Missing(format!("{name} was removed meanwhile")))
}

pub async fn remove(host: &Host, name: &str) -> Result<Removed> {
    change_trust(host, "publisher.remove", format!("name={name}"), |trust| match trust.publishers.remove(name) {
        Some(_) => Ok(()),
        None => refuse(format!("there is no publisher `{name}`; see `writ publisher list`")),
    })
    .await?;
    Ok(Removed::of(name))
}

pub async fn requirements(host: &Host) -> Result<Requirements> {
    let trust = host.policy().await?.trust;
    Ok(Requirements { signatures: trust.requires_signature, approvals: trust.requires_approval })
}

/// What is `None` stays as it is. Installed skills that lack what is required are then blocked.
pub async fn require(host: &Host, signatures: Option<bool>, approvals: Option<bool>) -> Result<Requirements> {
    let given = [("signatures", signatures), ("approvals", approvals)];
    let detail = Vec::from_iter(given.iter().filter_map(|(name, required)| Some(format!("{name}={}", (*required)?))));
    if detail.is_empty() {
        return refuse("give `signatures`, `approvals` or both");
    }
    change_trust(host, "publisher.require", detail.join(" "), |trust| {
        trust.requires_signature = signatures.unwrap_or(trust.requires_signature);
        trust.requires_approval = approvals.unwrap_or(trust.requires_approval);
        Ok(())
    })
    .await?;
    requirements(host).await
}

async fn change_trust(host: &Host, event: &str, detail: String, edit: impl Fn(&mut Trust) -> Result<()>) -> Result<()> {
    host.change(|_, change| {
        edit(&mut change.draft.trust)?;
        change.record_of_host(event, detail.clone());
        Ok(())
    })
    .await
}
