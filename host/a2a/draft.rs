//! Text that a model is still writing. Streams show it as it comes, and it is no part of the task: that gets its
//! artifact whole, from the skill, or not at all.

use serde::{Deserialize, Serialize};

use super::{Artifact, Content, Part};

/// A piece of one draft, or with `at` 0 all of it so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft {
    pub artifact_id: String,
    /// A draft with a higher number takes the place of this one.
    pub number: u64,
    /// How many bytes of the draft come before `text`.
    pub at: usize,
    pub text: String,
}

/// What a piece adds to a draft.
pub enum Growth<'a> {
    /// It was known, is of an earlier draft, or lacks something before it.
    Nothing,
    Begins(&'a str),
    Continues(&'a str),
}

impl Draft {
    /// The same text may come twice, and in other pieces: as it is written, and from the store.
    pub fn add<'a>(&mut self, piece: &'a Self) -> Growth<'a> {
        let known = if piece.number > self.number { 0 } else { self.text.len() };
        if piece.number < self.number || piece.at + piece.text.len() <= known {
            return Growth::Nothing;
        }
        let Some(new) = known.checked_sub(piece.at).and_then(|start| piece.text.get(start..)) else {
            return Growth::Nothing;
        };
        if known == 0 {
            self.clone_from(piece);
            return Growth::Begins(new);
        }
        self.text += new;
        Growth::Continues(new)
    }

    /// The part of it behind the first `bytes`.
    pub fn behind(&self, bytes: usize) -> Self {
        Self {
            artifact_id: self.artifact_id.clone(),
            number: self.number,
            at: bytes,
            text: self.text[bytes..].to_owned(),
        }
    }

    pub fn chunk(&self, text: &str) -> Artifact {
        Artifact { artifact_id: self.artifact_id.clone(), parts: vec![Part::text(text)], ..Artifact::default() }
    }

    /// If `artifact` is what this draft grew into, cuts it to what is new, and says so.
    pub fn cut_from(&self, artifact: &mut Artifact) -> bool {
        let is_of_it = artifact.artifact_id == self.artifact_id && !self.text.is_empty();
        match artifact.parts.first_mut().map(|part| &mut part.content) {
            Some(Content::Text(text)) if is_of_it && text.starts_with(&self.text) => {
                text.drain(..self.text.len());
                true
            }
            _ => false,
        }
    }
}
