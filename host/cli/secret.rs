//! `writ secret …`

use std::io::{IsTerminal, Read, stdin};

use clap::Subcommand;

use super::Context;
use super::output::{list, table_under};
use crate::manage::{self, Error, MAX_SECRET_BYTES, Result, SecretView};

#[derive(Subcommand)]
pub enum Command {
    /// Store a secret, or replace one. The value comes on stdin, and is never shown again
    Set { name: String },
    /// List the secrets' names, and what uses each
    List,
    /// Remove a secret. What uses it stops working
    Remove { name: String },
}

pub async fn run(command: Command, context: &Context) -> Result<()> {
    context.refuse_agent_flag("secret");
    let host = context.open()?;
    match command {
        Command::Set { name } => {
            let value = read_value()
                .map_err(|error| Error::Refused(format!("cannot read the value from stdin as UTF-8 text: {error}")))?;
            context.done(&manage::secrets::set(&host, &name, &value).await?, &format!("Stored {name}."));
        }
        Command::List => {
            let row = |secret: &SecretView| [secret.name.clone(), secret.updated.to_string(), list(&secret.used_by)];
            context.show_all(
                &manage::secrets::list(&host).await?,
                "No secrets. To add one: writ secret set NAME",
                |secrets| table_under(["SECRET", "UPDATED", "USED BY"], secrets.iter().map(row)),
            );
        }
        Command::Remove { name } => {
            context.done(&manage::secrets::remove(&host, &name).await?, &format!("Removed {name}."));
        }
    }
    Ok(())
}

fn read_value() -> std::io::Result<String> {
    if stdin().is_terminal() {
        return rpassword::prompt_password("Value: ");
    }
    std::io::read_to_string(stdin().take(2 * MAX_SECRET_BYTES as u64))
}
