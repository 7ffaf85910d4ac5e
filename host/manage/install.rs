//! Reading a skill's file, and installing or upgrading it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::change::{Change, find_agent};
use super::{Error, Host, Result, refuse};
use crate::artifact::{Declaration, Fault, LimitRequest, Size, SkillFile, Tool, examples};
use crate::config;
use crate::policy::{Agent, Exposure, Grant, Limits, Policy, Skill, SkillId, TokenBudget, asks_for, judge};
use crate::store::Edit;

/// What the operator said to a skill's request.
#[derive(Clone, Copy, Default)]
pub struct Consent {
    /// Grants its tools, rules, limits and exposure.
    pub yes: bool,
    /// Exposes it, whether or not it asked.
    pub expose: bool,
}

/// Reads `example:NAME`, or a file.
pub fn read_skill(source: &Path, limits: &Limits) -> Result<Arc<SkillFile>> {
    let file = match source.to_str().and_then(|source| source.strip_prefix("example:")) {
        Some(name) => examples::find(name).ok_or_else(|| {
            Error::Refused(format!(
                "there is no example `{name}`; they are {}",
                examples::names().collect::<Vec<_>>().join(", ")
            ))
        })?,
        None => SkillFile::read(read_file(source, limits.skill_file)?),
    };
    Ok(Arc::new(file))
}

/// A file's bytes, unless there are more than `limit`.
pub fn read_file(path: &Path, limit: Size) -> Result<Vec<u8>> {
    if path.is_dir() {
        return refuse(format!("{} is a folder; give a file, such as one that `writ pack` wrote", path.display()));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.0 + 1).read_to_end(&mut bytes))
        .map_err(config::Error::io("read", path))?;
    if bytes.len() > limit.bytes() {
        let fix = "make it smaller, or raise `skill_file` under [limits] in writ.toml";
        return Err(Error::Inadmissible(vec![
            Fault::TooLarge.problem(format!("{} is larger than {limit}", path.display()), fix),
        ]));
    }
    Ok(bytes)
}

impl Host {
    /// What installing `file` would need a yes for, a line each.
    pub async fn request_of(&self, agent: Option<&str>, file: &SkillFile) -> Result<Vec<String>> {
        let (policy, declaration) = (self.policy().await?, declaration_of(file)?);
        let installed = policy.skill_named(find_agent(&policy, agent)?.id, &declaration.name);
        Ok(asks_for(declaration, &previous_request(installed.map(Arc::as_ref), file), &self.settings.limits))
    }

    /// Installs a skill, or replaces the file of the one with its name. Returns that name.
    ///
    /// Without a yes, a new skill gets nothing that it asked for, and an upgrade that asks for more is refused.
    pub async fn add_skill(&self, agent: Option<&str>, file: &Arc<SkillFile>, consent: Consent) -> Result<String> {
        self.change(|policy, change| {
            let agent = find_agent(policy, agent)?;
            let skill = self.plan_skill(policy, agent, file, consent)?;
            Ok(change.install(agent, file, skill))
        })
        .await
    }

    pub(super) fn plan_skill(
        &self,
        policy: &Policy,
        agent: &Agent,
        file: &SkillFile,
        consent: Consent,
    ) -> Result<Skill> {
        let (declaration, digest, limits) = (declaration_of(file)?, file.manifest().digest, &self.settings.limits);
        let installed = policy.skill_named(agent.id, &declaration.name).map(Arc::as_ref);
        let previous = previous_request(installed, file);
        let more = asks_for(declaration, &previous, limits);
        if !consent.yes && !more.is_empty() && installed.is_some_and(|skill| skill.digest != digest) {
            let (name, more) = (&declaration.name, more.join("; "));
            return refuse(format!(
                "this version of {name} asks for more than the installed one ({more}); add --yes to grant that"
            ));
        }

        let blank = || Skill {
            id: SkillId::generate(),
            agent: agent.id,
            digest,
            declaration: Declaration::default(),
            grant: Grant::default(),
            limits: LimitRequest::default(),
            exposure: Exposure::Hidden,
            settings: BTreeMap::new(),
            tokens: TokenBudget::default(),
            needs: Vec::new(),
        };
        let mut skill = Skill { digest, declaration: declaration.clone(), ..installed.cloned().unwrap_or_else(blank) };
        skill.grant.keep_declared(declaration);
        if consent.yes {
            skill.grant.accept(declaration, &previous);
            // A yes is to the peers that there are, not to whoever gets such a name later.
            skill.grant.retain_rules(Tool::A2aSend, |rule| policy.peer_named(agent.id, rule.text()).is_some());
        }
        let (asked, before, now) = (declaration.limits, previous.limits, limits.for_skill(&skill));
        // A limit that it asks for as before stays as the operator has it, and a lower one needs no yes.
        if asked.memory != before.memory && (consent.yes || limits.with(asked, declaration).memory < now.memory) {
            skill.limits.memory = asked.memory;
        }
        if asked.timeout != before.timeout && (consent.yes || limits.with(asked, declaration).timeout < now.timeout) {
            skill.limits.timeout = asked.timeout;
        }
        if consent.expose || (consent.yes && declaration.expose && !previous.expose) {
            skill.exposure = skill.exposure.max(Exposure::Exposed);
        }
        Ok(skill)
    }
}

impl Change {
    /// Returns the skill's name.
    pub(super) fn install(&mut self, agent: &Agent, file: &Arc<SkillFile>, skill: Skill) -> String {
        self.edits.push(Edit::AddFile(file.clone()));
        self.put_skill("skill.add", agent, &skill).detail =
            Some(format!("granted=[{}] exposure={}", skill.grant, skill.exposure.name()));
        self.compile.push_mut(skill).name().to_owned()
    }
}

fn declaration_of(file: &SkillFile) -> Result<&Declaration> {
    let problems = judge(file.manifest());
    file.manifest().declaration.as_ref().filter(|_| problems.is_empty()).ok_or(Error::Inadmissible(problems))
}

/// The request that the operator has already answered. Adding the same file again asks afresh.
fn previous_request(installed: Option<&Skill>, file: &SkillFile) -> Declaration {
    installed
        .filter(|skill| skill.digest != file.manifest().digest)
        .map(|skill| skill.declaration.clone())
        .unwrap_or_default()
}
