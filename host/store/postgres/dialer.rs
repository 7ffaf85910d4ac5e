//! Makes connections, and notices when the database is away. From then on everything fails at once, until it is back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::Connection;
use crate::config::Database;
use crate::store::sql::Role;
use crate::store::{Error, Result};

const RETRY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct Dialer(pub Arc<Target>);

pub(super) struct Target {
    pub hosts: Vec<Config>,
    /// The host that answered last. It is tried first, so that all connections go to one.
    pub current: AtomicUsize,
    /// How many outages there have been. A connection from before one may be to a server that is no longer the primary.
    pub outages: AtomicUsize,
    pub tls: MakeRustlsConnect,
    /// Why the database counts as away, while it does.
    pub outage: watch::Sender<Option<Error>>,
}

impl Dialer {
    pub fn new(Database { hosts, authorities }: &Database) -> Result<Self> {
        let tls = super::tls::connector(hosts[0].get_ssl_mode() != SslMode::Disable, authorities.as_deref())?;
        let (current, outages) = Default::default();
        Ok(Self(Arc::new(Target { hosts: hosts.clone(), current, outages, tls, outage: watch::Sender::new(None) })))
    }

    pub fn open(&self, role: Role) -> Result<Connection> {
        self.0.outage.borrow().clone().map_or(Ok(()), Err)?;
        Connection::open(self.clone(), role).inspect_err(|error| {
            // The policy check is what every call waits for. Others may only have met the limit on connections.
            if role == Role::Policy {
                self.note_outage(error);
            }
        })
    }

    pub fn note_outage(&self, error: &Error) {
        if self.0.outage.send_replace(Some(error.clone())).is_some() {
            return;
        }
        self.0.outages.fetch_add(1, Ordering::SeqCst);
        tracing::error!("{error}");
        let target = Arc::downgrade(&self.0);
        std::thread::spawn(move || {
            while let Some(target) = target.upgrade() {
                if Connection::open(Self(target.clone()), Role::Policy).is_ok() {
                    target.outage.send_replace(None);
                    return tracing::info!("PostgreSQL answers again");
                }
                std::thread::sleep(RETRY);
            }
        });
    }
}
