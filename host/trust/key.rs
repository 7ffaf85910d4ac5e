//! Ed25519 keys and their fingerprints.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use super::{Digest, MasterKey, Sealed};

const PURPOSE: &str = "ed25519 private key";

pub type Signature = [u8; 64];

pub struct PrivateKey(SigningKey);

/// Written as standard base64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey(VerifyingKey);

impl PrivateKey {
    pub fn generate() -> Self {
        Self(SigningKey::from_bytes(&rand::random()))
    }

    pub fn seal(&self, master: &MasterKey) -> Sealed {
        master.seal(PURPOSE, self.0.as_bytes())
    }

    /// `None` if `master` is not the key that sealed it.
    pub fn unseal(sealed: &Sealed, master: &MasterKey) -> Option<Self> {
        Some(Self(SigningKey::from_bytes(master.open(PURPOSE, sealed)?.as_array()?)))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub fn sign(&self, message: &[u8]) -> Signature {
        self.0.sign(message).to_bytes()
    }
}

impl PublicKey {
    /// The first 16 bytes of the key's SHA-256, in hex.
    pub fn fingerprint(&self) -> String {
        hex::encode(&Digest::of(self.0.as_bytes()).0[..16])
    }

    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        ed25519_dalek::Signature::from_slice(signature)
            .is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(self.0.as_bytes()))
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = STANDARD.decode(text).ok().and_then(|bytes| VerifyingKey::try_from(bytes.as_slice()).ok());
        key.map(Self).ok_or("expected an Ed25519 public key in base64")
    }
}
