//! What can be asked of a peer.

use super::follow::Progress;
use super::link::Link;
use super::outbound_call::Underway;
use super::{Card, Cause, Client, Error, OutboundCall, Result, Watcher};
use crate::a2a::outbound::{self, Ask, Outgoing, Protocol};
use crate::a2a::text::excerpt;
use crate::a2a::{Answer, EXTENSION, ListQuery, Part, SendRequest, Task, Timestamp, Wait, new_id};
use crate::store::{Contact, Exchange, ExchangeQuery};

/// Of each text that the history keeps.
const HISTORY_CHARS: usize = 8_000;

impl Client {
    /// The task may not have settled: the send was detached, or time ran out after the peer had named its task.
    pub async fn send(
        &self,
        call: &OutboundCall,
        mut outgoing: Outgoing,
        watcher: Watcher<'_>,
    ) -> Result<Answer<String>> {
        let scrubber = self.scrubber(&*self.policy.current().await?);
        let given = outgoing.message.parts.clone();
        scrubber.parts(&mut outgoing.message.parts);
        if given != outgoing.message.parts {
            tracing::warn!("a message to a peer held a secret or a token, and goes with [redacted] in its place");
        }
        let started_by = call.for_task.filter(|_| outgoing.message.task_id.is_none());
        let exchange = Exchange {
            started_by,
            id: outgoing.message.message_id.clone(),
            agent: call.agent,
            peer: call.peer,
            sender: call.sender.clone(),
            time: Timestamp::now(),
            trace: call.terms.trace.id.clone(),
            skill: outgoing.skill.clone(),
            context: outgoing.message.context_id.clone(),
            task: outgoing.message.task_id.clone(),
            state: None,
            sent: excerpt(&Part::join(&outgoing.message.parts), HISTORY_CHARS),
            answer: None,
            error: None,
        };
        let underway = self.begin(call, SendRequest::EVENT, Some(&exchange)).await?;
        let mut progress = Progress::new(watcher, scrubber);
        progress.outwaits_confirmation = outgoing.wait == Wait::Stream;
        // A peer that is asked to wait names its task only at the end, which is too late to cancel it.
        let follows = started_by.is_some() && outgoing.wait == Wait::UntilSettled;
        if follows {
            outgoing.wait = Wait::No;
        }
        let work = async {
            let link = self.link(&underway.policy, &underway.route).await?;
            let has_constraints = outgoing.message.extensions.iter().any(|uri| uri == EXTENSION);
            if has_constraints && !(link.card.is_writ() && link.interface().protocol.is_public()) {
                let message =
                    "its card lacks Writ's extension, so it would ignore a pin, a cap or a receipt; nothing was sent";
                return Err(Cause::Unsupported.because(message));
            }
            if link.interface().protocol == Protocol::Ethos {
                // Without one, Ethos would put every call of this agent's into one conversation.
                outgoing.message.context_id.get_or_insert_with(new_id);
            }
            link.send(&outgoing, &call.terms, &mut progress).await
        };
        let mut ended =
            if started_by.is_some() { underway.guard_start(work).await } else { underway.guard(work).await };
        if follows && ended.is_ok() && !progress.is_settled() {
            ended = underway.guard(self.follow_started(call, &underway, &exchange, &mut progress)).await;
        }
        conclude(underway, ended, progress, Some(exchange)).await
    }

    /// Until the task ends or pauses, or time runs out.
    pub async fn watch(&self, call: &OutboundCall, id: &str, watcher: Watcher<'_>) -> Result<Answer<String>> {
        let exchange = self.exchange_of(call, id).await?;
        let underway = self.begin(call, "tasks/subscribe", None).await?;
        let mut progress = Progress::new(watcher, self.scrubber(&underway.policy));
        progress.outwaits_confirmation = true;
        let work =
            async { self.link(&underway.policy, &underway.route).await?.follow(id, &call.terms, &mut progress).await };
        let ended = underway.guard(work).await;
        conclude(underway, ended, progress, exchange).await
    }

    pub async fn get_task(&self, call: &OutboundCall, id: &str) -> Result<Answer<String>> {
        self.about_task(call, "tasks/get", id, Ask::Get(id)).await
    }

    pub async fn cancel_task(&self, call: &OutboundCall, id: &str) -> Result<Answer<String>> {
        self.about_task(call, "tasks/cancel", id, Ask::Cancel(id)).await
    }

    /// Cancels the task unless it is known to have ended.
    pub async fn cancel_unless_ended(&self, call: &OutboundCall, id: &str) -> Result<()> {
        match self.exchange_of(call, id).await?.and_then(|exchange| exchange.state) {
            Some(state) if state.is_terminal() => Ok(()),
            _ => self.cancel_task(call, id).await.map(drop),
        }
    }

    /// The first page, and how many there are in all.
    pub async fn list_tasks(&self, call: &OutboundCall, query: &ListQuery) -> Result<(Vec<Task<String>>, u64)> {
        self.look(call, "tasks/list", async |link: &Link| {
            let page = outbound::read_page(&link.look(Ask::List(query), &call.terms).await?);
            let (mut tasks, total) = page.map_err(|fault| link.invalid(&fault))?;
            tasks.iter_mut().for_each(|task| link.scrub(task));
            Ok((tasks, total))
        })
        .await
    }

    /// The peer's card as this agent may see it.
    pub async fn card(&self, call: &OutboundCall) -> Result<Card> {
        self.look(call, "card", async |link: &Link| link.own_view(&call.terms).await).await
    }

    /// Stores the remote task's id, where whoever cancels the local task finds it, and waits for the remote one.
    async fn follow_started(
        &self,
        call: &OutboundCall,
        underway: &Underway<'_>,
        exchange: &Exchange,
        progress: &mut Progress<'_>,
    ) -> Result<()> {
        let id = progress.task_id().ok_or_else(|| Cause::InvalidReply.because("its answer named no task"))?;
        let exchange = Exchange { task: Some(id.clone()), ..exchange.clone() };
        self.store.note_contact(call.peer, Contact::default(), Some(exchange), Vec::new()).await?;
        self.link(&underway.policy, &underway.route).await?.follow(&id, &call.terms, progress).await
    }

    async fn look<T>(&self, call: &OutboundCall, event: &str, look: impl AsyncFnOnce(&Link) -> Result<T>) -> Result<T> {
        let underway = self.begin(call, event, None).await?;
        let seen = underway.guard(async { look(&*self.link(&underway.policy, &underway.route).await?).await }).await;
        underway.end(None, seen.as_ref().err(), None).await?;
        seen
    }

    async fn about_task(&self, call: &OutboundCall, event: &str, id: &str, ask: Ask<'_>) -> Result<Answer<String>> {
        let exchange = self.exchange_of(call, id).await?;
        let underway = self.begin(call, event, None).await?;
        let work = async { self.link(&underway.policy, &underway.route).await?.task(ask, &call.terms).await };
        let answer = underway.guard(work).await.map(Answer::Task);
        let exchange =
            exchange.zip(answer.as_ref().ok()).map(|(exchange, answer)| answered(exchange, Some(answer), None));
        underway.end(answer.as_ref().ok(), answer.as_ref().err(), exchange).await?;
        answer
    }

    /// The last message to that task, whose entry in the history any news of the task brings up to date.
    async fn exchange_of(&self, call: &OutboundCall, task: &str) -> Result<Option<Exchange>> {
        let query = ExchangeQuery {
            agent: call.agent,
            peer: Some(call.peer),
            context: None,
            task: Some(task.to_owned()),
            sender: call.sender.clone(),
            limit: 1,
        };
        Ok(self.store.exchanges(query).await?.pop())
    }
}

async fn conclude(
    underway: Underway<'_>,
    ended: Result<()>,
    progress: Progress<'_>,
    exchange: Option<Exchange>,
) -> Result<Answer<String>> {
    let task = progress.task_id();
    let doubt = progress.doubt.0;
    let error = ended.err().map(|error| match &task {
        Some(task) => Error { message: format!("{}; its task {task} had not ended", error.message), ..error },
        None => Error { may_have_been_delivered: doubt, ..error },
    });
    let answer = progress.into_answer();
    let exchange = exchange.map(|exchange| answered(exchange, answer.as_ref(), error.as_ref()));
    underway.end(answer.as_ref(), error.as_ref(), exchange).await?;
    match error.filter(|error| error.cause != Cause::TimedOut || task.is_none()) {
        Some(error) => Err(error),
        None => answer.ok_or_else(|| Cause::InvalidReply.because("it answered nothing")),
    }
}

fn answered(exchange: Exchange, answer: Option<&Answer<String>>, error: Option<&Error>) -> Exchange {
    Exchange {
        context: answer.and_then(Answer::context).map(str::to_owned).or(exchange.context),
        task: answer.and_then(Answer::task).map(|task| task.id.clone()).or(exchange.task),
        state: answer.map(Answer::state).or(exchange.state),
        answer: answer.map(|answer| excerpt(&answer.text(), HISTORY_CHARS)).or(exchange.answer),
        error: error.map(Error::to_string),
        ..exchange
    }
}
