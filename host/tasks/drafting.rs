//! A running turn's draft. Streams in this process get each piece at once. The store gets what has come only every few
//! seconds, for streams elsewhere, so a piece costs no write.

use std::time::Duration;

use tokio::time::Instant;

use super::journal::Journal;
use super::task_notifier::TaskNotifier;
use crate::a2a::{Draft, Event};
use crate::artifact::Size;
use crate::store::TaskHead;

const SAVE_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Drafting {
    number: u64,
    /// Of that draft.
    saved_bytes: usize,
    /// Of all the turn's drafts.
    bytes: usize,
    /// Set while some of it is not saved.
    due: Option<Instant>,
}

impl Drafting {
    /// Past `limit` no more is shown. The caller then has the rest with the artifact.
    pub fn add(&mut self, piece: Draft, notifier: &TaskNotifier, head: &TaskHead, limit: Size) {
        let number = u64::from(head.turns + head.run) << 32 | piece.number;
        self.bytes += piece.text.len();
        if number < self.number || self.bytes > limit.bytes() {
            return;
        }
        if std::mem::replace(&mut self.number, number) < number {
            self.saved_bytes = 0;
        }
        notifier.show(head.id, &Draft { number, ..piece });
        self.due.get_or_insert_with(|| Instant::now() + SAVE_EVERY);
    }

    pub async fn until_due(&self) {
        match self.due {
            Some(due) => tokio::time::sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    pub fn save(&mut self, notifier: &TaskNotifier, journal: &mut Journal) {
        self.due = None;
        if let Some(piece) = notifier.draft(journal.head.id, self.saved_bytes) {
            self.saved_bytes += piece.text.len();
            journal.push(Event::Draft(piece));
        }
    }
}
