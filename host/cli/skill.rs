//! `writ skill …`

use std::io::{IsTerminal, stderr, stdin};
use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;

use super::output::{fields, list, say, table_under, warn};
use super::{Context, files};
use crate::artifact::{LimitRequest, Size, Span, Tool};
use crate::manage::{Consent, Error, Host, Result, SkillView, read_skill};
use crate::policy::{Exposure, TokenBudget};
use crate::review::Inspection;

#[derive(Subcommand)]
pub enum Command {
    /// Install a skill, or a new version of one. Shows what it asks for
    Add {
        /// A .wasm file, or example:NAME
        #[arg(value_name = "FILE")]
        source: PathBuf,
        /// Grant the tools, rules, limits and exposure that it asks for
        #[arg(long, short)]
        yes: bool,
        /// Expose it to peers
        #[arg(long)]
        expose: bool,
    },
    /// List an agent's skills
    List,
    /// Show one skill
    Show { skill: String },
    /// Remove a skill, with its grants and stored keys
    Remove { skill: String },
    /// Let peers whose scope has it see and call a skill
    Expose {
        skill: String,
        /// Also list it on the card that strangers get. They still cannot call it
        #[arg(long)]
        public: bool,
    },
    /// Keep a skill from all peers
    Hide { skill: String },
    /// Choose the skill for calls that name none
    Default {
        #[arg(required_unless_present = "clear")]
        skill: Option<String>,
        /// Have no default
        #[arg(long, conflicts_with = "skill")]
        clear: bool,
    },
    /// Set a skill's limits on memory, time and tokens
    #[command(group = clap::ArgGroup::new("limit").required(true).multiple(true))]
    Limit {
        skill: String,
        /// Such as 64MiB
        #[arg(long, value_name = "SIZE", group = "limit")]
        memory: Option<Size>,
        /// Such as 10s
        #[arg(long, value_name = "TIME", group = "limit")]
        timeout: Option<Span>,
        /// A model's tokens, in and out, for one call
        #[arg(long, value_name = "N", group = "limit")]
        tokens: Option<u64>,
        /// The same for one day (UTC), over all callers
        #[arg(long, value_name = "N", group = "limit")]
        daily_tokens: Option<u64>,
    },
    /// Give a skill settings, which it can read. `KEY=` removes one. They are no place for secrets
    Set {
        skill: String,
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = parse_setting)]
        settings: Vec<(String, String)>,
    },
}

pub async fn run(command: Command, context: &Context) -> Result<()> {
    let (host, agent) = (context.open()?, context.agent());
    let changed = match command {
        Command::Add { source, yes, expose } => add(&host, &source, Consent { yes, expose }, context).await?,
        Command::List => {
            let hint = "No skills. To add one: writ skill add FILE, or writ skill add example:echo";
            context.show_all(&host.skills(agent).await?, hint, |skills| table(skills));
            return Ok(());
        }
        Command::Show { skill } => {
            context.show(&host.skill(agent, &skill).await?, details);
            return Ok(());
        }
        Command::Remove { skill } => {
            host.remove_skill(agent, &skill).await?;
            context.done(&json!({ "removed": skill }), &format!("Removed {skill}."));
            return Ok(());
        }
        Command::Expose { skill, public } => host
            .set_exposure(agent, &skill, if public { Exposure::Public } else { Exposure::Exposed })
            .await
            .map(|()| skill)?,
        Command::Hide { skill } => host.set_exposure(agent, &skill, Exposure::Hidden).await.map(|()| skill)?,
        Command::Default { skill, .. } => {
            host.set_default_skill(agent, skill.as_deref()).await?;
            let Some(skill) = skill else {
                context.done(&json!({ "default": null }), "There is no default skill now.");
                return Ok(());
            };
            skill
        }
        Command::Limit { skill, memory, timeout, tokens, daily_tokens } => {
            let tokens = TokenBudget { call: tokens, day: daily_tokens };
            host.limit_skill(agent, &skill, LimitRequest { memory, timeout }, tokens).await.map(|()| skill)?
        }
        Command::Set { skill, settings } => host.set_skill(agent, &skill, &settings).await.map(|()| skill)?,
    };
    confirm(&host, &changed, context).await
}

async fn add(host: &Host, source: &Path, mut consent: Consent, context: &Context) -> Result<String> {
    let file = read_skill(source, &host.settings.limits)?;
    let request = host.request_of(context.agent(), &file).await?;
    let inspection = Inspection::of_file(file.manifest(), &host.settings.limits);
    say(&files::heading(&inspection));
    inspection.warnings.iter().for_each(|warning| warn(warning));
    if !request.is_empty() {
        say(&format!("It asks for:\n  {}", request.join("\n  ")));
        if !consent.yes && stdin().is_terminal() && stderr().is_terminal() {
            say("Grant this? [y/N]");
            let answer = stdin().lines().next().and_then(std::io::Result::ok).unwrap_or_default();
            consent.yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
            if !consent.yes {
                return Err(Error::Refused("nothing was installed".to_owned()));
            }
        }
    }
    let name = host.add_skill(context.agent(), &file, consent).await?;
    if !request.is_empty() && !consent.yes {
        say("None of that was granted. To grant it all, run this again with --yes.");
    }
    Ok(name)
}

/// Says how the skill stands after a change.
pub async fn confirm(host: &Host, name: &str, context: &Context) -> Result<()> {
    let skill = host.skill(context.agent(), name).await?;
    let role = if skill.default { ", and the default skill" } else { "" };
    let (exposure, limits) = (skill.exposure.name(), skill.limits);
    let words = format!(
        "{name} is {exposure}{role}. Tools: {}. Limits: {}, {}.",
        granted(&skill),
        limits.memory,
        limits.timeout
    );
    context.done(&skill, &words);
    if skill.blocked {
        say(&format!("{name} is blocked (TOOL_NOT_GRANTED) until you run:\n  {}", skill.needs.join("\n  ")));
    }
    Ok(())
}

fn table(skills: &[SkillView]) -> String {
    let row = |skill: &SkillView| {
        let name = if skill.default { format!("{} (default)", skill.name) } else { skill.name.clone() };
        [
            name,
            skill.version.clone().unwrap_or_default(),
            skill.exposure.name().to_owned(),
            granted(skill),
            state(skill),
            skill.digest.short(),
        ]
    };
    table_under(["SKILL", "VERSION", "EXPOSURE", "GRANTED", "STATE", "DIGEST"], skills.iter().map(row))
}

fn details(skill: &SkillView) -> String {
    let fixed = [
        ("skill", format!("{} {}", skill.name, skill.version.as_deref().unwrap_or_default())),
        ("description", skill.description.clone()),
        ("digest", skill.digest.to_string()),
        ("exposure", skill.exposure.name().to_owned()),
        ("default", if skill.default { "yes" } else { "no" }.to_owned()),
        ("declared", list(&skill.declared)),
        ("granted", granted(skill)),
        ("limits", format!("{} of memory, {} a call", skill.limits.memory, skill.limits.timeout)),
        ("state", state(skill)),
    ];
    let tokens =
        skill.call_tokens.zip(skill.day_tokens).map(|(call, day)| ("tokens", format!("{call} a call, {day} a day")));
    let needs = skill.needs.iter().map(|line| ("needs", line.clone()));
    fields(
        fixed
            .into_iter()
            .chain(tokens)
            .chain(needs)
            .chain(skill.settings.iter().map(|(key, value)| ("setting", format!("{key}={value}")))),
    )
}

fn granted(skill: &SkillView) -> String {
    list(skill.granted.iter().map(|tool: &Tool| files::with_rules(tool.name(), skill.rules.get(tool))))
}

fn state(skill: &SkillView) -> String {
    if skill.blocked { "blocked" } else { "ready" }.to_owned()
}

fn parse_setting(text: &str) -> std::result::Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
