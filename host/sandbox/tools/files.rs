//! What `fs-read` and `fs-write` share: working in a mount, and the errors that come of it.

use cap_std::fs::Dir;

use crate::policy::Denied;
use crate::policy::capabilities::Capability;
use crate::policy::mount::Place;
use crate::sandbox::broker::{Stop, ToolCall};
use crate::sandbox::folder;

/// Runs `action` where it may block. Its errors name no path of the host's.
pub(in crate::sandbox) async fn in_mount<C: Capability<Handle = Place>, T: Send + 'static>(
    call: &ToolCall<'_, C>,
    action: impl FnOnce(&Dir, &Place) -> Result<T, folder::Error> + Send + 'static,
) -> Result<T, Stop> {
    let sandbox = call.broker.sandbox.clone();
    let place = call.handle.clone();
    let done = call.broker.io.spawn_blocking(move || action(&sandbox.folders.base(&place)?, &place)).await;
    let denied = |reason, message: &str| Denied::new(reason, message).at(&call.handle.mount).into();
    let over_limit = |message: String| Denied::over_limit(message).into();
    done.unwrap_or_else(|error| Err(std::io::Error::other(error).into())).map_err(|error| match error {
        folder::Error::Outside => {
            denied("PATH_NOT_ALLOWED", "a link, a special file or another filesystem is in the way")
        }
        folder::Error::Moved => {
            denied("MOUNT_MOVED", "the mount's folder is missing or has moved; the operator must grant it again")
        }
        folder::Error::OverQuota => {
            over_limit(format!("the mount would pass {}; remove something", call.limits.mount_bytes))
        }
        folder::Error::TooLarge => over_limit(format!("one read or list may have {} at most", call.limits.tool_reply)),
        folder::Error::Io(error) => Stop::File(error.kind()),
    })
}
