//! A second `writ` process that ends an MCP server's program, and all that it started, when Writ lets go of it.
//!
//! It waits for the end of a pipe that only Writ holds. So it also acts when Writ is killed, which no code in Writ itself could.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

pub const COMMAND: &str = "internal-watchdog";
/// Between SIGTERM and SIGKILL it looks this often, this far apart, whether anything is left.
const LOOKS: u32 = 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// Dropping the child, which closes its stdin, ends the process group. It has a group of its own, so that Ctrl-C spares it.
pub(super) fn start(writ: &Path, group: u32) -> std::io::Result<Child> {
    let mut command = Command::new(writ);
    command.args([COMMAND, &group.to_string()]).env_clear().current_dir("/").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

pub fn run(group: i32) -> ExitCode {
    // The group 1 would mean every process.
    let Some(group) = (group > 1).then(|| Pid::from_raw(group)).flatten() else { return ExitCode::FAILURE };
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    let _ = kill_process_group(group, Signal::TERM);
    for _ in 0..LOOKS {
        if test_kill_process_group(group).is_err() {
            return ExitCode::SUCCESS;
        }
        std::thread::sleep(LOOK_INTERVAL);
    }
    let _ = kill_process_group(group, Signal::KILL);
    ExitCode::SUCCESS
}
