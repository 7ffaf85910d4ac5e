//! What can be wrong with a skill, and how to mend it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Problem {
    pub reason: Fault,
    /// The import at fault, if one is.
    pub import: Option<String>,
    pub message: String,
    pub fix: String,
}

/// The names are stable: programs switch on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub enum Fault {
    TooLarge,
    NotAComponent,
    ToolsUndeclared,
    DeclarationInvalid,
    FilesInvalid,
    ToolUnknown,
    ToolNotDeclared,
    ToolNotGranted,
    ImportNotAllowed,
    ContractMismatch,
    CompileFailed,
    SignatureInvalid,
    PublisherNotTrusted,
    NotApproved,
    Blocked,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::TooLarge => "SKILL_TOO_LARGE",
            Self::NotAComponent => "NOT_A_COMPONENT",
            Self::ToolsUndeclared => "A2A_SKILL_TOOLS_UNDECLARED",
            Self::DeclarationInvalid => "DECLARATION_INVALID",
            Self::FilesInvalid => "FILES_INVALID",
            Self::ToolUnknown => "TOOL_UNKNOWN",
            Self::ToolNotDeclared => "TOOL_NOT_DECLARED",
            Self::ToolNotGranted => "TOOL_NOT_GRANTED",
            Self::ImportNotAllowed => "IMPORT_NOT_ALLOWED",
            Self::ContractMismatch => "CONTRACT_MISMATCH",
            Self::CompileFailed => "COMPILE_FAILED",
            Self::SignatureInvalid => "SIGNATURE_INVALID",
            Self::PublisherNotTrusted => "PUBLISHER_NOT_TRUSTED",
            Self::NotApproved => "NOT_APPROVED",
            Self::Blocked => "SKILL_BLOCKED",
        }
    }

    pub fn problem(self, message: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { reason: self, import: None, message: message.into(), fix: fix.into() }
    }
}

impl Problem {
    pub fn at(self, import: &str) -> Self {
        Self { import: Some(import.to_owned()), ..self }
    }
}

impl Serialize for Fault {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl fmt::Display for Problem {
    /// Two lines. A skill's author chose some of the words, so they are escaped.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use crate::a2a::text::escape_line;
        write!(f, "{}: {}\n  fix: {}", self.reason.name(), escape_line(&self.message), escape_line(&self.fix))
    }
}
