//! How every change to the policy is made: worked out from one generation, compiled if it lets a skill
//! run, committed with its audit record, and waited for.

use std::sync::Arc;
use std::time::Duration;

use super::{Error, Host, Result, refuse};
use crate::artifact::SkillFile;
use crate::audit::{Category, Record};
use crate::policy::{Agent, Peer, Policy, Skill, admit};
use crate::store::{self, Edit, MAX_STALENESS, PolicyChange};
use crate::trust::Digest;

const ATTEMPTS: u32 = 100;

#[derive(Default)]
pub(super) struct Change {
    pub edits: Vec<Edit>,
    records: Vec<Record>,
    /// Skills that this change may let run. Each is compiled first unless it still lacks a tool.
    pub compile: Vec<Skill>,
}

impl Host {
    /// `plan` is called again if another command changed the policy in the meantime.
    pub(super) async fn change<T>(&self, plan: impl Fn(&Policy, &mut Change) -> Result<T>) -> Result<T> {
        for _ in 0..ATTEMPTS {
            let (policy, mut change) = (self.policy().await?, Change::default());
            let result = plan(&policy, &mut change)?;
            change.await_approvals(&policy);
            let Change { edits, mut records, compile } = change;
            records.iter_mut().for_each(|record| record.actor = Some(self.actor.clone()));
            for skill in compile.iter().filter(|skill| skill.has_its_tools()) {
                self.compile(skill, &edits).await?;
            }
            match self.store.change_policy(PolicyChange { based_on: policy.generation, edits, records }).await {
                Err(store::Error::Conflict) => {
                    tokio::time::sleep(Duration::from_millis(rand::random_range(1..20))).await
                }
                committed => {
                    committed?;
                    if self.is_shared {
                        tokio::time::sleep(MAX_STALENESS).await;
                    }
                    return Ok(result);
                }
            }
        }
        Err(store::Error::Conflict.into())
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

    async fn compile(&self, skill: &Skill, edits: &[Edit]) -> Result<()> {
        let added = edits.iter().find_map(|edit| match edit {
            Edit::AddFile(file) if file.manifest().digest == skill.digest => Some(file.clone()),
            _ => None,
        });
        let file = match added {
            Some(file) => file,
            None => Arc::new(self.stored_file(skill.digest).await?),
        };
        let admitted = admit(file.manifest(), &skill.grant).map_err(Error::Inadmissible)?;
        self.sandbox().await?.prepare(&admitted, &file).await?;
        Ok(())
    }
}

impl Change {
    /// Adds the audit record of something done to an agent, for the caller to fill in.
    pub fn record(&mut self, event: &str, agent: &Agent) -> &mut Record {
        self.records.push_mut(Record { agent: Some(agent.name.clone()), ..Record::new(Category::Admin, event) })
    }

    pub fn record_of_host(&mut self, event: &str, detail: String) {
        self.records.push(Record { detail: Some(detail), ..Record::new(Category::Admin, event) });
    }

    pub fn put_agent(&mut self, event: &str, agent: &Agent) -> &mut Record {
        self.edits.push(Edit::PutAgent(Box::new(agent.clone())));
        self.record(event, agent)
    }

    pub fn put_skill(&mut self, event: &str, agent: &Agent, skill: &Skill) -> &mut Record {
        self.edits.push(Edit::PutSkill(Box::new(skill.clone())));
        self.record_skill(event, agent, skill)
    }

    pub fn record_skill(&mut self, event: &str, agent: &Agent, skill: &Skill) -> &mut Record {
        let record = self.record(event, agent);
        (record.skill, record.digest) = (Some(skill.name().to_owned()), Some(skill.digest));
        record
    }

    pub fn put_peer(&mut self, event: &str, agent: &Agent, peer: &Peer) -> &mut Record {
        self.edits.push(Edit::PutPeer(Box::new(peer.clone())));
        let record = self.record(event, agent);
        record.peer = Some(peer.name.clone());
        record
    }
}

/// The agent of that name, or the default one.
pub fn find_agent<'a>(policy: &'a Policy, name: Option<&str>) -> Result<&'a Agent> {
    match (name.map_or_else(|| policy.default_agent(), |name| policy.agent_named(name)), name) {
        (Some(agent), _) => Ok(agent),
        (None, Some(name)) => Err(Error::Missing(format!("there is no agent `{name}`; see `writ agent list`"))),
        (None, None) => refuse("there is no default agent; pass --agent NAME, or run `writ agent default NAME`"),
    }
}

pub fn find_skill<'a>(policy: &'a Policy, agent: &Agent, name: &str) -> Result<&'a Skill> {
    let missing = || {
        Error::Missing(format!("the agent {0} has no skill `{name}`; see `writ skill list --agent {0}`", agent.name))
    };
    policy.skill_named(agent.id, name).map(Arc::as_ref).ok_or_else(missing)
}

/// By name, or by fingerprint.
pub(super) fn find_peer<'a>(policy: &'a Policy, agent: &Agent, name: &str) -> Result<&'a Peer> {
    let missing =
        || Error::Missing(format!("the agent {0} has no peer `{name}`; see `writ peer list --agent {0}`", agent.name));
    let by_key = || policy.peer_with_key(agent.id, name.parse().ok()?);
    policy.peer_named(agent.id, name).or_else(by_key).map(Arc::as_ref).ok_or_else(missing)
}
