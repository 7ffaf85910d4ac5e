//! `a2a-send`: messages to the peers that the operator granted, in the trace of the call that sends them.

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::using::{over_limit, settings};
use super::{Answer, Stop, Toolbox, Use, answer};
use crate::a2a::outbound::Outgoing;
use crate::a2a::{self, Json, MAX_ID_BYTES, Message, Part, Role, State, Trace, Wait};
use crate::artifact::Tool;
use crate::audit::Record;
use crate::client::{self, Cause, OutboundCall, Terms};
use crate::policy::rules::Denied;
use crate::policy::{Peer, Rule};
use crate::sandbox::bindings::a2a_send as wit;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::call::Guest;
use crate::sandbox::{input, output};
use crate::store::{Draw, ExchangeQuery, Meter};
use crate::trust::Digest;

/// What a peer said, or why it is not known whether it got the message.
type Heard = Result<Said, String>;

#[derive(Serialize, Deserialize)]
struct Said {
    state: State,
    parts: Vec<Part>,
    context: Option<String>,
    task: Option<String>,
}

impl wit::Host for Guest {
    async fn peers(&mut self) -> wasmtime::Result<Vec<wit::Peer>> {
        Ok(answer(peers(&self.tools).await)?.unwrap_or_default())
    }

    async fn send(&mut self, calls: Vec<wit::Call>) -> wasmtime::Result<Vec<Result<wit::Answer, ToolError>>> {
        // Calls that share a label go one after the other, so that the later ones find the first one's answer.
        let mut queues: Vec<Vec<(usize, wit::Call)>> = Vec::new();
        for (place, call) in calls.into_iter().enumerate().take(self.tools.client.limits.tool_calls as usize + 1) {
            match queues.iter_mut().find(|queue| call.label.is_some() && queue[0].1.label == call.label) {
                Some(queue) => queue.push((place, call)),
                None => queues.push(vec![(place, call)]),
            }
        }
        let tools = &self.tools;
        let in_turn = |queue: Vec<(usize, wit::Call)>| async move {
            let mut answers = Vec::new();
            for (place, call) in queue {
                answers.push((place, answer(send(tools, call).await)));
            }
            answers
        };
        let mut answers: Vec<_> = join_all(queues.into_iter().map(in_turn)).await.into_iter().flatten().collect();
        answers.sort_by_key(|(place, _)| *place);
        answers.into_iter().map(|(_, answer)| answer).collect()
    }

    async fn poll(&mut self, peer: String, task_id: String) -> Answer<wit::Answer> {
        answer(poll(&self.tools, &peer, task_id).await)
    }
}

async fn peers(tools: &Toolbox) -> Result<Vec<wit::Peer>, Stop> {
    let used = tools.open(Tool::A2aSend, "peers").await?;
    let describe = |rule: &Rule| {
        let peer = used.policy.peer_named(tools.permit.agent.id, rule.text()).filter(|peer| peer.enabled)?;
        let remote = peer.remote.clone()?;
        Some(wit::Peer {
            name: peer.name.clone(),
            description: remote.description,
            card_url: remote.card_url.into(),
            skills: remote.skills,
        })
    };
    used.close(Ok(used.rules.iter().filter_map(describe).collect()))
}

async fn send(tools: &Toolbox, call: wit::Call) -> Result<wit::Answer, Stop> {
    #[derive(Default, Deserialize)]
    struct Extras {
        wait: Option<bool>,
        timeout_ms: Option<u64>,
    }
    let used = tools.open(Tool::A2aSend, "send").await?;
    let work = async {
        let wit::Call { peer, skill, parts, context_id, task_id, label, extras } = call;
        let ((peer, rule), extras) = (choose(&used, &peer)?, settings::<Extras>(extras.as_deref())?);
        let parts = output::parts(parts)?;
        used.check_size(parts.iter().map(Part::size).sum())?;
        if [&skill, &label].into_iter().flatten().any(|name| name.len() > MAX_ID_BYTES) {
            return Err(ToolError::Invalid(format!(
                "a skill's name and a label may have {MAX_ID_BYTES} bytes at most"
            ))
            .into());
        }
        let asked = Digest::of(Json::of(&(peer.id, &skill, &parts, &context_id, &task_id)).as_str().as_bytes());
        if let Some(label) = &label
            && let Some(heard) = recall(tools, label, asked).await?
        {
            return to_answer(&used, heard);
        }

        check_is_own(&used, peer, &context_id, &task_id).await?;
        let call = outbound_call(&used, peer, extras.timeout_ms)?;
        let too_deep = |refusal: a2a::Refusal| {
            Stop::DeniedAs(ToolError::OverLimit, Denied::new(refusal.reason.name(), refusal.message))
        };
        used.limits.check_depth(&call.terms.trace).map_err(too_deep)?;
        let limit = used.limits.trace_sends.into();
        let spent = || {
            Stop::DeniedAs(
                ToolError::OverLimit,
                Denied::new("TRACE_BUDGET", format!("this trace has had its {limit} sends")),
            )
        };
        used.begin_effect(Some(Draw { meter: Meter::sends(&tools.trace.id), least: 1, most: 1, limit }))
            .await?
            .ok_or_else(spent)?;

        let (client, wait) =
            (tools.client.clone(), if extras.wait == Some(false) { Wait::No } else { Wait::UntilSettled });
        let outgoing =
            Outgoing { message: Message { context_id, task_id, ..Message::new(Role::User, parts) }, skill, wait };
        let heard =
            run(&used, rule, call.stop.clone(), async move { client.send(&call, outgoing, &mut |_| {}).await }).await?;
        if let Some(label) = label {
            tools.client.store.put_label(tools.task, label, Json::of(&(asked, &heard)).as_str().into()).await?;
        }
        to_answer(&used, heard)
    };
    used.close(work.await)
}

async fn poll(tools: &Toolbox, peer: &str, task: String) -> Result<wit::Answer, Stop> {
    let used = tools.open(Tool::A2aSend, "poll").await?;
    let work = async {
        let (peer, rule) = choose(&used, peer)?;
        check_is_own(&used, peer, &None, &Some(task.clone())).await?;
        let (call, client) = (outbound_call(&used, peer, None)?, tools.client.clone());
        used.begin_effect(None).await?;
        to_answer(&used, run(&used, rule, call.stop.clone(), async move { client.get_task(&call, &task).await }).await?)
    };
    used.close(work.await)
}

fn choose<'a>(used: &'a Use, meant: &str) -> Result<(&'a Peer, &'a Rule), Stop> {
    let (peer, rule) = used.policy.granted_peer(used.tools.permit.agent.id, &used.rules, meant)?;
    used.matched(rule.text());
    Ok((peer, rule))
}

/// What came of the task's earlier call with that label.
async fn recall(tools: &Toolbox, label: &str, asked: Digest) -> Result<Option<Heard>, Stop> {
    let Some(stored) = tools.client.store.label(tools.task, label.to_owned()).await? else { return Ok(None) };
    let earlier = serde_json::from_slice::<(Digest, Heard)>(&stored).ok().filter(|(first, _)| *first == asked);
    Ok(Some(earlier.ok_or_else(|| ToolError::Invalid("this label was used for another call".to_owned()))?.1))
}

/// The peer sees one caller, this agent, so it is here that the skill's callers are kept apart.
async fn check_is_own(
    used: &Use<'_>,
    peer: &Peer,
    context: &Option<String>,
    task: &Option<String>,
) -> Result<(), Stop> {
    let (context, task, sender) = (context.clone(), task.clone(), Some(used.tools.own.clone()));
    let query = ExchangeQuery { agent: peer.agent, peer: Some(peer.id), context, task, sender, limit: 1 };
    if query.context.is_none() && query.task.is_none() || !used.tools.client.store.exchanges(query).await?.is_empty() {
        return Ok(());
    }
    Err(Stop::DeniedAs(
        ToolError::NotFound,
        Denied::new("NOT_OWN", "no such remote task or context; use one that an answer gave").at(&peer.name),
    ))
}

fn outbound_call(used: &Use, peer: &Peer, timeout_ms: Option<u64>) -> Result<OutboundCall, Stop> {
    used.policy.permit_call(peer.agent, peer.id).map_err(|denied| denied_by(&denied.into()).at(&peer.name))?;
    let trace = Trace { depth: used.tools.trace.depth.saturating_add(1), ..used.tools.trace.clone() };
    Ok(OutboundCall {
        agent: peer.agent,
        peer: peer.id,
        sender: Some(used.tools.own.clone()),
        terms: Terms { trace, reply_limit: used.limits.tool_reply },
        record: used.of_call(Record::default()),
        timeout: used.timeout(timeout_ms).min(used.limits.outbound_timeout.duration()),
        stop: CancellationToken::new(),
    })
}

/// The call runs apart from the guest, so that it is given up and recorded even when the guest is dropped.
async fn run(
    used: &Use<'_>,
    rule: &Rule,
    stop: CancellationToken,
    call: impl Future<Output = client::Result<a2a::Answer<String>>> + Send + 'static,
) -> Result<Heard, Stop> {
    let (_stop, _held) = (stop.drop_guard(), used.reserve(used.limits.tool_reply.bytes())?);
    let ended = used.while_granted(Some(rule), used.tools.io.spawn(used.stall().guard(call))).await?;
    let ended = ended.transpose().ok_or_else(super::using::stood_still)?;
    match ended.unwrap_or_else(|_| Err(Cause::Abandoned.because("the host failed"))) {
        Ok(answer) => Ok(Ok(answer.into())),
        Err(error) if error.cause == Cause::NotAllowed => Err(denied_by(&error).into()),
        Err(error) if error.cause == Cause::TooLarge => Err(over_limit(error.to_string())),
        Err(error) if error.cause == Cause::Unsupported => Err(ToolError::Invalid(error.message).into()),
        Err(error) if error.may_have_been_delivered => Ok(Err(for_skill(&error))),
        Err(error) => Err(ToolError::Unavailable(for_skill(&error)).into()),
    }
}

/// The advice in this host's own errors is for the operator, who finds it in `writ peer show`.
fn for_skill(error: &client::Error) -> String {
    let doubt = if error.may_have_been_delivered { "; the message may have been delivered" } else { "" };
    if error.cause == Cause::Refused {
        error.to_string()
    } else {
        format!("{}: the call to the peer failed{doubt}", error.cause.name())
    }
}

fn denied_by(error: &client::Error) -> Denied {
    tracing::warn!("a skill cannot call its peer: {}", error.message);
    Denied::new(error.cause.name(), "the operator does not allow calls to this peer now")
}

fn to_answer(used: &Use, heard: Heard) -> Result<wit::Answer, Stop> {
    let Said { state, parts, context, task } = heard.map_err(ToolError::Unavailable)?;
    used.check_size(parts.iter().map(Part::size).sum())?;
    let state = match state {
        State::Submitted | State::Working => wit::State::Working,
        State::InputRequired => wit::State::InputRequired,
        State::AuthRequired => wit::State::AuthRequired,
        State::Completed => wit::State::Completed,
        State::Failed => wit::State::Failed,
        State::Rejected => wit::State::Rejected,
        State::Canceled => wit::State::Canceled,
    };
    Ok(wit::Answer {
        state,
        parts: parts.iter().map(input::part).collect(),
        context_id: context,
        task_id: task,
        extras: None,
    })
}

impl From<a2a::Answer<String>> for Said {
    fn from(answer: a2a::Answer<String>) -> Self {
        Self {
            state: answer.state(),
            context: answer.context().map(str::to_owned),
            task: answer.task().map(|task| task.id.clone()),
            parts: answer.into_parts(),
        }
    }
}
