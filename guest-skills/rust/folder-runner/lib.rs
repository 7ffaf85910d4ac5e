//! The runner of a prompt skill that has files beside its `SKILL.md`. The model can read them and, if the host has joined
//! an interpreter to this module, run the Python scripts among them.

mod files;
mod functions;

use model_loop::Prompt;
use writ_skill::llm::Turn;
use writ_skill::{Artifact, Content, Message, Outcome, Part, Request, Result};

wit_bindgen::generate!({
    path: "../../helpers/wit/scripts.wit",
    inline: "package writ:runner; world scripts { import writ:scripts/python@1.0.0; }",
    world: "writ:runner/scripts",
    generate_all,
});

writ_skill::skill!(run);

const MAX_NAME_CHARACTERS: usize = 100;

fn run(request: Request) -> Result {
    let mut prompt = Prompt::read()?;
    let (message, offered) = if prompt.has_python {
        let skill_md = String::from_utf8(files::read("/skill/SKILL.md")?)?;
        prompt.instructions = skill_md.split_once("\n---\n").map(|(_, markdown)| markdown.trim().to_owned());
        (with_files_saved(&request.message)?, functions::FUNCTIONS)
    } else {
        (model_loop::turn(&request.message), &functions::FUNCTIONS[..1])
    };
    let answer = model_loop::converse(prompt, &request, message, offered)?;
    let files = functions::RETURNED.take().into_iter().zip(1..).map(|((_, part), place)| Artifact {
        name: part.filename.clone(),
        ..Artifact::new(format!("file-{place}"), vec![part])
    });
    Ok(Outcome::artifacts(
        [Artifact::new(model_loop::RESULT, vec![Part::text(answer)])].into_iter().chain(files).collect(),
    ))
}

/// Puts the message's files into the scratch folder. The model is told where they are, in place of what they hold.
fn with_files_saved(message: &Message) -> Result<Turn> {
    let mut taken = Vec::new();
    let mut texts = Vec::new();
    for part in &message.parts {
        texts.push(match &part.content {
            Content::Text(text) | Content::Data(text) | Content::Url(text) => text.clone(),
            Content::Raw(bytes) => {
                let mut name = plain_name(part.filename.as_deref().unwrap_or_default());
                while taken.contains(&name) {
                    name = format!("{}-{name}", taken.len() + 1);
                }
                files::write(&format!("/tmp/{name}"), bytes)?;
                let note = format!("[a file of {} bytes, saved as /tmp/{name}]", bytes.len());
                taken.push(name);
                note
            }
        });
    }
    Ok(Turn::Untrusted(texts.join("\n")))
}

/// The caller chose the name, so it must not lead to another folder.
fn plain_name(given: &str) -> String {
    let last = given.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches('.');
    let kept = Vec::from_iter(last.chars().filter(|c| !c.is_control()));
    match String::from_iter(&kept[kept.len().saturating_sub(MAX_NAME_CHARACTERS)..]) {
        name if name.trim_matches('.').is_empty() => "file".to_owned(),
        name => name,
    }
}
