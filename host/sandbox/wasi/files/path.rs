//! A guest's path, from the root of its tree. The tree has no links, so `.` and `..` are resolved as text, and whatever
//! the result names is decided like any other path.

use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use crate::artifact::files::{OWN_FOLDER, PYTHON_FOLDER, SCRATCH_FOLDER};

pub(super) const MAX_BYTES: usize = 2_048;

/// Names between single slashes, with none in front. The root is empty.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Path(String);

pub(super) enum Area {
    Root,
    Packed,
    Scratch,
    /// Any other top folder, granted or not.
    Mount,
}

impl Path {
    /// As in POSIX, the parent of the root is the root.
    pub fn join(&self, relative: &str) -> Result<Self, ErrorCode> {
        if self.0.len() + relative.len() > MAX_BYTES {
            return Err(ErrorCode::NameTooLong);
        }
        if relative.starts_with('/') {
            return Err(ErrorCode::NotPermitted);
        }
        let mut names = Vec::new();
        for name in self.0.split('/').chain(relative.split('/')) {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()),
                name => names.push(name),
            }
        }
        Ok(Self(names.join("/")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn top(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn below_top(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().1
    }

    pub fn is_top(&self) -> bool {
        !self.0.contains('/')
    }

    pub fn parent(&self) -> &str {
        self.0.rsplit_once('/').unwrap_or_default().0
    }

    pub fn area(&self) -> Area {
        match self.top() {
            "" => Area::Root,
            OWN_FOLDER | PYTHON_FOLDER => Area::Packed,
            SCRATCH_FOLDER => Area::Scratch,
            _ => Area::Mount,
        }
    }
}
