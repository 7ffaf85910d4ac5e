//! The HTTP side: the public routes and the admin routes, each on a listener of its own.

mod admin;
mod body;
mod calls;
mod cards;
mod chat;
mod connection_limit;
mod connections;
mod ethos;
mod grpc;
mod http2;
mod mcp;
mod operations;
mod public;
mod reply;
mod strangers;
mod stream;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use mcp::serve_stdio;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::connections::Service;
use crate::config::{PublicUrl, Running, Settings};
use crate::identity::{Authenticator, Issuers};
use crate::manage::doctor::ServerChecks;
use crate::manage::{Error, Host, Result, console};
use crate::tasks::{LogSink, OperatorWebhook, Tasks};

const ADMIN_CONNECTIONS: u64 = 256;
/// How long replies that are ready get to leave, once every call has ended.
const FAREWELL: Duration = Duration::from_secs(2);

/// The steps of a server's start that `writ doctor` tries.
pub const CHECKS: ServerChecks = ServerChecks {
    certificates: |settings| certificates(settings).map(drop),
    ports: |settings| {
        bind(settings.listen, "--listen")?;
        bind(settings.admin_address()?, "--admin-listen").map(drop)
    },
};

/// Both listeners, bound but not yet served.
pub struct Listeners {
    public: TcpListener,
    admin: TcpListener,
    tls: Option<tls::Certificates>,
    pub running: Running,
}

/// A server that is taking calls.
pub struct Server {
    app: Arc<App>,
    closing: CancellationToken,
    public: AbortOnDropHandle<()>,
    _background: [AbortOnDropHandle<()>; 3],
}

/// What every route shares.
struct App {
    host: Host,
    tasks: Arc<Tasks>,
    authenticator: Authenticator,
    issuers: Arc<Issuers>,
    strangers: strangers::Strangers,
    url: PublicUrl,
    has_started: AtomicBool,
    mcp_requests: mcp::OpenRequests,
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Self> {
        let (public, admin) = settings.listeners()?;
        let tls = certificates(settings)?;
        let (public, listen) = bind(public, "--listen")?;
        let (admin, admin_listen) = bind(admin, "--admin-listen")?;
        Ok(Self {
            public,
            admin,
            tls,
            running: Running {
                pid: std::process::id(),
                listen,
                admin_listen,
                url: settings.url(listen),
                doubt: settings.doubt_about_url(listen),
            },
        })
    }
}

impl Server {
    /// Returns once every skill is compiled and calls are being taken. The admin listener answers from the start.
    pub async fn start(listeners: Listeners, host: &Host, log: LogSink) -> Result<Self> {
        let host = host.clone().serving(listeners.running.clone());
        let tasks = host.tasks(log).await?;
        tasks.export_spans().map_err(Error::Refused)?;
        let issuers = host.issuers()?;
        let app = Arc::new(App {
            tasks: tasks.clone(),
            authenticator: host.authenticator(issuers.clone()),
            issuers,
            strangers: strangers::Strangers::new(&host.settings),
            url: listeners.running.url,
            has_started: AtomicBool::new(false),
            mcp_requests: Default::default(),
            host,
        });
        let descriptors = connection_limit::descriptors();
        let serve = |listener, service, most, closing| {
            AbortOnDropHandle::new(tokio::spawn(connections::serve(listener, service, most, closing)))
        };
        let admin = serve(
            listeners.admin,
            Service::new(admin::routes(app.clone()), None, tasks.limits()),
            ADMIN_CONNECTIONS.min(descriptors / 16),
            CancellationToken::new(),
        );
        tasks.recover().await?;
        let closing = CancellationToken::new();
        let tls = listeners.tls.as_ref().map(tls::Certificates::acceptor);
        let most = u64::from(tasks.limits().connections).min(descriptors / 2);
        let public = serve(
            listeners.public,
            Service::new(public::routes(app.clone()), tls, tasks.limits()).with_http2(),
            most,
            closing.clone(),
        );
        let renewal = AbortOnDropHandle::new(tokio::spawn(async {
            if let Some(tls) = listeners.tls {
                tls.keep_current().await
            }
        }));
        let admin_url = console::admin_url(&app.host)?;
        let webhook = app.host.settings.confirm_webhook.clone().map(|url| OperatorWebhook { url, admin_url });
        let upkeep = AbortOnDropHandle::new(tokio::spawn(async move { tasks.keep_up(webhook).await }));
        app.has_started.store(true, Ordering::Relaxed);
        Ok(Self { app, closing, public, _background: [admin, upkeep, renewal] })
    }

    /// Turns unready, takes no more connections, and lets running calls finish, until the drain timeout or `hurry`.
    pub async fn drain(self, hurry: impl Future<Output = ()>) {
        let tasks = &self.app.tasks;
        self.closing.cancel();
        let patience = tasks.limits().drain_timeout.0.map_or(Duration::MAX, |span| span.duration());
        let give_up = tokio::time::timeout(patience, hurry);
        tasks.drain(async { give_up.await.unwrap_or_default() }).await;
        // A peer that does not read its reply cannot keep the server up.
        let _ = tokio::time::timeout(FAREWELL, self.public).await;
        tokio::join!(tasks.flush(), tasks.close_mcp_sessions(), tasks.flush_spans());
    }
}

fn certificates(settings: &Settings) -> Result<Option<tls::Certificates>> {
    let files = settings.tls_cert.clone().zip(settings.tls_key.clone());
    files.map(|(chain, key)| tls::Certificates::load(chain, key)).transpose().map_err(Error::Refused)
}

fn bind(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(4096)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    listen().map_err(|error: std::io::Error| {
        Error::Refused(format!(
            "cannot listen on {address}: {error}; stop what is using it, or choose another with {flag} ADDR"
        ))
    })
}
