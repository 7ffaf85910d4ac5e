//! Makes connections, and notices when the database is away. From then on everything fails at once, until it is back.

use std::sync::Arc;
use std::time::Duration;

use rustls_platform_verifier::Verifier;
use tokio::sync::watch;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{self, ClientConfig};

use super::connection::Connection;
use crate::config::Database;
use crate::store::sql::Role;
use crate::store::{Error, Result};

const RETRY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct Dialer(pub Arc<Target>);

pub(super) struct Target {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// Why the database counts as away, while it does.
    pub outage: watch::Sender<Option<Error>>,
}

impl Dialer {
    pub fn new(Database { config, authorities }: &Database) -> Result<Self> {
        let mut roots = Vec::new();
        if let Some(path) = authorities {
            roots = CertificateDer::pem_file_iter(path).and_then(Iterator::collect).unwrap_or_default();
            if roots.is_empty() {
                let path = path.display();
                return Err(Error::Unusable(format!(
                    "{path} holds no certificate; `sslrootcert` must name a PEM file"
                )));
            }
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let tls = builder.and_then(|builder| match config.get_ssl_mode() {
            SslMode::Disable => Ok(builder.with_root_certificates(rustls::RootCertStore::empty())),
            _ => Verifier::new_with_extra_roots(roots, provider)
                .map(|system| builder.dangerous().with_custom_certificate_verifier(Arc::new(system))),
        });
        let tls = tls.map_err(|error| Error::Unusable(format!("cannot set up TLS for PostgreSQL: {error}")))?;
        let tls = MakeRustlsConnect::new(tls.with_no_client_auth());
        Ok(Self(Arc::new(Target { config: config.clone(), tls, outage: watch::Sender::new(None) })))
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
