//! Runs a skill once with no server, along the same path as a peer's call, over a store in memory.

use std::path::PathBuf;
use std::sync::Arc;

use super::change::find_agent;
use super::grants::add_grant;
use super::{Consent, Error, Host, Result};
use crate::a2a::{Answer, Message};
use crate::artifact::{Fault, SkillFile, Tool};
use crate::config::{self, Home, Settings};
use crate::tasks::LogSink;

/// The skill gets only the tools in `grants`. Of `home`, if there is one, only the compile cache is used.
pub async fn trial(
    (home, settings, compiler): (Home, Settings, PathBuf),
    file: &Arc<SkillFile>,
    grants: &[(Tool, Vec<String>)],
    message: Message,
    log: LogSink,
) -> Result<Answer> {
    let scratch = (!home.exists())
        .then(tempfile::tempdir)
        .transpose()
        .map_err(config::Error::io("write to", &std::env::temp_dir()))?;
    let home = scratch.as_ref().map_or(Ok(home), |folder| Home::locate(Some(folder.path().to_owned())))?;
    let host = Host::in_memory(home, settings, compiler).await?;
    host.change(|policy, change| {
        let agent = find_agent(policy, None)?;
        let mut skill = host.plan_skill(policy, agent, file, Consent::default())?;
        grants.iter().try_for_each(|(tool, rules)| add_grant(&mut skill, *tool, rules))?;
        let ungranted = |tool: Tool| {
            Fault::ToolNotGranted
                .problem(format!("it declares the tool {tool}, which is not granted"), format!("add --grant {tool}"))
        };
        if skill.is_blocked() {
            return Err(Error::Inadmissible(skill.ungranted().map(ungranted).collect()));
        }
        change.install(agent, file, skill);
        Ok(())
    })
    .await?;
    host.desk(None, log).await?.send(message).await
}
