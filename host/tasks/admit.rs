//! From a message to a turn that may run: which task, which skill, and is there room. Changes nothing.

use std::sync::Arc;

use super::gate::{Share, Slot};
use super::{Attempt, Tasks};
use crate::a2a::{Message, Reason, Refusal, SendRequest, State, Task, TaskId, Timestamp, new_id};
use crate::policy::{Caller, Permit, Policy, check_input};
use crate::sandbox::{Prepared, Reservation};
use crate::store::TaskHead;

/// One message, admitted, with an instance waiting for it.
pub(super) struct Turn {
    pub caller: Caller,
    pub permit: Permit,
    pub skill: Arc<Prepared>,
    pub request: SendRequest,
    /// At version 0 for a new task.
    pub head: TaskHead,
    pub task: Task,
    pub saved: Option<Vec<u8>>,
    pub history: Vec<Message>,
    pub slot: Slot,
    pub share: Option<Share>,
}

/// Where a message belongs.
#[derive(Default)]
struct Place {
    /// The paused task that it answers.
    paused: Option<TaskHead>,
    /// The caller's earlier tasks in its context.
    context: Vec<TaskHead>,
}

impl Tasks {
    pub(super) async fn admit(
        &self,
        caller: Caller,
        request: SendRequest,
        attempt: &mut Attempt,
        held: &mut Reservation,
    ) -> Result<Box<Turn>, Refusal> {
        self.check_ready()?;
        request.check()?;
        let policy = self.policy().await?;
        let share = policy.standing(&caller)?.1.map(|peer| self.gate.enter(peer)).transpose()?;
        let named = request.skill_hint()?;
        let Place { paused, context } = self.place(&policy, &caller, &request.message, named.as_deref()).await?;
        let skill_id = match &paused {
            Some(head) => head.skill,
            None => policy.choose_skill(&caller, named.as_deref())?,
        };
        attempt.skill = Some(skill_id);
        policy.permit(&caller, skill_id)?;

        let slot = self.gate.slot(skill_id).await?;
        // The call may have queued for seconds, and a change binds queued calls too.
        let permit = self.policy().await?.permit(&caller, skill_id)?;
        let digest = paused.as_ref().map_or(permit.skill.digest, |head| head.digest);
        let skill = self.library.get(&permit.skill, digest).await?;
        let declaration = skill.admitted().declaration();
        check_input(declaration, &request.message)?;

        let history = self.history(&context, skill_id, declaration.history, held).await?;
        let (task, saved, head) = match paused {
            Some(head) => (self.load(&head, held).await?, self.store.saved_state(head.id).await?, head),
            None => {
                let head = new_head(&caller, &permit, &request);
                (Task::new(head.id, head.context.clone()), None, head)
            }
        };
        Ok(Box::new(Turn { caller, permit, skill, request, head, task, saved, history, slot, share }))
    }

    async fn place(
        &self,
        policy: &Policy,
        caller: &Caller,
        message: &Message,
        named: Option<&str>,
    ) -> Result<Place, Refusal> {
        let paused = match &message.task_id {
            Some(id) => Some(check_resumable(self.find(caller, id).await?, message)?),
            None => None,
        };
        let Some(context) = paused.as_ref().map(|head| &head.context).or(message.context_id.as_ref()) else {
            return Ok(Place::default());
        };
        let context = self.store.context_tasks(caller.owner(), context.clone()).await?;
        let most = self.limits.context_turns;
        if context.iter().map(|head| head.turns).sum::<u32>() >= most {
            return Err(Reason::ContextFull.because(format!("this context has had its {most} turns; start a new one")));
        }
        // Some clients never send a task id, so a context's one paused task is resumed without it.
        let is_meant = |head: &&TaskHead| {
            policy.skill(head.skill).is_some_and(|skill| named.is_none_or(|name| name == skill.name()))
        };
        let mut waiting = context.iter().filter(|head| head.state.is_paused()).filter(is_meant);
        let only = waiting.next().filter(|_| waiting.next().is_none());
        Ok(Place { paused: paused.or_else(|| only.cloned()), context })
    }
}

fn check_resumable(head: TaskHead, message: &Message) -> Result<TaskHead, Refusal> {
    if message.context_id.as_ref().is_some_and(|context| *context != head.context) {
        return Err(Reason::InvalidParams.because("the task belongs to another context; leave out `contextId`"));
    }
    if head.state.is_paused() {
        return Ok(head);
    }
    let fix =
        if head.state.is_terminal() { "leave out `taskId` to start a new one" } else { "wait until it asks for input" };
    Err(Reason::UnsupportedOperation.because(format!("the task is {}; {fix}", head.state.name())))
}

fn new_head(caller: &Caller, permit: &Permit, request: &SendRequest) -> TaskHead {
    TaskHead {
        id: TaskId::generate(),
        agent: caller.agent(),
        owner: caller.owner(),
        skill: permit.skill.id,
        digest: permit.skill.digest,
        context: request.message.context_id.clone().unwrap_or_else(new_id),
        dialect: request.dialect,
        state: State::Submitted,
        updated: Timestamp::default(),
        deadline: Timestamp::default(),
        version: 0,
        turns: 0,
        output_bytes: 0,
        stored_bytes: 0,
        bare: false,
    }
}
