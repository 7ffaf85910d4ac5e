//! One skill's tools as declared, imported and granted, side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::artifact::{Fault, Manifest, Problem, Tool};
use crate::policy::{CallLimits, Limits, Need, Skill, admit, judge};
use crate::trust::Digest;

#[derive(Debug, Serialize)]
pub struct Inspection {
    pub admissible: bool,
    pub digest: Digest,
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    /// Whether this is an installed skill. A file has no grant, and is judged without one.
    pub installed: bool,
    pub declared: BTreeSet<Tool>,
    pub imported: BTreeSet<Tool>,
    pub granted: BTreeSet<Tool>,
    pub declared_rules: BTreeMap<Tool, Vec<String>>,
    pub granted_rules: BTreeMap<Tool, Vec<String>>,
    pub baseline: BTreeSet<&'static str>,
    /// Those in force for an installed skill; for a file, those that a yes would give it.
    pub limits: CallLimits,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

impl Inspection {
    pub fn of_file(manifest: &Manifest, limits: &Limits) -> Self {
        let declaration = manifest.declaration.clone().unwrap_or_default();
        let (problems, imported) = (judge(manifest), manifest.imported_tools());
        let asked = limits.with(declaration.limits, &declaration);
        let unused = declaration.tools.difference(&imported);
        Self {
            admissible: problems.is_empty(),
            digest: manifest.digest,
            name: Some(declaration.name).filter(|name| !name.is_empty()),
            version: declaration.version,
            description: Some(declaration.description).filter(|text| !text.is_empty()),
            installed: false,
            warnings: unused.map(|tool| format!("{tool} is declared but not imported, so it is not linked")).collect(),
            declared: declaration.tools,
            imported,
            granted: BTreeSet::new(),
            declared_rules: declaration.rules,
            granted_rules: BTreeMap::new(),
            baseline: manifest.baseline(),
            limits: asked,
            problems,
        }
    }

    pub fn of_skill(manifest: &Arc<Manifest>, skill: &Skill, limits: &Limits, agent_flag: &str) -> Self {
        let mut problems = admit(manifest, &skill.grant).err().unwrap_or_default();
        for need in &skill.needs {
            let command = need.command(skill.name(), agent_flag);
            let message = match need {
                Need::Grant(tool, _) if skill.grant.rules(*tool).is_none() => {
                    format!("it declares the tool {tool}, which is not granted")
                }
                Need::Grant(tool, _) => format!("its grant of {tool} lacks a rule"),
                Need::Secret(name) => format!("the secret {name} is missing"),
                Need::Model(_) => "its model is missing".to_owned(),
            };
            match problems.iter_mut().find(|problem| problem.message == message) {
                Some(problem) => problem.fix = command,
                None => problems.push(Fault::ToolNotGranted.problem(message, command)),
            }
        }
        Self {
            admissible: problems.is_empty(),
            installed: true,
            granted: skill.grant.tools().collect(),
            granted_rules: skill.grant.rule_texts(),
            limits: limits.for_skill(skill),
            problems,
            ..Self::of_file(manifest, limits)
        }
    }
}
