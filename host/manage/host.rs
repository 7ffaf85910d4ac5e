//! An open host: its settings, its store and, on first need, its sandbox.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::agents;
use super::{Error, NewAgent, Result, refuse};
use crate::a2a::Timestamp;
use crate::client::Client;
use crate::config::{Home, PublicUrl, Running, Scratch, Settings, UserCache};
use crate::egress::Egress;
use crate::identity::{Authenticator, Issuers};
use crate::policy::{AgentId, ApiKey, Caller, ConsoleRole, Policy};
use crate::sandbox::{Options, Sandbox};
use crate::store::postgres::Postgres;
use crate::store::{Store, sqlite};
use crate::tasks::{LogSink, Tasks};
use crate::trust::MasterKey;

const FIRST_AGENT: &str = "main";
const EMPTY_DATABASE: &str = "the PostgreSQL database holds no host; in a new home, make one with `writ init`, or move one \
    in with `WRIT_STORE=sqlite writ backup FILE` and `writ restore FILE`";

#[derive(Clone)]
pub struct Host {
    pub home: Home,
    pub settings: Settings,
    pub store: Arc<Store>,
    pub(super) master: MasterKey,
    /// Whether a server may be deciding from this store, and must be given time to see a change.
    pub(super) is_shared: bool,
    compiler: PathBuf,
    sandbox: Arc<OnceCell<Arc<Sandbox>>>,
    /// Whom the audit trail names for a change.
    pub(super) actor: String,
    pub(super) acts_as: ActsAs,
    /// Whether the operator is at this machine's shell, and so could run any program anyway.
    pub(super) is_at_command_line: bool,
    /// Whether the operator has said yes to whatever a change stops or removes.
    pub yes: bool,
    /// Is told each such consequence of a change that was made, and whatever else the operator should know.
    warn: Arc<dyn Fn(&str) + Send + Sync>,
    tasks: Arc<OnceCell<Arc<Tasks>>>,
    /// This process, if it is a server.
    server: Option<Running>,
    /// When this process opened it.
    pub(super) opened: Timestamp,
}

/// By what right the operator acts.
#[derive(Clone)]
pub(super) enum ActsAs {
    /// They can open the home, and so have the master key.
    Local,
    ApiKey(ApiKey),
    Console(ConsoleRole),
}

impl Host {
    /// `compiler` is the path of the `writ` program.
    pub fn open(home: Home, settings: Settings, compiler: PathBuf) -> Result<Self> {
        Scratch::sweep(home.path());
        let postgres = settings.store.as_ref().map(Postgres::find).transpose()?;
        match &postgres {
            Some(postgres) if postgres.is_empty() => refuse(EMPTY_DATABASE),
            None if !home.exists() => refuse(format!(
                "there is no Writ home at {}; if yours is elsewhere, set WRIT_HOME or pass --home DIR. To make one, run `writ init`",
                home.path().display()
            )),
            _ => Self::on_store(postgres, home, settings, compiler),
        }
    }

    /// Opens the home, first making whatever of it is missing. Also says whether it was new.
    pub async fn init(
        home: Home,
        settings: Settings,
        compiler: PathBuf,
        public_url: Option<&PublicUrl>,
    ) -> Result<(Self, bool)> {
        Scratch::sweep(home.path());
        let postgres = settings.store.as_ref().map(Postgres::find).transpose()?;
        match postgres.as_ref().map_or(!home.exists(), Postgres::is_empty) {
            // An empty host in its place would hide the old one, and keep it from being moved.
            true if home.exists() => return refuse(EMPTY_DATABASE),
            true => home.create(public_url)?,
            false => {}
        }
        let host = Self::on_store(postgres, home, settings, compiler)?;
        if host.store.generation().await? > 0 {
            return Ok((host, false));
        }
        match agents::add(&host.clone().unshared(), NewAgent::named(FIRST_AGENT)).await {
            // Several servers may start at once on an empty database.
            Err(_) if host.store.generation().await? > 0 => Ok((host, false)),
            added => added.map(|_| (host, true)),
        }
    }

    fn on_store(postgres: Option<Postgres>, home: Home, settings: Settings, compiler: PathBuf) -> Result<Self> {
        let master = home.master_key()?;
        let store =
            postgres.map_or_else(|| sqlite::open(&home.database(), &master), |postgres| postgres.open(&master))?;
        Ok(Self::on(Arc::new(store), master, home, settings, compiler))
    }

    /// A host that forgets everything when it is dropped. Of `home` it uses only the compile cache.
    pub(super) async fn in_memory(
        home: Home,
        settings: Settings,
        compiler: PathBuf,
        master: MasterKey,
    ) -> Result<Self> {
        let host = Self::on(Arc::new(sqlite::in_memory(&master)?), master, home, settings, compiler).unshared();
        agents::add(&host, NewAgent::named(FIRST_AGENT)).await?;
        Ok(host)
    }

    /// For when no server can be looking yet.
    pub fn unshared(self) -> Self {
        Self { is_shared: false, ..self }
    }

    pub async fn policy(&self) -> Result<Policy> {
        Ok(self.store.policy().await?)
    }

    /// For a server, once it is about to take calls.
    pub fn serving(self, server: Running) -> Self {
        Self { server: Some(server), is_shared: true, ..self }
    }

    /// For a command that may set a program to run outside the sandbox. No server's host is one.
    pub fn at_command_line(self) -> Self {
        Self { is_at_command_line: true, ..self }
    }

    /// The same host, for changes and calls that someone makes at the console.
    pub fn acting(&self, actor: String, role: ConsoleRole) -> Self {
        Self { actor, acts_as: ActsAs::Console(role), ..self.clone() }
    }

    /// The same, for those that are made with an API key.
    pub fn acting_with(&self, key: &ApiKey) -> Self {
        Self { actor: key.actor(), acts_as: ActsAs::ApiKey(key.clone()), ..self.clone() }
    }

    /// Who acts, if they are signed in to the console.
    pub fn person(&self) -> Option<&str> {
        matches!(self.acts_as, ActsAs::Console(_)).then_some(&self.actor)
    }

    /// The operator, as a caller of the agent's skills.
    pub(super) fn caller(&self, agent: AgentId) -> Caller {
        match &self.acts_as {
            ActsAs::Local => Caller::operator(agent),
            ActsAs::ApiKey(key) => Caller::with_api_key(agent, key.token),
            ActsAs::Console(_) => Caller::person(agent, &self.actor),
        }
    }

    /// With the operator's answer to what a change would stop or remove, and a way to tell them of it.
    pub fn answered(self, yes: bool, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { yes, warn: Arc::new(warn), ..self }
    }

    pub fn warn(&self, text: impl AsRef<str>) {
        (self.warn)(text.as_ref());
    }

    pub(super) fn check_is_owner(&self, what: &str) -> Result<()> {
        match &self.acts_as {
            ActsAs::Local => Ok(()),
            ActsAs::ApiKey(key) => Ok(key.check_is_owner(what)?),
            ActsAs::Console(role) => Ok(role.check_is_owner(what)?),
        }
    }

    pub fn running(&self) -> Option<Running> {
        self.server.clone().or_else(|| Running::find(&self.home))
    }

    /// The address that cards carry: the running server's, or the one that a server would have.
    pub fn url(&self) -> PublicUrl {
        self.running().map_or_else(|| self.settings.url(self.settings.listen), |running| running.url)
    }

    /// A process has one, whose log is the first one given.
    pub async fn tasks(&self, log: LogSink) -> Result<Arc<Tasks>> {
        let start = async || Ok(Tasks::new(self.client().await?, self.sandbox().await?.clone(), log));
        self.tasks.get_or_try_init(start).await.cloned()
    }

    /// Spares a server in this process the wait for its next look at the store.
    pub(super) fn note_task_is_due(&self) {
        self.tasks.get().into_iter().for_each(|tasks| tasks.note_due());
    }

    pub(super) fn egress(&self) -> Result<Egress> {
        egress(&self.home, &self.settings, self.server.as_ref().map(|server| server.admin_listen))
    }

    pub fn issuers(&self) -> Result<Arc<Issuers>> {
        Ok(Arc::new(Issuers::new(Arc::new(self.egress()?), Arc::new(self.settings.limits.clone()))))
    }

    pub fn authenticator(&self, issuers: Arc<Issuers>) -> Authenticator {
        Authenticator::new(self.store.clone(), self.master.clone(), issuers)
    }

    pub async fn client(&self) -> Result<Arc<Client>> {
        let egress = self.egress()?;
        let limits = Arc::new(self.settings.limits.clone());
        Ok(Arc::new(
            Client::new(self.store.clone(), self.master.clone(), egress, limits, self.url(), self.compiler.clone())
                .await?,
        ))
    }

    pub async fn sandbox(&self) -> Result<&Arc<Sandbox>> {
        let start = async || {
            let Settings { pooling, limits, .. } = self.settings.clone();
            Sandbox::new(Options {
                compiler: self.compiler.clone(),
                cache: self.home.cache(),
                pooling,
                limits,
                protected: self.protected(),
            })
            .map(Arc::new)
        };
        Ok(self.sandbox.get_or_try_init(start).await?)
    }

    /// What no mount may hold, or lie in. The master key is in the home, and code that Writ runs in the user's cache.
    pub(super) fn protected(&self) -> Vec<PathBuf> {
        let user_cache = UserCache::path();
        let paths = [Some(self.home.path()), Some(&self.compiler), self.settings.tls_key.as_deref(), Some(&user_cache)];
        paths.into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect()
    }

    fn on(store: Arc<Store>, master: MasterKey, home: Home, settings: Settings, compiler: PathBuf) -> Self {
        Self {
            home,
            settings,
            store,
            master,
            is_shared: true,
            compiler,
            sandbox: Arc::default(),
            actor: local_actor(),
            acts_as: ActsAs::Local,
            is_at_command_line: false,
            yes: false,
            warn: Arc::new(|_| {}),
            tasks: Arc::default(),
            server: None,
            opened: Timestamp::now(),
        }
    }
}

/// The user at the command line, as the audit trail names them.
pub(super) fn local_actor() -> String {
    format!("uid:{}", rustix::process::getuid().as_raw())
}

/// The way out. It never leads to `admin`, or else to the admin listener of the home's server.
pub fn egress(home: &Home, settings: &Settings, admin: Option<SocketAddr>) -> Result<Egress> {
    let authorities = settings
        .authorities()?
        .iter()
        .map(|der| reqwest::Certificate::from_der(der))
        .collect::<std::result::Result<_, _>>();
    let authorities = authorities.map_err(|error| Error::Refused(format!("`tls_ca` cannot be used: {error}")))?;
    Ok(Egress::new(admin.or_else(|| Some(Running::find(home)?.admin_listen)), authorities, settings.proxy.clone()))
}
