//! Setting a skill's guard, and its known targets.

use super::approvals::amend;
use super::change::Change;
use super::lookup::{find_agent, find_skill};
use super::{Error, Host, Result, SkillView, refuse, skills};
use crate::policy::{Agent, Decider, Guard, KnownTargets, Lookup, Policy, Skill};

/// A laxer one waits for a reviewer, where the host requires approvals.
pub async fn set(host: &Host, agent: Option<&str>, name: &str, guard: Guard) -> Result<SkillView> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let set = |skill: &mut Skill| {
            skill.guard = Some(guard);
            Ok(())
        };
        let (skill, ()) = amend(policy, find_skill(policy, agent, name)?, set)?;
        change.put_skill("skill.guard", agent, &skill).detail = Some(format!("guard={}", guard.name()));
        Ok(())
    })
    .await?;
    let skill = skills::changed(host, agent, name).await?;
    if skill.guard == Guard::Off && skill.call_tokens.is_some() {
        host.warn(format!("whatever {name} reads can now choose where it acts and sends, within its rules"));
    }
    Ok(skill)
}

pub async fn add_targets(host: &Host, agent: Option<&str>, name: &str, added: &KnownTargets) -> Result<SkillView> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let skill = find_skill(policy, agent, name)?;
        added.lookups.iter().try_for_each(|lookup| {
            let refused = |cause| Error::Refused(format!("`{}` cannot name known targets: {cause}", lookup.call));
            check_lookup(host, policy, skill, lookup).map_err(refused)
        })?;
        change.add_targets(agent, skill, added)
    })
    .await?;
    show_targets(host, agent, name).await
}

/// With a warning for each thing that keeps them from counting.
pub async fn show_targets(host: &Host, agent: Option<&str>, name: &str) -> Result<SkillView> {
    let skill = skills::changed(host, agent, name).await?;
    if skill.guard == Guard::Off {
        host.warn(format!("the guard of {name} is off, so it may act on any target; see `writ skill guard --help`"));
    }
    Ok(skill)
}

pub async fn remove_targets(host: &Host, agent: Option<&str>, name: &str, removed: &KnownTargets) -> Result<SkillView> {
    skills::change_skill(host, agent, name, |agent, mut skill, change| {
        let known = &mut skill.known_targets;
        let targets = removed.list.iter().filter(|target| !known.list.remove(*target)).cloned();
        let lookups = removed.lookups.iter().filter(|lookup| !known.lookups.remove(lookup)).map(Lookup::to_string);
        if let Some(missing) = targets.chain(lookups).next() {
            return refuse(format!(
                "{name} has no known target `{missing}`; give it as `writ skill targets {name}` lists it"
            ));
        }
        change.put_skill("skill.targets", agent, &skill).detail = Some(format!("removed=[{}]", in_words(removed)));
        Ok(())
    })
    .await
}

/// Why the host would not make that call for the skill, if it would not.
pub(super) fn check_lookup(
    host: &Host,
    policy: &Policy,
    skill: &Skill,
    lookup: &Lookup,
) -> std::result::Result<(), String> {
    let call = policy.would_run(None, skill).map_err(|_| "the skill is blocked; grant it what it needs first")?;
    Decider { policy, limits: &host.settings.limits, admin: None }.lookup_call(&call, lookup).map(drop)
}

impl Change<'_> {
    pub(super) fn add_targets(&mut self, agent: &Agent, skill: &Skill, added: &KnownTargets) -> Result<()> {
        let mut skill = skill.clone();
        skill.known_targets.list.extend(added.list.iter().cloned());
        skill.known_targets.lookups.extend(added.lookups.iter().cloned());
        skill.known_targets.check_all().map_err(Error::Refused)?;
        self.put_skill("skill.targets", agent, &skill).detail = Some(format!("added=[{}]", in_words(added)));
        Ok(())
    }
}

fn in_words(known: &KnownTargets) -> String {
    Vec::from_iter(known.lines()).join("; ")
}
