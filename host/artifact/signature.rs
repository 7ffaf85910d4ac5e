//! A publisher's signature: the file's last section, over every byte before it, code and declaration alike.

use super::pack::sections;
use super::{Fault, Problem};
use crate::trust::{Digest, PrivateKey, PublicKey, Statement};

pub(super) const SECTION: &str = "writ:signature";
/// A custom section's id, its size (155), and its name.
const HEAD: &[u8] = b"\x00\x9b\x01\x0ewrit:signature";
/// The key and the signature, in base64.
const BODY_BYTES: [usize; 2] = [44, 88];
/// With a mark at each end, no changed byte can make the section pass for another, and the file for an unsigned one.
const TAIL: &[u8] = b"WRITSIG1";
const LENGTH: usize = HEAD.len() + BODY_BYTES[0] + BODY_BYTES[1] + TAIL.len();

/// The file with `key`'s signature, in place of any other.
pub fn sign(file: &[u8], key: &PrivateKey) -> Vec<u8> {
    let signed = split(file).map_or(file, |(signed, _)| signed);
    let signature = Statement::Skill { digest: Digest::of(signed) }.sign(key);
    [signed, HEAD, key.public().to_string().as_bytes(), signature.as_bytes(), TAIL].concat()
}

/// Who signed it, if anyone did.
pub(super) fn verify(file: &[u8]) -> Result<Option<PublicKey>, Problem> {
    let altered =
        || Fault::SignatureInvalid.problem("it was changed after it was signed", "get it again from its publisher");
    let signed = split(file).map_or(file, |(signed, _)| signed);
    if sections(signed).unwrap_or_default().iter().any(|section| section.name == Some(SECTION)) {
        return Err(altered());
    }
    let Some((_, section)) = split(file) else { return Ok(None) };
    let holds = || {
        let (key, signature) =
            str::from_utf8(section.strip_prefix(HEAD)?.strip_suffix(TAIL)?).ok()?.split_at_checked(BODY_BYTES[0])?;
        let key = PublicKey::try_from(key.to_owned()).ok()?;
        Statement::Skill { digest: Digest::of(signed) }.verify(&key, signature).map(|_| key)
    };
    holds().map(Some).ok_or_else(altered)
}

fn split(file: &[u8]) -> Option<(&[u8], &[u8])> {
    let (signed, section) = file.split_at_checked(file.len().checked_sub(LENGTH)?)?;
    (section.starts_with(HEAD) || section.ends_with(TAIL)).then_some((signed, section))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changed_or_added_byte_leaves_a_file_signed_or_passing_for_unsigned() {
        let key = PrivateKey::generate();
        let file =
            sign(&crate::artifact::pack(wasm_encoder::Component::HEADER.as_slice(), b"declaration").unwrap(), &key);
        assert_eq!((verify(&file), verify(&sign(&file, &key))), (Ok(Some(key.public())), Ok(Some(key.public()))));
        assert!(sections(&file).is_ok());
        for (place, flip) in (0..file.len()).flat_map(|place| [(place, 1), (place, 0x80)]) {
            let mut changed = file.clone();
            changed[place] ^= flip;
            assert!(verify(&changed).is_err(), "byte {place}");
        }
        assert!(verify(&[&file[..], b"\0\x01\0"].concat()).is_err() && sections(&file[..file.len() - 1]).is_err());
    }
}
