//! How a skill's answer is shown: what it made on stdout, and how it stands on stderr.

use super::Context;
use super::output::{print, print_json, say};
use crate::a2a::{Answer, Part, Reply, State, Status, Task, TaskId, Update};
use crate::policy::Permit;

/// Prints what a skill answered, and says whether that was a success.
pub fn show_reply(reply: &Reply, context: &Context) -> bool {
    let task = match reply {
        Reply::Sent(Answer::Task(task)) | Reply::Task(task) => Some(task),
        _ => None,
    };
    match (reply, task) {
        _ if context.json => print_json(reply),
        (Reply::Sent(Answer::Message(message)), _) => show_parts(&message.parts),
        (_, task) => task.into_iter().for_each(show_task),
    }
    task.is_none_or(|task| !task.status.state.is_failure())
}

pub fn show_update(update: &Update, context: &Context) {
    match update {
        _ if context.json => print_json(update),
        Update::Task(task) => show_task(task),
        Update::Message(message) => show_parts(&message.parts),
        Update::Status(update) => show_status(&update.status),
        Update::Artifact(update) => show_parts(&update.artifact.parts),
    }
}

pub fn show_log(_: &Permit, _: TaskId, text: &str) {
    text.lines().for_each(|line| say(&format!("log | {line}")));
}

fn show_task(task: &Task) {
    task.artifacts.iter().for_each(|artifact| show_parts(&artifact.parts));
    match (task.status.state, &task.status.message) {
        (State::Completed, None) => {}
        (State::Completed, Some(said)) if task.artifacts.is_empty() => show_parts(&said.parts),
        _ => show_status(&task.status),
    }
}

fn show_status(Status { state, message, .. }: &Status) {
    match message {
        Some(said) => say(&format!("{}: {}", state.name(), Part::join(&said.parts))),
        None => say(state.name()),
    }
}

fn show_parts(parts: &[Part]) {
    let text = Part::join(parts);
    print(text.strip_suffix('\n').unwrap_or(&text));
}
