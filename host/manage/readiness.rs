//! Whether a skill can run, and if not, why. Every command that says "ready" asks here.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Host, Result, find_agent};
use crate::policy::capabilities::Name;
use crate::policy::{Agent, Flow, McpServer, Policy, Skill};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Obstacle {
    pub cause: String,
    /// The command that removes it.
    pub fix: String,
}

#[derive(Serialize, JsonSchema)]
pub struct NotReady {
    pub agent: String,
    pub skill: String,
    /// This is about a change that waits, and not about the version that is installed.
    pub pending: bool,
    pub obstacles: Vec<Obstacle>,
}

pub async fn of_agent(host: &Host, agent: Option<&str>) -> Result<Vec<NotReady>> {
    let policy = host.policy().await?;
    Ok(not_ready(&policy, Some(find_agent(&policy, agent)?)))
}

/// Of one agent, or of all.
pub(super) fn not_ready(policy: &Policy, only: Option<&Agent>) -> Vec<NotReady> {
    let mut found = Vec::new();
    for agent in policy.agents().filter(|agent| only.is_none_or(|only| only.id == agent.id)) {
        for skill in policy.skills_of(agent.id) {
            let proposed = skill.pending.is_some().then(|| skill.proposed());
            for (version, pending) in [(&**skill, false)].into_iter().chain(proposed.iter().map(|it| (it, true))) {
                let obstacles = obstacles(policy, agent, version);
                if !obstacles.is_empty() {
                    found.push(NotReady {
                        agent: agent.name.clone(),
                        skill: skill.name().to_owned(),
                        pending,
                        obstacles,
                    });
                }
            }
        }
    }
    found
}

/// What the policy lacks for it, and the folders and peers' secrets that this host lacks.
pub(super) fn obstacles(policy: &Policy, agent: &Agent, skill: &Skill) -> Vec<Obstacle> {
    let flag = policy.agent_flag(agent);
    let name = skill.name();
    let needs = policy.needs(skill).into_iter().map(|need| need.problem(name, &flag));
    let of_folder = |Flow { tool, mount, .. }: Flow| {
        let mount = mount.filter(|mount| !is_there(&mount.base))?;
        Some(Obstacle {
            cause: format!("its folder {} is missing or has moved", mount.base.display()),
            fix: format!("writ grant {name} {tool} {}=FOLDER{flag} # or put the folder back", mount.name),
        })
    };
    // The policy lets such a skill run, since it may have other peers.
    let of_peer = |name: Name| {
        let Name::Peer(peer) = name else { return None };
        let secret = policy.peer_named(agent.id, &peer)?.remote.as_ref()?.secret.as_ref()?;
        policy.secret(secret).is_none().then(|| Obstacle {
            cause: format!("the secret {secret} of its peer {peer} is missing"),
            fix: format!("writ secret set {secret}"),
        })
    };
    let of_program = |server: &Arc<McpServer>| {
        let program =
            server.transport.program().filter(|it| skill.grant.uses_mcp_server(&server.name) && !it.folder.is_dir())?;
        Some(Obstacle {
            cause: format!("the folder {} of its {} is missing", program.folder.display(), server.label()),
            fix: format!(
                "writ mcp-server add {} --folder DIR --command {} # or put the folder back",
                server.name,
                program.command_line()
            ),
        })
    };
    let needs = needs.map(|problem| Obstacle { cause: problem.message, fix: problem.fix });
    let folders = policy.flows(skill).into_iter().filter_map(of_folder);
    needs
        .chain(folders)
        .chain(skill.grant.names().filter_map(of_peer))
        .chain(policy.mcp_servers().filter_map(of_program))
        .collect()
}

/// A mount is kept by its real path, so a link in its place leads somewhere that was never granted.
pub(super) fn is_there(folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|real| real == folder) && folder.is_dir()
}

/// Each cause with its fix, as part of a sentence.
pub(super) fn in_words(obstacles: &[Obstacle]) -> String {
    Vec::from_iter(obstacles.iter().map(|Obstacle { cause, fix }| format!("{cause} (run `{fix}`)"))).join("; and ")
}

impl fmt::Display for NotReady {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agent, skill, pending, obstacles } = self;
        let reasons = in_words(obstacles);
        match pending {
            true => write!(f, "a change to the skill {agent}/{skill} waits: {reasons}"),
            false => write!(f, "the skill {agent}/{skill} cannot run: {reasons}"),
        }
    }
}
