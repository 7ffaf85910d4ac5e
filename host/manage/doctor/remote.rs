//! The checks of what the host calls: models, MCP servers, peers and issuers. They start no task, and pin nothing.

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::Check;
use crate::identity::{DiscoveryError, discover};
use crate::manage::{Host, Result, mcp_servers, model_test, outbound, refuse};
use crate::policy::network::Reach;
use crate::policy::{Agent, IssuerUrl, Peer};

const AT_ONCE: usize = 16;

pub(super) async fn check(host: &Host) -> Vec<Check> {
    let policy = host.policy().await.unwrap_or_default();
    let mut checks: Vec<LocalBoxFuture<Check>> = Vec::new();
    checks.extend(policy.models().map(|model| self::model(host, &model.name).boxed_local()));
    checks.extend(policy.mcp_servers().map(|server| mcp_server(host, &server.name).boxed_local()));
    for agent in policy.agents() {
        for peer in policy.peers_of(agent.id).filter(|peer| peer.enabled) {
            checks.extend(peer.issuer.as_ref().map(|it| issuer(host, agent, peer, &it.url).boxed_local()));
            checks
                .extend(peer.remote.as_ref().filter(|_| agent.outbound).map(|_| card(host, agent, peer).boxed_local()));
        }
    }
    stream::iter(checks).buffered(AT_ONCE).collect().await
}

async fn model(host: &Host, name: &str) -> Check {
    let subject = format!("model {name}");
    let fix =
        format!("correct its URL, id or secret with `writ model add {name}`, and try it with `writ model test {name}`");
    match model_test::ask_once(host, name).await {
        Ok(answer) if answer.ok => Check::ok(subject, format!("it answered in {} ms", answer.took_ms)),
        // The words may be the provider's, so no fix is taken from them.
        Ok(answer) => Check::fault(subject, answer.detail, fix),
        Err(error) => Check::failed(subject, &error, &fix),
    }
}

async fn mcp_server(host: &Host, name: &str) -> Check {
    let subject = format!("MCP server {name}");
    // This pins nothing, because the doctor opens the host without a yes.
    match mcp_servers::refresh(host, name, None).await {
        Ok(refresh) if refresh.changes.is_empty() => Check::ok(subject, "its tools are as they were pinned"),
        Ok(_) => Check::fault(
            subject,
            "its tools differ from the pinned ones, and calls to those that changed are denied",
            format!("read the difference with `writ mcp-server refresh {name}`, and accept it"),
        ),
        Err(error) => Check::fault(
            subject,
            error.to_string(),
            format!("start it, or correct how it is reached with `writ mcp-server add {name}`"),
        ),
    }
}

async fn card(host: &Host, agent: &Agent, peer: &Peer) -> Check {
    let subject = format!("peer {}/{}", agent.name, peer.name);
    let patience = host.settings.limits.outbound_step_timeout;
    match async { outbound::open(host, Some(&agent.name), Some(patience)).await?.card(&peer.name).await }.await {
        Ok(_) => Check::ok(subject, "its card can be read"),
        Err(error) => {
            let fix =
                format!("find the step that fails with `writ health doctor {} --agent {}`", peer.name, agent.name);
            Check::fault(subject, error.to_string(), fix)
        }
    }
}

async fn issuer(host: &Host, agent: &Agent, peer: &Peer, url: &IssuerUrl) -> Check {
    let read = async || -> Result<String> {
        let patience = host.settings.limits.outbound_step_timeout.duration();
        match discover(&host.egress()?, url, Reach::of(peer.allow_private), patience).await {
            Ok(found) if found.keys.is_empty() => refuse(format!("{url} publishes no key for signatures")),
            Ok(_) => Ok(format!("the keys of {url} can be read")),
            Err(DiscoveryError::Unusable(cause) | DiscoveryError::Away(cause)) => refuse(cause),
        }
    };
    let fix = format!("check that {} answers from this machine", url.discovery());
    Check::of(format!("issuer of the peer {}/{}", agent.name, peer.name), read().await, &fix)
}
