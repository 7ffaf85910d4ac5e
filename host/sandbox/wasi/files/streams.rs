//! Streams over an open file. Nothing is read ahead or written behind, so no byte passes after its rule has gone.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::{FsError, FsResult, InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::File;
use crate::sandbox::folder::Edit;
use crate::sandbox::replay::{Input, ReplayLog};

const MAX_WRITE_BYTES: usize = 1 << 20;

pub(super) struct Reader {
    file: File,
    offset: u64,
    step: Step<Bytes>,
}

pub(super) struct Writer {
    file: File,
    /// `None` appends.
    offset: Option<u64>,
    step: Step<()>,
}

/// The one read or write of a stream. WASI starts it in a call that cannot wait, and waits for it in another.
enum Step<T> {
    Idle,
    Running(Running<T>),
    Done(FsResult<T>),
}

struct Running<T> {
    work: BoxFuture<'static, FsResult<T>>,
    /// A logged answer comes at once and a real one does not, which the guest must not be able to tell.
    replay: Option<Arc<ReplayLog>>,
    has_been_asked: bool,
}

impl<T: Send + 'static> Step<T> {
    /// Work on a file in memory ends at once, and needs no task.
    fn start(file: &File, work: impl Future<Output = FsResult<T>> + Send + 'static) -> Self {
        let replay = file.replay();
        let mut work = work.boxed();
        let work = match work.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) if replay.is_none() => return Self::Done(result),
            Poll::Ready(result) => std::future::ready(result).boxed(),
            Poll::Pending => {
                let task = AbortOnDropHandle::new(tokio::spawn(work));
                task.map(|ended| ended.unwrap_or_else(|_| Err(ErrorCode::Io.into()))).boxed()
            }
        };
        Self::Running(Running { work, replay, has_been_asked: false })
    }

    async fn wait(&mut self) {
        if let Self::Running(running) = self {
            *self = Self::Done((&mut running.work).await);
        }
    }

    /// Its result, once it has one.
    fn take(&mut self) -> StreamResult<Option<T>> {
        if let Self::Running(running) = self
            && let Some(result) = running.result()
        {
            *self = Self::Done(result);
        }
        match std::mem::replace(self, Self::Idle) {
            Self::Done(result) => result.map(Some).map_err(stream_error),
            unfinished => {
                *self = unfinished;
                Ok(None)
            }
        }
    }
}

impl<T> Running<T> {
    /// In a logged turn there is none the first time, so only a guest that asks again without waiting adds to its log.
    fn result(&mut self) -> Option<FsResult<T>> {
        let Some(log) = &self.replay else { return (&mut self.work).now_or_never() };
        if !std::mem::replace(&mut self.has_been_asked, true) {
            return None;
        }
        match log.recall::<bool>(Input::IsReady) {
            Some(was_ready) => was_ready.then(|| (&mut self.work).now_or_never()).flatten(),
            None => {
                let result = (&mut self.work).now_or_never();
                log.note(Input::IsReady, result.is_some());
                result
            }
        }
    }
}

impl Reader {
    pub fn new(file: File, offset: u64) -> Self {
        Self { file, offset, step: Step::Idle }
    }
}

#[async_trait::async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if size == 0 {
            return Ok(Bytes::new());
        }
        if matches!(self.step, Step::Idle) {
            self.step = Step::start(&self.file, self.file.clone().read(self.offset, size as u64));
        }
        let Some(mut bytes) = self.step.take()? else { return Ok(Bytes::new()) };
        // The guest may now ask for less than when the read began. The rest is read again.
        bytes.truncate(size);
        self.offset += bytes.len() as u64;
        if bytes.is_empty() { Err(StreamError::Closed) } else { Ok(bytes) }
    }
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {
        self.step.wait().await;
    }
}

impl Writer {
    pub fn new(file: File, offset: Option<u64>) -> Self {
        Self { file, offset, step: Step::Idle }
    }
}

#[async_trait::async_trait]
impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > self.check_write()? {
            return Err(StreamError::trap("a write is longer than `check-write` allowed"));
        }
        if !bytes.is_empty() {
            let offset = self.offset;
            self.offset = offset.map(|offset| offset.saturating_add(bytes.len() as u64));
            self.step = Step::start(&self.file, self.file.clone().edit(Edit::Write(offset, bytes)));
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.step.take()?;
        Ok(if matches!(self.step, Step::Idle) { MAX_WRITE_BYTES } else { 0 })
    }

    /// A write that has begun is finished, also if the guest closes its file at once.
    async fn cancel(&mut self) {
        self.step.wait().await;
    }
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        self.step.wait().await;
    }
}

fn stream_error(error: FsError) -> StreamError {
    error.downcast().map_or_else(StreamError::Trap, |code| StreamError::LastOperationFailed(code.into()))
}
