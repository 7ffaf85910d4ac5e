//! Installing or upgrading a skill.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::change::Change;
use super::lookup::find_agent;
use super::{Error, Host, Result, SkillView, refuse, release_of, reviewing, skills};
use crate::artifact::{Declaration, SkillFile};
use crate::policy::{Agent, Difference, Exposure, Limits, Policy, Release, Skill, diff, diff_installed, judge};
use crate::review::Inspection;
use crate::trust::Digest;

/// What the operator said to a skill's request.
#[derive(Clone, Copy, Default)]
pub struct Consent {
    /// Grants its tools, rules, limits and exposure.
    pub yes: bool,
    /// Exposes it, whether or not it asked.
    pub expose: bool,
}

/// What would come of installing a file with a yes.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "InstallPreview")]
pub struct Preview {
    /// What it needs that yes for, a line each.
    pub request: Vec<String>,
    pub replaces_another_file: bool,
    /// From what the skill has now to what it would have.
    pub differences: Vec<Difference>,
    /// What that would stop, each as a clause.
    pub consequences: Vec<String>,
}

/// A file that may or may not be admissible, beside what installing it with a yes would change.
#[derive(Serialize, JsonSchema)]
pub struct FilePreview {
    pub inspection: Inspection,
    /// The installed skill of its name.
    pub replaces: Option<Replaced>,
    #[serde(flatten)]
    pub change: Preview,
}

#[derive(Serialize, JsonSchema)]
pub struct Replaced {
    pub digest: Digest,
    pub version: Option<String>,
}

pub async fn preview_file(host: &Host, agent: Option<&str>, file: &Arc<SkillFile>) -> Result<FilePreview> {
    let subject = reviewing::subject(host).await?;
    let id = find_agent(&subject.policy, agent)?.id;
    let inspection = subject.judge_file(file);
    let installed = inspection.name.as_ref().and_then(|name| subject.policy.skill_named(id, name));
    let replaces = installed.map(|skill| Replaced { digest: skill.digest, version: skill.declaration.version.clone() });
    let change = if inspection.admissible { preview(host, agent, file, false).await? } else { Preview::default() };
    Ok(FilePreview { inspection, replaces, change })
}

/// It works the change out as [`add_skill`] does, and commits nothing.
pub async fn preview(host: &Host, agent: Option<&str>, file: &Arc<SkillFile>, expose: bool) -> Result<Preview> {
    let limits = &host.settings.limits;
    let plan = |policy: &Policy, change: &mut Change| {
        let agent = find_agent(policy, agent)?;
        let skill = plan_skill(host, policy, agent, file, Consent { yes: true, expose })?;
        let installed = policy.skill(skill.id).cloned();
        let request = asks_for(policy, agent, &release_of(file)?, limits);
        let id = skill.id;
        change.install(agent, file, skill);
        Ok((id, installed, request))
    };
    let ((id, installed, request), outcome) = host.preview(plan).await?;
    let differences =
        outcome.policy.skill(id).map(|skill| diff_installed(installed.as_deref(), &skill.proposed(), limits));
    Ok(Preview {
        request,
        replaces_another_file: installed.is_some_and(|skill| skill.digest != file.manifest().digest),
        differences: differences.unwrap_or_default(),
        consequences: outcome.consequences,
    })
}

/// Installs a skill, or replaces the file of the one with its name.
///
/// Without a yes, a new skill gets nothing that it asked for, and an upgrade that asks for more is refused.
pub async fn add_skill(host: &Host, agent: Option<&str>, file: &Arc<SkillFile>, consent: Consent) -> Result<SkillView> {
    let plan = |policy: &Policy, change: &mut Change| {
        let agent = find_agent(policy, agent)?;
        let skill = plan_skill(host, policy, agent, file, consent)?;
        Ok(change.install(agent, file, skill))
    };
    let name = host.change(plan).await?;
    Inspection::of_file(file, &host.settings.limits).warnings.into_iter().for_each(|warning| host.warn(warning));
    skills::changed(host, agent, &name).await
}

pub(super) fn plan_skill(
    host: &Host,
    policy: &Policy,
    agent: &Agent,
    file: &SkillFile,
    consent: Consent,
) -> Result<Skill> {
    let declaration = declaration_of(file)?;
    let manifest = file.manifest();
    let limits = &host.settings.limits;
    let installed = policy.skill_named(agent.id, &declaration.name).map(Arc::as_ref);
    let release = release_of(file)?;
    check_trust(policy, file, declaration)?;
    if !consent.yes
        && installed.is_some_and(|skill| skill.digest != manifest.digest)
        && let more = asks_for(policy, agent, &release, limits)
        && !more.is_empty()
    {
        let name = &declaration.name;
        let more = more.join("; ");
        return refuse(format!(
            "this version of {name} asks for more than the installed one ({more}); add --yes to grant that"
        ));
    }
    let mut skill = policy.upgraded(agent.id, &release, consent.yes, limits);
    if consent.expose {
        skill.set_exposure(skill.exposure.max(Exposure::Exposed));
    }
    Ok(skill)
}

impl Change<'_> {
    /// Returns the skill's name.
    pub(super) fn install(&mut self, agent: &Agent, file: &Arc<SkillFile>, skill: Skill) -> String {
        self.install_as("skill.add", agent, file, skill)
    }

    pub(super) fn install_as(&mut self, event: &str, agent: &Agent, file: &Arc<SkillFile>, skill: Skill) -> String {
        self.files.push(file.clone());
        self.put_skill(event, agent, &skill).detail =
            Some(format!("granted=[{}] exposure={}", skill.grant, skill.exposure.name()));
        skill.name().to_owned()
    }
}

fn check_trust(policy: &Policy, file: &SkillFile, declaration: &Declaration) -> Result<()> {
    let objection = policy.trust.objection(file.manifest().digest, file.manifest().signer);
    objection.map_or(Ok(()), |need| Err(Error::Inadmissible(vec![need.problem(&declaration.name, "")])))
}

fn asks_for(policy: &Policy, agent: &Agent, file: &Release, limits: &Limits) -> Vec<String> {
    let replaced = policy.skill_named(agent.id, &file.declaration.name).filter(|skill| skill.digest != file.digest);
    let old = replaced.map(|skill| {
        // No longer asking for a model means the default one, unless the operator has chosen one that stays.
        let keeps_rules = policy.upgraded(agent.id, file, true, limits).grant.rule_texts();
        let mut declaration = skill.declaration.clone();
        declaration
            .rules
            .retain(|tool, _| file.declaration.rules.contains_key(tool) || !keeps_rules.contains_key(tool));
        (declaration, skill.signer)
    });
    let old = old.as_ref().map(|(declaration, signer)| (declaration, *signer));
    let differences = diff(old, (&file.declaration, file.signer), limits).into_iter();
    differences.filter(|difference| difference.wider).map(|difference| difference.text).collect()
}

pub(super) fn declaration_of(file: &SkillFile) -> Result<&Declaration> {
    let problems = judge(file.manifest());
    file.manifest().declaration.as_ref().filter(|_| problems.is_empty()).ok_or(Error::Inadmissible(problems))
}
