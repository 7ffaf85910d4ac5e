//! Notes how a tool call ended: in the ledger, and then in the turn's log. In that order, no commit has an answer without
//! its record.

use serde::Serialize;

use super::{Broker, Entry, Setback, Stage, Stop, Told, stop};
use crate::a2a::text::escape_line;
use crate::policy::Denied;
use crate::sandbox::replay::Step;

/// Denials that one turn may put into the operator's log.
const MAX_LOGGED: usize = 8;

impl Broker {
    pub(super) fn close<T: Serialize>(
        &self,
        place: usize,
        step: Option<Box<Step>>,
        outcome: Result<T, Stop>,
    ) -> Told<T> {
        let told = outcome.map_err(|stop| self.note_stop(place, stop));
        let mut entries = self.ledger.entries();
        let entry = &mut entries[place];
        entry.stage = Stage::Live;
        entry.took = Some(entry.began.elapsed());
        let Entry { tokens, has_effect_record, .. } = *entry;
        drop(entries);
        log(step, told, tokens, has_effect_record)
    }

    /// The same, for a call that did not succeed.
    pub(super) fn close_with(&self, place: usize, step: Option<Box<Step>>, stop: Stop) -> Setback {
        let Err(setback) = self.close::<Never>(place, step, Err(stop));
        setback
    }

    pub(super) fn note_replayed<T>(&self, place: usize, told: &Told<T>) {
        let entry = &mut self.ledger.entries()[place];
        entry.stage = Stage::Replayed;
        entry.is_denied = told.as_ref().is_err_and(Setback::is_denial);
    }

    pub(super) fn note_stop(&self, place: usize, stop: Stop) -> Setback {
        let mut entries = self.ledger.entries();
        let may_log = matches!(stop, Stop::Denied(_))
            && entries.iter().filter(|entry| entry.is_denied).nth(MAX_LOGGED - 1).is_none();
        let entry = &mut entries[place];
        match &stop {
            Stop::Trap(_) => {}
            Stop::Denied(denied) => self.note_denial(entry, denied, may_log),
            Stop::Error(error) => entry.reason = Some(stop::name_of(error)),
            Stop::File(kind) => entry.reason = Some(stop::name_of(&stop::file_error(*kind))),
            Stop::Network(_) => entry.reason = Some(stop::UNAVAILABLE),
        }
        stop.into()
    }

    fn note_denial(&self, entry: &mut Entry, denied: &Denied, may_log: bool) {
        let agent = &self.permit.agent;
        let skill = self.permit.skill.name();
        let policy = self.client.policy.last_seen();
        let flag = policy.agent_flag(agent);
        let line = |words: &str| format!("writ grant {skill} {} {words}", entry.tool).trim_end().to_owned() + &flag;
        let grant = denied.remedy.as_ref().map(|remedy| (line(&remedy.exact), line(&remedy.general)));
        entry.reason = Some(denied.reason);
        entry.is_denied = true;
        entry.target = denied.target.clone();
        entry.rule = entry.rule.take().or_else(|| denied.rule.clone());
        entry.detail = entry.detail.take().or_else(|| denied.cause.clone());
        let is_replaced = policy.skill(self.permit.skill.id).is_some_and(|now| now.digest != self.running.digest);
        if is_replaced && grant.is_some() {
            entry.detail = Some("the task is on an older version, which gains nothing by a new grant".to_owned());
        }
        entry.fix = entry.fix.take().or(grant.filter(|_| !is_replaced));
        if may_log {
            let advice = entry.fix.as_ref().map(|(exact, _)| format!("; to allow it: {exact}")).unwrap_or_default();
            let cause = denied.cause.as_ref().unwrap_or(&denied.message);
            let said = escape_line(&format!("{}: {cause}{advice}", denied.reason));
            tracing::warn!("skill {}/{skill} task {} was denied {}: {said}", agent.name, self.task, entry.event());
        }
    }
}

#[derive(Serialize)]
enum Never {}

pub(super) fn log<T: Serialize>(step: Option<Box<Step>>, told: Told<T>, tokens: u64, is_effect: bool) -> Told<T> {
    if let Some(step) = step {
        step.answer(&told, tokens, is_effect);
    }
    told
}
