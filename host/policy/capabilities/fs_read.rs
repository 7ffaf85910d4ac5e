//! `fs-read`: reading files in the folders that its rules mount.

use super::folders::{FolderAccess, Folders};
use crate::artifact::Tool;
use crate::policy::Effects;

pub type FsRead = Folders<Reading>;

pub struct Reading;

impl FolderAccess for Reading {
    const TOOL: Tool = Tool::FsRead;
    const EFFECTS: Effects = Effects { reads_private: true, reads_untrusted: true, sends: false, changes: false };
    const EXAMPLE: (&str, &str) = ("docs", "docs=FOLDER");
}
