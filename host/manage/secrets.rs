//! The host's secrets. They can be set and removed, and nothing reads one back.

use serde::Serialize;

use super::{Host, Result, refuse};
use crate::a2a::Timestamp;
use crate::policy::{Policy, Secret};
use crate::store::Edit;

pub const MAX_SECRET_BYTES: usize = 8_192;

#[derive(Serialize)]
pub struct SecretView {
    pub name: String,
    pub updated: Timestamp,
    /// Such as `peer main/alice`.
    pub used_by: Vec<String>,
}

impl Host {
    pub async fn secrets(&self) -> Result<Vec<SecretView>> {
        let policy = self.policy().await?;
        Ok(policy.secrets().map(|secret| SecretView::of(&policy, secret)).collect())
    }

    pub async fn set_secret(&self, name: &str, value: &str) -> Result<SecretView> {
        let is_name =
            (1..=64).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
        if !is_name {
            // Not repeated, since it may be the value given in the wrong place.
            return refuse("a secret's name has up to 64 letters, digits and `-_.`; its value comes on stdin");
        }
        if !(1..=MAX_SECRET_BYTES).contains(&value.len()) || !value.bytes().all(|c| (b' '..=b'~').contains(&c)) {
            return refuse(format!(
                "a secret goes into a header, so it must be one line of 1 to {MAX_SECRET_BYTES} printable ASCII characters"
            ));
        }
        self.change(|policy, change| {
            let secret = Secret::seal(name, value, &self.master);
            change.edits.push(Edit::PutSecret(secret.clone()));
            change.record_of_host("secret.set", format!("name={name}"));
            Ok(SecretView::of(policy, &secret))
        })
        .await
    }

    /// What uses it stops working until it is set again.
    pub async fn remove_secret(&self, name: &str) -> Result<SecretView> {
        self.change(|policy, change| {
            let Some(secret) = policy.secret(name) else {
                return refuse(format!("there is no secret `{name}`; see `writ secret list`"));
            };
            change.edits.push(Edit::RemoveSecret(name.to_owned()));
            change.record_of_host("secret.remove", format!("name={name}"));
            Ok(SecretView::of(policy, secret))
        })
        .await
    }
}

impl SecretView {
    fn of(policy: &Policy, Secret { name, updated, .. }: &Secret) -> Self {
        let mut used_by = Vec::new();
        for agent in policy.agents() {
            let peers = policy
                .peers_of(agent.id)
                .filter(|peer| peer.remote.as_ref().is_some_and(|remote| remote.secret.as_ref() == Some(name)));
            used_by.extend(peers.map(|peer| format!("peer {}/{}", agent.name, peer.name)));
        }
        Self { name: name.clone(), updated: *updated, used_by }
    }
}
