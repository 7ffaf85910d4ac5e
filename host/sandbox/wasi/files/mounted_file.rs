//! A file in a mount that a guest has open. It holds no descriptor of the host's: every read and write resumes the action
//! that opened it, under today's policy.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use crate::policy::capabilities::Capability;
use crate::policy::capabilities::fs_read::FsRead;
use crate::policy::capabilities::fs_write::FsWrite;
use crate::policy::mount::Place;
use crate::sandbox::Broker;
use crate::sandbox::broker::{Ongoing, Stop, ToolCall, Verbatim};
use crate::sandbox::folder::{self, Change, Edit, FileId, Stat};
use crate::sandbox::tools::files::in_mount;
use crate::sandbox::tools::{fs_read, fs_write};

pub(super) struct MountedFile {
    broker: Arc<Broker>,
    pub id: FileId,
    state: Mutex<State>,
}

#[derive(Clone)]
struct State {
    reading: Option<Arc<Ongoing<FsRead>>>,
    writing: Option<Arc<Ongoing<FsWrite>>>,
    /// Its size, for as long as this call has written all that is in it.
    own_size: Option<u64>,
}

impl MountedFile {
    pub fn new(
        broker: &Arc<Broker>,
        found: Stat,
        reading: Option<Ongoing<FsRead>>,
        writing: Option<Ongoing<FsWrite>>,
        is_own: bool,
    ) -> Arc<Self> {
        let state = State {
            reading: reading.map(Arc::new),
            writing: writing.map(Arc::new),
            own_size: is_own.then_some(found.size),
        };
        Arc::new(Self { broker: broker.clone(), id: found.id, state: Mutex::new(state) })
    }

    /// Whether `found` is this file, and no one else has added to it.
    pub fn is_own(&self, found: &Stat) -> bool {
        self.id == found.id && self.state().own_size == Some(found.size)
    }

    /// Writing goes on under the action that moved it. No action has allowed reading it there.
    pub fn follow(&self, renaming: Ongoing<FsWrite>) {
        let mut state = self.state();
        (state.reading, state.writing) = (None, Some(Arc::new(renaming)));
    }

    pub fn written_place(&self) -> Option<Place> {
        Some(self.state().writing.as_ref()?.handle().clone())
    }

    pub async fn read(&self, offset: u64, length: u64) -> FsResult<Bytes> {
        let reading = self.state().reading.clone().ok_or(ErrorCode::Access)?;
        let length = length.min(self.broker.client.limits.tool_reply.0);
        Ok(self.broker.resume(&reading, |call| fs_read::read(call, Some(self.id), offset, length)).await?.0.into())
    }

    pub async fn edit(&self, edit: Edit) -> FsResult<()> {
        let writing = self.state().writing.clone().ok_or(ErrorCode::BadDescriptor)?;
        let change = Change::Edit(self.id, edit.clone());
        let change = async |call| fs_write::change(&call, change).await.map(Verbatim);
        let Verbatim(size_before) = self.broker.resume(&writing, change).await?;
        let mut state = self.state();
        state.own_size = state.own_size.filter(|size| *size == size_before).map(|size| edit.size_after(size));
        Ok(())
    }

    pub async fn stat(&self) -> FsResult<Stat> {
        let State { reading, writing, .. } = self.state().clone();
        let Verbatim(found) = match (reading, writing) {
            (Some(reading), _) => self.broker.resume(&reading, stat).await?,
            (None, Some(writing)) => self.broker.resume(&writing, stat).await?,
            (None, None) => return Err(ErrorCode::BadDescriptor.into()),
        };
        if found.id == self.id { Ok(found) } else { Err(ErrorCode::Io.into()) }
    }

    pub async fn sync(&self) -> FsResult<()> {
        let Some(writing) = self.state().writing.clone() else { return Ok(()) };
        let id = self.id;
        let sync = async |call| in_mount(&call, move |base, place| folder::sync(base, place, id)).await;
        Ok(self.broker.resume(&writing, sync).await?)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn stat<C: Capability<Handle = Place>>(call: ToolCall<'_, C>) -> Result<Verbatim<Stat>, Stop> {
    in_mount(&call, folder::stat).await.map(Verbatim)
}
