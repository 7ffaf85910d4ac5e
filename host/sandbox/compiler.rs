//! Compiles a skill in a child process, with a cap on its memory and a deadline.
//!
//! The compiler cannot be interrupted, and a hostile file can make it hang, panic or exhaust memory.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{ExitCode, Stdio};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use wasmtime::component::Component;

use super::{Error, engine};
use crate::a2a::text::excerpt;
use crate::artifact::{Fault, Size, Span};
use crate::policy::Limits;

/// The hidden command that runs [`child`].
pub const COMMAND: &str = "__compile";

/// The child's exit code for a skill that is at fault. Its stderr says how.
const REFUSED: u8 = 3;

/// The child's side: a component on stdin, native code on stdout.
pub fn child(memory: Size, timeout: Span) -> ExitCode {
    let mut bytes = Vec::new();
    let compiled =
        confine(memory, timeout).and_then(|()| std::io::stdin().read_to_end(&mut bytes)).map(|_| compile_here(&bytes));
    let (fault, code) = match compiled {
        Ok(Ok(code)) => match std::io::stdout().write_all(&code).and_then(|()| std::io::stdout().flush()) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (error.to_string(), 1),
        },
        Ok(Err(error)) => (format!("{error:#}"), REFUSED),
        Err(error) if error.kind() == std::io::ErrorKind::OutOfMemory => std::process::abort(),
        Err(error) => (error.to_string(), 1),
    };
    eprintln!("{}", excerpt(&fault, 400));
    code.into()
}

/// The parent's side: has `program` compile `component` into `output`.
pub(super) async fn compile(program: &Path, component: &[u8], output: &File, limits: &Limits) -> Result<(), Error> {
    let failed =
        |cause: &dyn std::fmt::Display| Error::Host(format!("cannot run the compiler {}: {cause}", program.display()));
    let refused = |message: String, fix: &str| Error::Refused(Fault::CompileFailed.problem(message, fix));
    let memory = limits.compile_memory;
    let timeout = limits.compile_timeout;

    let mut child = tokio::process::Command::new(program)
        .args([COMMAND, &memory.to_string(), &timeout.to_string()])
        // The master key may be among the variables.
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(output.try_clone().map_err(|error| failed(&error))?)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| failed(&error))?;
    let stdin = child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // If the child stops reading, its exit status says why.
            let _ = stdin.write_all(component).await;
        }
    };
    let ended =
        tokio::time::timeout(timeout.duration(), async { tokio::join!(feed, child.wait_with_output()).1 }).await;
    let Ok(ended) = ended else {
        let fix = "make it smaller, or raise `compile_timeout` under [limits] in writ.toml";
        return Err(refused(format!("compiling it took longer than {timeout}"), fix));
    };
    let ended = ended.map_err(|error| failed(&error))?;
    let said = excerpt(String::from_utf8_lossy(&ended.stderr).trim(), 400);
    match ended.status.code() {
        Some(0) => Ok(()),
        Some(code) if code == i32::from(REFUSED) => Err(refused(
            format!("it does not compile, or does not fit an instance: {said}"),
            "build it again, smaller if need be",
        )),
        Some(1 | 2) => Err(failed(&said)),
        _ => Err(refused(
            format!("the compiler crashed on it, or needed more than {memory} of memory"),
            "make it smaller, or raise `compile_memory` under [limits] in writ.toml",
        )),
    }
}

fn confine(memory: Size, timeout: Span) -> std::io::Result<()> {
    let lower = |resource: Resource, most: u64| {
        let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })
    };
    // The parent kills a child that is late. This ends one whose parent has died.
    std::thread::Builder::new().spawn(move || {
        std::thread::sleep(timeout.duration() * 2);
        std::process::abort();
    })?;
    // Unlike the limit on address space, this one leaves out what the pool only reserves.
    lower(Resource::Data, memory.0)?;
    lower(Resource::Core, 0)?;
    super::scheduler::lower_priority();
    Ok(())
}

fn compile_here(bytes: &[u8]) -> wasmtime::Result<Vec<u8>> {
    // With a pool, however small, the engine refuses a component that would not fit one of its slots.
    let engine = engine::build(Some(1))?;
    Component::from_binary(&engine, bytes)?.serialize()
}
