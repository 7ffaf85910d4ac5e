//! Installing or upgrading a skill.

use std::sync::Arc;

use super::change::{Change, find_agent};
use super::{Error, Host, Result, refuse};
use crate::artifact::{Declaration, SkillFile};
use crate::policy::{Agent, Exposure, Limits, Policy, Skill, diff, judge};
use crate::store::Edit;

/// What the operator said to a skill's request.
#[derive(Clone, Copy, Default)]
pub struct Consent {
    /// Grants its tools, rules, limits and exposure.
    pub yes: bool,
    /// Exposes it, whether or not it asked.
    pub expose: bool,
}

/// What installing `file` would need a yes for, a line each.
pub async fn request_of(host: &Host, agent: Option<&str>, file: &SkillFile) -> Result<Vec<String>> {
    let (policy, declaration) = (host.policy().await?, declaration_of(file)?);
    let installed = policy.skill_named(find_agent(&policy, agent)?.id, &declaration.name);
    check_trust(&policy, file, declaration)?;
    Ok(asks_for(file, declaration, installed.map(Arc::as_ref), &host.settings.limits))
}

/// Installs a skill, or replaces the file of the one with its name. Returns that name.
///
/// Without a yes, a new skill gets nothing that it asked for, and an upgrade that asks for more is refused.
pub async fn add_skill(host: &Host, agent: Option<&str>, file: &Arc<SkillFile>, consent: Consent) -> Result<String> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let skill = plan_skill(host, policy, agent, file, consent)?;
        Ok(change.install(agent, file, skill))
    })
    .await
}

pub(super) fn plan_skill(
    host: &Host,
    policy: &Policy,
    agent: &Agent,
    file: &SkillFile,
    consent: Consent,
) -> Result<Skill> {
    let (declaration, manifest, limits) = (declaration_of(file)?, file.manifest(), &host.settings.limits);
    let installed = policy.skill_named(agent.id, &declaration.name).map(Arc::as_ref);
    let more = asks_for(file, declaration, installed, limits);
    check_trust(policy, file, declaration)?;
    if !consent.yes && !more.is_empty() && installed.is_some_and(|skill| skill.digest != manifest.digest) {
        let (name, more) = (&declaration.name, more.join("; "));
        return refuse(format!(
            "this version of {name} asks for more than the installed one ({more}); add --yes to grant that"
        ));
    }
    let skill = policy.upgraded(agent.id, manifest, consent.yes, limits);
    Ok(Skill {
        exposure: skill.exposure.max(if consent.expose { Exposure::Exposed } else { Exposure::Hidden }),
        ..skill
    })
}

impl Change {
    /// Returns the skill's name.
    pub(super) fn install(&mut self, agent: &Agent, file: &Arc<SkillFile>, skill: Skill) -> String {
        self.install_as("skill.add", agent, file, skill)
    }

    pub(super) fn install_as(&mut self, event: &str, agent: &Agent, file: &Arc<SkillFile>, skill: Skill) -> String {
        self.edits.push(Edit::AddFile(file.clone()));
        self.put_skill(event, agent, &skill).detail =
            Some(format!("granted=[{}] exposure={}", skill.grant, skill.exposure.name()));
        self.compile.push_mut(skill).name().to_owned()
    }
}

fn check_trust(policy: &Policy, file: &SkillFile, declaration: &Declaration) -> Result<()> {
    let objection = policy.trust.objection(file.manifest().digest, file.manifest().signer);
    objection.map_or(Ok(()), |need| Err(Error::Inadmissible(vec![need.problem(&declaration.name, "")])))
}

fn asks_for(file: &SkillFile, declaration: &Declaration, installed: Option<&Skill>, limits: &Limits) -> Vec<String> {
    let old = installed
        .filter(|skill| skill.digest != file.manifest().digest)
        .map(|skill| (&skill.declaration, skill.signer));
    let differences = diff(old, (declaration, file.manifest().signer), limits).into_iter();
    differences.filter(|difference| difference.wider).map(|difference| difference.text).collect()
}

pub(super) fn declaration_of(file: &SkillFile) -> Result<&Declaration> {
    let problems = judge(file.manifest());
    file.manifest().declaration.as_ref().filter(|_| problems.is_empty()).ok_or(Error::Inadmissible(problems))
}
