//! What every call to a peer goes through, before, while and after it runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::ReplyLimit;
use super::{Cause, Client, Error, Result};
use crate::a2a::{Answer, TaskId, Timestamp, Trace};
use crate::audit::{Category, Record};
use crate::policy::{AgentId, PeerId, Policy, Route};
use crate::store::{Contact, Exchange, Sender};

/// How long a call that was given up still waits to learn which remote task it started.
const GRACE: Duration = Duration::from_secs(2);

/// Who calls whom, and for how long.
#[derive(Clone)]
pub struct OutboundCall {
    pub agent: AgentId,
    pub peer: PeerId,
    /// `None` is the operator.
    pub sender: Option<Sender>,
    /// The task whose skill makes it. Cancelling that task cancels the remote one.
    pub for_task: Option<TaskId>,
    pub terms: Terms,
    /// What its records say beside the agent, the peer and the trace.
    pub record: Record,
    pub timeout: Duration,
    /// Gives it up.
    pub stop: CancellationToken,
}

/// What holds for each of its requests.
#[derive(Clone)]
pub struct Terms {
    pub trace: Trace,
    pub reply_limit: ReplyLimit,
}

/// A call that is allowed, and on record.
pub(super) struct Underway<'a> {
    client: &'a Client,
    call: &'a OutboundCall,
    pub policy: Arc<Policy>,
    pub route: Route,
    began: Instant,
}

impl Client {
    /// `exchange` is stored with the record.
    pub(super) async fn begin<'a>(
        &'a self,
        call: &'a OutboundCall,
        event: &str,
        exchange: Option<&Exchange>,
    ) -> Result<Underway<'a>> {
        let policy = self.policy.current().await?;
        let record = call.record(&policy, event);
        match policy.permit_call(call.agent, call.peer) {
            Ok(route) => {
                self.store.note_contact(call.peer, Contact::default(), exchange.cloned(), vec![record]).await?;
                Ok(Underway { client: self, call, policy, route, began: Instant::now() })
            }
            Err(denied) => {
                self.store.record(vec![record.denied(Cause::NotAllowed.name())]).await?;
                Err(denied.into())
            }
        }
    }
}

impl Underway<'_> {
    /// Drops `work` when time is up, or the call is given up or no longer allowed.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.guard_with_grace(Duration::ZERO, work).await
    }

    /// The same, for a request whose answer names a remote task that may have to be cancelled.
    pub async fn guard_start<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.guard_with_grace(GRACE, work).await
    }

    async fn guard_with_grace<T>(&self, grace: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let OutboundCall { agent, peer, timeout, stop, .. } = self.call;
        let denied = async {
            let mut policy = self.client.policy.current().await?;
            loop {
                policy.permit_call(*agent, *peer)?;
                policy = self.client.policy.changed(policy.generation).await?;
            }
        };
        let given_up = async {
            stop.cancelled().await;
            if !grace.is_zero() {
                tokio::time::sleep(grace).await;
            }
        };
        tokio::select! {
            biased;
            denied = denied => denied,
            () = given_up => Err(Cause::Abandoned.because("the call was given up")),
            done = work => done,
            () = tokio::time::sleep(timeout.saturating_sub(self.began.elapsed())) => {
                Err(Cause::TimedOut.because(format!("it had not finished after {}", humantime::format_duration(*timeout))))
            }
        }
    }

    /// Records how it ended. `answer` is as far as the peer's is known, which it may be even after an error.
    pub async fn end(
        self,
        answer: Option<&Answer<String>>,
        error: Option<&Error>,
        exchange: Option<Exchange>,
    ) -> Result<()> {
        let record = Record {
            state: answer.map(|answer| answer.state().name().to_owned()),
            remote_task: answer
                .and_then(Answer::task)
                .map(|task| self.client.scrubber(&self.policy).text(&task.id).into_owned()),
            ..self.call.record(&self.policy, "answer")
        };
        let record = match error {
            Some(Error { cause, .. }) if cause.is_denial() => record.denied(cause.name()),
            Some(Error { cause, .. }) => record.failed(cause.name()),
            None => record,
        };
        let now = Timestamp::now();
        let peer = self.call.peer;
        let has_answered = answer.is_some() || error.is_none_or(|error| error.status.is_some() || error.code.is_some());
        let error =
            error.filter(|error| !matches!(error.cause, Cause::Abandoned | Cause::NotAllowed | Cause::Unsupported));
        if error.is_some_and(|error| error.code.is_none()) {
            self.client.forget_link(&self.policy, peer);
        }
        let news = Contact {
            seen: has_answered.then_some(now),
            error: error.map(|error| (now, error.to_string())),
            session: None,
        };
        Ok(self.client.store.note_contact(peer, news, exchange, vec![record]).await?)
    }
}

impl OutboundCall {
    fn record(&self, policy: &Policy, event: &str) -> Record {
        let peer = policy.peer(self.peer);
        Record {
            category: Category::Out,
            event: event.to_owned(),
            time: Timestamp::now(),
            agent: policy.agent(self.agent).map(|agent| agent.name.clone()),
            peer: peer.map(|peer| peer.name.clone()),
            trace: Some(self.terms.trace.id.clone()),
            detail: peer
                .and_then(|peer| peer.remote.as_ref())
                .map(|remote| remote.endpoint.as_ref().unwrap_or(&remote.card_url).origin().ascii_serialization()),
            ..self.record.clone()
        }
    }
}
