//! Runs a task's kept logs with no effects, on the file that it ran on or on another.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::operator_tasks::find_task;
use super::{Error, Host, Result, refuse};
use crate::a2a::TaskId;
use crate::artifact::SkillFile;
use crate::policy::{Grant, admit};
use crate::tasks::{Course, TurnComparison};
use crate::trust::Digest;

#[derive(Serialize, JsonSchema)]
pub struct Replay {
    pub task: TaskId,
    /// Of the file that was run.
    pub digest: Digest,
    pub differs: bool,
    /// Those that kept a log, up to the first that differs.
    pub turns: Vec<TurnComparison>,
}

pub async fn replay(host: &Host, agent: Option<&str>, id: &str, against: Option<Arc<SkillFile>>) -> Result<Replay> {
    let head = find_task(host, &host.policy().await?, agent, id).await?;
    let file = match against {
        Some(file) => file,
        None => Arc::new(host.stored_file(head.digest).await?),
    };
    // Its tools are linked so that it starts. None of them does anything.
    let mut grant = Grant::default();
    file.manifest().declaration.iter().flat_map(|declaration| &declaration.tools).for_each(|tool| grant.add(*tool, []));
    let admitted = admit(file.manifest(), &grant).map_err(Error::Inadmissible)?;
    let skill = Arc::new(host.sandbox().await?.prepare(&admitted, &file).await?);
    let turns = host.tasks(|_, _, _| {}).await?.compare(&head, skill).await?;
    if turns.is_empty() {
        return refuse(
            "this task kept no log; for later ones, run `writ skill durable SKILL`, or raise `task_log` if it is durable",
        );
    }
    let differs = turns.iter().any(|turn| turn.course == Course::Differs);
    Ok(Replay { task: head.id, digest: file.manifest().digest, differs, turns })
}
