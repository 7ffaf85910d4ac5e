//! `writ run`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;

use super::Context;
use super::answers::{show_answer, show_log};
use super::author::ChoiceArgs;
use super::grant::TermsArgs;
use super::progress::Progress;
use super::skill::parse_setting;
use crate::a2a::{Json, Message, Part};
use crate::artifact::{Size, Tool};
use crate::manage::{Result, Source, Trial};
use crate::policy::{GrantRequest, Guard, Term, Terms};

/// No host can be set to take a larger request.
const MAX_FILE: Size = Size::mib(128);

#[derive(Args)]
pub struct Run {
    /// A .wasm file, a folder to build, a zip, a git URL, example:NAME or oci://…
    #[arg(value_name = "FILE")]
    source: PathBuf,
    #[command(flatten)]
    message: MessageArgs,
    /// A tool to grant for this run, such as kv, fs-read=docs=./docs or 'mcp=mail/send --target to'
    #[arg(long = "grant", value_name = "TOOL[=RULE]", value_parser = parse_grant)]
    grants: Vec<(Tool, Vec<String>, Terms)>,
    #[command(flatten)]
    terms: TermsArgs,
    /// What becomes of an action whose target a planted text may have chosen [default: ask, if the skill has a model]
    #[arg(long, value_name = "ask|deny|off")]
    guard: Option<Guard>,
    /// A setting for this run, as `writ skill set` gives them
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    settings: Vec<(String, String)>,
    #[command(flatten)]
    choices: ChoiceArgs,
}

#[derive(Args)]
#[group(id = "message", multiple = true)]
pub struct MessageArgs {
    /// The message's text
    text: Option<String>,
    /// A data part to send
    #[arg(long, value_name = "JSON", value_parser = Json::parse)]
    data: Option<Json>,
    /// A file to send
    #[arg(long = "file", value_name = "PATH", value_parser = read_part)]
    files: Vec<Part>,
}

pub async fn run(
    Run { source, message, grants, terms, guard, settings, choices }: Run,
    context: &Context,
) -> Result<bool> {
    context.refuse_agent_flag("run");
    let terms = Terms::from(terms);
    match terms.given().find(|term| grants.iter().all(|(tool, ..)| !tool.facts().terms.contains(term))) {
        Some(Term::Secret | Term::AllowPrivate) => {
            super::usage_error("--secret and --allow-private go with --grant http=RULE")
        }
        Some(Term::ReadOnly) => super::usage_error("--read-only goes with --grant mcp=RULE"),
        Some(Term::Confirm) => super::usage_error("--confirm goes with --grant TOOL=RULE"),
        Some(Term::Trusted) => super::usage_error("--trusted goes with --grant TOOL=RULE, for http, fs-read or mcp"),
        Some(Term::Targets) => super::usage_error("--target and --no-target go with --grant mcp=RULE"),
        None => {}
    }
    let request = |(tool, rules, own): (Tool, Vec<String>, Terms)| {
        let has_rule = !rules.is_empty() || tool.facts().implied_rule.is_some();
        let terms = Terms { confirm: terms.confirm && has_rule, ..terms.clone() };
        GrantRequest { tool, rules, terms: own.added_to(&terms.for_tool(tool)), replace: false }
    };
    let grants: Vec<_> = grants.into_iter().map(request).collect();
    let mut trial = Trial::open(context.locate()?, grants, settings).await?;
    trial.guard = guard;
    let check = async |source: &Source| trial.check(source.declaration()?).await;
    let file = context.read_skill_with(&source, true, choices.into(), check).await?;
    let progress = Progress::compiling(&file);
    Ok(show_answer(
        &trial.run(&file, message.into(), show_log, || progress.end(), super::confirm::ask_on_terminal).await?,
        context,
    ))
}

impl From<MessageArgs> for Message {
    fn from(MessageArgs { text, data, files }: MessageArgs) -> Self {
        Self::asking_with(text, data, files)
    }
}

/// It goes by its own name, without its folder.
fn read_part(path: &str) -> std::result::Result<Part, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE.0 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > MAX_FILE.bytes() {
        return Err(format!("it is larger than {MAX_FILE}"));
    }
    Ok(Part::file(Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned(), bytes))
}

/// A flag inside it is for its rule alone.
fn parse_grant(text: &str) -> std::result::Result<(Tool, Vec<String>, Terms), String> {
    let Some((tool, line)) = text.split_once('=') else { return Ok((text.parse()?, Vec::new(), Terms::default())) };
    let tool = tool.parse()?;
    let (rule, terms) = Terms::split_from(tool, line)?;
    Ok((tool, vec![rule.to_owned()], terms))
}
