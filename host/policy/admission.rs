//! imported ⊆ declared ⊆ granted, checked before any compilation or guest code.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Grant, Limits, Rule};
use crate::a2a::text::excerpt;
use crate::artifact::{Class, Declaration, Fault, Import, Manifest, Problem, Tool};

/// Proof that a file passed the import check. Only [`admit`] makes one, and the sandbox takes nothing else.
#[derive(Clone, Debug)]
pub struct Admitted(Arc<Manifest>);

/// Admits a file under a grant, or lists every problem.
pub fn admit(manifest: &Arc<Manifest>, grant: &Grant) -> Result<Admitted, Vec<Problem>> {
    let mut problems = judge(manifest);
    if let Some(declaration) = &manifest.declaration {
        problems.extend(grant.lacks(declaration).map(|tool| not_granted(manifest, declaration, tool)));
    }
    if problems.is_empty() && manifest.declaration.is_some() { Ok(Admitted(manifest.clone())) } else { Err(problems) }
}

/// Every problem that no grant could mend.
pub fn judge(manifest: &Manifest) -> Vec<Problem> {
    let mut problems = manifest.problems().to_vec();
    let mut undeclared = BTreeSet::new();
    for import in &manifest.imports {
        match (import.class, &manifest.declaration) {
            (Class::Tool(tool), Some(declaration)) if !declaration.tools.contains(&tool) => {
                // A tool may be imported through several interfaces.
                problems.extend(undeclared.insert(tool).then(|| not_declared(import, tool)));
            }
            (Class::Other(kind), _) => problems.push(not_allowed(import, kind)),
            (Class::Tool(_) | Class::Baseline(_), _) => {}
        }
    }
    problems.extend(manifest.declaration.iter().flat_map(judge_declaration));
    problems
}

/// Those of them that lie in the rules and limits that it asks for, and so show before any code is built.
pub fn judge_declaration(declaration: &Declaration) -> Vec<Problem> {
    let asked =
        declaration.rules.iter().flat_map(|(&tool, rules)| rules.iter().map(move |text| Rule::parse_asked(tool, text)));
    let memory = declaration.limits.memory.map(Limits::check_memory);
    let faults = asked.filter_map(Result::err).chain(memory.and_then(Result::err));
    faults.map(|fault| Fault::DeclarationInvalid.problem(fault, "mend SKILL.md, and build or pack it again")).collect()
}

impl Admitted {
    pub fn manifest(&self) -> &Manifest {
        &self.0
    }

    pub fn declaration(&self) -> &Declaration {
        self.0.declaration.as_ref().expect("`admit` requires a declaration")
    }
}

fn not_declared(import: &Import, tool: Tool) -> Problem {
    let message = format!("it imports the tool {tool}, which `required_tools` does not list");
    let fix = format!("add {tool} to `required_tools` in SKILL.md and pack it again, or stop using {tool}");
    Fault::ToolNotDeclared.problem(message, fix).at(&import.name)
}

fn not_granted(manifest: &Manifest, declaration: &Declaration, tool: Tool) -> Problem {
    let message = format!("it declares the tool {tool}, which is not granted");
    let problem = Fault::ToolNotGranted.problem(message, format!("writ grant {} {tool}", declaration.name));
    let import = manifest.imports.iter().find(|import| import.class == Class::Tool(tool));
    Problem { import: import.map(|import| import.name.clone()), ..problem }
}

fn not_allowed(import: &Import, kind: &str) -> Problem {
    let name = excerpt(&import.name, 100);
    let fix = if name.starts_with("writ:skill/") {
        format!("use version 1 of the contract and this release's tools ({}), or upgrade writ", Tool::list(Tool::ALL))
    } else {
        "remove the import: a skill may import only its declared tools and WASI 0.2".to_owned()
    };
    Fault::ImportNotAllowed.problem(format!("it imports the {kind} `{name}`"), fix).at(&import.name)
}
