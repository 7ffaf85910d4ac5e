//! `writ serve`

use std::net::SocketAddr;

use clap::Args;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Context;
use super::output::{fields, list, problems, table_under};
use crate::a2a::TaskId;
use crate::a2a::text::escape_line;
use crate::config::{Home, Running, ServeLock};
use crate::manage::{self, Error, Examples, Handover, Host, Result, Shown};
use crate::policy::Permit;
use crate::server::{Listeners, Server};

#[derive(Args)]
pub struct Serve {
    /// The address for peers [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The address for the console, the admin API, /metrics, /healthz and /readyz [default: loopback, 1000 ports higher]
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<SocketAddr>,
    /// Make the home if need be, install the example skills on the agent `examples`, and print a token for them
    #[arg(long)]
    examples: bool,
    /// json also logs each call [default: text]
    #[arg(long, value_parser = ["text", "json"])]
    log_format: Option<String>,
}

impl Serve {
    /// Settings that cannot be read are reported once the server starts.
    pub fn logs_json(&self, context: &Context) -> bool {
        self.log_format
            .as_ref()
            .map_or_else(|| context.locate().is_ok_and(|place| place.1.logs_json), |format| format == "json")
    }
}

pub async fn run(args: Serve, context: &Context) -> Result<()> {
    context.refuse_agent_flag("serve");
    let (home, mut settings, compiler) = context.locate()?;
    settings.listen = args.listen.unwrap_or(settings.listen);
    settings.admin_listen = args.admin_listen.or(settings.admin_listen);

    // The lock and the ports come first, so that a server which cannot start has changed nothing.
    // On PostgreSQL a home may have several servers, of which other commands then find the first.
    let is_alone = settings.store.is_none();
    let take_lock =
        |home: &Home| ServeLock::take(home).map(Some).or_else(|error| if is_alone { Err(error) } else { Ok(None) });
    let lock = home.exists().then(|| take_lock(&home)).transpose()?;
    let listeners = Listeners::bind(&settings)?;
    // Whoever hands a server a database and a master key has made the home already.
    let host = if args.examples || !is_alone && home.master_key().is_ok() {
        Host::init(home, settings, compiler, None).await?.0
    } else {
        Host::open(home, settings, compiler)?
    };
    let mut lock = lock.map_or_else(|| take_lock(&host.home), Ok)?;
    let host = if is_alone { host.unshared() } else { host };
    let running = listeners.running.clone();
    lock.iter_mut().try_for_each(|lock| lock.announce(&running))?;
    let examples = if args.examples { Some(manage::examples::install_examples(&host).await?) } else { None };
    let server = Server::start(listeners, &host, log_of_skill).await?;
    let mut stop = Stop::listen()?;
    greet(&host.serving(running.clone()), &running, examples.as_ref(), context).await?;

    stop.asked().await;
    tracing::info!("draining; signal again to stop running calls at once");
    server.drain(stop.asked()).await;
    Ok(())
}

async fn greet(host: &Host, running: &Running, examples: Option<&Examples>, context: &Context) -> Result<()> {
    let status = manage::status::status(host, None).await?;
    let warn = |text: &str| tracing::warn!("{}", escape_line(text));
    status.warnings.iter().for_each(|warning| warn(warning));
    let mut value = json!(running);
    let mut lines = vec![
        ("serving", running.url.to_string()),
        ("admin", format!("http://{} (to sign in: writ console)", running.admin_listen)),
        ("home", status.home),
    ];
    let cards = status.agents.iter().filter(|agent| agent.inbound).map(|agent| ("card", running.url.card(&agent.name)));
    lines.extend(cards);

    let mut tour = String::new();
    if let Some(Examples { agent, peer, token, skills }) = examples {
        let peer = manage::peers::show(host, Some(agent), peer).await?;
        if !peer.enabled || !manage::agents::show(host, agent).await?.inbound {
            warn(&format!(
                "the examples are switched off; run `writ agent enable {agent}` and `writ peer enable {} --agent {agent}`",
                peer.name
            ));
        }
        let Handover { peer, curl, .. } = Handover::new(peer, &running.url, Some(token));
        let curl = curl.unwrap_or_default();
        lines.push(("token", token.expose().to_owned()));
        tour = format!(
            "\n\n{}\n\nTry it:\n\n{curl}\n\nThen see what was recorded: writ audit. Other commands reach these with --agent {agent}.\nFor skills that use files, the web, a model or peers: example:search, example:save-report, example:summarise, example:panel",
            describe(skills)
        );
        value["examples"] = json!({
            "agent": agent,
            "peer": peer.name,
            "token": token.expose(),
            "card_url": running.url.card(agent),
            "rpc_url": running.url.rpc(agent),
            "skills": skills,
            "curl": curl,
        });
    }
    context.show(&value, |_| fields(lines) + &tour);
    Ok(())
}

fn describe(skills: &[Shown]) -> String {
    let (served, refused): (Vec<&Shown>, Vec<&Shown>) = skills.iter().partition(|skill| skill.problems.is_empty());
    let rows = served.iter().map(|skill| [skill.name.to_owned(), list(&skill.tools), skill.description.clone()]);
    let refusals = refused
        .iter()
        .map(|skill| format!("\n\n{} was refused, as it should be:\n{}", skill.name, problems(&skill.problems)));
    table_under(["SKILL", "TOOLS", "WHAT IT DOES"], rows) + &refusals.collect::<String>()
}

/// One line for a call, so that a skill cannot write lines that look like the host's.
fn log_of_skill(permit: &Permit, task: TaskId, text: &str) {
    tracing::info!("skill {}/{} task {task} wrote: {}", permit.agent.name, permit.skill.name(), escape_line(text));
}

pub struct Stop([Signal; 2]);

impl Stop {
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).map_err(|error| Error::Refused(format!("cannot listen for signals: {error}")));
        Ok(Self([listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?]))
    }

    pub async fn asked(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
