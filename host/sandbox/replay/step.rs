//! One action's place in its turn's log: the answer that it had, the confirmation that it needs, and when it may start.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format::{Entry, encode};
use super::{Arguments, Asked, Grounds, Halt, Purpose, ReplayLog, Suspension, Told};
use crate::artifact::Tool;
use crate::policy::Denied;
use crate::store::{ConfirmationAnswer, ConfirmationVerdict};
use crate::trust::{Digest, Scrubber};

pub(in crate::sandbox) struct Step {
    log: Arc<ReplayLog>,
    pub number: u32,
    tool: Tool,
    function: &'static str,
    arguments: Arguments,
    answer: Option<Bytes>,
    /// An earlier run began it, and it must not be done again.
    pub was_begun: bool,
    is_under_way: bool,
}

impl ReplayLog {
    /// Actions are numbered by the order of these calls, so only the guest's own thread makes them.
    pub(in crate::sandbox) fn step(self: &Arc<Self>, tool: Tool, function: &'static str, arguments: Arguments) -> Step {
        let event = format!("{tool}.{function}");
        let hash = arguments.hash(&event);
        let mut state = self.state();
        let is_compared = self.terms.purpose == Purpose::Comparing;
        match state.past.actions.front() {
            Some((logged, _)) if *logged == hash => drop(state.past.actions.pop_front()),
            None if is_compared && state.past.end.is_none() => self.stop(&state, Halt::LogEnded),
            None if state.caught_up.is_some() && !is_compared => {
                self.append(&mut state, |tail| tail.push(Entry::Action(hash), arguments.name(&event).as_bytes()))
            }
            Some(_) | None => self.diverge(&state, arguments.text(&event, None)),
        }
        self.note_progress(&mut state);
        let number = state.actions;
        state.actions += u32::from(!self.halt.initialized());
        state.open += 1;
        let answer = state.past.answers.remove(&number).filter(|_| !self.halt.initialized());
        let was_begun = state.past.begun.contains(&number);
        Step { log: self.clone(), number, tool, function, arguments, answer, was_begun, is_under_way: false }
    }
}

impl Step {
    /// What the guest was told in an earlier run.
    pub fn recall<T: DeserializeOwned>(&mut self) -> Option<Told<T>> {
        let told = postcard::from_bytes(&self.answer.take()?);
        told.map_err(|_| self.log.diverge(&self.log.state(), "it could not be given a logged answer".to_owned())).ok()
    }

    /// Returns once the guest has caught up with its log. Until then, it may be about to give this action up.
    pub async fn until_live(&self) {
        let log = &self.log;
        log.until(|state| {
            state.caught_up?;
            if log.terms.purpose == Purpose::Comparing && state.past.end.is_none() {
                log.stop(state, Halt::LogEnded);
            }
            (log.terms.purpose != Purpose::Comparing).then_some(())
        })
        .await
    }

    /// A no stands, whatever has become of the rule since. Says whether a person has said yes.
    pub fn check_was_not_denied(&self) -> Result<bool, Denied> {
        let state = self.log.state();
        let of_this = state.confirmations.iter().filter(|asked| asked.question.number == self.number);
        of_this.filter_map(|asked| asked.answer.as_ref()).try_fold(
            false,
            |_, ConfirmationAnswer { verdict, reason, .. }| match verdict {
                ConfirmationVerdict::Allowed => Ok(true),
                ConfirmationVerdict::Denied => Err(Denied::by_a_person(reason.as_deref())),
                ConfirmationVerdict::Expired | ConfirmationVerdict::Withdrawn => Err(Denied::unanswered()),
            },
        )
    }

    /// Returns if a person has allowed exactly this action, to exactly this destination. Otherwise it suspends the turn,
    /// once no other action is under way.
    pub async fn confirm(&self, grounds: Grounds, destination: &str, scrubber: Scrubber) -> Result<(), Denied> {
        let Self { log, number, tool, function, .. } = self;
        let text = scrubber.text(&self.arguments.text(&format!("{tool}.{function}"), Some(destination))).into_owned();
        let hash = Digest::of(text.as_bytes());
        let mut asked = Some(Asked { number: *number, tool: *tool, function, grounds, text });
        log.until(|state| {
            let mut allowed = state.confirmations.iter().filter(|known| {
                known.answer.as_ref().is_some_and(|answer| answer.verdict == ConfirmationVerdict::Allowed)
            });
            if allowed.any(|known| (known.question.number, known.question.hash) == (*number, hash)) {
                return Some(Ok(()));
            }
            if state.tail.is_cut {
                return Some(Err(Denied::cannot_wait("the task has outgrown its log")));
            }
            let asked = asked.take_if(|_| state.under_way == 0)?;
            log.stop(state, Halt::Suspended(Suspension::Confirmation(asked)));
            None
        })
        .await
    }

    /// Returns if the action may be done now. On a server that is stopping, it suspends a durable turn instead.
    pub async fn start(&mut self) {
        let log = &self.log;
        self.arguments = Arguments::default();
        log.until(|state| {
            if !state.is_handed_over || state.tail.is_cut {
                state.under_way += 1;
                return Some(());
            }
            if state.under_way == 0 {
                log.stop(state, Halt::Suspended(Suspension::Handover));
            }
            None
        })
        .await;
        self.is_under_way = true;
    }

    /// An effect's answer is soon saved by itself.
    pub fn answer<T: Serialize>(self, told: &Told<T>, tokens: u64, is_effect: bool) {
        if told.as_ref().is_err_and(|setback| setback.is_trap()) {
            return;
        }
        let entry = Entry::Answer { number: self.number, tokens };
        let answer = encode(told);
        let mut state = self.log.state();
        let is_effect = is_effect || state.past.begun.contains(&self.number);
        self.log.append(&mut state, |tail| {
            tail.push(entry, &answer);
            if is_effect {
                tail.save_soon();
            }
        });
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        let mut state = self.log.state();
        state.open -= 1;
        state.under_way -= u32::from(self.is_under_way);
        self.log.changed.notify_waiters();
    }
}
