//! `writ task …`

use clap::{Args, Subcommand};

use super::answers::{show_answer, show_log, show_update};
use super::output::{block, fields, say, table_under};
use super::run::MessageArgs;
use super::{Context, call, usage_error};
use crate::a2a::outbound::Outgoing;
use crate::a2a::{Answer, ListQuery, Message, Part, Role, State, Task, Wait};
use crate::manage::{self, Host, Result, TaskSummary};

#[derive(Args)]
pub struct Tasks {
    #[command(subcommand)]
    command: Command,
    /// The tasks that this peer runs for the agent, in place of the agent's own
    #[arg(long, global = true, value_name = "PEER")]
    peer: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// List the latest tasks
    List {
        /// Only those that this peer sent, or the `operator`
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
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
    /// Show a task's admission, tool calls and denials, and where its time went
    Explain { id: String },
    /// Show what a task's skill printed, and what its models and peers said when they failed
    Logs { id: String },
    /// Stop a task
    Cancel { id: String },
}

/// `Ok(false)` if the task that was watched or answered failed.
pub async fn run(Tasks { mut command, mut peer }: Tasks, context: &Context) -> Result<bool> {
    let host = context.open()?;
    let agent = context.agent();
    if let (Command::List { caller, .. }, Some(name)) = (&mut command, &peer) {
        if caller.is_some() {
            usage_error("give --peer for the tasks at a peer, or --caller for those here");
        }
        // A peer that is never called has no tasks but those that it sent.
        if manage::peers::show(&host, agent, name).await.map_or(true, |peer| peer.url.is_none()) {
            *caller = peer.take();
        }
    }
    if let Some(peer) = peer {
        return at_peer(&host, &peer, command, context).await;
    }
    let operator_tasks = || manage::operator_tasks::open(&host, agent, show_log);
    match command {
        Command::List { caller, state, context: within, limit } => {
            let filter = ListQuery { context: within, state, page_size: limit as usize, ..ListQuery::default() };
            let (tasks, total) = manage::operator_tasks::list(&host, agent, caller.as_deref(), filter).await?;
            context.show_agents_list(&host, &tasks, "No tasks.", |tasks| table(tasks)).await?;
            if total > u64::from(limit) {
                say(&format!("These are the latest {limit} of {total}. For more: --limit N"));
            }
        }
        Command::Get { id } => {
            operator_tasks().await?.get(id).await?.into_task().inspect(|task| context.show(task, details));
        }
        Command::Watch { id } => {
            return Ok(!operator_tasks().await?.watch(id, |update| show_update(update, context)).await?.is_failure());
        }
        Command::Reply { id, message } => {
            return Ok(show_answer(&operator_tasks().await?.answer(id, message.into()).await?, context));
        }
        Command::Explain { id } => {
            context.show(&manage::explain::explain(&host, agent, &id).await?, super::explain::describe)
        }
        Command::Logs { id } => {
            context.show(&manage::explain::logs(&host, agent, &id).await?, |turns| super::explain::logs(turns))
        }
        Command::Cancel { id } => {
            context.done(&operator_tasks().await?.cancel(id.clone()).await?, &format!("Canceled {id}."))
        }
    }
    Ok(true)
}

async fn at_peer(host: &Host, peer: &str, command: Command, context: &Context) -> Result<bool> {
    let outbound = call::outbound(host, None, context).await?;
    match command {
        Command::List { state, context: within, limit, .. } => {
            let query =
                ListQuery { context: within, state, page_size: limit.min(100) as usize, ..ListQuery::default() };
            let (tasks, total) = outbound.list(peer, &query).await?;
            let row = |task: &Task<String>| {
                [
                    task.id.clone(),
                    task.status.timestamp.to_string(),
                    task.status.state.name().to_owned(),
                    task.context_id.clone(),
                ]
            };
            context.show_all(&tasks, "No tasks.", |tasks| {
                table_under(["TASK", "UPDATED", "STATE", "CONTEXT"], tasks.iter().map(row))
            });
            if total > tasks.len() as u64 {
                say(&format!("These are the latest {} of {total}.", tasks.len()));
            }
        }
        Command::Explain { .. } | Command::Logs { .. } => {
            usage_error("only a peer's own operator can explain its task; see `writ history`")
        }
        Command::Get { id } => {
            outbound.get(peer, &id).await?.task().into_iter().for_each(|task| context.show(task, details))
        }
        Command::Watch { id } => {
            let answer = outbound.watch(peer, &id, &mut |update| show_update(update, context)).await?;
            return Ok(call::advise(peer, &answer, Wait::Stream, context));
        }
        Command::Reply { id, message } => {
            // Some servers lose the context of a task whose answer does not name it.
            let context_id = outbound.get(peer, &id).await?.context().map(str::to_owned);
            let message = Message { task_id: Some(id), context_id, ..message.into() };
            let answer =
                outbound.send(peer, Outgoing { message, skill: None, wait: Wait::UntilSettled }, &mut |_| {}).await?;
            show_answer(&answer, context);
            return Ok(call::advise(peer, &answer, Wait::UntilSettled, context));
        }
        Command::Cancel { id } => {
            let answer: Answer<String> = outbound.cancel(peer, &id).await?;
            context.done(&answer.task(), &format!("{id} is {}.", answer.state().name()));
        }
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

fn details(task: &Task<impl ToString>) -> String {
    let facts = fields([
        ("task", task.id.to_string()),
        ("context", task.context_id.clone()),
        ("state", task.status.state.name().to_owned()),
        ("updated", task.status.timestamp.to_string()),
    ]);
    let messages = task.history.iter().chain(&task.status.message);
    let messages = messages.map(|said| (if said.role == Role::User { "caller" } else { "skill" }, &said.parts));
    let artifacts = task.artifacts.iter().map(|artifact| ("artifact", &artifact.parts));
    let blocks = messages.chain(artifacts).map(|(title, parts)| format!("\n\n{}", block(title, &Part::join(parts))));
    facts + &blocks.collect::<String>()
}

fn parse_state(name: &str) -> std::result::Result<State, String> {
    State::from_name(name).ok_or_else(|| format!("expected one of {}", State::ALL.map(State::name).join(", ")))
}
