//! How a tool call ends when it does not succeed, and what the guest is told of that.

use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use crate::a2a::Failure;
use crate::policy::{DenialKind, Denied};
use crate::sandbox::Fault;
use crate::sandbox::bindings::types::ToolError;
use crate::{egress, store};

/// The outer error ends the task. The guest can handle the inner one.
pub(in crate::sandbox) type Answer<T> = wasmtime::Result<Result<T, ToolError>>;

pub(in crate::sandbox) enum Stop {
    Denied(Denied),
    Error(ToolError),
    File(ErrorKind),
    Network(egress::Error),
    Trap(Fault),
}

/// What the guest is told of a call.
pub(in crate::sandbox) type Told<T> = Result<T, Setback>;

/// A [`Stop`] without what only the operator may know. Logs keep it.
#[derive(Serialize, Deserialize)]
pub(in crate::sandbox) enum Setback {
    Error(ToolError, Cause),
    #[serde(skip)]
    Trap(Fault),
}

/// WASI has finer errors than the contract.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::sandbox) enum Cause {
    Other,
    Denied,
    DeniedAsMissing,
    OverLimit,
    NoSuchFile,
    FileExists,
    IsFolder,
    IsNoFolder,
    FolderIsNotEmpty,
    CrossesDevices,
    NoAccess,
    DiskIsFull,
    AddressDenied,
    Unreachable,
    TimedOut,
    BrokeOff,
}

impl Setback {
    pub fn is_trap(&self) -> bool {
        matches!(self, Self::Trap(_))
    }

    pub(super) fn is_denial(&self) -> bool {
        matches!(self, Self::Error(_, Cause::Denied | Cause::DeniedAsMissing | Cause::OverLimit))
    }
}

impl Stop {
    pub fn invalid(message: impl Into<String>) -> Self {
        ToolError::Invalid(message.into()).into()
    }

    /// For an action that an earlier run began, and never saw the end of.
    pub(super) fn in_doubt() -> Self {
        ToolError::Unavailable("the host stopped during this action, which may have had its effect".to_owned()).into()
    }

    pub fn stood_still() -> Self {
        Self::Trap(Fault::new(Failure::HostRestarted, "the host stood still before the skill had finished"))
    }
}

/// A tool's `extras` or `options`.
pub(in crate::sandbox) fn settings<T: serde::de::DeserializeOwned + Default>(json: Option<&str>) -> Result<T, Stop> {
    let invalid = |error| ToolError::Invalid(format!("the options or extras cannot be read: {error}")).into();
    json.map_or_else(|| Ok(T::default()), |json| serde_json::from_str(json).map_err(invalid))
}

pub(in crate::sandbox) fn answer<T>(told: Told<T>) -> Answer<T> {
    match told {
        Ok(value) => Ok(Ok(value)),
        Err(Setback::Error(error, _)) => Ok(Err(error)),
        Err(Setback::Trap(fault)) => Err(fault.into()),
    }
}

/// It names no path of the host's.
pub(super) fn file_error(kind: ErrorKind) -> ToolError {
    match kind {
        ErrorKind::NotFound => ToolError::NotFound("there is no such file or folder".to_owned()),
        ErrorKind::IsADirectory
        | ErrorKind::NotADirectory
        | ErrorKind::DirectoryNotEmpty
        | ErrorKind::AlreadyExists => ToolError::Invalid(kind.to_string()),
        _ => ToolError::Unavailable(kind.to_string()),
    }
}

pub(super) const UNAVAILABLE: &str = "UNAVAILABLE";

pub(super) fn name_of(error: &ToolError) -> &'static str {
    match error {
        ToolError::Denied(_) => "DENIED",
        ToolError::Invalid(_) => "INVALID",
        ToolError::NotFound(_) => "NOT_FOUND",
        ToolError::OverLimit(_) => "OVER_LIMIT",
        ToolError::Unavailable(_) => UNAVAILABLE,
        ToolError::Other(_) => "OTHER",
    }
}

impl From<Stop> for Setback {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Denied(denied) => match denied.kind {
                DenialKind::Denied => {
                    Self::Error(ToolError::Denied(format!("{}: {}", denied.reason, denied.message)), Cause::Denied)
                }
                DenialKind::NotFound => {
                    Self::Error(ToolError::NotFound(denied.message.clone()), Cause::DeniedAsMissing)
                }
                DenialKind::OverLimit => Self::Error(ToolError::OverLimit(denied.message.clone()), Cause::OverLimit),
            },
            Stop::Error(error) => Self::Error(error, Cause::Other),
            Stop::File(kind) => Self::Error(file_error(kind), kind.into()),
            Stop::Network(error) => Self::Error(ToolError::Unavailable(error.to_string()), error.into()),
            Stop::Trap(fault) => Self::Trap(fault),
        }
    }
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self::Trap(fault)
    }
}

impl From<ErrorKind> for Cause {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::NotFound => Self::NoSuchFile,
            ErrorKind::AlreadyExists => Self::FileExists,
            ErrorKind::IsADirectory => Self::IsFolder,
            ErrorKind::NotADirectory => Self::IsNoFolder,
            ErrorKind::DirectoryNotEmpty => Self::FolderIsNotEmpty,
            ErrorKind::CrossesDevices => Self::CrossesDevices,
            ErrorKind::PermissionDenied => Self::NoAccess,
            ErrorKind::StorageFull => Self::DiskIsFull,
            _ => Self::Other,
        }
    }
}

impl From<egress::Error> for Cause {
    fn from(error: egress::Error) -> Self {
        match error {
            egress::Error::Denied(_) => Self::AddressDenied,
            egress::Error::Unreachable(..) => Self::Unreachable,
            egress::Error::TimedOut => Self::TimedOut,
            egress::Error::Broken(..) => Self::BrokeOff,
        }
    }
}

impl From<Denied> for Stop {
    fn from(denied: Denied) -> Self {
        Self::Denied(denied)
    }
}

impl From<ToolError> for Stop {
    fn from(error: ToolError) -> Self {
        Self::Error(error)
    }
}

impl From<Fault> for Stop {
    /// A skill can mend an invalid value and try again. It cannot mend a limit that it has passed.
    fn from(fault: Fault) -> Self {
        if fault.reason == Failure::InvalidOutput { ToolError::Invalid(fault.detail).into() } else { Self::Trap(fault) }
    }
}

impl From<store::Error> for Stop {
    fn from(error: store::Error) -> Self {
        Self::Error(match error {
            store::Error::Conflict => ToolError::Denied("the task has ended".to_owned()),
            error => ToolError::Unavailable(crate::a2a::Refusal::from(error).message),
        })
    }
}
