//! Operations on peers.

use serde_json::{Value, json};

use super::{operations, optional, parsed};
use crate::manage::{self, Error, Host, Introduction, PeerChanges, Result};
use crate::policy::Allowance;
use crate::trust::{PublicKey, Token};

operations! { host, _file;
    /// An agent's peers, each with when it was last seen and its last error.
    GET "/agents/{agent}/peers" list_peers(agent: String) { manage::peers::list(&host, Some(&agent)).await? }

    /// One peer.
    GET "/agents/{agent}/peers/{peer}" get_peer(agent: String, peer: String) { manage::peers::show(&host, Some(&agent), &peer).await? }

    /// The card and the fingerprint at a URL. It stores nothing.
    POST "/peer-previews" preview_peer(url: String, #[serde(default)] allow_private: bool) {
        manage::peering::preview(&host, &parsed("url", &url)?, allow_private).await?
    }

    /// Adds a peer. Only a token or anonymous one starts enabled. A token is shown only in this answer.
    POST "/agents/{agent}/peers" add_peer(
        agent: String, name: String,
        /// token, anonymous, key (with `public_key`) or outbound (with `url`, and perhaps `secret`).
        kind: String,
        url: Option<String>, public_key: Option<String>, secret: Option<String>,
        scope: Option<Vec<String>>, allow_private: Option<bool>,
    ) {
        let agent = Some(agent.as_str());
        let changes = PeerChanges { scope, allow_private, ..PeerChanges::default() };
        let mut token = None;
        match (kind.as_str(), optional("url", url)?, public_key, secret) {
            ("token", None, None, None) => token = Some(manage::peers::add_token_peer(&host, agent, &name, &changes).await?),
            ("anonymous", None, None, None) => manage::peers::add_anonymous_peer(&host, agent, &name, &changes).await?,
            ("key", None, Some(key), None) => {
                let key = PublicKey::try_from(key).map_err(|cause| Error::Refused(format!("`public_key`: {cause}")))?;
                manage::peering::add_key_peer(&host, agent, &name, key, &changes).await?;
            }
            ("outbound", Some(url), None, secret) => {
                let introduction = secret.map_or(Introduction::Open, Introduction::Secret);
                manage::peering::add_url_peer(&host, agent, Some(&name), (&url, &introduction), &changes).await?;
            }
            _ => return Err(Error::Refused(KINDS.to_owned())),
        }
        with_token(&host, agent, &name, token).await?
    }

    /// Pins the key of the agent at a URL, whose fingerprint a person has compared. The peer starts disabled.
    POST "/agents/{agent}/key-peers" add_key_peer(
        agent: String, name: String, url: String, fingerprint: String, scope: Option<Vec<String>>, allow_private: Option<bool>,
    ) {
        let url = parsed("url", &url)?;
        let introduction = Introduction::Key(parsed("fingerprint", &fingerprint)?);
        let changes = PeerChanges { scope, allow_private, ..PeerChanges::default() };
        manage::peering::add_url_peer(&host, Some(&agent), Some(&name), (&url, &introduction), &changes).await?;
        manage::peers::show(&host, Some(&agent), &name).await?
    }

    /// Changes a peer's scope, default skill or limits.
    PATCH "/agents/{agent}/peers/{peer}" set_peer(
        agent: String, peer: String,
        /// Skills' names, or `*` for every exposed one.
        scope: Option<Vec<String>>,
        default_skill: Option<String>,
        /// A number, or `unlimited`, like `concurrency`.
        #[schemars(with = "Option<Value>")] rate: Option<Allowance>,
        #[schemars(with = "Option<Value>")] concurrency: Option<Allowance>,
        deduplicate: Option<bool>, allow_private: Option<bool>,
    ) {
        manage::peers::set(&host, Some(&agent), &peer, &PeerChanges { scope, default_skill, rate, concurrency, deduplicate, allow_private }).await?;
        manage::peers::show(&host, Some(&agent), &peer).await?
    }

    /// Lets a peer call and be called, or shuts it out.
    PUT "/agents/{agent}/peers/{peer}/enabled" switch_peer(agent: String, peer: String, enabled: bool) {
        manage::peers::switch(&host, Some(&agent), &peer, enabled).await?;
        manage::peers::show(&host, Some(&agent), &peer).await?
    }

    /// Issues a new token, which is shown only in this answer. The old one stops working.
    POST "/agents/{agent}/peers/{peer}/token" rotate_token(agent: String, peer: String) {
        let token = manage::peers::rotate_token(&host, Some(&agent), &peer).await?;
        with_token(&host, Some(&agent), &peer, Some(token)).await?
    }

    /// Reads a peer's card again. A new key is taken only with its fingerprint.
    POST "/agents/{agent}/peers/{peer}/refresh" refresh_peer(agent: String, peer: String, fingerprint: Option<String>) {
        let name = manage::peering::refresh_peer(&host, Some(&agent), &peer, None, optional("fingerprint", fingerprint)?, false).await?;
        manage::peers::show(&host, Some(&agent), &name).await?
    }

    /// Removes a peer, with its stored keys.
    DELETE "/agents/{agent}/peers/{peer}" remove_peer(agent: String, peer: String) {
        manage::peers::remove(&host, Some(&agent), &peer).await?;
        json!({ "removed": peer })
    }
}

const KINDS: &str =
    "`kind` is token, anonymous, key (with `public_key`) or outbound (with `url`, and perhaps `secret`)";

async fn with_token(host: &Host, agent: Option<&str>, name: &str, token: Option<Token>) -> Result<Value> {
    let mut peer = json!(manage::peers::show(host, agent, name).await?);
    token.into_iter().for_each(|token| peer["token"] = token.expose().into());
    Ok(peer)
}
