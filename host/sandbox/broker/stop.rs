//! How a tool call ends when it does not succeed, and what the guest is told of that.

use std::io::ErrorKind;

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
    /// These two keep their types, since WASI has finer errors than the contract.
    File(ErrorKind),
    Network(egress::Error),
    Trap(Fault),
}

impl Stop {
    pub fn invalid(message: impl Into<String>) -> Self {
        ToolError::Invalid(message.into()).into()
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

pub(in crate::sandbox) fn answer<T>(result: Result<T, Stop>) -> Answer<T> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Denied(denied)) => Ok(Err(match denied.kind {
            DenialKind::Denied => ToolError::Denied(format!("{}: {}", denied.reason, denied.message)),
            DenialKind::NotFound => ToolError::NotFound(denied.message.clone()),
            DenialKind::OverLimit => ToolError::OverLimit(denied.message.clone()),
        })),
        Err(Stop::Error(error)) => Ok(Err(error)),
        Err(Stop::File(kind)) => Ok(Err(file_error(kind))),
        Err(Stop::Network(error)) => Ok(Err(ToolError::Unavailable(error.to_string()))),
        Err(Stop::Trap(fault)) => Err(fault.into()),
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
