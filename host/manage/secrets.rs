//! The host's secrets. They can be set and removed, and nothing reads one back.

use schemars::JsonSchema;
use serde::Serialize;

use super::change::{Change, put};
use super::{Host, Result, check_secret_name, refuse};
use crate::a2a::Timestamp;
use crate::policy::{Policy, Secret, Skill};
use crate::trust::Scrubber;

pub const MAX_SECRET_BYTES: usize = 8_192;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Secret")]
pub struct SecretView {
    pub name: String,
    pub updated: Timestamp,
    /// Such as `peer main/alice`.
    pub used_by: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct RemovedSecret {
    pub removed: String,
    #[serde(flatten)]
    pub secret: SecretView,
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

/// White space around the value is dropped.
pub async fn set(host: &Host, name: &str, value: &str) -> Result<SecretView> {
    let value = checked_value(value)?;
    let secret = host
        .change(|policy, change| Ok(SecretView::of(policy, &change.put_secret(host, policy, name, value)?)))
        .await?;
    warn_if_short(host, value);
    Ok(secret)
}

pub(super) fn warn_if_short(host: &Host, value: &str) {
    if value.trim().len() < Scrubber::SHORTEST {
        host.warn("a secret this short cannot be told from other text, so it is not scrubbed from messages");
    }
}

/// What uses it stops working until it is set again.
pub async fn remove(host: &Host, name: &str) -> Result<RemovedSecret> {
    let plan = |policy: &Policy, change: &mut Change| {
        check_secret_name(name)?;
        let Some(secret) = policy.secret(name) else {
            return refuse(format!("there is no secret `{name}`; see `writ secret list`"));
        };
        change.remove_secret(name);
        Ok(SecretView::of(policy, secret))
    };
    let secret = host.change(plan).await?;
    for user in &secret.used_by {
        host.warn(format!("the {user} does not work until you run `writ secret set {name}`"));
    }
    Ok(RemovedSecret { removed: name.to_owned(), secret })
}

pub(super) fn checked_value(value: &str) -> Result<&str> {
    let value = value.trim_start_matches('\u{feff}').trim();
    if !(1..=MAX_SECRET_BYTES).contains(&value.len()) || !value.bytes().all(|c| (b' '..=b'~').contains(&c)) {
        return refuse(format!(
            "a secret goes into a header, so it must be one line of 1 to {MAX_SECRET_BYTES} printable ASCII characters"
        ));
    }
    Ok(value)
}

/// Such as `peer main/alice`. A skill's waiting version counts.
pub(super) fn users_of(policy: &Policy, name: &str) -> Vec<String> {
    let is_it = |secret: &Option<String>| secret.as_deref() == Some(name);
    let models = policy.models().filter(|model| is_it(&model.secret));
    let mut users = Vec::from_iter(models.map(|model| format!("model {}", model.name)));
    let servers = policy.mcp_servers().filter(|server| server.transport.secrets().any(|secret| secret == name));
    users.extend(servers.map(|server| server.label()));
    let attaches_it = |skill: &Skill| {
        let waiting = skill.pending.iter().map(|release| &release.grant);
        waiting.chain([&skill.grant]).any(|grant| grant.secrets().any(|attached| attached == name))
    };
    for agent in policy.agents() {
        let peers = policy.peers_of(agent.id).filter(|peer| peer.remote.iter().any(|remote| is_it(&remote.secret)));
        users.extend(peers.map(|peer| format!("peer {}/{}", agent.name, peer.name)));
        let skills = policy.skills_of(agent.id).filter(|skill| attaches_it(skill));
        users.extend(skills.map(|skill| format!("skill {}/{}", agent.name, skill.name())));
    }
    users
}

impl Change<'_> {
    pub(super) fn put_secret(&mut self, host: &Host, policy: &Policy, name: &str, value: &str) -> Result<Secret> {
        check_secret_name(name)?;
        // The same value keeps its seal, which is what approvals are pinned to.
        let same = policy.secret(name).filter(|known| known.expose(&host.master).as_deref() == Some(value));
        let mut secret = same.cloned().unwrap_or_else(|| Secret::seal(name, value, &host.master));
        secret.updated = Timestamp::now();
        put(&mut self.draft.secrets, secret.clone(), |known| known.name == name);
        self.record_of_host("secret.set", format!("name={name}"));
        Ok(secret)
    }

    pub(super) fn remove_secret(&mut self, name: &str) {
        self.draft.secrets.retain(|secret| secret.name != name);
        self.record_of_host("secret.remove", format!("name={name}"));
    }
}

impl SecretView {
    fn of(policy: &Policy, Secret { name, updated, .. }: &Secret) -> Self {
        Self { name: name.clone(), updated: *updated, used_by: users_of(policy, name) }
    }
}
