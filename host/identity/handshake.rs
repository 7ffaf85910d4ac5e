//! The server's side of the handshake: a nonce for a signed card, and a token for the signed nonce.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{AuthRefusal, Authenticator, proof, signed};
use crate::a2a::text::excerpt;
use crate::a2a::{Reason, Refusal, Timestamp, new_id};
use crate::audit::{Category, Record};
use crate::policy::{Agent, Policy};
use crate::store::{Challenge, Contact};
use crate::trust::{Claims, Fingerprint, Holder, Statement};

impl Authenticator {
    /// Anyone can show a peer's card, so this changes nothing of that peer's.
    pub async fn challenge(&self, policy: &Policy, agent: &Agent, body: &[u8]) -> Result<Value, AuthRefusal> {
        #[derive(Deserialize)]
        struct Request {
            card: serde_json::Map<String, Value>,
        }
        let card = Value::from(parse::<Request>(body, "`card`")?.card);
        let signer = signed::verify_ethos(&card).map_err(|cause| AuthRefusal {
            refusal: Reason::CardInvalid.because(format!("the card is refused: {cause}")),
            claimed: Fingerprint::deserialize(&card["keyFingerprint"]).ok(),
        })?;
        let caller = signer.key.public.fingerprint();
        let (_, key) = policy.allow_handshake(agent, caller).map_err(AuthRefusal::claiming(caller))?;
        let challenge = Challenge {
            agent: agent.id,
            caller,
            subject: excerpt(&signer.id, 128),
            // A Writ host signs no card without saying so, so this holds for a peer that was added by its key alone.
            bound: key.bound || signer.key.bound,
            until: Timestamp::now().plus(proof::WINDOW),
        };
        let nonce = URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
        self.store.put_challenge(nonce.clone(), challenge).await?;
        Ok(json!({ "nonce": nonce, "target_agent_id": agent.name }))
    }

    /// The token is on record before it is handed out.
    pub async fn respond(
        &self,
        policy: &Policy,
        agent: &Agent,
        body: &[u8],
        lifetime: Duration,
    ) -> Result<Value, AuthRefusal> {
        #[derive(Deserialize)]
        struct Request {
            nonce: String,
            timestamp: i64,
            signature: String,
            fingerprint: Fingerprint,
        }
        let Request { nonce, timestamp, signature, fingerprint } =
            parse(body, "`nonce`, `timestamp`, `signature` and a `fingerprint` of 32 hex digits")?;
        let refuse = AuthRefusal::claiming(fingerprint);
        let now = Timestamp::now();
        let challenge = self.store.take_challenge(nonce.clone()).await?;
        let challenge =
            challenge.filter(|asked| (asked.agent, asked.caller) == (agent.id, fingerprint) && now <= asked.until);
        let unknown = Reason::NonceInvalid.because("the nonce is used, expired or not yours; ask for a new challenge");
        let Challenge { subject, bound, .. } = challenge.ok_or_else(|| refuse(unknown))?;
        let (peer, key) = policy.allow_handshake(agent, fingerprint).map_err(&refuse)?;
        proof::check_date(timestamp, now).map_err(&refuse)?;
        let statement = match bound {
            true => Statement::BoundChallenge { nonce: &nonce, server: agent.public_key.fingerprint(), timestamp },
            false => Statement::Challenge { nonce: &nonce, target_agent_id: &agent.name, timestamp },
        };
        if statement.verify(&key.public, &signature).is_none() {
            return Err(refuse(
                Reason::ProofInvalid.because("the signature is not your key's, over this agent's challenge"),
            ));
        }

        let claims = Claims {
            scope: peer.scope.0.iter().cloned().collect(),
            cnf: Holder { jkt: fingerprint },
            sub: subject,
            iss: agent.name.clone(),
            aud: agent.name.clone(),
            iat: now.millis() / 1000,
            exp: now.plus(lifetime).millis() / 1000,
            jti: new_id(),
            bound,
        };
        let record = Record {
            agent: Some(agent.name.clone()),
            peer: Some(peer.name.clone()),
            detail: Some(format!("fingerprint={fingerprint} bound={bound}")),
            ..Record::new(Category::Auth, "a2a-auth")
        };
        self.store.note_contact(peer.id, Contact { seen: Some(now), ..Contact::default() }, None, vec![record]).await?;
        Ok(json!({ "token": claims.sign(&self.key_of(agent)?), "expiresAt": claims.exp * 1000 }))
    }
}

fn parse<T: DeserializeOwned>(body: &[u8], keys: &str) -> Result<T, Refusal> {
    serde_json::from_slice(body)
        .map_err(|_| Reason::InvalidParams.because(format!("the body must be a JSON object with {keys}")))
}
