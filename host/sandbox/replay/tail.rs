//! The end of a log, until the store has it.

use std::time::Duration;

use tokio::time::Instant;

use super::format::Entry;
use crate::policy::Reservation;

/// How long an effect's answer waits for a commit that would be made anyway.
const SAVE_WITHIN: Duration = Duration::from_millis(10);
const MAX_UNSAVED_BYTES: usize = 256 << 10;
/// What an entry may take beside its payload.
const ENTRY_BYTES: usize = 48;

pub(super) struct Tail {
    /// How much of the log the store is known to have. `bytes` come behind that.
    saved: usize,
    bytes: Vec<u8>,
    limit: usize,
    held: Reservation,
    /// When the log is to be saved, and how far.
    due: Option<(Instant, usize)>,
    pub is_cut: bool,
}

impl Tail {
    pub fn new(saved: usize, limit: usize, held: Reservation) -> Self {
        Self { saved, bytes: Vec::new(), limit, held, due: None, is_cut: false }
    }

    pub fn push(&mut self, entry: Entry, payload: &[u8]) {
        if self.is_cut {
            return;
        }
        let size = payload.len() + ENTRY_BYTES;
        // It is held here, and once more on its way to the store.
        let lacking = (2 * (self.bytes.len() + size)).saturating_sub(self.held.bytes());
        if self.end() + size <= self.limit && self.held.grow(lacking) {
            return entry.write(payload, &mut self.bytes);
        }
        Entry::Cut.write(&[], &mut self.bytes);
        self.is_cut = true;
    }

    /// For the entries that close a run, which must not be the ones to cut the log.
    pub fn push_past_limit(&mut self, entry: Entry) {
        if !self.is_cut {
            entry.write(&[], &mut self.bytes);
        }
    }

    pub fn save_soon(&mut self) {
        let when = self.due.map_or_else(|| Instant::now() + SAVE_WITHIN, |(when, _)| when);
        self.due = Some((when, self.end())).filter(|_| !self.bytes.is_empty());
    }

    /// Whether it has just grown large enough to be saved for its size alone.
    pub fn became_large(&mut self) -> bool {
        let became_large = self.due.is_none() && self.bytes.len() > MAX_UNSAVED_BYTES;
        if became_large {
            self.save_soon();
        }
        became_large
    }

    pub fn due(&self) -> Option<Instant> {
        self.due.map(|(when, _)| when)
    }

    /// Where it starts, and its bytes. They stay here until they are known to be saved.
    pub fn unsaved(&self) -> (usize, Vec<u8>) {
        (self.saved, self.bytes.clone())
    }

    pub fn note_saved(&mut self, end: usize) {
        self.bytes.drain(..end.saturating_sub(self.saved));
        self.saved = self.saved.max(end);
        self.due.take_if(|(_, wanted)| *wanted <= end);
    }

    fn end(&self) -> usize {
        self.saved + self.bytes.len()
    }
}
