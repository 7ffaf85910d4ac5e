//! `writ doctor`

use super::output::table;
use super::{Context, own_program};
use crate::config::Home;
use crate::manage::Result;
use crate::manage::doctor::{Check, Diagnosis, Status, diagnose};

/// False if it found a fault.
pub async fn run(context: &Context) -> Result<bool> {
    context.refuse_agent_flag("doctor");
    let diagnosis = diagnose(Home::locate(context.home.clone())?, own_program()?, crate::server::CHECKS).await;
    context.show(&diagnosis, describe);
    Ok(diagnosis.ok)
}

fn describe(Diagnosis { checks, .. }: &Diagnosis) -> String {
    let rows = |Check { subject, status, detail, fix }: &Check| {
        let mark = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Fault => "FAULT",
        };
        let fix = fix.as_ref().map(|fix| [String::new(), format!("  fix: {fix}")]);
        std::iter::once([mark.to_owned(), format!("{subject}: {detail}")]).chain(fix)
    };
    let count = |status| checks.iter().filter(|check| check.status == status).count();
    let summary = format!("Faults: {}. Warnings: {}.", count(Status::Fault), count(Status::Warning));
    format!("{}\n\n{summary}", table(checks.iter().flat_map(rows)))
}
