//! Every chain of caller, skill, tool and destination that reaches something.

use std::path::PathBuf;

use serde::Serialize;
use url::Url;

use super::Subject;
use super::destination::{Destination, destinations};
use crate::artifact::Tool;
use crate::policy::rules::mount::Mount;
use crate::policy::rules::url::Pattern;
use crate::policy::{Agent, OPERATOR, Peer};

/// A chain must meet all that is given.
#[derive(Default)]
pub struct Sought {
    /// That, or anything below it, with that method or with any.
    pub url: Option<(Option<String>, Url)>,
    /// That, or anything in it. It is absolute.
    pub path: Option<PathBuf>,
    pub secret: Option<String>,
    pub tool: Option<Tool>,
    /// At either end.
    pub peer: Option<String>,
}

#[derive(Serialize)]
pub struct Chain {
    pub agent: String,
    pub peer: String,
    pub skill: String,
    /// `None` for a skill that only answers.
    #[serde(flatten)]
    pub to: Option<Destination>,
}

impl Subject {
    pub fn who_can(&self, only: Option<&Agent>, sought: &Sought) -> Vec<Chain> {
        let (policy, mut chains) = (&self.policy, Vec::new());
        let wants_any =
            sought.url.is_none() && sought.path.is_none() && sought.secret.is_none() && sought.tool.is_none();
        for (agent, skill) in
            self.agents(only).flat_map(|agent| policy.skills_of(agent.id).map(move |skill| (agent, skill)))
        {
            let mut ends = Vec::from_iter(
                destinations(policy, skill).into_iter().filter(|to| self.leads_to(to, sought)).map(Some),
            );
            ends.extend((ends.is_empty() && wants_any).then_some(None));
            let callers = policy.peers_of(agent.id).map(|peer| Some(&**peer)).chain([None]);
            for peer in
                callers.filter(|peer| !ends.is_empty() && policy.would_permit(agent, *peer, skill.name(), None).is_ok())
            {
                let name = peer.map_or(OPERATOR, |peer| &peer.name);
                let is_at_an_end = |wanted: &String, to: &Option<Destination>| {
                    name == wanted
                        || to.as_ref().is_some_and(|to| to.tool == Tool::A2aSend && to.rule.as_ref() == Some(wanted))
                };
                let ends = ends.iter().filter(|to| sought.peer.iter().all(|wanted| is_at_an_end(wanted, to)));
                for to in ends.filter(|to| sought.path.iter().all(|path| to.iter().any(|to| overlaps(to, peer, path))))
                {
                    chains.push(Chain {
                        agent: agent.name.clone(),
                        peer: name.to_owned(),
                        skill: skill.name().to_owned(),
                        to: to.clone(),
                    });
                }
            }
        }
        chains
    }

    /// Nothing reaches a name that is misspelled, which must not pass for an all-clear.
    pub fn unknown_names(&self, Sought { secret, peer, .. }: &Sought) -> impl Iterator<Item = String> {
        let is_peer = |name: &str| {
            name == OPERATOR || self.policy.agents().any(|agent| self.policy.peer_named(agent.id, name).is_some())
        };
        let peer = peer.as_ref().filter(|name| !is_peer(name)).map(|name| format!("peer {name}"));
        let secret =
            secret.as_ref().filter(|name| self.policy.secret(name).is_none()).map(|name| format!("secret {name}"));
        peer.into_iter().chain(secret)
    }

    fn leads_to(&self, to: &Destination, Sought { url, secret, tool, .. }: &Sought) -> bool {
        let reaches = |(method, url): &(Option<String>, Url)| match (&to.url, &to.rule) {
            // A peer's card may send its calls to any path of its origin.
            (Some(own), _) => {
                own.origin() == url.origin() && (to.tool == Tool::A2aSend || own.path().starts_with(url.path()))
            }
            (None, Some(rule)) if to.tool == Tool::Http => {
                Pattern::parse(rule).is_ok_and(|pattern| pattern.reaches(method.as_deref(), url))
                    && self.check_address(url, to.allow_private).is_ok()
            }
            _ => false,
        };
        url.iter().all(reaches) && (secret.is_none() || *secret == to.secret) && tool.is_none_or(|tool| tool == to.tool)
    }
}

/// Whether the folder that this caller sees holds `path`, or lies in it.
fn overlaps(to: &Destination, peer: Option<&Peer>, path: &std::path::Path) -> bool {
    let mount = to
        .rule
        .as_deref()
        .filter(|_| matches!(to.tool, Tool::FsRead | Tool::FsWrite))
        .and_then(|rule| Mount::parse(rule).ok());
    let folder = mount.map(|mount| mount.folder(peer.map_or(OPERATOR, |peer| &peer.folder)));
    folder.is_some_and(|folder| folder.starts_with(path) || path.starts_with(folder))
}
