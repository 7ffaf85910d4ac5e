//! Collects a guest's stdout and stderr for the operator. Past its cap it drops what is written,
//! without an error, so that a chatty skill still works.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::artifact::Size;

#[derive(Clone)]
pub struct Log(Arc<Mutex<Buffer>>);

struct Buffer {
    bytes: Vec<u8>,
    cap: Size,
    cut: bool,
    /// The host's account of a crash, which the guest cannot crowd out.
    crash: Option<String>,
}

impl Log {
    pub fn new(cap: Size) -> Self {
        Self(Arc::new(Mutex::new(Buffer { bytes: Vec::new(), cap, cut: false, crash: None })))
    }

    /// What was written behind the `known` bytes, not yet escaped. `None` if nothing was.
    pub fn text_behind(&self, known: usize) -> Option<String> {
        let buffer = self.buffer();
        let written = String::from_utf8_lossy(buffer.bytes.get(known..).unwrap_or_default());
        let cut = buffer.cut.then(|| format!("[log cut at {}]", buffer.cap));
        let pieces =
            [Some(written.trim_end()).filter(|text| !text.is_empty()), cut.as_deref(), buffer.crash.as_deref()];
        Some(pieces.into_iter().flatten().collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
    }

    pub fn bytes(&self) -> usize {
        self.buffer().bytes.len()
    }

    pub(super) fn note_crash(&self, account: String) {
        self.buffer().crash = Some(account);
    }

    fn append(&self, bytes: &[u8]) {
        let mut buffer = self.buffer();
        let kept = bytes.len().min(buffer.cap.bytes() - buffer.bytes.len());
        buffer.bytes.extend_from_slice(&bytes[..kept]);
        buffer.cut |= kept < bytes.len();
    }

    fn buffer(&self) -> MutexGuard<'_, Buffer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Log {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.append(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    /// Also bounds what `write-zeroes` and `splice` allocate.
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[async_trait::async_trait]
impl Pollable for Log {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Log {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        self.append(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
