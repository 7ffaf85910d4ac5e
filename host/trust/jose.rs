//! JSON Web Signatures (RFC 7515) with Ed25519 (RFC 8037). A header never chooses the algorithm.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Fingerprint, PrivateKey, PublicKey};

/// A signature whose payload travels apart from it.
#[derive(Serialize, Deserialize)]
pub struct Detached {
    protected: String,
    signature: String,
}

impl Detached {
    pub fn sign(key: &PrivateKey, header: &Value, payload: &[u8]) -> Self {
        let protected = URL_SAFE_NO_PAD.encode(header.to_string());
        Self { signature: URL_SAFE_NO_PAD.encode(key.sign(input(&protected, payload).as_bytes())), protected }
    }

    pub fn holds(&self, key: &PublicKey, payload: &[u8]) -> bool {
        let signature = URL_SAFE_NO_PAD.decode(&self.signature);
        signature.is_ok_and(|signature| key.verifies(input(&self.protected, payload).as_bytes(), &signature))
    }
}

pub fn sign_compact(key: &PrivateKey, header: &Value, payload: &[u8]) -> String {
    let Detached { protected, signature } = Detached::sign(key, header, payload);
    format!("{}.{signature}", input(&protected, payload))
}

/// The payload, if `key` signed it.
pub fn open_compact(key: &PublicKey, compact: &str) -> Option<Vec<u8>> {
    let [protected, payload, signature] = compact.split('.').collect::<Vec<_>>().try_into().ok()?;
    let detached = Detached { protected: protected.to_owned(), signature: signature.to_owned() };
    URL_SAFE_NO_PAD.decode(payload).ok().filter(|payload| detached.holds(key, payload))
}

/// A JWK Set with the one key, whose id is its fingerprint.
pub fn key_set(key: &PublicKey) -> Value {
    let x = URL_SAFE_NO_PAD.encode(key.as_bytes());
    json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": key.fingerprint(), "x": x }] })
}

fn input(protected: &str, payload: &[u8]) -> String {
    format!("{protected}.{}", URL_SAFE_NO_PAD.encode(payload))
}

/// A JWS that carries its own key, so that a fingerprint is enough to check it.
pub fn sign_with_key(key: &PrivateKey, kind: &str, payload: &impl Serialize) -> String {
    let public = key.public();
    let payload = super::canonical::standard(payload);
    let header =
        json!({ "alg": "EdDSA", "typ": kind, "kid": public.fingerprint(), "jwk": key_set(&public)["keys"][0] });
    sign_compact(key, &header, payload.as_bytes())
}

/// Who signed it, and what. Anyone can make one, so it means nothing until that fingerprint has been compared.
pub fn open_with_key<T: DeserializeOwned>(kind: &str, compact: &str) -> Option<(Fingerprint, T)> {
    let header: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(compact.split('.').next()?).ok()?).ok()?;
    let bytes = URL_SAFE_NO_PAD.decode(header["jwk"]["x"].as_str().filter(|_| header["typ"] == kind)?).ok()?;
    let key = PublicKey::try_from(STANDARD.encode(bytes)).ok()?;
    Some((key.fingerprint(), serde_json::from_slice(&open_compact(&key, compact)?).ok()?))
}
