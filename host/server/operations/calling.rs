//! Operations with which an agent calls its peers.

use schemars::JsonSchema;
use serde::Serialize;

use super::input::{File, Text, at, message, optional};
use super::operations;
use crate::a2a::outbound::Outgoing;
use crate::a2a::{CallerConstraints, Json, ListQuery, Message, Object, Task, Timestamp, Wait};
use crate::artifact::Tool;
use crate::client::health::{Report, Wishes};
use crate::manage::operator_tasks::{Outcome, parse_state};
use crate::manage::{Audience, CardView, Error, HistoryEntry, Response, outbound};
use crate::trust::{Digest, Fingerprint};

#[derive(Serialize, JsonSchema)]
struct PeerAnswer {
    #[serde(flatten)]
    outcome: Outcome,
    /// If one was asked for.
    receipt: Option<CheckedReceipt>,
}

#[derive(Serialize, JsonSchema)]
struct CheckedReceipt {
    /// The task that carries it, as `writ receipt verify` takes it.
    task: Object,
    /// What is wrong with it. `null` if it holds.
    fault: Option<String>,
    signer: Option<Fingerprint>,
    /// Whether the signer is the peer's pinned key. If it is not, compare it yourself.
    pinned: bool,
}

#[derive(Serialize, JsonSchema)]
struct FanoutAnswer {
    peer: String,
    skill: Option<String>,
    answer: Option<Outcome>,
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct RemoteTasks {
    tasks: Vec<RemoteTask>,
    total: u64,
}

#[derive(Serialize, JsonSchema)]
struct RemoteTask {
    id: String,
    context: String,
    state: &'static str,
    updated: Timestamp,
}

operations! { host, _file;
    /// Reads a peer's card with the agent's credentials, to learn its skills.
    POST "/agents/{agent}/peers/{peer}/discovery"
    discover_peer(agent: String, peer: String) -> CardView {
        outbound::open(&host, Some(&agent), None).await?.card(&peer).await?
    }

    /// Sends a message to a peer, and waits for its answer.
    POST "/agents/{agent}/peers/{peer}/calls"
    call_peer(
        agent: String,
        peer: String,
        text: Option<Text>,
        data: Option<Json>,
        #[serde(default)] files: Vec<File>,
        skill: Option<String>,
        /// Continues the conversation of an earlier answer.
        context_id: Option<String>,
        /// Return at once, with a task to look at later.
        #[serde(default)]
        detach: bool,
        /// How long to wait in all, such as 30s.
        timeout: Option<String>,
        /// Have a Writ peer refuse unless this very file would run.
        expect_digest: Option<Digest>,
        /// Have it refuse if the skill has any other tool.
        max_tools: Option<Vec<Tool>>,
        /// Ask for a signed receipt, and check it.
        #[serde(default)]
        receipt: bool,
    ) -> PeerAnswer {
        let max_tools = max_tools.map(|tools| tools.iter().map(Tool::to_string).collect());
        let constraints = CallerConstraints { expect_digest: expect_digest.map(String::from), max_tools, receipt };
        let message = constraints.onto(Message { context_id, ..message(text, data, files) });
        let wait = if detach { Wait::No } else { Wait::UntilSettled };
        let outbound = outbound::open(&host, Some(&agent), optional("timeout", timeout)?).await?;
        let answer = outbound.send(&peer, Outgoing { message, skill, wait }, &mut |_| {}).await?;
        let check = |task: &Task<String>| match outbound.receipt(&peer, task, expect_digest) {
            Ok((receipt, pinned)) => {
                CheckedReceipt { task: Object::of(task), fault: None, signer: Some(receipt.iss), pinned }
            }
            Err(fault) => {
                CheckedReceipt { task: Object::of(task), fault: Some(fault.to_string()), signer: None, pinned: false }
            }
        };
        if receipt && answer.task().is_none() {
            host.warn("the peer answered with no task, and so with no receipt");
        }
        PeerAnswer { receipt: answer.task().filter(|_| receipt).map(check), outcome: answer.into() }
    }

    /// Sends one message to the named peers, or to all that offer a skill or a tag.
    POST "/agents/{agent}/fanouts"
    fan_out(
        agent: String,
        text: Option<Text>,
        data: Option<Json>,
        #[serde(default)] files: Vec<File>,
        #[serde(default)] peers: Vec<String>,
        skill: Option<String>,
        tag: Option<String>,
        /// Return the first answer that completes, and give up the others.
        #[serde(default)]
        first: bool,
        timeout: Option<String>,
    ) -> Vec<FanoutAnswer> {
        let outgoing = Outgoing { message: message(text, data, files), skill: None, wait: Wait::UntilSettled };
        let outbound = outbound::open(&host, Some(&agent), optional("timeout", timeout)?).await?;
        let answer = |Response { peer, skill, answer }| FanoutAnswer {
            peer,
            skill,
            error: answer.as_ref().err().map(ToString::to_string),
            answer: answer.ok().map(Outcome::from),
        };
        outbound.fan_out(&Audience { peers, skill, tag }, &outgoing, first).await?.into_iter().map(answer).collect()
    }

    /// The latest messages to peers, and their answers, oldest first.
    GET "/agents/{agent}/history"
    list_exchanges(
        agent: String,
        peer: Option<String>,
        context: Option<String>,
        limit: Option<u16>,
    ) -> Vec<HistoryEntry> {
        outbound::history(&host, Some(&agent), peer.as_deref(), context, limit.unwrap_or(20).into()).await?
    }

    /// Lists the latest tasks that a peer runs for the agent.
    POST "/agents/{agent}/peers/{peer}/task-searches"
    list_peer_tasks(
        agent: String,
        peer: String,
        state: Option<String>,
        context: Option<String>,
        limit: Option<usize>,
    ) -> RemoteTasks {
        let state = state.map(|name| at("state", parse_state(&name))).transpose()?;
        let query = ListQuery { state, context, page_size: limit.unwrap_or(50).min(100), ..ListQuery::default() };
        let (tasks, total) = outbound::open(&host, Some(&agent), None).await?.list(&peer, &query).await?;
        let row = |task: Task<String>| RemoteTask {
            id: task.id,
            context: task.context_id,
            state: task.status.state.name(),
            updated: task.status.timestamp,
        };
        RemoteTasks { tasks: tasks.into_iter().map(row).collect(), total }
    }

    /// Looks at a task that a peer runs.
    POST "/agents/{agent}/peers/{peer}/tasks/{task}/lookups"
    get_peer_task(agent: String, peer: String, task: String) -> Outcome {
        outbound::open(&host, Some(&agent), None).await?.get(&peer, &task).await?.into()
    }

    /// Answers a task that is paused at a peer.
    POST "/agents/{agent}/peers/{peer}/tasks/{task}/answers"
    answer_peer_task(
        agent: String,
        peer: String,
        task: String,
        text: Option<Text>,
        data: Option<Json>,
        #[serde(default)] files: Vec<File>,
    ) -> Outcome {
        outbound::open(&host, Some(&agent), None).await?.reply(&peer, task, message(text, data, files)).await?.into()
    }

    /// Stops a task at a peer.
    #[Asks]
    POST "/agents/{agent}/peers/{peer}/tasks/{task}/cancel"
    cancel_peer_task(agent: String, peer: String, task: String) -> Outcome {
        outbound::open(&host, Some(&agent), None).await?.cancel(&peer, &task).await?.into()
    }

    /// Checks a peer's health. No task is started unless there is a probe.
    POST "/agents/{agent}/peers/{peer}/health-checks"
    check_peer(
        agent: String,
        peer: String,
        protocol_version: Option<String>,
        #[serde(default)] require_skill: Vec<String>,
        #[serde(default)] require_capability: Vec<String>,
        latency_ms: Option<u64>,
        /// A text to send once, to `skill`. Its task must complete.
        probe: Option<String>,
        skill: Option<String>,
        timeout: Option<String>,
    ) -> Report {
        let timeout = optional("timeout", timeout)?;
        let wishes = Wishes {
            protocol_version,
            require_skill,
            require_capability,
            latency_ms,
            bearer_env: None,
            probe,
            skill,
            timeout,
        };
        outbound::open(&host, Some(&agent), None)
            .await?
            .check(&peer, &wishes.into_target(&peer).map_err(Error::Refused)?)
            .await?
    }
}
