//! `writ model …`

use clap::Subcommand;
use url::Url;

use super::Context;
use super::output::{list, table_under};
use crate::manage::{self, NewModel, Result};
use crate::policy::Model;

#[derive(Subcommand)]
pub enum Command {
    /// Add an OpenAI-compatible chat endpoint, or replace the one of that name
    Add {
        name: String,
        /// Such as https://api.openai.com/v1 or http://127.0.0.1:11434/v1
        #[arg(long, value_parser = super::parse_url)]
        url: Url,
        /// What the endpoint calls the model [default: NAME]
        #[arg(long, value_name = "MODEL")]
        id: Option<String>,
        /// The secret that is its API key
        #[arg(long, value_name = "NAME")]
        secret: Option<String>,
        /// Let it be on loopback or a private network
        #[arg(long)]
        allow_private: bool,
    },
    /// List the models
    List,
    /// Remove a model. Skills that use it are blocked
    Remove { name: String },
    /// Choose the model for skills whose grant names none
    Default { name: String },
}

pub async fn run(command: Command, context: &Context) -> Result<()> {
    context.refuse_agent_flag("model");
    let host = context.open()?;
    match command {
        Command::Add { name, url, id, secret, allow_private } => {
            let model = manage::models::add(&host, NewModel { name, url, id, secret, allow_private }).await?;
            context.done(&model, &table(std::slice::from_ref(&model)));
        }
        Command::List => context.show_all(
            &manage::models::list(&host).await?,
            "No models. To add one: writ model add NAME --url URL",
            |models| table(models),
        ),
        Command::Remove { name } => {
            context.done(&manage::models::remove(&host, &name).await?, &format!("Removed {name}."));
        }
        Command::Default { name } => context
            .done(&manage::models::set_default(&host, &name).await?, &format!("{name} is now the default model.")),
    }
    Ok(())
}

fn table(models: &[Model]) -> String {
    let row = |Model { name, url, id, secret, default, .. }: &Model| {
        [if *default { format!("{name} (default)") } else { name.clone() }, id.clone(), url.to_string(), list(secret)]
    };
    table_under(["MODEL", "ID", "URL", "SECRET"], models.iter().map(row))
}
