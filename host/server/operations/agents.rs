//! Operations on the host and its agents.

use serde_json::json;

use super::{operations, parsed};
use crate::manage::{self, NewAgent, NewModel, Switches};

operations! { host, _file;
    /// The server, the agents, and what needs attention.
    GET "/status" get_status() { manage::status::status(&host, None).await? }

    /// Every agent.
    GET "/agents" list_agents() { manage::agents::list(&host).await? }

    /// Adds an agent, disabled.
    POST "/agents" add_agent(name: String, description: Option<String>, from: Option<String>) {
        manage::agents::add(&host, NewAgent { name: &name, description: description.as_deref(), from: from.as_deref() }).await?;
        manage::agents::show(&host, &name).await?
    }

    /// One agent.
    GET "/agents/{agent}" get_agent(agent: String) { manage::agents::show(&host, &agent).await? }

    /// Switches whether peers can reach an agent, and whether it may call them.
    PATCH "/agents/{agent}" switch_agent(agent: String, inbound: Option<bool>, outbound: Option<bool>) {
        for on in [false, true].into_iter().filter(|on| [inbound, outbound].contains(&Some(*on))) {
            let switches = Switches { inbound: inbound == Some(on), outbound: outbound == Some(on) };
            manage::agents::switch(&host, Some(&agent), false, switches, on).await?;
        }
        manage::agents::show(&host, &agent).await?
    }

    /// Removes an agent, with its skills, peers and stored keys.
    DELETE "/agents/{agent}" remove_agent(agent: String) {
        manage::agents::remove(&host, &agent).await?;
        json!({ "removed": agent })
    }

    /// An agent's fingerprint, public key and addresses.
    GET "/agents/{agent}/identity" get_identity(agent: String) { manage::status::identity(&host, Some(&agent)).await? }

    /// An agent's card, as a stranger or a peer gets it.
    GET "/agents/{agent}/card" get_card(agent: String, peer: Option<String>) {
        manage::status::card(&host, Some(&agent), peer.as_deref()).await?
    }

    /// The secrets' names, and what uses each. No operation gives a value.
    GET "/secrets" list_secrets() { manage::secrets::list(&host).await? }

    /// Stores a secret, or replaces one.
    PUT "/secrets/{name}" set_secret(name: String, #[schemars(with = "String")] value: serde_json::Value) {
        // An error about a value of another type would repeat it.
        manage::secrets::set(&host, &name, value.as_str().unwrap_or_default().trim()).await?
    }

    /// Removes a secret.
    DELETE "/secrets/{name}" remove_secret(name: String) { manage::secrets::remove(&host, &name).await? }

    /// Every language model.
    GET "/models" list_models() { manage::models::list(&host).await? }

    /// Adds an OpenAI-compatible chat endpoint, or replaces one.
    PUT "/models/{name}" set_model(
        name: String, url: String, id: Option<String>, secret: Option<String>, #[serde(default)] allow_private: bool,
    ) {
        manage::models::add(&host, NewModel { name, url: parsed("url", &url)?, id, secret, allow_private }).await?
    }

    /// Removes a model.
    DELETE "/models/{name}" remove_model(name: String) {
        manage::models::remove(&host, &name).await?;
        json!({ "removed": name })
    }

    /// The API keys' names and scopes.
    GET "/api-keys" list_api_keys() { manage::api_keys::list(&host).await? }

    /// The whole policy, with no secrets.
    GET "/policy" get_policy() { manage::reviewing::export_policy(&host).await? }
}
