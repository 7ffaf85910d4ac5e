//! A whole host as one tar file: its store, its settings and its master key.

use std::fs::File;
use std::io;
use std::path::Path;

use serde::Serialize;

use super::host::local_actor;
use super::readiness::{NotReady, not_ready};
use super::trail::verify_store;
use super::{Checkpoint, Error, Host, OutputFile, Result, refuse};
use crate::audit::Record;
use crate::config::{self, Home, Scratch, Settings};
use crate::store::postgres::Postgres;
use crate::store::{self, sqlite};

const STORE: &str = "writ.db";
const KEY: &str = "master.key";
const SETTINGS: &str = "writ.toml";

#[derive(Serialize)]
pub struct Restored {
    /// Of the trail as the backup had it.
    #[serde(flatten)]
    pub verified: Checkpoint,
    pub not_ready: Vec<NotReady>,
    /// Durable or suspended tasks that will fail, since they may have gone on after the backup was made.
    pub ended_tasks: u64,
}

/// Says whether the file holds the master key. One that is given in a variable is never written.
pub async fn back_up(host: &Host, output: &OutputFile, with_key: bool) -> Result<bool> {
    // A store whose policy was altered must not take the place of a good backup.
    host.policy().await?;
    let (scratch, file) = output.begin()?;
    let with_key = with_key && host.home.key_file().exists();
    host.record("backup", Some(format!("master_key={with_key}"))).await?;
    host.store.snapshot(scratch.path().join(STORE)).await?;
    let members =
        [(STORE, scratch.path().join(STORE)), (SETTINGS, scratch.path().join(SETTINGS)), (KEY, host.home.key_file())];
    let write = || -> io::Result<()> {
        if host.home.settings_file().exists() {
            std::fs::write(
                scratch.path().join(SETTINGS),
                without_store(std::fs::read_to_string(host.home.settings_file())?),
            )?;
        }
        let mut archive = tar::Builder::new(&file);
        for (name, path) in members.iter().filter(|(name, path)| path.exists() && (with_key || *name != KEY)) {
            archive.append_path_with_name(path, name)?;
        }
        archive.finish()
    };
    write().map_err(|error| output.failed(error))?;
    output.finish(&scratch, &file)?;
    Ok(with_key)
}

/// Into a home that has no store yet, or an empty PostgreSQL database. Settings and a key that the home already has
/// stay. Nothing is put in place unless the backup opens, and its audit trail verifies and vouches for its policy.
/// `resume` is the operator's word that the host has run no task since the backup.
pub async fn restore(
    home: &Home,
    settings: &Settings,
    file: &Path,
    resume: bool,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Restored> {
    Scratch::sweep(home.path());
    let postgres = settings.store.as_ref().map(Postgres::find).transpose()?;
    if postgres.as_ref().is_some_and(|postgres| !postgres.is_empty()) {
        return refuse("the PostgreSQL database already has a store; restore into a new database");
    }
    if postgres.is_none() && home.exists() {
        return refuse(format!(
            "{} already has a store; restore into a new home, with --home DIR",
            home.path().display()
        ));
    }
    let archive = File::open(file).map_err(config::Error::io("read", file))?;
    let scratch = home.scratch()?;
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::Refused(format!("{} is no whole backup: {cause}; copy it again", file.display()))
    };
    unpack(archive, scratch.path()).map_err(|error| unusable(&error))?;
    let staged = Home::locate(Some(scratch.path().to_owned()))?;
    if !staged.exists() {
        return Err(unusable(&"it holds no store"));
    }
    let master = if home.key_file().exists() || !staged.key_file().exists() {
        home.master_key()?
    } else {
        staged.master_key()?
    };
    let store = sqlite::open(&staged.database(), &master)?;
    let verified = verify_store(&store, None, progress).await?.map_err(|broken| unusable(&broken.message))?;
    let policy = match store.policy().await {
        Err(store::Error::PolicyAltered) => {
            return refuse(format!("the policy in {} was changed past Writ; restore another backup", file.display()));
        }
        policy => policy?,
    };
    let through = Vec::from_iter(verified.chains.iter().map(|chain| chain.seq));
    store.record(vec![Record { actor: Some(local_actor()), ..Record::of_restoring(&through) }]).await?;
    let ended_tasks = if resume { 0 } else { store.mark_logs_restored().await? };
    drop(store);
    let names: &[&str] = if postgres.is_some() { &[KEY, SETTINGS] } else { &[KEY, SETTINGS, STORE] };
    for name in names.iter().filter(|name| scratch.path().join(name).exists() && !home.path().join(name).exists()) {
        std::fs::rename(scratch.path().join(name), home.path().join(name))
            .map_err(config::Error::io("write to", home.path()))?;
    }
    postgres.iter().try_for_each(|postgres| postgres.fill(&staged.database()))?;
    Ok(Restored { verified, not_ready: not_ready(&policy, None), ended_tasks })
}

/// A restored host must not be pointed at the database that its backup came from.
fn without_store(settings: String) -> String {
    let mut table: toml::Table = settings.parse().unwrap_or_default();
    if table.remove("store").is_some() { table.to_string() } else { settings }
}

/// Only the three known names are taken, and only as plain files.
fn unpack(archive: File, folder: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let name = [STORE, KEY, SETTINGS].into_iter().find(|name| *entry.path_bytes() == *name.as_bytes());
        let name = name.ok_or_else(|| io::Error::other("it holds a file that no backup has"))?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if io::copy(&mut entry, &mut file)? < entry.size() {
            return Err(io::Error::other("it is cut short"));
        }
        file.as_file().sync_all()?;
        file.persist(folder.join(name))?;
    }
    Ok(())
}
