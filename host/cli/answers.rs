//! How an answer is shown: what was made on stdout, and how the task stands on stderr.

use serde::Serialize;

use super::Context;
use super::output::{end_line, print, print_chunk, print_json, say};
use crate::a2a::text::escape_line;
use crate::a2a::{Answer, ArtifactUpdate, Content, Draft, Part, State, Status, Task, TaskId, Update};
use crate::policy::Permit;

/// Prints what a skill answered, and says whether that was a success.
pub fn show_answer<Id: Serialize>(answer: &Answer<Id>, context: &Context) -> bool {
    match answer {
        _ if context.json => print_json(answer),
        Answer::Message(message) => show_parts(&message.parts),
        Answer::Task(task) => show_task(task),
    }
    !answer.state().is_failure()
}

/// Gives what prints the updates of one stream.
pub fn update_printer<Id: Serialize>(context: &Context) -> impl FnMut(&Update<Id>) + Send + '_ {
    // Some agents end an artifact's chunks with all of it again.
    let mut shown = Draft::default();
    move |update| match update {
        _ if context.json => print_json(update),
        Update::Task(task) => show_task(task),
        Update::Message(message) => show_chunk(&message.parts, true),
        Update::Status(update) => show_status(&update.status),
        Update::Artifact(ArtifactUpdate { artifact, append, last_chunk, .. }) => {
            let mut new = artifact.clone();
            let goes_on = *append || *last_chunk && shown.cut_from(&mut new);
            if !goes_on || shown.artifact_id != new.artifact_id {
                shown = Draft { artifact_id: new.artifact_id, ..Draft::default() };
            }
            shown.text += &Part::join(&new.parts);
            show_chunk(&new.parts, goes_on);
        }
    }
}

pub fn show_log(_: &Permit, _: TaskId, text: &str) {
    text.lines().for_each(|line| say(&format!("log | {line}")));
}

fn show_task<Id>(task: &Task<Id>) {
    task.artifacts.iter().for_each(|artifact| show_chunk(&artifact.parts, false));
    match (task.status.state, &task.status.message) {
        (State::Completed, None) => {}
        (State::Completed, Some(said)) if task.artifacts.is_empty() => show_parts(&said.parts),
        _ => show_status(&task.status),
    }
}

fn show_status(status: &Status) {
    if status.state.is_settled() {
        end_line();
    }
    match &status.message {
        // Whoever wrote it cannot start a line that passes for one of ours.
        Some(_) => say(&format!("{}: {}", status.state.name(), escape_line(status.text().trim_end()))),
        None => say(status.state.name()),
    }
}

/// Appended text runs on.
fn show_chunk(parts: &[Part], append: bool) {
    if !append || !parts.iter().all(|part| matches!(part.content, Content::Text(_))) {
        end_line();
    }
    print_chunk(&Part::join(parts));
}

fn show_parts(parts: &[Part]) {
    let text = Part::join(parts);
    print(text.strip_suffix('\n').unwrap_or(&text));
}
