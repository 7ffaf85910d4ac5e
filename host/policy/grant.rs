//! What the operator allows one skill: tools, and their rules.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::rules;
use crate::artifact::{Declaration, Tool};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grant(BTreeMap<Tool, Vec<Rule>>);

/// One rule, in the spelling that [`rules::parse`] gave it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub(super) text: String,
    /// These two are the operator's alone to give, and only to a rule for `http`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Attachment>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_private: bool,
}

/// A secret that the host adds to the requests of one rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    /// With none, it is a bearer token.
    pub header: Option<String>,
}

impl Rule {
    pub(super) fn new(text: String) -> Self {
        Self { text, secret: None, allow_private: false }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What follows it on the `writ grant` line that makes it.
    pub fn flags(&self) -> String {
        let secret = self.secret.iter().flat_map(|secret| {
            [
                Some(format!(" --secret {}", secret.name)),
                secret.header.as_ref().map(|header| format!(" --header {header}")),
            ]
        });
        secret.flatten().chain(self.allow_private.then(|| " --allow-private".to_owned())).collect()
    }

    /// Reads what `Display` writes.
    pub fn parse_with_flags(tool: Tool, line: &str) -> Result<Self, String> {
        let mut pieces = if tool == Tool::Http { line.split(" --").collect() } else { vec![line] }.into_iter();
        let mut rule = rules::parse(tool, pieces.next().unwrap_or_default())?;
        for flag in pieces {
            match (&flag.split_whitespace().collect::<Vec<_>>()[..], &mut rule.secret) {
                (["allow-private"], _) => rule.allow_private = true,
                (["secret", name], secret @ None) => {
                    *secret = Some(Attachment { name: (*name).to_owned(), header: None })
                }
                (["header", name], Some(secret)) => secret.header = Some((*name).to_owned()),
                _ => {
                    return Err(format!(
                        "`{}` may go on with --secret NAME, then --header NAME, and --allow-private",
                        rule.text
                    ));
                }
            }
        }
        Ok(rule)
    }

    /// What two rules of one tool cannot share: a mount has one folder, and a skill one model.
    fn slot(&self, tool: Tool) -> &str {
        match tool {
            Tool::FsRead | Tool::FsWrite => self.text.split('=').next().unwrap_or_default(),
            Tool::Llm => "",
            _ => &self.text,
        }
    }
}

impl Grant {
    /// The rules of a granted tool.
    pub fn rules(&self, tool: Tool) -> Option<&[Rule]> {
        self.0.get(&tool).map(Vec::as_slice)
    }

    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        self.0.keys().copied()
    }

    /// The rules of each tool that has some, as they are typed.
    pub fn rule_texts(&self) -> BTreeMap<Tool, Vec<String>> {
        let with_rules = self.0.iter().filter(|(_, rules)| !rules.is_empty());
        with_rules.map(|(tool, rules)| (*tool, rules.iter().map(Rule::to_string).collect())).collect()
    }

    /// The tools of `declaration` that this does not cover.
    pub fn lacks(&self, declaration: &Declaration) -> impl Iterator<Item = Tool> {
        declaration.tools.iter().copied().filter(|tool| !self.0.contains_key(tool))
    }

    /// Whether this allows all that `inner` does, as far as that can be proved.
    pub fn covers(&self, inner: &Self) -> bool {
        inner.0.iter().all(|(&tool, wanted)| {
            let Some(held) = self.rules(tool) else { return false };
            let is_held = |rule: &Rule| {
                held.iter().any(|outer| {
                    rules::covers(tool, &outer.text, &rule.text)
                        && (rule.secret.is_none() || rule.secret == outer.secret)
                        && (outer.allow_private || !rule.allow_private)
                })
            };
            // With no rule, `llm` gives the default model, which is not the named one.
            wanted.iter().all(is_held) && (tool != Tool::Llm || wanted.len() == held.len())
        })
    }

    pub(super) fn sorted(&self) -> Self {
        let mut sorted = self.clone();
        sorted.0.values_mut().for_each(|rules| rules.sort_by(|one, other| one.text.cmp(&other.text)));
        sorted
    }

    pub fn add(&mut self, tool: Tool, rules: impl IntoIterator<Item = Rule>) {
        let held = self.0.entry(tool).or_default();
        for rule in rules {
            held.retain(|other| other.slot(tool) != rule.slot(tool));
            held.push(rule);
        }
    }

    /// Says yes to the tools and rules of `declaration`. A rule that `previous` also asked for is left as
    /// the operator has it, so that an upgrade does not bring back one that was taken away.
    pub fn accept(&mut self, declaration: &Declaration, previous: &Declaration) {
        for &tool in &declaration.tools {
            let was_granted = self.0.contains_key(&tool);
            let is_new = |text: &&String| !(was_granted && asks_for_rule(previous, tool, text));
            let asked = declaration.rules.get(&tool).into_iter().flatten().filter(is_new);
            let held = self.0.entry(tool).or_default();
            for rule in asked.filter_map(|text| rules::parse_declared(tool, text).ok().flatten()) {
                // A narrower rule would win over the operator's, and go without its secret.
                if held
                    .iter()
                    .all(|other| other.slot(tool) != rule.slot(tool) && !rules::covers(tool, &other.text, &rule.text))
                {
                    held.push(rule);
                }
            }
        }
    }

    /// Takes away the tool. False if it was not granted.
    pub fn remove_tool(&mut self, tool: Tool) -> bool {
        self.0.remove(&tool).is_some()
    }

    /// Takes away the rules that are not to be kept, and leaves the tool. Says whether there were any.
    pub fn retain_rules(&mut self, tool: Tool, keep: impl Fn(&Rule) -> bool) -> bool {
        self.0.get_mut(&tool).is_some_and(|held| held.extract_if(.., |rule| !keep(rule)).count() > 0)
    }

    pub fn keep_declared(&mut self, declaration: &Declaration) {
        self.0.retain(|tool, _| declaration.tools.contains(tool));
    }
}

impl fmt::Display for Grant {
    /// `kv (shared), progress`
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = self.rule_texts();
        let show =
            |tool: Tool| rules.get(&tool).map_or(tool.to_string(), |rules| format!("{tool} ({})", rules.join("; ")));
        f.write_str(&self.tools().map(show).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.text, self.flags())
    }
}

fn asks_for_rule(declaration: &Declaration, tool: Tool, text: &str) -> bool {
    declaration.rules.get(&tool).is_some_and(|rules| rules.iter().any(|rule| rules::covers(tool, rule, text)))
}
