//! What another version of a skill is granted, in an upgrade or a rollback alike. It loses what only the version
//! before it asked for, keeps what the operator gave unasked and, with a yes, gains what it newly asks for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{AgentId, Exposure, Grant, Limits, Policy, Release, Rule, Skill};
use crate::artifact::{Declaration, LimitRequest, Tool};

/// What the operator gave a skill of their own accord, which outlasts any version that happens to ask for it too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorsOwn {
    rules: BTreeSet<(Tool, String)>,
    limits: LimitRequest,
    pub exposure: bool,
}

/// What one declaration asks of one tool.
struct Asked {
    rules: Vec<Rule>,
    /// Those that the operator must fill, such as the names of mounts.
    slots: Vec<String>,
}

impl Policy {
    /// What installing a file makes of the skill with its name. `file` has no grant.
    pub fn upgraded(&self, agent: AgentId, file: &Release, yes: bool, limits: &Limits) -> Skill {
        let installed = self.skill_named(agent, &file.declaration.name);
        let mut skill = match installed {
            Some(skill) => skill.with(Release {
                grant: skill.grant.clone(),
                limits: skill.limits,
                tokens: skill.tokens,
                guard: skill.guard,
                ..file.clone()
            }),
            None => Skill::new(agent, file.clone()),
        };
        // The request that the operator has already answered. Adding the same file again asks afresh.
        let replaced = installed.filter(|skill| skill.digest != file.digest);
        let previous = replaced.map(|skill| skill.declaration.clone()).unwrap_or_default();
        let own = replaced.map(|skill| skill.operators_own(self)).unwrap_or_default();
        let declaration = &file.declaration;

        skill.grant.follow(self, declaration, &previous, &own, yes);
        // A yes is to the peers that there are, not to whoever gets such a name later.
        skill.grant.retain_peers(|name| self.peer_named(agent, name).is_some());

        let asked = declaration.limits;
        let before = previous.limits;
        let next =
            LimitRequest { memory: asked.memory.or(own.limits.memory), timeout: asked.timeout.or(own.limits.timeout) };
        let now = limits.for_skill(&skill);
        let then = limits.with(next, declaration);
        // A limit that it asks for as before stays as the operator has it. A lower one, or their own, needs no yes.
        if asked.memory != before.memory && (yes || then.memory < now.memory || next.memory == own.limits.memory) {
            skill.limits.memory = next.memory;
        }
        if asked.timeout != before.timeout && (yes || then.timeout < now.timeout || next.timeout == own.limits.timeout)
        {
            skill.limits.timeout = next.timeout;
        }

        if previous.expose && !declaration.expose && !own.exposure {
            skill.exposure = Exposure::Hidden;
        } else if yes && declaration.expose && !previous.expose {
            skill.exposure = skill.exposure.max(Exposure::Exposed);
        }
        skill
    }
}

impl Skill {
    /// All that it has now which this version did not ask for, or which it had before this version did.
    pub(super) fn operators_own(&self, policy: &Policy) -> OperatorsOwn {
        let Self { declaration, own, limits, .. } = self;
        let mut rules = BTreeSet::new();
        for (&tool, held) in &self.grant.0 {
            let asked = Asked::by(policy, declaration, tool);
            let is_own = |rule: &&Rule| !asked.has(rule) || own.has(tool, rule);
            rules.extend(held.iter().filter(is_own).map(|rule| (tool, rule.slot().to_owned())));
        }
        fn unless_asked<T: PartialEq>(now: Option<T>, asked: Option<T>, before: Option<T>) -> Option<T> {
            if now.is_some() && now == asked { before } else { now }
        }
        OperatorsOwn {
            rules,
            limits: LimitRequest {
                memory: unless_asked(limits.memory, declaration.limits.memory, own.limits.memory),
                timeout: unless_asked(limits.timeout, declaration.limits.timeout, own.limits.timeout),
            },
            exposure: match self.exposure {
                Exposure::Hidden => false,
                Exposure::Exposed => own.exposure || !declaration.expose,
                Exposure::Public => true,
            },
        }
    }
}

impl OperatorsOwn {
    fn has(&self, tool: Tool, rule: &Rule) -> bool {
        self.rules.contains(&(tool, rule.slot().to_owned()))
    }
}

impl Grant {
    /// Moves from what `previous` asked for to what `declaration` does. Without a yes it never allows more than it did.
    pub(super) fn follow(
        &mut self,
        policy: &Policy,
        declaration: &Declaration,
        previous: &Declaration,
        own: &OperatorsOwn,
        yes: bool,
    ) {
        self.keep_declared(declaration);
        for &tool in &declaration.tools {
            let was_granted = self.0.contains_key(&tool);
            if !was_granted && !yes {
                continue;
            }
            let asked = Asked::by(policy, declaration, tool);
            let before = Asked::by(policy, previous, tool);
            let held = self.0.entry(tool).or_default();
            // A rule to which the operator gave terms stays for as long as the skill asks for its requests.
            let is_obsolete = |rule: &Rule| {
                let is_wanted = asked.has(rule) || own.has(tool, rule) || rule.has_terms() && asked.encloses(rule);
                before.has(rule) && !is_wanted
            };
            let mut obsolete = Vec::from_iter(held.iter().filter(|rule| is_obsolete(rule)).cloned());
            obsolete.sort_by_key(|rule| !rule.has_terms());
            for rule in &asked.rules {
                // A narrower rule would win over one that stays, and go without its secret.
                if held
                    .iter()
                    .any(|other| !obsolete.contains(other) && (other.slot() == rule.slot() || other.encloses(rule)))
                {
                    continue;
                }
                let with = |rule: &Rule| {
                    Vec::from_iter(held.iter().filter(|other| other.slot() != rule.slot()).chain([rule]).cloned())
                };
                let heirs = obsolete.iter().filter(|old| old.encloses(rule)).map(|old| with(&rule.with_terms_of(old)));
                let inherited = heirs.into_iter().find(|rules| tool.capability().covers(held, rules));
                // One that was asked for before and is not held, the operator has taken away.
                let is_new = !(was_granted && before.encloses(rule));
                let confirm = held.iter().any(|other| other.slot() == rule.slot() && other.terms.confirm);
                let mut granted = rule.clone();
                granted.terms.confirm = confirm;
                if let Some(rules) = inherited.or_else(|| (yes && is_new).then(|| with(&granted))) {
                    *held = rules;
                }
            }
            // A rule stays if without it requests would fall to another one that has a secret, or asks no one.
            while let Some(rest) = obsolete.iter().filter(|rule| held.contains(rule)).find_map(|rule| {
                let rest = Vec::from_iter(held.iter().filter(|other| *other != rule).cloned());
                (tool.capability().covers(held, &rest) || yes && rest.is_empty() && !rule.terms.confirm).then_some(rest)
            }) {
                *held = rest;
            }
        }
    }
}

impl Asked {
    fn by(policy: &Policy, declaration: &Declaration, tool: Tool) -> Self {
        let mut asked = Self { rules: Vec::new(), slots: Vec::new() };
        for text in declaration.rules.get(&tool).into_iter().flatten() {
            match Rule::parse_declared(tool, text) {
                Ok(Some(rule)) => asked.rules.extend(rule.expanded(policy)),
                Ok(None) => asked.slots.push(text.clone()),
                // Admission refuses such a file.
                Err(_) => {}
            }
        }
        asked
    }

    fn has(&self, rule: &Rule) -> bool {
        self.slots.iter().any(|slot| slot == rule.slot()) || self.rules.iter().any(|asked| asked.text() == rule.text())
    }

    fn encloses(&self, rule: &Rule) -> bool {
        self.rules.iter().any(|asked| asked.encloses(rule))
    }
}
