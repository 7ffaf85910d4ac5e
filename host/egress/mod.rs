//! A server's only way out to the network.
//!
//! Every address, literal or resolved, is checked by `policy`, and only checked ones are connected to. No redirect
//! is followed and no proxy variable is read, since either would lead somewhere unchecked.

mod resolver;

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};

use reqwest::{Certificate, Client, Request, Response, redirect};
use tokio_rustls::rustls::{self, CertificateError};
use url::Url;

use crate::policy::network::{AddressRule, Denial, Reach};

/// Shorter than any wait for an answer, so that a request which never left is known not to have.
const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(4);

pub struct Egress {
    admin: Option<SocketAddr>,
    /// Trusted beside the system's.
    authorities: Vec<Certificate>,
    /// A connection that one rule allowed is never reused under another.
    pools: Mutex<HashMap<AddressRule, Client>>,
}

/// It never holds the URL, whose path or query may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the URL is not allowed: {0}")]
    Denied(#[from] Denial),
    /// Nothing was sent.
    #[error("cannot connect: {0}")]
    Unreachable(String, Option<Hint>),
    #[error("no answer came in time")]
    TimedOut,
    #[error("the exchange broke off: {0}")]
    Broken(String, Option<Hint>),
}

/// The fix for a usual mistake of the operator's.
type Hint = &'static str;

impl Egress {
    /// `admin` is the admin listener, which no request may reach.
    pub fn new(admin: Option<SocketAddr>, authorities: Vec<Certificate>) -> Self {
        Self { admin, authorities, pools: Mutex::default() }
    }

    pub fn admin(&self) -> Option<SocketAddr> {
        self.admin
    }

    /// Judges a URL as far as that can be done without resolving it.
    pub fn check(&self, url: &str, reach: Reach) -> Result<Url, Denial> {
        let url = Url::parse(url).map_err(|_| Denial::Malformed)?;
        AddressRule::for_url(&url, reach, self.admin).map(|_| url)
    }

    pub async fn send(&self, request: Request, reach: Reach) -> Result<Response, Error> {
        let pool = self.pool(AddressRule::for_url(request.url(), reach, self.admin)?)?;
        Ok(pool.execute(request).await?)
    }

    fn pool(&self, rule: AddressRule) -> Result<Client, Error> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pool) = pools.get(&rule) {
            return Ok(pool.clone());
        }
        let mut builder = Client::builder()
            .dns_resolver(resolver::Checked(rule))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(8)
            .user_agent(concat!("writ/", env!("CARGO_PKG_VERSION")));
        if rule.is_plain {
            // So that a machine with no root certificates can still speak plain HTTP.
            builder = builder.tls_certs_only([]);
        } else {
            builder = builder.tls_certs_merge(self.authorities.clone());
        }
        Ok(pools.entry(rule).or_insert(builder.build()?).clone())
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last().unwrap_or(&error);
        match cause.downcast_ref::<Denial>() {
            Some(denial) => Self::Denied(*denial),
            None if error.is_connect() || error.is_builder() => Self::Unreachable(cause.to_string(), hint_for(cause)),
            None if error.is_timeout() => Self::TimedOut,
            None => Self::Broken(cause.to_string(), hint_for(cause)),
        }
    }
}

impl Error {
    pub fn hint(&self) -> Option<Hint> {
        match self {
            Self::Unreachable(_, hint) | Self::Broken(_, hint) => *hint,
            Self::Denied(_) | Self::TimedOut => None,
        }
    }
}

fn hint_for(cause: &(dyn std::error::Error + 'static)) -> Option<Hint> {
    if let Some(error) = cause.downcast_ref::<io::Error>() {
        // An I/O error does not give the one that it wraps as its source.
        return match error.kind() {
            io::ErrorKind::ConnectionRefused => Some("check that its server runs, and the URL's port"),
            _ => hint_for(error.get_ref()?),
        };
    }
    if cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse) {
        return Some("that port may speak TLS, so try https://");
    }
    match cause.downcast_ref::<rustls::Error>()? {
        rustls::Error::InvalidMessage(_) => Some("that port may not speak TLS, so try http://"),
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            Some("to trust a private authority, set `tls_ca`")
        }
        rustls::Error::InvalidCertificate(CertificateError::Other(_)) => {
            Some("a server's own certificate needs `basicConstraints=CA:FALSE`")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// The pool is made for a public name, so only the check on resolved addresses stands in the way.
    #[tokio::test]
    async fn a_name_that_resolves_to_a_private_address_is_not_connected_to() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let rule = AddressRule::for_url(&"https://example.com".parse().unwrap(), Reach::Public, None).unwrap();
        let url = format!("https://localhost:{}/", listener.local_addr().unwrap().port());
        let request =
            Egress::new(None, Vec::new()).pool(rule).unwrap().get(url).timeout(std::time::Duration::from_secs(30));
        let error = Error::from(request.send().await.unwrap_err());
        assert!(matches!(error, Error::Denied(Denial::Private)), "{error}");
        assert!(listener.accept().is_err());
    }
}
