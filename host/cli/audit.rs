//! `writ audit`: the records.

use std::time::Duration;

use clap::Args;

use super::output::say;
use super::{Context, trail};
use crate::a2a::Timestamp;
use crate::a2a::text::escape_line;
use crate::artifact::Span;
use crate::audit::{Category, Decision, Record};
use crate::manage::{self, AuditFilter, Host, Result};

#[derive(Args)]
pub struct Audit {
    #[command(subcommand)]
    command: Option<trail::Command>,
    #[command(flatten)]
    filter: Option<Filter>,
}

#[derive(Args, Default)]
struct Filter {
    /// a2a.auth, a2a.rpc, a2a.task, a2a.out, sandbox.tool or admin.change
    #[arg(long)]
    category: Option<Category>,
    /// Only this peer's records
    #[arg(long)]
    peer: Option<String>,
    /// Only this skill's records
    #[arg(long)]
    skill: Option<String>,
    /// Only this task's records
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Only refusals
    #[arg(long)]
    denied: bool,
    /// A length of time such as 2h, a date, or a time such as 2026-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Keep printing records as they are written
    #[arg(long, short)]
    follow: bool,
}

pub async fn run(Audit { command, filter }: Audit, context: &Context) -> Result<bool> {
    match (command, filter) {
        (Some(_), Some(_)) => super::usage_error("that command is about the whole trail, and takes no filter"),
        (Some(command), None) => trail::run(command, context).await,
        (None, filter) => list(&context.open()?, filter.unwrap_or_default(), context).await.map(|()| true),
    }
}

async fn list(
    host: &Host,
    Filter { category, peer, skill, task, denied, since, follow }: Filter,
    context: &Context,
) -> Result<()> {
    let filter = AuditFilter { agent: context.agent.clone(), category, peer, skill, task, denied, since };
    let mut records = manage::audit::records(host).await?;
    let mut shown = 0;
    loop {
        match records.next().await? {
            Some(record) if filter.matches(&record) => {
                context.show(&record, line);
                shown += 1;
            }
            Some(_) => {}
            None if follow => {
                tokio::time::sleep(Duration::from_millis(200)).await;
                records.catch_up().await?;
            }
            None => break,
        }
    }
    if shown == 0 && !context.json {
        say("No record matches.");
    }
    Ok(())
}

fn line(record: &Record) -> String {
    let decision = if record.decision == Decision::Denied { "denied" } else { "accepted" };
    let place =
        record.chain.split_once('.').map_or(record.seq.to_string(), |(_, chain)| format!("{chain}:{}", record.seq));
    let mut line =
        format!("{:<6} {}  {:<12}  {:<17} {decision:<8}", place, record.time, record.category.name(), record.event);
    let count = record.count.map(|count| count.to_string());
    let Record { agent, peer, skill, tool, rule, state, reason, task, remote_task, trace, detail, .. } = record;
    // A task that nobody passed on is its own trace.
    let trace = trace.clone().filter(|trace| Some(trace) != task.as_ref());
    let known = [("agent", agent), ("peer", peer), ("skill", skill), ("tool", tool), ("rule", rule), ("state", state)];
    for (key, value) in known.into_iter().chain([
        ("reason", reason),
        ("count", &count),
        ("task", task),
        ("remote_task", remote_task),
        ("trace", &trace),
        ("by", &record.actor),
    ]) {
        line.extend(value.iter().map(|value| format!(" {key}={value}")));
    }
    line.extend(detail.iter().map(|detail| format!(" {detail}")));
    line.extend(record.fix.iter().map(|fix| format!("  to allow it: {fix}")));
    escape_line(&line)
}

pub fn parse_since(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let ago = text.parse::<Span>().map(|span| Timestamp::now().minus(span.duration()));
    let time = ago.or_else(|_| text.parse()).or_else(|_| format!("{text}T00:00:00Z").parse());
    time.map_err(|_| "expected a length of time such as 2h, a date, or a time such as 2026-01-31T09:00:00Z")
}
