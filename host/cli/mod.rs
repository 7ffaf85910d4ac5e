//! The command line: parse, call one function, print.
//!
//! Data goes to stdout and the rest to stderr. Exit 0 is success; 1 a refusal, a "no" or a failed task; 2 wrong usage.

mod activity;
mod agent;
mod answers;
mod api_key;
mod audit;
mod author;
mod call;
mod confirm;
mod doctor;
mod explain;
mod files;
mod filter;
mod finding;
mod grant;
mod health;
mod home;
mod mcp_server;
mod model;
mod output;
mod peer;
mod policy;
mod policy_file;
mod progress;
mod publisher;
mod receipt;
#[cfg(test)]
mod reference;
mod review;
mod run;
mod secret;
mod serve;
mod skill;
mod targets;
mod task;
mod trail;
mod upkeep;
mod versions;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::artifact::{Size, SkillFile, Span};
use crate::author::{Choices, Reporter};
use crate::client::mcp::watchdog;
use crate::config::{Home, Settings};
use crate::manage::{Error, Fetch, Host, OutputFile, Result, Source};
use crate::sandbox::compiler;

/// An A2A server that runs each skill in a fresh WebAssembly sandbox, linked only to the tools it declared.
#[derive(Parser)]
#[command(name = "writ", version, after_help = "To see it work: writ serve --examples")]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Command,
}

/// What every command is given.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Context {
    /// The home folder [default: `writ` in the platform's data folder]
    #[arg(long, global = true, env = "WRIT_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    /// The agent to act on [default: the default agent]
    #[arg(long, global = true, value_name = "NAME")]
    agent: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Go ahead with a change that grants what a skill asks for, or that blocks, strands or removes something
    #[arg(long, short, global = true)]
    yes: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Make the home, and the agent `main`
    Init(home::Init),
    /// Serve the home's agents to their peers
    Serve(serve::Serve),
    /// Show the server, the agents, and what needs attention
    Status,
    /// Check the home, its settings, toolchains, models and servers, and print the fix for each fault
    Doctor,
    /// Show an agent's fingerprint and addresses
    Identity,
    /// Add, switch and remove agents
    #[command(subcommand)]
    Agent(agent::Command),
    /// Install skills, and set their exposure, limits and settings
    #[command(subcommand)]
    Skill(skill::Command),
    /// Let a skill use a tool that it declares
    Grant(grant::Grant),
    /// Take a tool, or some of its rules, from a skill
    Revoke(grant::What),
    /// Say who may call an agent, and whom it may call
    #[command(subcommand)]
    Peer(peer::Command),
    /// Store credentials that the host attaches to its requests
    #[command(subcommand)]
    Secret(secret::Command),
    /// Add the language models that skills may ask
    #[command(subcommand)]
    Model(model::Command),
    /// Add the MCP servers whose tools skills may be granted
    #[command(subcommand)]
    McpServer(mcp_server::Command),
    /// Show what another agent's card says
    Discover(call::Discover),
    /// Send a message to a peer
    Call(call::CallArgs),
    /// Send one message to several peers
    Fanout(call::Fanout),
    /// Show what was sent to peers, and what they answered
    History(call::History),
    /// Check any A2A agent
    #[command(subcommand)]
    Health(health::Command),
    /// See, answer and cancel tasks, here or at a peer
    Task(task::Tasks),
    /// See, allow and deny the actions that wait for a person
    #[command(subcommand)]
    Confirm(confirm::Command),
    /// Run a skill once, with no server
    Run(run::Run),
    /// Start a skill in Rust, Python, JavaScript or plain prose
    New(author::New),
    /// Build a skill's folder into one .wasm file
    Build(author::Build),
    /// Make a key for signing skills
    #[command(subcommand)]
    Key(author::Key),
    /// Sign a skill's code and declaration together
    Sign(author::Sign),
    /// Upload a skill to an OCI registry
    Push(author::Push),
    /// Say whose signatures are trusted
    #[command(subcommand)]
    Publisher(publisher::Command),
    /// Show how two versions differ in what they ask for, their signer, Markdown and schemas
    Diff(versions::Diff),
    /// Issue keys for your own programs
    #[command(subcommand)]
    ApiKey(api_key::Command),
    /// Put a SKILL.md into a component
    Pack(files::Pack),
    /// Show a skill's tools as declared, imported and granted, without running it
    Inspect(files::Inspect),
    /// Say whether a call would be allowed, and by which rule. Nothing is sent
    Why(review::Why),
    /// List every chain of peer, skill and tool that reaches something
    WhoCan(review::WhoCan),
    /// Show the host's whole exposure, and what to tighten
    Report(review::Report),
    /// Accept a finding of the report, with a reason, or take that back
    #[command(subcommand)]
    Finding(finding::Command),
    /// As a reviewer, sign a skill's file together with its grant
    Approve(policy::Approve),
    /// Export the whole policy as one file, or apply one
    #[command(subcommand)]
    Policy(policy::Command),
    /// Check an agent's signed word on a task
    #[command(subcommand)]
    Receipt(receipt::Command),
    /// Sum up what happened: tasks, what they reached, denials and tokens [default: in the last day]
    Activity(filter::FilterArgs),
    /// Read, verify, export or prune the audit trail
    Audit(audit::Audit),
    /// Print a one-time link that signs in to the web console
    Console(upkeep::Console),
    /// Give a local assistant this agent's peers, as an MCP server on stdio. To add servers: writ mcp-server
    Mcp(upkeep::Mcp),
    /// Write the whole host to one file, also while it serves
    Backup(upkeep::Backup),
    /// Fill a new home, or an empty PostgreSQL database, from a backup
    Restore {
        file: PathBuf,
        /// Let its suspended and durable tasks go on. Only if no server has run since the backup, or effects may repeat
        #[arg(long)]
        resume: bool,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    #[command(name = compiler::COMMAND, hide = true)]
    Compile { memory: Size, timeout: Span },
    #[command(name = watchdog::COMMAND, hide = true)]
    Watchdog { group: i32 },
}

/// Runs the `writ` command with this process's arguments.
pub fn main() -> ExitCode {
    let Cli { context, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error)
            if error.use_stderr()
                && Cli::command().ignore_errors(true).get_matches().subcommand_name() == Some("health") =>
        {
            let _ = error.print();
            return health::TOOL_ERROR.into();
        }
        Err(error) => error.exit(),
    };
    match command {
        Command::Compile { memory, timeout } => return compiler::child(memory, timeout),
        Command::Watchdog { group } => return watchdog::run(group),
        _ => {}
    }
    let is_server = matches!(command, Command::Serve(_));
    let _log = output::start_log(is_server, matches!(&command, Command::Serve(args) if args.logs_json(&context)));
    let mut runtime = if is_server {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let runtime = runtime.enable_all().thread_name("writ-serve").build();
    let runtime = runtime.map_err(|error| Error::Refused(format!("cannot start threads: {error}")));
    let failure = if matches!(command, Command::Health(_)) { health::TOOL_ERROR.into() } else { ExitCode::FAILURE };
    let ended = runtime.and_then(|runtime| runtime.block_on(dispatch(command, &context)));
    output::end_line();
    ended.unwrap_or_else(|error| {
        context.report(&error);
        failure
    })
}

async fn dispatch(command: Command, context: &Context) -> Result<ExitCode> {
    // False is a "no" that the command has already printed.
    let verdict = |yes: bool| if yes { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    match command {
        Command::Init(args) => home::init(args, context).await?,
        Command::Serve(args) => serve::run(args, context).await?,
        Command::Status => home::status(context).await?,
        Command::Doctor => return doctor::run(context).await.map(verdict),
        Command::Identity => home::identity(context).await?,
        Command::Agent(command) => agent::run(command, context).await?,
        Command::Skill(command) => skill::run(command, context).await?,
        Command::Grant(args) => grant::grant(args, context).await?,
        Command::Revoke(args) => grant::revoke(args, context).await?,
        Command::Peer(command) => peer::run(command, context).await?,
        Command::Pack(args) => files::pack(&args, context)?,
        Command::Secret(command) => secret::run(command, context).await?,
        Command::Model(command) => return model::run(command, context).await.map(verdict),
        Command::McpServer(command) => return mcp_server::run(command, context).await.map(verdict),
        Command::New(args) => author::new(args, context)?,
        Command::Build(args) => author::build(args, context).await?,
        Command::Key(command) => author::key(command, context)?,
        Command::Sign(args) => author::sign(args, context).await?,
        Command::Push(args) => author::push(args, context).await?,
        Command::Publisher(command) => publisher::run(command, context).await?,
        Command::ApiKey(command) => api_key::run(command, context).await?,
        Command::Diff(args) => return versions::diff(args, context).await.map(verdict),
        Command::Why(args) => return review::why(args, context).await.map(verdict),
        Command::WhoCan(args) => review::who_can(args, context).await?,
        Command::Report(args) => return review::report(args, context).await.map(verdict),
        Command::Finding(command) => finding::run(command, context).await?,
        Command::Activity(filter) => activity::run(filter.into(), context).await?,
        Command::Approve(args) => policy::approve(args, context).await?,
        Command::Policy(command) => return policy::run(command, context).await.map(verdict),
        Command::Receipt(command) => receipt::run(command, context)?,
        Command::Console(args) => upkeep::console(args, context).await?,
        Command::Mcp(args) => upkeep::mcp(args, context).await?,
        Command::Backup(args) => upkeep::backup(args, context).await?,
        Command::Restore { file, resume } => upkeep::restore(file, resume, context).await?,
        Command::Completions { shell } => upkeep::completions(shell, context),
        Command::Discover(args) => call::discover(args, context).await?,
        Command::History(args) => call::history(args, context).await?,
        Command::Call(args) => return call::call(args, context).await.map(verdict),
        Command::Fanout(args) => return call::fanout(args, context).await.map(verdict),
        Command::Health(command) => return health::run(command, context).await,
        Command::Task(args) => return task::run(args, context).await.map(verdict),
        Command::Confirm(command) => confirm::run(command, context).await?,
        Command::Run(args) => return run::run(args, context).await.map(verdict),
        Command::Inspect(args) => return files::inspect(args, context).await.map(verdict),
        Command::Audit(args) => return audit::run(args, context).await.map(verdict),
        Command::Compile { .. } | Command::Watchdog { .. } => unreachable!("these run before there is a runtime"),
    }
    Ok(ExitCode::SUCCESS)
}

impl Context {
    fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// Like `show_all`, for an agent's list. An empty one may be another agent's than the user thinks.
    async fn show_agents_list<T: serde::Serialize>(
        &self,
        host: &Host,
        values: &Vec<T>,
        if_empty: &str,
        text: impl FnOnce(&Vec<T>) -> String,
    ) -> Result<()> {
        self.show_all(values, if_empty, text);
        if values.is_empty() && !self.json && self.agent.is_none() {
            let policy = host.policy().await?;
            if let Some(agent) = policy.default_agent().filter(|_| policy.agents().count() > 1) {
                output::say(&format!(
                    "That is the agent {}. For another of `writ agent list`, add --agent NAME.",
                    agent.name
                ));
            }
        }
        Ok(())
    }

    /// What a suggested command needs at its end to reach the same agent.
    fn agent_flag(&self) -> String {
        self.agent().map(|agent| format!(" --agent {agent}")).unwrap_or_default()
    }

    /// For a command to which `--agent` would mean nothing: an option is enforced or rejected.
    fn refuse_agent_flag(&self, command: &str) {
        if self.agent.is_some() {
            usage_error(&format!("`writ {command}` does not take --agent"));
        }
    }

    /// The home, which may not exist yet, its settings, and the program that compiles skills.
    fn locate(&self) -> Result<(Home, Settings, PathBuf)> {
        let home = Home::locate(self.home.clone())?;
        let settings = Settings::load(&home)?;
        Ok((home, settings, own_program()?))
    }

    /// A file, a folder, a zip, a git URL, `example:NAME` or `oci://…`. It runs no toolchain.
    async fn read_skill(&self, source: &Path) -> Result<Arc<SkillFile>> {
        self.read_skill_with(source, false, Choices::default(), async |_| Ok(())).await
    }

    /// `check` sees the source before it is built.
    async fn read_skill_with(
        &self,
        source: &Path,
        may_run_toolchain: bool,
        choices: Choices,
        check: impl AsyncFnOnce(&Source) -> Result<()>,
    ) -> Result<Arc<SkillFile>> {
        let settings = self.locate()?.1;
        let progress = progress::Progress::default();
        let reporter = Reporter { step: &|what| progress.step(what), say: output::say };
        let fetch = Fetch { settings: &settings, may_run_toolchain, reporter };
        let source = Source::open(source, choices, fetch).await?;
        check(&source).await?;
        source.into_file(fetch)
    }

    /// For the commands that may run a toolchain.
    async fn build_skill(&self, source: &Path, choices: author::ChoiceArgs) -> Result<Arc<SkillFile>> {
        self.read_skill_with(source, true, choices.into(), async |_| Ok(())).await
    }

    fn open(&self) -> Result<Host> {
        let (home, settings, compiler) = self.locate()?;
        Ok(Host::open(home, settings, compiler)?.answered(self.yes, output::warn))
    }

    /// Every path that a command writes to is checked here first.
    fn output(&self, path: &Path) -> Result<OutputFile> {
        let (home, settings, _) = self.locate()?;
        OutputFile::at(path, &home, &settings)
    }
}

/// On Linux this is still the running program after an upgrade has replaced its file.
fn own_program() -> Result<PathBuf> {
    let program = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
    program.map_err(|error| Error::Refused(format!("cannot find the writ program: {error}")))
}

fn usage_error(message: &str) -> ! {
    Cli::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
}

fn parse_url(text: &str) -> std::result::Result<url::Url, &'static str> {
    text.parse().ok().filter(url::Url::has_host).ok_or("expected a URL that starts with https:// or http://")
}
