//! `writ agent …`

use clap::{Args, Subcommand};

use super::output::{on_off, table_under};
use super::{Context, usage_error};
use crate::manage::{self, AgentView, Host, NewAgent, Result, Switches};

#[derive(Subcommand)]
pub enum Command {
    /// Add an agent, disabled, with a key of its own
    Add {
        name: String,
        /// Copy this agent's skills, grants and settings. The copies start hidden
        #[arg(long, value_name = "AGENT")]
        from: Option<String>,
        /// What its card says of it
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
    },
    /// List the agents
    List,
    /// Remove an agent, with its skills, peers and stored keys
    Remove { name: String },
    /// Choose the agent that commands and the root card mean
    Default { name: String },
    /// Give an agent a new key
    RotateKey { name: Option<String> },
    /// Let an agent be called, or call others
    Enable(Switch),
    /// Stop an agent from being called, or calling others
    Disable(Switch),
}

#[derive(Args)]
pub struct Switch {
    name: Option<String>,
    /// Every agent
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Only calls from peers
    #[arg(long)]
    inbound: bool,
    /// Only calls to peers
    #[arg(long)]
    outbound: bool,
}

pub async fn run(command: Command, context: &Context) -> Result<()> {
    let host = context.open()?;
    match command {
        Command::Add { name, from, description } => {
            context.refuse_agent_flag("agent add");
            let new = NewAgent { name: &name, description: description.as_deref(), from: from.as_deref() };
            let agent = manage::agents::add(&host, new).await?;
            context.done(&agent, &format!("Added {name}, disabled. To open it: writ agent enable {name}"));
        }
        Command::List => context.show_all(
            &manage::agents::list(&host).await?,
            "No agents. To add one: writ agent add NAME",
            |agents| table(agents),
        ),
        Command::Remove { name } => {
            context.refuse_agent_flag("agent remove");
            context.done(&manage::agents::remove(&host, &name).await?, &format!("Removed {name}."));
        }
        Command::Default { name } => {
            context.refuse_agent_flag("agent default");
            context
                .done(&manage::agents::set_default(&host, &name).await?, &format!("{name} is now the default agent."));
        }
        Command::RotateKey { name } => {
            let agent = manage::agents::rotate_key(&host, chosen(name.as_deref(), context)).await?;
            context.done(&agent, &format!("{} now has the fingerprint {}.", agent.name, agent.fingerprint));
        }
        Command::Enable(args) => switch(&host, args, true, context).await?,
        Command::Disable(args) => switch(&host, args, false, context).await?,
    }
    Ok(())
}

pub fn table(agents: &[AgentView]) -> String {
    let row = |agent: &AgentView| {
        let name = if agent.default { format!("{} (default)", agent.name) } else { agent.name.clone() };
        [
            name,
            on_off(agent.inbound),
            on_off(agent.outbound),
            agent.skills.to_string(),
            agent.peers.to_string(),
            agent.fingerprint.to_string(),
        ]
    };
    table_under(["AGENT", "INBOUND", "OUTBOUND", "SKILLS", "PEERS", "FINGERPRINT"], agents.iter().map(row))
}

async fn switch(
    host: &Host,
    Switch { name, all, inbound, outbound }: Switch,
    on: bool,
    context: &Context,
) -> Result<()> {
    if all {
        context.refuse_agent_flag("agent enable|disable --all");
    }
    let switches =
        Switches { inbound: (inbound || !outbound).then_some(on), outbound: (outbound || !inbound).then_some(on) };
    let agents = manage::agents::switch(host, chosen(name.as_deref(), context), all, switches).await?;
    context.done(&agents, &table(&agents));
    Ok(())
}

/// The agent that a command names in its own argument, or with `--agent`.
fn chosen<'a>(name: Option<&'a str>, context: &'a Context) -> Option<&'a str> {
    if name.zip(context.agent()).is_some_and(|(name, flag)| name != flag) {
        usage_error("name the agent once: as the argument, or with --agent");
    }
    name.or(context.agent())
}
