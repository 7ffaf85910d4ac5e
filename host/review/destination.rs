//! Where a skill's tools lead.

use serde::Serialize;
use url::Url;

use crate::artifact::Tool;
use crate::policy::rules::shares_keys;
use crate::policy::rules::url::Pattern;
use crate::policy::{Policy, Rule, Skill};

#[derive(Clone, Debug, Serialize)]
pub struct Destination {
    pub tool: Tool,
    /// An origin, a folder, `model NAME`, `peer NAME`, the stored keys, or the caller.
    #[serde(rename = "destination")]
    pub name: String,
    pub rule: Option<String>,
    /// The one that the host attaches on the way there.
    pub secret: Option<String>,
    pub allow_private: bool,
    /// Of a model, or of a peer's card.
    #[serde(skip)]
    pub(super) url: Option<Url>,
}

/// Through the tools that are linked and granted, and to the peers that may be called now.
pub(super) fn destinations(policy: &Policy, skill: &Skill) -> Vec<Destination> {
    let mut found = Vec::new();
    for (tool, rules) in skill.imported.iter().filter_map(|tool| Some((*tool, skill.grant.rules(*tool)?))) {
        let to = |name: &str, rule: Option<&Rule>| Destination {
            tool,
            name: name.to_owned(),
            rule: rule.map(|rule| rule.text().to_owned()),
            secret: rule.and_then(|rule| Some(rule.secret.as_ref()?.name.clone())),
            allow_private: rule.is_some_and(|rule| rule.allow_private),
            url: None,
        };
        match tool {
            Tool::Progress => found.push(to("its caller", None)),
            Tool::Kv if shares_keys(rules) => found.push(to("keys that all callers share", rules.first())),
            Tool::Kv => found.push(to("each caller's own keys", None)),
            Tool::FsRead | Tool::FsWrite => {
                found.extend(rules.iter().filter_map(|rule| Some(to(rule.text().split_once('=')?.1, Some(rule)))));
            }
            Tool::Http => {
                let origin = |rule: &Rule| Some(to(Pattern::parse(rule.text()).ok()?.origin(), Some(rule)));
                found.extend(rules.iter().filter_map(origin));
            }
            Tool::Llm => found.extend(policy.granted_model(rules).map(|model| Destination {
                secret: model.secret.clone(),
                allow_private: model.allow_private,
                url: Some(model.url.clone()),
                ..to(&format!("model {}", model.name), rules.first())
            })),
            Tool::A2aSend => found.extend(rules.iter().filter_map(|rule| {
                let route = policy.permit_call(skill.agent, policy.peer_named(skill.agent, rule.text())?.id).ok()?;
                Some(Destination {
                    secret: route.remote.secret,
                    allow_private: route.peer.allow_private,
                    url: Some(route.remote.card_url),
                    ..to(&format!("peer {}", route.peer.name), Some(rule))
                })
            })),
        }
    }
    found
}

impl Destination {
    /// Its rule, secret and network, in words.
    pub fn terms(&self) -> String {
        let secret = self.secret.as_ref().map(|name| format!("with the secret {name}"));
        let private = self.allow_private.then(|| "private network".to_owned());
        Vec::from_iter([self.rule.clone(), secret, private].into_iter().flatten()).join(", ")
    }

    pub(super) fn leaves_the_host(&self) -> bool {
        matches!(self.tool, Tool::Http | Tool::Llm | Tool::A2aSend)
    }

    /// Whether it holds what a caller could not have read by itself.
    pub(super) fn is_private(&self) -> bool {
        match self.tool {
            Tool::FsRead => true,
            Tool::Kv => self.rule.is_some(),
            Tool::Http => self.secret.is_some() || self.allow_private,
            _ => false,
        }
    }

    /// Whether it can change what someone other than the caller sees.
    pub(super) fn is_written(&self) -> bool {
        match (self.tool, &self.rule) {
            (Tool::FsWrite | Tool::A2aSend, _) | (Tool::Kv, Some(_)) => true,
            (Tool::Http, Some(rule)) => !Pattern::parse(rule).is_ok_and(|pattern| pattern.only_reads()),
            _ => false,
        }
    }
}
