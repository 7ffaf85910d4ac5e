//! Whether one call would be allowed, and by which rule. `policy` decides; this only puts it into words.

use std::path::Path;

use serde::Serialize;

use super::Subject;
use crate::a2a::Reason;
use crate::artifact::{Fault, Tool};
use crate::policy::network::Denial;
use crate::policy::rules::mount::{Mount, locate};
use crate::policy::rules::url::Target;
use crate::policy::rules::{Denied, KvSpace, quoted};
use crate::policy::{Agent, Exposure, OPERATOR, Peer, Rule, Skill};

pub struct Question<'a> {
    /// A name, a fingerprint, or `operator`.
    pub peer: &'a str,
    pub skill: &'a str,
    pub tool: Option<Tool>,
    /// `GET URL`, a path, a model or a peer. Empty asks about the tool as a whole.
    pub action: &'a str,
}

#[derive(Default, Serialize)]
pub struct Verdict {
    pub allowed: bool,
    /// The reason that the refusal, or the denial's audit record, would have.
    pub reason: Option<&'static str>,
    pub rule: Option<String>,
    /// Each check that was passed, and then the one that was not.
    pub steps: Vec<String>,
    /// The command that would get past that one.
    pub fix: Option<String>,
}

struct Stop {
    reason: &'static str,
    message: String,
    fix: Option<String>,
}

struct Inquiry<'a> {
    subject: &'a Subject,
    agent: &'a Agent,
    flag: String,
    verdict: Verdict,
}

impl Subject {
    pub fn why(&self, agent: &Agent, question: &Question) -> Verdict {
        let mut inquiry =
            Inquiry { subject: self, agent, flag: self.policy.agent_flag(agent), verdict: Verdict::default() };
        match inquiry.run(question) {
            Ok(()) => Verdict { allowed: true, ..inquiry.verdict },
            Err(Stop { reason, message, fix }) => {
                inquiry.pass(message);
                Verdict { reason: Some(reason), fix, ..inquiry.verdict }
            }
        }
    }
}

impl Inquiry<'_> {
    fn run(&mut self, Question { peer: caller, skill: name, tool, action }: &Question) -> Result<(), Stop> {
        let (policy, agent) = (&self.subject.policy, self.agent);
        let peer = policy.peer_named(agent.id, caller).or_else(|| policy.peer_with_key(agent.id, caller.parse().ok()?));
        let (peer, skill) = (peer.map(|peer| &**peer), policy.skill_named(agent.id, name).map(|skill| &**skill));
        if peer.is_none() && *caller != OPERATOR {
            let message = format!("the agent {} has no peer {caller}", agent.name);
            return Err(self.stop(
                Reason::Unauthenticated.name(),
                message,
                &format!("peer add {} --token", quoted(caller)),
            ));
        }
        let admitted = policy.would_permit(agent, peer, name, None).map(|_| skill);
        let Ok(Some(skill)) = admitted else {
            return Err(self.refusal(admitted.err().unwrap_or(Reason::ForbiddenScope), peer, name, skill));
        };
        self.pass(match peer {
            Some(peer) => {
                format!("{} is an enabled {} peer, and its scope `{}` has {name}", peer.name, peer.kind(), peer.scope)
            }
            None => "the operator may run any skill".to_owned(),
        });
        self.pass(format!("{name} ({}) is {}, and has all that it needs", skill.digest.short(), skill.exposure.name()));
        let Some(tool) = *tool else {
            self.verdict.rule = peer.map(|peer| format!("scope {}", peer.scope));
            return Ok(());
        };
        if !skill.imported.contains(&tool) {
            let lacks = if skill.declaration.tools.contains(&tool) { "import" } else { "declare" };
            let message = format!("{name} does not {lacks} {tool}, so that is not linked");
            return Err(Stop { reason: Fault::ToolNotDeclared.name(), message, fix: None });
        }
        let rules = policy.would_permit(agent, peer, name, Some(tool));
        let rules = rules.map_err(|reason| self.refusal(reason, peer, name, Some(skill)))?;
        self.pass(format!("{tool} is declared, imported and granted"));
        self.tool_call((peer, skill, tool), rules, action).map_err(|Denied { reason, message, remedy, .. }| Stop {
            fix: remedy.map(|remedy| format!("writ grant {name} {tool} {}{}", remedy.exact, self.flag)),
            reason,
            message,
        })
    }

    fn tool_call(
        &mut self,
        (peer, skill, tool): (Option<&Peer>, &Skill, Tool),
        rules: &[Rule],
        action: &str,
    ) -> Result<(), Denied> {
        let (subject, policy) = (self.subject, &self.subject.policy);
        let owner = peer.map_or(self.agent.id.into(), |peer| peer.id.into());
        let own = KvSpace::of_task(policy, skill.id, owner, "");
        let not_allowed =
            |denial: Denial| Denied::new("ADDRESS_NOT_ALLOWED", format!("the URL is not allowed: {denial}"));
        match tool {
            Tool::Progress => {}
            Tool::Kv => self.matched(own.under(rules).1, "the keys are"),
            Tool::Llm => {
                let model = policy.granted_model(rules).filter(|model| ["", "chat", &model.name].contains(&action));
                let model =
                    model.ok_or_else(|| Denied::new("NO_RULE", "that is not its model").mended_by(quoted(action)))?;
                self.matched(&model.name, "its model is");
                subject.check_address(&model.url, model.allow_private).map_err(not_allowed)?;
            }
            _ if action.is_empty() => {
                self.pass(format!("its rules are: {}", Vec::from_iter(rules.iter().map(Rule::to_string)).join("; ")));
            }
            Tool::Http => {
                let (method, url) = action.split_once(' ').unwrap_or(("GET", action));
                let target = Target::parse(method, url.trim())?;
                let rule = target.rule(rules)?;
                self.matched(rule.text(), "the closest rule is");
                subject.check_address(&target.url, rule.allow_private).map_err(|denial| match denial {
                    Denial::Private | Denial::Plain if !rule.allow_private => not_allowed(denial).mended_by(format!(
                        "{}{} --allow-private",
                        quoted(rule.text()),
                        rule.flags()
                    )),
                    _ => not_allowed(denial),
                })?;
                self.verdict
                    .steps
                    .extend(rule.secret.iter().map(|secret| format!("the host adds the secret {}", secret.name)));
                if target.url.domain().is_some() {
                    self.pass("the addresses behind the name are checked when a real call connects".to_owned());
                }
            }
            Tool::FsRead | Tool::FsWrite => {
                let path = without_function(action, &["read", "entries", "write", "append", "remove"]);
                let path = as_skill_sees(path, rules, peer.map_or(OPERATOR, |peer| &peer.folder))?;
                let (rule, place) = locate(policy, rules, &own, &path)?;
                self.matched(rule.text(), "the mount is");
                let real = place.own.iter().chain(&place.inner).fold(place.base.clone(), |path, name| path.join(name));
                self.pass(format!("that is {}, unless a link or a special file is in the way", real.display()));
            }
            Tool::A2aSend => {
                let (to, rule) =
                    policy.granted_peer(self.agent.id, rules, without_function(action, &["send", "poll"]))?;
                self.matched(rule.text(), "it is granted the peer");
                let route = policy
                    .permit_call(to.agent, to.id)
                    .map_err(|denied| Denied::new("CALL_NOT_ALLOWED", denied.to_string()))?;
                subject.check_address(&route.remote.card_url, to.allow_private).map_err(not_allowed)?;
            }
        }
        Ok(())
    }

    /// A peer is told less: to it, an unknown skill, a hidden one and one out of scope are the same.
    fn refusal(&self, reason: Reason, peer: Option<&Peer>, name: &str, skill: Option<&Skill>) -> Stop {
        let (stop, agent) = (|message: String, fix: &str| self.stop(reason.name(), message, fix), &self.agent.name);
        match (reason, peer, skill) {
            (Reason::NotFound, ..) => stop(format!("the agent {agent} is disabled"), "agent enable --inbound"),
            (Reason::Unauthenticated, Some(Peer { name, enabled: false, .. }), _) => {
                stop(format!("the peer {name} is disabled"), &format!("peer enable {name}"))
            }
            (Reason::Unauthenticated, ..) => {
                stop("that peer is only called, and has no credential".to_owned(), "peer add NAME --token")
            }
            (.., None) => stop(format!("the agent {agent} has no skill {name}"), "skill add FILE"),
            (Reason::ForbiddenScope, Some(peer), Some(skill)) if skill.exposure != Exposure::Hidden => stop(
                format!("the scope of {}, `{}`, lacks {name}", peer.name, peer.scope),
                &format!("peer set {} --scope {}", peer.name, format!("{},{name}", peer.scope).trim_start_matches(',')),
            ),
            (Reason::ForbiddenScope, ..) => stop(format!("{name} is hidden"), &format!("skill expose {name}")),
            (.., Some(skill)) => {
                let problem = skill.needs.first().map(|need| need.problem(name, &self.flag));
                let (cause, fix) = problem.map(|problem| (problem.message, problem.fix)).unzip();
                Stop {
                    reason: reason.name(),
                    message: format!("{name} is blocked: {}", cause.unwrap_or_default()),
                    fix,
                }
            }
        }
    }

    fn stop(&self, reason: &'static str, message: String, fix: &str) -> Stop {
        Stop { reason, message, fix: Some(format!("writ {fix}{}", self.flag)) }
    }

    fn pass(&mut self, step: String) {
        self.verdict.steps.push(step);
    }

    fn matched(&mut self, rule: &str, words: &str) {
        self.pass(format!("{words} `{rule}`"));
        self.verdict.rule = Some(rule.to_owned());
    }
}

/// `read docs/a.md` means the same as `docs/a.md`.
fn without_function<'a>(action: &'a str, functions: &[&str]) -> &'a str {
    action.split_once(' ').filter(|(first, _)| functions.contains(first)).map_or(action, |(_, rest)| rest)
}

/// A reviewer may give a path of the host's, which a skill knows only by its mount.
fn as_skill_sees(path: &str, rules: &[Rule], caller: &str) -> Result<String, Denied> {
    if !path.starts_with('/') {
        return Ok(path.to_owned());
    }
    let inside = |mount: Mount| {
        Some(format!("{}/{}", mount.name, Path::new(path).strip_prefix(mount.folder(caller)).ok()?.display()))
    };
    rules
        .iter()
        .filter_map(Mount::of)
        .find_map(inside)
        .ok_or_else(|| Denied::new("PATH_NOT_ALLOWED", "no mount holds that path"))
}
