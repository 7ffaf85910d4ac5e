//! Starts an MCP server as a child process, and reads its lines.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::async_rw::JsonRpcMessageCodec;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead, FramedWrite};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::incoming::{Kind, Observed};
use super::{malformed, watchdog};
use crate::client::{Cause, Error, Http, Result};
use crate::policy::mcp_server::Program;

/// With these, one request is failed in the server's stead. JSON-RPC leaves the range to applications.
pub(super) const ANSWER_TOO_LARGE: ErrorCode = ErrorCode(-39_001);
pub(super) const ANSWER_MALFORMED: ErrorCode = ErrorCode(-39_002);
/// Much more than is shown, so that a secret in the part that is shown is whole when it is scrubbed.
const KEPT_BYTES: usize = 32 << 10;
const SHOWN_CHARS: usize = 600;
/// From the end of its output to its exit.
pub(super) const EXIT_WAIT: Duration = Duration::from_millis(500);

pub(super) type Pipes =
    (FramedWrite<ChildStdin, JsonRpcMessageCodec<ClientJsonRpcMessage>>, BoxStream<'static, ServerJsonRpcMessage>);

/// The end of what the program wrote that was not MCP, on either of its outputs.
#[derive(Clone, Default)]
pub(super) struct LastWords {
    bytes: Arc<Mutex<Vec<u8>>>,
    stderr_ended: CancellationToken,
}

/// Dropping it ends the program.
struct Reader {
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    /// Bytes since the last answer.
    unanswered: usize,
    /// Gives the exit status.
    supervisor: AbortOnDropHandle<String>,
    last_words: LastWords,
    observed: Arc<Observed>,
    http: Http,
}

pub(super) fn start(
    program: &Program,
    secrets: &BTreeMap<String, String>,
    writ: &Path,
    http: &Http,
    observed: &Arc<Observed>,
    last_words: &LastWords,
) -> Result<Pipes> {
    let cannot_start = |error: std::io::Error| {
        let (command, folder) = (program.command_line(), program.folder.display());
        Cause::Unreachable.because(format!("`{command}` cannot be started in {folder}: {error}"))
    };
    let mut command = Command::new(program.command.first().map_or("", String::as_str));
    command.args(program.command.iter().skip(1)).current_dir(&program.folder).process_group(0);
    command.env_clear().envs(&program.env).envs(secrets);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(cannot_start)?;
    let group = child.id().expect("a process that was not waited for has an id");
    let watchdog = watchdog::start(writ, group).inspect_err(|_| drop(child.start_kill())).map_err(cannot_start)?;
    let ((stdin, stdout), stderr) =
        child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).expect("they are piped");

    tokio::spawn(last_words.clone().follow(stderr));
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), http.limits.outbound_reply.bytes());
    let reader = Reader {
        lines: FramedRead::new(stdout, codec),
        unanswered: 0,
        supervisor: AbortOnDropHandle::new(tokio::spawn(supervise(child, watchdog))),
        last_words: last_words.clone(),
        observed: observed.clone(),
        http: http.clone(),
    };
    let messages = stream::unfold(reader, |mut reader| async {
        let message = reader.next().await.map_err(|error| reader.observed.end_with(error)).ok()?;
        Some((message, reader))
    });
    Ok((FramedWrite::new(stdin, JsonRpcMessageCodec::new()), messages.fuse().boxed()))
}

/// Once the program has exited, what it started is ended too, since that may hold its pipes open.
async fn supervise(mut child: Child, watchdog: Child) -> String {
    let status = child.wait().await;
    drop(watchdog);
    status.map_or_else(|error| error.to_string(), |status| status.to_string())
}

impl Reader {
    /// An error ends the session.
    async fn next(&mut self) -> Result<ServerJsonRpcMessage> {
        let most = self.http.limits.outbound_reply;
        let endless = || Cause::TooLarge.because(format!("it wrote more than {most} with no answer in it"));
        while let Some(line) = self.lines.next().await {
            let line = line.map_err(|_| endless())?;
            self.unanswered += line.len() + 1;
            let text = String::from_utf8_lossy(&line);
            match self.observed.classify(&text)? {
                Kind::Answer(id) => {
                    self.unanswered = 0;
                    // Such an error may be about a notification, so it fails no request. It can explain a timeout.
                    if id.is_none() {
                        self.last_words.add(format!("{text}\n").as_bytes());
                    }
                    return self.answer(id, &text);
                }
                _ if self.unanswered > most.bytes() => return Err(endless()),
                Kind::Request => return serde_json::from_str(&text).map_err(|_| malformed("a request cannot be read")),
                Kind::Notification => {}
                Kind::Noise => self.last_words.add(format!("{text}\n").as_bytes()),
            }
        }
        let status = tokio::time::timeout(EXIT_WAIT, &mut self.supervisor).await.ok().and_then(|status| status.ok());
        let how = status.map_or("closed its output".to_owned(), |status| format!("ended ({status})"));
        Err(self.last_words.explain_end(&format!("the program {how}"), &self.http).await)
    }

    /// One that cannot be taken fails only its own request.
    fn answer(&self, id: Option<RequestId>, text: &str) -> Result<ServerJsonRpcMessage> {
        let limit = self.http.limits.tool_reply;
        let (code, error) = if text.len() > limit.bytes() {
            (ANSWER_TOO_LARGE, Cause::TooLarge.because(format!("the answer is larger than {limit}")))
        } else if let Ok(message) = serde_json::from_str(text) {
            return Ok(message);
        } else {
            (ANSWER_MALFORMED, malformed("it has neither a result nor an error"))
        };
        let failed = ErrorData::new(code, error.message.clone(), None);
        id.map(|id| ServerJsonRpcMessage::error(failed, Some(id))).ok_or(error)
    }
}

impl LastWords {
    async fn follow(self, mut stderr: ChildStderr) {
        let mut chunk = vec![0; 8 << 10];
        while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
            self.add(&chunk[..length]);
        }
        self.stderr_ended.cancel();
    }

    /// Its end may be noticed before what it said about that has been read.
    pub async fn explain_end(&self, what: &str, http: &Http) -> Error {
        let _ = tokio::time::timeout(EXIT_WAIT, self.stderr_ended.cancelled()).await;
        self.explain(Cause::Broken.because(what), http)
    }

    fn add(&self, bytes: &[u8]) {
        let mut kept = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        if let Some(surplus) = kept.len().checked_sub(2 * KEPT_BYTES) {
            kept.drain(..surplus + KEPT_BYTES);
        }
    }

    /// For an error whose message no skill is told.
    pub fn explain(&self, error: Error, http: &Http) -> Error {
        let kept = self.bytes.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let words = Vec::from_iter(http.scrubber.text(&String::from_utf8_lossy(&kept)).trim().chars());
        match String::from_iter(&words[words.len().saturating_sub(SHOWN_CHARS)..]) {
            words if words.is_empty() => error,
            words => Error { message: format!("{}; it last wrote: {words}", error.message), ..error },
        }
    }
}
