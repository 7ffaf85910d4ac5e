//! How an agent presents itself, and how it tells who is calling.

mod card;

pub use card::{Form, View, card};

use crate::a2a::Refusal;
use crate::policy::{Agent, Caller, Policy};
use crate::trust::TokenHash;

/// The caller behind an `Authorization` header.
pub fn authenticate(policy: &Policy, agent: &Agent, authorization: Option<&[u8]>) -> Result<Caller, Refusal> {
    let token = authorization.map(|header| {
        let (scheme, token) = str::from_utf8(header).ok().and_then(|text| text.split_once(' ')).unwrap_or_default();
        // A header that is there but is no bearer token is a wrong credential, not a missing one.
        TokenHash::of(if scheme.eq_ignore_ascii_case("bearer") { token.trim() } else { "" })
    });
    policy.authenticate(agent, token)
}
