//! Taking a reviewer's approval, and holding back every change to a skill that needs one.

use super::change::Change;
use super::publishers;
use super::{Host, Result, refuse};
use crate::policy::{Agent, Approval, Policy, Skill};
use crate::store::Edit;

/// What was waiting for it takes over. It may also come before the change that it approves.
pub async fn add(host: &Host, approval: &Approval) -> Result<()> {
    let (reviewer, terms) = (approval.reviewer, &approval.terms);
    let detail = format!(
        "reviewer={reviewer} agent={} skill={} digest={} granted=[{}]",
        terms.agent, terms.skill, terms.digest, terms.grant
    );
    publishers::change_trust(host, "skill.approve", detail, |trust| {
        if trust.reviewer_of(reviewer).is_none() {
            return refuse(format!(
                "its signer {reviewer} is no trusted reviewer; if you have compared that fingerprint, run `writ publisher add NAME {reviewer} --reviewer`"
            ));
        }
        trust.approvals.retain(|known| known != approval);
        trust.approvals.push(approval.clone());
        Ok(())
    })
    .await
}

impl Change {
    /// Every change passes through here, so no command can get around a reviewer.
    pub(super) fn await_approvals(&mut self, policy: &Policy) {
        let new_trust = self
            .edits
            .iter()
            .find_map(|edit| if let Edit::SetTrust(trust) = edit { Some(trust.clone()) } else { None });
        for skill in policy.all_skills().filter(|skill| skill.pending.is_some() && new_trust.is_some()) {
            let touches = |edit: &Edit| match edit {
                Edit::PutSkill(put) => put.id == skill.id,
                Edit::RemoveSkill(id) => *id == skill.id,
                Edit::RemoveAgent(id) => *id == skill.agent,
                _ => false,
            };
            if !self.edits.iter().any(touches) {
                self.edits.push(Edit::PutSkill(Box::new(Skill::clone(skill))));
            }
        }

        let (trust, mut edits) = (new_trust.as_ref().unwrap_or(&policy.trust), std::mem::take(&mut self.edits));
        for edit in &mut edits {
            let Edit::PutSkill(skill) = edit else { continue };
            let (Some(agent), Some(installed)) = (policy.agent(skill.agent), policy.skill(skill.id)) else { continue };
            **skill = trust.settle(&agent.name, Some(installed), Skill::clone(skill));
            let event = match (&installed.pending, &skill.pending) {
                (before, Some(_)) if *before != skill.pending => "skill.hold",
                (Some(before), None) if **before == skill.release() => "skill.release",
                _ => continue,
            };
            let proposed = skill.proposed();
            self.record_skill(event, agent, &proposed).detail = Some(format!("granted=[{}]", proposed.grant));
            self.compile.push(proposed);
        }
        self.edits = edits;
    }
}

/// Changes a skill's grant. If something is pending, that gets the change, and so does what is serving unless it would
/// then need approval. So a narrowing is in force at once, and is not undone by the next approval.
pub(super) fn amend<T>(
    policy: &Policy,
    agent: &Agent,
    skill: &Skill,
    edit: impl Fn(&mut Skill) -> Result<T>,
) -> Result<(Skill, T)> {
    let (mut serving, mut proposed) = (skill.clone(), skill.proposed());
    let on_serving = edit(&mut serving);
    if skill.pending.is_none() {
        return Ok((serving, on_serving?));
    }
    let on_proposed = edit(&mut proposed);
    let pending = if on_proposed.is_ok() { Some(Box::new(proposed.release())) } else { skill.pending.clone() };
    let serving =
        if on_serving.is_ok() && policy.trust.approves(&agent.name, &serving) { serving } else { skill.clone() };
    Ok((Skill { pending, ..serving }, on_proposed.or_else(|error| on_serving.map_err(|_| error))?))
}
