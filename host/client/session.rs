//! The caller's side of the handshake, and the token that it yields.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

use super::card::extended;
use super::http::Http;
use super::{Cause, Error, Result};
use crate::a2a::{Json, Timestamp};
use crate::identity::signed::Signer;
use crate::policy::PeerId;
use crate::store::{Contact, Store};
use crate::trust::{Claims, MasterKey, PrivateKey, Statement};

/// A token is given up this many seconds before it expires.
const MARGIN: i64 = 5;

/// All that it takes to call one key peer.
pub(super) struct Keyed {
    pub key: PrivateKey,
    /// It lists no skills.
    pub own_card: Value,
    /// Its key is the pinned one.
    pub signer: Signer,
    pub handshake: Url,
    pub peer: PeerId,
    pub store: Arc<Store>,
    pub master: MasterKey,
    /// Held during a handshake, so that calls side by side share one.
    pub session: Mutex<Option<Arc<Session>>>,
}

pub(super) struct Session {
    pub token: String,
    pub claims: Claims,
}

impl Keyed {
    /// A token other than the `refused` one: this process's, another's, or a new one.
    pub async fn session(&self, http: &Http, refused: Option<&str>) -> Result<Arc<Session>> {
        let is_live = |session: &Session| {
            Some(session.token.as_str()) != refused
                && Timestamp::now().millis() / 1000 < session.claims.exp.saturating_sub(MARGIN)
        };
        let mut held = self.session.lock().await;
        if let Some(session) = held.as_ref().filter(|session| is_live(session)) {
            return Ok(session.clone());
        }
        let purpose = format!("token from peer {}", self.peer.0);
        let stored =
            self.store.contact(self.peer).await?.session.and_then(|sealed| self.master.open(&purpose, &sealed));
        let session = match stored.and_then(|token| self.accept(String::from_utf8(token).ok()?)).filter(is_live) {
            Some(session) => session,
            None => {
                let session = self.shake_hands(http).await?;
                let news = Contact {
                    session: Some(self.master.seal(&purpose, session.token.as_bytes())),
                    ..Contact::default()
                };
                self.store.note_contact(self.peer, news, None, Vec::new()).await?;
                session
            }
        };
        Ok(held.insert(Arc::new(session)).clone())
    }

    /// The date for a proof. Ethos' has no nonce, so two of one date would be one proof.
    pub fn date(&self) -> i64 {
        static LAST: AtomicI64 = AtomicI64::new(0);
        let now = Timestamp::now().millis();
        if self.signer.key.bound {
            return now;
        }
        LAST.fetch_max(now - 1, Ordering::Relaxed);
        LAST.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// No proof is signed for a token that the pinned key did not issue to this one, or it could be another server's.
    fn accept(&self, token: String) -> Option<Session> {
        let claims = Claims::open(&self.signer.key.public, &token)?;
        (claims.cnf.jkt == self.key.public().fingerprint() && claims.bound == self.signer.key.bound)
            .then_some(Session { token, claims })
    }

    async fn shake_hands(&self, http: &Http) -> Result<Session> {
        #[derive(Deserialize)]
        struct Challenge {
            nonce: String,
            target_agent_id: String,
        }
        #[derive(Deserialize)]
        struct Grant {
            token: String,
        }
        let Challenge { nonce, target_agent_id } =
            self.post(http, "challenge", json!({ "card": self.own_card })).await?;
        let nonce = nonce.as_str();
        let timestamp = Timestamp::now().millis();
        let Signer { key, id, .. } = &self.signer;
        let statement = match key.bound {
            true => Statement::BoundChallenge { nonce, server: key.public.fingerprint(), timestamp },
            false if target_agent_id == *id => Statement::Challenge { nonce, target_agent_id: id, timestamp },
            false => return Err(Cause::HandshakeFailed.because("its challenge names another agent than its card does")),
        };
        let signature = statement.sign(&self.key);
        let fingerprint = self.key.public().fingerprint();
        let response =
            json!({ "nonce": nonce, "timestamp": timestamp, "signature": signature, "fingerprint": fingerprint });
        let Grant { token } = self.post(http, "response", response).await?;
        self.accept(token)
            .ok_or_else(|| Cause::HandshakeFailed.because("its token was not issued by its pinned key to this agent"))
    }

    async fn post<T: DeserializeOwned>(&self, http: &Http, step: &str, body: Value) -> Result<T> {
        let request = http.step(extended(&self.handshake, [step]), Some(&Json::of(&body)));
        let answer = async { http.send(request, http.limits.handshake_body).await?.only().await }.await;
        let answer = answer.map_err(|error| self.explain(error))?;
        serde_json::from_str(&answer)
            .map_err(|_| Cause::HandshakeFailed.because(format!("its answer to the {step} cannot be read")))
    }

    fn explain(&self, error: Error) -> Error {
        let fingerprint = self.key.public().fingerprint();
        let message = match error.status {
            None => return error,
            Some(403) => format!(
                "it does not let this agent in; peering takes both directions, so have its operator add and enable the \
                 fingerprint {fingerprint} or, if the key was rotated, accept it with `writ peer refresh`"
            ),
            Some(_) => error.message,
        };
        Error { cause: Cause::HandshakeFailed, message, ..error }
    }
}
