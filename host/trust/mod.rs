//! Keys, fingerprints, digests, tokens and sealed secrets. No I/O.

mod digest;
mod key;
mod seal;
mod token;

pub use digest::Digest;
pub use key::{PrivateKey, PublicKey};
pub use seal::{MasterKey, Sealed};
pub use token::{Token, TokenHash};
