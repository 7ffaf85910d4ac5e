//! Operations on the actions that wait for a person.

use super::operations;
use super::tasks::MAX_LISTED;
use crate::manage::confirmations::{self, ConfirmationView, WaitingConfirmations};

operations! { host, _file;
    /// The actions that wait for a person, of one agent or of all.
    #[Confirms]
    GET "/confirmations"
    list_confirmations(agent: Option<String>, limit: Option<usize>) -> WaitingConfirmations {
        confirmations::list(&host, agent.as_deref(), limit.unwrap_or(50).min(MAX_LISTED)).await?
    }

    /// The whole action, who asked for it and why it was stopped.
    #[Confirms]
    GET "/confirmations/{id}"
    get_confirmation(id: String) -> ConfirmationView {
        confirmations::show(&host, None, &id).await?
    }

    /// Lets the action run, once.
    #[Confirms]
    POST "/confirmations/{id}/allow"
    allow_confirmation(
        id: String,
        /// Those of the guard's targets that become known targets of the skill. An empty list means all of them.
        remember: Option<Vec<String>>,
    ) -> ConfirmationView {
        confirmations::allow(&host, None, &id, remember.as_deref()).await?
    }

    /// Gives the skill a denial in the action's place.
    #[Confirms]
    POST "/confirmations/{id}/deny"
    deny_confirmation(
        id: String,
        /// The skill is told this, and may tell its caller.
        reason: Option<String>,
    ) -> ConfirmationView {
        confirmations::deny(&host, None, &id, reason).await?
    }
}
