//! A turn's log, as the store takes it: bytes that are only appended, and a few counts. The sandbox gives them meaning.

/// The end of a log. It may begin with bytes that the store has already.
pub struct LogWrite {
    pub turn: u32,
    /// The write is a conflict unless the task is still on this run.
    pub run: u32,
    pub start: usize,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
pub struct LogCounts {
    /// How many of the skill's statuses and chunks are among the task's events.
    pub shown: u32,
    /// How often the turn has lost its server since it was last suspended.
    pub crashes: u32,
}

/// All of a log but its bytes.
pub struct LogHead {
    pub length: usize,
    pub counts: LogCounts,
    /// The number of the last action that wrote a stored key, and whether its condition held. It is committed with that
    /// write, so the log never leaves one in doubt.
    pub key_write: Option<(u32, bool)>,
    /// It came from a backup, and its turn may have gone on since that was made.
    pub is_restored: bool,
}

impl LogWrite {
    pub fn end(&self) -> usize {
        self.start + self.bytes.len()
    }
}
