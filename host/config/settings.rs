//! Process settings, from `writ.toml` and from variables. A setting is enforced or rejected, never ignored.

use std::fmt;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Error, Home};
use crate::artifact::Size;
use crate::policy::Limits;

const KEYS: [&str; 6] = ["listen", "admin_listen", "public_url", "behind_tls_proxy", "store", "pooling"];

#[derive(Clone, Debug)]
pub struct Settings {
    pub listen: SocketAddr,
    pub admin_listen: Option<SocketAddr>,
    pub public_url: Option<PublicUrl>,
    /// The operator's word that a proxy ends TLS in front of this server.
    pub behind_tls_proxy: bool,
    /// Off, every instance gets newly mapped memory instead of a reused slot.
    pub pooling: bool,
    pub limits: Limits,
}

/// The address by which peers reach the host, with no trailing slash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicUrl(String);

impl Settings {
    pub fn load(home: &Home) -> Result<Self, Error> {
        let mut settings = Self::default();
        for (key, value) in read_file(home)? {
            let place = || format!("`{key}` in {}", home.settings_file().display());
            settings.set(&key, &value).map_err(|cause| Error::Invalid(format!("{}: {cause}", place())))?;
        }
        for (name, value) in std::env::vars_os() {
            let Some(key) = name.to_str().and_then(key_of_variable) else { continue };
            let result = settings.set(&key, &value.to_string_lossy());
            result.map_err(|cause| Error::Invalid(format!("the variable {}: {cause}", name.display())))?;
        }
        Ok(settings)
    }

    /// The public address and the admin one, if it is safe to listen on them.
    pub fn listeners(&self) -> Result<(SocketAddr, SocketAddr), Error> {
        let admin_port = if self.listen.port() == 0 { Some(0) } else { self.listen.port().checked_add(1000) };
        let admin =
            self.admin_listen.or(admin_port.map(|port| (Ipv4Addr::LOCALHOST, port).into())).ok_or_else(|| {
                Error::Invalid(format!(
                    "there is no port 1000 above {} for the admin listener; pass --admin-listen",
                    self.listen.port()
                ))
            })?;
        match [self.listen, admin].into_iter().find(|address| !address.ip().to_canonical().is_loopback()) {
            Some(address) if !self.behind_tls_proxy => Err(Error::Invalid(format!(
                "{address} is not a loopback address, and plain HTTP would show tokens to the network; put a proxy that \
                 ends TLS in front, then set `behind_tls_proxy = true` in writ.toml or WRIT_BEHIND_TLS_PROXY=true"
            ))),
            _ => Ok((self.listen, admin)),
        }
    }

    /// The configured URL, or else that of a server listening on `listen`.
    pub fn url(&self, mut listen: SocketAddr) -> PublicUrl {
        if listen.ip().is_unspecified() {
            listen.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        self.public_url.clone().unwrap_or_else(|| PublicUrl(format!("http://{listen}")))
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let address =
            || value.parse::<SocketAddr>().map_err(|_| "expected an address and a port, such as 127.0.0.1:7420");
        let switch = || value.parse::<bool>().map_err(|_| "expected true or false");
        match key {
            "listen" => self.listen = address()?,
            "admin_listen" => self.admin_listen = Some(address()?),
            "public_url" => self.public_url = Some(value.parse()?),
            "behind_tls_proxy" => self.behind_tls_proxy = switch()?,
            "pooling" => self.pooling = switch()?,
            "store" if value == "sqlite" => {}
            // The value may be a URL with a password in it, so it is not repeated.
            "store" => return Err("the only store of this release is \"sqlite\"".to_owned()),
            _ => match key.strip_prefix("limits.") {
                Some(name) => self.limits.set(name, value)?,
                None => {
                    return Err(format!("there is no such setting; the settings are {} and [limits]", KEYS.join(", ")));
                }
            },
        }
        Ok(())
    }
}

impl Default for Settings {
    fn default() -> Self {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7420).into(),
            admin_listen: None,
            public_url: None,
            behind_tls_proxy: false,
            pooling: true,
            limits: Limits::defaults(Size(memory)),
        }
    }
}

impl PublicUrl {
    /// Where an agent answers JSON-RPC. Its other routes hang off this one.
    pub fn rpc(&self, agent: &str) -> String {
        format!("{self}/a2a/{agent}")
    }

    pub fn card(&self, agent: &str) -> String {
        format!("{}/.well-known/agent-card.json", self.rpc(agent))
    }
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |url: &url::Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
                && !url.as_str().contains(['\'', '"', '\\'])
        };
        let url = url::Url::parse(text).ok().filter(is_plain);
        let url = url.ok_or("expected a URL such as https://agents.example.com, with no user, query or fragment")?;
        Ok(Self(url.as_str().trim_end_matches('/').to_owned()))
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The file's settings as dotted keys with text values, which is how variables give them too.
fn read_file(home: &Home) -> Result<Vec<(String, String)>, Error> {
    let path = home.settings_file();
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        text => text.map_err(Error::io("read", &path))?,
    };
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line =
            error.span().and_then(|span| text.get(..span.start)).map_or(1, |before| before.matches('\n').count() + 1);
        Error::Invalid(format!("{} is not valid TOML: line {line}: {}", path.display(), error.message()))
    })?;
    let entries = table.into_iter().flat_map(|(key, value)| match value {
        toml::Value::Table(inner) if key == "limits" => {
            inner.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)).collect()
        }
        value => vec![(key, value)],
    });
    let as_text = |value: toml::Value| match value {
        toml::Value::String(text) => text,
        toml::Value::Integer(number) => number.to_string(),
        toml::Value::Boolean(switch) => switch.to_string(),
        // No setting takes any other type, so this is refused with what the setting expects.
        other => other.type_str().to_owned(),
    };
    Ok(entries.map(|(key, value)| (key, as_text(value))).collect())
}

/// `limits.call_memory` for `WRIT_LIMITS_CALL_MEMORY`.
fn key_of_variable(name: &str) -> Option<String> {
    let key = name.strip_prefix("WRIT_")?.to_lowercase();
    match key.strip_prefix("limits_") {
        Some(limit) => Some(format!("limits.{limit}")),
        None => KEYS.contains(&key.as_str()).then_some(key),
    }
}
