//! `fs-read` and `fs-write`: regular files in the folders that the operator mounted.

use std::io::ErrorKind;

use cap_std::fs::Dir;

use super::folder::{self, Change};
use super::using::over_limit;
use super::{Answer, Stop, Toolbox, Use, answer};
use crate::artifact::Tool;
use crate::policy::rules::Denied;
use crate::policy::rules::mount::{self, Mount, Place};
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::bindings::{fs_read, fs_write};
use crate::sandbox::call::Guest;

impl fs_read::Host for Guest {
    async fn read(&mut self, path: String, offset: u64, length: u64) -> Answer<Vec<u8>> {
        answer(read(&self.tools, &path, offset, length).await)
    }

    async fn entries(&mut self, path: String) -> Answer<Vec<fs_read::Entry>> {
        answer(entries(&self.tools, &path).await)
    }
}

impl fs_write::Host for Guest {
    async fn write(&mut self, path: String, contents: Vec<u8>) -> Answer<()> {
        answer(change(&self.tools, "write", &path, Change::Replace(contents.into())).await)
    }

    async fn append(&mut self, path: String, contents: Vec<u8>) -> Answer<()> {
        answer(change(&self.tools, "append", &path, Change::Append(contents.into())).await)
    }

    async fn remove(&mut self, path: String) -> Answer<()> {
        answer(change(&self.tools, "remove", &path, Change::Remove).await)
    }
}

async fn read(tools: &Toolbox, path: &str, offset: u64, length: u64) -> Result<Vec<u8>, Stop> {
    let used = tools.open(Tool::FsRead, "read").await?;
    let work = async {
        let (place, most) = (locate(&used, path)?, used.limits.tool_reply.0);
        let _held = used.reserve(length.min(most) as usize)?;
        in_mount(&used, &place, move |base, place| folder::read(base, place, offset, length, most)).await
    };
    used.close(work.await)
}

async fn entries(tools: &Toolbox, path: &str) -> Result<Vec<fs_read::Entry>, Stop> {
    let used = tools.open(Tool::FsRead, "entries").await?;
    let work = async {
        let (mut found, most) = (Vec::new(), used.limits.tool_reply.bytes());
        if path.is_empty() {
            found.extend(used.rules.iter().filter_map(Mount::of).map(|mount| (mount.name.to_owned(), true, 0)));
            found.sort();
        } else {
            found =
                in_mount(&used, &locate(&used, path)?, move |base, place| folder::entries(base, place, most)).await?;
        }
        Ok(found.into_iter().map(|(name, is_folder, size)| fs_read::Entry { name, is_folder, size }).collect())
    };
    used.close(work.await)
}

async fn change(tools: &Toolbox, function: &'static str, path: &str, change: Change) -> Result<(), Stop> {
    let used = tools.open(Tool::FsWrite, function).await?;
    let work = async {
        let (place, quota, planned) = (locate(&used, path)?, used.limits.mount_bytes.0, change.clone());
        let mut usage = tools.sandbox.folders.usage_of(&place).lock_owned().await;
        let check =
            move |base: &Dir, place: &Place| Ok((folder::check(base, place, &planned, &mut usage, quota)?, usage));
        let (growth, mut usage) = in_mount(&used, &place, check).await?;
        used.begin_effect(None).await?;
        in_mount(&used, &place, move |base, place| folder::apply(base, place, &change, &mut usage, growth)).await
    };
    used.close(work.await)
}

fn locate(used: &Use, path: &str) -> Result<Place, Stop> {
    let (rule, place) = mount::locate(&used.policy, &used.rules, &used.tools.own, path)?;
    used.matched(rule.text());
    Ok(place)
}

/// Runs `action` where it may block. Its errors name no path of the host's.
async fn in_mount<T: Send + 'static>(
    used: &Use<'_>,
    place: &Place,
    action: impl FnOnce(&Dir, &Place) -> Result<T, folder::Error> + Send + 'static,
) -> Result<T, Stop> {
    let (sandbox, moved) = (used.tools.sandbox.clone(), place.clone());
    let done = used.tools.io.spawn_blocking(move || action(&sandbox.folders.base(&moved)?, &moved)).await;
    let denied = |reason, message: &str| Denied::new(reason, message).at(&place.mount).into();
    done.unwrap_or_else(|error| Err(std::io::Error::other(error).into())).map_err(|error| match error {
        folder::Error::Outside => {
            denied("PATH_NOT_ALLOWED", "a link, a special file or another filesystem is in the way")
        }
        folder::Error::Moved => {
            denied("MOUNT_MOVED", "the mount's folder is missing or has moved; the operator must grant it again")
        }
        folder::Error::OverQuota => {
            over_limit(format!("the mount would pass {}; remove something", used.limits.mount_bytes))
        }
        folder::Error::TooLarge => over_limit(format!("one read or list may have {} at most", used.limits.tool_reply)),
        folder::Error::Io(error) => match error.kind() {
            ErrorKind::NotFound => ToolError::NotFound("there is no such file or folder".to_owned()).into(),
            kind @ (ErrorKind::IsADirectory | ErrorKind::NotADirectory | ErrorKind::DirectoryNotEmpty) => {
                ToolError::Invalid(kind.to_string()).into()
            }
            kind => ToolError::Unavailable(kind.to_string()).into(),
        },
    })
}
