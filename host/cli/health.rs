//! `writ health …`, which has exit codes of its own.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Subcommand, ValueEnum};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::output::{print, print_json, table};
use super::{Context, call};
use crate::a2a::text::escape_line;
use crate::artifact::{Size, Span};
use crate::client::health::{self, Health, Report, Target, Wishes};
use crate::manage::{Error, Result, egress, read_text};

/// The check could not be made at all.
pub const TOOL_ERROR: u8 = 6;
const AT_ONCE: usize = 16;

#[derive(Subcommand)]
#[command(
    after_help = "Exit codes: 0 HEALTHY, 1 DEGRADED, 2 UNHEALTHY, 3 UNREACHABLE, 4 MISCONFIGURED, 5 UNKNOWN, 6 no result"
)]
pub enum Command {
    /// Check one agent, and say how it is. No task is started unless you give --probe
    Ping(One),
    /// The same, or for a file, showing every check
    Doctor(One),
    /// Check the targets of an AgentHealth YAML file
    Check {
        file: PathBuf,
        #[arg(long, value_enum)]
        format: Option<Format>,
    },
}

#[derive(Args)]
pub struct One {
    /// A URL, which may be private, or a peer. The word `a2a` may come before it
    #[arg(value_name = "URL|PEER", required = true, num_args = 1..=2)]
    target: Vec<String>,
    #[command(flatten)]
    wishes: Option<WishArgs>,
    #[arg(long, value_enum)]
    format: Option<Format>,
}

#[derive(Args, Default)]
struct WishArgs {
    /// 1.0 or 0.3.0 [default: the best that the card offers]
    #[arg(long, value_name = "VERSION")]
    protocol_version: Option<String>,
    /// A skill that the card must list
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    require_skill: Vec<String>,
    /// Such as streaming or pushNotifications
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    require_capability: Vec<String>,
    /// A slower card makes it DEGRADED
    #[arg(long, value_name = "N")]
    latency_ms: Option<u64>,
    /// The variable that holds a bearer token for the URL
    #[arg(long, value_name = "NAME")]
    bearer_env: Option<String>,
    /// Also send this text, once, and expect the task to complete
    #[arg(long, value_name = "TEXT")]
    probe: Option<String>,
    /// The skill for the probe
    #[arg(long, requires = "probe")]
    skill: Option<String>,
    /// For each request [default: 5s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    #[value(alias = "terminal")]
    Text,
    Json,
    Yaml,
}

pub async fn run(command: Command, context: &Context) -> Result<ExitCode> {
    let shows_all = !matches!(command, Command::Ping(_));
    let (Command::Ping(One { format, .. }) | Command::Doctor(One { format, .. }) | Command::Check { format, .. }) =
        command;
    if context.json && format.is_some_and(|format| format != Format::Json) {
        return Err(Error::Refused("give --json or --format, not both".to_owned()));
    }
    let reports = match command {
        Command::Check { file, .. } => check_urls(read(&file)?, context).await?,
        Command::Ping(one) | Command::Doctor(one) => check_one(one, context).await?,
    };
    let mut document = if let [report] = &reports[..] { json!(report) } else { json!({ "results": reports }) };
    document["spec_version"] = "v1".into();
    match format.unwrap_or(if context.json { Format::Json } else { Format::Text }) {
        Format::Json => print_json(&document),
        Format::Yaml => {
            print(serde_saphyr::to_string(&document).map_err(|error| Error::Refused(error.to_string()))?.trim_end())
        }
        Format::Text => reports.iter().for_each(|report| print(&describe(report, shows_all))),
    }
    Ok((reports.iter().map(|report| report.status).max().unwrap_or(Health::Unknown) as u8).into())
}

async fn check_one(One { target, wishes, .. }: One, context: &Context) -> Result<Vec<Report>> {
    let name = match &target[..] {
        [name] => name,
        [kind, name] if kind == "a2a" => name,
        _ => return Err(Error::Refused("give one URL or peer; the only type of target is a2a".to_owned())),
    };
    if !name.contains("://") && name.contains(['.', '/', ':']) {
        if !Path::new(name).exists() {
            return Err(Error::Refused(format!("there is no file {name}; a URL starts with https:// or http://")));
        }
        return match wishes {
            None => check_urls(read(Path::new(name))?, context).await,
            Some(_) => Err(Error::Refused("a file says itself what to check; leave out the options".to_owned())),
        };
    }
    let target = Wishes::from(wishes.unwrap_or_default()).into_target(name).map_err(Error::Refused)?;
    if name.contains("://") {
        return check_urls(vec![target], context).await;
    }
    if target.auth.is_some() {
        return Err(Error::Refused("a peer is checked with its own credentials; leave out --bearer-env".to_owned()));
    }
    Ok(vec![call::outbound(&context.open()?, None, context).await?.check(name, &target).await?])
}

async fn check_urls(targets: Vec<Target>, context: &Context) -> Result<Vec<Report>> {
    if context.agent.is_some() {
        return Err(Error::Refused("a URL is checked on no agent's behalf; leave out --agent".to_owned()));
    }
    let (home, settings, _) = context.locate()?;
    let egress = Arc::new(egress(&home, &settings, None)?);
    let checks = stream::iter(&targets).map(|target| health::check_url(target, egress.clone(), &settings.limits));
    Ok(checks.buffered(AT_ONCE).collect().await)
}

fn read(file: &Path) -> Result<Vec<Target>> {
    health::read(&read_text(file, Size::mib(1))?)
        .map_err(|cause| Error::Refused(format!("{} cannot be used: {cause}", file.display())))
}

fn describe(report: &Report, shows_all: bool) -> String {
    let word = |value: Value| value.as_str().unwrap_or_default().to_owned();
    let latency = report.latency_ms.map(|millis| format!(" ({millis} ms)")).unwrap_or_default();
    let shown = report.checks.iter().filter(|(_, finding)| shows_all || finding.status != Health::Healthy);
    let rows = shown.map(|(check, finding)| {
        [format!("  {}", word(json!(check))), word(json!(finding.status)), finding.message.clone().unwrap_or_default()]
    });
    format!("{}: {}{latency}\n{}", escape_line(&report.target.name), word(json!(report.status)), table(rows))
        .trim_end()
        .to_owned()
}

impl From<WishArgs> for Wishes {
    fn from(args: WishArgs) -> Self {
        let WishArgs {
            protocol_version,
            require_skill,
            require_capability,
            latency_ms,
            bearer_env,
            probe,
            skill,
            timeout,
        } = args;
        Self { protocol_version, require_skill, require_capability, latency_ms, bearer_env, probe, skill, timeout }
    }
}
