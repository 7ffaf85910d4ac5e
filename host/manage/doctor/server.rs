//! The checks of the home's own server: that it could start or, if it runs, that it is ready and can be reached.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use reqwest::{Method, Request};
use url::Url;

use super::{Check, ServerChecks};
use crate::client::otlp::span_processor;
use crate::config::{Home, Proxy, Running, Settings};
use crate::egress::Egress;
use crate::manage::{Error, Host, Result, egress, refuse};
use crate::policy::Agent;
use crate::policy::network::Reach;

/// Of an answer, enough for a reason or a key set.
const MOST_BYTES: usize = 4_096;

pub(super) fn check_settings(home: &Home, settings: &Settings, of_server: &ServerChecks) -> Result<()> {
    settings.listeners()?;
    (of_server.certificates)(settings)?;
    span_processor(Arc::new(egress(home, settings, None)?)).map(drop).map_err(Error::Refused)
}

pub(super) async fn check(host: &Host, of_server: &ServerChecks) -> Vec<Check> {
    let mut checks = Vec::new();
    let running = host.running();
    match &running {
        Some(running) => checks.push(Check::of("server", readiness(host, running).await, "read the server's log")),
        None => {
            checks.push(Check::fault("server", "none runs on this home", "run `writ serve`").into_warning());
            let is_taken = (of_server.ports)(&host.settings).err();
            checks.extend(is_taken.map(|error| Check::failed("ports", &error, "set `listen` in writ.toml")));
        }
    }
    let policy = host.policy().await.unwrap_or_default();
    // On PostgreSQL the servers may all be on other machines.
    let may_answer = running.is_some() || host.store.is_networked() && host.settings.public_url.is_some();
    if let Some(agent) = policy.agents().find(|agent| agent.inbound && may_answer) {
        let fix = "check `public_url` in writ.toml, and the proxy in front of the server";
        checks.push(Check::of("public URL", public_url(host, agent).await, fix));
    }
    checks
}

async fn readiness(host: &Host, Running { pid, listen, admin_listen, .. }: &Running) -> Result<String> {
    let address = match admin_listen.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => SocketAddr::new(Ipv4Addr::LOCALHOST.into(), admin_listen.port()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => SocketAddr::new(Ipv6Addr::LOCALHOST.into(), admin_listen.port()),
        _ => *admin_listen,
    };
    // The host's own way out never leads to its admin listener.
    let direct = Egress::new(None, Vec::new(), Proxy::default());
    match get(host, &direct, &format!("http://{address}/readyz")).await? {
        (200, _) => Ok(format!("process {pid} is ready, on {listen}")),
        (_, reason) => refuse(format!("process {pid} is not ready: {}", crate::a2a::text::excerpt(reason.trim(), 200))),
    }
}

/// Whether the URL that cards carry leads to this agent.
async fn public_url(host: &Host, agent: &Agent) -> Result<String> {
    let url = host.url();
    let keys = format!("{}/.well-known/jwks.json", url.rpc(&agent.name));
    match get(host, &host.egress()?, &keys).await? {
        (200, keys) if keys.contains(&agent.public_key.fingerprint().to_string()) => {
            Ok(format!("{url} leads to this host"))
        }
        (200, _) => refuse(format!("{url} leads to another server")),
        (status, _) => refuse(format!("{keys} answers with HTTP {status}")),
    }
}

/// The status, and the start of the body.
async fn get(host: &Host, egress: &Egress, url: &str) -> Result<(u16, String)> {
    let failed = |cause: String| Error::Refused(format!("{url} does not answer: {cause}"));
    let mut request = Request::new(Method::GET, Url::parse(url).map_err(|error| failed(error.to_string()))?);
    *request.timeout_mut() = Some(host.settings.limits.outbound_step_timeout.duration());
    let mut response = egress.send(request, Reach::Private).await.map_err(|error| failed(error.with_hint()))?;
    let mut body = Vec::new();
    while body.len() < MOST_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    Ok((response.status().as_u16(), String::from_utf8_lossy(&body).into_owned()))
}
