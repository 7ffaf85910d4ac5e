//! The URL of a PostgreSQL store, read as libpq reads it. It may hold a password, so no message repeats it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};

const EXPECTED: &str = "expected \"sqlite\", or a URL such as postgres://USER:PASSWORD@HOST/DATABASE";
const DEFAULT_PORT: u16 = 5432;

#[derive(Clone, Debug)]
pub struct Database {
    /// One for each host, in the order in which they are tried.
    pub hosts: Vec<Config>,
    /// A PEM file, trusted beside the system's authorities.
    pub authorities: Option<PathBuf>,
}

impl FromStr for Database {
    type Err = String;

    /// TLS is always verified, and is on unless the database is on this machine or the URL turns it off.
    fn from_str(url: &str) -> Result<Self, String> {
        let unreadable = || {
            format!(
                "{EXPECTED}, with %XX for a password's special characters, and only the options in docs/how-to/several-servers.md"
            )
        };
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let rest =
            ["postgres://", "postgresql://"].iter().find_map(|scheme| base.strip_prefix(scheme)).ok_or(EXPECTED)?;
        let (user, rest) = rest.split_at(rest.find('@').map_or(0, |place| place + 1));
        let (addresses, database) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (mut hosts, mut ports): (Vec<_>, Vec<_>) = addresses.split(',').map(host_and_port).unzip();

        let mut mode = None;
        let mut authorities = None;
        let mut numeric = Vec::new();
        let mut attributes = TargetSessionAttrs::ReadWrite;
        let mut others = Vec::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').ok_or_else(unreadable)?;
            let list = || Vec::from_iter(decoded(value).split(',').map(str::to_owned));
            match (key, value) {
                // These replace what stands before the `?`.
                ("host", _) => hosts = list(),
                ("port", _) => ports = list(),
                ("hostaddr", _) => numeric = list(),
                ("sslmode", "disable") => mode = Some(SslMode::Disable),
                ("sslmode", "require" | "verify-ca" | "verify-full") => mode = Some(SslMode::Require),
                ("sslmode", _) => return Err("`sslmode` must be verify-full or disable".to_owned()),
                ("sslrootcert", "system") => mode = mode.or(Some(SslMode::Require)),
                ("sslrootcert", path) => authorities = Some(PathBuf::from(decoded(path))),
                ("target_session_attrs", "read-write" | "primary") => attributes = TargetSessionAttrs::ReadWrite,
                ("target_session_attrs", "any") => attributes = TargetSessionAttrs::Any,
                ("target_session_attrs", _) => {
                    return Err(
                        "`target_session_attrs` must be read-write, primary or any, since Writ writes".to_owned()
                    );
                }
                _ => others.push(option),
            }
        }
        if hosts == [""] && !numeric.is_empty() {
            hosts.clone_from(&numeric);
        }
        if ![1, hosts.len()].contains(&ports.len()) || ![0, hosts.len()].contains(&numeric.len()) {
            return Err(
                "give one `port` for all hosts or one for each, and a `hostaddr` for each or for none".to_owned()
            );
        }

        let mut shared: Config =
            format!("postgres://{user}{database}?{}", others.join("&")).parse().map_err(|_| unreadable())?;
        let is_local = |host: &String| {
            host == "localhost"
                || host.starts_with('/')
                || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        };
        let is_plain = authorities.is_none() && hosts.iter().chain(&numeric).all(is_local);
        shared.ssl_mode(mode.unwrap_or(if is_plain { SslMode::Disable } else { SslMode::Require }));
        shared.target_session_attrs(attributes);
        if shared.get_application_name().is_none() {
            shared.application_name("writ");
        }
        let for_host = |(place, host): (usize, &String)| {
            let mut config = shared.clone();
            let port = &ports[place % ports.len()];
            config.host(Some(host).filter(|host| !host.is_empty())?);
            config.port(if port.is_empty() { DEFAULT_PORT } else { port.parse().ok()? });
            if let Some(address) = numeric.get(place) {
                config.hostaddr(address.parse().ok()?);
            }
            Some(config)
        };
        Ok(Self {
            hosts: hosts.iter().enumerate().map(for_host).collect::<Option<_>>().ok_or_else(unreadable)?,
            authorities,
        })
    }
}

/// Either may be empty. An IPv6 address stands in brackets.
fn host_and_port(address: &str) -> (String, String) {
    let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, port)) => (host, port.trim_start_matches(':')),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    (decoded(host), port.to_owned())
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::Host;

    use super::*;

    #[test]
    fn tls_is_required_off_this_machine_unless_the_url_turns_it_off() {
        for (url, mode) in [
            ("postgres://u@db.example/w", Some(SslMode::Require)),
            ("postgres://u@127.0.0.1,db.example/w", Some(SslMode::Require)),
            ("postgres://u@localhost/w?host=db.example", Some(SslMode::Require)),
            ("postgres://u@localhost/w?hostaddr=192.0.2.1", Some(SslMode::Require)),
            ("postgres://u@db.example/w?sslmode=disable", Some(SslMode::Disable)),
            ("postgresql://u@localhost/w", Some(SslMode::Disable)),
            ("postgres:///w?host=/run/postgresql", Some(SslMode::Disable)),
            ("postgres://u@localhost/w?sslmode=verify-full", Some(SslMode::Require)),
            ("postgres://u@db.example/w?sslmode=prefer", None),
            ("postgres://u@db.example/w?unknown=1", None),
        ] {
            assert_eq!(url.parse::<Database>().ok().map(|database| database.hosts[0].get_ssl_mode()), mode, "{url}");
        }
    }

    #[test]
    fn hosts_and_ports_are_those_that_libpq_would_try() {
        let shown = |config: &Config| match (config.get_hosts(), config.get_ports()) {
            ([Host::Tcp(host)], [port]) => format!("{host} {port}"),
            ([Host::Unix(path)], [port]) => format!("{} {port}", path.display()),
            other => panic!("{other:?}"),
        };
        for (url, tried) in [
            ("postgres://u:p@a/w?port=6000", Some("a 6000")),
            ("postgres://a:1/w?host=b", Some("b 1")),
            ("postgres:///w?host=a,b&port=1,2", Some("a 1, b 2")),
            ("postgres:///w?host=a%2Cb&port=1", Some("a 1, b 1")),
            ("postgres://a:1,[::1]:2,c/w?target_session_attrs=primary", Some("a 1, ::1 2, c 5432")),
            ("postgres://%2Frun%2Fpostgresql/w", Some("/run/postgresql 5432")),
            ("postgres:///w?host=a,b,c&port=1,2", None),
            ("postgres://a/w?target_session_attrs=standby", None),
            ("postgres:///w", None),
        ] {
            let hosts = url
                .parse::<Database>()
                .ok()
                .map(|database| Vec::from_iter(database.hosts.iter().map(shown)).join(", "));
            assert_eq!(hosts.as_deref(), tried, "{url}");
        }
    }
}
