//! Reading tasks back. Someone else's task looks like a missing one.

use super::Tasks;
use crate::a2a::{Refusal, Task, TaskId};
use crate::policy::Caller;
use crate::sandbox::Reservation;
use crate::store::TaskHead;

/// A task that is read is held as its stored form, as a value and as the reply.
const COPIES: usize = 3;

impl Tasks {
    pub(super) async fn get(
        &self,
        caller: &Caller,
        id: &str,
        history: Option<usize>,
        held: &mut Reservation,
    ) -> Result<Task, Refusal> {
        let mut task = self.load(&self.find(caller, id).await?, held).await?;
        task.trim_history(history);
        Ok(task)
    }

    /// The only way from an id that a caller gave to a task.
    pub(super) async fn find(&self, caller: &Caller, id: &str) -> Result<TaskHead, Refusal> {
        let head = self.store.task_head(TaskId::parse(id).ok_or_else(Refusal::task_not_found)?).await?;
        head.filter(|head| caller.may_see(head.owner) && !head.bare).ok_or_else(Refusal::task_not_found)
    }

    /// The task as it was at the head's version.
    pub(super) async fn load(&self, head: &TaskHead, held: &mut Reservation) -> Result<Task, Refusal> {
        held.take(head.stored_bytes * COPIES)?;
        let events = self.store.task_events(head.id, 0, head.stored_bytes).await?;
        if events.is_empty() {
            // It was pruned since its head was read.
            return Err(Refusal::task_not_found());
        }
        let mut task = Task::new(head.id, head.context.clone());
        task.apply(events.into_iter().take(head.version as usize));
        Ok(task)
    }
}
