//! The host's secrets. They can be set and removed, and nothing reads one back.

use serde::Serialize;

use super::{Host, Result, refuse};
use crate::a2a::Timestamp;
use crate::artifact::Tool;
use crate::policy::{Policy, Rule, Secret};
use crate::store::Edit;

pub const MAX_SECRET_BYTES: usize = 8_192;
/// Shorter than tokens and API keys are, so that one given in place of its name is refused, not recorded.
const MAX_NAME_BYTES: usize = 30;

#[derive(Serialize)]
pub struct SecretView {
    pub name: String,
    pub updated: Timestamp,
    /// Such as `peer main/alice`.
    pub used_by: Vec<String>,
}

pub async fn list(host: &Host) -> Result<Vec<SecretView>> {
    let policy = host.policy().await?;
    Ok(policy.secrets().map(|secret| SecretView::of(&policy, secret)).collect())
}

/// `text` without any secret or token of the host's.
pub async fn scrub(host: &Host, text: &str) -> Result<String> {
    let client = host.client().await?;
    Ok(client.scrubber(&*client.policy.current().await?).text(text).into_owned())
}

pub async fn set(host: &Host, name: &str, value: &str) -> Result<SecretView> {
    check_secret_name(name)?;
    if !(1..=MAX_SECRET_BYTES).contains(&value.len()) || !value.bytes().all(|c| (b' '..=b'~').contains(&c)) {
        return refuse(format!(
            "a secret goes into a header, so it must be one line of 1 to {MAX_SECRET_BYTES} printable ASCII characters"
        ));
    }
    host.change(|policy, change| {
        let secret = Secret::seal(name, value, &host.master);
        change.edits.push(Edit::PutSecret(secret.clone()));
        change.record_of_host("secret.set", format!("name={name}"));
        Ok(SecretView::of(policy, &secret))
    })
    .await
}

/// What uses it stops working until it is set again.
pub async fn remove(host: &Host, name: &str) -> Result<SecretView> {
    host.change(|policy, change| {
        check_secret_name(name)?;
        let Some(secret) = policy.secret(name) else {
            return refuse(format!("there is no secret `{name}`; see `writ secret list`"));
        };
        change.edits.push(Edit::RemoveSecret(name.to_owned()));
        change.record_of_host("secret.remove", format!("name={name}"));
        Ok(SecretView::of(policy, secret))
    })
    .await
}

impl SecretView {
    fn of(policy: &Policy, Secret { name, updated, .. }: &Secret) -> Self {
        let models = policy.models().filter(|model| model.secret.as_ref() == Some(name));
        let mut used_by: Vec<String> = models.map(|model| format!("model {}", model.name)).collect();
        for agent in policy.agents() {
            let peers = policy
                .peers_of(agent.id)
                .filter(|peer| peer.remote.as_ref().is_some_and(|remote| remote.secret.as_ref() == Some(name)));
            used_by.extend(peers.map(|peer| format!("peer {}/{}", agent.name, peer.name)));
            let attaches = |rule: &Rule| rule.secret.as_ref().is_some_and(|secret| secret.name == *name);
            let skills = policy
                .skills_of(agent.id)
                .filter(|skill| skill.grant.rules(Tool::Http).unwrap_or_default().iter().any(attaches));
            used_by.extend(skills.map(|skill| format!("skill {}/{}", agent.name, skill.name())));
        }
        Self { name: name.clone(), updated: *updated, used_by }
    }
}

pub(super) fn check_secret_name(name: &str) -> Result<()> {
    if (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c))
    {
        return Ok(());
    }
    // Not repeated, since it may be the value given in the wrong place.
    refuse(format!(
        "a secret's name has up to {MAX_NAME_BYTES} letters, digits and `-_.`; its value goes to `writ secret set NAME` on stdin"
    ))
}
