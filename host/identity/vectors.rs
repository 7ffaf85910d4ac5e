//! Holds what this host signs to the bytes that Ethos recorded. `tests/interop/run` runs these if `VECTORS` names
//! the folder with `ethos.json`.

use serde_json::Value;

use super::{proof, signed};
use crate::a2a::Trace;
use crate::trust::{Claims, PrivateKey, Statement, canonical};

fn vectors() -> Value {
    serde_json::from_slice(&std::fs::read(format!("{}/ethos.json", std::env::var("VECTORS").unwrap())).unwrap())
        .unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn key(name: &str) -> PrivateKey {
    PrivateKey::from_seed(hex::FromHex::from_hex(text(&vectors()["keys"][name]["seed_hex"])).unwrap())
}

#[test]
#[ignore = "needs VECTORS"]
fn canonical_json_is_the_same() {
    let vectors = vectors();
    assert!(!vectors["canonicalisation"].as_array().unwrap().is_empty());
    for case in vectors["canonicalisation"].as_array().unwrap() {
        let input = serde_json::from_str(text(&case["input_json"])).unwrap();
        assert_eq!(canonical::ethos(&input), case["canonical_utf8"]);
    }
}

#[test]
#[ignore = "needs VECTORS"]
fn cards_verify_and_are_signed_the_same() {
    let vectors = vectors();
    assert_eq!(vectors["cards"].as_object().unwrap().len(), 3);
    for case in vectors["cards"].as_object().unwrap().values() {
        let key = key(text(&case["signer"]));
        let mut card = case["card"].clone();
        assert_eq!(signed::verify_ethos(&card).unwrap().key.public.fingerprint().to_string(), case["fingerprint"]);
        assert_eq!(key.public().to_string(), card["publicKey"]);
        assert_eq!(signed::did(&key.public(), text(&card["endpoints"]["jsonRpc"])), card["did"]);
        card.as_object_mut().unwrap().remove("signature");
        assert_eq!(signed::sign_ethos(card, &key), case["card"]);
    }
}

#[test]
#[ignore = "needs VECTORS"]
fn the_challenge_the_token_the_proofs_and_the_delegation_are_signed_the_same() {
    let vectors = vectors();
    let client = key("client");
    let server = key("server");
    let recorded = |name: &str| (&vectors["signed"][name]["value"], text(&vectors["signed"][name]["signature_base64"]));
    let timestamp = |value: &Value| value["timestamp"].as_i64().unwrap();

    let (value, signature) = recorded("challenge");
    let nonce = text(&value["nonce"]);
    let target_agent_id = text(&value["target_agent_id"]);
    assert_eq!(Statement::Challenge { nonce, target_agent_id, timestamp: timestamp(value) }.sign(&client), signature);

    let claims = Claims::open(&server.public(), text(&vectors["token"]["jwt"])).unwrap();
    assert_eq!(claims.sign(&server), vectors["token"]["jwt"]);

    for (value, signature) in ["pop_message_send", "pop_tasks_subscribe"].map(recorded) {
        let head =
            proof::Head { method: "", url: "", headers: &Default::default(), ethos_method: value["method"].as_str() };
        assert_eq!(proof::make(&head, &claims, timestamp(value), &client)[0].1, signature);
    }

    let (value, signature) = recorded("delegation");
    let trace = Trace::parse(text(&value["trace_id"]), &value["depth"].to_string()).unwrap();
    assert_eq!(proof::trace_headers(&trace, Some(&client))[2].1, signature);
}
