//! `writ why`, `writ who-can` and `writ report`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum};
use url::Url;

use super::output::{print, say, table, table_under, warn};
use super::policy_file::Source;
use super::{Context, usage_error};
use crate::a2a::text::{escape_line, inert_json};
use crate::artifact::Tool;
use crate::manage::{Result, find_agent, reviewing};
use crate::policy::capabilities::Sought;
use crate::review::{self, Chain, Question, Search, Severity, html, layout, markdown};

#[derive(Args)]
pub struct Why {
    /// A peer, or `operator`
    peer: String,
    skill: String,
    tool: Option<Tool>,
    /// http: METHOD URL [BODY]. fs-read, fs-write: a path, the skill's or the host's. a2a-send: PEER [TEXT]. mcp: SERVER/TOOL ARG=VALUE…
    action: Vec<String>,
    /// Suppose that the task has read untrusted text. That of a caller who does not vouch always has
    #[arg(long, requires = "tool")]
    steered: bool,
    /// Suppose that the caller's message is this
    #[arg(long, value_name = "TEXT", requires = "tool")]
    message: Option<String>,
    #[command(flatten)]
    source: Source,
}

#[derive(Args)]
#[command(group = ArgGroup::new("sought").required(true).multiple(true))]
pub struct WhoCan {
    /// This URL, or anything below it. A method may come before it
    #[arg(long, value_name = "'[METHOD] URL'", group = "sought", value_parser = reviewing::parse_request)]
    url: Option<(Option<String>, Url)>,
    /// This file or folder of the host's, or anything in it
    #[arg(long, group = "sought")]
    path: Option<PathBuf>,
    /// A request that carries this secret
    #[arg(long, value_name = "NAME", group = "sought")]
    secret: Option<String>,
    /// A tool, such as http
    #[arg(long, group = "sought")]
    tool: Option<Tool>,
    /// This peer, as the caller or as the destination
    #[arg(long, value_name = "NAME", group = "sought")]
    peer: Option<String>,
    /// This MCP server, or one tool of it
    #[arg(long, value_name = "SERVER[/TOOL]", group = "sought")]
    mcp: Option<String>,
    #[command(flatten)]
    source: Source,
}

#[derive(Args)]
pub struct Report {
    /// [default: by the output's ending, or text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Report grants that have not been used for this long. 0 means never
    #[arg(long, value_name = "N", default_value_t = 30, conflicts_with = "policy")]
    unused_days: u32,
    /// Exit 1 if there is a finding this grave, or graver
    #[arg(long, value_name = "high|medium|low", value_parser = parse_severity)]
    fail_on: Option<Severity>,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
    Html,
    Json,
}

pub async fn why(Why { peer, skill, tool, action, steered, message, source }: Why, context: &Context) -> Result<bool> {
    let subject = source.subject(context).await?;
    let action = action.join(" ");
    let verdict = subject.why(
        find_agent(&subject.policy, context.agent())?,
        &Question { peer: &peer, skill: &skill, tool, action: &action, steered, message: message.as_deref() },
    );
    context.show(&verdict, |verdict| {
        let head = match (verdict.reason, &verdict.rule) {
            (Some(reason), _) => format!("denied: {reason}"),
            (None, Some(rule)) if verdict.confirm => format!("allowed once a person confirms it, by `{rule}`"),
            (None, Some(rule)) => format!("allowed, by `{rule}`"),
            (None, None) => "allowed".to_owned(),
        };
        let lines = [head].into_iter().chain(verdict.steps.iter().map(|step| format!("  {step}")));
        Vec::from_iter(
            lines
                .chain(
                    verdict
                        .fix
                        .iter()
                        .map(|fix| format!("To allow it{}: {fix}", if verdict.allowed { " unasked" } else { "" })),
                )
                .map(|line| escape_line(&line)),
        )
        .join("\n")
    });
    Ok(verdict.allowed)
}

pub async fn who_can(WhoCan { url, path, secret, tool, peer, mcp, source }: WhoCan, context: &Context) -> Result<()> {
    let subject = source.subject(context).await?;
    // This machine's links say nothing of an exported host's.
    let real = |path: PathBuf| match source.policy {
        Some(_) => std::path::absolute(&path).unwrap_or(path),
        None => reviewing::real_path(&path),
    };
    if let Some(path) = path.as_ref().filter(|path| source.policy.is_none() && !path.exists()) {
        warn(&format!("{} does not exist on this machine; check its spelling", path.display()));
    }
    let search = Search { sought: Sought { url, path: path.map(real) }, secret, tool, peer, mcp };
    let chains = reviewing::who_can(&subject, context.agent(), &search, warn)?;
    let nobody = search
        .sought
        .path
        .as_ref()
        .map_or("Nobody can.".to_owned(), |path| format!("Nobody can reach {} on the host.", path.display()));
    let row = |Chain { agent, peer, skill, to, standing }: &Chain| {
        let [tool, name, terms] =
            to.as_ref().map(|to| [to.tool.to_string(), to.destination.clone(), to.terms()]).unwrap_or_default();
        let standing = standing.label().map(|label| format!(" ({label})")).unwrap_or_default();
        [peer.clone(), format!("{agent}/{skill}{standing}"), tool, name, terms]
    };
    context.show_all(&chains, &nobody, |chains| {
        table_under(["PEER", "SKILL", "TOOL", "DESTINATION", "TERMS"], chains.iter().map(row))
    });
    Ok(())
}

pub async fn report(
    Report { format, output, unused_days, fail_on, source }: Report,
    context: &Context,
) -> Result<bool> {
    if context.json && format.is_some_and(|format| !matches!(format, Format::Json)) {
        usage_error("give --json or --format, not both");
    }
    let report = match source.exported(context).await? {
        Some(subject) => subject.report(reviewing::only(&subject, context.agent())?, None),
        None => reviewing::report(&context.open()?, context.agent(), unused_days).await?,
    };
    let by_ending = || Format::from_str(output.as_ref()?.extension()?.to_str()?, true).ok();
    let page = match context.json.then_some(Format::Json).or(format).or_else(by_ending).unwrap_or(Format::Text) {
        Format::Text => text(&report),
        Format::Markdown => markdown::page(&report),
        Format::Html => html::page(&report),
        Format::Json => inert_json(&report),
    };
    match &output {
        Some(file) => context
            .output(file)?
            .write((page + "\n").as_bytes())
            .map(|()| say(&format!("Wrote {}.", file.display())))?,
        None => print(&page),
    }
    Ok(fail_on.is_none_or(|least| report.findings.iter().all(|finding| finding.severity < least)))
}

fn text(report: &review::Report) -> String {
    let mut blocks = vec![table(layout::summary(report).into_iter().map(|line| [line]))];
    for agent in &report.agents {
        blocks.push(escape_line(&layout::heading(agent)));
        for each in layout::tables(agent) {
            blocks.push(table(
                [Vec::from_iter(each.titles.iter().map(|title| title.to_uppercase()))].into_iter().chain(each.rows),
            ));
        }
    }
    for finding in &report.findings {
        let [title, message, fix] = [&finding.title(), &finding.text(), &finding.fix].map(|text| escape_line(text));
        blocks.push(format!("[{}] {title}\n  {message}\n  fix: {fix}", finding.severity.name()));
    }
    for finding in &report.accepted {
        let [title, text] = [finding.title(), finding.text()].map(|text| escape_line(&text));
        blocks.push(format!("[accepted, {}] {title}\n  {text}", finding.severity.name()));
    }
    blocks.join("\n\n")
}

fn parse_severity(text: &str) -> std::result::Result<Severity, &'static str> {
    [Severity::High, Severity::Medium, Severity::Low]
        .into_iter()
        .find(|each| each.name() == text)
        .ok_or("expected high, medium or low")
}
