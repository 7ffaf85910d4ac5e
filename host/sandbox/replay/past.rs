//! What earlier runs of a turn have logged, sorted so that a guest can be given it again.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::Told;
use super::format::{Entry, Input, encode};
use crate::a2a::Timestamp;

#[derive(Default)]
pub struct Past {
    bytes: Bytes,
    start: Bytes,
    pub(super) seed: [u8; 32],
    /// Each kind in its own order, so that another build can read its clock more or less often. A log may hold millions.
    inputs: HashMap<Input, VecDeque<Range<u32>>>,
    pub(super) inputs_left: usize,
    /// Each with its hash and its name.
    pub(super) actions: VecDeque<([u8; 32], Bytes)>,
    pub(super) answers: HashMap<u32, Bytes>,
    pub(super) begun: HashSet<u32>,
    pub(super) readings: Vec<Bytes>,
    /// The monotonic clock, and how much of that was spent in suspension, in nanoseconds.
    pub(super) clock: u64,
    pub(super) slept: u64,
    pub(super) sleeps: u32,
    pub(super) asleep_since: Option<Timestamp>,
    pub(super) tokens: u64,
    /// Those of runs that were lost, which the audit trail has yet to be told of.
    pub unrecorded_tokens: u64,
    /// How much of what the guest prints is in the timeline already.
    pub printed: usize,
    pub(super) end: Option<Option<[u8; 32]>>,
    /// The turn went on without its log, and so cannot be resumed.
    pub is_cut: bool,
}

impl Past {
    /// `None` if these are no log's bytes.
    pub fn read(bytes: Vec<u8>) -> Option<Self> {
        let bytes = Bytes::from(bytes);
        let mut past = Self { bytes: bytes.clone(), ..Self::default() };
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let (entry, payload, after) = Entry::read(rest)?;
            let end = u32::try_from(bytes.len() - after.len()).ok()?;
            past.add(entry, end - payload.len() as u32..end);
            rest = after;
        }
        Some(past)
    }

    /// What the turn began with. `None` if that alone was too large for a log.
    pub fn start<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(&self.start).ok()
    }

    /// Takes the answer of a write to a stored key from the store, where the log lacks it. Returns what was added.
    pub(super) fn add_key_write(&mut self, number: u32, was_written: bool) -> Option<Bytes> {
        let answer = Bytes::from(encode(&Told::Ok(was_written)));
        (!self.answers.contains_key(&number)).then(|| self.answers.entry(number).or_insert(answer).clone())
    }

    pub(super) fn length(&self) -> usize {
        self.bytes.len()
    }

    /// With `keep_last`, the last of its kind is given for ever.
    pub(super) fn next_input(&mut self, input: Input, keep_last: bool) -> Option<Bytes> {
        let queue = self.inputs.get_mut(&input)?;
        let place = queue.front()?.clone();
        if !keep_last || queue.len() > 1 {
            queue.pop_front();
            self.inputs_left -= 1;
        }
        Some(self.payload(place))
    }

    fn add(&mut self, entry: Entry, payload: Range<u32>) {
        match entry {
            Entry::Start(seed) => {
                self.seed = seed;
                self.start = self.payload(payload);
            }
            Entry::Input(input) => {
                self.inputs.entry(input).or_default().push_back(payload);
                self.inputs_left += 1;
            }
            Entry::Action(hash) => self.actions.push_back((hash, self.payload(payload))),
            Entry::Begun(number) => _ = self.begun.insert(number),
            Entry::Answer { number, tokens } => {
                self.answers.insert(number, self.payload(payload));
                self.tokens += tokens;
                self.unrecorded_tokens += tokens;
            }
            Entry::Clock(now) => self.clock = now,
            Entry::Suspended { printed, asleep_since } => {
                self.printed = printed;
                self.unrecorded_tokens = 0;
                self.asleep_since = asleep_since.map(Timestamp::from_millis);
            }
            Entry::Slept(nanoseconds) => self.add_sleep(nanoseconds),
            Entry::Ended(hash) => self.end = Some(hash),
            Entry::Cut => self.is_cut = true,
            Entry::Read => self.readings.push(self.payload(payload)),
        }
    }

    pub(super) fn add_sleep(&mut self, nanoseconds: u64) {
        self.asleep_since = None;
        self.sleeps += 1;
        self.clock = self.clock.saturating_add(nanoseconds);
        self.slept = self.slept.saturating_add(nanoseconds);
    }

    fn payload(&self, place: Range<u32>) -> Bytes {
        self.bytes.slice(place.start as usize..place.end as usize)
    }
}
