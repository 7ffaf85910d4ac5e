//! The earlier messages of a context, for a skill that asked for them.

use super::Tasks;
use super::first_readings::FirstReadings;
use crate::a2a::{Message, Refusal, Role, State, Task};
use crate::policy::{Reservation, SkillId};
use crate::store::TaskHead;

impl Tasks {
    /// The latest `wanted` messages between the context's owner and `skill`, oldest first.
    /// Like a tool's reply, it is bounded in size: tasks that would pass that are left out.
    pub(super) async fn history(
        &self,
        context: &[TaskHead],
        skill: SkillId,
        wanted: usize,
        readings: &mut FirstReadings<'_>,
        held: &mut Reservation,
    ) -> Result<Vec<Message>, Refusal> {
        let mut newest_first = Vec::new();
        let mut bytes = 0;
        for head in context.iter().rev().filter(|head| head.skill == skill) {
            bytes += head.stored_bytes;
            if newest_first.len() >= wanted || bytes > self.limits.tool_reply.bytes() {
                break;
            }
            let known = newest_first.len();
            newest_first.extend(conversation(self.load(head, held).await?).into_iter().rev().take(wanted - known));
            readings.add_history(&head.steering, &newest_first[known..]);
        }
        newest_first.reverse();
        Ok(newest_first)
    }
}

/// A task's messages, ending with the skill's last word: its artifacts if it completed with some.
fn conversation(task: Task) -> Vec<Message> {
    let Task { id, mut history, artifacts, status, .. } = task;
    let results: Vec<_> = artifacts.into_iter().flat_map(|artifact| artifact.parts).collect();
    if status.state == State::Completed && !results.is_empty() {
        history.push(Message { message_id: id.to_string(), ..Message::new(Role::Agent, results) });
    } else if !status.goes_on_by_itself() {
        history.extend(status.message);
    }
    history
}
