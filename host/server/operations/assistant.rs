//! What `writ mcp` lets an assistant do with the agent's peers. None of it is part of the admin API, so none has a path.

use serde_json::{Value, json};

use super::operations;
use crate::a2a::outbound::Outgoing;
use crate::a2a::{Message, Wait, mcp};
use crate::manage::{self, Audience, CardView, HistoryEntry, Response};

operations! { host, _file;
    /// Lists the registered peers, with how often each has been called and has called.
    GET ""
    a2a_list(agent: String) -> Vec<Value> {
        let mut peers = Vec::new();
        for peer in manage::peers::list(&host, Some(&agent)).await? {
            let (calls_sent, calls_received) = manage::peers::call_counts(&host, Some(&agent), &peer.name).await?;
            peers.push(json!({
                "name": peer.name, "kind": peer.kind, "enabled": peer.enabled, "can_be_called": peer.url.is_some(),
                "calls_sent": calls_sent, "calls_received": calls_received, "last_seen": peer.last_seen, "last_error": peer.last_error,
            }));
        }
        peers
    }

    /// Reads a registered peer's card, to learn its skills.
    GET ""
    a2a_discover(agent: String, peer: String) -> CardView {
        manage::outbound::open(&host, Some(&agent), None).await?.card(&peer).await?
    }

    /// Sends a message to a registered peer, and returns its answer.
    POST ""
    a2a_call(
        agent: String,
        peer: String,
        message: String,
        skill: Option<String>,
        /// Continues the conversation of an earlier result.
        context_id: Option<String>,
        /// Answers the question of an earlier result.
        task_id: Option<String>,
        /// False returns at once, with a task to poll with a2a_get_task.
        wait: Option<bool>,
    ) -> Value {
        let message = Message { context_id, task_id, ..Message::asking(Some(message), None) };
        let outgoing =
            Outgoing { message, skill, wait: if wait == Some(false) { Wait::No } else { Wait::UntilSettled } };
        mcp::summary(
            &manage::outbound::open(&host, Some(&agent), None).await?.send(&peer, outgoing, &mut |_| {}).await?,
        )
    }

    /// Looks at a task that a peer is running.
    GET ""
    a2a_get_task(agent: String, peer: String, task_id: String) -> Value {
        mcp::summary(&manage::outbound::open(&host, Some(&agent), None).await?.get(&peer, &task_id).await?)
    }

    /// The latest messages to peers, and their answers.
    GET ""
    a2a_history(
        agent: String,
        peer: Option<String>,
        context_id: Option<String>,
        limit: Option<u8>,
    ) -> Vec<HistoryEntry> {
        manage::outbound::history(&host, Some(&agent), peer.as_deref(), context_id, limit.unwrap_or(20).into()).await?
    }

    /// Sends one message to several registered peers: those that are named, or all that offer a skill or a tag.
    POST ""
    a2a_orchestrate(
        agent: String,
        message: String,
        #[serde(default)] peers: Vec<String>,
        skill: Option<String>,
        tag: Option<String>,
        /// Return the first answer that completes, and give up the others.
        #[serde(default)]
        first: bool,
    ) -> Vec<Value> {
        let outgoing =
            Outgoing { message: Message::asking(Some(message), None), skill: None, wait: Wait::UntilSettled };
        let responses = manage::outbound::open(&host, Some(&agent), None)
            .await?
            .fan_out(&Audience { peers, skill, tag }, &outgoing, first)
            .await?;
        Vec::from_iter(responses.into_iter().map(summary))
    }
}

fn summary(Response { peer, answer, .. }: Response) -> Value {
    let mut summary = answer.map_or_else(|error| json!({ "error": error.to_string() }), |answer| mcp::summary(&answer));
    summary["peer"] = peer.into();
    summary
}
