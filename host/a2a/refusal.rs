//! Why a call was refused, and why a task failed. The names are stable: programs switch on them.

use super::{EXTENSION, Message, Object, Part, Role};

/// A call that was not carried out, and changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {message}", reason.name())]
pub struct Refusal {
    pub reason: Reason,
    /// The cause and the fix, in words fit for the peer.
    pub message: String,
}

macro_rules! reasons {
    ($($variant:ident $name:literal $code:literal $rpc_status:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Reason { $($variant,)* }

        impl Reason {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The JSON-RPC error code in public A2A.
            pub(super) fn code(self) -> i32 {
                match self { $(Self::$variant => $code,)* }
            }

            /// The HTTP status that goes with the JSON-RPC error.
            pub fn rpc_status(self) -> u16 {
                match self { $(Self::$variant => $rpc_status,)* }
            }
        }
    };
}

// A2A has no codes for access and load. Writ's start at -32050, clear of the protocol's own.
reasons! {
    ParseError "PARSE_ERROR" -32700 200,
    InvalidRequest "INVALID_REQUEST" -32600 200,
    BodyTooLarge "BODY_TOO_LARGE" -32600 413,
    BodyTooSlow "BODY_TOO_SLOW" -32600 408,
    MethodNotFound "METHOD_NOT_FOUND" -32601 200,
    InvalidParams "INVALID_PARAMS" -32602 200,
    SkillRequired "SKILL_REQUIRED" -32602 200,
    ContextFull "CONTEXT_FULL" -32602 200,
    Internal "INTERNAL" -32603 200,
    TaskNotFound "TASK_NOT_FOUND" -32001 200,
    TaskNotCancelable "TASK_NOT_CANCELABLE" -32002 200,
    PushNotSupported "PUSH_NOTIFICATION_NOT_SUPPORTED" -32003 200,
    UnsupportedOperation "UNSUPPORTED_OPERATION" -32004 200,
    ContentTypeNotSupported "CONTENT_TYPE_NOT_SUPPORTED" -32005 200,
    VersionNotSupported "VERSION_NOT_SUPPORTED" -32009 200,
    Unauthenticated "UNAUTHENTICATED" -32050 401,
    RateLimited "RATE_LIMITED" -32051 429,
    TooManyCalls "TOO_MANY_CALLS" -32051 429,
    StorageFull "STORAGE_FULL" -32051 429,
    ForbiddenScope "FORBIDDEN_SCOPE" -32052 403,
    ToolNotGranted "TOOL_NOT_GRANTED" -32052 403,
    Overloaded "OVERLOADED" -32053 503,
    SkillNotReady "SKILL_NOT_READY" -32053 503,
    DiskFull "DISK_FULL" -32053 503,
    StoreUnavailable "STORE_UNAVAILABLE" -32053 503,
    ShuttingDown "SHUTTING_DOWN" -32053 503,
    NotFound "NOT_FOUND" -32054 404,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { reason: self, message: message.into() }
    }
}

impl Refusal {
    /// The one answer for an unknown route, an unknown agent and a disabled one.
    pub fn no_such_agent() -> Self {
        Reason::NotFound.because("there is no agent at this URL; check it with the agent's operator")
    }

    /// The one answer for a task that is missing and for one that is someone else's.
    pub fn task_not_found() -> Self {
        Reason::TaskNotFound.because("no such task; use an id that this agent gave you")
    }

    pub fn tool_not_granted(skill: &str) -> Self {
        Reason::ToolNotGranted
            .because(format!("{skill} is blocked until the operator grants every tool that it declares"))
    }
}

/// Why a task failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The skill said so itself.
    SkillFailed,
    SkillCrashed,
    TimeLimit,
    MemoryLimit,
    OutputLimit,
    StateLimit,
    ToolCallLimit,
    InvalidOutput,
    Overloaded,
    HostRestarted,
}

impl Failure {
    pub fn name(self) -> &'static str {
        match self {
            Self::SkillFailed => "SKILL_FAILED",
            Self::SkillCrashed => "SKILL_CRASHED",
            Self::TimeLimit => "TIME_LIMIT",
            Self::MemoryLimit => "MEMORY_LIMIT",
            Self::OutputLimit => "OUTPUT_LIMIT",
            Self::StateLimit => "STATE_LIMIT",
            Self::ToolCallLimit => "TOOL_CALL_LIMIT",
            Self::InvalidOutput => "INVALID_OUTPUT",
            Self::Overloaded => "OVERLOADED",
            Self::HostRestarted => "HOST_RESTARTED",
        }
    }

    /// The failed task's status message. Only the host sets its metadata, so a skill cannot fake a reason.
    pub fn message(self, detail: &str) -> Message {
        Message {
            extensions: vec![EXTENSION.to_owned()],
            metadata: Some(Object::of(&serde_json::json!({ EXTENSION: { "reason": self.name() } }))),
            ..Message::new(Role::Agent, vec![Part::text(format!("{}: {detail}", self.name()))])
        }
    }
}
