//! Runs a skill once with no server, along the same path as a peer's call, over a store in memory.

use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::confirmations::{self, ConfirmationView};
use super::lookup::find_agent;
use super::{Consent, Error, Host, Result};
use super::{grants, install, operator_tasks, skills};
use crate::a2a::{Answer, Message};
use crate::artifact::{Declaration, Fault, SkillFile};
use crate::config::{self, Home, Settings, UserCache};
use crate::policy::{Agent, GrantRequest, Guard, Need, Policy, Release, Skill, Term, quoted};
use crate::tasks::LogSink;
use crate::trust::MasterKey;

pub struct Trial {
    host: Host,
    /// All that the skill gets.
    grants: Vec<GrantRequest>,
    settings: Vec<(String, String)>,
    /// In place of the default one.
    pub guard: Option<Guard>,
    _scratch: Option<TempDir>,
}

impl Trial {
    /// Of `home`, if there is one, only the compile cache, the models, the MCP servers and the secrets are used.
    pub async fn open(
        (home, settings, compiler): (Home, Settings, PathBuf),
        grants: Vec<GrantRequest>,
        skill_settings: Vec<(String, String)>,
    ) -> Result<Self> {
        if grants.iter().any(|grant| grant.tool.facts().calls_peers) {
            return super::refuse(
                "`writ run` has no peers; to try a skill that calls them, install it with `writ skill add`",
            );
        }
        let has_home = home.exists() || settings.store.is_some();
        let needs_home = |grant: &GrantRequest| {
            grant.tool.facts().spends_tokens
                || grant.tool.facts().terms.iter().any(|term| matches!(term, Term::Secret | Term::Targets))
        };
        let borrows = has_home && grants.iter().any(needs_home);
        let lender = borrows.then(|| Host::open(home.clone(), settings.clone(), compiler.clone())).transpose()?;
        let (home, scratch) = if has_home { (home, None) } else { place_for_cache()? };
        let master = lender.as_ref().map_or_else(MasterKey::generate, |lender| lender.master.clone());
        let host = Host::in_memory(home, settings, compiler, master).await?;
        if let Some(lender) = lender {
            let lent = lender.policy().await?;
            host.clone()
                .at_command_line()
                .change(|_, change| {
                    change.draft.mcp_servers.extend(lent.mcp_servers().cloned());
                    change.draft.secrets.extend(lent.secrets().cloned());
                    change.draft.models.extend(lent.models().cloned());
                    change.record_of_host("policy.apply", "the secrets, models and MCP servers of the home".to_owned());
                    Ok(())
                })
                .await?;
        }
        Ok(Self { host, grants, settings: skill_settings, guard: None, _scratch: scratch })
    }

    /// Whether a skill with this declaration would have all that it needs. It takes no code, so it can come before a build.
    pub async fn check(&self, declaration: &Declaration) -> Result<()> {
        let policy = self.host.policy().await?;
        let agent = find_agent(&policy, None)?;
        let release = Release { declaration: declaration.clone(), ..Release::default() };
        self.equip(&policy, agent, policy.upgraded(agent.id, &release, false, &self.host.settings.limits)).map(drop)
    }

    /// `ask` is shown each action that needs a confirmation. Its error is the reason for a denial.
    pub async fn run(
        &self,
        file: &Arc<SkillFile>,
        message: Message,
        log: LogSink,
        on_compiled: impl FnOnce(),
        ask: impl Fn(&ConfirmationView) -> std::result::Result<(), Option<String>>,
    ) -> Result<Answer> {
        let host = &self.host;
        host.change(|policy, change| {
            let agent = find_agent(policy, None)?;
            let skill = install::plan_skill(host, policy, agent, file, Consent::default())?;
            Ok(change.install(agent, file, self.equip(policy, agent, skill)?))
        })
        .await?;
        on_compiled();
        let tasks = operator_tasks::open(host, None, log).await?;
        let answer = async {
            let mut answer = tasks.send(message).await?;
            while let Some(task) = answer.task().filter(|task| task.status.awaits_confirmation()).map(|task| task.id) {
                for ConfirmationView { id, .. } in confirmations::list(host, None, 1).await?.confirmations {
                    let answered = match ask(&confirmations::show(host, None, &id).await?) {
                        Ok(()) => confirmations::allow(host, None, &id, None).await,
                        Err(reason) => confirmations::deny(host, None, &id, reason).await,
                    };
                    match answered {
                        Err(Error::Settled(expired)) => host.warn(expired),
                        answered => drop(answered?),
                    }
                }
                answer = tasks.go_on(task).await?;
            }
            Ok(answer)
        };
        let answer = answer.await;
        host.tasks(log).await?.close_mcp_sessions().await;
        answer
    }

    fn equip(&self, policy: &Policy, agent: &Agent, mut skill: Skill) -> Result<Skill> {
        for grant in &self.grants {
            grants::add_grant(&self.host, policy, agent, &mut skill, grant)?;
        }
        skill.guard = self.guard;
        skill.settings.extend(self.settings.iter().filter(|(_, value)| !value.is_empty()).cloned());
        skills::check_settings(&skill)?;
        let mut needs = policy.needs(&skill);
        // The home's models are read only for a grant that uses one. Until then, none is known to be missing.
        if !self.grants.iter().any(|grant| grant.tool.facts().spends_tokens) {
            needs.retain(|need| !matches!(need, Need::Model(_)));
        }
        let problems: Vec<_> = needs.iter().map(|need| unmet(need, skill.name())).collect();
        if problems.is_empty() { Ok(skill) } else { Err(Error::Inadmissible(problems)) }
    }
}

/// Without a home, compiled code is kept in the user's cache. Where that cannot be written, it lasts for one run.
fn place_for_cache() -> Result<(Home, Option<TempDir>)> {
    if let Ok(cache) = UserCache::open() {
        return Ok((cache.as_home()?, None));
    }
    let scratch = tempfile::tempdir().map_err(config::Error::io("write to", &std::env::temp_dir()))?;
    Ok((Home::locate(Some(scratch.path().to_owned()))?, Some(scratch)))
}

fn unmet(need: &Need, skill: &str) -> crate::artifact::Problem {
    if let Need::Attachment(_, rule) = need {
        return crate::artifact::Problem { fix: format!("add{}", rule.terms), ..need.problem(skill, "") };
    }
    let Need::Grant(tool, rules) = need else {
        return need.problem(skill, "");
    };
    let words = if rules.is_empty() {
        vec![tool.to_string()]
    } else {
        rules.iter().map(|rule| quoted(&format!("{tool}={rule}"))).collect()
    };
    Fault::ToolNotGranted.problem(
        format!("it declares the tool {tool}, which is not granted"),
        format!("add --grant {}", words.join(" --grant ")),
    )
}
