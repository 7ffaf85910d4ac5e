//! Operations on skills and their grants.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{invalid, no_log, operations, optional};
use crate::a2a::{Json, Message, Object, mcp};
use crate::artifact::{LimitRequest, SkillFile, Tool};
use crate::manage::{self, Consent, Error, find_agent};
use crate::policy::{Approval, Attachment, Exposure, GrantRequest, Terms, TokenBudget};

operations! { host, file;
    /// An agent's skills, with their grants.
    GET "/agents/{agent}/skills" list_skills(agent: String) { manage::skills::list(&host, Some(&agent)).await? }

    /// What a .wasm file asks for, and what installing it with a yes would change. It installs and runs nothing.
    POST "/agents/{agent}/skill-previews" preview_skill(agent: String) {
        let file = Arc::new(SkillFile::read(file));
        let subject = manage::reviewing::subject(&host).await?;
        let id = find_agent(&subject.policy, Some(&agent))?.id;
        let inspection = subject.judge_file(&file);
        let installed = inspection.name.as_ref().and_then(|name| subject.policy.skill_named(id, name));
        let replaces = installed.map(|skill| json!({ "digest": skill.digest, "version": skill.declaration.version }));
        let (differences, consequences) = match inspection.admissible {
            true => manage::install::preview(&host, Some(&agent), &file, false).await.map(|it| (it.differences, it.consequences))?,
            false => Default::default(),
        };
        json!({ "inspection": inspection, "replaces": replaces, "differences": differences, "consequences": consequences })
    }

    /// Installs a .wasm file, or upgrades the skill with its name.
    POST "/agents/{agent}/skills" add_skill(agent: String, #[serde(default)] expose: bool) {
        let consent = Consent { yes: host.yes, expose };
        let name = manage::install::add_skill(&host, Some(&agent), &Arc::new(SkillFile::read(file)), consent).await?;
        manage::skills::show(&host, Some(&agent), &name).await?
    }

    /// One skill.
    GET "/agents/{agent}/skills/{skill}" get_skill(agent: String, skill: String) { manage::skills::show(&host, Some(&agent), &skill).await? }

    /// A skill's tools as declared, imported and granted.
    GET "/agents/{agent}/skills/{skill}/inspection" inspect_skill(agent: String, skill: String) {
        manage::reviewing::inspect_skill(&host, Some(&agent), &skill).await?
    }

    /// Every file that a skill has had.
    GET "/agents/{agent}/skills/{skill}/versions" list_versions(agent: String, skill: String) {
        manage::versions::list(&host, Some(&agent), &skill).await?
    }

    /// Goes back to the file that a skill had before.
    POST "/agents/{agent}/skills/{skill}/rollback" roll_back_skill(agent: String, skill: String) {
        let file = manage::versions::earlier_file(&host, Some(&agent), &skill).await?;
        manage::versions::roll_back(&host, Some(&agent), &file, Consent { yes: host.yes, expose: false }).await?;
        manage::skills::show(&host, Some(&agent), &skill).await?
    }

    /// Hides a skill from peers, exposes it to those whose scope has it, or also lists it to strangers.
    PUT "/agents/{agent}/skills/{skill}/exposure" set_exposure(agent: String, skill: String, exposure: Exposure) {
        manage::skills::set_exposure(&host, Some(&agent), &skill, exposure).await?;
        manage::skills::show(&host, Some(&agent), &skill).await?
    }

    /// Changes the limits that are given, such as `64MiB` and `10s`.
    PATCH "/agents/{agent}/skills/{skill}/limits" limit_skill(
        agent: String, skill: String,
        memory: Option<String>, timeout: Option<String>, call_tokens: Option<u64>, day_tokens: Option<u64>,
    ) {
        let limits = LimitRequest { memory: optional("memory", memory)?, timeout: optional("timeout", timeout)? };
        manage::skills::set_limits(&host, Some(&agent), &skill, limits, TokenBudget { call: call_tokens, day: day_tokens }).await?;
        manage::skills::show(&host, Some(&agent), &skill).await?
    }

    /// Changes the settings that are given. An empty value removes its key.
    PATCH "/agents/{agent}/skills/{skill}/settings" set_skill(agent: String, skill: String, settings: BTreeMap<String, String>) {
        manage::skills::set_settings(&host, Some(&agent), &skill, &Vec::from_iter(settings)).await?;
        manage::skills::show(&host, Some(&agent), &skill).await?
    }

    /// Removes a skill, with its grants and stored keys.
    DELETE "/agents/{agent}/skills/{skill}" remove_skill(agent: String, skill: String) {
        manage::skills::remove(&host, Some(&agent), &skill).await?;
        json!({ "removed": skill })
    }

    /// Grants a tool, and adds rules to it.
    POST "/agents/{agent}/skills/{skill}/grants/{tool}" grant(
        agent: String, skill: String, tool: Tool, #[serde(default)] rules: Vec<String>,
        /// The name of a secret for these http rules, and the header for it if it is no bearer token.
        secret: Option<String>,
        header: Option<String>,
        #[serde(default)] allow_private: bool,
        /// Drop the terms that these rules have and that are not named here.
        #[serde(default)] replace: bool,
    ) {
        if header.is_some() && secret.is_none() {
            return Err(Error::Refused("`header` goes with `secret`".to_owned()));
        }
        let terms = Terms { secret: secret.map(|name| Attachment { name, header }), allow_private, replace };
        manage::grants::grant(&host, Some(&agent), &skill, &GrantRequest { tool, rules, terms }).await?;
        manage::skills::show(&host, Some(&agent), &skill).await?
    }

    /// Takes away one rule, or the whole tool.
    DELETE "/agents/{agent}/skills/{skill}/grants/{tool}" revoke(agent: String, skill: String, tool: Tool, rule: Option<String>) {
        manage::grants::revoke(&host, Some(&agent), &skill, tool, rule.as_slice()).await?;
        manage::skills::show(&host, Some(&agent), &skill).await?
    }

    /// Runs a skill as the operator, hidden or not, and waits for it.
    POST "/agents/{agent}/skills/{skill}/calls" call_skill(
        agent: String, skill: String, text: Option<String>, data: Option<Value>,
        /// A paused task to answer.
        task_id: Option<String>,
    ) {
        let data = data.map(|data| Json::parse(&data.to_string())).transpose().map_err(invalid)?;
        let metadata = Some(Object::of(&json!({ "skillId": skill })));
        let operator_tasks = manage::operator_tasks::open(&host, Some(&agent), no_log).await?;
        mcp::summary(&operator_tasks.send(Message { metadata, task_id, ..Message::asking(text, data) }).await?)
    }

    /// Takes a reviewer's approval, as `writ approve` wrote it.
    POST "/approvals" add_approval(#[schemars(with = "String")] approval: Approval) {
        manage::approvals::add(&host, &approval).await?;
        approval.terms
    }
}
