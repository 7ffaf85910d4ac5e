//! The host's secrets. They can be set and removed, and nothing reads one back.

use serde::Serialize;

use super::change::put;
use super::{Host, Result, check_secret_name, refuse};
use crate::a2a::Timestamp;
use crate::policy::{Policy, Secret};

pub const MAX_SECRET_BYTES: usize = 8_192;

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
        // The same value keeps its seal, which is what approvals are pinned to.
        let same = policy.secret(name).filter(|known| known.expose(&host.master).as_deref() == Some(value));
        let mut secret = same.cloned().unwrap_or_else(|| Secret::seal(name, value, &host.master));
        secret.updated = Timestamp::now();
        put(&mut change.draft.secrets, secret.clone(), |known| known.name == name);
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
        change.draft.secrets.retain(|secret| secret.name != name);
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
            let skills =
                policy.skills_of(agent.id).filter(|skill| skill.grant.secrets().any(|attached| attached == name));
            used_by.extend(skills.map(|skill| format!("skill {}/{}", agent.name, skill.name())));
        }
        Self { name: name.clone(), updated: *updated, used_by }
    }
}
