//! A log's bytes: entries one after the other, each with a payload. They are stored with tasks, and so are all the types
//! that payloads hold. Postcard numbers variants and orders fields, so a variant may be added at the end, and no more.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Entry {
    /// The seed of the guest's random numbers. The payload is what the turn began with.
    Start([u8; 32]),
    /// The payload is what the guest learnt.
    Input(Input),
    /// The hash of the next action, whose number is the count of those before it. The payload names it in a few words.
    Action([u8; 32]),
    /// The action of this number must not be done again.
    Begun(u32),
    /// The payload is what the guest was told.
    Answer { number: u32, tokens: u64 },
    /// The turn's monotonic clock, in nanoseconds, no earlier than anything before it.
    Clock(u64),
    /// The tokens and the printed bytes up to here are on record. A sleep began at that many milliseconds since 1970.
    Suspended { printed: usize, asleep_since: Option<i64> },
    /// Nanoseconds that the monotonic clock goes forward, and the time limit does not.
    Slept(u64),
    /// The hash of the guest's outcome, unless it trapped.
    Ended(Option<[u8; 32]>),
    /// The turn outgrew its log, and went on without.
    Cut,
    /// The payload is a `Reading`, for the guard. It comes before the answer that it is about.
    Read,
}

/// What a guest can learn without an action.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::sandbox) enum Input {
    WallClock,
    MonotonicClock,
    /// Which of several things that it waited for were ready.
    Poll,
    /// Whether one thing was, which it did not wait for.
    IsReady,
    ReadMounts,
    WriteMounts,
    Inode,
    /// Whether two mounts lead to one file.
    IsSameFile,
    ReplyOpened,
    ReplyText,
    ReplyClosed,
}

impl Entry {
    pub fn write(self, payload: &[u8], log: &mut Vec<u8>) {
        log.extend(encode(&(self, payload.len())));
        log.extend(payload);
    }

    /// The first entry of `log`, its payload, and the rest.
    pub fn read(log: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        let ((entry, length), rest) = postcard::take_from_bytes(log).ok()?;
        let (payload, rest) = rest.split_at_checked(length)?;
        Some((entry, payload, rest))
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a log holds plain data, with sequences of known length")
}
