//! The skills that this process has linked, by digest.
//!
//! A request may load one from the cache. Only [`Library::refresh`], which no request calls, compiles.
//!
//! A linked skill holds a file descriptor, so only the most recently used ones stay linked.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::process::{Resource, getrlimit};
use tokio::sync::watch;

use super::lock;
use crate::a2a::text::escape_line;
use crate::a2a::{Reason, Refusal};
use crate::artifact::SkillFile;
use crate::policy::{Admitted, Caller, Grant, Policy, Skill, admit};
use crate::sandbox::{Prepared, Sandbox};
use crate::store::{self, Store};
use crate::trust::Digest;

pub(super) struct Library {
    store: Arc<Store>,
    sandbox: Arc<Sandbox>,
    /// Each with the time of its last use.
    linked: Mutex<HashMap<Digest, (Arc<Prepared>, Instant)>>,
    /// So that many first calls read a file once.
    loading: tokio::sync::Mutex<()>,
    /// The policy of the last refresh that has ended.
    refreshed: watch::Sender<Option<Arc<Policy>>>,
    /// Whether a refresh that left nothing out has ended. Until then, an entry of the cache may not load.
    has_linked_all: AtomicBool,
}

impl Library {
    pub fn new(store: Arc<Store>, sandbox: Arc<Sandbox>) -> Self {
        Self {
            store,
            sandbox,
            linked: Mutex::default(),
            loading: tokio::sync::Mutex::default(),
            refreshed: watch::Sender::new(None),
            has_linked_all: AtomicBool::new(false),
        }
    }

    /// The earlier version that a new task runs on while `wanted`, which was added elsewhere, is being compiled here.
    /// If today's policy allows none, the call waits for the compiler, as it would in the queue.
    pub async fn stand_in(&self, policy: &Policy, caller: &Caller, wanted: &Skill) -> Option<Digest> {
        let is_ready = |digest: Digest| self.linked(digest).is_some() || self.sandbox.is_compiled(digest);
        if is_ready(wanted.digest) {
            return None;
        }
        let mut refreshed = self.refreshed.subscribe();
        let earlier = refreshed.borrow().as_ref().and_then(|earlier| Some(earlier.skill(wanted.id)?.digest));
        let earlier =
            earlier.filter(|digest| is_ready(*digest) && policy.permit_version(caller, wanted.id, *digest).is_ok());
        if earlier.is_none() {
            let has_tried =
                refreshed.wait_for(|done| done.as_ref().is_none_or(|done| done.generation >= policy.generation));
            let _ = tokio::time::timeout(self.sandbox.limits().queue_timeout.duration(), has_tried).await;
        }
        earlier
    }

    /// The file of a version that the policy has permitted.
    pub async fn get(&self, version: &Skill) -> Result<Arc<Prepared>, Refusal> {
        match self.linked(version.digest) {
            Some(prepared) => Ok(prepared),
            None => Box::pin(self.load(version, version.digest)).await,
        }
    }

    /// Links every file that a call may need, compiling it if it must, and lets go of the rest. In a `hurry`, it leaves
    /// out those that a call can load from the cache.
    pub async fn refresh(&self, policy: &Arc<Policy>, hurry: bool) -> store::Result<()> {
        let unfinished = self.store.unfinished().await?;
        let older = unfinished.iter().filter_map(|tasks| policy.version(tasks.skill, tasks.digest));
        let wanted: Vec<_> = policy.all_skills().chain(older).filter(|skill| skill.has_its_tools()).collect();
        let digests: HashSet<Digest> = wanted.iter().map(|skill| skill.digest).collect();
        let leaves_out_nothing = !hurry || wanted.is_empty();
        for skill in wanted {
            let digest = skill.digest;
            let (is_linked, is_full) = {
                let linked = lock(&self.linked);
                (linked.contains_key(&digest), linked.len() >= most_linked())
            };
            if !is_linked
                && !((hurry || is_full) && self.sandbox.is_compiled(digest))
                && let Err(cause) = self.prepare(skill, digest).await?
            {
                tracing::error!("the skill {} ({}) cannot run: {}", skill.name(), digest.short(), escape_line(&cause));
            }
        }
        self.has_linked_all.fetch_or(leaves_out_nothing, Ordering::Relaxed);
        self.refreshed.send_replace(Some(policy.clone()));
        lock(&self.linked).retain(|digest, _| digests.contains(digest));
        Ok(())
    }

    /// Keeps the compiled code of every version that is installed, waits for approval or may still have tasks.
    pub async fn prune_cache(&self, policy: &Policy) {
        let mut needed = HashSet::new();
        for skill in policy.all_skills() {
            needed.insert(skill.digest);
            needed.extend(skill.pending.is_some().then(|| skill.proposed().digest));
            needed.extend(skill.retired.iter().map(|retired| retired.digest));
        }
        let sandbox = self.sandbox.clone();
        // A panic has been reported where it happened.
        let _ = tokio::task::spawn_blocking(move || sandbox.prune_cache(&needed)).await;
    }

    /// Whether calls would have to wait for the compiler: at the start, or while it works on a server's only skills. One
    /// more skill does not count, since all servers would then turn away the calls to every other at once.
    pub fn is_compiling(&self, policy: &Policy) -> bool {
        let is_behind = self.refreshed.borrow().as_ref().is_none_or(|done| done.generation < policy.generation);
        let runnable = Vec::from_iter(policy.all_skills().filter(|skill| skill.has_its_tools()));
        let is_compiled = |digest| self.sandbox.is_compiled(digest);
        let had_none =
            self.refreshed.borrow().iter().flat_map(|done| done.all_skills()).all(|skill| !skill.has_its_tools());
        !self.has_linked_all.load(Ordering::Relaxed)
            || is_behind && had_none && runnable.iter().any(|skill| !is_compiled(skill.digest))
    }

    fn linked(&self, digest: Digest) -> Option<Arc<Prepared>> {
        let mut linked = lock(&self.linked);
        let (prepared, used) = linked.get_mut(&digest)?;
        *used = Instant::now();
        Some(prepared.clone())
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
        let mut linked = lock(&self.linked);
        if linked.len() >= most_linked()
            && let Some(oldest) = linked.iter().min_by_key(|(_, (_, used))| *used).map(|(digest, _)| *digest)
        {
            linked.remove(&oldest);
        }
        linked.insert(prepared.admitted().manifest().digest, (prepared.clone(), Instant::now()));
        prepared
    }
}

/// Connections get half of the process's descriptors, and linked skills a quarter. The rest is for the store and the tools.
fn most_linked() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |descriptors| (descriptors / 4).max(1) as usize)
}
