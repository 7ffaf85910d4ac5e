//! Operations on tasks, the audit trail and reviews.

use serde_json::json;

use super::{no_log, operations, optional};
use crate::a2a::{ListQuery, State};
use crate::artifact::Tool;
use crate::manage::{self, AuditFilter, Error, find_agent, verdict_json};
use crate::review::{Question, graph};

const MAX_LISTED: usize = 1_000;

operations! { host, _file;
    /// An agent's latest tasks.
    GET "/agents/{agent}/tasks" list_tasks(agent: String, caller: Option<String>, state: Option<String>, limit: Option<usize>) {
        let unknown = || Error::Refused(format!("`state`: expected one of {}", State::ALL.map(State::name).join(", ")));
        let state = state.map(|name| State::from_name(&name).ok_or_else(unknown)).transpose()?;
        let filter = ListQuery { state, page_size: limit.unwrap_or(50).min(MAX_LISTED), ..ListQuery::default() };
        let (tasks, total) = manage::operator_tasks::list(&host, Some(&agent), caller.as_deref(), filter).await?;
        json!({ "tasks": tasks, "total": total })
    }

    /// A task, with its messages and artifacts.
    GET "/agents/{agent}/tasks/{task}" get_task(agent: String, task: String) {
        manage::operator_tasks::open(&host, Some(&agent), no_log).await?.get(task).await?
    }

    /// A task's admission, tool calls and denials, and where its time went.
    GET "/agents/{agent}/tasks/{task}/timeline" explain_task(agent: String, task: String) {
        manage::explain::explain(&host, Some(&agent), &task).await?
    }

    /// What a task's skill printed in each turn, and what its models and peers said when they failed.
    GET "/agents/{agent}/tasks/{task}/logs" get_task_logs(agent: String, task: String) { manage::explain::logs(&host, Some(&agent), &task).await? }

    /// Stops a task.
    POST "/agents/{agent}/tasks/{task}/cancel" cancel_task(agent: String, task: String) {
        manage::operator_tasks::open(&host, Some(&agent), no_log).await?.cancel(task).await?
    }

    /// This server's calls, refusals and latency in each of the last sixty minutes.
    GET "/activity" get_activity() { host.tasks(no_log).await?.activity() }

    /// The latest audit records that match, newest first.
    GET "/audit" list_records(
        agent: Option<String>, category: Option<String>, peer: Option<String>, skill: Option<String>, task: Option<String>,
        #[serde(default)] denied: bool, since: Option<String>, limit: Option<usize>,
        /// The `next` of an earlier answer.
        before: Option<String>,
    ) {
        let category = optional("category", category)?;
        let since = optional("since", since)?;
        let filter = AuditFilter { agent, category, peer, skill, task, denied, since };
        let (records, next) = manage::audit::latest_records(&host, &filter, before.as_deref(), limit.unwrap_or(100).clamp(1, MAX_LISTED)).await?;
        json!({ "records": records, "next": next })
    }

    /// Verifies the whole audit trail.
    GET "/audit/verification" verify_audit() {
        verdict_json(&manage::trail::verify(&host, None, &|_, _| {}).await?)
    }

    /// Who can call what, where that leads, and the findings.
    GET "/agents/{agent}/report" get_report(agent: String, unused_days: Option<u32>) {
        let subject = manage::reviewing::subject(&host).await?;
        let usage = manage::reviewing::usage(&host, unused_days.unwrap_or(30)).await?;
        subject.report(Some(find_agent(&subject.policy, Some(&agent))?), Some(&usage))
    }

    /// The same as a picture, in SVG.
    GET "/agents/{agent}/graph" get_graph(agent: String) {
        let subject = manage::reviewing::subject(&host).await?;
        json!({ "svg": graph::svg(&subject.exposure(find_agent(&subject.policy, Some(&agent))?)).into_string() })
    }

    /// Whether a call would be allowed, and by which rule. Nothing is sent.
    GET "/agents/{agent}/why" why(
        agent: String, peer: String, skill: String, tool: Option<Tool>,
        /// Such as `GET https://example.com/a`, a path or a peer.
        #[serde(default)] action: String,
    ) {
        let subject = manage::reviewing::subject(&host).await?;
        subject.why(find_agent(&subject.policy, Some(&agent))?, &Question { peer: &peer, skill: &skill, tool, action: &action })
    }
}
