//! Secrets at rest, sealed under the host's master key with XChaCha20-Poly1305.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use serde::{Deserialize, Serialize};

const NONCE_BYTES: usize = 24;

#[derive(Clone)]
pub struct MasterKey([u8; 32]);

/// A nonce and a ciphertext, in base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed(pub String);

impl MasterKey {
    pub fn generate() -> Self {
        Self(rand::random())
    }

    /// Reads 64 hex digits.
    pub fn parse(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text.trim()).ok().map(Self)
    }

    pub fn expose_hex(&self) -> String {
        hex::encode(self.0)
    }

    /// `purpose` is bound in, so that a value sealed as one thing cannot be opened as another.
    pub fn seal(&self, purpose: &str, secret: &[u8]) -> Sealed {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let payload = Payload { msg: secret, aad: purpose.as_bytes() };
        let ciphertext = self.cipher().encrypt(&nonce.into(), payload).expect("a secret is far below 256 GiB");
        Sealed(STANDARD.encode([&nonce[..], &ciphertext].concat()))
    }

    /// `None` if the key or the purpose is another one, or the value was altered.
    pub fn open(&self, purpose: &str, sealed: &Sealed) -> Option<Vec<u8>> {
        let bytes = STANDARD.decode(&sealed.0).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        self.cipher().decrypt(&(*nonce).into(), Payload { msg: ciphertext, aad: purpose.as_bytes() }).ok()
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.0.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_value_opens_only_with_its_key_and_purpose() {
        let master = MasterKey::generate();
        let sealed = master.seal("a", b"secret");
        assert_eq!(master.open("a", &sealed).unwrap(), b"secret");
        assert_eq!(master.open("b", &sealed), None);
        assert_eq!(MasterKey::generate().open("a", &sealed), None);
    }
}
