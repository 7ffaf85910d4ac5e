//! `writ skill …`

use std::io::{IsTerminal, stderr, stdin};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Subcommand;
use serde_json::json;

use super::author::ChoiceArgs;
use super::output::{block, fields, list, say, table_under, warn};
use super::progress::Progress;
use super::{Context, files};
use crate::artifact::{LimitRequest, Size, SkillFile, Span, Tool};
use crate::manage::{self, Consent, Error, Host, Result, SkillView, read_text};
use crate::policy::{Approval, Exposure, TokenBudget};
use crate::review::Inspection;

#[derive(Subcommand)]
pub enum Command {
    /// Install a skill, or a new version of one. Shows what it asks for, and grants that with --yes
    Add {
        /// A .wasm file, a folder to build, a zip, a git URL, example:NAME or oci://…
        #[arg(value_name = "FILE")]
        source: PathBuf,
        /// Expose it to peers
        #[arg(long)]
        expose: bool,
        #[command(flatten)]
        choices: ChoiceArgs,
    },
    /// Take a reviewer's approval. What was waiting for it takes over
    Approve {
        /// As `writ approve` wrote it
        file: PathBuf,
    },
    /// List an agent's skills
    List,
    /// Show one skill
    Show { skill: String },
    /// List the files that a skill has had
    History { skill: String },
    /// Go back to the file that a skill had before, or to SKILL@VERSION
    Rollback { skill: String },
    /// Keep a file from running on any agent, and stop its running tasks
    Block {
        #[arg(value_name = "SKILL[@VERSION]|DIGEST")]
        skill: String,
    },
    /// Let a blocked file run again
    Unblock {
        #[arg(value_name = "SKILL[@VERSION]|DIGEST")]
        skill: String,
    },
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
    /// Give a skill settings, which are its environment variables. `KEY=` removes one. They are no place for secrets
    Set {
        skill: String,
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = parse_setting)]
        settings: Vec<(String, String)>,
    },
}

pub async fn run(command: Command, context: &Context) -> Result<()> {
    let host = context.open()?;
    let agent = context.agent();
    let changed = match command {
        Command::Add { source, expose, choices } => {
            let file = context.build_skill(&source, choices).await?;
            let (host, consent) = ask(&host, &file, expose, context).await?;
            let _progress = Progress::compiling(&file);
            manage::install::add_skill(&host, agent, &file, consent).await?
        }
        Command::Rollback { skill } => {
            let file = if skill.contains('@') {
                manage::versions::installed_file(&host, agent, &skill).await?
            } else {
                manage::versions::earlier_file(&host, agent, &skill).await?
            };
            let (host, consent) = ask(&host, &file, false, context).await?;
            manage::versions::roll_back(&host, agent, &file, consent).await?
        }
        Command::Approve { file } => {
            let refused = |cause| {
                Error::Refused(format!("{} is refused: {cause}; get it again from the reviewer", file.display()))
            };
            let approval = Approval::try_from(read_text(&file, Size::mib(1))?).map_err(refused)?;
            let agent = &approval.terms.agent;
            let name = &approval.terms.skill;
            if context.agent().is_some_and(|named| named != agent) {
                return Err(Error::Refused(format!("this approval is for the agent {agent}; leave out --agent")));
            }
            manage::approvals::add(&host, &approval).await?;
            match manage::skills::show(&host, Some(agent), name).await {
                Ok(skill) => {
                    show_standing(&skill, context);
                    if skill.approved_by.is_none() || skill.pending.is_some() {
                        warn(&format!(
                            "this approval covers no more than {}, with the models, peers and secrets of its time",
                            approval.terms
                        ));
                    }
                }
                Err(_) => context.done(&approval.terms, &format!("Kept it for when {name} is installed on {agent}.")),
            }
            return Ok(());
        }
        Command::History { skill } => {
            context.show(&manage::versions::list(&host, agent, &skill).await?, |versions| {
                super::versions::history(versions)
            });
            return Ok(());
        }
        Command::Block { skill } => {
            let digest = manage::versions::set_blocked(&host, agent, &skill, true).await?;
            context.done(
                &json!({ "blocked": digest }),
                &format!("Blocked {digest}. To serve an earlier version: writ skill rollback SKILL"),
            );
            return Ok(());
        }
        Command::Unblock { skill } => {
            let digest = manage::versions::set_blocked(&host, agent, &skill, false).await?;
            context.done(&json!({ "unblocked": digest }), &format!("Unblocked {digest}."));
            return Ok(());
        }
        Command::List => {
            let hint = "No skills. To add one: writ skill add FILE, or writ skill add example:echo";
            return context
                .show_agents_list(&host, &manage::skills::list(&host, agent).await?, hint, |skills| table(skills))
                .await;
        }
        Command::Show { skill } => {
            let view = manage::skills::show(&host, agent, &skill).await?;
            let inspection = manage::reviewing::inspect_skill(&host, agent, &skill).await?;
            let mut value = json!(view);
            value["markdown"] = json!(inspection.markdown);
            context.show(&value, |_| details(&view) + &files::markdown(&inspection));
            return Ok(());
        }
        Command::Remove { skill } => {
            manage::skills::remove(&host, agent, &skill).await?;
            context.done(&json!({ "removed": skill }), &format!("Removed {skill}."));
            return Ok(());
        }
        Command::Expose { skill, public } => manage::skills::set_exposure(
            &host,
            agent,
            &skill,
            if public { Exposure::Public } else { Exposure::Exposed },
        )
        .await
        .map(|()| skill)?,
        Command::Hide { skill } => {
            manage::skills::set_exposure(&host, agent, &skill, Exposure::Hidden).await.map(|()| skill)?
        }
        Command::Default { skill, .. } => {
            manage::skills::set_default(&host, agent, skill.as_deref()).await?;
            let Some(skill) = skill else {
                context.done(&json!({ "default": null }), "There is no default skill now.");
                return Ok(());
            };
            skill
        }
        Command::Limit { skill, memory, timeout, tokens, daily_tokens } => {
            let tokens = TokenBudget { call: tokens, day: daily_tokens };
            manage::skills::set_limits(&host, agent, &skill, LimitRequest { memory, timeout }, tokens)
                .await
                .map(|()| skill)?
        }
        Command::Set { skill, settings } => {
            manage::skills::set_settings(&host, agent, &skill, &settings).await.map(|()| skill)?
        }
    };
    confirm(&host, &changed, context).await
}

/// Shows what a file asks for and what installing it would change. On a terminal, it asks for a yes if one is needed.
async fn ask(host: &Host, file: &Arc<SkillFile>, expose: bool, context: &Context) -> Result<(Host, Consent)> {
    let preview = manage::install::preview(host, context.agent(), file, expose).await?;
    let inspection = Inspection::of_file(file, &host.settings.limits);
    say(&files::heading(&inspection));
    inspection.warnings.iter().for_each(|warning| warn(warning));
    files::say_what_it_carries(&inspection);
    files::say_what_cannot_run(&inspection.cannot_run);
    if !preview.request.is_empty() {
        say(&block("It asks for", &preview.request.join("\n")));
    }
    if preview.replaces_another_file && !preview.differences.is_empty() {
        say(&block("What changes", &super::versions::lay_out(&preview.differences)));
    }
    let mut yes = context.yes;
    let needs_yes = !preview.request.is_empty() || !preview.consequences.is_empty();
    if needs_yes && !yes && stdin().is_terminal() && stderr().is_terminal() {
        preview.consequences.iter().for_each(|consequence| warn(consequence));
        say("Grant this? [y/N]");
        let answer = stdin().lines().next().and_then(std::io::Result::ok).unwrap_or_default();
        yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        if !yes {
            return Err(Error::Refused("nothing was installed".to_owned()));
        }
    }
    if !preview.request.is_empty() && !yes {
        say("This grants none of that. To grant it, run this again with --yes.");
    }
    Ok((host.clone().answered(yes, warn), Consent { yes, expose }))
}

/// Says how the skill stands after a change.
pub async fn confirm(host: &Host, name: &str, context: &Context) -> Result<()> {
    show_standing(&manage::skills::show(host, context.agent(), name).await?, context);
    Ok(())
}

fn show_standing(skill: &SkillView, context: &Context) {
    let name = &skill.name;
    let role = if skill.default { ", and the default skill" } else { "" };
    let exposure = skill.exposure.name();
    let limits = skill.limits;
    let words = format!(
        "{name} is {exposure}{role}. Tools: {}. Limits: {}, {}.",
        granted(skill),
        limits.memory,
        limits.timeout
    );
    context.done(skill, &words);
    skill.unusable_rules.iter().for_each(|line| warn(line));
    if !skill.cannot_run.is_empty() {
        say(&format!("{name} runs only in part; `writ skill show {name}` says what does not."));
    }
    if skill.blocked {
        say(&format!("{name} is blocked (TOOL_NOT_GRANTED) until you run:\n  {}", skill.needs.join("\n  ")));
    }
    if let Some(pending) = &skill.pending {
        say(&format!(
            "That keeps serving. {} waits for a reviewer's approval; give them its file and `writ policy export`.",
            waiting(pending)
        ));
    }
}

fn waiting(pending: &SkillView) -> String {
    format!(
        "{} with the tools {}, {} and {}",
        pending.digest.short(),
        granted(pending),
        pending.limits.memory,
        pending.limits.timeout
    )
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
    let review = [("approved by", skill.approved_by.clone()), ("pending", skill.pending.as_deref().map(waiting))];
    let needs = skill
        .needs
        .iter()
        .map(|line| ("needs", line.clone()))
        .chain(review.into_iter().filter_map(|(label, text)| Some((label, text?))));
    fields(
        fixed
            .into_iter()
            .chain(tokens)
            .chain(needs)
            .chain(skill.unusable_rules.iter().map(|line| ("warning", line.clone())))
            .chain(skill.cannot_run.iter().map(|(path, cause)| ("cannot run", format!("{path}: {cause}"))))
            .chain(skill.settings.iter().map(|(key, value)| ("setting", format!("{key}={value}")))),
    )
}

fn granted(skill: &SkillView) -> String {
    list(skill.granted.iter().map(|tool: &Tool| files::with_rules(tool.name(), skill.rules.get(tool))))
}

fn state(skill: &SkillView) -> String {
    format!(
        "{}{}",
        if skill.blocked {
            "blocked"
        } else if skill.cannot_run.is_empty() {
            "ready"
        } else {
            "ready in part"
        },
        if skill.pending.is_some() { ", change pending" } else { "" }
    )
}

pub fn parse_setting(text: &str) -> std::result::Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
