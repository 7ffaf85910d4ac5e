//! Granting and revoking a skill's tools and rules.

use std::path::{Path, PathBuf};

use super::approvals::amend;
use super::change::Change;
use super::lookup::{find_agent, find_skill};
use super::{Error, Host, Result, SkillView, mcp_servers, refuse, skills};
use crate::artifact::Tool;
use crate::policy::{Agent, GrantRequest, Granting, Policy, Rule, Skill};

pub async fn grant(host: &Host, agent: Option<&str>, name: &str, request: &GrantRequest) -> Result<SkillView> {
    let plan = |policy: &Policy, change: &mut Change| {
        let agent = find_agent(policy, agent)?;
        let add = |skill: &mut Skill| add_grant(host, policy, agent, skill, request);
        let (skill, granted) = amend(policy, find_skill(policy, agent, name)?, add)?;
        change.put_grant("grant", agent, &skill, request.tool, &granted);
        let all = skill.proposed().grant.rules(request.tool).unwrap_or_default().to_vec();
        let (new, earlier): (Vec<_>, Vec<_>) = all.iter().partition(|rule| granted.contains(&rule.to_string()));
        let idle = earlier.iter().filter_map(|rule| made_idle(rule, new.iter().copied()));
        let idle = idle.chain(new.iter().filter_map(|rule| made_idle(rule, all.iter())));
        let idle = idle.filter(|_| !request.rules.is_empty());
        let hinted = new.iter().filter_map(|rule| mcp_servers::contrary_hint(policy, rule));
        let exempted = new.iter().filter_map(|rule| exemption(rule, &all));
        Ok(Vec::from_iter(idle.chain(hinted).chain(exempted)))
    };
    host.change(plan).await?.iter().for_each(|warning| host.warn(warning));
    skills::changed(host, agent, name).await
}

/// Whoever adds a narrower rule often means it to take the wider one's place.
fn made_idle<'a>(rule: &Rule, mut others: impl Iterator<Item = &'a Rule>) -> Option<String> {
    let wider = others.find(|other| *other != rule && other.encloses(rule) && other.terms == rule.terms)?;
    Some(format!(
        "the rule `{}` allows all that `{}` does; to keep to the second, revoke the first",
        wider.text(),
        rule.text()
    ))
}

fn exemption(rule: &Rule, all: &[Rule]) -> Option<String> {
    let outer = all.iter().find(|other| other.terms.confirm && !rule.terms.confirm && other.encloses(rule))?;
    Some(format!("nobody is asked about what `{}` allows, although `{}` has --confirm", rule.text(), outer.text()))
}

/// With rules, takes away those rules; a mount may go by its name. Without, takes away the tool. Older versions on which
/// tasks have not ended lose it too, also where only they have it.
pub async fn revoke(host: &Host, agent: Option<&str>, name: &str, tool: Tool, texts: &[String]) -> Result<SkillView> {
    let meant = if texts.is_empty() { vec![None] } else { texts.iter().map(|text| Some(text.as_str())).collect() };
    let protected = host.protected();
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let granting = Granting { policy, agent, protected: &protected, real_folder };
        let mut skill = find_skill(policy, agent, name)?.clone();
        for text in &meant {
            let missing = || match text {
                Some(text) => refuse(format!("{name} has no {tool} rule `{text}`; see `writ inspect {name}`")),
                None => refuse(format!("{name} has no grant of {tool}; see `writ inspect {name}`")),
            };
            let mut was_retired = false;
            for retired in &mut skill.retired {
                let before = retired.grant.clone();
                was_retired |= granting.revoke(&mut retired.grant, tool, *text);
                if !before.covers(&retired.grant) {
                    retired.grant.remove_tool(tool);
                }
            }
            let take =
                |skill: &mut Skill| if granting.revoke(&mut skill.grant, tool, *text) { Ok(()) } else { missing() };
            match amend(policy, &skill, take) {
                Ok((amended, ())) => skill = amended,
                Err(error) if !was_retired => return Err(error),
                Err(_) => {}
            }
        }
        change.is_meant_to_stop = true;
        change.put_grant("revoke", agent, &skill, tool, texts);
        Ok(())
    })
    .await?;
    skills::changed(host, agent, name).await
}

/// Returns the rules as they are kept.
pub(super) fn add_grant(
    host: &Host,
    policy: &Policy,
    agent: &Agent,
    skill: &mut Skill,
    request: &GrantRequest,
) -> Result<Vec<String>> {
    let granted = Granting { policy, agent, protected: &host.protected(), real_folder }.grant(skill, request);
    Ok(granted.map_err(Error::Refused)?.iter().map(Rule::to_string).collect())
}

impl Change<'_> {
    pub(super) fn put_grant(&mut self, event: &str, agent: &Agent, skill: &Skill, tool: Tool, rules: &[String]) {
        let record = self.put_skill(event, agent, skill);
        record.tool = Some(tool.to_string());
        record.rule = (!rules.is_empty()).then(|| rules.join("; "));
    }
}

pub(super) fn real_folder(path: &Path) -> std::result::Result<PathBuf, String> {
    let real = path.canonicalize().map_err(|error| error.to_string())?;
    if real.is_dir() { Ok(real) } else { Err("it is no folder".to_owned()) }
}
