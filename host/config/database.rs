//! The URL of a PostgreSQL store. It may hold a password, so no message repeats it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

#[derive(Clone, Debug)]
pub struct Database {
    pub config: Config,
    /// A PEM file, trusted beside the system's authorities.
    pub authorities: Option<PathBuf>,
}

impl FromStr for Database {
    type Err = String;

    /// TLS is always verified, and is on unless the database is on this machine or the URL turns it off.
    fn from_str(url: &str) -> Result<Self, String> {
        const EXPECTED: &str = "expected \"sqlite\", or a URL such as postgres://USER:PASSWORD@HOST/DATABASE";
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if !["postgres://", "postgresql://"].iter().any(|scheme| base.starts_with(scheme)) {
            return Err(EXPECTED.to_owned());
        }
        let mut mode = None;
        let mut authorities = None;
        let mut others = Vec::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", "disable")) => mode = Some(SslMode::Disable),
                Some(("sslmode", "require" | "verify-ca" | "verify-full")) => mode = Some(SslMode::Require),
                Some(("sslmode", _)) => return Err("`sslmode` must be verify-full or disable".to_owned()),
                Some(("sslrootcert", "system")) => mode = mode.or(Some(SslMode::Require)),
                Some(("sslrootcert", path)) => {
                    authorities = Some(PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy()))
                }
                _ => others.push(option),
            }
        }
        let config = format!("{base}?{}", others.join("&")).parse::<Config>().ok();
        let mut config = config.filter(|config| !config.get_hosts().is_empty()).ok_or_else(|| {
            format!("{EXPECTED}, with %XX for a password's special characters, and only the options in docs/scaling.md")
        })?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
            Host::Unix(_) => true,
        };
        let is_plain =
            authorities.is_none() && config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
        config.ssl_mode(mode.unwrap_or(if is_plain { SslMode::Disable } else { SslMode::Require }));
        if config.get_application_name().is_none() {
            config.application_name("writ");
        }
        Ok(Self { config, authorities })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_off_this_machine_unless_the_url_turns_it_off() {
        for (url, mode) in [
            ("postgres://u@db.example/w", Some(SslMode::Require)),
            ("postgres://u@127.0.0.1,db.example/w", Some(SslMode::Require)),
            ("postgres://u@db.example/w?sslmode=disable", Some(SslMode::Disable)),
            ("postgresql://u@localhost/w", Some(SslMode::Disable)),
            ("postgres:///w?host=/run/postgresql", Some(SslMode::Disable)),
            ("postgres://u@localhost/w?sslmode=verify-full", Some(SslMode::Require)),
            ("postgres://u@db.example/w?sslmode=prefer", None),
            ("postgres://u@db.example/w?unknown=1", None),
        ] {
            assert_eq!(url.parse::<Database>().ok().map(|database| database.config.get_ssl_mode()), mode, "{url}");
        }
    }
}
