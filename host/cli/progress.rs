//! Shows that a long step is under way: on a terminal with a spinner or a bar, and elsewhere with a line.

use std::io::{IsTerminal, stderr};
use std::sync::OnceLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::say;
use crate::artifact::SkillFile;

/// Smaller files compile in a moment.
const SLOW_BYTES: usize = 1 << 20;

/// It clears its line when dropped.
#[derive(Default)]
pub struct Progress(OnceLock<ProgressBar>);

impl Progress {
    pub fn compiling(file: &SkillFile) -> Self {
        let progress = Self::default();
        if file.bytes().len() > SLOW_BYTES {
            progress.step("Compiling for this machine, unless that has been done");
        }
        progress
    }

    pub fn step(&self, what: &str) {
        if !stderr().is_terminal() {
            return say(&format!("{what}…"));
        }
        let spinner = || {
            let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = ProgressBar::new_spinner().with_style(style);
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        };
        self.0.get_or_init(spinner).set_message(what.to_owned());
    }

    /// Draws nothing unless stderr is a terminal.
    pub fn count(&self, done: u64, total: u64) {
        let style = || {
            ProgressStyle::with_template("{wide_bar} {percent}% ({eta} left)")
                .unwrap_or_else(|_| ProgressStyle::default_bar())
        };
        self.0.get_or_init(|| ProgressBar::new(total).with_style(style())).set_position(done);
    }

    pub fn end(&self) {
        self.0.get().into_iter().for_each(ProgressBar::finish_and_clear);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.end();
    }
}
