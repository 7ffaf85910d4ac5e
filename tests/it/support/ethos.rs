//! Ethos' side of the wire, written from its description and sharing no code with the host.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ed25519_dalek::{Signer, SigningKey};
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Client, Home, Response, Server, envelope};

#[derive(Clone)]
pub struct Ethos {
    key: SigningKey,
    /// The server that it calls.
    pub base: String,
    pub token: String,
}

/// Milliseconds, never the same twice.
pub fn now() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64, Ordering::SeqCst);
    LAST.fetch_add(1, Ordering::SeqCst)
}

pub fn claims_of(token: &str) -> Value {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

impl Ethos {
    pub fn stranger(base: &str) -> Self {
        Self { key: SigningKey::from_bytes(&rand::random()), base: base.to_owned(), token: String::new() }
    }

    /// An enabled peer that holds a token.
    pub fn peer(name: &str, home: &Home, server: &Server) -> Self {
        let mut ethos = Self::stranger(&server.url(""));
        home.ok(&format!("peer add {name} --public-key {}", ethos.public_key()));
        home.ok(&format!("peer enable {name}"));
        ethos.token = ethos.step("response", &ethos.response(now())).body["token"].as_str().unwrap().to_owned();
        ethos
    }

    pub fn public_key(&self) -> String {
        STANDARD.encode(self.key.verifying_key())
    }

    pub fn fingerprint(&self) -> String {
        hex::encode(&Sha256::digest(self.key.verifying_key())[..16])
    }

    /// `serde_json` sorts keys, which for these values is all that canonical JSON asks.
    pub fn sign(&self, value: &Value) -> String {
        STANDARD.encode(self.key.sign(value.to_string().as_bytes()).to_bytes())
    }

    pub fn jwt(&self, claims: &Value) -> String {
        let signed = [r#"{"alg":"EdDSA"}"#, &claims.to_string()].map(|json| URL_SAFE_NO_PAD.encode(json)).join(".");
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(self.key.sign(signed.as_bytes()).to_bytes()))
    }

    pub fn card(&self) -> Value {
        let mut card = json!({
            "id": "caller", "name": "café ✓", "skills": [], "unknown": { "is": "signed too" },
            "endpoints": { "jsonRpc": format!("{}/a2a/caller", self.base), "auth": format!("{}/a2a-auth/caller", self.base) },
            "publicKey": self.public_key(), "keyFingerprint": self.fingerprint(),
        });
        card["signature"] = self.sign(&card).into();
        card
    }

    pub fn step(&self, step: &str, body: &Value) -> Response {
        Response::of(Client::new(self.base.clone(), "").request("POST", &format!("/a2a-auth/main/{step}")).json(body))
    }

    /// Asks for a challenge, and returns the body that answers it.
    pub fn response(&self, timestamp: i64) -> Value {
        self.answer(&self.step("challenge", &json!({ "card": self.card() })).body, timestamp)
    }

    pub fn answer(&self, challenge: &Value, timestamp: i64) -> Value {
        let (nonce, target) = (&challenge["nonce"], &challenge["target_agent_id"]);
        let signed = json!({ "context": "a2a-auth-challenge", "nonce": nonce, "target_agent_id": target, "timestamp": timestamp });
        json!({ "nonce": nonce, "timestamp": timestamp, "signature": self.sign(&signed), "fingerprint": self.fingerprint() })
    }

    pub fn proof(&self, method: &str, timestamp: i64) -> (String, i64) {
        let jti = &claims_of(&self.token)["jti"];
        (
            self.sign(&json!({ "context": "a2a-request-pop", "jti": jti, "method": method, "timestamp": timestamp })),
            timestamp,
        )
    }

    pub fn request(&self, method: &str, path: &str, (proof, timestamp): &(String, i64)) -> RequestBuilder {
        let request = Client::new(format!("{}/a2a/main", self.base), &self.token).request(method, path);
        request.header("x-a2a-pop", proof).header("x-a2a-pop-timestamp", *timestamp)
    }

    pub fn sending(&self, params: Value, proof: &(String, i64)) -> RequestBuilder {
        self.request("POST", "", proof).json(&envelope("message/send", params))
    }

    /// To `probe`, with the parameters of `more`.
    pub fn send(&self, text: &str, more: Value) -> Response {
        let mut params = json!({ "skill": "probe", "message": text });
        params.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        Response::of(self.sending(params, &self.proof("message/send", now())))
    }

    pub fn events(&self, task: &str) -> RequestBuilder {
        self.request("GET", &format!("/tasks/{task}/events"), &self.proof("tasks/subscribe", now()))
    }
}
