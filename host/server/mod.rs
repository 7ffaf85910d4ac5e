//! The HTTP side: the public routes and the admin routes, each on a listener of its own.

mod admin;
mod body;
mod calls;
mod cards;
mod connections;
mod public;
mod reply;
mod stream;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::config::{PublicUrl, Running, Settings};
use crate::manage::{Error, Result};
use crate::tasks::Tasks;

/// How long replies that are ready get to leave, once every call has ended.
const FAREWELL: Duration = Duration::from_secs(2);

/// Both listeners, bound but not yet served.
pub struct Listeners {
    public: TcpListener,
    admin: TcpListener,
    pub running: Running,
}

/// A server that is taking calls.
pub struct Server {
    app: Arc<App>,
    closing: CancellationToken,
    public: AbortOnDropHandle<()>,
    _background: [AbortOnDropHandle<()>; 2],
}

/// What every route shares.
struct App {
    tasks: Arc<Tasks>,
    url: PublicUrl,
    has_started: AtomicBool,
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Self> {
        let (public, admin) = settings.listeners()?;
        let ((public, listen), (admin, admin_listen)) = (bind(public, "--listen")?, bind(admin, "--admin-listen")?);
        Ok(Self {
            public,
            admin,
            running: Running { pid: std::process::id(), listen, admin_listen, url: settings.url(listen) },
        })
    }
}

impl Server {
    /// Returns once every skill is linked and calls are being taken. The admin listener answers from the start.
    pub async fn start(listeners: Listeners, tasks: Arc<Tasks>) -> Result<Self> {
        let app =
            Arc::new(App { tasks: tasks.clone(), url: listeners.running.url, has_started: AtomicBool::new(false) });
        let serve = |listener, routes, closing| {
            let timeouts = connections::Timeouts::of(tasks.limits());
            AbortOnDropHandle::new(tokio::spawn(connections::serve(listener, routes, timeouts, closing)))
        };
        let admin = serve(listeners.admin, admin::routes(app.clone()), CancellationToken::new());
        tasks.recover().await?;
        let closing = CancellationToken::new();
        let public = serve(listeners.public, public::routes(app.clone()), closing.clone());
        let upkeep = AbortOnDropHandle::new(tokio::spawn(async move { tasks.keep_up().await }));
        app.has_started.store(true, Ordering::Relaxed);
        Ok(Self { app, closing, public, _background: [admin, upkeep] })
    }

    /// Turns unready, takes no more connections, and lets running calls finish, until the drain timeout or `hurry`.
    pub async fn drain(self, hurry: impl Future<Output = ()>) {
        let tasks = &self.app.tasks;
        self.closing.cancel();
        let give_up = tokio::time::timeout(tasks.limits().drain_timeout.duration(), hurry);
        tasks.drain(async { give_up.await.unwrap_or_default() }).await;
        // A peer that does not read its reply cannot keep the server up.
        let _ = tokio::time::timeout(FAREWELL, self.public).await;
        tasks.flush().await;
    }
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
