//! `fs-write`: regular files in the folders that the operator mounted, under a quota.

use cap_std::fs::Dir;

use super::files::in_mount;
use crate::policy::capabilities::fs_write::FsWrite;
use crate::policy::mount::Place;
use crate::sandbox::bindings::bind_tool;
use crate::sandbox::broker::{Answer, Repeat, Stop, ToolCall};
use crate::sandbox::call::Guest;
use crate::sandbox::folder::{self, Change};

bind_tool!(fs_write, "import writ:skill/fs-write@1.0.0;");

impl wit::Host for Guest {
    async fn write(&mut self, path: String, contents: Vec<u8>) -> Answer<()> {
        let ticket =
            self.broker.ticket("write", |arguments| _ = arguments.add("path", &path).add("contents", &contents));
        self.broker.call(ticket, path, |call| write(call, Change::Replace(contents.into()))).await
    }

    async fn append(&mut self, path: String, contents: Vec<u8>) -> Answer<()> {
        let ticket =
            self.broker.ticket("append", |arguments| _ = arguments.add("path", &path).add("contents", &contents));
        self.broker.call(ticket, path, |call| write(call, Change::Append(contents.into()))).await
    }

    async fn remove(&mut self, path: String) -> Answer<()> {
        let ticket = self.broker.ticket("remove", |arguments| _ = arguments.add("path", &path));
        self.broker.call(ticket, path, |call| write(call, Change::Remove)).await
    }
}

async fn write(call: ToolCall<'_, FsWrite>, wanted: Change) -> Result<(), Stop> {
    change(&call, wanted).await.map(drop)
}

/// Returns the size of what was there before.
pub(in crate::sandbox) async fn change(call: &ToolCall<'_, FsWrite>, change: Change) -> Result<u64, Stop> {
    let quota = call.limits.mount_bytes.0;
    let planned = change.clone();
    let mut usage = call.broker.sandbox.folders.usage_of(&call.handle).lock_owned().await;
    let check = move |base: &Dir, place: &Place| Ok((folder::check(base, place, &planned, &mut usage, quota)?, usage));
    let (growth, mut usage) = in_mount(call, check).await?;
    // An edit is part of the effect that was recorded when its file was opened.
    match &change {
        Change::Edit(..) => call.go_on_with_effect(&call.handle).await?,
        Change::Remove => _ = call.begin_effect(Repeat::Never, None).await?,
        Change::MoveFrom(source, _) => {
            if call.broker.client.store.is_steered_file(source).await? {
                call.note_stored_by_steered_task(None);
            }
            call.begin_file_effect(&call.handle).await?
        }
        _ => call.begin_file_effect(&call.handle).await?,
    }
    in_mount(call, move |base, place| folder::apply(base, place, &change, &mut usage, growth)).await
}
