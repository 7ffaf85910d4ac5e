//! `fs-read`: regular files in the folders that the operator mounted.

use super::files::in_mount;
use crate::policy::Source;
use crate::policy::capabilities::fs_read::FsRead;
use crate::sandbox::bindings::bind_tool;
use crate::sandbox::broker::{Answer, Stop, ToolCall, Verbatim};
use crate::sandbox::call::Guest;
use crate::sandbox::folder::{self, FileId};
use crate::sandbox::replay::Arguments;
use crate::store;

bind_tool!(fs_read, "import writ:skill/fs-read@1.0.0;");

impl wit::Host for Guest {
    async fn read(&mut self, path: String, offset: u64, length: u64) -> Answer<Vec<u8>> {
        let ticket = self.broker.ticket("read", |arguments| describe_read(arguments, &path, offset, length));
        self.broker.call(ticket, path, |call| read(call, None, offset, length)).await
    }

    async fn entries(&mut self, path: String) -> Answer<Vec<wit::Entry>> {
        if path.is_empty() {
            return self.broker.list::<FsRead, _>("entries", |_, names| mounts(names)).await;
        }
        let ticket = self.broker.ticket("entries", |arguments| _ = arguments.add("path", &path));
        self.broker.call(ticket, path, entries).await
    }
}

pub(in crate::sandbox) fn describe_read(arguments: &mut Arguments, path: &str, offset: u64, length: u64) {
    arguments.add("path", path).add("offset", offset.to_string()).add("length", length.to_string());
}

/// `id` is that of the file, if the guest has it open.
pub(in crate::sandbox) async fn read(
    call: ToolCall<'_, FsRead>,
    id: Option<FileId>,
    offset: u64,
    length: u64,
) -> Result<Verbatim<Vec<u8>>, Stop> {
    let most = call.limits.tool_reply.0;
    let _held = call.reserve(length.min(most) as usize)?;
    let bytes = in_mount(&call, move |base, place| folder::read(base, place, id, offset, length, most)).await?;
    if may_name_targets(&call, call.broker.client.store.is_steered_file(&call.handle)).await? {
        // The skill chose where the piece starts and ends, and could cut `joann@…` down to `ann@…`.
        let text = String::from_utf8_lossy(&bytes);
        let is_in_word = |c: char| !c.is_whitespace();
        let text = if offset > 0 { text.trim_start_matches(is_in_word) } else { &text };
        call.note_answer([if (bytes.len() as u64) < length { text } else { text.trim_end_matches(is_in_word) }]);
    }
    Ok(Verbatim(bytes))
}

pub(in crate::sandbox) async fn entries(call: ToolCall<'_, FsRead>) -> Result<Verbatim<Vec<wit::Entry>>, Stop> {
    let most = call.limits.tool_reply.bytes();
    let found = in_mount(&call, move |base, place| folder::entries(base, place, most)).await?;
    let names = || found.iter().map(|(name, ..)| name.clone());
    let is_marked = async { call.broker.client.store.has_steered_file(&call.handle, names().collect()).await };
    if may_name_targets(&call, is_marked).await? {
        call.note_answer(names());
    }
    Ok(Verbatim(found.into_iter().map(|(name, is_folder, size)| wit::Entry { name, is_folder, size }).collect()))
}

/// For what has been read already. A file is marked before it is written, so that order leaves no gap.
async fn may_name_targets(
    call: &ToolCall<'_, FsRead>,
    is_marked: impl Future<Output = store::Result<bool>>,
) -> Result<bool, Stop> {
    if call.source == Source::Steers {
        return Ok(false);
    }
    let is_steered = is_marked.await?;
    if is_steered {
        call.note_stored_by_steered_task(None);
    }
    Ok(!is_steered && call.source == Source::NamesTargets)
}

fn mounts(mut names: Vec<String>) -> Vec<wit::Entry> {
    names.sort();
    names.into_iter().map(|name| wit::Entry { name, is_folder: true, size: 0 }).collect()
}
