//! Operations on the tasks that an agent runs.

use std::sync::Arc;

use super::input::{File, Text, Time, at, filter, message};
use super::{no_log, operations};
use crate::a2a::{Cursor, Json, ListQuery, Task};
use crate::artifact::SkillFile;
use crate::manage::explain::{self, TurnOutput};
use crate::manage::operator_tasks::{self, DraftView, Outcome, TaskPage, parse_state};
use crate::manage::replay::{self, Replay};
use crate::manage::{Error, Explanation, audit};
use crate::review::Activity;
use crate::tasks::Minute;

pub(super) const MAX_LISTED: usize = 1_000;

operations! { host, file;
    /// An agent's latest tasks that match.
    GET "/agents/{agent}/tasks"
    list_tasks(
        agent: String,
        since: Option<Time>,
        until: Option<Time>,
        /// The peer that sent them, or `operator`. `caller` means the same.
        peer: Option<String>,
        caller: Option<String>,
        skill: Option<String>,
        state: Option<String>,
        context: Option<String>,
        limit: Option<usize>,
        /// The `next` of an earlier answer.
        before: Option<String>,
    ) -> TaskPage {
        if peer.is_some() && caller.is_some() {
            return Err(Error::Refused("give `peer` or `caller`, not both".to_owned()));
        }
        let state = state.map(|name| at("state", parse_state(&name))).transpose()?;
        let after = before
            .map(|text| at("before", Cursor::decode(&text).ok_or("expected the `next` of an earlier answer")))
            .transpose()?;
        let query =
            ListQuery { state, context, after, page_size: limit.unwrap_or(50).min(MAX_LISTED), ..ListQuery::default() };
        operator_tasks::list(&host, Some(&agent), &filter(since, until, peer.or(caller), skill)?, query).await?
    }

    /// A task, with its messages and artifacts.
    GET "/agents/{agent}/tasks/{task}"
    get_task(agent: String, task: String) -> Task {
        operator_tasks::open(&host, Some(&agent), no_log).await?.get(task).await?
    }

    /// What a running task's model has written so far.
    GET "/agents/{agent}/tasks/{task}/draft"
    get_draft(agent: String, task: String) -> DraftView {
        operator_tasks::open(&host, Some(&agent), no_log).await?.draft(&task).await?
    }

    /// A task's admission, tool calls and denials, and where its time went.
    GET "/agents/{agent}/tasks/{task}/timeline"
    explain_task(agent: String, task: String) -> Explanation {
        explain::explain(&host, Some(&agent), &task).await?
    }

    /// What a task's skill printed in each turn, and what its models and peers said when they failed.
    GET "/agents/{agent}/tasks/{task}/logs"
    get_task_logs(agent: String, task: String) -> Vec<TurnOutput> {
        explain::logs(&host, Some(&agent), &task).await?
    }

    /// Answers a paused task, whoever's it is, and waits for it.
    POST "/agents/{agent}/tasks/{task}/answers"
    answer_task(
        agent: String,
        task: String,
        text: Option<Text>,
        data: Option<Json>,
        #[serde(default)] files: Vec<File>,
    ) -> Outcome {
        operator_tasks::open(&host, Some(&agent), no_log).await?.answer(task, message(text, data, files)).await?.into()
    }

    /// Runs a task's kept log with no effects, on the .wasm file in the body or else on its own, and says where that first acts differently.
    #[TakesFile]
    POST "/agents/{agent}/tasks/{task}/replays"
    replay_task(agent: String, task: String) -> Replay {
        replay::replay(&host, Some(&agent), &task, (!file.is_empty()).then(|| Arc::new(SkillFile::read(file)))).await?
    }

    /// Stops a task.
    #[Asks]
    POST "/agents/{agent}/tasks/{task}/cancel"
    cancel_task(agent: String, task: String) -> Task {
        operator_tasks::open(&host, Some(&agent), no_log).await?.cancel(task).await?
    }

    /// Tasks by skill and outcome, what was reached and denied, and the tokens spent. Without a period, of the last day.
    GET "/activity/summary"
    summarise_activity(
        agent: Option<String>,
        since: Option<Time>,
        until: Option<Time>,
        peer: Option<String>,
        skill: Option<String>,
    ) -> Activity {
        audit::activity(&host, agent.as_deref(), filter(since, until, peer, skill)?).await?
    }

    /// This server's calls, refusals and latency in each of the last sixty minutes.
    GET "/activity"
    get_activity() -> Vec<Minute> {
        host.tasks(no_log).await?.activity()
    }
}
