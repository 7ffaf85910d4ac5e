//! `writ audit` and `writ audit verify`.

use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::Context;
use super::output::{fields, print, print_json, say};
use crate::a2a::Timestamp;
use crate::a2a::text::escape_line;
use crate::artifact::Span;
use crate::audit::{Category, Decision, Record};
use crate::manage::{AuditFilter, Host, Result};

#[derive(Args)]
pub struct Audit {
    #[command(subcommand)]
    command: Option<Command>,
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

#[derive(Subcommand)]
enum Command {
    /// Check every record's hash and every commit's signature
    Verify,
}

pub async fn run(Audit { command, filter }: Audit, context: &Context) -> Result<bool> {
    let host = context.open()?;
    match (command, filter) {
        (Some(Command::Verify), Some(_)) => {
            super::usage_error("`writ audit verify` checks the whole trail, and takes no filter")
        }
        (Some(Command::Verify), None) => verify(&host, context).await,
        (None, filter) => list(&host, filter.unwrap_or_default(), context).await.map(|()| true),
    }
}

async fn list(
    host: &Host,
    Filter { category, peer, skill, task, denied, since, follow }: Filter,
    context: &Context,
) -> Result<()> {
    let filter = AuditFilter { agent: context.agent.clone(), category, peer, skill, task, denied, since };
    let (mut cursor, mut shown) = (0, 0);
    loop {
        match host.audit_page(&filter, &mut cursor).await? {
            Some(records) => shown += records.iter().inspect(|record| context.show(*record, line)).count(),
            None if follow => tokio::time::sleep(Duration::from_millis(200)).await,
            None => break,
        }
    }
    if shown == 0 && !context.json {
        say("No record matches.");
    }
    Ok(())
}

async fn verify(host: &Host, context: &Context) -> Result<bool> {
    context.reject_agent("audit verify");
    let verdict = host.verify_audit().await?;
    match (&verdict, context.json) {
        (Ok(chain), true) => print_json(&json!({ "ok": true, "records": chain.records, "chains": [chain] })),
        (Err(broken), true) => print_json(&json!({ "ok": false, "seq": broken.seq, "message": broken.message })),
        (Err(broken), false) => print(&format!("The audit trail does not verify: {}.", broken.message)),
        (Ok(chain), false) => {
            let facts = [
                ("chain", chain.chain.clone()),
                ("signed by", chain.fingerprint.to_string()),
                ("head", chain.head.to_string()),
            ];
            print(&format!("The audit trail verifies: {} records.\n{}", chain.records, fields(facts)));
        }
    }
    Ok(verdict.is_ok())
}

fn line(record: &Record) -> String {
    let decision = if record.decision == Decision::Denied { "denied" } else { "accepted" };
    let mut line = format!(
        "{:<6} {}  {:<12}  {:<17} {decision:<8}",
        record.seq,
        record.time,
        record.category.name(),
        record.event
    );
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
    ]) {
        line.extend(value.iter().map(|value| format!(" {key}={value}")));
    }
    line.extend(detail.iter().map(|detail| format!(" {detail}")));
    line.extend(record.fix.iter().map(|fix| format!("  to allow it: {fix}")));
    escape_line(&line)
}

fn parse_since(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let ago = text.parse::<Span>().map(|span| Timestamp::now().minus(span.duration()));
    let time = ago.or_else(|_| text.parse()).or_else(|_| format!("{text}T00:00:00Z").parse());
    time.map_err(|_| "expected a length of time such as 2h, a date, or a time such as 2026-01-31T09:00:00Z")
}
