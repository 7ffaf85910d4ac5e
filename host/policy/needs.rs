//! What a skill still lacks before it can run. While there is anything, it is blocked.

use super::capabilities::Name;
use super::{Policy, Rule, Skill, Terms, Unapproved, quoted};
use crate::artifact::{Fault, Problem, Tool};
use crate::trust::{Digest, Fingerprint};

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// The tool, or rules without which it can do nothing. The words are those of the line that grants them.
    Grant(Tool, Vec<String>),
    Secret(String),
    /// A secret on this rule, which has the terms that the declaration suggests.
    Attachment(Tool, Rule),
    /// `None`: any model, to be the default.
    Model(Option<String>),
    /// The operator has blocked the file.
    Unblock(Digest),
    /// A trusted signature. This is whose it has.
    Publisher(Option<Fingerprint>),
    Approval(Unapproved),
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
            Self::Attachment(_, rule) => {
                (Fault::ToolNotGranted, format!("its rule `{}` needs a secret, and has none", rule.text()))
            }
            Self::Model(_) => (Fault::ToolNotGranted, "its model is missing".to_owned()),
            Self::Approval(why) => (Fault::NotApproved, why.to_string()),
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
            Self::Approval(why @ Unapproved::Repointed(_)) => {
                format!(
                    "writ skill approve {skill}.approval # {why}, so a reviewer must make a new one with: writ approve"
                )
            }
            Self::Approval(Unapproved::Never | Unapproved::Untrusted(_) | Unapproved::Uncovered { .. }) => {
                format!("writ skill approve {skill}.approval # a file that a reviewer makes with: writ approve")
            }
            Self::Unblock(digest) => format!("writ skill unblock {digest}"),
            Self::Publisher(Some(signer)) => format!("writ publisher add NAME {signer}"),
            Self::Publisher(None) => {
                format!("writ skill add FILE{agent_flag} # one that a trusted publisher has signed")
            }
            Self::Attachment(tool, rule) => {
                format!("writ grant {skill} {tool} {}{}{agent_flag}", quoted(rule.text()), rule.terms)
            }
            Self::Secret(name) => format!("writ secret set {name}"),
            Self::Model(name) => format!("writ model add {} --url URL", name.as_deref().unwrap_or("NAME")),
        }
    }
}

impl Policy {
    pub fn needs(&self, skill: &Skill) -> Vec<Need> {
        let mut needs = Vec::from_iter(self.trust.objection(skill.digest, skill.signer));
        needs.extend((!self.approves(skill)).then(|| Need::Approval(self.unapproved(skill))));
        for &tool in &skill.declaration.tools {
            let granted = skill.grant.rules(tool);
            let declared = skill.declaration.rules.get(&tool).map_or(&[][..], Vec::as_slice);
            let lacking = tool.capability().lacking_rules(declared, granted);
            if granted.is_none() || !lacking.is_empty() {
                needs.push(Need::Grant(tool, lacking));
            }
            let rules = granted.unwrap_or_default();
            let without_secret =
                Rule::wanting_secrets(tool, &skill.declaration).filter_map(|asked| unmet(asked, rules));
            needs.extend(without_secret.map(|rule| Need::Attachment(tool, rule)));
            let mut secrets =
                Vec::from_iter(rules.iter().filter_map(|rule| Some(rule.terms.secret.as_ref()?.name.as_str())));
            for name in tool.capability().names(rules) {
                match name {
                    Name::Model(name) => match self.model_or_default(name.as_deref()) {
                        Some(model) => secrets.extend(model.secret.as_deref()),
                        None => needs.push(Need::Model(name)),
                    },
                    Name::McpTool { server, .. } => {
                        secrets
                            .extend(self.mcp_server(&server).into_iter().flat_map(|server| server.transport.secrets()));
                    }
                    // A skill can go on without one of its peers. Calls to that one are denied.
                    Name::Peer(_) => {}
                }
            }
            for name in secrets.into_iter().filter(|name| self.secret(name).is_none()) {
                let need = Need::Secret(name.to_owned());
                if !needs.contains(&need) {
                    needs.push(need);
                }
            }
        }
        needs
    }
}

/// The granted rule that should carry the secret which `asked` needs, with that secret, if no rule for its requests has
/// one. A rule that the operator has not granted needs nothing.
fn unmet(asked: Rule, granted: &[Rule]) -> Option<Rule> {
    let within = Vec::from_iter(granted.iter().filter(|rule| asked.encloses(rule)));
    let around = Vec::from_iter(granted.iter().filter(|rule| rule.encloses(&asked)));
    let serving = if within.is_empty() { &around } else { &within };
    let first = serving.first().filter(|_| serving.iter().all(|rule| rule.terms.secret.is_none()))?;
    // A broader rule is not given the secret, which would then go further than was asked.
    let mut mended = if within.is_empty() { asked.clone() } else { (*first).clone() };
    mended.terms = Terms { secret: asked.terms.secret, ..first.terms.clone() };
    Some(mended)
}
