//! `writ run`, and how a task is shown.

use std::path::PathBuf;

use clap::Args;

use super::Context;
use super::output::{print, print_json, say};
use crate::a2a::{Answer, Content, Json, Message, Part, Reply, Role, State, Task, TaskId};
use crate::artifact::Tool;
use crate::manage::{Result, read_skill, trial};
use crate::policy::Permit;

#[derive(Args)]
pub struct Run {
    /// A .wasm file, or example:NAME
    #[arg(value_name = "FILE")]
    source: PathBuf,
    #[command(flatten)]
    message: MessageArgs,
    /// A tool to grant for this run, such as kv or kv=shared
    #[arg(long = "grant", value_name = "TOOL[=RULE]", value_parser = parse_grant)]
    grants: Vec<(Tool, Vec<String>)>,
}

#[derive(Args)]
pub struct MessageArgs {
    /// The message's text
    text: Option<String>,
    /// A data part to send
    #[arg(long, value_name = "JSON", value_parser = Json::parse)]
    data: Option<Json>,
}

pub async fn run(Run { source, message, grants }: Run, context: &Context) -> Result<bool> {
    context.reject_agent("run");
    let place = context.locate()?;
    let file = read_skill(&source, &place.1.limits)?;
    Ok(show_reply(&trial(place, &file, &grants, message.into(), show_log).await?, context))
}

/// Prints what a skill answered, and says whether that was a success.
pub fn show_reply(reply: &Reply, context: &Context) -> bool {
    if context.json {
        print_json(reply);
    }
    match reply {
        Reply::Sent(Answer::Message(message)) if !context.json => {
            message.parts.iter().for_each(|part| print(&show_part(part)))
        }
        Reply::Sent(Answer::Message(_)) => {}
        Reply::Sent(Answer::Task(task)) | Reply::Task(task) => {
            if !context.json {
                show_task(task);
            }
            return !matches!(task.status.state, State::Failed | State::Rejected | State::Canceled);
        }
    }
    true
}

pub fn show_log(_: &Permit, _: TaskId, text: &str) {
    text.lines().for_each(|line| say(&format!("log | {line}")));
}

fn show_task(task: &Task) {
    task.artifacts.iter().flat_map(|artifact| &artifact.parts).for_each(|part| print(&show_part(part)));
    let said =
        task.status.message.as_ref().map(|message| message.parts.iter().map(show_part).collect::<Vec<_>>().join("\n"));
    match (task.status.state, said) {
        (State::Completed, None) => {}
        (State::Completed, Some(said)) if task.artifacts.is_empty() => print(&said),
        (state, Some(said)) => say(&format!("{}: {said}", state.name())),
        (state, None) => say(state.name()),
    }
}

pub fn show_part(part: &Part) -> String {
    match &part.content {
        Content::Text(text) | Content::Url(text) => text.clone(),
        Content::Data(json) => json.as_str().to_owned(),
        Content::Raw(bytes) => {
            format!("[{}, {} bytes; --json has them]", part.filename.as_deref().unwrap_or("a file"), bytes.len())
        }
    }
}

impl From<MessageArgs> for Message {
    fn from(MessageArgs { text, data }: MessageArgs) -> Self {
        let text = text.or_else(|| data.is_none().then(String::new));
        Self::new(
            Role::User,
            text.map(Part::text).into_iter().chain(data.map(|json| Content::Data(json).into())).collect(),
        )
    }
}

fn parse_grant(text: &str) -> std::result::Result<(Tool, Vec<String>), String> {
    let (tool, rule) = text.split_once('=').map_or((text, None), |(tool, rule)| (tool, Some(rule.to_owned())));
    Ok((tool.parse()?, Vec::from_iter(rule)))
}
