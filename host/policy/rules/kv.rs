//! Which keys a call to `kv` can reach.

use crate::policy::{Owner, Policy, Rule, SkillId};

pub(super) const SHARED: &str = "shared";

/// The keys that one call to `kv` can reach. A skill's id belongs to one agent.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct KvSpace {
    pub skill: SkillId,
    pub owner: Owner,
    /// Empty unless the space belongs to one context.
    pub context: String,
}

impl KvSpace {
    /// The private space of a task. Anonymous visitors are one peer, so each of their contexts has its own.
    pub fn of_task(policy: &Policy, skill: SkillId, owner: Owner, context: &str) -> Self {
        let is_anonymous = policy.owning_peer(owner).is_some_and(|peer| peer.anonymous);
        Self { skill, owner, context: if is_anonymous { context.to_owned() } else { String::new() } }
    }

    /// The space that `rules` give a task whose private one this is, and the name of the rule that did.
    pub fn under(&self, rules: &[Rule]) -> (Self, &'static str) {
        if shares_keys(rules) {
            (Self { skill: self.skill, owner: self.skill.into(), context: String::new() }, SHARED)
        } else {
            (self.clone(), "private")
        }
    }
}

/// Whether these rules for `kv` let every caller see the same keys.
pub fn shares_keys(rules: &[Rule]) -> bool {
    rules.iter().any(|rule| rule.text == SHARED)
}
