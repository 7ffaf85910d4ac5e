//! What one turn has read, as the guard needs to know it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use tokio::sync::OnceCell;

use super::Broker;
use crate::a2a::text::{escape_line, excerpt};
use crate::policy::{Reading, Reservation, TrustedText};

const MAX_CAUSE_CHARS: usize = 300;

/// The task reads it before each commit.
#[derive(Clone, Default)]
pub struct Provenance(Arc<Shared>);

#[derive(Default)]
struct Shared {
    steered_by: OnceLock<String>,
    kept: Mutex<Kept>,
    lookups: OnceCell<()>,
}

#[derive(Default)]
pub(super) struct Kept {
    pub trusted: TrustedText,
    held: Option<Reservation>,
    /// Those that the store has as written by a steered task. Bounded by the limit on tool calls.
    pub marked_files: HashSet<PathBuf>,
}

impl Provenance {
    pub fn steered_by(&self) -> Option<&str> {
        self.0.steered_by.get().map(String::as_str)
    }

    pub(super) fn kept(&self) -> MutexGuard<'_, Kept> {
        self.0.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Set once this run has asked for the skill's known targets.
    pub(super) fn lookups(&self) -> &OnceCell<()> {
        &self.0.lookups
    }
}

impl Broker {
    /// Adds it to what the turn has read, and to its log.
    pub fn note_reading(&self, reading: Reading) {
        let reading = match reading {
            Reading::Untrusted(cause) => Reading::Untrusted(escape_line(&excerpt(&cause, MAX_CAUSE_CHARS))),
            trusted => trusted,
        };
        self.keep(reading, |reading| self.replay.iter().for_each(|log| log.note_reading(reading)));
    }

    /// For a turn that is resumed, and whose task is stored as `steered_by` that.
    pub fn recall_readings(&self, steered_by: Option<String>) {
        let logged = self.replay.iter().flat_map(|log| log.take_readings());
        steered_by.map(Reading::Untrusted).into_iter().chain(logged).for_each(|reading| self.keep(reading, |_| {}));
    }

    /// `on_kept` is called unless it changes nothing, or there is no room for it. That comes first, so that no answer is
    /// logged before the reading that steered its task.
    pub(super) fn keep(&self, reading: Reading, on_kept: impl FnOnce(&Reading)) {
        let Kept { trusted, held, .. } = &mut *self.provenance.kept();
        if let Reading::Untrusted(cause) = &reading {
            if self.provenance.steered_by().is_none() {
                on_kept(&reading);
                self.provenance.0.steered_by.get_or_init(|| cause.clone());
            }
        } else if trusted.has_room_for(&reading)
            && held.get_or_insert_with(|| self.sandbox.budget.reserve()).grow(reading.bytes())
        {
            on_kept(&reading);
            trusted.add(reading);
        }
    }
}
