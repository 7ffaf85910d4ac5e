//! Keys for the operator's own programs.

use serde::Serialize;

use super::{Host, Result, check_name, refuse};
use crate::a2a::Timestamp;
use crate::policy::{ApiKey, KeyScope};
use crate::trust::Token;

#[derive(Serialize)]
pub struct ApiKeyView {
    pub name: String,
    pub scope: KeyScope,
    pub created: Timestamp,
}

pub async fn list(host: &Host) -> Result<Vec<ApiKeyView>> {
    let view = |ApiKey { name, scope, created, .. }: &ApiKey| ApiKeyView {
        name: name.clone(),
        scope: *scope,
        created: *created,
    };
    let mut views: Vec<_> = host.policy().await?.api_keys().map(view).collect();
    views.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(views)
}

pub async fn create(host: &Host, name: &str, scope: KeyScope) -> Result<Token> {
    check_name("an API key", name)?;
    let token = Token::generate();
    host.change(|policy, change| {
        if policy.api_keys().any(|key| key.name == name) {
            return refuse(format!("there is already an API key `{name}`; first run `writ api-key remove {name}`"));
        }
        change.draft.api_keys.push(ApiKey {
            name: name.to_owned(),
            scope,
            token: token.hash(),
            created: Timestamp::now(),
        });
        change.record_of_host("api-key.create", format!("name={name} scope={}", scope.name()));
        Ok(())
    })
    .await?;
    Ok(token)
}

pub async fn remove(host: &Host, name: &str) -> Result<()> {
    host.change(|policy, change| {
        if policy.api_keys().all(|key| key.name != name) {
            return refuse("there is no API key of that name; see `writ api-key list`");
        }
        change.draft.api_keys.retain(|key| key.name != name);
        change.record_of_host("api-key.remove", format!("name={name}"));
        Ok(())
    })
    .await
}
