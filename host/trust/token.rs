//! Bearer tokens. The host shows one once, and keeps only its hash.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::Digest;

/// Has neither `Debug` nor `Display`, so that it cannot reach a log by accident.
pub struct Token(String);

/// A token is 256 random bits, so a fast hash is enough, and timing a look-up of it reveals nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TokenHash(Digest);

impl Token {
    pub fn generate() -> Self {
        Self(format!("writ_{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())))
    }

    pub fn hash(&self) -> TokenHash {
        TokenHash::of(&self.0)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl TokenHash {
    pub fn of(presented: &str) -> Self {
        Self(Digest::of(presented.as_bytes()))
    }
}
