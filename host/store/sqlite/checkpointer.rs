//! Copies the write-ahead log into the database beside the writer, so that calls do not wait for that.
//!
//! The log starts again only once all of it has been copied, which a busy writer never leaves time for. So the writer
//! still makes checkpoints of its own, and finds only the last few commits left to copy.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;

use super::File;

/// About a megabyte of log.
const WRITES_PER_CHECKPOINT: usize = 512;

#[derive(Default)]
pub(super) struct Checkpointer(Mutex<State>);

#[derive(Default)]
struct State {
    /// Since the last checkpoint began.
    writes: usize,
    running: Option<JoinHandle<()>>,
}

impl Checkpointer {
    pub fn note_commit(&self, writes: usize, path: &Path) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.writes += writes;
        if state.writes < WRITES_PER_CHECKPOINT || state.running.as_ref().is_some_and(|running| !running.is_finished())
        {
            return;
        }
        let file = File::at(Some(path));
        let checkpoint = move || {
            // If it fails, the writer's own checkpoint has more to copy.
            let _ = file.open().map(|db| {
                db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE);")
            });
        };
        let running = std::thread::Builder::new().name("writ-checkpoint".to_owned()).spawn(checkpoint).ok();
        *state = State { writes: 0, running };
    }
}

impl Drop for Checkpointer {
    /// The last connection to close removes the log, and whoever drops a store may go on to move its file.
    fn drop(&mut self) {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).running.take().map(JoinHandle::join);
    }
}
