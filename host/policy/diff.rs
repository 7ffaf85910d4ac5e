//! How two versions of a skill differ in what they ask for, or in what they are granted.
//! What cannot be proved narrower counts as wider.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::{CallLimits, Exposure, Limits, Rule, Skill};
use crate::artifact::{Declaration, Tool};
use crate::trust::Fingerprint;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Difference {
    /// `tool`, `rule`, `limit`, `exposure` or `signer`. Between two files, also `digest`, `code`, `file`,
    /// `prompt`, `schema` or `durable`.
    pub kind: &'static str,
    pub wider: bool,
    pub text: String,
    /// For a text that changed, a unified diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<String>,
}

/// A file's declaration, and who signed it.
pub type Request<'a> = (&'a Declaration, Option<Fingerprint>);

/// With no `old`, all that `new` needs a yes for is among the wider ones.
pub fn diff(old: Option<Request>, (new, signer): Request, limits: &Limits) -> Vec<Difference> {
    let nothing = Declaration::default();
    let mut found = Differences::default();
    let (old, old_signer) = old.unwrap_or((&nothing, signer));
    found.of_tools(&old.tools, &new.tools);
    for &tool in &new.tools {
        let [had, wants] = [old, new].map(|declaration| declaration.rules.get(&tool).map_or(&[][..], Vec::as_slice));
        let parse = |text: &String| Rule::parse_declared(tool, text).ok().flatten();
        let encloses = |outer: &String, inner: &String| {
            outer == inner || parse(outer).zip(parse(inner)).is_some_and(|(outer, inner)| outer.encloses(&inner))
        };
        let is_among =
            |text: &String, all: &[String]| all.iter().any(|other| encloses(other, text) && encloses(text, other));
        for text in wants.iter().filter(|text| !is_among(text, had)) {
            match had.iter().find(|old| encloses(old, text)) {
                Some(old) => found.note("rule", false, format!("the {tool} rule `{text}`, within `{old}`")),
                None => found.note("rule", true, format!("the {tool} rule `{text}`")),
            }
        }
        for text in had.iter().filter(|old| !is_among(old, wants)) {
            let falls_back = wants.is_empty() && !tool.capability().covers(parse(text).as_slice(), &[]);
            found.of_lost_rule(tool, text, falls_back);
        }
    }
    found.of_limits(limits.with(old.limits, old), limits.with(new.limits, new));
    if new.durable != old.durable && !old.name.is_empty() {
        found.note("durable", false, format!("its tasks are {}durable", if new.durable { "" } else { "no longer " }));
    }
    if new.expose != old.expose {
        found.of_exposure(new.expose);
    }
    found.of_signer(old_signer, signer);
    found.0
}

/// What changes when `new` takes the place of the installed skill, if there is one.
pub fn diff_installed(old: Option<&Skill>, new: &Skill, limits: &Limits) -> Vec<Difference> {
    let mut found = Differences::default();
    let nothing = Skill::new(new.agent, Default::default());
    let before = old.unwrap_or(&nothing);
    found.of_tools(&before.grant.tools().collect(), &new.grant.tools().collect());
    for tool in Tool::ALL {
        let [had, has] = [before, new].map(|skill| skill.grant.rules(tool));
        let (had, covers) = (had.unwrap_or_default(), |old: &[Rule], new: &[Rule]| tool.capability().covers(old, new));
        for rule in has.unwrap_or_default().iter().filter(|rule| !had.contains(rule)) {
            found.note("rule", !covers(had, std::slice::from_ref(rule)), format!("the {tool} rule `{rule}`"));
        }
        for rule in had.iter().filter(|rule| has.is_some_and(|has| !has.contains(rule))) {
            let rest = has.unwrap_or_default();
            let is_replaced = rest.iter().any(|other| other.slot() == rule.slot());
            if rule.terms.confirm && !is_replaced && !covers(&[rest, std::slice::from_ref(rule)].concat(), rest) {
                found.note("rule", true, format!("no longer the {tool} rule `{rule}`, so that nobody is asked"));
            } else {
                found.of_lost_rule(tool, &rule.to_string(), rest.is_empty() && !covers(had, &[]));
            }
        }
    }
    found.of_limits(limits.for_skill(before), limits.for_skill(new));
    let [was_exposed, is_exposed] = [before, new].map(|skill| skill.exposure != Exposure::Hidden);
    if is_exposed != was_exposed {
        found.of_exposure(is_exposed);
    }
    old.into_iter().for_each(|old| found.of_signer(old.signer, new.signer));
    found.0
}

impl Difference {
    /// `changed` is for what is no part of the request, and so neither wider nor narrower.
    pub fn direction(&self) -> &'static str {
        match self.kind {
            "digest" | "code" | "file" | "prompt" | "schema" | "durable" => "changed",
            _ if self.wider => "wider",
            _ => "narrower",
        }
    }
}

#[derive(Default)]
struct Differences(Vec<Difference>);

impl Differences {
    fn note(&mut self, kind: &'static str, wider: bool, text: String) {
        self.0.push(Difference { kind, wider, text, lines: None });
    }

    fn of_tools(&mut self, old: &BTreeSet<Tool>, new: &BTreeSet<Tool>) {
        new.difference(old).for_each(|tool| self.note("tool", true, format!("the tool {tool}")));
        old.difference(new).for_each(|tool| self.note("tool", false, format!("no longer the tool {tool}")));
    }

    fn of_lost_rule(&mut self, tool: Tool, text: &str, falls_back: bool) {
        let instead = if falls_back { ", but the default model" } else { "" };
        self.note("rule", falls_back, format!("no longer the {tool} rule `{text}`{instead}"));
    }

    fn of_limits(&mut self, had: CallLimits, wanted: CallLimits) {
        let way = |is_up: bool| if is_up { "up" } else { "down" };
        if wanted.memory != had.memory {
            let is_up = wanted.memory > had.memory;
            self.note("limit", is_up, format!("{} of memory, {} from {}", wanted.memory, way(is_up), had.memory));
        }
        if wanted.timeout != had.timeout {
            let is_up = wanted.timeout > had.timeout;
            self.note("limit", is_up, format!("{} a call, {} from {}", wanted.timeout, way(is_up), had.timeout));
        }
    }

    fn of_exposure(&mut self, exposed: bool) {
        self.note("exposure", exposed, format!("{}to be exposed to peers", if exposed { "" } else { "no longer " }));
    }

    fn of_signer(&mut self, old: Option<Fingerprint>, new: Option<Fingerprint>) {
        let name = |signer: Option<Fingerprint>| signer.map_or("nobody".to_owned(), String::from);
        if new != old {
            self.note("signer", true, format!("another signer: {}, in place of {}", name(new), name(old)));
        }
    }
}
