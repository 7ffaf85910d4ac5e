//! The host's language models.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::Url;

use super::change::{Change, put};
use super::check_secret_name;
use super::{Error, Host, Removed, Result, check_name, refuse, secrets};
use crate::client::model::check_option;
use crate::policy::network::Reach;
use crate::policy::url_pattern::can_carry_a_secret;
use crate::policy::{Model, Policy};

pub struct NewModel {
    pub name: String,
    /// The API's base, such as `https://host/v1`, or its `chat/completions`.
    pub url: Url,
    pub id: Option<String>,
    pub secret: Option<String>,
    pub header: Option<String>,
    pub options: BTreeMap<String, Value>,
    pub allow_private: bool,
}

pub async fn list(host: &Host) -> Result<Vec<Model>> {
    Ok(host.policy().await?.models().cloned().collect())
}

/// Adds a model, or replaces the one of that name. With no default so far, it becomes that.
pub async fn add(host: &Host, new: NewModel) -> Result<Model> {
    let NewModel { name, mut url, id, secret, header, options, allow_private } = new;
    check_name("a model", &name)?;
    let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
    url.set_path(&format!("{}/chat/completions", if url.path() == "/" { "/v1" } else { &base }));
    let id = id.unwrap_or_else(|| name.clone());
    let model = Model { id, name, url, secret, header, options, allow_private, default: false };
    check(host, &model)?;
    check_holds_no_secret(host, &model.options).await?;
    let (model, lacks_secret) = host
        .change(|policy, change| {
            let model = Model {
                default: policy.default_model().is_none_or(|default| default.name == model.name),
                ..model.clone()
            };
            if let Some(old) = policy.model(&model.name) {
                let secret =
                    old.secret.as_ref().filter(|_| model.secret.is_none()).map(|name| format!("--secret {name}"));
                let network = (old.allow_private && !model.allow_private).then(|| "--allow-private".to_owned());
                let header =
                    old.header.as_ref().filter(|_| model.header.is_none()).map(|name| format!("--header {name}"));
                let options = old.options.keys().filter(|key| !model.options.contains_key(*key));
                let dropped =
                    secret.into_iter().chain(network).chain(header).chain(options.map(|key| format!("--option {key}")));
                change.losses.extend(dropped.map(|term| format!("it drops {term} from the model {}", model.name)));
            }
            put(&mut change.draft.models, model.clone(), |known| known.name == model.name);
            change.record_model(&model);
            let lacks_secret = model.secret.as_ref().is_some_and(|name| policy.secret(name).is_none());
            Ok((model, lacks_secret))
        })
        .await?;
    if let Some(name) = model.secret.as_ref().filter(|_| lacks_secret) {
        host.warn(format!("skills that use it are blocked until you run `writ secret set {name}`"));
    }
    Ok(model)
}

/// Options are shown, exported and recorded.
pub(super) async fn check_holds_no_secret(host: &Host, options: &BTreeMap<String, Value>) -> Result<()> {
    let options = json!(options).to_string();
    if secrets::scrub(host, &options).await? != options {
        return refuse("an option holds a secret, and options are shown and exported; give the key with --secret NAME");
    }
    Ok(())
}

/// Reads `KEY=VALUE`. A value that is no JSON is a string.
pub fn parse_option(text: &str) -> std::result::Result<(String, Value), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    let (key, value) = pair.ok_or("expected KEY=VALUE, such as reasoning_effort=low")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

pub(super) fn check(host: &Host, Model { url, secret, header, options, allow_private, .. }: &Model) -> Result<()> {
    fn has_null(value: &Value) -> bool {
        let inner =
            value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|it| it.values()));
        value.is_null() || inner.into_iter().any(has_null)
    }
    secret.iter().try_for_each(|name| check_secret_name(name))?;
    let checked = host.egress()?.check(url.as_str(), Reach::of(*allow_private));
    checked.map_err(|denial| Error::Refused(format!("the model's URL is not allowed: {denial}")))?;
    if let Some(header) = header.as_ref().filter(|name| secret.is_none() || !can_carry_a_secret(name)) {
        return refuse(format!(
            "`{header}` cannot carry the model's key; give --secret NAME, and a header such as api-key"
        ));
    }
    for (key, value) in options {
        check_option(key, value).map_err(Error::Refused)?;
        if !value.is_null() && has_null(value) {
            return refuse(format!(
                "the option {key} has a `null` inside, which a policy file cannot hold; leave that key out"
            ));
        }
    }
    Ok(())
}

/// Skills that use it are blocked. None is moved to another model, which the operator may trust less.
pub async fn remove(host: &Host, name: &str) -> Result<Removed> {
    host.change(|policy, change| {
        if find_model(policy, name)?.default && policy.models().count() > 1 {
            return refuse(format!("{name} is the default model; first choose another with `writ model default NAME`"));
        }
        change.draft.models.retain(|model| model.name != name);
        change.record_of_host("model.remove", format!("name={name}"));
        Ok(Removed::of(name))
    })
    .await
}

pub async fn set_default(host: &Host, name: &str) -> Result<Model> {
    host.change(|policy, change| {
        let chosen = Model { default: true, ..find_model(policy, name)?.clone() };
        change.draft.models.iter_mut().for_each(|model| model.default = model.name == name);
        change.record_of_host("model.default", format!("name={name}"));
        Ok(chosen)
    })
    .await
}

impl Change<'_> {
    pub(super) fn record_model(&mut self, model: &Model) {
        let Model { name, url, secret, allow_private, .. } = model;
        let origin = url.origin().ascii_serialization();
        let secret = secret.as_deref().unwrap_or_default();

        self.record_of_host(
            "model.add",
            format!("name={name} origin={origin} secret={secret} allow_private={allow_private}{}", model.flags()),
        );
    }
}

pub(super) fn find_model<'a>(policy: &'a Policy, name: &str) -> Result<&'a Model> {
    policy.model(name).ok_or_else(|| Error::Refused(format!("there is no model `{name}`; see `writ model list`")))
}
