//! The skills that this process has linked, by digest.
//!
//! A request may load one from the cache. Only [`Library::refresh`], which no request calls, compiles.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::lock;
use crate::a2a::text::escape_line;
use crate::a2a::{Reason, Refusal};
use crate::artifact::SkillFile;
use crate::policy::{Admitted, Grant, Permit, Policy, Skill, admit};
use crate::sandbox::{Prepared, Sandbox};
use crate::store::{self, Store};
use crate::trust::Digest;

pub(super) struct Library {
    store: Arc<Store>,
    sandbox: Arc<Sandbox>,
    linked: Mutex<HashMap<Digest, Arc<Prepared>>>,
    /// So that many first calls read a file once.
    loading: tokio::sync::Mutex<()>,
    /// The policy of the last refresh that has ended.
    refreshed: watch::Sender<Option<Arc<Policy>>>,
}

impl Library {
    pub fn new(store: Arc<Store>, sandbox: Arc<Sandbox>) -> Self {
        Self {
            store,
            sandbox,
            linked: Mutex::default(),
            loading: tokio::sync::Mutex::default(),
            refreshed: watch::Sender::new(None),
        }
    }

    /// The file for a new task. A version that was added elsewhere takes over once it is compiled here. Until then the
    /// one before serves, if today's policy allows it; otherwise the call waits for the compiler, as it would in the queue.
    pub async fn choose(&self, policy: &Policy, permit: &Permit) -> Digest {
        let wanted = permit.skill.digest;
        if self.linked(wanted).is_some() || self.sandbox.is_compiled(wanted) {
            return wanted;
        }
        let mut refreshed = self.refreshed.subscribe();
        let earlier =
            refreshed.borrow().as_ref().and_then(|earlier| self.linked(earlier.skill(permit.skill.id)?.digest));
        let is_allowed = |file: &&Admitted| {
            permit.skill.grant.lacks(file.declaration()).next().is_none()
                && policy.check_file(permit, file.manifest()).is_ok()
        };
        if let Some(file) = earlier.as_deref().map(Prepared::admitted).filter(is_allowed) {
            return file.manifest().digest;
        }
        let has_tried =
            refreshed.wait_for(|done| done.as_ref().is_none_or(|done| done.generation >= policy.generation));
        let _ = tokio::time::timeout(self.sandbox.limits().queue_timeout.duration(), has_tried).await;
        wanted
    }

    /// A file of `skill`, current or not, if today's grant covers what that file declares.
    pub async fn get(&self, skill: &Skill, digest: Digest) -> Result<Arc<Prepared>, Refusal> {
        let prepared = match self.linked(digest) {
            Some(prepared) => prepared,
            None => Box::pin(self.load(skill, digest)).await?,
        };
        if skill.grant.lacks(prepared.admitted().declaration()).next().is_some() {
            return Err(Refusal::tool_not_granted(skill.name()));
        }
        Ok(prepared)
    }

    /// Links every file that a call may need, compiling it if it must, and lets go of the rest. In a `hurry`, it leaves
    /// out those that a call can load from the cache.
    pub async fn refresh(&self, policy: &Arc<Policy>, hurry: bool) -> store::Result<()> {
        let paused = self.store.paused_versions().await?;
        let paused = paused.into_iter().filter_map(|(skill, digest)| Some((policy.skill(skill)?, digest)));
        let current = policy.all_skills().filter(|skill| skill.has_its_tools()).map(|skill| (skill, skill.digest));
        let wanted: Vec<_> = current.chain(paused).collect();
        let digests: HashSet<Digest> = wanted.iter().map(|(_, digest)| *digest).collect();

        for (skill, digest) in wanted {
            if self.linked(digest).is_none()
                && !(hurry && self.sandbox.is_compiled(digest))
                && let Err(cause) = self.prepare(skill, digest).await?
            {
                tracing::error!("the skill {} ({}) cannot run: {}", skill.name(), digest.short(), escape_line(&cause));
            }
        }
        self.refreshed.send_replace(Some(policy.clone()));
        lock(&self.linked).retain(|digest, _| digests.contains(digest));
        Ok(())
    }

    fn linked(&self, digest: Digest) -> Option<Arc<Prepared>> {
        lock(&self.linked).get(&digest).cloned()
    }

    async fn load(&self, skill: &Skill, digest: Digest) -> Result<Arc<Prepared>, Refusal> {
        let not_ready = || {
            Reason::SkillNotReady
                .because(format!("{} is not compiled on this server yet; try again later", skill.name()))
        };
        let _loading = self.loading.lock().await;
        if let Some(prepared) = self.linked(digest) {
            return Ok(prepared);
        }
        if !self.sandbox.is_compiled(digest) {
            return Err(not_ready());
        }
        let (_, admitted) =
            self.read(digest, &skill.grant).await?.map_err(|_| Refusal::tool_not_granted(skill.name()))?;
        Ok(self.keep(self.sandbox.load(&admitted).ok().flatten().ok_or_else(not_ready)?))
    }

    async fn prepare(&self, skill: &Skill, digest: Digest) -> store::Result<Result<(), String>> {
        Ok(match self.read(digest, &skill.grant).await? {
            Ok((file, admitted)) => {
                let prepared = self.sandbox.prepare(&admitted, &file).await;
                prepared.map(|prepared| drop(self.keep(prepared))).map_err(|error| error.to_string())
            }
            Err(cause) => Err(cause),
        })
    }

    /// Admits the stored bytes afresh: nothing runs on the word of an earlier check.
    async fn read(&self, digest: Digest, grant: &Grant) -> store::Result<Result<(SkillFile, Admitted), String>> {
        let bytes = self.store.skill_file(digest).await?.unwrap_or_default();
        let file = tokio::task::spawn_blocking(|| SkillFile::read(bytes)).await.ok();
        let Some(file) = file.filter(|file| file.manifest().digest == digest) else {
            return Ok(
                Err("its file in the store is missing or altered; remove the skill and add it again".to_owned()),
            );
        };
        let admitted =
            admit(file.manifest(), grant).map_err(|problems| problems.iter().map(ToString::to_string).collect());
        Ok(admitted.map(|admitted| (file, admitted)))
    }

    fn keep(&self, prepared: Prepared) -> Arc<Prepared> {
        let prepared = Arc::new(prepared);
        lock(&self.linked).insert(prepared.admitted().manifest().digest, prepared.clone());
        prepared
    }
}
