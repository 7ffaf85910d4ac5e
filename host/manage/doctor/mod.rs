//! `writ doctor`: looks at all that a host depends on, and gives the fix for each fault. It changes no policy.

mod home;
mod remote;
mod server;

use std::path::PathBuf;

use serde::Serialize;

use super::{Error, Host, Result};
use crate::author;
use crate::config::{Home, Settings};

#[derive(Serialize)]
pub struct Diagnosis {
    /// No check found a fault.
    pub ok: bool,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub subject: String,
    pub status: Status,
    /// What was found.
    pub detail: String,
    /// Every warning and every fault has one.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It may be as the operator means it.
    Warning,
    Fault,
}

/// What only the server's own code can tell of its settings. Each gives the cause and the fix.
pub struct ServerChecks {
    pub certificates: fn(&Settings) -> Result<()>,
    pub ports: fn(&Settings) -> Result<()>,
}

/// `compiler` is the path of the `writ` program. What depends on something that has a fault is left out.
pub async fn diagnose(home: Home, compiler: PathBuf, of_server: ServerChecks) -> Diagnosis {
    let mut checks = Vec::new();
    if let Some(host) = open(home, compiler, &of_server, &mut checks).await {
        checks.extend(home::check(&host).await);
        checks.extend(server::check(&host, &of_server).await);
        checks.extend(remote::check(&host).await);
    }
    for (purpose, found) in author::prerequisites() {
        let check = Check::of(format!("toolchain for {purpose}"), found.map_err(Error::from), "install it again");
        // Only a machine that builds such skills needs one.
        checks.push(check.into_warning());
    }
    Diagnosis { ok: checks.iter().all(|check| check.status != Status::Fault), checks }
}

async fn open(home: Home, compiler: PathBuf, of_server: &ServerChecks, checks: &mut Vec<Check>) -> Option<Host> {
    let file = home.settings_file().display().to_string();
    let correct = format!("correct that in {file}, or in the variable");
    let settings =
        Settings::load(&home).map_err(|error| checks.push(Check::failed("settings", &error.into(), &correct)));
    let settings = settings.ok()?;
    let usable = server::check_settings(&home, &settings, of_server);
    checks.push(Check::of("settings", usable.map(|()| "a server can start with them".to_owned()), &correct));

    let path = home.path().display().to_string();
    let opened = async {
        let host = Host::open(home, settings, compiler)?;
        host.policy().await.map(|_| host)
    };
    let opened = opened.await;
    checks.push(match &opened {
        Ok(_) => Check::ok("home", format!("{path} opens, and its policy is the one that the audit trail signed")),
        Err(error) => Check::failed("home", error, "check the home's owner and permissions"),
    });
    opened.ok()
}

impl Check {
    fn ok(subject: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { subject: subject.into(), status: Status::Ok, detail: detail.into(), fix: None }
    }

    fn fault(subject: impl Into<String>, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Fault, fix: Some(fix.into()), ..Self::ok(subject, detail) }
    }

    fn of(subject: impl Into<String>, found: Result<String>, usual_fix: &str) -> Self {
        match found {
            Ok(detail) => Self::ok(subject, detail),
            Err(error) => Self::failed(subject, &error, usual_fix),
        }
    }

    fn failed(subject: impl Into<String>, error: &Error, usual_fix: &str) -> Self {
        let message = match error {
            Error::Peer(error) => error.for_operator(),
            error => error.to_string(),
        };
        Self::of_message(subject, &message, usual_fix)
    }

    /// Writ's messages give the cause and then, behind a semicolon, the fix. One without is given the `usual_fix`.
    fn of_message(subject: impl Into<String>, message: &str, usual_fix: &str) -> Self {
        let (cause, fix) = message.split_once("; ").unwrap_or((message, usual_fix));
        Self::fault(subject, cause, fix)
    }

    fn into_warning(self) -> Self {
        Self { status: if self.status == Status::Fault { Status::Warning } else { self.status }, ..self }
    }
}
