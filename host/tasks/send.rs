//! A send from the caller's side. The turn runs apart from the connection, and the caller waits for as much of it
//! as it asked to.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::oneshot;
use tracing::Instrument;

use super::repeat::key_of;
use super::{Attempt, Served, Tasks};
use crate::a2a::{Answer, Dialect, Reason, Refusal, Reply, SendRequest, TaskId, Wait};
use crate::policy::{Caller, Reservation};
use crate::store::TaskHead;

/// Where a turn begins in its task's events.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub task: TaskId,
    /// The task's version before the turn.
    pub after: u32,
}

/// How far a send has got when its caller stops waiting.
enum Progress {
    /// It is on record, and running.
    Begun(Opening),
    Ended(Opening, Box<Answer>),
    /// It was sent before, and is not run again.
    Repeated(Opening),
}

impl Opening {
    /// A turn's first two events are the caller's message, and the status `working`.
    pub fn working(self) -> u32 {
        self.after + 2
    }

    /// The version with which a stream opens. A new task is shown as submitted; a resumed one must not look paused.
    pub fn shown(self) -> u32 {
        if self.after == 0 { 1 } else { self.working() }
    }
}

impl Tasks {
    pub(super) async fn send(
        self: &Arc<Self>,
        caller: &Caller,
        request: Box<SendRequest>,
        held: &mut Reservation,
    ) -> Result<Served, Refusal> {
        let wait = request.wait;
        let history_length = request.history_length;
        let keeps_only_last_chunks = wait == Wait::Stream && request.keeps_only_last_chunks();
        let attempt = &Attempt::by(caller, SendRequest::EVENT);
        let has_only_text = matches!(request.dialect, Dialect::Chat | Dialect::Mcp);
        if has_only_text
            && let Some(head) = self.noted(attempt, Box::pin(self.asked_for(caller, &request)).await).await?
        {
            self.aggregator.note(&*self.policy().await?, &attempt.named("tasks/get"), None).await;
            return Ok(Served::Reply(Reply::Sent(
                Box::pin(self.await_answer(caller, head.id, Wait::AWhile, held)).await?,
            )));
        }
        let share = match wait {
            Wait::Stream => self.noted(attempt, self.stream_share(caller).await).await?,
            _ => None,
        };
        let mut answer = match (self.begin(caller, request, held).await?, wait) {
            (Progress::Begun(opening) | Progress::Ended(opening, _) | Progress::Repeated(opening), Wait::Stream) => {
                let mut watch = self.stream_turn(caller, opening, history_length, share).await?;
                watch.to_repeat_whole = keeps_only_last_chunks.then(BTreeSet::new);
                watch.closes_at_suspension = has_only_text;
                return Ok(Served::Stream(watch));
            }
            (Progress::Ended(opening, answer), Wait::UntilSettled | Wait::AWhile) if !answer.state().is_settled() => {
                Box::pin(self.await_answer(caller, opening.task, wait, held)).await?
            }
            (Progress::Ended(_, answer), _) => *answer,
            (Progress::Begun(opening), Wait::No) => {
                let head = TaskHead { version: opening.working(), ..self.head(opening.task).await? };
                Answer::Task(self.load(&head, held).await?)
            }
            (Progress::Begun(opening), _) => self.answer(&self.head(opening.task).await?, held).await?,
            (Progress::Repeated(opening), _) => {
                let head = self.noted(attempt, self.await_settled(caller, opening.task, wait).await).await?;
                self.answer(&head, held).await?
            }
        };
        if let Answer::Task(task) = &mut answer {
            task.trim_history(history_length);
        }
        Ok(Served::Reply(Reply::Sent(answer)))
    }

    async fn begin(
        self: &Arc<Self>,
        caller: &Caller,
        request: Box<SendRequest>,
        held: &mut Reservation,
    ) -> Result<Progress, Refusal> {
        let tasks = self.clone();
        let caller = caller.clone();
        let wait = request.wait;
        let mut paid = std::mem::replace(held, self.reserve());
        let (tell, begun) = oneshot::channel();
        let (reply, mut ended) = oneshot::channel();
        // Boxed, since spawning copies a future several times.
        self.sends.spawn(Box::pin(async move {
            let mut attempt = Attempt::by(&caller, SendRequest::EVENT);
            let progress = tasks.run_once(caller, request, tell, &mut attempt, &mut paid).await;
            // The caller may have hung up.
            let _ = reply.send((tasks.noted(&attempt, progress).await, paid));
        }));
        let has_waited = async {
            match wait {
                Wait::UntilSettled => return None,
                Wait::AWhile => tokio::time::sleep(self.limits.implicit_wait.duration()).await,
                Wait::No | Wait::Stream => {}
            }
            begun.await.ok()
        };
        let (progress, paid) = tokio::select! {
            biased;
            Some(opening) = has_waited => return Ok(Progress::Begun(opening)),
            ended = &mut ended => ended.map_err(|_| Reason::Internal.because("the host failed; tell its operator"))?,
        };
        held.absorb(paid);
        progress
    }

    /// Runs a turn, unless its idempotency key shows that it has been.
    async fn run_once(
        self: &Arc<Self>,
        caller: Caller,
        request: Box<SendRequest>,
        tell: oneshot::Sender<Opening>,
        attempt: &mut Attempt,
        held: &mut Reservation,
    ) -> Result<Progress, Refusal> {
        request.check()?;
        let policy = self.policy().await?;
        let key = key_of(&policy, &caller, &request)?;
        if let Some(opening) = self.earlier_send(&policy, &caller, key.as_ref(), attempt).await? {
            return Ok(Progress::Repeated(opening));
        }
        let withdrawn = request.withdrawn.clone();
        let ran = match self.admit(&policy, caller.clone(), request, attempt, held).await {
            Ok(turn) => {
                let span = turn.span();
                self.run(turn, key.clone(), tell, held).instrument(span).await
            }
            Err(refusal) => Err(refusal),
        };
        match ran {
            Ok((opening, answer)) => {
                if let Some(withdrawn) = withdrawn.filter(|_| !answer.state().is_settled()) {
                    self.cancel_if_withdrawn(&caller, &self.head(opening.task).await?, withdrawn);
                }
                Ok(Progress::Ended(opening, Box::new(answer)))
            }
            // A twin may have got in first since the key was looked up.
            Err(refusal) => {
                self.earlier_send(&policy, &caller, key.as_ref(), attempt).await?.map(Progress::Repeated).ok_or(refusal)
            }
        }
    }

    async fn noted<T>(&self, attempt: &Attempt, result: Result<T, Refusal>) -> Result<T, Refusal> {
        if let Err(refusal) = &result {
            self.note_refusal(attempt, refusal).await;
        }
        result
    }
}
