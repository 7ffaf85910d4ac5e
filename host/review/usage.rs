//! When each grant was made and last used, as the audit trail tells it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::findings::MAX_NAMED;
use crate::a2a::Timestamp;
use crate::artifact::Tool;
use crate::audit::{Category, Decision, Record};

/// An agent and a skill.
type Named = (String, String);

pub struct Usage {
    /// With 0, a grant is unused only if the trail shows no use at all.
    pub(super) days: u32,
    /// Of the trail. Nothing is known of the time before.
    start: Option<Timestamp>,
    skills: HashMap<Named, SkillUsage>,
}

#[derive(Default)]
struct SkillUsage {
    added: Option<Timestamp>,
    granted: HashMap<String, Timestamp>,
    /// By tool, and by rule or over all rules.
    used: HashMap<(String, Option<String>), Timestamp>,
    /// By tool and rule, where its requests went. `None` if a record does not say, or they are too many to name.
    origins: HashMap<(String, Option<String>), Option<BTreeSet<String>>>,
}

impl Usage {
    pub fn new(days: u32, start: Option<Timestamp>) -> Self {
        Self { days, start, skills: HashMap::new() }
    }

    /// Takes records in order. It needs only the latest of each [kind](Record::kind_for_grants).
    pub fn note(&mut self, Record { category, decision, event, agent, skill, tool, rule, detail, time, .. }: Record) {
        let Some(named) = agent.zip(skill).filter(|_| decision == Decision::Accepted) else { return };
        match (category, event.as_str(), tool) {
            (Category::Admin, "skill.remove", _) => drop(self.skills.remove(&named)),
            (Category::Admin, "skill.add", _) => _ = self.skills.entry(named).or_default().added.get_or_insert(time),
            (Category::Admin, "grant", Some(tool)) => {
                _ = self.skills.entry(named).or_default().granted.insert(tool, time)
            }
            (Category::Tool, _, Some(tool)) => {
                let known = self.skills.entry(named).or_default();
                let origins = known.origins.entry((tool.clone(), rule.clone())).or_insert(Some(BTreeSet::new()));
                *origins = origins.take().zip(detail).and_then(|(mut origins, origin)| {
                    origins.insert(origin);
                    (origins.len() <= MAX_NAMED).then_some(origins)
                });
                known.used.extend([((tool.clone(), None), time), ((tool, rule), time)]);
            }
            _ => {}
        }
    }

    pub(super) fn was_used(&self, agent: &str, skill: &str, tool: Tool, rule: &str) -> bool {
        self.of(agent, skill).is_some_and(|known| known.used.contains_key(&(tool.to_string(), Some(rule.to_owned()))))
    }

    /// All that a rule has reached, if that is known.
    pub(super) fn origins(&self, agent: &str, skill: &str, tool: Tool, rule: &str) -> Option<&BTreeSet<String>> {
        self.of(agent, skill)?.origins.get(&(tool.to_string(), Some(rule.to_owned())))?.as_ref()
    }

    fn of(&self, agent: &str, skill: &str) -> Option<&SkillUsage> {
        self.skills.get(&(agent.to_owned(), skill.to_owned()))
    }

    pub(super) fn is_unused(&self, agent: &str, skill: &str, tool: Tool, rule: Option<&str>) -> bool {
        let unknown = SkillUsage::default();
        let tool = tool.to_string();
        let known = self.of(agent, skill).unwrap_or(&unknown);
        let used = known.used.get(&(tool.clone(), rule.map(str::to_owned))).copied();
        let latest = [self.start, known.added, known.granted.get(&tool).copied(), used].into_iter().max().flatten();
        match self.days {
            0 => used.is_none(),
            days => {
                latest.is_some_and(|time| time.plus(Duration::from_secs(u64::from(days) * 86_400)) < Timestamp::now())
            }
        }
    }
}
