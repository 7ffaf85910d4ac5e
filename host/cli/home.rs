//! `writ init`, `writ status` and `writ identity`.

use clap::Args;

use super::output::{fields, list, warn};
use super::{Context, agent};
use crate::config::PublicUrl;
use crate::manage::{self, Error, Host, Result};

#[derive(Args)]
pub struct Init {
    /// The address by which peers will reach this host
    #[arg(long, value_name = "URL")]
    public_url: Option<PublicUrl>,
}

pub async fn init(Init { public_url }: Init, context: &Context) -> Result<()> {
    context.refuse_agent_flag("init");
    let (home, mut settings, compiler) = context.locate()?;
    if let Some(url) = &public_url {
        if home.settings_file().exists() && settings.public_url != public_url {
            let file = home.settings_file();
            return Err(Error::Refused(format!(
                "{} already exists; set `public_url = \"{url}\"` in it",
                file.display()
            )));
        }
        settings.public_url.get_or_insert(url.clone());
    }
    let (host, is_new) = Host::init(home, settings, compiler, public_url.as_ref()).await?;
    let path = host.home.path().display();
    let words = if is_new {
        format!(
            "Made the home {path}, with the agent main. Nothing is reachable yet. Next:\n  \
             writ skill add example:echo --yes --expose\n  writ agent enable\n  writ peer add NAME --token\n  writ serve"
        )
    } else {
        format!("The home {path} already exists. Nothing was changed.")
    };
    context.done(&serde_json::json!({ "home": host.home.path().to_string_lossy(), "created": is_new }), &words);
    Ok(())
}

pub async fn status(context: &Context) -> Result<()> {
    let status = manage::status::status(&context.open()?, context.agent()).await?;
    context.show(&status, |status| {
        let server = status.server.as_ref().map_or("not running".to_owned(), |server| {
            format!("process {}, on {} (admin on {})", server.pid, server.listen, server.admin_listen)
        });
        let head = fields([("home", status.home.clone()), ("url", status.url.to_string()), ("server", server)]);
        format!("{head}\n\n{}", agent::table(&status.agents))
    });
    status.warnings.iter().for_each(|warning| warn(warning));
    Ok(())
}

pub async fn identity(context: &Context) -> Result<()> {
    context.show(&manage::status::identity(&context.open()?, context.agent()).await?, |identity| {
        fields([
            ("agent", identity.agent.clone()),
            ("fingerprint", identity.fingerprint.to_string()),
            ("public key", identity.public_key.to_string()),
            ("card", identity.card_url.clone()),
            ("ethos card", identity.ethos_card_url.clone()),
            ("json-rpc", identity.rpc_url.clone()),
            ("exposed skills", list(&identity.skills)),
        ])
    });
    Ok(())
}
