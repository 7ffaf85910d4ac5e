//! Operations on the host and its agents.

use super::operations;
use crate::a2a::Object;
use crate::manage::status::{self, CardAnswer, Identity, Revision, Status};
use crate::manage::{AgentView, NewAgent, Removed, Switches, agents};

operations! { host, _file;
    /// The server, the agents, and what needs attention.
    GET "/status"
    get_status(agent: Option<String>) -> Status {
        status::status(&host, agent.as_deref()).await?
    }

    /// Numbers that change whenever the policy or the audit trail does.
    GET "/revision"
    get_revision() -> Revision {
        status::revision(&host).await?
    }

    /// Every agent.
    GET "/agents"
    list_agents() -> Vec<AgentView> {
        agents::list(&host).await?
    }

    /// Adds an agent, disabled.
    POST "/agents"
    add_agent(
        name: String,
        description: Option<String>,
        /// An agent whose skills, grants and settings to copy.
        from: Option<String>,
    ) -> AgentView {
        agents::add(&host, NewAgent { name: &name, description: description.as_deref(), from: from.as_deref() }).await?
    }

    /// Switches every agent at once.
    #[Asks]
    PATCH "/agents"
    switch_all_agents(inbound: Option<bool>, outbound: Option<bool>) -> Vec<AgentView> {
        agents::switch(&host, None, true, Switches { inbound, outbound }).await?
    }

    /// One agent.
    GET "/agents/{agent}"
    get_agent(agent: String) -> AgentView {
        agents::show(&host, &agent).await?
    }

    /// Switches whether peers can reach an agent, and whether it may call them.
    PATCH "/agents/{agent}"
    switch_agent(agent: String, inbound: Option<bool>, outbound: Option<bool>) -> AgentView {
        agents::switch(&host, Some(&agent), false, Switches { inbound, outbound }).await?.remove(0)
    }

    /// Removes an agent, with its skills, peers and stored keys.
    #[Asks]
    DELETE "/agents/{agent}"
    remove_agent(agent: String) -> Removed {
        agents::remove(&host, &agent).await?
    }

    /// Chooses the agent that commands and the root card mean.
    PUT "/default-agent"
    set_default_agent(agent: String) -> AgentView {
        agents::set_default(&host, &agent).await?
    }

    /// Gives an agent a new key. Its key peers refuse it until they have pinned that.
    #[Asks]
    POST "/agents/{agent}/key"
    rotate_agent_key(agent: String) -> AgentView {
        agents::rotate_key(&host, Some(&agent)).await?
    }

    /// An agent's fingerprint, public key and addresses.
    GET "/agents/{agent}/identity"
    get_identity(agent: String) -> Identity {
        status::identity(&host, Some(&agent)).await?
    }

    /// An agent's card, as a stranger or a peer gets it once the agent is enabled.
    GET "/agents/{agent}/card"
    get_card(agent: String, peer: Option<String>) -> Object {
        status::card(&host, Some(&agent), peer.as_deref()).await?
    }

    /// What a stranger or a peer gets now when it asks for the card, which may be a refusal.
    GET "/agents/{agent}/card-answer"
    get_card_answer(agent: String, peer: Option<String>) -> CardAnswer {
        status::card_answer(&host, Some(&agent), peer.as_deref()).await?
    }
}
