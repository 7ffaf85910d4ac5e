//! `writ skill …`

use std::io::{IsTerminal, stderr, stdin};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Subcommand;
use serde_json::json;

use super::author::ChoiceArgs;
use super::output::{block, fields, list, say, table, table_under, warn};
use super::progress::Progress;
use super::{Context, files};
use crate::artifact::{LimitRequest, Size, SkillFile, Span, Tool};
use crate::manage::exporting::ExportedFile;
use crate::manage::{self, Consent, Error, Host, Result, SkillView, read_text};
use crate::policy::{Approval, Exposure, Guard, TokenBudget};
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
    /// Write skills' .wasm files into a folder, for `writ policy apply` on another host
    Export {
        /// [default: every file that the policy names, of all agents unless --agent is given]
        #[arg(value_name = "SKILL[@VERSION]")]
        skills: Vec<String>,
        /// The folder to write them to. It is made if need be
        #[arg(short, long, value_name = "FOLDER")]
        output: PathBuf,
    },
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
    /// Have a skill's tasks go on after a crash or a deploy, and sleep without an instance
    Durable {
        skill: String,
        /// Let them fail with their server, whatever the skill asks for
        #[arg(long)]
        off: bool,
    },
    /// Choose what becomes of an action whose target a planted text may have chosen. With a model, the default is ask
    Guard {
        skill: String,
        #[arg(value_name = "ask|deny|off")]
        guard: Guard,
    },
    /// List, add or remove the targets that a skill may act on, whatever it has read
    Targets(super::targets::Targets),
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
            let file = manage::versions::earlier_file(&host, agent, &skill).await?;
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
            let Some(skill) = manage::approvals::add(&host, &approval).await? else {
                context.done(&approval.terms, &format!("Kept it for when {name} is installed on {agent}."));
                return Ok(());
            };
            skill
        }
        Command::Export { skills, output } => {
            let folder = context.output(&output)?;
            let write = |name: &str, bytes: &[u8]| {
                std::fs::create_dir_all(&output).map_err(|error| folder.failed(error))?;
                context.output(&output.join(name))?.write(bytes)
            };
            let files = manage::exporting::skill_files(&host, agent, &skills, write).await?;
            let paths = |files: &Vec<ExportedFile>| {
                table(files.iter().map(|file| [output.join(&file.name).display().to_string()]))
            };
            context.show_all(&files, "No skill is installed.", paths);
            return Ok(());
        }
        Command::History { skill } => {
            context.show(&manage::versions::list(&host, agent, &skill).await?, |versions| {
                super::versions::history(versions)
            });
            return Ok(());
        }
        Command::Block { skill } => {
            let digest = manage::versions::set_blocked(&host, agent, &skill, true).await?.digest;
            context.done(
                &json!({ "blocked": digest }),
                &format!("Blocked {digest}. To serve an earlier version: writ skill rollback SKILL"),
            );
            return Ok(());
        }
        Command::Unblock { skill } => {
            let digest = manage::versions::set_blocked(&host, agent, &skill, false).await?.digest;
            context.done(&json!({ "unblocked": digest }), &format!("Unblocked {digest}."));
            return Ok(());
        }
        Command::List => {
            let hint = "No skills. To add one: writ skill add FILE, or writ skill add example:echo";
            let skills = manage::skills::list(&host, agent).await?;
            context.show_agents_list(&host, &skills, hint, |skills| overview(skills)).await?;
            if !context.json {
                manage::readiness::of_agent(&host, agent).await?.iter().for_each(|skill| warn(&skill.to_string()));
            }
            return Ok(());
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
            context.done(&manage::skills::remove(&host, agent, &skill).await?, &format!("Removed {skill}."));
            return Ok(());
        }
        Command::Expose { skill, public } => {
            let exposure = if public { Exposure::Public } else { Exposure::Exposed };
            manage::skills::set_exposure(&host, agent, &skill, exposure).await?
        }
        Command::Hide { skill } => manage::skills::set_exposure(&host, agent, &skill, Exposure::Hidden).await?,
        Command::Default { skill, .. } => {
            let chosen = manage::skills::set_default(&host, agent, skill.as_deref()).await?;
            let Some(skill) = skill else {
                context.done(&chosen, "There is no default skill now.");
                return Ok(());
            };
            manage::skills::show(&host, agent, &skill).await?
        }
        Command::Limit { skill, memory, timeout, tokens, daily_tokens } => {
            let tokens = TokenBudget { call: tokens, day: daily_tokens };
            manage::skills::set_limits(&host, agent, &skill, LimitRequest { memory, timeout }, tokens).await?
        }
        Command::Durable { skill, off } => manage::skills::set_durable(&host, agent, &skill, !off).await?,
        Command::Guard { skill, guard } => manage::guard::set(&host, agent, &skill, guard).await?,
        Command::Targets(targets) => return super::targets::run(targets, &host, context).await,
        Command::Set { skill, settings } => manage::skills::set_settings(&host, agent, &skill, &settings).await?,
    };
    show_changed(&changed, context);
    Ok(())
}

/// Shows what a file asks for and what installing it would change. On a terminal, it asks for a yes if one is needed.
async fn ask(host: &Host, file: &Arc<SkillFile>, expose: bool, context: &Context) -> Result<(Host, Consent)> {
    let preview = manage::install::preview(host, context.agent(), file, expose).await?;
    let inspection = Inspection::of_file(file, &host.settings.limits);
    say(&files::heading(&inspection));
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
        yes = super::output::is_answered_with_yes("Grant this?");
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
pub fn show_changed(skill: &SkillView, context: &Context) {
    let name = &skill.name;
    let role = if skill.default { ", and the default skill" } else { "" };
    let exposure = skill.exposure.name();
    let limits = skill.limits;
    let durable = if skill.durable { " Its tasks are durable." } else { "" };
    let has_guard = skill.guard != Guard::Off || skill.call_tokens.is_some();
    let guard = if has_guard { format!(" Guard: {}.", skill.guard.name()) } else { String::new() };
    let words = format!(
        "{name} is {exposure}{role}. Tools: {}. Limits: {}, {}.{guard}{durable}",
        granted(skill),
        limits.memory,
        limits.timeout
    );
    context.done(skill, &words);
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

fn overview(skills: &[SkillView]) -> String {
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
        ("durable", if skill.durable { "yes" } else { "no" }.to_owned()),
        ("guard", skill.guard.name().to_owned()),
        ("state", state(skill)),
    ];
    let tokens =
        skill.call_tokens.zip(skill.day_tokens).map(|(call, day)| ("tokens", format!("{call} a call, {day} a day")));
    let count = skill.known_targets.list.len() + skill.known_targets.lookups.len();
    let known = (count > 0).then(|| format!("{count}; see `writ skill targets {}`", skill.name));
    let review = [
        ("known targets", known),
        ("approved by", skill.approved_by.clone()),
        ("pending", skill.pending.as_deref().map(waiting)),
    ];
    let obstacles = skill.obstacles.iter().chain(skill.pending.iter().flat_map(|pending| &pending.obstacles));
    let needs = obstacles
        .flat_map(|obstacle| [("because", obstacle.cause.clone()), ("needs", obstacle.fix.clone())])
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
    format!("{}{}", skill.state, if skill.pending.is_some() { ", change pending" } else { "" })
}

pub fn parse_setting(text: &str) -> std::result::Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
