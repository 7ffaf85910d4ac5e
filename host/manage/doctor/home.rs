//! The checks of what is in the home and the store.

use std::os::unix::fs::MetadataExt;

use super::Check;
use crate::artifact::Size;
use crate::manage::readiness::{NotReady, Obstacle};
use crate::manage::{Host, Result, refuse, secrets, status, trail};

/// A longer trail would take more than a few seconds.
const MOST_RECORDS_TO_VERIFY: i64 = 200_000;

pub(super) async fn check(host: &Host) -> Vec<Check> {
    let mut checks = Vec::from_iter(open_to_others(host));
    checks.push(Check::of("disk", disk(host).await, "check the home's disk"));
    let sandbox = host.sandbox().await.map(|_| "its engine starts, and its compile cache is private".to_owned());
    checks.push(Check::of("sandbox", sandbox, "give the folder `cache` in the home to Writ's user"));
    checks.push(Check::of("audit trail", audit_trail(host).await, "run `writ audit verify`"));
    match policy(host).await {
        Ok(found) => checks.extend(found),
        Err(error) => checks.push(Check::failed("policy", &error, "run `writ status`")),
    }
    checks
}

fn open_to_others(host: &Host) -> Option<Check> {
    let path = host.home.path();
    // With the sticky bit, others can add files and cannot replace Writ's.
    path.metadata().is_ok_and(|metadata| metadata.mode() & 0o002 != 0 && metadata.mode() & 0o1000 == 0).then(|| {
        let fix = format!("run `chmod 700 {}`", path.display());
        Check::fault("home", "other users can replace its files", fix).into_warning()
    })
}

async fn disk(host: &Host) -> Result<String> {
    let least = host.settings.limits.free_disk;
    match host.store.free_bytes().await? {
        None => Ok("it is PostgreSQL's, which Writ cannot measure".to_owned()),
        Some(free) if free < least.0 => refuse(format!(
            "less than {least} is free, so no call is admitted; free some, or lower `free_disk` under [limits] in writ.toml"
        )),
        Some(free) => Ok(format!("{} are free", Size::mib(free >> 20))),
    }
}

async fn audit_trail(host: &Host) -> Result<String> {
    let records: i64 = host.store.audit_chains().await?.iter().map(|chain| chain.last - chain.start.seq).sum();
    if records > MOST_RECORDS_TO_VERIFY {
        return Ok(format!("its {records} records are left to `writ audit verify`"));
    }
    match trail::verify(host, None, &|_, _| {}).await? {
        Ok(verified) => Ok(format!("its {} records verify", verified.records)),
        Err(broken) => refuse(format!(
            "{}; find out who can write to the store, keep a copy of it, and restore a backup",
            broken.message
        )),
    }
}

/// What `writ status` warns of. A skill that cannot run is a fault, and so is a secret that cannot be read.
async fn policy(host: &Host) -> Result<Vec<Check>> {
    let status = status::status(host, None).await?;
    let policy = host.policy().await?;
    let mut checks = Vec::new();
    for NotReady { agent, skill, pending, obstacles } in &status.not_ready {
        for Obstacle { cause, fix } in obstacles {
            let subject = format!("{}skill {agent}/{skill}", if *pending { "change to the " } else { "" });
            let check = Check::fault(subject, cause, format!("run `{fix}`"));
            checks.push(if *pending { check.into_warning() } else { check });
        }
    }
    if checks.is_empty() {
        checks.push(Check::ok("skills", format!("{} installed, and none lacks anything", policy.all_skills().count())));
    }
    let of_skills = Vec::from_iter(status.not_ready.iter().map(NotReady::to_string));
    let of_secrets = secrets::warnings(host, &policy);
    for warning in status.warnings.iter().filter(|warning| !of_skills.contains(warning)) {
        checks.push(match of_secrets.contains(warning) {
            true => Check::of_message("secrets", warning, "put the file back, or run `writ secret set NAME`"),
            false => Check::of_message("status", warning, "see `writ status`").into_warning(),
        });
    }
    Ok(checks)
}
