//! The rules that each tool takes, and what they allow.

use super::{Caller, Owner, Rule, SkillId};
use crate::a2a::text::excerpt;
use crate::artifact::Tool;

const SHARED: &str = "shared";

/// Reads a rule for `tool`, from the command line or a declaration.
pub fn parse(tool: Tool, text: &str) -> Result<Rule, String> {
    let takes = match (tool, text.trim()) {
        (Tool::Kv, SHARED) => return Ok(Rule { text: SHARED.to_owned() }),
        (Tool::Kv, _) => "its only rule is `shared`",
        (Tool::Progress, _) => "it takes no rules",
    };
    Err(format!("`{}` is not a rule for {tool}: {takes}", excerpt(text, 64)))
}

/// The keys that one call to `kv` can reach. A skill's id belongs to one agent.
#[derive(Clone, Debug)]
pub struct KvSpace {
    pub skill: SkillId,
    pub owner: Owner,
}

/// The space that the rules give this caller, and the name of the rule that did.
pub fn kv_space(rules: &[Rule], skill: SkillId, caller: &Caller) -> (KvSpace, &'static str) {
    if rules.iter().any(|rule| rule.text == SHARED) {
        (KvSpace { skill, owner: skill.into() }, SHARED)
    } else {
        (KvSpace { skill, owner: caller.owner() }, "private")
    }
}
