//! Taking a reviewer's approval, and editing a skill while a change to it waits for one.

use super::{Error, Host, Result, SkillView, refuse, skills};
use crate::policy::{Approval, Policy, Skill};

/// What was waiting for it takes over. It may also come before the change that it approves. Returns its skill, if
/// that is installed.
pub async fn add(host: &Host, approval: &Approval) -> Result<Option<SkillView>> {
    let reviewer = approval.reviewer;
    let terms = &approval.terms;
    let detail = format!(
        "reviewer={reviewer} agent={} skill={} digest={} granted=[{}]",
        terms.agent, terms.skill, terms.digest, terms.grant
    );
    host.change(|_, change| {
        let trust = &mut change.draft.trust;
        if trust.reviewer_of(reviewer).is_none() {
            return refuse(format!(
                "its signer {reviewer} is no trusted reviewer; if you have compared that fingerprint, run `writ publisher add NAME {reviewer} --reviewer`"
            ));
        }
        trust.approvals.retain(|known| known != approval);
        trust.approvals.push(approval.clone());
        let record = change.record_of_host("skill.approve", detail.clone());
        record.agent = Some(terms.agent.clone());
        record.skill = Some(terms.skill.clone());
        record.digest = Some(terms.digest);
        Ok(())
    })
    .await?;
    let skill = match skills::changed(host, Some(&terms.agent), &terms.skill).await {
        Err(Error::Missing(_)) => return Ok(None),
        skill => skill?,
    };
    if skill.approved_by.is_none() || skill.pending.is_some() {
        host.warn(format!("this approval covers no more than {terms}, with the models, peers and secrets of its time"));
    }
    Ok(Some(skill))
}

/// Changes a skill's grant. If something is pending, that gets the change, and so does what is serving unless it would
/// then need approval. So a narrowing is in force at once, and is not undone by the next approval.
pub(super) fn amend<T>(policy: &Policy, skill: &Skill, edit: impl Fn(&mut Skill) -> Result<T>) -> Result<(Skill, T)> {
    let mut serving = skill.clone();
    let mut proposed = skill.proposed();
    let on_serving = edit(&mut serving);
    if skill.pending.is_none() {
        return Ok((serving, on_serving?));
    }
    let on_proposed = edit(&mut proposed);
    let pending = if on_proposed.is_ok() { Some(Box::new(proposed.release())) } else { skill.pending.clone() };
    let serving = if on_serving.is_ok() && policy.approves(&serving) { serving } else { skill.clone() };
    Ok((Skill { pending, ..serving }, on_proposed.or_else(|error| on_serving.map_err(|_| error))?))
}
