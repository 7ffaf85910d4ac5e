//! What a model is offered of the skill's own folder and of its interpreter.

use std::cell::RefCell;

use model_loop::{Arguments, Function};
use writ_skill::{Part, ToolError};

use crate::files::{self, Opened};
use crate::writ::scripts::python;

type Output = Result<String, ToolError>;

/// Less than a model is shown of one function's output.
const PAGE_BYTES: usize = 18_000;
/// An extension, and its media type.
const MEDIA_TYPES: &str = "csv text/csv gif image/gif html text/html jpeg image/jpeg jpg image/jpeg json application/json \
    md text/markdown pdf application/pdf png image/png svg image/svg+xml txt text/plain xml application/xml \
    zip application/zip docx application/vnd.openxmlformats-officedocument.wordprocessingml.document \
    pptx application/vnd.openxmlformats-officedocument.presentationml.presentation \
    xlsx application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

thread_local! {
    /// The files that the model has named, by their paths.
    pub static RETURNED: RefCell<Vec<(String, Part)>> = const { RefCell::new(Vec::new()) };
}

/// Only the first is offered to a skill that has no interpreter.
pub const FUNCTIONS: &[Function] = &[
    Function {
        tool: "",
        name: "read_skill_file",
        description: "Reads a text file that your instructions refer to, such as references/forms.md, from a byte offset, \
                      or lists a folder. The path . lists the skill's own folder.",
        parameters: &["path", "offset?"],
        run: read,
    },
    Function {
        tool: "",
        name: "run_script",
        description: "Runs one of the skill's Python scripts, such as scripts/fill.py, and returns its exit status and \
                      output. It runs in /tmp, the only folder of your own that can be written; the skill's files are \
                      in /skill. There is no shell.",
        parameters: &["path", "arguments[]?", "stdin?"],
        run: run_script,
    },
    Function {
        tool: "",
        name: "run_python",
        description: "Runs Python code of your own in /tmp, and returns its exit status and output. Only files last from \
                      one run to the next. It cannot start programs or install packages.",
        parameters: &["code"],
        run: |given| Ok(ended(python::run_code(&given.text("code")))),
    },
    Function {
        tool: "",
        name: "return_file",
        description: "Gives the caller a file, such as /tmp/report.pdf, beside your answer. All other files are lost.",
        parameters: &["path"],
        run: return_file,
    },
];

fn read(given: &Arguments) -> Output {
    let file = match files::open(&within("/skill", &given.text("path")))? {
        Opened::File(file) => file,
        Opened::Folder(names) => return Ok(names.join("\n")),
    };
    let offset: u64 = given.text("offset").parse().unwrap_or(0);
    let bytes = file.read(offset, PAGE_BYTES + 1)?;
    if bytes.contains(&0) {
        return Err(ToolError::Invalid("that file is not text".to_owned()));
    }
    if bytes.len() <= PAGE_BYTES {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    // A page does not end inside a character, whose later bytes all begin with the bits 10.
    let end = (PAGE_BYTES - 3..=PAGE_BYTES).rfind(|at| bytes[*at] & 0xc0 != 0x80).unwrap_or(PAGE_BYTES);
    Ok(format!("{}\n[it goes on at offset {}]", String::from_utf8_lossy(&bytes[..end]), offset + end as u64))
}

fn run_script(given: &Arguments) -> Output {
    let path = within("/skill", &given.text("path"));
    if !path.ends_with(".py") {
        return Err(ToolError::Invalid("only Python scripts run here, and their paths end in .py".to_owned()));
    }
    files::open(&path)?;
    Ok(ended(python::run_script(&path, &given.list("arguments")?, &given.text("stdin"))))
}

fn return_file(given: &Arguments) -> Output {
    let path = within("/tmp", &given.text("path"));
    let name = path.rsplit('/').next().unwrap_or_default();
    let extension = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let media_type = MEDIA_TYPES.split(' ').skip_while(|word| *word != extension).nth(1);
    let part = Part::file(name, media_type.unwrap_or("application/octet-stream"), files::read(&path)?);
    RETURNED.with_borrow_mut(|returned| {
        returned.retain(|(earlier, _)| *earlier != path);
        returned.push((path.clone(), part));
    });
    Ok(format!("{name} goes back with your answer, as it is now"))
}

fn within(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{folder}/{path}") }
}

fn ended((status, stdout, stderr): python::Ended) -> String {
    let section = |name: &str, text: String| if text.is_empty() { text } else { format!("\n{name}:\n{text}") };
    format!("exit status {status}{}{}", section("stdout", stdout), section("stderr", stderr))
}
