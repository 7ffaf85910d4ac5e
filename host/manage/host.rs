//! An open host: its settings, its store and, on first need, its sandbox.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::agents;
use super::{NewAgent, Result, refuse};
use crate::a2a::Timestamp;
use crate::audit::Record;
use crate::client::Client;
use crate::config::{self, Home, PublicUrl, Running, Scratch, Settings, UserCache};
use crate::egress::Egress;
use crate::identity::Authenticator;
use crate::policy::{ApiKey, Policy};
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
    /// The API key with which the operator acts, if any.
    pub(super) api_key: Option<ApiKey>,
    /// Whether the operator is at this machine's shell, and so could run any program anyway.
    pub(super) is_at_command_line: bool,
    /// Whether the operator has said yes to whatever a change stops or removes.
    pub yes: bool,
    /// Is told each such consequence of a change that was made, and whatever else the operator should know.
    warn: Arc<dyn Fn(&str) + Send + Sync>,
    tasks: Arc<OnceCell<Arc<Tasks>>>,
    /// This process, if it is a server.
    server: Option<Running>,
    /// When this process opened it, and a number that no other process has.
    pub(super) opened: (Timestamp, u64),
}

impl Host {
    /// `compiler` is the path of the `writ` program.
    pub fn open(home: Home, settings: Settings, compiler: PathBuf) -> Result<Self> {
        Scratch::sweep(home.path());
        let postgres = settings.store.as_ref().map(Postgres::find).transpose()?;
        match &postgres {
            Some(postgres) if postgres.is_empty() => refuse(EMPTY_DATABASE),
            None if !home.exists() => refuse(format!(
                "there is no Writ home at {}; run `writ init`, or pass --home DIR",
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

    /// The same host, for changes that the audit trail puts down to someone else.
    pub fn acting(&self, actor: String) -> Self {
        Self { actor, ..self.clone() }
    }

    /// The same, for changes and calls that are made with an API key.
    pub fn acting_with(&self, key: &ApiKey) -> Self {
        Self { api_key: Some(key.clone()), ..self.acting(Record::key_actor(&key.name)) }
    }

    /// With the operator's answer to what a change would stop or remove, and a way to tell them of it.
    pub fn answered(self, yes: bool, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { yes, warn: Arc::new(warn), ..self }
    }

    pub fn warn(&self, text: impl AsRef<str>) {
        (self.warn)(text.as_ref());
    }

    /// Refuses an API key that is not an owner's. Whoever is at the command line or the console has the master key.
    pub(super) fn check_is_owner(&self, what: &str) -> Result<()> {
        Ok(self.api_key.iter().try_for_each(|key| key.check_is_owner(what))?)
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

    pub fn authenticator(&self) -> Authenticator {
        Authenticator::new(self.store.clone(), self.master.clone())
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
            api_key: None,
            is_at_command_line: false,
            yes: false,
            warn: Arc::new(|_| {}),
            tasks: Arc::default(),
            server: None,
            opened: (Timestamp::now(), rand::random()),
        }
    }
}

/// The user at the command line, as the audit trail names them.
pub(super) fn local_actor() -> String {
    format!("uid:{}", rustix::process::getuid().as_raw())
}

/// The way out. It never leads to `admin`, or else to the admin listener of the home's server.
pub fn egress(home: &Home, settings: &Settings, admin: Option<SocketAddr>) -> Result<Egress> {
    let mut authorities = Vec::new();
    if let Some(path) = &settings.tls_ca {
        let pem = std::fs::read(path).map_err(config::Error::io("read", path))?;
        authorities = reqwest::Certificate::from_pem_bundle(&pem).unwrap_or_default();
        if authorities.is_empty() {
            return refuse(format!("{} holds no certificate; `tls_ca` must name a PEM file", path.display()));
        }
    }
    Ok(Egress::new(admin.or_else(|| Some(Running::find(home)?.admin_listen)), authorities))
}
