//! The routes that Ethos defines beside JSON-RPC: the handshake, and a task's event stream.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::public::Target;
use super::stream::{COMMENT, KEEP_ALIVE};
use super::{App, body, reply};
use crate::a2a::{Call, Reason, Refusal, ethos};
use crate::policy::Caller;
use crate::tasks::{Served, Watch};

#[derive(Clone, Copy)]
pub(super) enum Step {
    Challenge,
    Response,
}

pub(super) async fn handshake(State(app): State<Arc<App>>, target: Target, request: Request, step: Step) -> Response {
    let (head, body) = request.into_parts();
    let answer = async {
        app.strangers.check_rate(&head).inspect_err(|refusal| app.tasks.count_refusal(refusal))?;
        let limits = app.tasks.limits();
        let mut held = app.tasks.reserve();
        let body = body::read(body, limits.handshake_body, limits.header_timeout, &mut held).await?;
        body::pay_for_values(&body, &mut held)?;
        let policy = app.tasks.policy().await?;
        let agent = policy.reachable_agent(target.agent.as_deref())?;
        let answer = match step {
            Step::Challenge => app.authenticator.challenge(&policy, agent, &body).await,
            Step::Response => app.authenticator.respond(&policy, agent, &body, limits.token_lifetime.duration()).await,
        };
        app.audited(agent.id, &head, answer).await
    };
    match answer.await {
        Ok(answer) => {
            ([(CACHE_CONTROL, "no-store")], reply::json(StatusCode::OK, answer.to_string().into())).into_response()
        }
        Err(refusal) => reply::plain_refusal(&refusal),
    }
}

/// The task as it stands and, unless it has settled, once more when it has.
pub(super) async fn events(State(app): State<Arc<App>>, target: Target, head: Parts) -> Response {
    open(app, target, head).await.unwrap_or_else(|refusal| reply::plain_refusal(&refusal))
}

struct Viewer {
    app: Arc<App>,
    caller: Caller,
    task: String,
    agent: String,
    fingerprint: String,
}

async fn open(app: Arc<App>, target: Target, head: Parts) -> Result<Response, Refusal> {
    let policy = app.tasks.policy().await?;
    let agent = policy.reachable_agent(target.agent.as_deref())?;
    let identified = app.caller(&policy, agent, &head, Some(ethos::SUBSCRIBE)).await?;
    let fingerprint = identified.fingerprint().map(String::from).unwrap_or_default();
    let caller = identified.caller;
    let task = target.task.unwrap_or_default();
    let viewer = Viewer { app, caller, task, agent: agent.name.clone(), fingerprint };

    let (first, is_settled) = viewer.event().await?;
    if is_settled {
        return Ok(reply::events(first.into()));
    }
    let subscribe = Call::Subscribe { id: viewer.task.clone() };
    let watch = match viewer.app.tasks.call(&viewer.caller, subscribe, &mut viewer.app.tasks.reserve()).await {
        Ok(Served::Stream(watch)) => Some(watch),
        // It has ended since.
        Ok(_) | Err(Refusal { reason: Reason::UnsupportedOperation, .. }) => None,
        Err(refusal) => return Err(refusal),
    };
    let rest = stream::unfold(Some((viewer, watch)), |open| async {
        let (viewer, mut watch) = open?;
        match tokio::time::timeout(KEEP_ALIVE, settled(watch.as_deref_mut())).await {
            Ok(settled) => Some((settled.and(viewer.event().await).ok()?.0, None)),
            Err(_) => Some((COMMENT.into(), Some((viewer, watch)))),
        }
    });
    Ok(reply::events(Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>))))
}

async fn settled(watch: Option<&mut Watch>) -> Result<(), Refusal> {
    let Some(watch) = watch else { return Ok(()) };
    while watch.next().await?.is_some_and(|update| update.status().is_none_or(|status| !status.state.is_settled())) {}
    Ok(())
}

impl Viewer {
    /// Also says whether the task has settled.
    async fn event(&self) -> Result<(Bytes, bool), Refusal> {
        let get = Call::GetTask { id: self.task.clone(), history_length: None };
        let mut held = self.app.tasks.reserve();
        let Served::Reply(reply) = self.app.tasks.call(&self.caller, get, &mut held).await? else {
            return Err(Refusal::task_not_found());
        };
        let task = reply.into_task().ok_or_else(Refusal::task_not_found)?;
        Ok((reply::paid_for(ethos::event(&task, &self.agent, &self.fingerprint), held), task.status.state.is_settled()))
    }
}
