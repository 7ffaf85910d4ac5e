//! `writ task …`

use clap::Subcommand;

use super::Context;
use super::answers::{show_log, show_reply, show_update};
use super::output::{fields, say, table_under};
use super::run::MessageArgs;
use crate::a2a::{ListQuery, Part, Role, State, Task};
use crate::manage::{Result, TaskSummary};

#[derive(Subcommand)]
pub enum Command {
    /// List the latest tasks
    List {
        /// Only this peer's, or the `operator`'s
        #[arg(long, value_name = "NAME")]
        peer: Option<String>,
        /// Such as working, input-required or failed
        #[arg(long, value_parser = parse_state)]
        state: Option<State>,
        /// Only this context's
        #[arg(long, value_name = "ID")]
        context: Option<String>,
        /// How many to show
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
    },
    /// Show a task, with its messages and artifacts
    Get { id: String },
    /// Show what happens to a task until it ends
    Watch { id: String },
    /// Answer a task that is waiting for input
    #[command(mut_group("message", |group| group.required(true)))]
    Reply {
        id: String,
        #[command(flatten)]
        message: MessageArgs,
    },
    /// Stop a task
    Cancel { id: String },
}

/// `Ok(false)` if the task that was watched or answered failed.
pub async fn run(command: Command, context: &Context) -> Result<bool> {
    let (host, agent) = (context.open()?, context.agent());
    let desk = || host.desk(agent, show_log);
    match command {
        Command::List { peer, state, context: within, limit } => {
            let filter = ListQuery { context: within, state, page_size: limit as usize, ..ListQuery::default() };
            let (tasks, total) = host.list_tasks(agent, peer.as_deref(), filter).await?;
            context.show_all(&tasks, "No tasks.", |tasks| table(tasks));
            if total > u64::from(limit) {
                say(&format!("These are the latest {limit} of {total}. For more: --limit N"));
            }
        }
        Command::Get { id } => {
            desk().await?.get(id).await?.into_task().inspect(|task| context.show(task, details));
        }
        Command::Watch { id } => {
            return Ok(!desk().await?.watch(id, |update| show_update(update, context)).await?.is_failure());
        }
        Command::Reply { id, message } => {
            return Ok(show_reply(&desk().await?.answer(id, message.into()).await?, context));
        }
        Command::Cancel { id } => context.done(&desk().await?.cancel(id.clone()).await?, &format!("Canceled {id}.")),
    }
    Ok(true)
}

fn table(tasks: &[TaskSummary]) -> String {
    let name = |name: &Option<String>| name.clone().unwrap_or_else(|| "(removed)".to_owned());
    let row = |task: &TaskSummary| {
        [task.id.to_string(), task.updated.to_string(), task.state.to_owned(), name(&task.peer), name(&task.skill)]
    };
    table_under(["TASK", "UPDATED", "STATE", "PEER", "SKILL"], tasks.iter().map(row))
}

fn details(task: &Task) -> String {
    let facts = fields([
        ("task", task.id.to_string()),
        ("context", task.context_id.clone()),
        ("state", task.status.state.name().to_owned()),
        ("updated", task.status.timestamp.to_string()),
    ]);
    let messages = task.history.iter().chain(&task.status.message);
    let messages = messages.map(|said| (if said.role == Role::User { "caller" } else { "skill" }, &said.parts));
    let artifacts = task.artifacts.iter().map(|artifact| ("artifact", &artifact.parts));
    // Indented, so that no text can pass for a heading.
    let block = |(title, parts): (&str, &Vec<Part>)| {
        format!("\n\n{title}:\n  {}", Part::join(parts).trim_end().replace('\n', "\n  "))
    };
    facts + &messages.chain(artifacts).map(block).collect::<String>()
}

fn parse_state(name: &str) -> std::result::Result<State, String> {
    State::from_name(name).ok_or_else(|| format!("expected one of {}", State::ALL.map(State::name).join(", ")))
}
