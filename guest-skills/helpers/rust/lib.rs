//! Write a Writ skill in a few lines:
//!
//! ```ignore
//! use writ_skill::{Outcome, Request, Result};
//!
//! writ_skill::skill!(run);
//!
//! fn run(request: Request) -> Result {
//!     Ok(Outcome::text(request.text().to_uppercase()))
//! }
//! ```
//!
//! Every tool is here, such as [`kv`] and [`http`], but a skill imports only those that it calls.

// On WASI, the C library frees memory that Rust's allocator handed out, so both must be the same.
#[cfg(all(feature = "heap", target_arch = "wasm32", target_os = "unknown"))]
mod heap;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../../wit",
        inline: "
            package writ:guest;

            world every-tool {
                import writ:skill/a2a-send@1.0.0;
                import writ:skill/fs-read@1.0.0;
                import writ:skill/fs-write@1.0.0;
                import writ:skill/http@1.0.0;
                import writ:skill/kv@1.0.0;
                import writ:skill/llm@1.0.0;
                import writ:skill/mcp@1.0.0;
                import writ:skill/progress@1.0.0;
                export writ:skill/handler@1.0.0;
            }
        ",
        world: "writ:guest/every-tool",
        generate_all,
        pub_export_macro: true,
    });
}

pub use bindings::writ::skill::types::{
    Artifact, Completion, Content, Message, Outcome, Part, Pause, Request, Role, ToolError,
};
pub use bindings::writ::skill::{a2a_send, fs_read, fs_write, http, kv, llm, progress};
pub use serde_json::{self, Value, json};
pub use wasip2;

/// An error fails the task, and its text goes to the caller.
pub type Result<T = Outcome> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Makes `fn(Request) -> Result` the skill's handler.
#[macro_export]
macro_rules! skill {
    ($run:path) => {
        const _: () = {
            struct Skill;

            impl $crate::bindings::exports::writ::skill::handler::Guest for Skill {
                fn run(request: $crate::Request) -> $crate::Outcome {
                    $crate::handle(request, $run)
                }
            }

    $crate::bindings::export!(Skill with_types_in $crate::bindings);
        };
    };
}

/// Writes a line to the operator's log. The caller never sees it.
#[macro_export]
macro_rules! log {
    ($($format:tt)*) => { $crate::write_log(&format!($($format)*)) };
}

#[doc(hidden)]
pub fn handle(request: Request, run: fn(Request) -> Result) -> Outcome {
    std::panic::set_hook(Box::new(|panic| log!("{panic}")));
    // Relative paths then lead to the skill's own files. It fails if the skill has none.
    #[cfg(target_os = "wasi")]
    let _ = std::env::set_current_dir("/skill");
    run(request).unwrap_or_else(|error| {
        Outcome::Failed(
            error.downcast_ref().map_or_else(|| error.to_string(), |error: &ToolError| error.text().to_owned()),
        )
    })
}

#[doc(hidden)]
pub fn write_log(line: &str) {
    let stderr = wasip2::cli::stderr::get_stderr();
    // WASI takes 4,096 bytes in one blocking write.
    for chunk in line.as_bytes().chunks(4096).chain([&b"\n"[..]]) {
        if stderr.blocking_write_and_flush(chunk).is_err() {
            return;
        }
    }
}

/// The caller chose its name and its media type, so neither is safe as a path.
pub struct File<'a> {
    pub name: Option<&'a str>,
    pub media_type: Option<&'a str>,
    pub bytes: &'a [u8],
}

impl Request {
    /// The message's text parts, a line each.
    pub fn text(&self) -> String {
        self.message.parts.iter().filter_map(Part::as_text).collect::<Vec<_>>().join("\n")
    }

    /// The message's first data part, if it has one.
    pub fn data<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let json = self.message.parts.iter().find_map(|part| match &part.content {
            Content::Data(json) => Some(json),
            _ => None,
        });
        Ok(json.map(|json| serde_json::from_str(json)).transpose()?)
    }

    /// The files that came in the message.
    pub fn files(&self) -> impl Iterator<Item = File<'_>> {
        self.message.parts.iter().filter_map(|part| match &part.content {
            Content::Raw(bytes) => {
                Some(File { name: part.filename.as_deref(), media_type: part.media_type.as_deref(), bytes })
            }
            _ => None,
        })
    }

    /// What the operator set with `writ skill set`.
    pub fn setting(&self, key: &str) -> Option<String> {
        let extras: Value = serde_json::from_str(self.extras.as_deref()?).ok()?;
        extras["settings"][key].as_str().map(str::to_owned)
    }
}

impl Outcome {
    /// Completes the task with one artifact that holds `parts`.
    pub fn parts(parts: Vec<Part>) -> Self {
        Self::artifacts(vec![Artifact::new("result", parts)])
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::parts(vec![Part::text(text)])
    }

    pub fn data(value: &impl Serialize) -> Result<Self> {
        Ok(Self::parts(vec![Part::data(value)?]))
    }

    /// Completes the task. With none, its artifacts are those that `progress::emit` sent.
    pub fn artifacts(artifacts: Vec<Artifact>) -> Self {
        Self::Completed(Completion { artifacts, status: None, extras: None })
    }

    /// Pauses the task until the caller answers. `state` comes back with the answer, in a new instance.
    pub fn ask(question: impl Into<String>, state: impl Into<Vec<u8>>) -> Self {
        Self::InputRequired(Pause { question: vec![Part::text(question)], state: state.into(), extras: None })
    }
}

impl Artifact {
    pub fn new(id: impl Into<String>, parts: Vec<Part>) -> Self {
        Self { id: id.into(), name: None, description: None, parts, metadata: None, extras: None }
    }
}

impl Part {
    pub fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }

    pub fn data(value: &impl Serialize) -> Result<Self> {
        Ok(Content::Data(serde_json::to_string(value)?).into())
    }

    pub fn file(name: impl Into<String>, media_type: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { filename: Some(name.into()), media_type: Some(media_type.into()), ..Content::Raw(bytes.into()).into() }
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { content, media_type: None, filename: None, metadata: None }
    }
}

impl ToolError {
    /// What the host said.
    pub fn text(&self) -> &str {
        let (Self::Denied(text)
        | Self::Invalid(text)
        | Self::NotFound(text)
        | Self::OverLimit(text)
        | Self::Unavailable(text)
        | Self::Other(text)) = self;
        text
    }
}

impl http::Request {
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self { method: method.into(), url: url.into(), headers: Vec::new(), body: Vec::new(), extras: None }
    }
}

impl http::Response {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

/// The tools of MCP servers.
pub mod mcp {
    pub use super::bindings::writ::skill::mcp::{Answer, Tool, call, tools};
    use super::{DeserializeOwned, Part, Result, Serialize, ToolError};

    /// `tool` is SERVER/TOOL, and `arguments` anything that serialises to a JSON object.
    pub fn call_with(tool: &str, arguments: &impl Serialize) -> std::result::Result<Answer, ToolError> {
        let (server, tool) = tool.split_once('/').unwrap_or((tool, ""));
        let arguments = serde_json::to_string(arguments).map_err(|error| ToolError::Invalid(error.to_string()))?;
        call(server, tool, &arguments, None)
    }

    impl Answer {
        /// Its text parts, a line each.
        pub fn text(&self) -> String {
            self.parts.iter().filter_map(Part::as_text).collect::<Vec<_>>().join("\n")
        }

        /// Its structured content, if it has any.
        pub fn data<T: DeserializeOwned>(&self) -> Result<Option<T>> {
            Ok(self.structured.as_deref().map(serde_json::from_str).transpose()?)
        }
    }
}

impl a2a_send::Call {
    pub fn text(peer: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            peer: peer.into(),
            skill: None,
            parts: vec![Part::text(text)],
            context_id: None,
            task_id: None,
            label: None,
            extras: None,
        }
    }
}

impl a2a_send::Answer {
    /// Its text and data parts, run together.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match &part.content {
            Content::Text(text) | Content::Data(text) => Some(text.as_str()),
            Content::Raw(_) | Content::Url(_) => None,
        });
        texts.collect()
    }
}
