//! One task's story: who was let in, what each turn did, and where its time went.

use serde::Serialize;

use super::change::find_agent;
use super::{Error, Host, Result};
use crate::a2a::{TaskId, Timestamp};
use crate::tasks::TurnLog;
use crate::trust::Digest;

#[derive(Serialize)]
pub struct Explanation {
    pub task: TaskId,
    pub agent: String,
    /// `None` if it has been removed, like the skill.
    pub peer: Option<String>,
    pub skill: Option<String>,
    pub digest: Digest,
    pub dialect: &'static str,
    pub trace: String,
    pub state: &'static str,
    pub updated: Timestamp,
    pub turns: Vec<TurnLog>,
    /// A turn that is running, or was lost with its process, has left only its audit records.
    pub has_untold_turn: bool,
}

pub async fn explain(host: &Host, agent: Option<&str>, id: &str) -> Result<Explanation> {
    let policy = host.policy().await?;
    let (agent, missing) = (find_agent(&policy, agent)?, super::operator_tasks::no_such_task);
    let head = host.store.task_head(TaskId::parse(id).ok_or_else(missing)?).await?;
    let head = head.filter(|head| head.agent == agent.id).ok_or_else(missing)?;
    let lines = host.store.timeline(head.id).await?;
    let turns = TurnLog::read_all(&lines);
    let turns = turns.map_err(|error| Error::Refused(format!("the task's timeline cannot be read: {error}")))?;
    Ok(Explanation {
        task: head.id,
        agent: agent.name.clone(),
        peer: policy.owner_name(head.agent, head.owner).map(str::to_owned),
        skill: policy.skill(head.skill).map(|skill| skill.name().to_owned()),
        digest: head.digest,
        dialect: head.origin.dialect.name(),
        trace: head.origin.trace.unwrap_or_else(|| head.id.to_string()),
        state: head.state.name(),
        updated: head.updated,
        has_untold_turn: turns.len() < head.turns as usize,
        turns,
    })
}
