//! Granting and revoking a skill's tools and rules.

use super::change::Change;
use super::{Error, Host, Result, refuse};
use crate::artifact::Tool;
use crate::policy::{Agent, Rule, Skill, rules};

impl Host {
    pub async fn grant(&self, agent: Option<&str>, name: &str, tool: Tool, rules: &[String]) -> Result<()> {
        self.change_skill(agent, name, |agent, mut skill, change| {
            add_grant(&mut skill, tool, rules)?;
            change.put_grant("grant", agent, &skill, tool, rules);
            change.compile.push(skill);
            Ok(())
        })
        .await
    }

    /// With rules, takes away those rules. Without, takes away the tool, which blocks the skill.
    pub async fn revoke(&self, agent: Option<&str>, name: &str, tool: Tool, rules: &[String]) -> Result<()> {
        let parsed = parse_rules(tool, rules)?;
        self.change_skill(agent, name, |agent, mut skill, change| {
            if parsed.is_empty() && !skill.grant.remove_tool(tool) {
                return refuse(format!("{name} has no grant of {tool}; see `writ inspect {name}`"));
            }
            if let Some(rule) = parsed.iter().find(|rule| !skill.grant.remove_rule(tool, rule)) {
                return refuse(format!("{name} has no {tool} rule `{rule}`; see `writ inspect {name}`"));
            }
            change.put_grant("revoke", agent, &skill, tool, rules);
            Ok(())
        })
        .await
    }
}

/// Only a declared tool can be granted: nothing else would ever be linked.
pub(super) fn add_grant(skill: &mut Skill, tool: Tool, rules: &[String]) -> Result<()> {
    if !skill.declaration.tools.contains(&tool) {
        return refuse(format!(
            "{} does not declare {tool}; its author must list it in `required_tools` first",
            skill.name()
        ));
    }
    skill.grant.add(tool, parse_rules(tool, rules)?);
    Ok(())
}

impl Change {
    fn put_grant(&mut self, event: &str, agent: &Agent, skill: &Skill, tool: Tool, rules: &[String]) {
        let record = self.put_skill(event, agent, skill);
        (record.tool, record.rule) = (Some(tool.to_string()), (!rules.is_empty()).then(|| rules.join("; ")));
    }
}

fn parse_rules(tool: Tool, texts: &[String]) -> Result<Vec<Rule>> {
    texts.iter().map(|text| rules::parse(tool, text).map_err(Error::Refused)).collect()
}
