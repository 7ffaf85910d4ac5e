//! The one write path of the policy. A command edits a copy of it; here that is settled, checked for what it would stop,
//! compiled, committed with its audit records, and waited for. A preview takes the same steps up to the check.

use std::sync::Arc;
use std::time::Duration;

use super::{Error, Host, Result, refuse, secrets};
use crate::artifact::SkillFile;
use crate::audit::{Category, Record};
use crate::policy::{Agent, Contents, Impact, Limits, Peer, Policy, Skill, Unfinished, admit};
use crate::store::{self, Edit, MAX_STALENESS, PolicyChange};
use crate::trust::Digest;

const ATTEMPTS: u32 = 100;

pub(super) struct Change<'a> {
    /// The policy as the command wants it.
    pub draft: Contents,
    /// Those of its skills' files that the store may lack.
    pub files: Vec<Arc<SkillFile>>,
    /// The command exists to stop something, and can be undone. Making it wait for a yes would leave that running.
    pub is_meant_to_stop: bool,
    /// Further consequences that need a yes, each as a clause.
    pub losses: Vec<String>,
    records: Vec<Record>,
    old: &'a Policy,
    unfinished: &'a [Unfinished],
    limits: &'a Limits,
}

/// What would come of a change.
pub(super) struct Outcome {
    pub policy: Policy,
    /// What it stops, loses or sends elsewhere, each as a clause.
    pub consequences: Vec<String>,
    needs_yes: bool,
}

impl Host {
    /// `plan` is called again if another command changed the policy in the meantime.
    pub(super) async fn change<T>(&self, plan: impl Fn(&Policy, &mut Change) -> Result<T>) -> Result<T> {
        for _ in 0..ATTEMPTS {
            let old = self.policy().await?;
            let unfinished = self.store.unfinished().await?;
            let mut change = Change::new(&old, &unfinished, &self.settings.limits);
            let result = plan(&old, &mut change)?;
            let Outcome { policy: new, consequences, needs_yes } = change.outcome();
            self.check_may_change(&old, &new)?;
            if needs_yes && !self.yes {
                return Err(Error::NeedsYes(consequences));
            }
            change.record_approvals(&new);
            let Change { files, mut records, .. } = change;
            records.iter_mut().for_each(|record| record.actor = Some(self.actor.clone()));
            self.compile(&old, &new, &files).await?;
            let edits = files.into_iter().map(Edit::AddFile).chain(Edit::between(&old, &new)).collect();
            match self.store.change_policy(PolicyChange { based_on: old.generation, edits, records }).await {
                Err(store::Error::Conflict) => {
                    tokio::time::sleep(Duration::from_millis(rand::random_range(1..20))).await
                }
                committed => {
                    committed?;
                    consequences.iter().for_each(|consequence| self.warn(consequence));
                    if self.is_shared {
                        tokio::time::sleep(MAX_STALENESS).await;
                    }
                    return Ok(result);
                }
            }
        }
        Err(store::Error::Conflict.into())
    }

    /// What [`change`](Self::change) would do with `plan`.
    pub(super) async fn preview<T>(&self, plan: impl Fn(&Policy, &mut Change) -> Result<T>) -> Result<(T, Outcome)> {
        let old = self.policy().await?;
        let unfinished = self.store.unfinished().await?;
        let mut change = Change::new(&old, &unfinished, &self.settings.limits);
        let result = plan(&old, &mut change)?;
        let outcome = change.outcome();
        self.check_may_change(&old, &outcome.policy).map(|()| (result, outcome))
    }

    fn check_may_change(&self, old: &Policy, new: &Policy) -> Result<()> {
        old.programs_added_in(new).try_for_each(|(server, _)| self.check_may_set_program(server))?;
        if let Some(clash) = secrets::files_in_mounts(new).difference(&secrets::files_in_mounts(old)).next() {
            return refuse(format!("{clash}; keep secrets' files out of skills' folders"));
        }
        if let Some([one, other]) = new.peers_for_the_same_tokens() {
            return refuse(format!(
                "the peers {one} and {other} would take the same tokens; give one of them another --claim or --audience"
            ));
        }
        match old.needs_owner_for(new) {
            true => self.check_is_owner("change API keys, publishers, reviewers or what the host requires"),
            false => Ok(()),
        }
    }

    /// For what the operator does without changing the policy.
    pub(super) async fn record(&self, event: &str, detail: Option<String>) -> Result<()> {
        Ok(self
            .store
            .record(vec![Record { actor: Some(self.actor.clone()), detail, ..Record::new(Category::Admin, event) }])
            .await?)
    }

    pub(super) async fn stored_file(&self, digest: Digest) -> Result<SkillFile> {
        match self.store.skill_file(digest).await?.map(SkillFile::read) {
            Some(file) if file.manifest().digest == digest => Ok(file),
            _ => refuse(format!(
                "the file {digest} in the store is missing or altered; remove the skill and add it again"
            )),
        }
    }

    /// Compiles each version that gets its tools, or whose file is given, so that a call never waits for that.
    async fn compile(&self, old: &Policy, new: &Policy, files: &[Arc<SkillFile>]) -> Result<()> {
        let runnable = |skill: &Skill| [skill.clone(), skill.proposed()].into_iter().filter(Skill::has_its_tools);
        for skill in new.all_skills() {
            let known = Vec::from_iter(
                old.skill(skill.id).into_iter().flat_map(|known| runnable(known)).map(|known| known.digest),
            );
            let mut versions = Vec::from_iter(runnable(skill));
            versions.dedup_by_key(|version| version.digest);
            for version in versions {
                let file = match files.iter().find(|file| file.manifest().digest == version.digest) {
                    Some(file) => file.clone(),
                    None if known.contains(&version.digest) => continue,
                    None => Arc::new(self.stored_file(version.digest).await?),
                };
                let admitted = admit(file.manifest(), &version.grant).map_err(Error::Inadmissible)?;
                self.sandbox().await?.prepare(&admitted, &file).await?;
            }
        }
        Ok(())
    }
}

impl<'a> Change<'a> {
    fn new(old: &'a Policy, unfinished: &'a [Unfinished], limits: &'a Limits) -> Self {
        let (files, losses, records) = Default::default();
        Self { draft: old.contents(), files, is_meant_to_stop: false, losses, records, old, unfinished, limits }
    }

    /// Of the draft as it is now.
    pub fn outcome(&self) -> Outcome {
        let policy = self.draft.clone().settle(self.old, self.unfinished, self.limits);
        let impacts = self.old.impacts(&policy, self.unfinished);
        let is_unmeant = |impact: &Impact| match impact {
            Impact::Blocks { .. } | Impact::Strands { .. } => !self.is_meant_to_stop,
            Impact::Redirects { .. } => true,
            // The operator has named the new destination.
            Impact::Repoints { .. } => false,
        };
        let needs_yes = !self.losses.is_empty() || impacts.iter().any(is_unmeant);
        let consequences = self.losses.iter().cloned().chain(impacts.iter().map(Impact::to_string)).collect();
        Outcome { policy, consequences, needs_yes }
    }

    /// Records what began to wait for a reviewer, and what took over.
    fn record_approvals(&mut self, new: &Policy) {
        for (agent, skill) in new.skills_with_agents() {
            let event = match (self.old.skill(skill.id).map(|installed| &installed.pending), &skill.pending) {
                (Some(before), Some(_)) if *before != skill.pending => "skill.hold",
                (Some(Some(before)), None) if **before == skill.release() => "skill.release",
                _ => continue,
            };
            let proposed = skill.proposed();
            self.record_skill(event, agent, &proposed).detail = Some(format!("granted=[{}]", proposed.grant));
        }
    }

    /// Adds the audit record of something done to an agent, for the caller to fill in.
    pub fn record(&mut self, event: &str, agent: &Agent) -> &mut Record {
        self.records.push_mut(Record { agent: Some(agent.name.clone()), ..Record::new(Category::Admin, event) })
    }

    pub fn record_of_host(&mut self, event: &str, detail: String) -> &mut Record {
        self.records.push_mut(Record { detail: Some(detail), ..Record::new(Category::Admin, event) })
    }

    pub fn put_agent(&mut self, event: &str, agent: &Agent) -> &mut Record {
        put(&mut self.draft.agents, agent.clone(), |known| known.id == agent.id);
        self.record(event, agent)
    }

    pub fn put_skill(&mut self, event: &str, agent: &Agent, skill: &Skill) -> &mut Record {
        put(&mut self.draft.skills, skill.clone(), |known| known.id == skill.id);
        self.record_skill(event, agent, skill)
    }

    pub fn record_skill(&mut self, event: &str, agent: &Agent, skill: &Skill) -> &mut Record {
        let record = self.record(event, agent);
        record.skill = Some(skill.name().to_owned());
        record.digest = Some(skill.digest);
        record
    }

    pub fn put_peer(&mut self, event: &str, agent: &Agent, peer: &Peer) -> &mut Record {
        put(&mut self.draft.peers, peer.clone(), |known| known.id == peer.id);
        let record = self.record(event, agent);
        record.peer = Some(peer.name.clone());
        record
    }
}

/// Adds `item`, in place of the one that it `replaces`.
pub(super) fn put<T>(items: &mut Vec<T>, item: T, replaces: impl Fn(&T) -> bool) {
    items.retain(|known| !replaces(known));
    items.push(item);
}
