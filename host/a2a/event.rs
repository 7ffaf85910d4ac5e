//! What can happen to a task. A task is the fold of its events, which are only ever appended.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Artifact, Message, Status, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// The caller's message, which opens a turn.
    Message(Message),
    Status(Status),
    /// Creates or replaces an artifact or, with `append`, adds parts to it.
    Artifact {
        artifact: Artifact,
        append: bool,
        last: bool,
    },
}

impl Task {
    pub fn apply(&mut self, events: impl IntoIterator<Item = Event>) {
        // A skill chooses how many artifacts there are, so finding one must not mean a search.
        let mut places: HashMap<String, usize> =
            self.artifacts.iter().enumerate().map(|(place, artifact)| (artifact.artifact_id.clone(), place)).collect();
        for event in events {
            match event {
                Event::Message(message) => {
                    // The question that this message answers becomes history with it.
                    self.history.extend(self.status.message.take());
                    self.history.push(message);
                }
                Event::Status(status) => self.status = status,
                Event::Artifact { artifact, append, .. } => match places.get(&artifact.artifact_id) {
                    Some(&place) if append => self.artifacts[place].parts.extend(artifact.parts),
                    Some(&place) => self.artifacts[place] = artifact,
                    None => {
                        places.insert(artifact.artifact_id.clone(), self.artifacts.len());
                        self.artifacts.push(artifact);
                    }
                },
            }
        }
    }
}
