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
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::broker::{Cause, Ongoing, Setback, Stop, ToolCall, Verbatim};
use crate::sandbox::folder::{self, Change, Edit, FileId, Stat};
use crate::sandbox::replay::Step;
use crate::sandbox::tools::files::in_mount;
use crate::sandbox::tools::{fs_read, fs_write};

pub(super) struct MountedFile {
    pub broker: Arc<Broker>,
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
        self.state().writing.as_ref()?.handle().cloned()
    }

    pub async fn read(&self, offset: u64, length: u64) -> FsResult<Bytes> {
        let reading = self.state().reading.clone().ok_or(ErrorCode::Access)?;
        let step = self
            .broker
            .step::<FsRead>("read", |arguments| fs_read::describe_read(arguments, reading.action(), offset, length));
        let length = length.min(self.broker.client.limits.tool_reply.0);
        Ok(self.broker.resume(&reading, step, |call| fs_read::read(call, Some(self.id), offset, length)).await?.into())
    }

    pub async fn edit(&self, edit: Edit) -> FsResult<()> {
        let writing = self.state().writing.clone().ok_or(ErrorCode::BadDescriptor)?;
        let step = self.broker.step::<FsWrite>("edit", |arguments| {
            arguments.add("path", writing.action());
            match &edit {
                Edit::Write(offset, bytes) => {
                    arguments.add_each("offset", offset.map(|at| at.to_string())).add("contents", bytes)
                }
                Edit::Resize(size) => arguments.add("size", size.to_string()),
            };
        });
        let change = async |call: ToolCall<'_, FsWrite>| {
            let size_before = fs_write::change(&call, Change::Edit(self.id, edit.clone())).await?;
            self.broker.replay.iter().for_each(|log| log.note_unsynced(&call.handle, self.id));
            Ok(Verbatim(size_before))
        };
        let told = self.broker.resume(&writing, step, change).await;
        let mut state = self.state();
        // The run that was lost may have made the writes that follow, too.
        if self.broker.replay.is_some() && matches!(told, Err(Setback::Error(ToolError::Unavailable(_), Cause::Other)))
        {
            state.writing = None;
        }
        let size_before = told?;
        state.own_size = state.own_size.filter(|size| *size == size_before).map(|size| edit.size_after(size));
        Ok(())
    }

    pub async fn stat(&self) -> FsResult<Stat> {
        let State { reading, writing, .. } = self.state().clone();
        let found = match (reading, writing) {
            (Some(reading), _) => self.broker.resume(&reading, self.step("stat", &reading), stat).await?,
            (None, Some(writing)) => self.broker.resume(&writing, self.step("stat", &writing), stat).await?,
            (None, None) => return Err(ErrorCode::BadDescriptor.into()),
        };
        if found.id == self.id { Ok(found) } else { Err(ErrorCode::Io.into()) }
    }

    pub async fn sync(&self) -> FsResult<()> {
        let Some(writing) = self.state().writing.clone() else { return Ok(()) };
        let id = self.id;
        let sync = async |call| in_mount(&call, move |base, place| folder::sync(base, place, id)).await;
        Ok(self.broker.resume(&writing, self.step("sync", &writing), sync).await?)
    }

    fn step<C: Capability<Action = String>>(&self, function: &'static str, ongoing: &Ongoing<C>) -> Option<Box<Step>> {
        self.broker.step::<C>(function, |arguments| _ = arguments.add("path", ongoing.action()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn stat<C: Capability<Handle = Place>>(call: ToolCall<'_, C>) -> Result<Verbatim<Stat>, Stop> {
    in_mount(&call, folder::stat).await.map(Verbatim)
}
