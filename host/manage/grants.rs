//! Granting and revoking a skill's tools and rules.

use super::approvals::amend;
use super::change::{Change, find_agent, find_peer, find_skill};
use super::secrets::check_secret_name;
use super::{Error, Host, Result, refuse};
use crate::artifact::Tool;
use crate::policy::rules::mount::{CALLER, Mount, check_folder};
use crate::policy::rules::url::{Pattern, is_hosts_header};
use crate::policy::{Agent, Attachment, Policy, Rule, Skill, rules};

pub struct GrantRequest {
    pub tool: Tool,
    pub rules: Vec<String>,
    pub terms: Terms,
}

/// What the operator adds to rules for `http`.
#[derive(Clone, Default)]
pub struct Terms {
    pub secret: Option<Attachment>,
    pub allow_private: bool,
}

pub async fn grant(host: &Host, agent: Option<&str>, name: &str, request: &GrantRequest) -> Result<()> {
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        let add = |skill: &mut Skill| add_grant(host, policy, agent, skill, request);
        let (skill, granted) = amend(policy, agent, find_skill(policy, agent, name)?, add)?;
        change.put_grant("grant", agent, &skill, request.tool, &granted);
        change.compile.extend([skill.proposed(), skill]);
        Ok(())
    })
    .await
}

/// With rules, takes away those rules; a mount may go by its name. Without, takes away the tool.
pub async fn revoke(host: &Host, agent: Option<&str>, name: &str, tool: Tool, texts: &[String]) -> Result<()> {
    let take = |skill: &mut Skill| {
        if texts.is_empty() && !skill.grant.remove_tool(tool) {
            return refuse(format!("{name} has no grant of {tool}; see `writ inspect {name}`"));
        }
        for text in texts {
            let parsed = read_rule(host, tool, text);
            let is_meant = |rule: &Rule| {
                parsed.as_ref().is_ok_and(|parsed| parsed.text() == rule.text())
                    || rule.text() == text
                    || Mount::of(rule).is_some_and(|mount| mount.name == text)
            };
            if !skill.grant.retain_rules(tool, |rule| !is_meant(rule)) {
                return refuse(format!("{name} has no {tool} rule `{text}`; see `writ inspect {name}`"));
            }
        }
        Ok(())
    };
    host.change(|policy, change| {
        let agent = find_agent(policy, agent)?;
        change.put_grant(
            "revoke",
            agent,
            &amend(policy, agent, find_skill(policy, agent, name)?, take)?.0,
            tool,
            texts,
        );
        Ok(())
    })
    .await
}

/// Only a declared tool can be granted: nothing else would ever be linked. Returns the rules as they are kept.
pub(super) fn add_grant(
    host: &Host,
    policy: &Policy,
    agent: &Agent,
    skill: &mut Skill,
    request: &GrantRequest,
) -> Result<Vec<String>> {
    let GrantRequest { tool, rules: texts, terms } = request;
    if !skill.declaration.tools.contains(tool) {
        return refuse(format!(
            "{} does not declare {tool}; its author must list it in `required_tools` first",
            skill.name()
        ));
    }
    if (terms.secret.is_some() || terms.allow_private) && (*tool != Tool::Http || texts.is_empty()) {
        return refuse("--secret and --allow-private go with a rule for http; a model and a peer have their own");
    }
    if *tool == Tool::Llm && texts.len() > 1 {
        return refuse("a skill has one model; name one, or none for the default");
    }
    let mut rules = Vec::new();
    for text in texts {
        let text = if *tool == Tool::A2aSend { &callable_peer(policy, agent, text)? } else { text };
        let mut rule = read_rule(host, *tool, text)?;
        if *tool == Tool::Llm && policy.model(rule.text()).is_none() {
            return refuse(format!("there is no model `{text}`; run `writ model add {text} --url URL`"));
        }
        terms.secret.iter().try_for_each(|secret| check_attachment(secret, &rule))?;
        (rule.secret, rule.allow_private) = (terms.secret.clone(), terms.allow_private);
        rules.push(rule);
    }
    let kept = rules.iter().map(Rule::to_string).collect();
    skill.grant.add(*tool, rules);
    Ok(kept)
}

/// A mount is kept with its real path, so that no link can later lead it elsewhere.
fn read_rule(host: &Host, tool: Tool, text: &str) -> Result<Rule> {
    let rule = rules::parse(tool, text).map_err(Error::Refused)?;
    let Some(Mount { name, base, below_caller }) =
        Mount::of(&rule).filter(|_| matches!(tool, Tool::FsRead | Tool::FsWrite))
    else {
        return Ok(rule);
    };
    let refused =
        |cause: String| Error::Refused(format!("{} cannot be mounted: {cause}; choose another folder", base.display()));
    let real = base.canonicalize().map_err(|error| refused(error.to_string()))?;
    check_folder(&real, &host.protected()).map_err(refused)?;
    let real = real
        .to_str()
        .filter(|_| real.is_dir())
        .ok_or_else(|| refused("it is no folder, or its name is not UTF-8".to_owned()))?;
    let below = below_caller.map(|below| format!("/{CALLER}{}", below.trim_end_matches('/'))).unwrap_or_default();
    rules::parse(tool, &format!("{name}={real}{below}")).map_err(Error::Refused)
}

impl Change {
    pub(super) fn put_grant(&mut self, event: &str, agent: &Agent, skill: &Skill, tool: Tool, rules: &[String]) {
        let record = self.put_skill(event, agent, skill);
        (record.tool, record.rule) = (Some(tool.to_string()), (!rules.is_empty()).then(|| rules.join("; ")));
    }
}

/// The name of the peer that goes by this name, fingerprint or card URL.
fn callable_peer(policy: &Policy, agent: &Agent, meant: &str) -> Result<String> {
    let url = meant.parse().ok();
    let by_url = policy
        .peers_of(agent.id)
        .find(|peer| peer.remote.as_ref().zip(url.as_ref()).is_some_and(|(remote, url)| remote.has_card_at(url)));
    let peer = by_url.map_or_else(|| find_peer(policy, agent, meant), |peer| Ok(peer))?;
    if peer.remote.is_none() {
        return refuse(crate::policy::CallDenied::NoUrl(peer.name.clone()).to_string());
    }
    Ok(peer.name.clone())
}

fn check_attachment(Attachment { name, header }: &Attachment, rule: &Rule) -> Result<()> {
    check_secret_name(name)?;
    if !Pattern::has_literal_host(rule) {
        return refuse(format!("a secret needs a rule with a literal host, and `{rule}` has a `*` in it"));
    }
    match header
        .as_ref()
        .filter(|header| http::HeaderName::try_from(*header).map_or(true, |name| is_hosts_header(name.as_str())))
    {
        Some(header) => {
            refuse(format!("`{header}` cannot carry a secret; give the name of a header such as X-Api-Key"))
        }
        None => Ok(()),
    }
}
