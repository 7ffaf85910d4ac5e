//! `writ model …`

use clap::Subcommand;
use url::Url;

use super::Context;
use super::output::{list, table_under};
use crate::manage::model_test::ModelCheck;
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
        /// The header for that key, such as api-key [default: a bearer token]
        #[arg(long, value_name = "NAME", requires = "secret")]
        header: Option<String>,
        /// A key of every request, such as reasoning_effort=low. temperature=null keeps a skill's out
        #[arg(long = "option", value_name = "KEY=VALUE", value_parser = manage::models::parse_option)]
        options: Vec<(String, serde_json::Value)>,
        /// Let it be on loopback or a private network
        #[arg(long)]
        allow_private: bool,
    },
    /// Check that a model answers, calls a function and uses its result
    Test { name: String },
    /// List the models
    List,
    /// Remove a model. Skills that use it are blocked
    Remove { name: String },
    /// Choose the model for skills whose grant names none
    Default { name: String },
}

/// `Ok(false)` if a test failed.
pub async fn run(command: Command, context: &Context) -> Result<bool> {
    context.refuse_agent_flag("model");
    let host = context.open()?;
    match command {
        Command::Test { name } => {
            let test = manage::model_test::test(&host, &name).await?;
            let row = |ModelCheck { check, ok, took_ms, detail }: &ModelCheck| {
                [
                    (*check).to_owned(),
                    if *ok { "ok" } else { "failed" }.to_owned(),
                    format!("{took_ms} ms"),
                    detail.clone(),
                ]
            };
            context
                .show(&test, |test| table_under(["CHECK", "RESULT", "TOOK", "IT SAID"], test.checks.iter().map(row)));
            return Ok(test.ok);
        }
        Command::Add { name, url, id, secret, header, options, allow_private } => {
            let options = options.into_iter().collect();
            let model =
                manage::models::add(&host, NewModel { name, url, id, secret, header, options, allow_private }).await?;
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
    Ok(true)
}

fn table(models: &[Model]) -> String {
    let row = |model @ Model { name, url, id, secret, default, .. }: &Model| {
        let name = if *default { format!("{name} (default)") } else { name.clone() };
        [name, id.clone(), url.to_string(), list(secret), model.flags().trim().to_owned()]
    };
    table_under(["MODEL", "ID", "URL", "SECRET", "OPTIONS"], models.iter().map(row))
}
