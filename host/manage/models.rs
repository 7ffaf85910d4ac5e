//! The host's language models.

use url::Url;

use super::change::{Change, put};
use super::check_secret_name;
use super::{Error, Host, Removed, Result, check_name, refuse};
use crate::policy::network::Reach;
use crate::policy::{Model, Policy};

pub struct NewModel {
    pub name: String,
    /// The API's base, such as `https://host/v1`, or its `chat/completions`.
    pub url: Url,
    pub id: Option<String>,
    pub secret: Option<String>,
    pub allow_private: bool,
}

pub async fn list(host: &Host) -> Result<Vec<Model>> {
    Ok(host.policy().await?.models().cloned().collect())
}

/// Adds a model, or replaces the one of that name. With no default so far, it becomes that.
pub async fn add(host: &Host, NewModel { name, mut url, id, secret, allow_private }: NewModel) -> Result<Model> {
    check_name("a model", &name)?;
    secret.iter().try_for_each(|name| check_secret_name(name))?;
    let checked = host.egress()?.check(url.as_str(), Reach::of(allow_private));
    checked.map_err(|denial| Error::Refused(format!("the model's URL is not allowed: {denial}")))?;
    let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
    url.set_path(&format!("{}/chat/completions", if url.path() == "/" { "/v1" } else { &base }));
    let model = Model { id: id.unwrap_or_else(|| name.clone()), name, url, secret, allow_private, default: false };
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
                let dropped = secret.into_iter().chain(network);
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
            format!("name={name} origin={origin} secret={secret} allow_private={allow_private}"),
        );
    }
}

fn find_model<'a>(policy: &'a Policy, name: &str) -> Result<&'a Model> {
    policy.model(name).ok_or_else(|| Error::Refused(format!("there is no model `{name}`; see `writ model list`")))
}
