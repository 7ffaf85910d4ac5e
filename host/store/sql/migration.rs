//! The part of a migration that SQL cannot do. It runs in the same transaction as the statements.

use super::db::Db;
use super::{Signer, grant_records, policy, policy_binding, task_queries};
use crate::artifact::SkillFile;
use crate::audit::{Category, Record};
use crate::policy::Policy;
use crate::store::{Edit, Error, Result};
use crate::trust::MasterKey;

/// The migrations that a store has yet to have, if it has had `found`.
pub fn migrations_after(found: usize, all: &'static [&'static str]) -> Result<&'static [&'static str]> {
    all.get(found..).ok_or_else(|| Error::Unusable(format!(
"this store was written by a newer version of writ (store format {found}; this one knows up to {}); upgrade writ", all.len())))
}

/// For a store whose tables are up to date, and which had the format `found`.
pub fn migrate_data(db: &dyn Db, found: usize, master: &MasterKey) -> Result<Signer> {
    let signer = Signer::create(db, master)?;
    // A store that is passed off as an old one does not get its policy bound anew.
    if found == 1 && policy_binding::latest(db, &signer.key.public())?.is_none() {
        bind_format_1_policy(db, &signer)?;
    }
    if found < 7 {
        grant_records::fill(db)?;
    }
    Ok(signer)
}

/// Format 1 kept no grant for an older version, whose tasks ran under the current one's. They keep exactly that. Its
/// approvals are pinned to today's destinations.
fn bind_format_1_policy(db: &dyn Db, signer: &Signer) -> Result<()> {
    let mut contents = policy::Rows::read(db)?.parse()?;
    let mut edits = Vec::new();
    for tasks in task_queries::unfinished(db)? {
        let Some(skill) = contents.skills.iter_mut().find(|skill| skill.id == tasks.skill) else { continue };
        if skill.digest == tasks.digest || skill.retired.iter().any(|retired| retired.digest == tasks.digest) {
            continue;
        }
        let Some(file) = policy::file(db, tasks.digest)?.map(SkillFile::read) else { continue };
        let mut release = skill.release().on_file(file.manifest());
        release.grant.keep_declared(&release.declaration);
        skill.retired.push(release);
        edits.push(Edit::PutSkill(Box::new(skill.clone())));
    }
    let mut pinned = Policy::new(contents);
    pinned.pin_approvals();
    edits.push(Edit::SetApprovalPins(pinned.approval_pins));
    policy::change(db, pinned.generation, &edits)?;
    let policy = Some(policy::Rows::read(db)?.binding);
    let detail = Some("format=2".to_owned());
    signer.append(db, 0, [&Record { policy, detail, ..Record::new(Category::Admin, "store.migrate") }.into()])
}
