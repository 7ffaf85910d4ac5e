//! `fs-write`: writing files in the folders that its rules mount.

use super::folders::{FolderAccess, Folders};
use crate::artifact::Tool;
use crate::policy::Effects;

pub type FsWrite = Folders<Writing>;

pub struct Writing;

impl FolderAccess for Writing {
    const TOOL: Tool = Tool::FsWrite;
    const EFFECTS: Effects = Effects { reads_private: false, reads_untrusted: false, sends: false, changes: true };
    const EXAMPLE: (&str, &str) = ("out", "out=FOLDER");
}
