//! Checks and counts everything that a skill hands back.

use std::collections::HashMap;

use serde::Deserialize;

use super::bindings::types as wit;
use super::conformity::Checker;
use super::{Fault, Mismatch, Outcome, Sandbox};
use crate::a2a::{Artifact, Content, Failure, Json, MAX_ID_BYTES, Object, Part, State};
use crate::artifact::{Schema, Size};
use crate::policy::Reservation;

/// Output is held as a value, as its stored form and as the reply.
const COPIES: usize = 3;

/// A task's output so far, over all its turns.
pub struct Output {
    used: usize,
    /// By id, whether each has a data part.
    artifacts: HashMap<String, bool>,
    checker: Option<Checker>,
    limit: Size,
    state_limit: Size,
    held: Reservation,
}

impl Output {
    /// `used` and `artifacts` are what earlier turns produced.
    pub fn new(sandbox: &Sandbox, schema: Option<&Schema>, used: usize, artifacts: &[Artifact]) -> Self {
        Self {
            used,
            artifacts: artifacts.iter().map(|made| (made.artifact_id.clone(), has_data(&made.parts))).collect(),
            checker: sandbox.checker(schema),
            limit: sandbox.limits.task_output,
            state_limit: sandbox.limits.task_state,
            held: sandbox.budget.reserve(),
        }
    }

    pub(super) fn into_usage(self) -> (usize, Reservation) {
        (self.used, self.held)
    }

    pub(super) async fn outcome(&mut self, outcome: wit::Outcome) -> Result<Outcome, Fault> {
        Ok(match outcome {
            wit::Outcome::Completed(wit::Completion { artifacts: given, status, extras }) => {
                object("a completion's extras", extras)?;
                let mut artifacts = Vec::with_capacity(given.len());
                for artifact in given {
                    artifacts.push(self.artifact(artifact, false).await?);
                }
                self.check_has_data(|| self.artifacts.values().any(|has_data| *has_data))?;
                Outcome::Completed { artifacts, status: status.map(|text| self.text(text)).transpose()? }
            }
            wit::Outcome::Reply(parts) => {
                let parts = self.message_parts(parts)?;
                self.check_has_data(|| has_data(&parts))?;
                self.check_data(&parts).await?;
                Outcome::Reply(parts)
            }
            wit::Outcome::InputRequired(pause) => self.pause(State::InputRequired, pause)?,
            wit::Outcome::AuthRequired(pause) => self.pause(State::AuthRequired, pause)?,
            wit::Outcome::Rejected(text) => Outcome::Rejected(self.text(text)?),
            wit::Outcome::Failed(text) => return Err(Fault::new(Failure::SkillFailed, self.text(text)?)),
        })
    }

    pub(super) async fn artifact(&mut self, artifact: wit::Artifact, append: bool) -> Result<Artifact, Fault> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Extras {
            extensions: Vec<String>,
        }
        if !(1..=MAX_ID_BYTES).contains(&artifact.id.len()) {
            return Err(invalid(format!("an artifact's id must have 1 to {MAX_ID_BYTES} bytes")));
        }
        if append && !self.artifacts.contains_key(&artifact.id) {
            return Err(invalid("there is no artifact with that id to append to; emit it without `append` first"));
        }
        let extras =
            object("an artifact's extras", artifact.extras)?.map(|extras| extras.decode::<Extras>()).transpose();
        let artifact = Artifact {
            artifact_id: artifact.id,
            name: artifact.name,
            description: artifact.description,
            parts: parts(artifact.parts)?,
            extensions: extras
                .map_err(|_| invalid("`extensions` must be a list of strings"))?
                .unwrap_or_default()
                .extensions,
            metadata: object("an artifact's metadata", artifact.metadata)?,
        };
        self.spend(artifact.size())?;
        self.check_data(&artifact.parts).await?;
        let had_data = self.artifacts.entry(artifact.artifact_id.clone()).or_default();
        *had_data = append && *had_data || has_data(&artifact.parts);
        Ok(artifact)
    }

    pub(super) fn text(&mut self, text: String) -> Result<String, Fault> {
        self.spend(size_of::<Part>() + text.len())?;
        Ok(text)
    }

    async fn check_data(&self, parts: &[Part]) -> Result<(), Fault> {
        let Some(checker) = &self.checker else { return Ok(()) };
        checker.check(parts).await.map_err(|mismatch| match mismatch {
            Mismatch::Data(cause) => invalid(format!("a data part does not match `output_schema`: {cause}")),
            Mismatch::NoMemory => Fault::out_of_budget(),
        })
    }

    fn check_has_data(&self, has_data: impl FnOnce() -> bool) -> Result<(), Fault> {
        if self.checker.is_some() && !has_data() {
            return Err(invalid("the skill has an `output_schema`, and produced no data part"));
        }
        Ok(())
    }

    fn pause(&mut self, state: State, pause: wit::Pause) -> Result<Outcome, Fault> {
        object("a pause's extras", pause.extras)?;
        if pause.state.len() > self.state_limit.bytes() {
            return Err(Fault::new(
                Failure::StateLimit,
                format!("the skill saved more than {} of state", self.state_limit),
            ));
        }
        Ok(Outcome::Paused { state, question: self.message_parts(pause.question)?, saved: pause.state })
    }

    fn message_parts(&mut self, given: Vec<wit::Part>) -> Result<Vec<Part>, Fault> {
        let parts = parts(given)?;
        self.spend(parts.iter().map(Part::size).sum())?;
        Ok(parts)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        if self.used + bytes > self.limit.bytes() {
            return Err(Fault::too_much_output(self.limit));
        }
        if !self.held.grow(bytes * COPIES) {
            return Err(Fault::out_of_budget());
        }
        self.used += bytes;
        Ok(())
    }
}

fn has_data(parts: &[Part]) -> bool {
    parts.iter().any(|part| part.data().is_some())
}

pub(super) fn parts(parts: Vec<wit::Part>) -> Result<Vec<Part>, Fault> {
    if parts.is_empty() {
        return Err(invalid("an artifact and a message each need at least one part"));
    }
    parts.into_iter().map(part).collect()
}

fn part(part: wit::Part) -> Result<Part, Fault> {
    Ok(Part {
        content: match part.content {
            wit::Content::Text(text) => Content::Text(text),
            wit::Content::Data(json) => {
                Content::Data(Json::parse(&json).map_err(|error| not_json("a data part", &error))?)
            }
            wit::Content::Raw(bytes) => Content::Raw(bytes),
            wit::Content::Url(url) => Content::Url(url),
        },
        media_type: part.media_type.filter(|text| !text.is_empty()),
        filename: part.filename.filter(|text| !text.is_empty()),
        metadata: object("a part's metadata", part.metadata)?,
    })
}

fn object(what: &str, json: Option<String>) -> Result<Option<Object>, Fault> {
    json.map(|json| Object::parse(&json).map_err(|error| not_json(what, &error))).transpose()
}

fn not_json(what: &str, error: &serde_json::Error) -> Fault {
    invalid(format!("{what} is not valid JSON: {error}"))
}

fn invalid(detail: impl Into<String>) -> Fault {
    Fault::new(Failure::InvalidOutput, detail)
}
