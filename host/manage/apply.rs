//! Makes the host's policy that of a document, in one commit or not at all.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::change::Change;
use super::{grants, peers};

use super::peering::check_key_is_free;
use super::secrets::check_secret_name;
use super::skills::check_settings;
use super::{Error, GrantRequest, Host, PeerChanges, Result, Terms, refuse};
use crate::artifact::{SkillFile, examples};
use crate::policy::document::{Document, Resolved};
use crate::policy::network::Reach;
use crate::policy::{Agent, Contents, Grant, Policy, Release, Skill};
use crate::store::Edit;
use crate::trust::Digest;

#[derive(Clone, Copy, PartialEq)]
pub enum Applying {
    DryRun,
    /// Refuses a plan that removes an agent, a skill or a peer.
    Keeping,
    Removing,
}

#[derive(Serialize)]
pub struct Plan {
    pub applied: bool,
    /// In the document's terms, each starting with `+`, `-` or `~`.
    pub changes: Vec<String>,
    /// What goes, with its keys and stored data.
    pub removes: Vec<String>,
    /// Of new token peers, by `agent/peer`. They are shown only this once.
    pub tokens: BTreeMap<String, String>,
}

type Files = HashMap<Digest, Arc<SkillFile>>;

/// A digest's file may be in the store, among the examples, or in `given`.
pub async fn apply(host: &Host, document: &Document, given: Vec<Arc<SkillFile>>, how: Applying) -> Result<Plan> {
    let mut files: Files = given.into_iter().map(|file| (file.manifest().digest, file)).collect();
    let mut examples = examples::names().filter_map(examples::find);
    for digest in document.digests() {
        if !files.contains_key(&digest) && host.store.skill_file(digest).await?.is_some() {
            files.insert(digest, Arc::new(host.stored_file(digest).await?));
        }
        while !files.contains_key(&digest)
            && let Some(example) = examples.next()
        {
            files.insert(example.manifest().digest, Arc::new(example));
        }
    }
    let plan = make_plan(host, document, &files, &host.policy().await?, &mut Change::default())?;
    if how == Applying::DryRun || plan.changes.is_empty() {
        return Ok(Plan { tokens: BTreeMap::new(), ..plan });
    }
    host.change(|policy, change| {
        let plan = make_plan(host, document, &files, policy, change)?;
        if how == Applying::Keeping && !plan.removes.is_empty() {
            let removes = plan.removes.join(", ");
            return refuse(format!(
                "this would remove {removes}, with their keys and stored data; add --yes to do that"
            ));
        }
        change.record_of_host("policy.apply", format!("changes={}", plan.changes.len()));
        Ok(Plan { applied: true, ..plan })
    })
    .await
}

fn make_plan(host: &Host, document: &Document, files: &Files, old: &Policy, change: &mut Change) -> Result<Plan> {
    let release_of = |digest: Digest| {
        let file = files.get(&digest).ok_or("this host does not have its file; give that behind the policy's")?;
        super::release_of(file).map_err(|_| "its file is refused; see `writ inspect FILE`".to_owned())
    };
    let Resolved { mut contents, tokens } =
        document.resolve(old, &host.master, Some(&release_of)).map_err(Error::Refused)?;
    let staged = Policy::new(Contents { skills: Vec::new(), ..contents.clone() });
    for skill in &mut contents.skills {
        let agent = staged.agent(skill.agent).expect("a resolved skill has its agent");
        let (place, installed) =
            (format!("agents.{}.skills.{}", agent.name, skill.name()), old.skill(skill.id).map(Arc::as_ref));
        let checked = check_skill(host, &staged, agent, installed, skill).map_err(at(&place))?;
        *skill = staged.trust.settle(&agent.name, installed, checked);
    }
    let new = Policy::new(contents);

    let removes = remove_the_rest(old, &new, change);
    for agent in new.agents() {
        put_agent(host, old, &new, agent, files, change)?;
    }
    for model in new.models().filter(|model| old.model(&model.name) != Some(model)) {
        let place = format!("models.{}", model.name);
        model.secret.iter().try_for_each(|name| check_secret_name(name)).map_err(at(&place))?;
        let checked = host.egress()?.check(model.url.as_str(), Reach::of(model.allow_private));
        checked.map_err(|denial| Error::Refused(format!("{place}: its URL is not allowed: {denial}")))?;
        change.put_model(model);
    }
    change.edits.extend(new.default_agent().map(|agent| Edit::SetDefaultAgent(agent.id)));
    change.edits.push(Edit::SetTrust(new.trust.clone()));

    let changes = Document::of(old, &host.settings.limits).changes_to(&Document::of(&new, &host.settings.limits));
    for line in changes.iter().filter(|line| line[2..].starts_with("trust") || line[2..].starts_with("default_agent")) {
        change.record_of_host("policy.set", line.clone());
    }
    let tokens = tokens.into_iter().map(|(peer, token)| (peer, token.expose().to_owned())).collect();
    Ok(Plan { applied: false, changes, removes, tokens })
}

/// Puts what is new in a skill through the checks of `skill add` and `grant`.
fn check_skill(host: &Host, staged: &Policy, agent: &Agent, installed: Option<&Skill>, skill: &Skill) -> Result<Skill> {
    check_settings(skill)?;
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
                let terms = Terms { secret: rule.secret.clone(), allow_private: rule.allow_private };
                grants::add_grant(
                    host,
                    staged,
                    agent,
                    &mut rebuilt,
                    &GrantRequest { tool, rules: vec![rule.text().to_owned()], terms },
                )?;
            }
        }
        Ok(rebuilt.release())
    };
    let pending = skill.pending.clone().map(|pending| check(*pending).map(Box::new)).transpose()?;
    Ok(Skill { pending, ..skill.with(check(skill.release())?) })
}

fn put_agent(host: &Host, old: &Policy, new: &Policy, agent: &Agent, files: &Files, change: &mut Change) -> Result<()> {
    let event = |is_known: bool, what: &str| format!("{what}.{}", if is_known { "set" } else { "add" });
    if old.agent(agent.id).is_none_or(|known| **known != *agent) {
        change.put_agent(&event(old.agent(agent.id).is_some(), "agent"), agent).detail = Some(format!(
            "inbound={} outbound={} fingerprint={}",
            agent.inbound,
            agent.outbound,
            agent.public_key.fingerprint()
        ));
    }
    for skill in new.skills_of(agent.id) {
        let known = old.skill(skill.id);
        if known.is_none_or(|known| **known != Skill { needs: known.needs.clone(), ..Skill::clone(skill) }) {
            let proposed = skill.proposed();
            change.edits.push(Edit::AddFile(files[&proposed.digest].clone()));
            change.edits.extend(files.get(&skill.digest).cloned().map(Edit::AddFile));
            change.put_skill(&event(known.is_some(), "skill"), agent, skill).detail =
                Some(format!("granted=[{}] exposure={}", skill.grant, skill.exposure.name()));
            change.compile.extend([Skill::clone(skill), proposed]);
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
fn remove_the_rest(old: &Policy, new: &Policy, change: &mut Change) -> Vec<String> {
    let mut removes = Vec::new();
    for agent in old.agents() {
        if new.agent(agent.id).is_none() {
            change.edits.push(Edit::RemoveAgent(agent.id));
            change.record("agent.remove", agent);
            removes.push(format!("the agent {}", agent.name));
            continue;
        }
        for skill in old.skills_of(agent.id).filter(|skill| new.skill(skill.id).is_none()) {
            change.edits.push(Edit::RemoveSkill(skill.id));
            change.record_skill("skill.remove", agent, skill);
            removes.push(format!("the skill {}/{}", agent.name, skill.name()));
        }
        for peer in old.peers_of(agent.id).filter(|peer| new.peer(peer.id).is_none()) {
            change.edits.push(Edit::RemovePeer(peer.id));
            change.record("peer.remove", agent).peer = Some(peer.name.clone());
            removes.push(format!("the peer {}/{}", agent.name, peer.name));
        }
    }
    for model in old.models().filter(|model| new.model(&model.name).is_none()) {
        change.edits.push(Edit::RemoveModel(model.name.clone()));
        change.record_of_host("model.remove", format!("name={}", model.name));
    }
    removes
}

fn at(place: &str) -> impl FnOnce(Error) -> Error {
    move |error| Error::Refused(format!("{place}: {error}"))
}
