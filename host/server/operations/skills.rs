//! Operations on skills and their grants.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::input::{File, Text, at, message, optional, versioned};
use super::{Download, no_log, operations};
use crate::a2a::{Json, Message};
use crate::artifact::{LimitRequest, SkillFile, Tool};
use crate::manage::install::{self, FilePreview, Preview};
use crate::manage::operator_tasks::{self, Outcome};
use crate::manage::skills::{self, DefaultSkill};
use crate::manage::versions::{self, Block};
use crate::manage::{
    Consent, Error, Removed, SkillView, VersionView, approvals, find_example, grants, guard, reviewing,
};
use crate::policy::{Approval, Approved, Attachment, Exposure, GrantRequest, Guard, KnownTargets, Terms, TokenBudget};
use crate::review::{Comparison, Inspection};
use crate::trust::Digest;

#[derive(Serialize, JsonSchema)]
struct World {
    wit: String,
}

operations! { host, file;
    /// An agent's skills, with their grants.
    GET "/agents/{agent}/skills"
    list_skills(agent: String) -> Vec<SkillView> {
        skills::list(&host, Some(&agent)).await?
    }

    /// What a .wasm file asks for, and what installing it with a yes would change. It installs and runs nothing.
    #[TakesFile]
    POST "/agents/{agent}/skill-previews"
    preview_skill(agent: String) -> FilePreview {
        install::preview_file(&host, Some(&agent), &Arc::new(SkillFile::read(file))).await?
    }

    /// Installs a .wasm file, or upgrades the skill with its name.
    #[TakesFile]
    POST "/agents/{agent}/skills"
    add_skill(agent: String, #[serde(default)] expose: bool) -> SkillView {
        install::add_skill(&host, Some(&agent), &Arc::new(SkillFile::read(file)), Consent { yes: host.yes, expose })
            .await?
    }

    /// Installs one of Writ's examples, such as echo.
    POST "/agents/{agent}/example-skills"
    add_example_skill(agent: String, example: String, #[serde(default)] expose: bool) -> SkillView {
        install::add_skill(&host, Some(&agent), &Arc::new(find_example(&example)?), Consent { yes: host.yes, expose })
            .await?
    }

    /// One skill.
    GET "/agents/{agent}/skills/{skill}"
    get_skill(agent: String, skill: String) -> SkillView {
        skills::show(&host, Some(&agent), &skill).await?
    }

    /// A skill's tools as declared, imported and granted.
    GET "/agents/{agent}/skills/{skill}/inspection"
    inspect_skill(agent: String, skill: String) -> Inspection {
        reviewing::inspect_skill(&host, Some(&agent), &skill).await?
    }

    /// A skill's world, as WIT.
    GET "/agents/{agent}/skills/{skill}/world"
    get_skill_world(agent: String, skill: String) -> World {
        World { wit: at("skill", versions::installed_file(&host, Some(&agent), &skill).await?.wit())? }
    }

    /// A skill's .wasm file, or that of one of its versions.
    GET "/agents/{agent}/skills/{skill}/file"
    export_skill(agent: String, skill: String, version: Option<String>) -> Download {
        let file = versions::installed_file(&host, Some(&agent), &versioned(&skill, version)).await?;
        let name = file.manifest().declaration.as_ref().map_or("skill", |declaration| &declaration.name);
        Download::of(&host, &format!("{name}-{}.wasm", file.manifest().digest.short()), file.bytes()).await?
    }

    /// Every file that a skill has had.
    GET "/agents/{agent}/skills/{skill}/versions"
    list_versions(agent: String, skill: String) -> Vec<VersionView> {
        versions::list(&host, Some(&agent), &skill).await?
    }

    /// How two versions of a skill differ. Each is a version or the start of a digest, or else the installed one.
    GET "/agents/{agent}/skills/{skill}/diff"
    compare_versions(agent: String, skill: String, old: Option<String>, new: Option<String>) -> Comparison {
        versions::compare(&host, Some(&agent), &versioned(&skill, old), &versioned(&skill, new)).await?
    }

    /// What a rollback with a yes would change.
    GET "/agents/{agent}/skills/{skill}/rollback"
    preview_rollback(agent: String, skill: String, version: Option<String>) -> Preview {
        let file = versions::earlier_file(&host, Some(&agent), &versioned(&skill, version)).await?;
        install::preview(&host, Some(&agent), &file, false).await?
    }

    /// Goes back to the file that a skill had before, or to that version.
    #[Asks]
    POST "/agents/{agent}/skills/{skill}/rollback"
    roll_back_skill(agent: String, skill: String, version: Option<String>) -> SkillView {
        let file = versions::earlier_file(&host, Some(&agent), &versioned(&skill, version)).await?;
        versions::roll_back(&host, Some(&agent), &file, Consent { yes: host.yes, expose: false }).await?
    }

    /// Keeps a file from running on any agent and stops its running tasks, or lets it run again.
    #[Asks]
    PUT "/blocked-files/{digest}"
    block_file(digest: Digest, blocked: bool) -> Block {
        versions::set_blocked(&host, None, &digest.to_string(), blocked).await?
    }

    /// Hides a skill from peers, exposes it to those whose scope has it, or also lists it to strangers.
    PUT "/agents/{agent}/skills/{skill}/exposure"
    set_exposure(agent: String, skill: String, exposure: Exposure) -> SkillView {
        skills::set_exposure(&host, Some(&agent), &skill, exposure).await?
    }

    /// Chooses the skill for calls that name none. Without a skill, there is none.
    PUT "/agents/{agent}/default-skill"
    set_default_skill(agent: String, skill: Option<String>) -> DefaultSkill {
        skills::set_default(&host, Some(&agent), skill.as_deref()).await?
    }

    /// Changes the limits that are given, such as `64MiB` and `10s`.
    PATCH "/agents/{agent}/skills/{skill}/limits"
    limit_skill(
        agent: String,
        skill: String,
        memory: Option<String>,
        timeout: Option<String>,
        call_tokens: Option<u64>,
        day_tokens: Option<u64>,
    ) -> SkillView {
        let limits = LimitRequest { memory: optional("memory", memory)?, timeout: optional("timeout", timeout)? };
        skills::set_limits(&host, Some(&agent), &skill, limits, TokenBudget { call: call_tokens, day: day_tokens })
            .await?
    }

    /// Changes the settings that are given. An empty value removes its key.
    PATCH "/agents/{agent}/skills/{skill}/settings"
    set_skill(agent: String, skill: String, settings: BTreeMap<String, String>) -> SkillView {
        skills::set_settings(&host, Some(&agent), &skill, &Vec::from_iter(settings)).await?
    }

    /// Has a skill's tasks go on after a crash or a deploy, or fail with their server.
    PUT "/agents/{agent}/skills/{skill}/durable"
    set_durable(agent: String, skill: String, durable: bool) -> SkillView {
        skills::set_durable(&host, Some(&agent), &skill, durable).await?
    }

    /// Chooses what becomes of an action whose target a planted text may have chosen.
    PUT "/agents/{agent}/skills/{skill}/guard"
    set_guard(agent: String, skill: String, guard: Guard) -> SkillView {
        guard::set(&host, Some(&agent), &skill, guard).await?
    }

    /// Adds to the targets that a skill may act on, whatever it has read.
    POST "/agents/{agent}/skills/{skill}/targets"
    add_targets(
        agent: String,
        skill: String,
        /// Addresses, URLs, paths and names, or patterns such as `*@example.com`.
        #[serde(default)]
        targets: BTreeSet<String>,
        /// `SERVER/TOOL`, with any arguments: a read-only MCP tool whose answer names more.
        from: Option<String>,
        /// The path of keys in that answer whose values count.
        field: Option<String>,
    ) -> SkillView {
        guard::add_targets(&host, Some(&agent), &skill, &KnownTargets::named(targets, from, field).map_err(Error::Refused)?).await?
    }

    /// Takes away one known target, or one lookup.
    DELETE "/agents/{agent}/skills/{skill}/targets"
    remove_target(agent: String, skill: String, target: Option<String>, from: Option<String>, field: Option<String>) -> SkillView {
        guard::remove_targets(&host, Some(&agent), &skill, &KnownTargets::named(target, from, field).map_err(Error::Refused)?).await?
    }

    /// Removes a skill, with its grants and stored keys.
    #[Asks]
    DELETE "/agents/{agent}/skills/{skill}"
    remove_skill(agent: String, skill: String) -> Removed {
        skills::remove(&host, Some(&agent), &skill).await?
    }

    /// Grants a tool, and adds rules to it.
    POST "/agents/{agent}/skills/{skill}/grants/{tool}"
    grant(
        agent: String,
        skill: String,
        tool: Tool,
        #[serde(default)] rules: Vec<String>,
        /// The name of a secret for these http rules.
        secret: Option<String>,
        /// The header for it, if it is no bearer token.
        header: Option<String>,
        #[serde(default)] allow_private: bool,
        /// Vouch that the calls under these mcp rules change nothing.
        #[serde(default)]
        read_only: bool,
        /// Have a person confirm each action under these rules.
        #[serde(default)]
        confirm: bool,
        /// Vouch for the answers under these rules: they steer nothing, and may name targets.
        #[serde(default)]
        trusted: bool,
        /// The arguments of these mcp rules that say where a call lands. An empty list says that none does.
        targets: Option<BTreeSet<String>>,
        /// Drop the terms that these rules have and that are not named here.
        #[serde(default)]
        replace: bool,
    ) -> SkillView {
        if header.is_some() && secret.is_none() {
            return Err(Error::Refused("`header` goes with `secret`".to_owned()));
        }
        let terms = Terms { secret: secret.map(|name| Attachment { name, header }), allow_private, read_only, confirm, trusted, targets };
        grants::grant(&host, Some(&agent), &skill, &GrantRequest { tool, rules, terms, replace }).await?
    }

    /// Takes away one rule, or the whole tool.
    #[Asks]
    DELETE "/agents/{agent}/skills/{skill}/grants/{tool}"
    revoke(agent: String, skill: String, tool: Tool, rule: Option<String>) -> SkillView {
        grants::revoke(&host, Some(&agent), &skill, tool, rule.as_slice()).await?
    }

    /// Runs a skill as the operator, hidden or not, and waits for it.
    POST "/agents/{agent}/skills/{skill}/calls"
    call_skill(
        agent: String,
        skill: String,
        text: Option<Text>,
        data: Option<Json>,
        #[serde(default)] files: Vec<File>,
        /// A paused task to answer.
        task_id: Option<String>,
        /// The conversation that it is part of, new or not.
        context_id: Option<String>,
    ) -> Outcome {
        let operator_tasks = operator_tasks::open(&host, Some(&agent), no_log).await?;
        operator_tasks.run(&skill, Message { task_id, context_id, ..message(text, data, files) }).await?.into()
    }

    /// Takes a reviewer's approval, as `writ approve` wrote it. What was waiting for it takes over.
    POST "/approvals"
    add_approval(#[schemars(with = "Text")] approval: Approval) -> Approved {
        approvals::add(&host, &approval).await?;
        approval.terms
    }
}
