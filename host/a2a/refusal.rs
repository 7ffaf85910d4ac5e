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
    ($($(#[doc = $doc:literal])* $variant:ident $name:literal $code:literal $rpc_status:literal $rest_status:literal $kind:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Reason { $($(#[doc = $doc])* $variant,)* }

        impl Reason {
            const ALL: &[Self] = &[$(Self::$variant),*];

            #[cfg(test)]
            const DOCS: &[&[&str]] = &[$(&[$($doc),*]),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The JSON-RPC error code in public A2A, and the HTTP status that goes with it.
            pub(super) fn in_rpc(self) -> (i32, u16) {
                match self { $(Self::$variant => ($code, $rpc_status),)* }
            }

            /// The HTTP status on HTTP+JSON, and the `google.rpc.Code` that goes with it.
            pub(super) fn in_rest(self) -> (u16, &'static str) {
                match self { $(Self::$variant => ($rest_status, stringify!($kind)),)* }
            }
        }
    };
}

// A2A has no codes for access and load. Writ's start at -32050, clear of the protocol's own.
// Where 1.0.0 and 1.0.1 differ on an HTTP status (409, 415), this is 1.0.0's, which the conformance kit checks.
// Each doc comment is also a row of the manual.
reasons! {
    /// The body is not JSON.
    ParseError "PARSE_ERROR" -32700 200 400 INVALID_ARGUMENT,
    /// The JSON-RPC envelope is wrong, the request is a batch, or its JSON is more than 64 levels deep.
    InvalidRequest "INVALID_REQUEST" -32600 200 400 INVALID_ARGUMENT,
    /// The body is larger than `request_body`, which is 8 MiB by default.
    BodyTooLarge "BODY_TOO_LARGE" -32600 413 413 INVALID_ARGUMENT,
    /// The body took longer to arrive than `body_timeout`, which is 30 s by default.
    BodyTooSlow "BODY_TOO_SLOW" -32600 408 408 DEADLINE_EXCEEDED,
    /// There is no such method or operation.
    MethodNotFound "METHOD_NOT_FOUND" -32601 200 404 NOT_FOUND,
    /// A parameter is wrong, and the message says which. An id may have 256 bytes, and a list such as `parts` may have
    /// 1,000 items.
    InvalidParams "INVALID_PARAMS" -32602 200 400 INVALID_ARGUMENT,
    /// The request must name a skill. The message lists the choices.
    SkillRequired "SKILL_REQUIRED" -32602 200 400 INVALID_ARGUMENT,
    /// A data part does not match the skill's `inputSchema`.
    InvalidInput "INVALID_INPUT" -32602 200 400 INVALID_ARGUMENT,
    /// The context has had `context_turns` turns, which is 200 by default. Start a new one.
    ContextFull "CONTEXT_FULL" -32602 200 400 INVALID_ARGUMENT,
    /// The idempotency key was used for another message.
    IdempotencyConflict "IDEMPOTENCY_CONFLICT" -32602 200 409 ALREADY_EXISTS,
    /// The webhook's URL is not HTTPS on a public address, or the caller has no credential.
    WebhookNotAllowed "WEBHOOK_NOT_ALLOWED" -32602 200 400 INVALID_ARGUMENT,
    /// The task has `task_webhooks` push configs already, which is 10 by default.
    TooManyWebhooks "TOO_MANY_WEBHOOKS" -32602 200 400 INVALID_ARGUMENT,
    /// There is a fault in the host.
    Internal "INTERNAL" -32603 200 500 INTERNAL,
    /// There is no such task or push config, or it belongs to someone else.
    TaskNotFound "TASK_NOT_FOUND" -32001 200 404 NOT_FOUND,
    /// The task has ended.
    TaskNotCancelable "TASK_NOT_CANCELABLE" -32002 200 409 FAILED_PRECONDITION,
    /// The message is for a task that is not paused, or the subscription is to a task that has ended.
    UnsupportedOperation "UNSUPPORTED_OPERATION" -32004 200 400 FAILED_PRECONDITION,
    /// The request's `Content-Type` is wrong, or a media type does not suit the skill.
    ContentTypeNotSupported "CONTENT_TYPE_NOT_SUPPORTED" -32005 200 415 INVALID_ARGUMENT,
    /// `A2A-Version` names a version that this route does not speak.
    VersionNotSupported "VERSION_NOT_SUPPORTED" -32009 200 400 FAILED_PRECONDITION,
    /// The token is missing, wrong, expired or disabled.
    Unauthenticated "UNAUTHENTICATED" -32050 401 401 UNAUTHENTICATED,
    /// A key peer's proof is missing, out of date, or made for another request.
    ProofInvalid "PROOF_INVALID" -32050 401 401 UNAUTHENTICATED,
    /// The proof has been used before.
    ProofReplayed "PROOF_REPLAYED" -32050 401 401 UNAUTHENTICATED,
    /// The card that was sent in a handshake does not match its signature.
    CardInvalid "CARD_INVALID" -32050 401 401 UNAUTHENTICATED,
    /// The nonce in a handshake is used, expired or someone else's.
    NonceInvalid "NONCE_INVALID" -32050 401 401 UNAUTHENTICATED,
    /// The peer has made too many requests in a second. For cards and handshakes, its address has.
    RateLimited "RATE_LIMITED" -32051 429 429 RESOURCE_EXHAUSTED,
    /// The peer has too many calls running or queued.
    TooManyCalls "TOO_MANY_CALLS" -32051 429 429 RESOURCE_EXHAUSTED,
    /// The peer has too many open streams and waiting retries.
    TooManyStreams "TOO_MANY_STREAMS" -32051 429 429 RESOURCE_EXHAUSTED,
    /// The peer's stored tasks have reached their limit.
    StorageFull "STORAGE_FULL" -32051 429 429 RESOURCE_EXHAUSTED,
    /// The skill is unknown, hidden or outside the peer's scope.
    ForbiddenScope "FORBIDDEN_SCOPE" -32052 403 403 PERMISSION_DENIED,
    /// The operator has not granted all that the skill needs, or has blocked it.
    ToolNotGranted "TOOL_NOT_GRANTED" -32052 403 403 PERMISSION_DENIED,
    /// The fingerprint in a handshake is not that of an enabled peer.
    PeerNotAllowed "PEER_NOT_ALLOWED" -32052 403 403 PERMISSION_DENIED,
    /// The trace headers are incomplete or wrongly signed.
    DelegationInvalid "DELEGATION_INVALID" -32052 403 403 PERMISSION_DENIED,
    /// The request has been passed on `delegation_depth` times, which is 3 by default.
    DelegationTooDeep "DELEGATION_TOO_DEEP" -32052 403 403 PERMISSION_DENIED,
    /// Another file would run than the one that `expectDigest` names.
    DigestMismatch "DIGEST_MISMATCH" -32055 200 400 FAILED_PRECONDITION,
    /// The skill has a tool that `maxTools` does not list.
    TooManyTools "TOO_MANY_TOOLS" -32055 200 400 FAILED_PRECONDITION,
    /// No instance or no memory is free.
    Overloaded "OVERLOADED" -32053 503 503 UNAVAILABLE,
    /// The skill is not compiled on this server yet.
    SkillNotReady "SKILL_NOT_READY" -32053 503 503 UNAVAILABLE,
    /// The host is short of disk space.
    DiskFull "DISK_FULL" -32053 503 503 UNAVAILABLE,
    /// The host cannot use its store.
    StoreUnavailable "STORE_UNAVAILABLE" -32053 503 503 UNAVAILABLE,
    /// The host cannot read the keys of the token's issuer.
    IssuerUnavailable "ISSUER_UNAVAILABLE" -32053 503 503 UNAVAILABLE,
    /// The server is shutting down.
    ShuttingDown "SHUTTING_DOWN" -32053 503 503 UNAVAILABLE,
    /// There is no such route or agent, or the agent is disabled.
    NotFound "NOT_FOUND" -32054 404 404 NOT_FOUND,
}

impl Reason {
    /// Outside JSON-RPC.
    pub fn http_status(self) -> u16 {
        self.in_rest().0
    }

    /// The JSON-RPC code of the reason that has this name.
    pub fn code_of(name: &str) -> Option<i32> {
        Self::ALL.iter().find(|reason| reason.name() == name).map(|reason| reason.in_rpc().0)
    }

    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { reason: self, message: message.into() }
    }
}

impl Refusal {
    /// The one answer for an unknown route, an unknown agent and a disabled one.
    pub fn no_such_agent() -> Self {
        Reason::NotFound.because("there is no agent or route at this URL; check it with the agent's operator")
    }

    /// The one answer for a task that is missing and for one that is someone else's.
    pub fn task_not_found() -> Self {
        Reason::TaskNotFound.because("no such task; use an id that this agent gave you")
    }

    pub fn tool_not_granted(skill: &str) -> Self {
        Reason::ToolNotGranted.because(format!("{skill} is blocked until the operator grants all that it needs"))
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
    SkillBlocked,
    ReplayDiverged,
    CrashLoop,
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
            Self::SkillBlocked => "SKILL_BLOCKED",
            Self::ReplayDiverged => "REPLAY_DIVERGED",
            Self::CrashLoop => "CRASH_LOOP",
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_refusal_with_its_codes() {
        let mut table =
            "| Reason | Code | JSON-RPC status | HTTP+JSON status | Cause |\n|---|---|---|---|---|\n".to_owned();
        for (reason, doc) in Reason::ALL.iter().zip(Reason::DOCS) {
            let (code, status) = reason.in_rpc();
            let (rest, _) = reason.in_rest();
            table += &format!("| `{}` | {code} | {status} | {rest} | {} |\n", reason.name(), crate::manual::cell(doc));
        }
        crate::manual::assert_generated("reference/refusals.md", &table);
    }
}
