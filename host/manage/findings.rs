//! Accepting a finding, on the host or in a policy file, and taking that back.

use schemars::JsonSchema;
use serde::Serialize;

use super::lookup::{find_agent, find_mcp_server, find_peer, find_skill};
use super::{Error, Host, PolicyFile, Result, refuse};
use crate::policy::{Acceptance, Risk};
use crate::review::Subject;

pub struct Acceptor<'a> {
    pub reason: &'a str,
    pub by: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
pub struct Acceptances {
    pub acceptances: Vec<Acceptance>,
}

pub async fn accept(host: &Host, agent: Option<&str>, risk: &Risk, acceptor: &Acceptor<'_>) -> Result<Acceptances> {
    // What is accepted is the grant as it was read, so one that widens meanwhile is not covered.
    let acceptances = acceptances(&super::reviewing::subject(host).await?, agent, risk, acceptor)?;
    host.change(|policy, change| {
        for acceptance in &acceptances {
            change.draft.trust.accepted.push(acceptance.clone());
            let record = change.record("finding.accept", find_agent(policy, agent)?);
            record.skill.clone_from(&risk.skill);
            record.peer.clone_from(&risk.peer);
            record.detail = Some(format!("{} reason={}", detail(risk), acceptance.reason));
        }
        Ok(())
    })
    .await?;
    Ok(Acceptances { acceptances })
}

/// Returns the file's new text, in which all that it had stays as it is.
pub fn accept_in(
    file: &PolicyFile,
    agent: Option<&str>,
    risk: &Risk,
    acceptor: &Acceptor,
) -> Result<(String, Acceptances)> {
    let acceptances = acceptances(&file.subject(|_| {})?, agent, risk, acceptor)?;
    let mut added = String::new();
    for acceptance in &acceptances {
        added += &format!("\n{}", acceptance.to_toml().map_err(Error::Refused)?);
    }
    let line_end = if file.text.contains("\r\n") { "\r\n" } else { "\n" };
    let text = format!("{}{line_end}{}", file.text.trim_end(), added.replace('\n', line_end));
    let amended = PolicyFile { text, ..file.clone() };
    match amended.subject(|_| {}) {
        Ok(_) => Ok((amended.text, Acceptances { acceptances })),
        Err(error) => refuse(format!(
            "nothing was added, since then {error}. Write `trust.accepted` as [[trust.accepted]] tables"
        )),
    }
}

/// Returns those that were taken back.
pub async fn withdraw(host: &Host, agent: Option<&str>, risk: &Risk) -> Result<Acceptances> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let acceptances =
            Vec::from_iter(change.draft.trust.accepted.extract_if(.., |it| it.is_about(&agent.name, risk)));
        if acceptances.is_empty() {
            return Err(Error::Missing("no such finding has been accepted; see `writ report`".to_owned()));
        }
        let record = change.record("finding.withdraw", agent);
        record.skill.clone_from(&risk.skill);
        record.peer.clone_from(&risk.peer);
        record.detail = Some(detail(risk));
        Ok(Acceptances { acceptances })
    })
    .await
}

fn detail(Risk { finding, mcp_server, .. }: &Risk) -> String {
    format!("finding={finding}{}", mcp_server.as_ref().map(|name| format!(" mcp_server={name}")).unwrap_or_default())
}

fn acceptances(subject: &Subject, agent: Option<&str>, risk: &Risk, acceptor: &Acceptor) -> Result<Vec<Acceptance>> {
    const MAX_REASON_BYTES: usize = 2_000;
    let agent = find_agent(&subject.policy, agent)?;
    match (&risk.skill, &risk.peer, &risk.mcp_server) {
        (Some(name), None, None) => drop(find_skill(&subject.policy, agent, name)?),
        (None, Some(name), None) => drop(find_peer(&subject.policy, agent, name)?),
        (None, None, Some(name)) => drop(find_mcp_server(&subject.policy, name)?),
        _ => return refuse("give either a skill or a peer or an MCP server"),
    }
    let Acceptor { reason, by } = acceptor;
    // `WHY` is the blank in a finding's fix.
    if ["", "WHY"].contains(&reason.trim()) || reason.len() + by.map_or(0, str::len) > MAX_REASON_BYTES {
        return refuse(format!("say why the finding can be tolerated, in up to {MAX_REASON_BYTES} bytes"));
    }
    let mut acceptances = subject.acceptances(agent, risk, reason);
    if acceptances.is_empty() {
        return refuse(format!("that has no open finding of the kind {}; see `writ report`", risk.finding));
    }
    acceptances.iter_mut().for_each(|acceptance| acceptance.by = by.map(str::to_owned));
    Ok(acceptances)
}
