//! Where one rule leads, and what can pass that way. Findings are worked out from these alone.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::mount::Mount;
use super::{Policy, Rule, Skill};
use crate::artifact::Tool;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Flow {
    pub tool: Tool,
    /// An origin, a folder, `model NAME`, `peer NAME`, `MCP server NAME`, the stored keys, or the caller.
    pub destination: String,
    pub rule: Option<String>,
    /// The one that the host attaches on the way there.
    pub secret: Option<String>,
    /// A program may get several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_secrets: Vec<String>,
    pub allow_private: bool,
    /// A person confirms each action that goes this way.
    pub confirm: bool,
    /// On the operator's word, its answers steer nothing.
    pub trusted: bool,
    #[serde(flatten)]
    pub effects: Effects,
    pub is_the_caller: bool,
    /// What goes there can steer the skill.
    #[serde(skip)]
    pub is_model: bool,
    #[serde(skip)]
    pub peer: Option<String>,
    /// The server, and the tool.
    #[serde(skip)]
    pub mcp_tool: Option<(String, String)>,
    /// The arguments that say where a call to that tool lands, if the rule names them.
    #[serde(skip)]
    pub targets: Option<BTreeSet<String>>,
    #[serde(skip)]
    pub mount: Option<Mount>,
    /// The widest wildcard of the rule.
    #[serde(skip)]
    pub breadth: Option<Breadth>,
    /// If the rule reaches one URL and no other.
    #[serde(skip)]
    pub only_url: Option<Url>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Effects {
    /// It gives what a caller could not have read by itself.
    pub reads_private: bool,
    /// It gives text that neither the operator nor the caller wrote.
    pub reads_untrusted: bool,
    /// Data leaves the host.
    pub sends: bool,
    /// It can change what someone other than the caller sees.
    pub changes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breadth {
    Hosts,
    Methods,
    Paths,
}

impl Flow {
    pub(super) fn new(tool: Tool, destination: &str, rule: Option<&Rule>, effects: Effects) -> Self {
        let trusted = rule.is_some_and(|rule| rule.terms.trusted);
        Self {
            tool,
            destination: destination.to_owned(),
            rule: rule.map(|rule| rule.text().to_owned()),
            secret: rule.and_then(|rule| Some(rule.terms.secret.as_ref()?.name.clone())),
            allow_private: rule.is_some_and(|rule| rule.terms.allow_private),
            confirm: rule.is_some_and(|rule| rule.terms.confirm),
            trusted,
            targets: rule.and_then(|rule| rule.terms.targets.clone()),
            effects: Effects { reads_untrusted: effects.reads_untrusted && !trusted, ..effects },
            is_the_caller: false,
            is_model: false,
            peer: None,
            other_secrets: Vec::new(),
            mcp_tool: None,
            mount: None,
            breadth: None,
            only_url: None,
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        self.secret.iter().chain(&self.other_secrets)
    }

    /// Its rule, secrets and network, in words.
    pub fn terms(&self) -> String {
        let read_only = (self.mcp_tool.is_some() && !self.effects.changes).then(|| "read-only".to_owned());
        let secrets = self.secrets().map(|name| format!("with the secret {name}"));
        let private = self.allow_private.then(|| "private network".to_owned());
        let confirm = self.confirm.then(|| "confirmed by a person".to_owned());
        let trusted = self.trusted.then(|| "trusted".to_owned());
        let targets = self.targets.as_ref().map(|names| match names.is_empty() {
            true => "no argument is a target".to_owned(),
            false => format!("lands where {} says", Vec::from_iter(names.iter().map(String::as_str)).join(" or ")),
        });
        let words = self.rule.clone().into_iter().chain(read_only).chain(targets).chain(secrets).chain(private);
        Vec::from_iter(words.chain(trusted).chain(confirm)).join(", ")
    }
}

impl Policy {
    /// Through the tools that are both linked and granted.
    pub fn flows(&self, skill: &Skill) -> Vec<Flow> {
        let granted = skill.imported.iter().filter_map(|tool| Some((tool.capability(), skill.grant.rules(*tool)?)));
        granted.flat_map(|(capability, rules)| capability.flows(self, skill, rules)).collect()
    }
}
