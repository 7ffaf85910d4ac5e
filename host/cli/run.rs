//! `writ run`

use std::path::PathBuf;

use clap::Args;

use super::Context;
use super::answers::{show_answer, show_log};
use super::grant::TermsArgs;
use super::progress::Progress;
use crate::a2a::{Json, Message};
use crate::artifact::Tool;
use crate::manage::{Result, trial};
use crate::policy::{GrantRequest, Terms};

#[derive(Args)]
pub struct Run {
    /// A .wasm file, a folder to build, example:NAME or oci://…
    #[arg(value_name = "FILE")]
    source: PathBuf,
    #[command(flatten)]
    message: MessageArgs,
    /// A tool to grant for this run, such as kv or fs-read=docs=./docs
    #[arg(long = "grant", value_name = "TOOL[=RULE]", value_parser = parse_grant)]
    grants: Vec<(Tool, Vec<String>)>,
    #[command(flatten)]
    terms: TermsArgs,
}

#[derive(Args)]
#[group(id = "message", multiple = true)]
pub struct MessageArgs {
    /// The message's text
    text: Option<String>,
    /// A data part to send
    #[arg(long, value_name = "JSON", value_parser = Json::parse)]
    data: Option<Json>,
}

pub async fn run(Run { source, message, grants, terms }: Run, context: &Context) -> Result<bool> {
    context.refuse_agent_flag("run");
    let terms = Terms::from(terms);
    if (terms.secret.is_some() || terms.allow_private) && grants.iter().all(|(tool, _)| !tool.facts().takes_terms) {
        super::usage_error("--secret and --allow-private go with --grant http=RULE");
    }
    let request = |(tool, rules): (Tool, _)| GrantRequest {
        tool,
        rules,
        terms: if tool.facts().takes_terms { terms.clone() } else { Terms::default() },
    };
    let grants: Vec<_> = grants.into_iter().map(request).collect();
    let place = context.locate()?;
    let file = context.read_skill(&source, true).await?;
    let progress = Progress::compiling(&file);
    Ok(show_answer(&trial(place, &file, &grants, message.into(), show_log, || progress.end()).await?, context))
}

impl From<MessageArgs> for Message {
    fn from(MessageArgs { text, data }: MessageArgs) -> Self {
        Self::asking(text, data)
    }
}

fn parse_grant(text: &str) -> std::result::Result<(Tool, Vec<String>), String> {
    let (tool, rule) = text.split_once('=').map_or((text, None), |(tool, rule)| (tool, Some(rule.to_owned())));
    Ok((tool.parse()?, Vec::from_iter(rule)))
}
