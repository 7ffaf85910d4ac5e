//! An effect that a running task is about to have outside the store, and what it draws on.

use super::LogWrite;
use crate::a2a::TaskId;
use crate::audit::Record;
use crate::policy::SkillId;
use crate::policy::mount::Place;

pub struct Effect {
    /// It is let through only while this task is running.
    pub task: TaskId,
    pub draw: Option<Draw>,
    /// The file that a steered task is about to write.
    pub steered_file: Option<Place>,
    pub log: Option<LogWrite>,
    /// Its own, behind those of the earlier tool calls that have none yet.
    pub records: Vec<Record>,
}

/// As much of `most` as fits under `limit` is taken, unless that is less than `least`.
pub struct Draw {
    pub meter: Meter,
    pub least: u64,
    pub most: u64,
    pub limit: u64,
}

/// Something that is rationed across tasks, and across servers.
#[derive(Clone)]
pub struct Meter(pub(super) String);

impl Meter {
    /// Today's, in UTC.
    pub fn tokens(skill: SkillId) -> Self {
        Self(format!("tokens {} {}", skill.0, crate::a2a::Timestamp::now().date()))
    }

    pub fn sends(trace: &str) -> Self {
        Self(format!("sends {trace}"))
    }
}
