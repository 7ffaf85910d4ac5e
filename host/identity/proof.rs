//! What a key peer adds to each request: a proof that it holds its key, and its place in a trace.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;

use crate::a2a::{Reason, Refusal, Timestamp, Trace, TraceParent};
use crate::trust::{Claims, Digest, PrivateKey, PublicKey, Statement};

/// How far a proof's or a handshake's date may be from this host's clock, either way.
pub(super) const WINDOW: Duration = Duration::from_secs(60);
pub const ETHOS_HEADER: &str = "x-a2a-pop";
const ETHOS_DATE_HEADER: &str = "x-a2a-pop-timestamp";
/// `TIMESTAMP.NONCE.SIGNATURE`
const BOUND_HEADER: &str = "writ-proof";
pub const DIGEST_HEADER: &str = "content-digest";
/// Every header that changes what a request does.
const COVERED: [&str; 5] = ["a2a-version", DIGEST_HEADER, "idempotency-key", Trace::DEPTH_HEADER, Trace::ID_HEADER];

/// A request, as both its sender and its receiver know it.
pub struct Head<'a> {
    pub method: &'a str,
    /// Below the public URL, with its query.
    pub url: &'a str,
    pub headers: &'a HeaderMap,
    /// What an Ethos proof for this route names, if the route takes one.
    pub ethos_method: Option<&'a str>,
}

/// A proof whose signature holds. It counts only if the store has not seen it before.
pub struct Unspent {
    pub statement: Digest,
    pub until: Timestamp,
}

/// The headers that prove a request. For a bound token, it must have its [`DIGEST_HEADER`] already.
pub fn make(head: &Head, claims: &Claims, timestamp: i64, key: &PrivateKey) -> Vec<(&'static str, String)> {
    if claims.bound {
        let nonce = hex::encode(rand::random::<[u8; 16]>());
        return vec![(
            BOUND_HEADER,
            format!("{timestamp}.{nonce}.{}", bound(head, claims, &nonce, timestamp).sign(key)),
        )];
    }
    let statement = Statement::Proof { jti: &claims.jti, method: head.ethos_method.unwrap_or_default(), timestamp };
    vec![(ETHOS_HEADER, statement.sign(key)), (ETHOS_DATE_HEADER, timestamp.to_string())]
}

pub fn check(head: &Head, claims: &Claims, key: &PublicKey, now: Timestamp) -> Result<Unspent, Refusal> {
    let invalid = |cause: &str| Reason::ProofInvalid.because(cause);
    let date = |text: &str| text.parse::<i64>().ok().filter(|_| text.bytes().all(|c| c.is_ascii_digit()));
    let read = || {
        if claims.bound {
            let [timestamp, nonce, signature] = text(head.headers, BOUND_HEADER)?.split('.').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let timestamp = date(timestamp).filter(|_| head.headers.contains_key(DIGEST_HEADER))?;
            return Some((bound(head, claims, nonce, timestamp), timestamp, signature));
        }
        let timestamp = date(text(head.headers, ETHOS_DATE_HEADER)?)?;
        let statement = Statement::Proof { jti: &claims.jti, method: head.ethos_method?, timestamp };
        Some((statement, timestamp, text(head.headers, ETHOS_HEADER)?))
    };
    let (statement, timestamp, signature) =
        read().ok_or_else(|| invalid("the token needs a proof that you hold its key"))?;
    check_date(timestamp, now)?;
    let statement = statement.verify(key, signature);
    let statement = statement.ok_or_else(|| invalid("the proof was not made by the token's key for this request"))?;
    Ok(Unspent { statement, until: Timestamp::from_millis(timestamp).plus(WINDOW) })
}

pub(super) fn check_date(timestamp: i64, now: Timestamp) -> Result<(), Refusal> {
    if (now.minus(WINDOW)..=now.plus(WINDOW)).contains(&Timestamp::from_millis(timestamp)) {
        return Ok(());
    }
    Err(Reason::ProofInvalid.because(format!("it is dated more than 60 s from {now}; check both clocks")))
}

/// The value of [`DIGEST_HEADER`] (RFC 9530).
pub fn content_digest(body: &[u8]) -> String {
    format!("sha-256=:{}:", STANDARD.encode(Digest::of(body).0))
}

/// The headers that put a request in a trace. They are signed where there is a key to sign with.
pub fn trace_headers(trace: &Trace, key: Option<&PrivateKey>) -> Vec<(&'static str, String)> {
    let signature = key.map(|key| (Trace::SIGNATURE_HEADER, delegation(trace).sign(key)));
    [(Trace::ID_HEADER, trace.id.clone()), (Trace::DEPTH_HEADER, trace.depth.to_string())]
        .into_iter()
        .chain(signature)
        .collect()
}

/// `key` is the one that must have signed it, unless the proof covers it or the caller has none.
pub fn trace(headers: &HeaderMap, key: Option<&PublicKey>) -> Result<Option<Trace>, Refusal> {
    let names = [Trace::ID_HEADER, Trace::DEPTH_HEADER, Trace::SIGNATURE_HEADER];
    if !names.iter().any(|name| headers.contains_key(*name)) {
        return Ok(None);
    }
    let [id, depth, signature] = names.map(|name| text(headers, name).unwrap_or_default());
    let trace = Trace::parse(id, depth)?;
    if key.is_some_and(|key| delegation(&trace).verify(key, signature).is_none()) {
        return Err(Reason::DelegationInvalid.because("`X-A2A-Delegation-Sig` is missing, or is not your key's"));
    }
    Ok(Some(trace))
}

pub fn trace_parent(headers: &HeaderMap) -> Option<TraceParent> {
    TraceParent::child_of(text(headers, TraceParent::HEADER)?)
}

/// A caller loses by saying so, and therefore needs no proof of it.
pub fn is_steered(headers: &HeaderMap) -> bool {
    headers.contains_key(Trace::STEERED_HEADER)
}

fn delegation(trace: &Trace) -> Statement<'_> {
    Statement::Delegation { depth: trace.depth, trace_id: &trace.id }
}

fn bound<'a>(head: &'a Head, claims: &'a Claims, nonce: &'a str, timestamp: i64) -> Statement<'a> {
    let covered = COVERED.into_iter().filter(|name| head.headers.contains_key(*name));
    let headers: BTreeMap<_, _> = covered.map(|name| (name, text(head.headers, name).unwrap_or_default())).collect();
    Statement::BoundProof { jti: &claims.jti, nonce, timestamp, method: head.method, url: head.url, headers }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
