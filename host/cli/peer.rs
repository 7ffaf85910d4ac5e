//! `writ peer …`

use clap::{ArgGroup, Args, Subcommand};
use serde_json::json;

use super::Context;
use super::output::{fields, list, on_off, say, table_under, warn};
use crate::config::PublicUrl;
use crate::manage::{Host, PeerChanges, PeerView, Result};
use crate::policy::{Allowance, Scope};
use crate::trust::Token;

#[derive(Subcommand)]
pub enum Command {
    /// Add a peer
    #[command(group = ArgGroup::new("credential").required(true))]
    Add {
        name: String,
        /// Issue a bearer token, which is shown once
        #[arg(long, group = "credential")]
        token: bool,
        /// Let in everyone who shows no credential
        #[arg(long, group = "credential")]
        anonymous: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// List an agent's peers
    List,
    /// Show one peer
    Show { name: String },
    /// Let a peer call again
    Enable { name: String },
    /// Shut a peer out, and keep its tasks and stored keys
    Disable { name: String },
    /// Remove a peer, with its stored keys
    Remove { name: String },
    /// Change a peer's scope, default skill or limits
    #[command(mut_group("Settings", |group| group.required(true)))]
    Set {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Issue a new token. The old one stops working
    RotateToken { name: String },
}

#[derive(Args)]
pub struct Settings {
    /// The skills that it may call, or '*' for every exposed one [default: *]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    scope: Option<Vec<String>>,
    /// The skill for its calls that name none. '' clears it
    #[arg(long, value_name = "SKILL")]
    default_skill: Option<String>,
    /// Calls a second, with bursts of twice that
    #[arg(long, value_name = "N|unlimited")]
    rate: Option<Allowance>,
    /// Calls running or queued at once
    #[arg(long, value_name = "N|unlimited")]
    concurrency: Option<Allowance>,
    /// Treat a repeated messageId as a retry, and do not run it again
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    deduplicate: Option<bool>,
    /// Let its webhooks be on loopback or a private network
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_private: Option<bool>,
}

pub async fn run(command: Command, context: &Context) -> Result<()> {
    let (host, agent) = (context.open()?, context.agent());
    let changed = match command {
        Command::Add { name, settings, anonymous: true, .. } => {
            host.add_anonymous_peer(agent, &name, &settings.into()).await?;
            warn("anyone who can reach this agent can now call the skills in this peer's scope");
            name
        }
        Command::Add { name, settings, .. } => {
            return hand_over(&host, &name, &host.add_token_peer(agent, &name, &settings.into()).await?, context).await;
        }
        Command::RotateToken { name } => {
            return hand_over(&host, &name, &host.rotate_token(agent, &name).await?, context).await;
        }
        Command::List => {
            context.show_all(&host.peers(agent).await?, "No peers. To add one: writ peer add NAME --token", |peers| {
                table(peers)
            });
            return Ok(());
        }
        Command::Show { name } => {
            context.show(&host.peer(agent, &name).await?, details);
            return Ok(());
        }
        Command::Remove { name } => {
            host.remove_peer(agent, &name).await?;
            context.done(&json!({ "removed": name }), &format!("Removed {name}."));
            return Ok(());
        }
        Command::Enable { name } => host.switch_peer(agent, &name, true).await.map(|()| name)?,
        Command::Disable { name } => host.switch_peer(agent, &name, false).await.map(|()| name)?,
        Command::Set { name, settings } => host.set_peer(agent, &name, &settings.into()).await.map(|()| name)?,
    };
    let peer = host.peer(agent, &changed).await?;
    context.done(&peer, &details(&peer));
    warn_of_scope(&peer);
    Ok(())
}

/// A command that calls one of the peer's skills, as it can be pasted into a shell.
pub fn curl_line(url: &PublicUrl, peer: &PeerView, token: &Token) -> String {
    let mut message = json!({ "messageId": "hello-1", "role": "ROLE_USER", "parts": [{ "text": "hello" }] });
    let default = peer.default_skill.as_ref().filter(|name| peer.skills.contains(name));
    if let Some(skill) = default.or(peer.skills.first()) {
        message["metadata"] = json!({ "skillId": skill });
    }
    format!(
        "curl -sS '{}' -H 'Authorization: Bearer {}' -H 'Content-Type: application/json' -H 'A2A-Version: 1.0' \
         -d '{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"SendMessage\",\"params\":{{\"message\":{message}}}}}'",
        url.rpc(&peer.agent),
        token.expose()
    )
}

/// Prints all that the peer's developer needs.
async fn hand_over(host: &Host, name: &str, token: &Token, context: &Context) -> Result<()> {
    let (peer, url) = (host.peer(context.agent(), name).await?, host.url());
    let (rpc_url, card_url, curl) = (url.rpc(&peer.agent), url.card(&peer.agent), curl_line(&url, &peer, token));
    let mut value = json!(peer);
    for (key, text) in [("token", token.expose()), ("rpc_url", &rpc_url), ("card_url", &card_url), ("curl", &curl)] {
        value[key] = text.into();
    }
    context.show(&value, |_| {
        let token = token.expose().to_owned();
        let summary = fields([
            ("peer", name.to_owned()),
            ("token", token),
            ("url", rpc_url),
            ("card", card_url),
            ("skills", list(&peer.skills)),
        ]);
        format!("{summary}\n\n{curl}")
    });
    say("The token is shown only this once.");
    warn_of_scope(&peer);
    if !host.agent(&peer.agent).await?.inbound {
        warn(&format!(
            "the agent {0} is disabled, so the token does not work yet; run `writ agent enable {0}`",
            peer.agent
        ));
    }
    Ok(())
}

fn warn_of_scope(peer: &PeerView) {
    for name in peer.scope.0.iter().filter(|name| *name != Scope::EVERY_SKILL && !peer.skills.contains(name)) {
        warn(&format!(
            "the scope names {name}, which is not installed, or is hidden or blocked; see `writ skill list`"
        ));
    }
}

fn table(peers: &[PeerView]) -> String {
    let row = |peer: &PeerView| {
        let default = peer.default_skill.clone().unwrap_or_default();
        [
            peer.name.clone(),
            peer.kind.to_owned(),
            on_off(peer.enabled),
            list(&peer.scope.0),
            peer.rate.to_string(),
            default,
        ]
    };
    table_under(["PEER", "KIND", "ENABLED", "SCOPE", "RATE", "DEFAULT SKILL"], peers.iter().map(row))
}

fn details(peer: &PeerView) -> String {
    fields([
        ("peer", peer.name.clone()),
        ("kind", peer.kind.to_owned()),
        ("enabled", on_off(peer.enabled)),
        ("scope", list(&peer.scope.0)),
        ("can call", list(&peer.skills)),
        ("default skill", list(&peer.default_skill)),
        ("calls a second", peer.rate.to_string()),
        ("calls at once", peer.concurrency.to_string()),
        ("deduplicate", on_off(peer.deduplicate)),
        ("allow private", on_off(peer.allow_private)),
    ])
}

impl From<Settings> for PeerChanges {
    fn from(Settings { scope, default_skill, rate, concurrency, deduplicate, allow_private }: Settings) -> Self {
        Self { scope, default_skill, rate, concurrency, deduplicate, allow_private }
    }
}
