//! A second `writ` process that ends an MCP server's program, and all that it started, when Writ lets go of it.
//!
//! It leads the program's process group, and waits for the end of a pipe that only Writ holds. So it also acts when Writ is
//! killed, which no code in Writ itself could.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use rustix::process::{Signal, getpgrp, getpid, kill_current_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

pub const COMMAND: &str = "internal-watchdog";
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// Dropping the child, which closes its stdin, ends the group that has its id.
pub(super) fn start(writ: &Path) -> std::io::Result<Child> {
    let mut command = Command::new(writ);
    command.arg(COMMAND).env_clear().current_dir("/").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

pub async fn run() -> ExitCode {
    // Run by hand, it could be in the group of someone's shell.
    if getpgrp() != getpid() {
        return ExitCode::FAILURE;
    }
    let _outlives_its_own_signal = signal(SignalKind::terminate());
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    let _ = kill_current_process_group(Signal::TERM);
    tokio::time::sleep(GRACE).await;
    let _ = kill_current_process_group(Signal::KILL);
    ExitCode::FAILURE
}
