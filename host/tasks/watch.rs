//! Streams. Each is a cursor over its task's stored events, so all see the same sequence, the task waits for none
//! of them, and one that falls behind holds only what it is about to send.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Tasks;
use super::load_limits::Share;
use super::read::COPIES;
use super::send::Opening;
use super::task_notifier::Listener;
use super::upkeep::shutting_down;
use crate::a2a::{Answer, Reason, Refusal, TaskId, Update};
use crate::policy::{Caller, SkillId};
use crate::sandbox::Reservation;
use crate::store::{EventBatch, TaskHead};

/// How often an idle stream looks for what another process wrote.
const LOOK: Duration = Duration::from_millis(250);

/// How soon an idle stream notices that its caller has been shut out. A busy one checks before each update.
const RECHECK: Duration = Duration::from_secs(1);

pub struct Watch {
    tasks: Arc<Tasks>,
    caller: Caller,
    task: TaskId,
    skill: SkillId,
    context: String,
    /// The version up to which events have been read.
    read: u32,
    /// A version that the task is known to have reached.
    known: u32,
    listener: Listener,
    pending: VecDeque<Update>,
    /// Pays for `pending`.
    held: Reservation,
    /// A send's stream closes when its turn ends. A subscription stays open through pauses.
    closes_at_pause: bool,
    is_over: bool,
    _share: Option<Share>,
}

impl Tasks {
    pub(super) async fn stream_share(&self, caller: &Caller) -> Result<Option<Share>, Refusal> {
        self.policy().await?.standing(caller)?.1.map(|peer| self.load_limits.open_stream(peer)).transpose()
    }

    pub(super) async fn subscribe(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Box<Watch>, Refusal> {
        let head = self.find(caller, id).await?;
        if head.state.is_terminal() {
            let state = head.state.name();
            return Err(Reason::UnsupportedOperation.because(format!("the task is {state}; get it instead")));
        }
        let mut watch = self.watch_from(caller, &head, self.stream_share(caller).await?);
        watch.closes_at_pause = false;
        watch.pending.push_back(Update::Task(self.load(&head, &mut watch.held).await?));
        Ok(watch)
    }

    /// One turn from its beginning, however far it has got.
    pub(super) async fn stream_turn(
        self: &Arc<Self>,
        caller: &Caller,
        opening: Opening,
        history_length: Option<usize>,
        share: Option<Share>,
    ) -> Result<Box<Watch>, Refusal> {
        let mut head = self.head(opening.task).await?;
        if !head.bare {
            head.version = opening.shown();
        }
        let mut watch = self.watch_from(caller, &head, share);
        watch.is_over = head.bare;
        watch.pending.push_back(match self.answer(&head, &mut watch.held).await? {
            Answer::Message(message) => Update::Message(message),
            Answer::Task(mut task) => {
                task.trim_history(history_length);
                Update::Task(task)
            }
        });
        Ok(watch)
    }

    /// What happens behind the head's version, until the task settles.
    pub(super) fn watch_from(self: &Arc<Self>, caller: &Caller, head: &TaskHead, share: Option<Share>) -> Box<Watch> {
        Box::new(Watch {
            tasks: self.clone(),
            caller: caller.clone(),
            task: head.id,
            skill: head.skill,
            context: head.context.clone(),
            read: head.version,
            known: head.version,
            listener: self.notifier.listen(head.id, LOOK),
            pending: VecDeque::new(),
            held: self.reserve(),
            closes_at_pause: true,
            is_over: false,
            _share: share,
        })
    }
}

impl Watch {
    /// `None` at the end. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<Update>, Refusal> {
        while !(self.is_over && self.pending.is_empty()) {
            self.tasks.policy().await?.check_may_read(&self.caller, self.skill)?;
            if let Some(update) = self.pending.pop_front() {
                return Ok(Some(update));
            }
            self.held = self.tasks.reserve();
            if self.read < self.known { self.read_more().await? } else { self.wait().await? }
        }
        Ok(None)
    }

    pub(super) async fn skip_to_end(&mut self) -> Result<(), Refusal> {
        while self.next().await?.is_some() {}
        Ok(())
    }

    async fn wait(&mut self) -> Result<(), Refusal> {
        tokio::select! {
            biased;
            version = self.listener.past(self.read, &self.tasks.store) => self.known = version?,
            () = self.tasks.drained.cancelled() => {
                self.known = self.tasks.head(self.task).await?.version;
                if self.known == self.read {
                    return Err(shutting_down());
                }
            }
            () = tokio::time::sleep(RECHECK) => {}
        }
        Ok(())
    }

    async fn read_more(&mut self) -> Result<(), Refusal> {
        let (events, bytes) = self.tasks.store.task_events(self.task, self.read, EventBatch::ROW_BYTES).await?;
        if events.is_empty() {
            return Err(Refusal::task_not_found());
        }
        self.held.take(bytes * COPIES)?;
        self.read += events.len() as u32;
        for mut update in events.into_iter().filter_map(|event| Update::of(event, self.task, &self.context)) {
            if let Update::Status(update) = &mut update {
                update.is_final |= self.closes_at_pause && update.status.state.is_paused();
                self.is_over = update.is_final;
            }
            self.pending.push_back(update);
            if self.is_over {
                break;
            }
        }
        Ok(())
    }
}
