//! A logged turn's time. Its monotonic clock stands still while it is replayed, waits for a person or has no server, so
//! that no timeout of the guest's runs out meanwhile. It goes on through a sleep, which the time limit does not count.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use super::{Halt, Purpose, ReplayLog, State, Suspension};
use crate::a2a::Failure;
use crate::sandbox::Fault;

impl State {
    /// In nanoseconds.
    pub(super) fn now(&self) -> u64 {
        self.past.clock.saturating_add(self.caught_up.map_or(0, |since| since.elapsed().as_nanos() as u64))
    }
}

impl ReplayLog {
    /// The monotonic clock, which is not for the guest to see unlogged.
    pub(in crate::sandbox) fn now(&self) -> u64 {
        self.state().now()
    }

    /// When the turn has used up its time limit, as far as that is known yet.
    pub(in crate::sandbox) fn deadline(&self) -> Instant {
        let state = self.state();
        let used = Duration::from_nanos(state.past.clock.saturating_sub(state.past.slept));
        state.caught_up.unwrap_or_else(Instant::now) + self.terms.timeout.saturating_sub(used)
    }

    /// Returns at that deadline. Catching up has a time limit of its own, of the same length.
    pub(in crate::sandbox) async fn until_out_of_time(&self) {
        if tokio::time::timeout(self.terms.timeout, self.until(|state| state.caught_up)).await.is_ok() {
            let is_compared = self.terms.purpose == Purpose::Comparing;
            let deadline = if is_compared { Instant::now() + self.terms.timeout } else { self.deadline() };
            tokio::time::sleep_until(deadline.into()).await;
        }
    }

    /// For a guest that waits for nothing but its clock to reach `wake`. Suspends the turn, if that is worth it, as soon
    /// as none of its actions is open.
    pub(in crate::sandbox) async fn rest_until(&self, wake: u64) -> Infallible {
        let limits = &self.sandbox.limits;
        self.until(|state| {
            let left = Duration::from_nanos(wake.saturating_sub(state.now()));
            let is_worth_it = state.is_handed_over || left >= limits.long_sleep.duration();
            if left.is_zero() {
                return None;
            } else if self.terms.purpose == Purpose::Comparing {
                state.past.add_sleep(left.as_nanos() as u64);
            } else if state.caught_up.is_none() {
                self.diverge(state, "it slept".to_owned());
            } else if self.terms.purpose == Purpose::Durable && is_worth_it && state.open == 0 && !state.tail.is_cut {
                self.stop(state, self.fall_asleep(state, left));
            }
            None
        })
        .await
    }

    /// Each sleep is a replay, so a turn may have only as many as it may have tool calls.
    fn fall_asleep(&self, State { past, .. }: &State, length: Duration) -> Halt {
        let limits = &self.sandbox.limits;
        let too_much =
            |how: String| Halt::Failed(Fault::new(Failure::TimeLimit, format!("the skill would sleep {how}")));
        if Duration::from_nanos(past.slept) + length > limits.task_sleep.duration() {
            too_much(format!("for longer than {}", limits.task_sleep))
        } else if past.sleeps >= limits.tool_calls {
            too_much(format!("more than {} times", limits.tool_calls))
        } else {
            Halt::Suspended(Suspension::Sleep(length))
        }
    }
}
