//! Runs a `SKILL.md` as instructions in a model loop. The host makes a component of one of the two runners for each prompt
//! skill, with the prompt in its memory and the imports of undeclared tools cut off.

mod functions;
mod mcp_tools;

use std::collections::BTreeMap;

pub use functions::{Arguments, Function};
use serde::Deserialize;
use writ_skill::llm::{self, Attachment, FunctionResult, Question, Turn};
use writ_skill::{Content, Message, Part, Request, Result, Role, ToolError, log, mcp, serde_json};

/// The id of the artifact that has the answer.
pub const RESULT: &str = "result";
const DEFAULT_STEPS: u32 = 16;
/// Of one function's output.
const MOST_CHARACTERS: usize = 20_000;

/// The host overwrites its first eight bytes with the address and the length of the prompt's JSON.
static PROMPT_AT: [u8; 16] = *b"<writ:prompt:at>";

#[derive(Deserialize)]
pub struct Prompt {
    /// `None` for a skill with an interpreter, whose runner reads them from its `SKILL.md`.
    pub instructions: Option<String>,
    pub has_python: bool,
    tools: Vec<String>,
    /// As declared. The grant may have others.
    rules: BTreeMap<String, Vec<String>>,
}

/// The model's answer to `message`. It is offered the functions of the declared tools, and `more`.
pub fn converse(prompt: Prompt, request: &Request, message: Turn, more: &'static [Function]) -> Result<String> {
    let offered = Vec::from_iter(functions::of_tools(&prompt.tools).chain(more));
    let granted = if prompt.tools.iter().any(|tool| tool == "mcp") { mcp::tools() } else { Vec::new() };
    let specs = offered.iter().map(|function| function.spec(prompt.rules.get(function.tool)));
    let specs = specs.chain(granted.iter().map(mcp_tools::spec)).collect();
    let mut turns = vec![Turn::Instructions(prompt.instructions.ok_or("the skill has no instructions")?)];
    turns.extend(request.history.iter().map(turn).chain([message]));
    let messages =
        request.history.iter().chain([&request.message]).zip(1..).filter(|(message, _)| message.role == Role::User);
    let files = messages.flat_map(|(message, turn)| message.parts.iter().map(move |part| (turn, part)));
    let files = files.filter(|(_, part)| matches!(&part.content, Content::Raw(bytes) if is_for_the_model(bytes)));
    let attachments = files.map(|(turn, part)| Attachment { turn, file: part.clone() }).collect();
    let options = request.setting("options");
    let draft_of = Some(RESULT.to_owned());
    let mut question = Question { turns, functions: specs, options, attachments, draft_of, extras: None };

    let steps = request.setting("max_steps").map_or(Ok(DEFAULT_STEPS), |steps| steps.parse())?;
    let mut files = Vec::new();
    for _ in 0..steps {
        let answer = ask(&mut question, std::mem::take(&mut files))?;
        if answer.calls.is_empty() && answer.truncated && answer.text.trim().is_empty() {
            return Err("the model ran out of tokens before it began to answer; it needs a higher `max_tokens`".into());
        }
        if answer.calls.is_empty() {
            return Ok(answer.text + if answer.truncated { "\n[cut short: the model ran out of tokens]" } else { "" });
        }
        let results = Vec::from_iter(answer.calls.iter().map(|call| {
            let output = if let Some(function) = offered.iter().find(|function| function.name == call.name) {
                function.call(&call.arguments).unwrap_or_else(|error| format!("error: {error}"))
            } else if let Some(tool) = granted.iter().find(|tool| tool.function_name == call.name) {
                mcp_tools::call(tool, &call.arguments, &mut files)
            } else {
                log!("the model asked for {:?}, which is not one of this skill's functions", call.name);
                "error: there is no such function; use only those that are offered".to_owned()
            };
            Turn::Returned(FunctionResult { id: call.id.clone(), output: shortened(output) })
        }));
        question.turns.push(Turn::Assistant(answer));
        question.turns.extend(results);
    }
    Err(format!("the model had not finished after {steps} steps").into())
}

/// A function's result can only be text, so the `files` that came with the last ones follow in a turn of their own. A model
/// that cannot take them is asked again without.
fn ask(question: &mut Question, files: Vec<Part>) -> std::result::Result<llm::Answer, ToolError> {
    if !files.is_empty() {
        let turn = question.turns.len() as u32;
        question.turns.push(Turn::Untrusted("[the files that the functions returned]".to_owned()));
        question.attachments.extend(files.into_iter().map(|file| Attachment { turn, file }));
        if let Ok(answer) = llm::open(question).and_then(llm::finish) {
            return Ok(answer);
        }
        question.turns.pop();
        question.attachments.retain(|attachment| attachment.turn != turn);
    }
    llm::open(question).and_then(llm::finish)
}

impl Prompt {
    pub fn read() -> Result<Self> {
        // SAFETY: the read is volatile so that the compiler does not use the marker's own bytes. The host has put there the
        // place of a data segment that lies beyond all memory which this module uses.
        let json = unsafe {
            let [a, b, c, d, e, f, g, h, ..] = std::ptr::read_volatile(&PROMPT_AT);
            std::slice::from_raw_parts(
                std::ptr::with_exposed_provenance(usize::from_le_bytes([a, b, c, d])),
                usize::from_le_bytes([e, f, g, h]),
            )
        };
        Ok(serde_json::from_slice(json)?)
    }
}

pub fn turn(message: &Message) -> Turn {
    let texts = message.parts.iter().map(|part| match &part.content {
        Content::Text(text) | Content::Data(text) | Content::Url(text) => text.clone(),
        Content::Raw(bytes) if is_for_the_model(bytes) => {
            format!("[the attached file {}]", part.filename.as_deref().unwrap_or("has no name"))
        }
        Content::Raw(bytes) => {
            format!(
                "[the file {}]\n{}",
                part.filename.as_deref().unwrap_or_default(),
                str::from_utf8(bytes).unwrap_or("[which is not text]")
            )
        }
    });
    let text = Vec::from_iter(texts).join("\n");
    match message.role {
        Role::User => Turn::Untrusted(text),
        Role::Agent => Turn::Assistant(llm::Answer { text, calls: Vec::new(), truncated: false, extras: None }),
    }
}

/// Whether it is a PNG, a JPEG, a GIF, a PDF or a WebP.
fn is_for_the_model(file: &[u8]) -> bool {
    [&b"\x89PNG\r\n"[..], b"\xff\xd8\xff", b"GIF8", b"%PDF-"].iter().any(|start| file.starts_with(start))
        || file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WEBP")
}

fn shortened(output: String) -> String {
    output
        .char_indices()
        .nth(MOST_CHARACTERS)
        .map(|(end, _)| format!("{}\n[cut at byte {end}]", &output[..end]))
        .unwrap_or(output)
}
