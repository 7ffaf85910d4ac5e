//! Operations on the host and its agents.

use serde_json::json;

use super::{operations, parsed};
use crate::manage::{NewAgent, NewModel, Switches};

operations! { host, _file;
    /// The server, the agents, and what needs attention.
    GET "/status" get_status() { host.status(None).await? }

    /// Every agent.
    GET "/agents" list_agents() { host.agents().await? }

    /// Adds an agent, disabled.
    POST "/agents" add_agent(name: String, description: Option<String>, from: Option<String>) {
        host.add_agent(NewAgent { name: &name, description: description.as_deref(), from: from.as_deref() }).await?;
        host.agent(&name).await?
    }

    /// One agent.
    GET "/agents/{agent}" get_agent(agent: String) { host.agent(&agent).await? }

    /// Switches whether peers can reach an agent, and whether it may call them.
    PATCH "/agents/{agent}" switch_agent(agent: String, inbound: Option<bool>, outbound: Option<bool>) {
        for on in [false, true].into_iter().filter(|on| [inbound, outbound].contains(&Some(*on))) {
            let switches = Switches { inbound: inbound == Some(on), outbound: outbound == Some(on) };
            host.switch_agents(Some(&agent), false, switches, on).await?;
        }
        host.agent(&agent).await?
    }

    /// Removes an agent, with its skills, peers and stored keys.
    DELETE "/agents/{agent}" remove_agent(agent: String) {
        host.remove_agent(&agent).await?;
        json!({ "removed": agent })
    }

    /// An agent's fingerprint, public key and addresses.
    GET "/agents/{agent}/identity" get_identity(agent: String) { host.identity(Some(&agent)).await? }

    /// An agent's card, as a stranger or a peer gets it.
    GET "/agents/{agent}/card" get_card(agent: String, peer: Option<String>) {
        host.card(Some(&agent), peer.as_deref()).await?
    }

    /// The secrets' names, and what uses each. No operation gives a value.
    GET "/secrets" list_secrets() { host.secrets().await? }

    /// Stores a secret, or replaces one.
    PUT "/secrets/{name}" set_secret(name: String, #[schemars(with = "String")] value: serde_json::Value) {
        // An error about a value of another type would repeat it.
        host.set_secret(&name, value.as_str().unwrap_or_default().trim()).await?
    }

    /// Removes a secret.
    DELETE "/secrets/{name}" remove_secret(name: String) { host.remove_secret(&name).await? }

    /// Every language model.
    GET "/models" list_models() { host.models().await? }

    /// Adds an OpenAI-compatible chat endpoint, or replaces one.
    PUT "/models/{name}" set_model(
        name: String, url: String, id: Option<String>, secret: Option<String>, #[serde(default)] allow_private: bool,
    ) {
        host.add_model(NewModel { name, url: parsed("url", &url)?, id, secret, allow_private }).await?
    }

    /// Removes a model.
    DELETE "/models/{name}" remove_model(name: String) {
        host.remove_model(&name).await?;
        json!({ "removed": name })
    }

    /// The API keys' names and scopes.
    GET "/api-keys" list_api_keys() { host.api_keys().await? }

    /// The whole policy, with no secrets.
    GET "/policy" get_policy() { host.export_policy().await? }
}
