//! One skill's tools as declared, imported and granted, side by side.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::artifact::{Class, Manifest, Problem, Tool};
use crate::policy::{CallLimits, Limits, Need, Skill, judge};
use crate::trust::{Digest, Fingerprint};

#[derive(Debug, Serialize)]
pub struct Inspection {
    pub admissible: bool,
    pub digest: Digest,
    /// The fingerprint of the key that signed it.
    pub signer: Option<Fingerprint>,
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
            signer: manifest.signer,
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

    pub fn of_skill(manifest: &Manifest, skill: &Skill, limits: &Limits, agent_flag: &str) -> Self {
        let mut problems = judge(manifest);
        problems.extend(skill.needs.iter().map(|need| {
            let import = manifest
                .imports
                .iter()
                .find(|import| matches!(need, Need::Grant(tool, _) if import.class == Class::Tool(*tool)));
            Problem { import: import.map(|import| import.name.clone()), ..need.problem(skill.name(), agent_flag) }
        }));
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
