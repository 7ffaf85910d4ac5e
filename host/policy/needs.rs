//! What a skill still lacks before it can run. While there is anything, it is blocked.

use super::rules::mount::Mount;
use super::rules::quoted;
use super::{Policy, Rule, Skill};
use crate::artifact::{Fault, Problem, Tool};
use crate::trust::{Digest, Fingerprint};

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// The tool, or rules without which it can do nothing. The words are those of the line that grants them.
    Grant(Tool, Vec<String>),
    Secret(String),
    /// `None`: any model, to be the default.
    Model(Option<String>),
    /// The operator has blocked the file.
    Unblock(Digest),
    /// A trusted signature. This is whose it has.
    Publisher(Option<Fingerprint>),
    Approval,
}

impl Need {
    pub fn problem(&self, skill: &str, agent_flag: &str) -> Problem {
        let (fault, message) = match self {
            Self::Grant(tool, rules) if rules.is_empty() => {
                (Fault::ToolNotGranted, format!("it declares the tool {tool}, which is not granted"))
            }
            Self::Grant(tool, _) => {
                (Fault::ToolNotGranted, format!("it declares the tool {tool}, which lacks its rules"))
            }
            Self::Secret(name) => (Fault::ToolNotGranted, format!("the secret {name} is missing")),
            Self::Model(_) => (Fault::ToolNotGranted, "its model is missing".to_owned()),
            Self::Approval => {
                (Fault::NotApproved, "no trusted reviewer has approved this file with this grant".to_owned())
            }
            Self::Unblock(_) => (Fault::Blocked, "the operator has blocked this file".to_owned()),
            Self::Publisher(Some(signer)) => {
                (Fault::PublisherNotTrusted, format!("its signer {signer} is not a trusted publisher"))
            }
            Self::Publisher(None) => {
                (Fault::PublisherNotTrusted, "it is not signed, and this host requires that".to_owned())
            }
        };
        fault.problem(message, self.command(skill, agent_flag))
    }

    /// The command that meets it. `agent_flag` is what a command needs to reach the skill's agent.
    pub fn command(&self, skill: &str, agent_flag: &str) -> String {
        match self {
            Self::Grant(tool, rules) => {
                format!(
                    "writ grant {skill} {tool}{}{agent_flag}",
                    String::from_iter(rules.iter().map(|rule| format!(" {}", quoted(rule))))
                )
            }
            Self::Approval => {
                format!("writ skill approve {skill}.approval # a file that a reviewer makes with: writ approve")
            }
            Self::Unblock(digest) => format!("writ skill unblock {digest}"),
            Self::Publisher(Some(signer)) => format!("writ publisher add NAME {signer}"),
            Self::Publisher(None) => {
                format!("writ skill add FILE{agent_flag} # one that a trusted publisher has signed")
            }
            Self::Secret(name) => format!("writ secret set {name}"),
            Self::Model(name) => format!("writ model add {} --url URL", name.as_deref().unwrap_or("NAME")),
        }
    }
}

impl Policy {
    pub fn needs(&self, skill: &Skill) -> Vec<Need> {
        let mut needs = Vec::from_iter(self.trust.objection(skill.digest, skill.signer));
        let is_approved = self.agent(skill.agent).is_some_and(|agent| self.trust.approves(&agent.name, skill));
        needs.extend((!is_approved).then_some(Need::Approval));
        for &tool in &skill.declaration.tools {
            let (granted, declared) =
                (skill.grant.rules(tool), skill.declaration.rules.get(&tool).cloned().unwrap_or_default());
            let rules = granted.unwrap_or_default();
            let lacking = lacking_rules(tool, declared, rules, granted.is_some());
            if granted.is_none() || !lacking.is_empty() {
                needs.push(Need::Grant(tool, lacking));
            }
            let model = (tool == Tool::Llm).then(|| self.granted_model(rules));
            if model.is_some_and(|model| model.is_none()) {
                needs.push(Need::Model(rules.first().map(|rule| rule.text.clone())));
            }
            let attached = rules.iter().filter_map(|rule| Some(&rule.secret.as_ref()?.name));
            for name in attached.chain(model.flatten().and_then(|model| model.secret.as_ref())) {
                let need = Need::Secret(name.clone());
                if self.secret(name).is_none() && !needs.contains(&need) {
                    needs.push(need);
                }
            }
        }
        needs
    }
}

fn lacking_rules(tool: Tool, mut declared: Vec<String>, rules: &[Rule], is_granted: bool) -> Vec<String> {
    let or = |declared: Vec<String>, example: &str| {
        if declared.is_empty() && rules.is_empty() { vec![example.to_owned()] } else { declared }
    };
    match tool {
        Tool::FsRead | Tool::FsWrite => {
            declared.retain(|name| !rules.iter().filter_map(Mount::of).any(|mount| mount.name == name));
            or(declared, "NAME").into_iter().map(|name| format!("{name}=FOLDER")).collect()
        }
        Tool::Http if rules.is_empty() => or(declared, "GET https://HOST/**"),
        Tool::A2aSend if rules.is_empty() => or(declared, "PEER"),
        _ if is_granted => Vec::new(),
        _ => declared,
    }
}
