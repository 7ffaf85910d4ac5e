//! One skill's tools as declared, imported and granted, side by side.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::Subject;
use crate::artifact::files::OWN_FOLDER;
use crate::artifact::{Class, Manifest, Problem, SkillFile, Tool, cut_description};
use crate::policy::{Agent, CallLimits, Limits, Need, Release, Skill, judge};
use crate::trust::{Digest, Fingerprint};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Inspection {
    pub admissible: bool,
    pub digest: Digest,
    /// The fingerprint of the key that signed it.
    pub signer: Option<Fingerprint>,
    /// The names by which the host trusts that key, and the reviewer who approved it.
    pub publisher: Option<String>,
    pub approved_by: Option<String>,
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    /// Of its `SKILL.md`, below the front matter. `None` also where there was only an exported policy.
    pub markdown: Option<String>,
    /// Its code was checked to do nothing but give a model that Markdown.
    pub markdown_is_prompt: bool,
    /// Whether this is an installed skill. A file has no grant, and is judged without one.
    pub installed: bool,
    pub declared: BTreeSet<Tool>,
    pub imported: BTreeSet<Tool>,
    pub granted: BTreeSet<Tool>,
    pub functions: BTreeMap<Tool, Vec<String>>,
    pub declared_rules: BTreeMap<Tool, Vec<String>>,
    pub granted_rules: BTreeMap<Tool, Vec<String>>,
    /// `None` where there was only an exported policy, and no file.
    pub baseline: Option<BTreeSet<&'static str>>,
    /// Its own files, by their paths in its folder.
    pub files: BTreeMap<String, FileFacts>,
    /// The Python packages that it carries, with their versions.
    pub packages: Vec<String>,
    /// What it exports in place of a handler.
    pub exports: Vec<String>,
    /// What its build found cannot run in the sandbox, with the reason.
    pub cannot_run: BTreeMap<String, String>,
    /// Those in force for an installed skill; for a file, those that a yes would give it.
    pub limits: CallLimits,
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileFacts {
    pub bytes: usize,
    pub digest: Digest,
}

impl Inspection {
    pub fn of_file(file: &SkillFile, limits: &Limits) -> Self {
        let manifest = file.manifest();
        let (problems, mut functions) = (judge(manifest), BTreeMap::<_, Vec<_>>::new());
        for import in &manifest.imports {
            if let Class::Tool(tool) = import.class {
                let names = functions.entry(tool).or_default();
                // WASI has dozens of functions for one request, so its interface stands for them.
                match import.is_of_contract() {
                    true => names.extend(import.functions.iter().cloned()),
                    false => names.extend(import.name.split('@').next().map(str::to_owned)),
                }
            }
        }
        for tool in manifest.file_tools() {
            functions.entry(tool).or_default().push("wasi:filesystem".to_owned());
        }
        let facts = |bytes: &[u8]| FileFacts { bytes: bytes.len(), digest: Digest::of(bytes) };
        let mut of_release = Self::of_release(Release::default().on_file(manifest), limits);
        of_release.warnings.extend(file.skill_md().and_then(cut_description));
        Self {
            admissible: problems.is_empty(),
            files: manifest.files.below(OWN_FOLDER).map(|(path, bytes)| (path.to_owned(), facts(bytes))).collect(),
            packages: manifest.files.packages().into_iter().map(str::to_owned).collect(),
            functions,
            markdown: file.markdown(),
            markdown_is_prompt: file.is_prompt_skill(),
            baseline: Some(manifest.baseline()),
            problems,
            ..of_release
        }
    }

    fn of_release(Release { digest, signer, declaration, imported, .. }: Release, limits: &Limits) -> Self {
        let unused = declaration.tools.difference(&imported);
        Self {
            admissible: true,
            digest,
            signer,
            publisher: None,
            approved_by: None,
            limits: limits.with(declaration.limits, &declaration),
            name: Some(declaration.name).filter(|name| !name.is_empty()),
            version: declaration.version,
            description: Some(declaration.description).filter(|text| !text.is_empty()),
            markdown: None,
            markdown_is_prompt: false,
            installed: false,
            warnings: unused.map(|tool| format!("{tool} is declared but not imported, so it is not linked")).collect(),
            declared: declaration.tools,
            imported,
            granted: BTreeSet::new(),
            functions: BTreeMap::new(),
            declared_rules: declaration.rules,
            granted_rules: BTreeMap::new(),
            baseline: None,
            files: BTreeMap::new(),
            packages: Vec::new(),
            exports: declaration.functions.into_iter().map(|function| function.name).collect(),
            cannot_run: declaration.cannot_run,
            problems: Vec::new(),
        }
    }
}

impl Subject {
    pub fn inspect_skill(&self, agent: &Agent, skill: &Skill, file: Option<&SkillFile>) -> Inspection {
        let Self { policy, limits, .. } = self;
        let mut found = file
            .map_or_else(|| Inspection::of_release(skill.release(), limits), |file| Inspection::of_file(file, limits));
        found.problems.extend(policy.needs(skill).iter().map(|need| {
            let mut imports = file.iter().flat_map(|file| &file.manifest().imports);
            let import =
                imports.find(|import| matches!(need, Need::Grant(tool, _) if import.class == Class::Tool(*tool)));
            Problem {
                import: import.map(|import| import.name.clone()),
                ..need.problem(skill.name(), &policy.agent_flag(agent))
            }
        }));
        let waiting =
            |pending: &Release| format!("{} with [{}] waits for approval", pending.digest.short(), pending.grant);
        found.warnings.extend(skill.pending.as_deref().map(waiting));
        Inspection {
            admissible: found.problems.is_empty(),
            publisher: policy.trust.publisher_of(skill.signer).map(str::to_owned),
            approved_by: policy.approver(skill).map(str::to_owned),
            installed: true,
            granted: skill.grant.tools().collect(),
            granted_rules: skill.grant.rule_texts(),
            limits: limits.for_skill(skill),
            ..found
        }
    }

    /// With the grant that the agent has for that file, or else by whether the host would take it.
    pub fn inspect_file(&self, agent: &Agent, file: &SkillFile) -> Inspection {
        match self.with_file(agent, file.manifest()) {
            Some(skill) => self.inspect_skill(agent, &skill, Some(file)),
            None => self.judge_file(file),
        }
    }

    /// Whether the host would install it.
    pub fn judge_file(&self, file: &SkillFile) -> Inspection {
        let manifest = file.manifest();
        let trust = &self.policy.trust;
        let mut found = Inspection::of_file(file, &self.limits);
        let objection = trust.objection(manifest.digest, manifest.signer);
        found.problems.extend(objection.map(|need| need.problem(found.name.as_deref().unwrap_or_default(), "")));
        Inspection {
            admissible: found.problems.is_empty(),
            publisher: trust.publisher_of(manifest.signer).map(str::to_owned),
            ..found
        }
    }

    /// What a reviewer who has this file is asked to approve: the grant that waits or serves for it, or else the one
    /// that a yes would give it.
    pub fn to_approve(&self, agent: &Agent, manifest: &Manifest) -> Skill {
        let upgraded = || self.policy.upgraded(agent.id, &Release::default().on_file(manifest), true, &self.limits);
        self.with_file(agent, manifest).unwrap_or_else(upgraded)
    }

    /// What the file says of itself is taken from the file, since an export may lie.
    fn with_file(&self, agent: &Agent, manifest: &Manifest) -> Option<Skill> {
        let installed = self.policy.skill_named(agent.id, &manifest.declaration.as_ref()?.name)?;
        let older = installed.retired.iter().map(|release| installed.with(release.clone()));
        let older = older.filter(|older| {
            self.unfinished.iter().any(|tasks| (tasks.skill, tasks.digest) == (older.id, older.digest))
        });
        let skill = [installed.proposed(), Skill::clone(installed)]
            .into_iter()
            .chain(older)
            .find(|skill| skill.digest == manifest.digest)?;
        Some(skill.with(skill.release().on_file(manifest)))
    }
}
