//! A turn's log: what its guest learnt, and what it did.
//!
//! A guest is deterministic given its request, its random numbers, its clocks and its tools' answers. So a turn outlives
//! its instance by running again from the start, with what was logged in place of the world. Nothing new is done until
//! the guest has caught up with its log, and a guest that does not do what was logged is stopped.

mod arguments;
mod format;
mod past;
mod step;
mod tail;
mod time;

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(super) use arguments::Arguments;
pub(super) use format::Input;
use format::{Entry, encode};
pub use past::Past;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(super) use step::Step;
use tail::Tail;
use tokio::sync::{Notify, SetOnce};

use super::broker::Told;
use super::folder::{self, FileId};
use super::{Fault, Sandbox};
use crate::a2a::Timestamp;
use crate::artifact::Tool;
use crate::policy::mount::Place;
use crate::policy::{Doubt, Reading};
use crate::store::{self, Confirmation, LogWrite};
use crate::trust::Digest;

pub struct ReplayLog {
    sandbox: Arc<Sandbox>,
    terms: RunTerms,
    state: Mutex<State>,
    changed: Notify,
    halt: SetOnce<Halt>,
}

/// Which run of which turn a log serves, and how.
#[derive(Clone, Copy)]
pub struct RunTerms {
    pub turn: u32,
    pub run: u32,
    pub timeout: Duration,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The turn may be suspended only to wait for a person.
    Confirming,
    /// Also for a long sleep, or for another server.
    Durable,
    /// Nothing is done. The guest's actions are only compared with the log's.
    Comparing,
}

/// Why the guest must be stopped where it is.
pub enum Halt {
    Suspended(Suspension),
    Diverged(Divergence),
    Failed(Fault),
    /// The guest that is compared has done all that the log has, which is not the whole turn.
    LogEnded,
}

pub enum Suspension {
    Confirmation(Asked),
    Sleep(Duration),
    /// The server is stopping.
    Handover,
}

/// An action that waits for a person.
pub struct Asked {
    pub number: u32,
    pub tool: Tool,
    pub function: &'static str,
    pub grounds: Grounds,
    pub text: String,
}

/// Why a person is asked.
pub struct Grounds {
    pub rule: String,
    pub rule_asks: bool,
    pub doubt: Option<Doubt>,
}

/// Where a guest first left its log.
pub struct Divergence {
    /// What the log has next, in a few words.
    pub logged: String,
    /// What the guest did, with all of an action's arguments.
    pub instead: String,
}

struct State {
    past: Past,
    tail: Tail,
    /// This turn's, with their answers.
    confirmations: Vec<Confirmation>,
    /// When the guest had done all that was logged. Its clock runs from then on.
    caught_up: Option<Instant>,
    actions: u32,
    /// Actions that have not ended, and those of them that are being done.
    open: u32,
    under_way: u32,
    /// The server is stopping.
    is_handed_over: bool,
    /// Files with writes that the log must not claim before they are on disk.
    unsynced: Vec<(Place, FileId)>,
    /// An open file, by the place in the ledger of the action that opened it.
    burst: Option<usize>,
}

impl ReplayLog {
    /// For a turn's first run.
    pub fn begin(sandbox: &Arc<Sandbox>, terms: RunTerms, start: &impl Serialize) -> Arc<Self> {
        let log = Self::resume(sandbox, terms, Past::default(), None, Vec::new());
        let mut state = log.state();
        state.past.seed = rand::random();
        let entry = Entry::Start(state.past.seed);
        state.tail.push(entry, &encode(start));
        drop(state);
        log
    }

    pub fn resume(
        sandbox: &Arc<Sandbox>,
        terms: RunTerms,
        mut past: Past,
        key_write: Option<(u32, bool)>,
        confirmations: Vec<Confirmation>,
    ) -> Arc<Self> {
        let mut tail = Tail::new(past.length(), sandbox.limits.task_log.bytes(), sandbox.budget.reserve());
        if let Some((number, was_written)) = key_write
            && let Some(answer) = past.add_key_write(number, was_written)
        {
            tail.push(Entry::Answer { number, tokens: 0 }, &answer);
        }
        if let Some(since) = past.asleep_since {
            let nanoseconds =
                (Timestamp::now().millis() - since.millis()).max(0).unsigned_abs().saturating_mul(1_000_000);
            tail.push(Entry::Slept(nanoseconds), &[]);
            past.add_sleep(nanoseconds);
        }
        let (caught_up, actions, open, under_way, is_handed_over, unsynced, burst) = Default::default();
        let state =
            State { past, tail, confirmations, caught_up, actions, open, under_way, is_handed_over, unsynced, burst };
        let log =
            Self { sandbox: sandbox.clone(), terms, state: state.into(), changed: Notify::new(), halt: SetOnce::new() };
        log.note_progress(&mut log.state());
        Arc::new(log)
    }

    pub async fn halted(&self) -> &Halt {
        self.halt.wait().await
    }

    pub fn halt(&self) -> Option<&Halt> {
        self.halt.get()
    }

    /// How many actions the guest has taken, in all runs.
    pub fn actions(&self) -> u32 {
        self.state().actions
    }

    /// Has a durable turn suspended at its next action or sleep.
    pub fn hand_over(&self) {
        self.state().is_handed_over = self.terms.purpose == Purpose::Durable;
        self.changed.notify_waiters();
    }

    /// The same, whatever it is in the middle of.
    pub fn hand_over_now(&self) {
        let state = self.state();
        if self.terms.purpose == Purpose::Durable && !state.tail.is_cut {
            self.stop(&state, Halt::Suspended(Suspension::Handover));
        }
    }

    /// Closes a run that was suspended, whose guest has printed that many bytes since the turn began.
    pub fn note_suspended(&self, printed: usize) {
        let mut state = self.state();
        let is_asleep = matches!(self.halt(), Some(Halt::Suspended(Suspension::Sleep(_))));
        let entry = Entry::Suspended { printed, asleep_since: is_asleep.then(|| Timestamp::now().millis()) };
        state.tail.push_past_limit(entry);
    }

    /// For a guest that is compared, and has run out of time.
    pub fn note_stuck(&self, how: String) {
        let state = self.state();
        match state.past.end.is_none() && state.caught_up.is_some() {
            true => self.stop(&state, Halt::LogEnded),
            false => self.diverge(&state, how),
        }
    }

    /// Returns when the log should not wait for another commit any longer.
    pub async fn until_due(&self) {
        loop {
            tokio::time::sleep_until(self.until(|state| state.tail.due()).await).await;
            if self.state().tail.due().is_some_and(|due| due <= tokio::time::Instant::now()) {
                return;
            }
        }
    }

    /// What the next commit must hold. Once that has succeeded, call [`note_saved`](Self::note_saved) with its end.
    pub async fn unsaved(&self) -> store::Result<LogWrite> {
        let ((start, bytes), files) = {
            let mut state = self.state();
            let now = Entry::Clock(state.now());
            state.tail.push_past_limit(now);
            state.burst = None;
            (state.tail.unsaved(), std::mem::take(&mut state.unsynced))
        };
        let sandbox = self.sandbox.clone();
        if !files.is_empty()
            && !tokio::task::spawn_blocking(move || folder::sync_all(&sandbox.folders, &files)).await.unwrap_or(false)
        {
            return Err(store::Error::Unavailable("what a skill wrote to a mount could not be put on disk".to_owned()));
        }
        Ok(LogWrite { turn: self.terms.turn, run: self.terms.run, start, bytes })
    }

    pub fn note_saved(&self, end: usize) {
        self.state().tail.note_saved(end);
    }

    pub(super) fn run(&self) -> u32 {
        self.terms.run
    }

    pub(super) fn seed(&self) -> [u8; 32] {
        self.state().past.seed
    }

    /// What the turn's model used in earlier runs.
    pub(super) fn earlier_tokens(&self) -> u64 {
        self.state().past.tokens
    }

    /// What the guest learnt at this point before or, if it has not been here, what `look` finds now.
    pub(super) fn observe<T: Serialize + DeserializeOwned>(&self, input: Input, look: impl FnOnce() -> T) -> T {
        self.recall(input).unwrap_or_else(|| self.note(input, look()))
    }

    /// The first half of that.
    pub(super) fn recall<T: DeserializeOwned>(&self, input: Input) -> Option<T> {
        let mut state = self.state();
        let is_compared = self.terms.purpose == Purpose::Comparing;
        if state.caught_up.is_some() && !is_compared {
            return None;
        }
        let lasts = matches!(input, Input::WallClock | Input::ReadMounts | Input::WriteMounts);
        let logged = state.past.next_input(input, is_compared && lasts);
        let logged = logged.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        if logged.is_none() && !is_compared {
            self.diverge(&state, "it looked at a clock, a mount or what was ready".to_owned());
        }
        self.note_progress(&mut state);
        logged
    }

    /// The second half.
    pub(super) fn note<T: Serialize>(&self, input: Input, value: T) -> T {
        self.append(&mut self.state(), |tail| tail.push(Entry::Input(input), &encode(&value)));
        value
    }

    pub(super) fn note_reading(&self, reading: &Reading) {
        self.append(&mut self.state(), |tail| tail.push(Entry::Read, &encode(reading)));
    }

    /// Those of earlier runs. One that cannot be read counts as untrusted.
    pub(super) fn take_readings(&self) -> Vec<Reading> {
        let unknown = |_| Reading::Untrusted("something in its log that cannot be read".to_owned());
        let logged = std::mem::take(&mut self.state().past.readings);
        logged.iter().map(|bytes| postcard::from_bytes(bytes).unwrap_or_else(unknown)).collect()
    }

    /// From now on, another run does not do this action again.
    pub(super) fn forbid_repeat(&self, number: u32) {
        let mut state = self.state();
        if state.past.begun.insert(number) {
            self.append(&mut state, |tail| tail.push(Entry::Begun(number), &[]));
        }
    }

    /// Whether the store's log has a write to that open file as begun, and no commit so far can have its answer. Then a
    /// further write needs no commit, since another run would lose the file at that first one.
    pub(super) fn is_in_burst(&self, file: usize) -> bool {
        self.state().burst == Some(file)
    }

    /// Once a write is saved as begun, and before it is answered.
    pub(super) fn note_burst(&self, file: usize) {
        self.state().burst = Some(file);
    }

    pub(super) fn note_unsynced(&self, place: &Place, id: FileId) {
        let unsynced = &mut self.state().unsynced;
        if !unsynced.iter().any(|(known, known_id)| known == place && *known_id == id) {
            unsynced.push((place.clone(), id));
        }
    }

    /// The guest has returned `outcome`, or trapped.
    pub(super) fn end(&self, outcome: Option<&impl Serialize>) {
        let hash = outcome.map(|outcome| Digest::of(&encode(outcome)).0);
        let mut state = self.state();
        let instead = || if hash.is_some() { "it returned" } else { "it crashed" }.to_owned();
        match (self.terms.purpose, state.past.end) {
            (Purpose::Comparing, _) if state.caught_up.is_none() => self.diverge(&state, instead()),
            (Purpose::Comparing, None) => self.stop(&state, Halt::LogEnded),
            (Purpose::Comparing, Some(logged)) if logged == hash => {}
            (Purpose::Comparing, Some(_)) if hash.is_some() => {
                self.diverge(&state, "it returned another result".to_owned())
            }
            (Purpose::Comparing, Some(_)) => self.diverge(&state, instead()),
            // A trap has its own cause, such as a limit that has been lowered.
            _ if state.caught_up.is_none() && hash.is_some() => self.diverge(&state, instead()),
            _ if state.caught_up.is_none() => {}
            _ => self.append(&mut state, |tail| tail.push(Entry::Ended(hash), &[])),
        }
    }

    /// Nothing is logged behind a halt, so the next run stands where this one did then.
    fn append(&self, state: &mut State, push: impl FnOnce(&mut Tail)) {
        if !self.halt.initialized() && self.terms.purpose != Purpose::Comparing {
            push(&mut state.tail);
            if state.tail.became_large() {
                self.changed.notify_waiters();
            }
        }
    }

    fn note_progress(&self, state: &mut State) {
        let has_inputs = state.past.inputs_left > 0 && self.terms.purpose != Purpose::Comparing;
        if state.caught_up.is_none() && state.past.actions.is_empty() && !has_inputs {
            state.caught_up = Some(Instant::now());
            self.changed.notify_waiters();
        }
    }

    fn diverge(&self, state: &State, instead: String) {
        let logged = match (state.past.actions.front(), state.past.end) {
            (Some((_, name)), _) => String::from_utf8_lossy(name).into_owned(),
            (None, Some(Some(_))) => "it returned".to_owned(),
            (None, Some(None)) => "it crashed".to_owned(),
            (None, None) => "it looked at a clock, a mount or what was ready".to_owned(),
        };
        self.stop(state, Halt::Diverged(Divergence { logged, instead }));
    }

    /// The first halt stands. It is set under the lock, so that no action gets under way behind it.
    fn stop(&self, _locked: &State, halt: Halt) {
        let _ = self.halt.set(halt);
    }

    /// Waits until `check` gives something. Behind a halt it never returns, and the guest is about to be dropped.
    async fn until<T>(&self, mut check: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            if let Some(found) =
                Some(self.state()).filter(|_| !self.halt.initialized()).and_then(|mut state| check(&mut state))
            {
                return found;
            }
            changed.await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
