//! `writ skill targets`

use clap::Args;

use super::Context;
use crate::a2a::text::escape_line;
use crate::manage::{self, Error, Host, Result};
use crate::policy::KnownTargets;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("named").multiple(true))]
pub struct Targets {
    skill: String,
    /// An address, URL, path or name, or a pattern such as '*@example.com', 'https://example.com/**' or 'out/**'
    #[arg(value_name = "TARGET", group = "named")]
    targets: Vec<String>,
    /// A --read-only, --trusted MCP tool whose answer names more. The host calls it before it stops an action
    #[arg(long, value_name = "'SERVER/TOOL [ARG=VALUE…]'", group = "named")]
    from: Option<String>,
    /// Only the values at this path of keys in its JSON count, such as contacts.email. The rest need not be trusted
    #[arg(long, value_name = "PATH", requires = "from")]
    field: Option<String>,
    /// Take these away, in place of adding them
    #[arg(long, requires = "named")]
    remove: bool,
}

pub async fn run(
    Targets { skill, targets, from, field, remove }: Targets,
    host: &Host,
    context: &Context,
) -> Result<()> {
    let agent = context.agent();
    let named = KnownTargets::named(targets, from, field).map_err(Error::Refused)?;
    let skill = if named.is_empty() {
        manage::guard::show_targets(host, agent, &skill).await?
    } else if remove {
        manage::guard::remove_targets(host, agent, &skill, &named).await?
    } else {
        manage::guard::add_targets(host, agent, &skill, &named).await?
    };
    context.show(&skill.known_targets, |known| match known.is_empty() {
        true => format!("{} has no known targets.", skill.name),
        false => Vec::from_iter(known.lines().map(|line| escape_line(&line))).join("\n"),
    });
    Ok(())
}
