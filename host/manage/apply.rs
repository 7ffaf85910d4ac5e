//! Makes the host's policy that of a document, in one commit or not at all.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::change::Change;
use super::peering::check_key_is_free;
use super::readiness::{NotReady, is_there, not_ready};
use super::skills::check_settings;
use super::{
    Error, Host, PeerChanges, PolicyFile, Result, check_secret_name, grants, mcp_servers, output_file, peers, refuse,
};
use crate::artifact::{SkillFile, examples};
use crate::policy::document::{Document, Resolved};
use crate::policy::{Agent, Contents, Grant, GrantRequest, Granting, Policy, Release, Skill};
use crate::trust::Digest;

#[derive(Serialize, JsonSchema)]
pub struct Plan {
    pub applied: bool,
    /// In the document's terms, each starting with `+`, `-` or `~`.
    pub changes: Vec<String>,
    /// What goes, with its keys and stored data.
    pub removes: Vec<String>,
    /// All that takes `--yes`, each as a clause: what it removes, blocks, strands or sends elsewhere.
    pub consequences: Vec<String>,
    /// Of new token peers, by `agent/peer`. They are shown only this once.
    pub tokens: BTreeMap<String, String>,
    /// Every skill that cannot run under this policy, and every change that waits.
    pub not_ready: Vec<NotReady>,
    /// In a dry run, why applying it would be refused.
    pub refusal: Option<String>,
    /// Of the host's policy, as it was compared with the file.
    pub revision: i64,
}

#[derive(Clone, Copy)]
pub struct Mode {
    pub dry_run: bool,
    /// Change nothing unless every skill would then be ready, with nothing waiting.
    pub require_ready: bool,
    /// Change nothing unless the host's policy is still the one that a dry run saw.
    pub revision: Option<i64>,
}

type Files = HashMap<Digest, Arc<SkillFile>>;

/// A digest's file may be in the store, among the examples, or beside the policy.
pub async fn apply(host: &Host, file: &PolicyFile, mode: Mode) -> Result<Plan> {
    let document = &file.document(|warning| host.warn(warning))?;
    let limit = host.settings.limits.skill_file;
    if file.skills.iter().any(|file| file.bytes().len() > limit.bytes()) {
        return refuse(format!(
            "a skill's file is larger than {limit}; raise `skill_file` under [limits] in writ.toml"
        ));
    }
    let mut files: Files = file.skills.iter().map(|file| (file.manifest().digest, file.clone())).collect();
    let mut examples = examples::names().filter_map(examples::find);
    let mut lacking = Vec::new();
    for (skill, digest) in document.digests() {
        if !files.contains_key(&digest) && host.store.skill_file(digest).await?.is_some() {
            files.insert(digest, Arc::new(host.stored_file(digest).await?));
        }
        while !files.contains_key(&digest)
            && let Some(example) = examples.next()
        {
            files.insert(example.manifest().digest, Arc::new(example));
        }
        lacking.extend((!files.contains_key(&digest)).then(|| format!("{skill} ({})", digest.short())));
    }
    if !lacking.is_empty() {
        return refuse(format!(
            "this host does not have the file of {}; list each after the policy file. `writ skill export` writes them",
            lacking.join(", ")
        ));
    }
    for (name, options) in Vec::from_iter(document.model_options()) {
        super::models::check_holds_no_secret(host, options).await.map_err(at(&format!("models.{name}")))?;
    }
    for (name, text) in Vec::from_iter(document.mcp_server_texts()) {
        mcp_servers::check_holds_no_secret(host, &text).await.map_err(at(&format!("mcp_servers.{name}")))?;
    }
    let plan = |policy: &Policy, change: &mut Change| {
        if mode.revision.is_some_and(|seen| seen != policy.generation) {
            return refuse(
                "nothing was changed, because the host's policy has changed since the preview; preview again",
            );
        }
        let mut plan = make_plan(host, document, &files, policy, change)?;
        if mode.require_ready && !plan.not_ready.is_empty() {
            plan.refusal.get_or_insert_with(|| "not every skill would be ready".to_owned());
        }
        match &plan.refusal {
            Some(cause) if !mode.dry_run => {
                let skills = Vec::from_iter(plan.not_ready.iter().map(NotReady::to_string));
                refuse(format!("nothing was changed, because {cause}: {}", skills.join("; ")))
            }
            _ => Ok(plan),
        }
    };
    let (preview, _) = host.preview(plan).await?;
    let plan = match mode.dry_run || preview.changes.is_empty() {
        true => Plan { tokens: BTreeMap::new(), ..preview },
        false => Plan { applied: true, ..host.change(plan).await? },
    };
    plan.not_ready.iter().for_each(|skill| host.warn(skill.to_string()));
    Ok(plan)
}

fn make_plan(host: &Host, document: &Document, files: &Files, old: &Policy, change: &mut Change) -> Result<Plan> {
    let release_of = |digest: Digest| {
        let release = files.get(&digest).and_then(|file| super::release_of(file).ok());
        release.ok_or_else(|| "its file is refused; see `writ inspect FILE`".to_owned())
    };
    let Resolved { mut contents, tokens } =
        document.resolve(old, &host.master, Some(&release_of)).map_err(Error::Refused)?;
    let staged = Policy::new(Contents { skills: Vec::new(), ..contents.clone() });
    for skill in &mut contents.skills {
        let agent = staged.agent(skill.agent).expect("a resolved skill has its agent");
        let place = format!("agents.{}.skills.{}", agent.name, skill.name());
        *skill = check_skill(host, &staged, agent, old.skill(skill.id).map(Arc::as_ref), skill).map_err(at(&place))?;
    }
    for (skill, before) in contents.skills.iter().filter_map(|skill| Some((skill, old.skill(skill.id)?))) {
        let lost = before.grant.confirmations_lost_in(&skill.grant);
        change.losses.extend(lost.map(|(tool, rule)| {
            format!("nobody would be asked any longer before {} uses its {tool} rule `{}`", skill.name(), rule.text())
        }));
        let is_switched_off = skill.proposed().is_unguarded() && !before.proposed().is_unguarded();
        change.losses.extend(is_switched_off.then(|| format!("the guard of {} would be off", skill.name())));
    }
    contents.keep_approvals_of(old);
    let Contents { generation, secrets, api_keys, approval_pins, .. } = std::mem::take(&mut change.draft);
    change.draft = Contents { generation, secrets, api_keys, approval_pins, ..contents };

    let removes = record_removals(old, &staged, change);
    if !removes.is_empty() {
        change.losses.push(format!("it would remove {}, with their keys and stored data", removes.join(", ")));
    }
    change.losses.extend(old.trust.safeguards_lost_in(&staged.trust));
    change.losses.extend(old.programs_added_in(&staged).map(|(server, program)| {
        format!("the {} would run `{}` outside the sandbox", server.label(), program.command_line())
    }));
    let outcome = change.outcome();
    let new = &outcome.policy;
    for agent in new.agents() {
        record_agent(host, old, new, agent, files, change)?;
    }
    for model in new.models().filter(|model| old.model(&model.name) != Some(model)) {
        super::models::check(host, model).map_err(at(&format!("models.{}", model.name)))?;
        change.record_model(model);
    }
    for server in new.mcp_servers().filter(|server| old.mcp_server(&server.name) != Some(server)) {
        mcp_servers::check_addresses(host, server).map_err(at(&format!("mcp_servers.{}", server.name)))?;
        change.record_mcp_server("add", server);
    }
    let [before, after] = [old, new].map(|policy| Document::of(policy, &host.settings.limits, &[]));
    for line in before.host_changes_to(&after) {
        change.record_of_host("policy.set", line);
    }
    let changes = before.changes_to(&after);
    change.record_of_host("policy.apply", format!("changes={}", changes.len()));
    let tokens = tokens.into_iter().map(|(peer, token)| (peer, token.expose().to_owned())).collect();
    let not_ready = not_ready(new, None);
    let refusal = new_missing_folder(old, new).map(|folder| format!("{} cannot be mounted", folder.display()));
    let consequences = outcome.consequences;
    Ok(Plan { applied: false, changes, removes, consequences, tokens, not_ready, refusal, revision: old.generation })
}

/// A folder that is gone under a rule which the skill already had is no fault of the file's.
fn new_missing_folder(old: &Policy, new: &Policy) -> Option<PathBuf> {
    let folders = |skill: &Skill| {
        let versions = [skill.clone(), skill.proposed()];
        // A tool that is declared and not imported has no flows, and its rules are checked all the same.
        let flows =
            versions.into_iter().flat_map(|it| new.flows(&Skill { imported: it.grant.tools().collect(), ..it }));
        Vec::from_iter(flows.filter_map(|flow| Some(flow.mount?.base)))
    };
    let skills = new.agents().flat_map(|agent| new.skills_of(agent.id));
    let mut added = skills.flat_map(|skill| {
        let known = old.skill(skill.id).map(|known| folders(known)).unwrap_or_default();
        folders(skill).into_iter().filter(move |folder| !known.contains(folder))
    });
    added.find(|folder| !is_there(folder))
}

/// A missing folder passes here, so that the plan can name every skill that lacks one.
fn planned_folder(path: &Path) -> std::result::Result<PathBuf, String> {
    if path.exists() { grants::real_folder(path) } else { Ok(output_file::resolve(path)) }
}

/// Puts what is new in a skill through the checks of `skill add` and `grant`.
fn check_skill(host: &Host, staged: &Policy, agent: &Agent, installed: Option<&Skill>, skill: &Skill) -> Result<Skill> {
    check_settings(skill)?;
    let granting = Granting { policy: staged, agent, protected: &host.protected(), real_folder: planned_folder };
    let known = installed.map(|installed| [installed.release(), installed.proposed().release()]);
    let check = |release: Release| {
        if let Some(same) = known.iter().flatten().find(|known| known.is_same_as(&release)) {
            return Ok(same.clone());
        }
        let is_new_file = known.iter().flatten().all(|known| known.digest != release.digest);
        if let Some(need) = staged.trust.objection(release.digest, release.signer).filter(|_| is_new_file) {
            return refuse(need.problem(skill.name(), "").message);
        }
        let mut rebuilt = Skill::new(agent.id, Release { grant: Grant::default(), ..release.clone() });
        for tool in release.grant.tools() {
            rebuilt.grant.add(tool, []);
            for rule in release.grant.rules(tool).unwrap_or_default() {
                let request = GrantRequest {
                    tool,
                    rules: vec![rule.text().to_owned()],
                    terms: rule.terms.clone(),
                    replace: true,
                };
                granting.grant(&mut rebuilt, &request).map_err(Error::Refused)?;
            }
        }
        Ok(rebuilt.release())
    };
    let pending = skill.pending.clone().map(|pending| check(*pending).map(Box::new)).transpose()?;
    Ok(Skill { pending, pending_exposure: skill.pending_exposure, ..skill.with(check(skill.release())?) })
}

/// Records what is new in an agent, and puts its changed peers through the checks of `peer set`.
fn record_agent(
    host: &Host,
    old: &Policy,
    new: &Policy,
    agent: &Agent,
    files: &Files,
    change: &mut Change,
) -> Result<()> {
    let event = |is_known: bool, what: &str| format!("{what}.{}", if is_known { "set" } else { "add" });
    if old.agent(agent.id).is_none_or(|known| **known != *agent) {
        change.record(&event(old.agent(agent.id).is_some(), "agent"), agent).detail = Some(format!(
            "inbound={} outbound={} fingerprint={}",
            agent.inbound,
            agent.outbound,
            agent.public_key.fingerprint()
        ));
    }
    for skill in new.skills_of(agent.id) {
        let known = old.skill(skill.id);
        if known.is_none_or(|known| !known.is_stored_as(skill)) {
            change
                .files
                .extend([skill.digest, skill.proposed().digest].iter().filter_map(|digest| files.get(digest)).cloned());
            change.record_skill(&event(known.is_some(), "skill"), agent, skill).detail = Some(format!(
                "granted=[{}] exposure={} guard={}",
                skill.grant,
                skill.exposure.name(),
                skill.guard().name()
            ));
        }
    }
    for peer in new.peers_of(agent.id).filter(|peer| old.peer(peer.id) != Some(peer)) {
        let mut put = || {
            check_key_is_free(new, agent, peer.key, Some(peer))?;
            peer.remote.iter().flat_map(|remote| &remote.secret).try_for_each(|name| check_secret_name(name))?;
            let event = event(old.peer(peer.id).is_some(), "peer");
            peers::put_changed_peer(host, &event, new, agent, peer.as_ref().clone(), &PeerChanges::default(), change)
        };
        put().map_err(at(&format!("agents.{}.peers.{}", agent.name, peer.name)))?;
    }
    Ok(())
}

/// Returns what loses data by it.
fn record_removals(old: &Policy, new: &Policy, change: &mut Change) -> Vec<String> {
    let kept_skills: HashSet<_> = change.draft.skills.iter().map(|skill| skill.id).collect();
    let mut removes = Vec::new();
    for agent in old.agents() {
        if new.agent(agent.id).is_none() {
            change.record("agent.remove", agent);
            removes.push(format!("the agent {}", agent.name));
            continue;
        }
        for skill in old.skills_of(agent.id).filter(|skill| !kept_skills.contains(&skill.id)) {
            change.record_skill("skill.remove", agent, skill);
            removes.push(format!("the skill {}/{}", agent.name, skill.name()));
        }
        for peer in old.peers_of(agent.id).filter(|peer| new.peer(peer.id).is_none()) {
            change.record("peer.remove", agent).peer = Some(peer.name.clone());
            removes.push(format!("the peer {}/{}", agent.name, peer.name));
        }
    }
    for model in old.models().filter(|model| new.model(&model.name).is_none()) {
        change.record_of_host("model.remove", format!("name={}", model.name));
    }
    for server in old.mcp_servers().filter(|server| new.mcp_server(&server.name).is_none()) {
        change.record_mcp_server("remove", server);
    }
    removes
}

fn at(place: &str) -> impl FnOnce(Error) -> Error {
    move |error| Error::Refused(format!("{place}: {error}"))
}
