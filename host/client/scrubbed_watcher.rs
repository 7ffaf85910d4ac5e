//! Shows a stream's updates as they come, but holds back the end of a chunk while it may be the start of a secret.

use super::Watcher;
use crate::a2a::{Artifact, ArtifactUpdate, Content, Message, Part, Update};
use crate::trust::{ChunkScrubber, Scrubber};

pub(super) struct ScrubbedWatcher<'a> {
    watcher: Watcher<'a>,
    pub scrubber: Scrubber,
    /// The artifacts that may get more chunks, each with an update that has no parts, to show the rest in.
    open: Vec<(ArtifactUpdate<String>, ChunkScrubber)>,
    /// The same for the messages of a stream, which run on.
    messages: Option<(Message, ChunkScrubber)>,
}

/// Beyond this many, the oldest artifact counts as ended.
const MAX_OPEN: usize = 16;

impl<'a> ScrubbedWatcher<'a> {
    pub fn new(watcher: Watcher<'a>, scrubber: Scrubber) -> Self {
        Self { watcher, scrubber, open: Vec::new(), messages: None }
    }

    pub fn show(&mut self, update: &Update<String>) {
        let mut update = update.clone();
        match &mut update {
            Update::Artifact(ArtifactUpdate { task_id, context_id, artifact, last_chunk, .. }) => {
                self.hold_back(task_id, context_id, artifact, *last_chunk);
            }
            Update::Task(task) if !task.status.state.is_settled() => {
                task.artifacts
                    .iter_mut()
                    .for_each(|artifact| self.hold_back(&task.id, &task.context_id, artifact, false));
            }
            Update::Status(update) if !update.status.state.is_settled() => {}
            Update::Task(_) | Update::Status(_) | Update::Message(_) => self.flush(),
        }
        (self.watcher)(&update);
    }

    pub fn show_message(&mut self, message: &Message) {
        let (_, text) = self
            .messages
            .get_or_insert_with(|| (Message { parts: Vec::new(), ..message.clone() }, ChunkScrubber::default()));
        let mut message = message.clone();
        for part in &mut message.parts {
            if let Content::Text(chunk) = &mut part.content {
                *chunk = text.push(&self.scrubber, chunk, false);
            }
        }
        (self.watcher)(&Update::Message(message));
    }

    /// Shows all that is held back.
    pub fn flush(&mut self) {
        if let Some((message, mut text)) = self.messages.take() {
            let rest = Some(text.push(&self.scrubber, "", true)).filter(|rest| !rest.is_empty());
            rest.into_iter().for_each(|rest| {
                (self.watcher)(&Update::Message(Message { parts: vec![Part::text(rest)], ..message.clone() }))
            });
        }
        while !self.open.is_empty() {
            self.end_oldest();
        }
    }

    fn hold_back(&mut self, task: &str, context: &str, artifact: &mut Artifact, is_last: bool) {
        let known = self.open.iter().position(|(open, _)| open.artifact.artifact_id == artifact.artifact_id);
        let mut text = known.map(|place| self.open.remove(place).1).unwrap_or_default();
        for part in &mut artifact.parts {
            if let Content::Text(chunk) = &mut part.content {
                *chunk = text.push(&self.scrubber, chunk, false);
            }
        }
        if is_last {
            let rest = text.push(&self.scrubber, "", true);
            return artifact.parts.extend((!rest.is_empty()).then(|| Part::text(rest)));
        }
        let artifact = Artifact { parts: Vec::new(), ..artifact.clone() };
        let task_id = task.to_owned();
        let context_id = context.to_owned();
        self.open.push((ArtifactUpdate { task_id, context_id, artifact, append: true, last_chunk: false }, text));
        if self.open.len() > MAX_OPEN {
            self.end_oldest();
        }
    }

    fn end_oldest(&mut self) {
        let (mut update, mut text) = self.open.remove(0);
        let rest = text.push(&self.scrubber, "", true);
        if !rest.is_empty() {
            update.artifact.parts.push(Part::text(rest));
            (self.watcher)(&Update::Artifact(update));
        }
    }
}
