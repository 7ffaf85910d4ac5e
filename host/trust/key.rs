//! Ed25519 keys and their fingerprints.

use std::fmt;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::VerifyingKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Digest, MasterKey, Sealed};

const PURPOSE: &str = "ed25519 private key";
const FILE_PREFIX: &str = "writ-private-key-";

pub type Signature = [u8; 64];

pub struct PrivateKey {
    seed: Zeroizing<[u8; 32]>,
    pair: Ed25519KeyPair,
}

/// Written as standard base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(inline)]
pub struct PublicKey([u8; 32]);

/// The first 16 bytes of a public key's SHA-256, in hex: what people compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(inline)]
pub struct Fingerprint([u8; 16]);

impl PrivateKey {
    pub fn generate() -> Self {
        Self::from_seed(rand::random())
    }

    pub fn from_seed(seed: [u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
        Self { seed: Zeroizing::new(seed), pair }
    }

    /// Reads what [`expose`](Self::expose) wrote.
    pub fn parse(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text.trim_start_matches('\u{feff}').trim().strip_prefix(FILE_PREFIX)?)
            .ok()
            .map(Self::from_seed)
    }

    /// For a key that a person keeps in a file.
    pub fn expose(&self) -> String {
        format!("{FILE_PREFIX}{}", hex::encode(self.seed.as_slice()))
    }

    pub fn seal(&self, master: &MasterKey) -> Sealed {
        master.seal(PURPOSE, self.seed.as_slice())
    }

    /// `None` if `master` is not the key that sealed it.
    pub fn unseal(sealed: &Sealed, master: &MasterKey) -> Option<Self> {
        Some(Self::from_seed(*master.open(PURPOSE, sealed)?.as_array()?))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.pair.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        self.pair.sign(message).as_ref().try_into().expect("an Ed25519 signature has 64 bytes")
    }

    pub fn sign_base64(&self, message: &[u8]) -> String {
        STANDARD.encode(self.sign(message))
    }
}

impl PublicKey {
    pub fn fingerprint(&self) -> Fingerprint {
        let digest = Digest::of(self.as_bytes());
        Fingerprint(std::array::from_fn(|place| digest.0[place]))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Only the one canonical spelling of a signature is taken.
    pub fn verifies_base64(&self, message: &[u8], signature: &str) -> bool {
        STANDARD.decode(signature).is_ok_and(|signature| self.verifies(message, &signature))
    }

    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(message, signature).is_ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(self.0))
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    /// A weak key is refused, since anyone can make a signature that holds under one.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = STANDARD.decode(text).ok().and_then(|bytes| VerifyingKey::try_from(bytes.as_slice()).ok());
        key.filter(|key| !key.is_weak())
            .map(|key| Self(key.to_bytes()))
            .ok_or("expected an Ed25519 public key in base64")
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.to_string()
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| "expected a fingerprint of 32 hex digits")
    }
}

impl std::str::FromStr for Fingerprint {
    type Err = &'static str;

    /// As a person pastes it: in either case, and with colons or spaces.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.replace(|c: char| c == ':' || c.is_whitespace(), "").try_into()
    }
}
