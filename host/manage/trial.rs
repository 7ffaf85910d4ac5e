//! Runs a skill once with no server, along the same path as a peer's call, over a store in memory.

use std::path::PathBuf;
use std::sync::Arc;

use super::lookup::find_agent;
use super::{Consent, Error, Host, Result};
use super::{grants, install, operator_tasks};
use crate::a2a::{Answer, Message};
use crate::artifact::{Fault, SkillFile};
use crate::config::{self, Home, Settings};
use crate::policy::{GrantRequest, Need, quoted};
use crate::tasks::LogSink;
use crate::trust::MasterKey;

/// The skill gets only what is in `grants`. Of `home`, if there is one, only the compile cache, the models and the
/// secrets are used.
pub async fn trial(
    (home, settings, compiler): (Home, Settings, PathBuf),
    file: &Arc<SkillFile>,
    grants: &[GrantRequest],
    message: Message,
    log: LogSink,
    on_compiled: impl FnOnce(),
) -> Result<Answer> {
    if grants.iter().any(|grant| grant.tool.facts().calls_peers) {
        return super::refuse(
            "`writ run` has no peers; to try a skill that calls them, install it with `writ skill add`",
        );
    }
    let has_home = home.exists() || settings.store.is_some();
    let borrows =
        has_home && grants.iter().any(|grant| grant.tool.facts().spends_tokens || grant.tool.facts().takes_terms);
    let lender = borrows.then(|| Host::open(home.clone(), settings.clone(), compiler.clone())).transpose()?;
    let scratch = (!has_home)
        .then(tempfile::tempdir)
        .transpose()
        .map_err(config::Error::io("write to", &std::env::temp_dir()))?;
    let home = scratch.as_ref().map_or(Ok(home), |folder| Home::locate(Some(folder.path().to_owned())))?;
    let master = lender.as_ref().map_or_else(MasterKey::generate, |lender| lender.master.clone());
    let host = Host::in_memory(home, settings, compiler, master).await?;
    if let Some(lender) = lender {
        let lent = lender.policy().await?;
        host.change(|_, change| {
            change.draft.secrets.extend(lent.secrets().cloned());
            change.draft.models.extend(lent.models().cloned());
            change.record_of_host("policy.apply", "the secrets and models of the home".to_owned());
            Ok(())
        })
        .await?;
    }
    host.change(|policy, change| {
        let agent = find_agent(policy, None)?;
        let mut skill = install::plan_skill(&host, policy, agent, file, Consent::default())?;
        for grant in grants {
            grants::add_grant(&host, policy, agent, &mut skill, grant)?;
        }
        let problems: Vec<_> = policy.needs(&skill).iter().map(|need| unmet(need, skill.name())).collect();
        if !problems.is_empty() {
            return Err(Error::Inadmissible(problems));
        }
        change.install(agent, file, skill);
        Ok(())
    })
    .await?;
    on_compiled();
    operator_tasks::open(&host, None, log).await?.send(message).await
}

fn unmet(need: &Need, skill: &str) -> crate::artifact::Problem {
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
