//! The two ways in which a card is signed, and how each is checked. One signature would cover the other, so they are
//! on separate cards.

use serde::Deserialize;
use serde_json::{Value, json};

use super::card::DESCRIPTION;
use crate::a2a::EXTENSION;
use crate::artifact::Declaration;
use crate::config::PublicUrl;
use crate::policy::{Agent, PeerKey};
use crate::trust::jose::Detached;
use crate::trust::{Fingerprint, PrivateKey, PublicKey, canonical};

/// What verifiers discard, because A2A 1.0 does not define it. It is not signed.
const UNSIGNED: [&str; 5] =
    ["signatures", "protocolVersion", "url", "preferredTransport", "supportsAuthenticatedExtendedCard"];
const ALTERED: &str = "its signature does not hold, so it was altered on the way";

/// Who signed a card.
#[derive(Clone, Debug)]
pub struct Signer {
    pub key: PeerKey,
    /// The agent's own name for itself, which Ethos has a caller sign.
    pub id: String,
    pub handshake: Option<String>,
}

/// Adds a JWS over the card's 1.0 view.
///
/// The official SDKs verify a form without empty values, against the specification, so that is signed as well.
pub(super) fn sign(mut card: Value, key: &PrivateKey, keys_url: &str) -> Value {
    let header = json!({ "alg": "EdDSA", "typ": "JOSE", "kid": key.public().fingerprint(), "jku": keys_url });
    let view = view_1_0(&card);
    let mut forms = vec![canonical::standard(&pruned(&view)), canonical::standard(&view)];
    forms.dedup();
    card["signatures"] = forms.iter().map(|form| json!(Detached::sign(key, &header, form.as_bytes()))).collect();
    card
}

/// Ethos' card. Its key `writ` leads to the A2A card and, being signed, shows that this agent binds its proofs.
pub fn ethos_card<'a>(
    agent: &Agent,
    skills: impl Iterator<Item = &'a Declaration>,
    url: &PublicUrl,
    key: &PrivateKey,
) -> Value {
    let public = key.public();
    let rpc = url.rpc(&agent.name);
    let skills = skills.map(|skill| json!({ "name": skill.name, "description": skill.description }));
    let card = json!({
        "id": agent.name,
        "name": agent.name,
        "description": agent.description.as_deref().unwrap_or(DESCRIPTION),
        "protocolVersion": "a2a/0.1",
        "skills": skills.collect::<Value>(),
        "endpoints": { "jsonRpc": rpc, "auth": url.handshake(&agent.name) },
        "publicKey": public,
        "keyFingerprint": public.fingerprint(),
        "signatureAlg": "ed25519",
        "did": did(&public, &rpc),
        "writ": { "card": url.card(&agent.name) },
    });
    sign_ethos(card, key)
}

pub fn is_ethos(card: &Value) -> bool {
    card.get("keyFingerprint").is_some()
}

/// The signer and what it signed, or `None` for a card that names no key. `Err` says what is wrong.
pub fn verify(card: &Value) -> Result<Option<(Signer, Value)>, &'static str> {
    if is_ethos(card) {
        return verify_ethos(card).map(|signer| Some((signer, card.clone())));
    }
    let mut extensions = card["capabilities"]["extensions"].as_array().into_iter().flatten();
    let Some(Value::Object(params)) = extensions.find(|each| each["uri"] == EXTENSION).map(|each| &each["params"])
    else {
        return Ok(None);
    };
    let (Some(key), Some(signatures)) = (params.get("publicKey"), card["signatures"].as_array()) else {
        return Ok(None);
    };
    let public = PublicKey::deserialize(key).map_err(|_| ALTERED)?;
    let view = view_1_0(card);
    let signed = canonical::standard(&view);
    // A host makes two at most, and each costs time to check.
    let mut signatures = signatures.iter().take(4).filter_map(|signature| Detached::deserialize(signature).ok());
    if !signatures.any(|signature| signature.holds(&public, signed.as_bytes())) {
        return Err(ALTERED);
    }
    let handshake = params.get("handshake").and_then(Value::as_str).map(str::to_owned);
    Ok(Some((Signer { key: PeerKey { public, bound: true }, id: String::new(), handshake }, view)))
}

/// Over the JSON as it came, since fields that this host does not know are signed too.
pub fn verify_ethos(card: &Value) -> Result<Signer, &'static str> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Known {
        id: String,
        public_key: PublicKey,
        key_fingerprint: Fingerprint,
        signature: String,
    }
    let known =
        Known::deserialize(card).map_err(|_| "it lacks a valid `id`, `publicKey`, `keyFingerprint` or `signature`")?;
    let signed = canonical::ethos(&without(card, &["signature"]));
    if known.public_key.fingerprint() != known.key_fingerprint
        || !known.public_key.verifies_base64(signed.as_bytes(), &known.signature)
    {
        return Err(ALTERED);
    }
    Ok(Signer {
        key: PeerKey { public: known.public_key, bound: card.get("writ").is_some() },
        id: known.id,
        handshake: card["endpoints"]["auth"].as_str().map(str::to_owned),
    })
}

pub(super) fn sign_ethos(mut card: Value, key: &PrivateKey) -> Value {
    card["signature"] = key.sign_base64(canonical::ethos(&card).as_bytes()).into();
    card
}

/// The key as a `did:key` document. 0xed 0x01 is the multicodec of an Ed25519 public key.
pub(super) fn did(key: &PublicKey, rpc: &str) -> Value {
    let multibase = format!("z{}", bs58::encode([&[0xed, 0x01][..], key.as_bytes()].concat()).into_string());
    let id = format!("did:key:{multibase}");
    json!({
        "id": id,
        "verificationMethod": {
            "id": format!("{id}#{multibase}"),
            "type": "Ed25519VerificationKey2020",
            "controller": id,
            "publicKeyMultibase": multibase,
        },
        "service": [{ "id": format!("{id}#a2a-json-rpc"), "type": "A2aJsonRpc", "serviceEndpoint": rpc }],
    })
}

fn view_1_0(card: &Value) -> Value {
    without(card, &UNSIGNED)
}

fn without(card: &Value, keys: &[&str]) -> Value {
    let entries = card.as_object().into_iter().flatten().filter(|(key, _)| !keys.contains(&key.as_str()));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `None` for a value that is empty, or holds only empty ones.
fn pruned(value: &Value) -> Option<Value> {
    let kept: Value = match value {
        Value::Array(items) => items.iter().filter_map(pruned).collect(),
        Value::Object(object) => object.iter().filter_map(|(key, value)| Some((key.clone(), pruned(value)?))).collect(),
        scalar => scalar.clone(),
    };
    [json!(null), json!(""), json!([]), json!({})].iter().all(|empty| *empty != kept).then_some(kept)
}
