//! What in a policy deserves a second look, each with the command that tightens it.

use std::cmp::Reverse;

use serde::Serialize;

use super::destination::{Destination, destinations};
use super::{Subject, Usage};
use crate::artifact::Tool;
use crate::policy::rules::mount::{CALLER, Mount};
use crate::policy::rules::quoted;
use crate::policy::rules::url::Pattern;
use crate::policy::{Agent, Exposure, Peer, Policy, Rule, Scope, Skill};

/// More than these are not spelled out in a command.
const MAX_NAMED: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
}

#[derive(Serialize)]
pub struct Finding {
    /// Stable: programs switch on it.
    pub kind: &'static str,
    pub severity: Severity,
    pub agent: String,
    pub skill: Option<String>,
    pub peer: Option<String>,
    pub message: String,
    pub fix: String,
}

/// The findings about one skill or peer.
struct Notes<'a> {
    found: &'a mut Vec<Finding>,
    agent: &'a Agent,
    flag: String,
    skill: Option<&'a str>,
    peer: Option<&'a str>,
}

/// A mount that a skill reads.
struct Reader<'a> {
    agent: &'a Agent,
    skill: &'a Skill,
    mount: Mount<'a>,
}

pub(super) fn find(subject: &Subject, only: Option<&Agent>, usage: Option<&Usage>) -> Vec<Finding> {
    let (policy, mut found, mut readers) = (&subject.policy, Vec::new(), Vec::new());
    for agent in subject.agents(None) {
        for skill in policy.skills_of(agent.id) {
            readers.extend(mounts(skill, Tool::FsRead).map(|mount| Reader { agent, skill, mount }));
        }
    }
    for agent in subject.agents(only) {
        for skill in policy.skills_of(agent.id) {
            let mut notes = Notes {
                found: &mut found,
                agent,
                flag: policy.agent_flag(agent),
                skill: Some(skill.name()),
                peer: None,
            };
            let reached = destinations(policy, skill);
            notes.combinations(skill, &reached);
            notes.shared_mounts(policy, skill, &readers);
            notes.wide_rules(&reached);
            notes.signature(policy, skill);
            usage.into_iter().for_each(|usage| notes.unused(skill, usage));
        }
        for peer in policy.peers_of(agent.id).filter(|peer| peer.enabled) {
            Notes { found: &mut found, agent, flag: policy.agent_flag(agent), skill: None, peer: Some(&peer.name) }
                .of_peer(policy, peer);
        }
    }
    found.sort_by_key(|finding| (Reverse(finding.severity), finding.kind));
    found
}

impl Notes<'_> {
    fn combinations(&mut self, skill: &Skill, reached: &[Destination]) {
        // What a service is told of its own data is no leak. A model is the likeliest way out to be wanted, so it comes last.
        let mut ways_out = Vec::from_iter(reached.iter().filter(|to| to.leaves_the_host()));
        ways_out.sort_by_key(|to| to.tool == Tool::Llm);
        let leak = ways_out
            .iter()
            .find_map(|out| Some((reached.iter().find(|from| from.is_private() && from.name != out.name)?, out)));
        if let Some((from, out)) = leak {
            let message = format!(
                "It can read {} through {}, and send data to {} through {}.",
                from.name, from.tool, out.name, out.tool
            );
            self.add(
                "exfiltration",
                Severity::High,
                message,
                self.revoke(out.tool, out.rule.as_deref().filter(|_| out.tool != Tool::Llm)),
            );
        }
        let has = |tool: Tool| reached.iter().any(|to| to.tool == tool);
        let hears_peers = skill.exposure != Exposure::Hidden || has(Tool::A2aSend);
        if let Some(to) = reached.iter().find(|to| to.is_written() && has(Tool::Llm) && hears_peers) {
            let message = format!(
                "Its model reads what peers write, and could be talked into writing to {} through {}.",
                to.name, to.tool
            );
            self.add("injection", Severity::High, message, self.revoke(to.tool, to.rule.as_deref()));
        }
    }

    /// The reader may be another skill, of any agent.
    fn shared_mounts(&mut self, policy: &Policy, skill: &Skill, readers: &[Reader]) {
        for written in mounts(skill, Tool::FsWrite) {
            let overlaps = |read: &Mount| read.base.starts_with(written.base) || written.base.starts_with(read.base);
            let is_shared = |read: &Mount| read.below_caller.is_none() || written.below_caller.is_none();
            let Some(reader) = readers.iter().find(|reader| overlaps(&reader.mount) && is_shared(&reader.mount)) else {
                continue;
            };
            let sides = [
                (skill, Tool::FsWrite, &written, self.agent),
                (reader.skill, Tool::FsRead, &reader.mount, reader.agent),
            ];
            let split = sides.into_iter().filter(|(_, _, mount, _)| mount.below_caller.is_none()).map(
                |(skill, tool, mount, agent)| {
                    let rule = quoted(&format!("{}={}", mount.name, mount.base.join(CALLER).display()));
                    format!("writ grant {} {tool} {rule}{}", skill.name(), policy.agent_flag(agent))
                },
            );
            let (folder, by) = (written.base.display(), format!("{}/{}", reader.agent.name, reader.skill.name()));
            let message = format!("What one caller writes in {folder}, another can read through {by}.");
            self.add("shared-mount", Severity::Medium, message, Vec::from_iter(split).join(" && "));
        }
    }

    fn wide_rules(&mut self, reached: &[Destination]) {
        for to in reached.iter().filter(|to| matches!(to.tool, Tool::Http | Tool::Llm)) {
            let fix = self.revoke(to.tool, to.rule.as_deref().filter(|_| to.tool == Tool::Http));
            if to.allow_private {
                let message =
                    format!("Through {}, it may reach {} on loopback or a private network.", to.tool, to.name);
                self.add("private-network", Severity::Medium, message, fix.clone());
            }
            if let Some(rule) = to.rule.as_deref().filter(|rule| rule.contains('*')) {
                let (severity, what) = match Pattern::parse(rule) {
                    Ok(pattern) if pattern.origin().contains('*') => (Severity::Medium, "many hosts"),
                    _ if rule.starts_with('*') => (Severity::Medium, "every method"),
                    _ => (Severity::Low, "many paths"),
                };
                self.add("wildcard", severity, format!("Its rule `{rule}` allows {what}."), fix);
            }
        }
    }

    fn signature(&mut self, policy: &Policy, skill: &Skill) {
        if policy.trust.publisher_of(skill.signer).is_none() {
            let untrusted = |signer| format!("Its signer {signer} is no trusted publisher.");
            let message = skill.signer.map_or("Nobody has signed it.".to_owned(), untrusted);
            self.add("unsigned", Severity::Low, message, "writ publisher require signatures".to_owned());
        }
    }

    fn unused(&mut self, skill: &Skill, usage: &Usage) {
        let how_long = if usage.days == 0 { "at all".to_owned() } else { format!("for {} days", usage.days) };
        let (agent, name) = (&self.agent.name, skill.name());
        for tool in skill.grant.tools() {
            let has_many = matches!(tool, Tool::Http | Tool::FsRead | Tool::FsWrite | Tool::A2aSend);
            let rules = skill.grant.rules(tool).filter(|_| has_many).unwrap_or_default().iter().map(Rule::text);
            if usage.is_unused(agent, name, tool, None) {
                self.add(
                    "unused",
                    Severity::Low,
                    format!("It has not used {tool} {how_long}."),
                    self.revoke(tool, None),
                );
                continue;
            }
            for rule in rules.filter(|rule| usage.is_unused(agent, name, tool, Some(rule))) {
                let message = format!("It has not used its {tool} rule `{rule}` {how_long}.");
                self.add("unused", Severity::Low, message, self.revoke(tool, Some(rule)));
            }
        }
    }

    fn of_peer(&mut self, policy: &Policy, peer: &Peer) {
        let callable = policy.callable_skills(peer.agent, Some(peer)).map(|skill| skill.name());
        let (named, name, flag) = (Vec::from_iter(callable.take(MAX_NAMED + 1)), &peer.name, self.flag.clone());
        if peer.anonymous {
            let message =
                "Anyone who can reach the agent may call the skills in this peer's scope, with no credential.";
            self.add("anonymous", Severity::High, message.to_owned(), format!("writ peer disable {name}{flag}"));
        }
        if peer.allow_private {
            let message = "It, and the webhooks that it names, may be on loopback or a private network.".to_owned();
            self.add(
                "private-network",
                Severity::Medium,
                message,
                format!("writ peer set {name} --allow-private=false{flag}"),
            );
        }
        if peer.scope.0.contains(Scope::EVERY_SKILL) && peer.kind() != "outbound" {
            let scope =
                if named.len() > MAX_NAMED { "SKILL,SKILL".to_owned() } else { format!("'{}'", named.join(",")) };
            let message = "Its scope `*` has every skill that is exposed, now or later.".to_owned();
            self.add("wildcard", Severity::Low, message, format!("writ peer set {name} --scope {scope}{flag}"));
        }
    }

    fn revoke(&self, tool: Tool, rule: Option<&str>) -> String {
        let rule = rule.map(|rule| format!(" {}", quoted(rule))).unwrap_or_default();
        format!("writ revoke {} {tool}{rule}{}", self.skill.unwrap_or_default(), self.flag)
    }

    fn add(&mut self, kind: &'static str, severity: Severity, message: String, fix: String) {
        let (skill, peer) = (self.skill.map(str::to_owned), self.peer.map(str::to_owned));
        self.found.push(Finding { kind, severity, agent: self.agent.name.clone(), skill, peer, message, fix });
    }
}

impl Finding {
    /// Such as `exfiltration: the skill main/search`.
    pub fn title(&self) -> String {
        let (what, name) =
            self.skill.as_deref().map_or(("peer", self.peer.as_deref().unwrap_or_default()), |name| ("skill", name));
        format!("{}: the {what} {}/{name}", self.kind, self.agent)
    }
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

fn mounts(skill: &Skill, tool: Tool) -> impl Iterator<Item = Mount<'_>> {
    skill.grant.rules(tool).filter(|_| skill.imported.contains(&tool)).unwrap_or_default().iter().filter_map(Mount::of)
}
