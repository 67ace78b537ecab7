//! The checksums and structure that tell a real token from a string of the same shape.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use crate::scan::Certainty;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    /// After a prefix, 30 characters and their CRC-32 in six digits of base 62.
    Crc32Base62,
    /// The CRC-32 of all before the last underscore, as little-endian hex.
    Crc32Hex,
    Bech32,
    /// The header names a signing algorithm.
    Jwt,
    /// A private key's PEM, in base64 once more.
    WrappedKey,
    Padded,
}

impl Check {
    pub(crate) fn named(name: &str) -> Self {
        match name {
            "crc32-base62" => Self::Crc32Base62,
            "crc32-hex" => Self::Crc32Hex,
            "bech32" => Self::Bech32,
            "jwt" => Self::Jwt,
            "wrapped-key" => Self::WrappedKey,
            "padded" => Self::Padded,
            _ => panic!("rules.txt names the unknown check {name}"),
        }
    }

    /// `token` has matched the rule's pattern.
    pub(crate) fn passes(self, token: &str) -> bool {
        match self {
            Self::Crc32Base62 => {
                let (body, sum) = token[token.len() - 36..].split_at(30);
                base62(sum) == u64::from(crc32fast::hash(body.as_bytes()))
            }
            Self::Crc32Hex => token.rsplit_once('_').is_some_and(|(body, sum)| {
                u32::from_str_radix(sum, 16) == Ok(crc32fast::hash(body.as_bytes()).swap_bytes())
            }),
            Self::Bech32 => is_bech32(&token.to_ascii_lowercase()),
            Self::Jwt => {
                let header = token.split('.').next().and_then(|header| URL_SAFE_NO_PAD.decode(header).ok());
                let header = header.and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
                header.is_some_and(|header| header["alg"].as_str().is_some_and(|name| name != "none"))
            }
            Self::WrappedKey => STANDARD
                .decode(&token[..64])
                .is_ok_and(|start| String::from_utf8_lossy(&start).contains("PRIVATE KEY")),
            Self::Padded => true,
        }
    }

    /// A wrong checksum may be a real token with a slip in it. A wrong structure is something else.
    pub(crate) fn when_failed(self) -> Option<Certainty> {
        matches!(self, Self::Crc32Base62 | Self::Crc32Hex | Self::Bech32).then_some(Certainty::Suspect)
    }
}

fn base62(digits: &str) -> u64 {
    let value = |digit: u8| match digit {
        b'0'..=b'9' => digit - b'0',
        b'A'..=b'Z' => digit - b'A' + 10,
        _ => digit - b'a' + 36,
    };
    digits.bytes().fold(0, |number, digit| number * 62 + u64::from(value(digit)))
}

/// The checksum of BIP 173.
fn is_bech32(token: &str) -> bool {
    const ALPHABET: &str = "qpzry9x8gf2tvdw0s3jn54khce6mua7l";
    const GENERATOR: [u32; 5] = [0x3b6a_57b2, 0x2650_8e6d, 0x1ea1_19fa, 0x3d42_33dd, 0x2a14_62b3];
    let Some((label, data)) = token.rsplit_once('1') else { return false };
    let (high, low) = (label.bytes().map(|byte| byte >> 5), label.bytes().map(|byte| byte & 31));
    let data = data.chars().filter_map(|letter| ALPHABET.find(letter)).map(|digit| digit as u8);
    let step = |sum: u32, digit: u8| {
        let shifted = ((sum & 0x1ff_ffff) << 5) ^ u32::from(digit);
        (0..5).filter(|bit| (sum >> (25 + bit)) & 1 == 1).fold(shifted, |sum, bit| sum ^ GENERATOR[bit])
    };
    high.chain([0]).chain(low).chain(data).fold(1, step) == 1
}

#[cfg(test)]
mod tests {
    #[test]
    fn bech32_agrees_with_its_specification() {
        assert!(super::is_bech32("a12uel5l"));
        assert!(!super::is_bech32("a12uel5m"));
    }
}
