//! What a turn has read before its guest starts: its message, its task's earlier turns, and its context's history.

use crate::a2a::{Message, SendRequest, Task};
use crate::policy::{Permit, Reading, Steering};

pub(super) struct FirstReadings<'a> {
    /// Of the turn's task.
    steering: &'a mut Steering,
    /// The latest first, since a turn has room for only so much. `None` if they could name no target.
    callers_words: Option<Vec<Reading>>,
}

impl<'a> FirstReadings<'a> {
    /// `task` is as it was before the turn, and `vouches` is about the turn's caller.
    pub fn new(permit: &Permit, vouches: bool, request: &SendRequest, steering: &'a mut Steering, task: &Task) -> Self {
        let earlier = task.history.iter().filter(|_| steering.is_vouched).collect::<Vec<_>>();
        let are_own_words = steering.receive(request, vouches);
        let is_own = |message: &&Message| are_own_words && !request.others_messages.contains(&message.message_id);
        let given = request.history.iter().flatten().chain([&request.message]).filter(is_own);
        let said = earlier.into_iter().chain(given).rev().flat_map(Reading::words_of);
        Self { steering, callers_words: (vouches && permit.skill.is_guarded()).then(|| said.collect()) }
    }

    /// The skill is given these messages, the latest first, of a task with that steering.
    pub fn add_history(&mut self, of_task: &Steering, messages: &[Message]) {
        self.steering.inherit(of_task);
        if let Some(words) = self.callers_words.as_mut().filter(|_| of_task.is_vouched) {
            words.extend(messages.iter().flat_map(Reading::words_of));
        }
    }

    pub fn into_readings(self) -> Vec<Reading> {
        let untrusted = self.steering.steered_by.clone().map(Reading::Untrusted);
        untrusted.into_iter().chain(self.callers_words.into_iter().flatten()).collect()
    }
}
