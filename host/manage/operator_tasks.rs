//! The operator's view of an agent's tasks, whoever's they are. It works on the store, with or without a server.

use std::sync::Arc;

use serde::Serialize;

use super::lookup::{find_agent, find_peer};
use super::{Error, Host, Result};
use crate::a2a::{
    Answer, Call, ListQuery, Message, Reason, Refusal, Reply, SendRequest, State, TaskId, Timestamp, Update,
};
use crate::policy::{Caller, OPERATOR};
use crate::store::{MAX_STALENESS, TaskHead, TaskQuery};
use crate::tasks::{LogSink, Served, Tasks};

/// Makes calls as the operator, along the same path as a peer's.
pub struct OperatorTasks {
    tasks: Arc<Tasks>,
    operator: Caller,
}

#[derive(Serialize)]
pub struct TaskSummary {
    pub id: TaskId,
    pub context: String,
    pub state: &'static str,
    pub updated: Timestamp,
    /// `None` if it has been removed, like the skill.
    pub peer: Option<String>,
    pub skill: Option<String>,
}

pub async fn open(host: &Host, agent: Option<&str>, log: LogSink) -> Result<OperatorTasks> {
    let agent = find_agent(&host.policy().await?, agent)?.id;
    let operator = host.api_key.map_or(Caller::operator(agent), |key| Caller::with_api_key(agent, key));
    Ok(OperatorTasks { tasks: host.tasks(log).await?, operator })
}

/// The latest tasks, of one caller or of all, and how many match.
pub async fn list(
    host: &Host,
    agent: Option<&str>,
    caller: Option<&str>,
    filter: ListQuery,
) -> Result<(Vec<TaskSummary>, u64)> {
    let policy = host.policy().await?;
    let agent = find_agent(&policy, agent)?;
    let owner = match caller {
        None => None,
        Some(OPERATOR) => Some(agent.id.into()),
        Some(name) => Some(find_peer(&policy, agent, name)?.id.into()),
    };
    let size = filter.page_size;
    let (heads, total) = host.store.list_tasks(TaskQuery { agent: agent.id, owner, skills: None, filter }).await?;
    let summary = |head: TaskHead| TaskSummary {
        id: head.id,
        state: head.state.name(),
        updated: head.updated,
        peer: policy.owner_name(head.agent, head.owner).map(str::to_owned),
        skill: policy.skill(head.skill).map(|skill| skill.name().to_owned()),
        context: head.context,
    };
    Ok((heads.into_iter().take(size).map(summary).collect(), total))
}

impl OperatorTasks {
    pub async fn get(&self, id: String) -> Result<Reply> {
        self.reply_to(Call::GetTask { id, history_length: None }).await
    }

    /// Returns once a server that runs the task has had time to notice, and peers have been told.
    pub async fn cancel(&self, id: String) -> Result<Reply> {
        let reply = self.reply_to(Call::CancelTask { id }).await?;
        tokio::join!(tokio::time::sleep(MAX_STALENESS), self.tasks.finish_remote_cancels());
        Ok(reply)
    }

    /// Answers a paused task. The turn runs in this process, with the stored keys of the task's owner.
    pub async fn answer(&self, id: String, message: Message) -> Result<Answer> {
        self.send(Message { task_id: Some(id), ..message }).await
    }

    pub async fn send(&self, message: Message) -> Result<Answer> {
        match self.reply_to(Call::Send(Box::new(SendRequest::new(message)))).await? {
            Reply::Sent(answer) => {
                if answer.state() == State::Canceled {
                    self.tasks.finish_remote_cancels().await;
                }
                Ok(answer)
            }
            _ => Err(unexpected()),
        }
    }

    /// Shows the task as it is, and then each update until it ends. Returns the state that it ended in.
    pub async fn watch(&self, id: String, mut show: impl FnMut(&Update)) -> Result<State> {
        let mut state = State::Submitted;
        let mut see = |update: Update| {
            show(&update);
            state = update.status().map_or(state, |status| status.state);
        };
        let task = self.get(id.clone()).await?.into_task().ok_or_else(unexpected)?;
        if task.status.state.is_terminal() {
            see(Update::Task(task));
            return Ok(state);
        }
        match self.call(Call::Subscribe { id: id.clone() }).await {
            Ok(Served::Stream(mut watch)) => {
                while let Some(update) = watch.next().await? {
                    see(update);
                }
            }
            Ok(_) => return Err(unexpected()),
            // It ended in between.
            Err(Error::Call(Refusal { reason: Reason::UnsupportedOperation, .. })) => {
                see(Update::Task(self.get(id).await?.into_task().ok_or_else(unexpected)?))
            }
            Err(error) => return Err(error),
        }
        Ok(state)
    }

    async fn reply_to(&self, call: Call) -> Result<Reply> {
        match self.call(call).await? {
            Served::Reply(reply) => Ok(reply),
            Served::Stream(_) | Served::Card(_) => Err(unexpected()),
        }
    }

    async fn call(&self, call: Call) -> Result<Served> {
        let served = self.tasks.call(&self.operator, call, &mut self.tasks.reserve()).await;
        self.tasks.flush().await;
        served.map_err(|refusal| match refusal.reason {
            Reason::TaskNotFound => no_such_task(),
            _ => refusal.into(),
        })
    }
}

fn unexpected() -> Error {
    Reason::Internal.because("the call had another kind of answer than it should").into()
}

pub(super) fn no_such_task() -> Error {
    Error::Missing("this agent has no such task; see `writ task list`, or pass --agent NAME or --peer PEER".to_owned())
}
