//! What happened in a period, summed up from the audit trail.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Serialize;

use crate::a2a::{SendRequest, State, Timestamp};
use crate::artifact::Tool;
use crate::audit::{Category, Decision, Record};

/// Each list has its largest first.
#[derive(Serialize, JsonSchema)]
pub struct Activity {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub skills: Vec<SkillActivity>,
    pub reached: Vec<Reached>,
    pub denials: Vec<Denials>,
    pub tasks: u64,
    pub tokens: u64,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct SkillActivity {
    pub agent: String,
    pub skill: String,
    pub tasks: u64,
    /// By the last state that each task reached in the period.
    pub outcomes: BTreeMap<String, u64>,
    pub tokens: u64,
}

/// Tool calls that were allowed.
#[derive(Serialize, JsonSchema)]
pub struct Reached {
    pub tool: String,
    /// An origin, a mount with its folder, a model, a peer, or whose stored keys.
    pub destination: String,
    pub calls: u64,
}

/// Tool calls that were denied, or requests that were refused.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Denials {
    pub agent: Option<String>,
    pub peer: Option<String>,
    pub skill: Option<String>,
    pub event: String,
    pub reason: String,
    /// The origin, mount or peer that a skill was denied.
    pub target: Option<String>,
    pub count: u64,
}

/// An agent and a skill.
type Named = (String, String);

/// Takes the records of the period in order.
#[derive(Default)]
pub struct ActivityCounter {
    /// A skill's message to a peer has two records: the tool call, under the skill's caller, and the request, under the
    /// peer that got it. The records of one peer have only one of them.
    is_of_one_peer: bool,
    skills: BTreeMap<Named, SkillActivity>,
    /// By id, the tasks that have not ended, with the state that each is in.
    unfinished: HashMap<String, (Named, String)>,
    reached: BTreeMap<(String, String), u64>,
    /// Each key's own count is 0.
    denials: BTreeMap<Denials, u64>,
}

impl ActivityCounter {
    pub fn new(is_of_one_peer: bool) -> Self {
        Self { is_of_one_peer, ..Self::default() }
    }

    pub fn note(&mut self, record: Record) {
        let Record { category, decision, event, agent, peer, skill, task, tool, rule, detail, reason, .. } = record;
        let count = record.count.unwrap_or(1);
        if decision == Decision::Denied {
            let target = detail.filter(|_| category == Category::Tool);
            let kind = Denials { agent, peer, skill, event, reason: reason.unwrap_or_default(), target, count: 0 };
            *self.denials.entry(kind).or_default() += count;
            return;
        }
        let removed = || "(removed)".to_owned();
        let is_operators = skill.is_none();
        let named = (agent.unwrap_or_else(removed), skill.unwrap_or_else(removed));
        match (category, task) {
            (Category::Tool, _) => {
                if let Some(reached) = tool.zip(detail.or(rule)) {
                    *self.reached.entry(reached).or_default() += count;
                }
            }
            (Category::Out, _) if event == SendRequest::EVENT && (self.is_of_one_peer || is_operators) => {
                *self.reached.entry((Tool::A2aSend.to_string(), peer.unwrap_or_else(removed))).or_default() += count;
            }
            (Category::Rpc, Some(task)) if event == SendRequest::EVENT => {
                self.unfinished.insert(task, (named, State::Working.name().to_owned()));
            }
            (Category::Task, Some(task)) => {
                self.skills.entry(named.clone()).or_default().tokens += record.tokens.unwrap_or(0);
                match record.state {
                    Some(state) if State::from_name(&state).is_some_and(State::is_terminal) => {
                        self.unfinished.remove(&task);
                        self.count_task(named, state);
                    }
                    Some(state) => drop(self.unfinished.insert(task, (named, state))),
                    None => {}
                }
            }
            (Category::Auth | Category::Rpc | Category::Task | Category::Out | Category::Admin, _) => {}
        }
    }

    pub fn finish(mut self, since: Option<Timestamp>, until: Option<Timestamp>) -> Activity {
        std::mem::take(&mut self.unfinished).into_values().for_each(|(named, state)| self.count_task(named, state));
        let mut skills = Vec::from_iter(self.skills.into_iter().map(|((agent, skill), sums)| SkillActivity {
            agent,
            skill,
            ..sums
        }));
        let mut reached = Vec::from_iter(self.reached.into_iter().map(|((tool, destination), calls)| Reached {
            tool,
            destination,
            calls,
        }));
        let mut denials = Vec::from_iter(self.denials.into_iter().map(|(kind, count)| Denials { count, ..kind }));
        skills.sort_by_key(|skill| Reverse(skill.tasks));
        reached.sort_by_key(|reached| Reverse(reached.calls));
        denials.sort_by_key(|denials| Reverse(denials.count));
        let tasks = skills.iter().map(|skill| skill.tasks).sum();
        let tokens = skills.iter().map(|skill| skill.tokens).sum();
        Activity { since, until, skills, reached, denials, tasks, tokens }
    }

    fn count_task(&mut self, named: Named, state: String) {
        let skill = self.skills.entry(named).or_default();
        skill.tasks += 1;
        *skill.outcomes.entry(state).or_default() += 1;
    }
}
