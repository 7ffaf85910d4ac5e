//! `writ policy …` and `writ approve`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::author::KEY_FILE;
use super::output::{fields, print, say, table, warn};
use super::policy_file::{Source, VariableArgs, read_skills};
use super::{Context, usage_error};
use crate::a2a::text::escape_block;
use crate::manage::apply::Mode;
use crate::manage::{self, Error, Plan, PolicyFile, Result, find_agent, read_key, release_of};
use crate::policy::Approval;
use crate::review::Inspection;

#[derive(Subcommand)]
pub enum Command {
    /// Print agents, skills, grants and peers as one TOML file with no secrets
    #[command(mut_arg("given", |arg| arg.help("Write ${NAME} wherever a rule, setting, URL or model has this value")))]
    Export {
        /// Write to this file
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        variables: VariableArgs,
    },
    /// Make the host's policy that of a file, all of it or nothing
    Apply {
        file: PathBuf,
        /// The skills that it names and that this host does not have yet, or a folder from `writ skill export`
        #[arg(value_name = "SKILL_FILE")]
        skills: Vec<PathBuf>,
        /// Only show what would change
        #[arg(long)]
        dry_run: bool,
        /// Change nothing, and exit 1, unless every skill would then be ready
        #[arg(long)]
        require_ready: bool,
        #[command(flatten)]
        variables: VariableArgs,
    },
    /// Vouch for a policy that was changed in the store, past Writ. First review it with `export`
    Accept,
}

#[derive(Args)]
#[command(mut_arg("policy", |arg| arg.required(true).help("The host's policy, from `writ policy export`")))]
pub struct Approve {
    /// The skill's .wasm file
    file: PathBuf,
    #[command(flatten)]
    source: Source,
    /// The reviewer's private key
    #[arg(long, value_name = "FILE", default_value = KEY_FILE)]
    key: PathBuf,
    /// Where to write the approval [default: NAME.approval]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// `Ok(false)` if a dry run finds that the policy would be refused.
pub async fn run(command: Command, context: &Context) -> Result<bool> {
    context.refuse_agent_flag("policy");
    let host = context.open()?;
    match command {
        Command::Export { output, variables } => {
            let variables = variables.read()?;
            if context.json && output.is_none() && !variables.is_empty() {
                usage_error("only the TOML file has variables; leave out --json, or add -o FILE");
            }
            let document = manage::reviewing::export_policy(&host).await?;
            let text = document.to_toml(&variables).map_err(Error::Refused)?;
            match output {
                Some(file) => context
                    .output(&file)?
                    .write(text.as_bytes())
                    .map(|()| context.done(&document, &format!("Wrote {}.", file.display())))?,
                None if escape_block(&text) != text && !context.json => {
                    return Err(Error::Refused(
                        "a setting or description holds control characters, which are not printed; add -o FILE"
                            .to_owned(),
                    ));
                }
                None => context.show(&document, |_| text.trim_end().to_owned()),
            }
        }
        Command::Apply { file, skills, dry_run, require_ready, variables } => {
            let file = PolicyFile::read(&file, variables.read()?, read_skills(&skills, context).await?)?;
            let plan =
                manage::apply::apply(&host.at_command_line(), &file, Mode { dry_run, require_ready, revision: None })
                    .await?;
            show_plan(&plan, context);
            return Ok(plan.refusal.is_none());
        }
        Command::Accept => {
            let policy = manage::trail::accept_policy(&host).await?;
            let words = if policy.accepted {
                "Accepted, and recorded."
            } else {
                "The audit trail already vouches for this policy."
            };
            context.done(&policy, words);
        }
    }
    Ok(true)
}

fn show_plan(plan: &Plan, context: &Context) {
    let tokens = plan.tokens.iter().map(|(peer, token)| format!("token for {peer}: {token}"));
    if context.json || !plan.changes.is_empty() {
        context.show(plan, |plan| table(plan.changes.iter().cloned().chain(tokens).map(|line| [line])));
    }
    let count = |pending| plan.not_ready.iter().filter(|skill| skill.pending == pending).count();
    let state = match (count(false), count(true)) {
        (0, 0) => String::new(),
        (stuck, waiting) => format!(" Skills that cannot run under it: {stuck}. Changes that wait: {waiting}."),
    };
    let outcome = match plan {
        Plan { refusal: Some(cause), .. } => format!("Nothing was changed. It would be refused, because {cause}."),
        Plan { changes, .. } if changes.is_empty() => "The host already has this policy.".to_owned(),
        Plan { applied: true, tokens, .. } => {
            format!("Applied.{}", if tokens.is_empty() { "" } else { " Tokens are shown only this once." })
        }
        Plan { consequences, .. } if consequences.is_empty() => "Nothing was changed.".to_owned(),
        Plan { consequences, .. } => {
            format!("Nothing was changed. Applying it takes --yes, because {}.", consequences.join("; and "))
        }
    };
    say(&(outcome + &state));
}

pub async fn approve(Approve { file, source, key, output }: Approve, context: &Context) -> Result<()> {
    let key = read_key(&key)?;
    let mut policy = source.file(context).await?.expect("--policy is required");
    let file = context.read_skill(&file).await?;
    policy.skills.push(file.clone());
    let subject = policy.subject(warn)?;
    let agent = find_agent(&subject.policy, context.agent())?;
    let name = release_of(&file)?.declaration.name;
    let skill = subject.to_approve(agent, file.manifest());
    let approval = Approval::sign(&key, &subject.policy, &agent.name, &skill, &subject.limits);
    let limits = subject.limits.for_skill(&skill);
    let output = output.unwrap_or_else(|| format!("{name}.approval").into());
    context.output(&output)?.write(format!("{}\n", String::from(approval.clone())).as_bytes())?;
    let inspection = Inspection::of_file(&file, &subject.limits);
    if !context.json {
        let grants = skill
            .grant
            .tools()
            .map(|tool| ("grant", super::files::with_rules(tool.name(), skill.grant.rule_texts().get(&tool))));
        let facts = [("skill", format!("{}/{name}", agent.name)), ("digest", skill.digest.to_string())]
            .into_iter()
            .chain(grants);
        let destinations = approval
            .terms
            .destinations
            .iter()
            .flatten()
            .map(|(name, leads)| ("destination", format!("{name}: {leads}")));
        let limits = ("limits", format!("{} of memory, {} a call", limits.memory, limits.timeout));
        print(&(fields(facts.chain(destinations).chain([limits])) + &super::files::markdown(&inspection)));
    }
    context.done(
        &json!({ "file": output.to_string_lossy(), "reviewer": approval.reviewer, "approved": approval.terms, "markdown": inspection.markdown }),
        &format!("Approved that as {}. The operator runs: writ skill approve {}", approval.reviewer, output.display()),
    );
    Ok(())
}
