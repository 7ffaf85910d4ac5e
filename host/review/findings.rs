//! What in a policy deserves a second look, and which of that a reviewer has accepted.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::fixes::Fixer;
use super::{Standing, Subject, Usage};
use crate::artifact::Tool;
use crate::policy::mount::{CALLER, Mount};
use crate::policy::{
    Acceptance, Agent, Breadth, Exposure, FindingKind, Flow, Guard, McpServer, Party, Peer, Policy, Risk, Rule, Scope,
    Skill, quoted,
};

/// More than these are not spelled out in a command.
pub(super) const MAX_NAMED: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
}

#[derive(Serialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub severity: Severity,
    pub agent: String,
    pub skill: Option<String>,
    pub peer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcp_server: Option<String>,
    pub message: String,
    /// The narrowest command that ends it and leaves the skill able to run, or else the one that accepts it.
    pub fix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<Acceptance>,
    /// Why it is back although it was accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lapsed: Option<String>,
    #[serde(flatten)]
    pub standing: Standing,
}

/// The findings about one peer, one MCP server, or one version of a skill.
struct Notes<'a> {
    /// With those about the skill's versions that came before.
    found: &'a mut Vec<Finding>,
    subject: &'a Subject,
    policy: &'a Policy,
    agent: &'a Agent,
    party: Party<'a>,
    standing: Standing,
}

/// A mount that some version of a skill reads.
struct Reader<'a> {
    agent: &'a Agent,
    skill: &'a Skill,
    standing: Standing,
    tool: Tool,
    mount: Mount,
}

/// The gravest first, accepted or not.
pub(super) fn find(subject: &Subject, only: Option<&Agent>, usage: Option<&Usage>) -> Vec<Finding> {
    let readers = readers(subject);
    let mut all = Vec::new();
    for agent in subject.agents(only) {
        for skill in subject.policy.skills_of(agent.id) {
            let mut found = Vec::new();
            for version in subject.versions(skill) {
                let policy = version.policy;
                let skill = version.skill;
                let standing = version.standing;
                let flows = policy.flows(skill);
                let fixer = Fixer { decider: subject.decider(policy), agent, skill, usage };
                let mut notes =
                    Notes { found: &mut found, subject, policy, agent, party: Party::Skill(skill), standing };
                notes.dangerous_flows(&fixer, &flows);
                notes.wide_rules(&fixer, &flows);
                notes.signature(skill);
                notes.shared_mounts(skill, &flows, &readers);
                usage
                    .filter(|_| standing == Standing::default())
                    .into_iter()
                    .for_each(|usage| notes.unused(&fixer, usage));
            }
            all.append(&mut found);
        }
        let policy = &subject.policy;
        let standing = Standing::default();
        for peer in policy.peers_of(agent.id).filter(|peer| peer.enabled) {
            let found = &mut Vec::new();
            Notes { found, subject, policy, agent, party: Party::Peer(peer), standing }.of_peer(peer);
            all.append(found);
        }
        for server in policy.mcp_servers().filter(|server| answers_for(subject, agent, server)) {
            let found = &mut Vec::new();
            Notes { found, subject, policy, agent, party: Party::McpServer(server), standing }.of_mcp_server(server);
            all.append(found);
        }
    }
    all.sort_by_key(|finding| (Reverse(finding.severity), finding.kind));
    all
}

/// An MCP server is listed for the agents whose skills are granted it, or else for the default one.
fn answers_for(subject: &Subject, agent: &Agent, server: &McpServer) -> bool {
    let uses_it = |agent: &Agent| {
        let mut versions = subject.policy.skills_of(agent.id).flat_map(|skill| subject.versions(skill));
        versions.any(|version| version.skill.grant.uses_mcp_server(&server.name))
    };
    let is_default = subject.policy.default_agent().is_some_and(|default| default.id == agent.id);
    uses_it(agent) || is_default && !subject.agents(None).any(uses_it)
}

/// Of every agent, the installed versions first.
fn readers(subject: &Subject) -> Vec<Reader<'_>> {
    let mut readers = Vec::new();
    for agent in subject.agents(None) {
        for version in subject.policy.skills_of(agent.id).flat_map(|skill| subject.versions(skill)) {
            let skill = version.skill;
            let standing = version.standing;
            let read = version.policy.flows(skill).into_iter().filter(|flow| flow.effects.reads_private);
            readers.extend(
                read.filter_map(|flow| Some(Reader { agent, skill, standing, tool: flow.tool, mount: flow.mount? })),
            );
        }
    }
    readers.sort_by_key(|reader| reader.standing != Standing::default());
    readers
}

/// Where private data comes from, and a way for it to leave that no person sees.
fn leak(flows: &[Flow]) -> Option<(&Flow, &Flow)> {
    // What a service is told of its own data is no leak, unless it can be written elsewhere there, where others read.
    let can_leak = |from: &Flow, out: &Flow| {
        let is_elsewhere = from.only_url.is_none() || from.only_url != out.only_url;
        from.destination != out.destination
            || out.breadth == Some(Breadth::Hosts)
            || out.effects.changes && is_elsewhere
    };
    // A model is the likeliest way out to be wanted, so it comes last.
    let mut ways_out = Vec::from_iter(flows.iter().filter(|flow| flow.effects.sends && !flow.confirm));
    ways_out.sort_by_key(|flow| flow.is_model);
    let source_for = |out: &Flow| flows.iter().find(|from| from.effects.reads_private && can_leak(from, out));
    ways_out.into_iter().find_map(|out| Some((source_for(out)?, out)))
}

/// What a model that reads others' text could be talked into changing, with nobody asked.
fn steerable<'a>(skill: &Skill, flows: &'a [Flow]) -> Option<&'a Flow> {
    let hears_others = skill.exposure != Exposure::Hidden || flows.iter().any(|flow| flow.effects.reads_untrusted);
    let can_be_steered = hears_others && flows.iter().any(|flow| flow.is_model);
    flows.iter().find(|flow| flow.effects.changes && !flow.confirm && can_be_steered)
}

/// A sentence on what a planted text can still do, for a skill whose guard is on.
fn left_by_guard(skill: &Skill, choice: &str) -> String {
    if skill.guard() == Guard::Off {
        String::new()
    } else {
        format!(" With its guard on, a planted text cannot choose {choice}.")
    }
}

fn what_is_left(flow: &Flow) -> &'static str {
    match &flow.targets {
        Some(names) if names.is_empty() => {
            "a new link or address, but can choose all else, as the rule has --no-target"
        }
        Some(_) => "a new target, but can choose a call's other arguments, and among the targets that are named",
        None if flow.mcp_tool.is_some() => "a new target, but can choose among those that are named",
        None if flow.mount.is_some() => "a new file, but can choose what becomes of one that is named",
        None if flow.tool.facts().has_targets => "a new link or address, but can choose all else that is sent there",
        None => "where it acts, but can choose what is stored, which then steers whoever reads it",
    }
}

impl Notes<'_> {
    fn dangerous_flows(&mut self, fixer: &Fixer, flows: &[Flow]) {
        if let Some((from, out)) = leak(flows) {
            let onward = if from.destination == out.destination { "elsewhere on" } else { "to" };
            let others =
                flows.iter().filter(|flow| flow.effects.sends && !flow.confirm && flow.destination != out.destination);
            let others = Vec::from_iter(BTreeSet::from_iter(others.map(|flow| &*flow.destination)));
            let more = match others.len() {
                0 => String::new(),
                1..=MAX_NAMED => format!(" It also sends to {}.", others.join(", ")),
                count => format!(" It also sends to {count} other destinations."),
            };
            let message = format!(
                "It can read {} through {}, and send data {onward} {} through {}.{more}{}",
                from.destination,
                from.tool,
                out.destination,
                out.tool,
                left_by_guard(
                    fixer.skill,
                    "where data goes, but can choose what is sent to a place that a rule fixes or that is named"
                )
            );
            let fix = fixer.end(|flows| leak(flows).is_some()).or_else(|| fixer.confirm(|flows| Some(leak(flows)?.1)));
            self.add(FindingKind::Exfiltration, Severity::High, message, fix);
        }
        if let Some(to) = steerable(fixer.skill, flows) {
            let message = format!(
                "Its model reads what others write, and could be talked into writing to {} through {}.{}",
                to.destination,
                to.tool,
                left_by_guard(fixer.skill, what_is_left(to))
            );
            let fix = fixer.end(|flows| steerable(fixer.skill, flows).is_some());
            let fix = fix.or_else(|| fixer.confirm(|flows| steerable(fixer.skill, flows)));
            self.add(FindingKind::Injection, Severity::High, message, fix);
        }
        if fixer.skill.is_unguarded() {
            let message =
                "Its guard is off, so whatever its model reads can choose where it acts and sends, within its rules.";
            let fix = format!("writ skill guard {} ask{}", fixer.skill.name(), self.policy.agent_flag(self.agent));
            self.add(FindingKind::Unguarded, Severity::High, message.to_owned(), Some(fix));
        }
    }

    /// The reader may be another skill, of any agent.
    fn shared_mounts(&mut self, skill: &Skill, flows: &[Flow], readers: &[Reader]) {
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
                (skill.name(), flow.tool, written, self.agent),
                (reader.skill.name(), reader.tool, &reader.mount, reader.agent),
            ];
            let split = sides.into_iter().filter(|(_, _, mount, _)| mount.below_caller.is_none()).map(
                |(skill, tool, mount, agent)| {
                    let rule = quoted(&format!("{}={}", mount.name, mount.base.join(CALLER).display()));
                    format!("writ grant {skill} {tool} {rule}{}", self.policy.agent_flag(agent))
                },
            );
            let fix = Vec::from_iter(split).join(" && ");
            let folder = written.base.display();
            let by = format!("{}/{}", reader.agent.name, reader.skill.name());
            let message = format!("What one caller writes in {folder}, another can read through {by}.");
            self.standing = if own_standing == Standing::default() { reader.standing } else { own_standing };
            self.add(FindingKind::SharedMount, Severity::Medium, message, Some(fix));
        }
        self.standing = own_standing;
    }

    fn wide_rules(&mut self, fixer: &Fixer, flows: &[Flow]) {
        for to in flows {
            // A peer on a private network is a finding about that peer.
            if to.allow_private && to.peer.is_none() {
                let message =
                    format!("Through {}, it may reach {} on loopback or a private network.", to.tool, to.destination);
                self.add(FindingKind::PrivateNetwork, Severity::Medium, message, fixer.keep_public(to));
            }
            if let Some((breadth, rule)) = to.breadth.zip(to.rule.as_ref()) {
                let (severity, what) = match breadth {
                    Breadth::Hosts => (Severity::Medium, "many hosts"),
                    Breadth::Methods => (Severity::Medium, "every method"),
                    Breadth::Paths => (Severity::Low, "many paths"),
                };
                let message = format!("Its rule `{rule}` allows {what}.");
                self.add(FindingKind::Wildcard, severity, message, fixer.narrow(to.tool, rule));
            }
        }
    }

    fn signature(&mut self, skill: &Skill) {
        if self.policy.trust.publisher_of(skill.signer).is_some() {
            return;
        }
        let flag = self.policy.agent_flag(self.agent);
        let (message, fix) = match skill.signer {
            Some(signer) => (
                format!("Its signer {signer} is no trusted publisher."),
                format!("writ publisher add NAME {signer} # once you have compared that fingerprint"),
            ),
            None => (
                "Nobody has signed it.".to_owned(),
                format!("writ skill add FILE --yes{flag} # once a trusted publisher has run: writ sign FILE"),
            ),
        };
        self.add(FindingKind::Unsigned, Severity::Low, message, Some(fix));
    }

    fn unused(&mut self, fixer: &Fixer, usage: &Usage) {
        let how_long = if usage.days == 0 { "at all".to_owned() } else { format!("for {} days", usage.days) };
        let agent = self.agent;
        let skill = fixer.skill;
        for tool in skill.grant.tools() {
            let is_unused = |rule| usage.is_unused(&agent.name, skill.name(), tool, rule);
            if is_unused(None) {
                let message = format!("It has not used {tool} {how_long}. Only its author can take that out of it.");
                self.add(FindingKind::Unused, Severity::Low, message, None);
                continue;
            }
            let rules = skill.grant.rules(tool).filter(|_| tool.facts().has_many_rules).unwrap_or_default();
            for rule in rules.iter().map(Rule::text).filter(|rule| is_unused(Some(rule))) {
                let message = format!("It has not used its {tool} rule `{rule}` {how_long}.");
                self.add(FindingKind::Unused, Severity::Low, message, fixer.take_away(tool, rule));
            }
        }
    }

    fn of_peer(&mut self, peer: &Peer) {
        let callable = self.policy.callable_skills(peer.agent, Some(peer)).map(|skill| skill.name());
        let named = Vec::from_iter(callable.take(MAX_NAMED + 1));
        let name = &peer.name;
        let flag = self.policy.agent_flag(self.agent);
        if peer.anonymous {
            let message =
                "Anyone who can reach the agent may call the skills in this peer's scope, with no credential.";
            let fix = format!("writ peer disable {name}{flag}");
            self.add(FindingKind::Anonymous, Severity::High, message.to_owned(), Some(fix));
        }
        if let Some(issuer) = peer.issuer.as_ref().filter(|issuer| issuer.claims.is_empty()) {
            let fix = format!("writ peer set {name} --claim KEY=VALUE{flag} # one that only its callers have");
            self.add(FindingKind::AnySubject, Severity::Low, format!("It is {}.", issuer.holders()), Some(fix));
        }
        if peer.issuer.as_ref().is_some_and(|issuer| issuer.private_webhooks) {
            let message = "The webhooks that its callers name may be on loopback or a private network.".to_owned();
            let fix = format!("writ peer set {name} --private-webhooks=false{flag}");
            self.add(FindingKind::PrivateNetwork, Severity::Medium, message, Some(fix));
        }
        if peer.allow_private && peer.issuer.is_none() {
            let message = "It, and the webhooks that it names, may be on loopback or a private network.".to_owned();
            let decider = self.subject.decider(self.policy);
            let may_be_public = peer
                .remote
                .iter()
                .flat_map(|remote| remote.urls())
                .all(|url| decider.check_address(url, false).is_ok());
            let fix = may_be_public.then(|| format!("writ peer set {name} --allow-private=false{flag}"));
            self.add(FindingKind::PrivateNetwork, Severity::Medium, message, fix);
        }
        if peer.scope.0.contains(Scope::EVERY_SKILL) && peer.kind() != "outbound" {
            let scope =
                if named.len() > MAX_NAMED { "SKILL,SKILL".to_owned() } else { format!("'{}'", named.join(",")) };
            let message = "Its scope `*` has every skill that is exposed, now or later.".to_owned();
            let fix = format!("writ peer set {name} --scope {scope}{flag}");
            self.add(FindingKind::Wildcard, Severity::Low, message, Some(fix));
        }
    }

    fn of_mcp_server(&mut self, server: &McpServer) {
        if let Some(program) = server.transport.program() {
            let message = format!(
                "It runs `{}` outside the sandbox, with all the rights of Writ's user.",
                program.command_line()
            );
            self.add(FindingKind::Unsandboxed, Severity::High, message, None);
        }
        if server.shared_session {
            let message = "All skills and callers share one session with it, and whatever that remembers.".to_owned();
            let fix = format!("writ mcp-server add {} {}", server.name, server.transport);
            self.add(FindingKind::SharedSession, Severity::Medium, message, Some(fix));
        }
    }

    /// With no `fix`, all that is left is to accept it.
    fn add(&mut self, kind: FindingKind, severity: Severity, message: String, fix: Option<String>) {
        let risk = Risk::of(kind, self.party);
        let about_it = self.policy.trust.accepted.iter().filter(|it| it.is_about(&self.agent.name, &risk));
        let closest = about_it.map(|it| (it, it.gaps(self.policy, self.party))).min_by_key(|(_, gaps)| gaps.len());
        let (acceptance, lapsed) = match closest {
            Some((acceptance, gaps)) if gaps.is_empty() => (Some(acceptance.clone()), None),
            Some((_, gaps)) => (None, Some(format!("Its acceptance does not cover {}.", gaps.join(", or ")))),
            None => (None, None),
        };
        // What was found of one version is not repeated for another, unless it is accepted only for the first.
        let stands_for_it = |known: &Finding| {
            known.standing != self.standing
                && known.message == message
                && (known.acceptance.is_none() || acceptance.is_some())
        };
        let Risk { skill, peer, mcp_server, .. } = risk;
        let fix = fix.unwrap_or_else(|| {
            let party = match self.party {
                Party::Skill(skill) => format!("--skill {}", skill.name()),
                Party::Peer(peer) => format!("--peer {}", peer.name),
                Party::McpServer(server) => format!("--mcp-server {}", server.name),
            };
            let flag = self.policy.agent_flag(self.agent);
            let file = &self.subject.file_flags;
            format!("writ finding accept {kind} {party}{flag}{file} --reason WHY # nothing narrower is known to work")
        });
        // Several rules may lead to one MCP server.
        let is_the_same =
            |known: &Finding| known.standing == self.standing && known.message == message && known.fix == fix;
        if self.found.iter().any(|known| stands_for_it(known) || is_the_same(known)) {
            return;
        }
        let agent = self.agent.name.clone();
        let standing = self.standing;
        self.found.push(Finding {
            kind,
            severity,
            agent,
            skill,
            peer,
            mcp_server,
            message,
            fix,
            acceptance,
            lapsed,
            standing,
        });
    }
}

impl Subject {
    /// What it takes to accept `risk` as the policy stands: one acceptance for each version that the report lists it for.
    pub fn acceptances(&self, agent: &Agent, risk: &Risk, reason: &str) -> Vec<Acceptance> {
        let mut open = find(self, Some(agent), Some(&Usage::new(0, None)));
        open.retain(|it| it.risk() == *risk && it.acceptance.is_none());
        let accept = |policy, party| Acceptance::new(policy, agent, risk.finding, party, reason);
        let peer = risk.peer.as_ref().and_then(|name| self.policy.peer_named(agent.id, name));
        let skill = risk.skill.as_ref().and_then(|name| self.policy.skill_named(agent.id, name));
        let versions = skill.into_iter().flat_map(|skill| self.versions(skill));
        // A shared mount has the standing of its reader, which may be another skill.
        let is_of = |finding: &Finding, standing| {
            finding.standing == standing || finding.kind == FindingKind::SharedMount && standing == Standing::default()
        };
        let has_it = |standing| open.iter().any(|finding| is_of(finding, standing));
        let server = risk.mcp_server.as_ref().and_then(|name| self.policy.mcp_server(name));
        let other = peer.map(|peer| Party::Peer(peer)).or(server.map(|server| Party::McpServer(server)));
        let of_other = other.filter(|_| !open.is_empty()).map(|party| accept(&self.policy, party));
        let listed = versions.filter(|version| has_it(version.standing));
        of_other.into_iter().chain(listed.map(|version| accept(version.policy, Party::Skill(version.skill)))).collect()
    }
}

impl Finding {
    /// Such as `exfiltration: the skill main/search`.
    pub fn title(&self) -> String {
        let standing = self.standing.label().map(|label| format!(" ({label})")).unwrap_or_default();
        format!("{}: {}{standing}", self.kind, self.risk().party_in_words(&self.agent))
    }

    fn risk(&self) -> Risk {
        Risk {
            finding: self.kind,
            skill: self.skill.clone(),
            peer: self.peer.clone(),
            mcp_server: self.mcp_server.clone(),
        }
    }

    /// With why it is back, or why it was accepted.
    pub fn text(&self) -> String {
        let accepted = self.acceptance.as_ref().map(|Acceptance { reason, by, .. }| {
            format!("Accepted{}: {reason}", by.as_ref().map(|name| format!(" by {name}")).unwrap_or_default())
        });
        Vec::from_iter([Some(self.message.clone()), self.lapsed.clone(), accepted].into_iter().flatten()).join(" ")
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
