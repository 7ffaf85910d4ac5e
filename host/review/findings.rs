//! What in a policy deserves a second look, each with the command that tightens it.

use std::cmp::Reverse;

use serde::Serialize;

use super::{Standing, Subject, Usage};
use crate::artifact::Tool;
use crate::policy::mount::{CALLER, Mount};
use crate::policy::{Agent, Breadth, Exposure, Flow, Peer, Policy, Rule, Scope, Skill, quoted};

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
    #[serde(flatten)]
    pub standing: Standing,
}

/// The findings about one skill or peer.
struct Notes<'a> {
    found: &'a mut Vec<Finding>,
    agent: &'a Agent,
    flag: String,
    skill: Option<&'a str>,
    peer: Option<&'a str>,
    standing: Standing,
    /// Where this skill's findings begin in `found`.
    first: usize,
}

/// A mount that some version of a skill reads.
struct Reader<'a> {
    agent: &'a Agent,
    skill: &'a Skill,
    standing: Standing,
    tool: Tool,
    mount: Mount,
}

pub(super) fn find(subject: &Subject, only: Option<&Agent>, usage: Option<&Usage>) -> Vec<Finding> {
    let policy = &subject.policy;
    let mut found = Vec::new();
    let mut readers = Vec::new();
    for agent in subject.agents(None) {
        for version in policy.skills_of(agent.id).flat_map(|skill| subject.versions(skill)) {
            let skill = version.skill;
            let standing = version.standing;
            let read = version.policy.flows(skill).into_iter().filter(|flow| flow.effects.reads_private);
            readers.extend(
                read.filter_map(|flow| Some(Reader { agent, skill, standing, tool: flow.tool, mount: flow.mount? })),
            );
        }
    }
    readers.sort_by_key(|reader| reader.standing != Standing::default());
    for agent in subject.agents(only) {
        let flag = policy.agent_flag(agent);
        for skill in policy.skills_of(agent.id) {
            let mut notes = Notes { skill: Some(skill.name()), ..Notes::new(&mut found, agent, &flag) };
            for version in subject.versions(skill) {
                let flows = version.policy.flows(version.skill);
                notes.standing = version.standing;
                notes.exfiltration(&flows);
                notes.injection(version.skill, &flows);
                notes.wide_rules(&flows);
                notes.signature(policy, version.skill);
                notes.shared_mounts(policy, &flows, &readers);
            }
            notes.standing = Standing::default();
            usage.into_iter().for_each(|usage| notes.unused(skill, usage));
        }
        for peer in policy.peers_of(agent.id).filter(|peer| peer.enabled) {
            Notes { peer: Some(&peer.name), ..Notes::new(&mut found, agent, &flag) }.of_peer(policy, peer);
        }
    }
    found.sort_by_key(|finding| (Reverse(finding.severity), finding.kind));
    found
}

impl<'a> Notes<'a> {
    fn new(found: &'a mut Vec<Finding>, agent: &'a Agent, flag: &str) -> Self {
        Self {
            first: found.len(),
            found,
            agent,
            flag: flag.to_owned(),
            skill: None,
            peer: None,
            standing: Standing::default(),
        }
    }

    fn exfiltration(&mut self, flows: &[Flow]) {
        // What a service is told of its own data is no leak, unless it can be written elsewhere there, where others read.
        let can_leak = |from: &Flow, out: &Flow| {
            let is_elsewhere = from.only_url.is_none() || from.only_url != out.only_url;
            from.destination != out.destination
                || out.breadth == Some(Breadth::Hosts)
                || out.effects.changes && is_elsewhere
        };
        // A model is the likeliest way out to be wanted, so it comes last.
        let mut ways_out = Vec::from_iter(flows.iter().filter(|flow| flow.effects.sends));
        ways_out.sort_by_key(|flow| flow.is_model);
        let source_for = |out: &Flow| flows.iter().find(|from| from.effects.reads_private && can_leak(from, out));
        if let Some((from, out)) = ways_out.into_iter().find_map(|out| Some((source_for(out)?, out))) {
            let onward = if from.destination == out.destination { "elsewhere on" } else { "to" };
            let message = format!(
                "It can read {} through {}, and send data {onward} {} through {}.",
                from.destination, from.tool, out.destination, out.tool
            );
            self.add("exfiltration", Severity::High, message, self.close(out));
        }
    }

    fn injection(&mut self, skill: &Skill, flows: &[Flow]) {
        let hears_others = skill.exposure != Exposure::Hidden || flows.iter().any(|flow| flow.effects.reads_untrusted);
        let can_be_steered = hears_others && flows.iter().any(|flow| flow.is_model);
        if let Some(to) = flows.iter().find(|flow| flow.effects.changes && can_be_steered) {
            let message = format!(
                "Its model reads what others write, and could be talked into writing to {} through {}.",
                to.destination, to.tool
            );
            self.add("injection", Severity::High, message, self.close(to));
        }
    }

    /// The reader may be another skill, of any agent.
    fn shared_mounts(&mut self, policy: &Policy, flows: &[Flow], readers: &[Reader]) {
        let own_standing = self.standing;
        for (flow, written) in
            flows.iter().filter(|flow| flow.effects.changes).filter_map(|flow| Some((flow, flow.mount.as_ref()?)))
        {
            let overlaps = |read: &Mount| read.base.starts_with(&written.base) || written.base.starts_with(&read.base);
            let is_shared = |read: &Mount| read.below_caller.is_none() || written.below_caller.is_none();
            let Some(reader) = readers.iter().find(|reader| overlaps(&reader.mount) && is_shared(&reader.mount)) else {
                continue;
            };
            let sides = [
                (self.skill.unwrap_or_default(), flow.tool, written, self.agent),
                (reader.skill.name(), reader.tool, &reader.mount, reader.agent),
            ];
            let split = sides.into_iter().filter(|(_, _, mount, _)| mount.below_caller.is_none()).map(
                |(skill, tool, mount, agent)| {
                    let rule = quoted(&format!("{}={}", mount.name, mount.base.join(CALLER).display()));
                    format!("writ grant {skill} {tool} {rule}{}", policy.agent_flag(agent))
                },
            );
            let folder = written.base.display();
            let by = format!("{}/{}", reader.agent.name, reader.skill.name());
            let message = format!("What one caller writes in {folder}, another can read through {by}.");
            self.standing = if own_standing == Standing::default() { reader.standing } else { own_standing };
            self.add("shared-mount", Severity::Medium, message, Vec::from_iter(split).join(" && "));
        }
    }

    fn wide_rules(&mut self, flows: &[Flow]) {
        for to in flows {
            // A peer on a private network is a finding about that peer.
            if to.allow_private && to.peer.is_none() {
                let message =
                    format!("Through {}, it may reach {} on loopback or a private network.", to.tool, to.destination);
                self.add("private-network", Severity::Medium, message, self.close(to));
            }
            if let Some((breadth, rule)) = to.breadth.zip(to.rule.as_ref()) {
                let (severity, what) = match breadth {
                    Breadth::Hosts => (Severity::Medium, "many hosts"),
                    Breadth::Methods => (Severity::Medium, "every method"),
                    Breadth::Paths => (Severity::Low, "many paths"),
                };
                self.add("wildcard", severity, format!("Its rule `{rule}` allows {what}."), self.close(to));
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
        let agent = &self.agent.name;
        let name = skill.name();
        for tool in skill.grant.tools() {
            let rules = skill
                .grant
                .rules(tool)
                .filter(|_| tool.facts().has_many_rules)
                .unwrap_or_default()
                .iter()
                .map(Rule::text);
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
        let named = Vec::from_iter(callable.take(MAX_NAMED + 1));
        let name = &peer.name;
        let flag = self.flag.clone();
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

    /// The command that closes a flow.
    fn close(&self, flow: &Flow) -> String {
        self.revoke(flow.tool, flow.rule.as_deref().filter(|_| !flow.is_model))
    }

    fn revoke(&self, tool: Tool, rule: Option<&str>) -> String {
        let rule = rule.map(|rule| format!(" {}", quoted(rule))).unwrap_or_default();
        format!("writ revoke {} {tool}{rule}{}", self.skill.unwrap_or_default(), self.flag)
    }

    /// What was found of one version is not repeated for another.
    fn add(&mut self, kind: &'static str, severity: Severity, message: String, fix: String) {
        if self.found[self.first..].iter().all(|known| known.standing == self.standing || known.message != message) {
            let skill = self.skill.map(str::to_owned);
            let peer = self.peer.map(str::to_owned);
            let agent = self.agent.name.clone();
            let standing = self.standing;
            self.found.push(Finding { kind, severity, agent, skill, peer, message, fix, standing });
        }
    }
}

impl Finding {
    /// Such as `exfiltration: the skill main/search`.
    pub fn title(&self) -> String {
        let (what, name) =
            self.skill.as_deref().map_or(("peer", self.peer.as_deref().unwrap_or_default()), |name| ("skill", name));
        let standing = self.standing.label().map(|label| format!(" ({label})")).unwrap_or_default();
        format!("{}: the {what} {}/{name}{standing}", self.kind, self.agent)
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
